{# The SELECTs that training/statistics.sql unites. Each aggregates `rows`, which has the `keys` (the partition keys
   and `class`), `weight`, and each term's transformed column under its `term_alias`.
   All but `sum_deviations` give the `keys`, `feature_id`, `value`, `n` and `weight`. #}
{% from "common/query_macros.sql" import each, unpivot, unpivot_ids, unpivot_join %}
{% from "transforms/values.sql" import value %}
{% from "transforms/tokens.sql" import pieces, tokens %}
{% from "parameters/partitions.sql" import and_same_partition %}

{% macro _columns(keys) %}{% call(key) each(keys) %}r.{{ key|bare_identifier }}{% endcall %}{% endmacro %}
{% macro _total_weight(spec) %}{% if spec.weight %}SUM(r.weight){% else %}CAST(COUNT(*) AS DOUBLE){% endif %}{% endmacro %}
{% macro _weighted_sum(x, spec) %}SUM({% if spec.weight %}r.weight * {% endif %}{{ x }}){% endmacro %}

{% macro count_classes(rows, keys, spec) -%}
SELECT {{ _columns(keys) }}, 0 AS feature_id, CAST(NULL AS TEXT) AS value, COUNT(*) AS n, {{ _total_weight(spec) }} AS weight
FROM {{ rows }} AS r
GROUP BY {{ _columns(keys) }}
{%- endmacro %}

{# `group` is a FeatureGroup of terms that have one value per row. `counts_classes` adds the rows of `count_classes`. #}
{% macro count_values(rows, keys, spec, group, bindings, counts_classes) -%}
{% set outputs = group.terms|list + ([none] if counts_classes else []) %}
{% set columns %}{{ _columns(keys) }}, {% call(term) each(group.input_terms) %}r.{{ term|term_alias }}{% endcall %}{% endset %}
SELECT {{ _columns(keys) }}, r.feature_id, r.value, SUM(r.n) AS n, SUM(r.weight) AS weight
FROM (
  SELECT {{ _columns(keys) }}, r.n, r.weight, {% call(term) unpivot(outputs) %}{{ term.id if term else 0 }}{% endcall %} AS feature_id,
    {% call(term) unpivot(outputs) %}{% if term %}{{ value(term, bindings) }}{% else %}CAST(NULL AS TEXT){% endif %}{% endcall %} AS value
  FROM (
    {% if group.is_preaggregated %}
    SELECT {{ columns }}, COUNT(*) AS n, {{ _total_weight(spec) }} AS weight FROM {{ rows }} AS r GROUP BY {{ columns }}
    {% else %}
    SELECT {{ columns }}, 1 AS n, r.weight FROM {{ rows }} AS r
    {% endif %}
  ) AS r {{ unpivot_join(outputs) }}
) AS r
WHERE r.value IS NOT NULL{% if counts_classes %} OR r.feature_id = 0{% endif %}
GROUP BY {{ _columns(keys) }}, r.feature_id, r.value
{%- endmacro %}

{# If `is_preaggregated`, the pieces between spaces are counted first, and only the distinct ones are tokenized. #}
{% macro count_tokens(rows, keys, spec, term, is_preaggregated) -%}
{% set documents %}
  SELECT {% if not term.is_bag_of_words %}{{ dialect.call("row_id") }} AS document_id, {% endif %}
    {{ _columns(keys) }}, 1 AS n, r.weight, r.{{ term|term_alias }} AS document
  FROM {{ rows }} AS r
{% endset %}
{% if is_preaggregated %}
{% set documents %}
  SELECT {{ _columns(keys) }}, r.document, COUNT(*) AS n, {{ _total_weight(spec) }} AS weight
  FROM ({{ pieces(documents, keys + ["weight"]) }}) AS r GROUP BY {{ _columns(keys) }}, r.document
{% endset %}
{% endif %}
SELECT {{ _columns(keys) }}, {{ term.id }} AS feature_id, r.token AS value, SUM(r.n) AS n, SUM(r.weight) AS weight
FROM ({{ tokens(documents, ([] if term.is_bag_of_words else ["document_id"]) + keys + ["n", "weight"], term) }}) AS r
GROUP BY {{ _columns(keys) }}, r.token
{%- endmacro %}

{# Two rows per term: its non-null rows under a NULL value and, for a number, its sum. #}
{% macro sum_columns(rows, keys, spec, terms) -%}
{% set outputs = terms|product([false, true]) %}
SELECT {{ _columns(keys) }}, {% call(output) unpivot(outputs) %}{{ output[0].id }}{% endcall %} AS feature_id,
  CAST({% call(output) unpivot(outputs) %}{{ (output[0].token if output[1] else none)|literal }}{% endcall %} AS TEXT) AS value,
  {% call(output) unpivot(outputs) %}r.{% if output[1] %}nonzero{% else %}n{% endif %}_{{ output[0].id }}{% endcall %} AS n,
  {% call(output) unpivot(outputs) %}r.{% if output[1] %}sum{% else %}weight{% endif %}_{{ output[0].id }}{% endcall %} AS weight
FROM (
  SELECT {{ _columns(keys) }}
  {%- for term in terms %},
    {% set x %}r.{{ term|term_alias }}{% endset %}
    COUNT({{ x }}) AS n_{{ term.id }}, SUM(CASE WHEN {{ x }} IS NOT NULL THEN r.weight END) AS weight_{{ term.id }},
    {% if term.transform.output == "number" %}
    COUNT(NULLIF({{ x }}, 0)) AS nonzero_{{ term.id }}, {{ _weighted_sum(x, spec) }} AS sum_{{ term.id }}
    {%- else %}
    0 AS nonzero_{{ term.id }}, 0e0 AS sum_{{ term.id }}
    {%- endif %}
  {%- endfor %}

  FROM {{ rows }} AS r GROUP BY {{ _columns(keys) }}
) AS r {{ unpivot_join(outputs) }}
{%- endmacro %}

{# The input of `moments` in training/moments.sql. Deviations are from the `plan`'s shifts, or else from the class means. #}
{% macro sum_deviations(rows, keys, spec, terms, plan) -%}
SELECT {{ _columns(keys) }}, {{ unpivot_ids(terms) }} AS feature_id
  {%- for name in ["n", "nonzero", "weight", "shift", "first_sum", "second_sum"] %},
  {% call(term) unpivot(terms) %}r.{{ name|bare_identifier }}_{{ term.id }}{% endcall %} AS {{ name|bare_identifier }}
  {%- endfor %}

FROM (
  SELECT {{ _columns(keys) }}
  {%- for term in terms %},
    {% set x %}r.{{ term|term_alias }}{% endset %}
    {% set shift %}{% if plan.shifts %}{{ plan.shifts[term.id] }}{% else %}m.mean_{{ term.id }}{% endif %}{% endset %}
    {% set deviation %}({{ x }}{% if not plan.shifts or plan.shifts[term.id] %} - {{ shift }}{% endif %}){% endset %}
    {% set square %}({{ deviation }} * {{ deviation }}){% endset %}
    COUNT({{ x }}) AS n_{{ term.id }},
    {% if term.id in plan.nonzero_term_ids %}COUNT({{ x }}){% else %}{{ dialect.call("count_nonzero", x) }}{% endif %} AS nonzero_{{ term.id }},
    {% if spec.weight %}SUM(CASE WHEN {{ x }} IS NOT NULL THEN r.weight END){% else %}CAST(COUNT({{ x }}) AS DOUBLE){% endif %} AS weight_{{ term.id }},
    {% if plan.shifts %}CAST({{ shift }} AS DOUBLE){% else %}MAX({{ shift }}){% endif %} AS shift_{{ term.id }},
    {{ _weighted_sum(deviation, spec) }} AS first_sum_{{ term.id }},
    {{ _weighted_sum(square, spec) }} AS second_sum_{{ term.id }}
  {%- endfor %}

  FROM {{ rows }} AS r
  {% if not plan.shifts %}
  JOIN (
    SELECT {{ _columns(keys) }}, {% call(term) each(terms) %}AVG(r.{{ term|term_alias }}) AS mean_{{ term.id }}{% endcall %}
    FROM {{ rows }} AS r GROUP BY {{ _columns(keys) }}
  ) AS m ON m.class = r.class{{ and_same_partition(spec.partition_keys, "m", "r") }}
  {% endif %}
  GROUP BY {{ _columns(keys) }}
) AS r {{ unpivot_join(terms) }}
{%- endmacro %}
