{# What the new rows are like: their `n` and `weight` in all (feature 0) and by value, and the power sums of each number. #}
{% from "common/conversions.sql" import as_number %}
{% from "common/query_macros.sql" import each, optimization_fence, unpivot, unpivot_ids, unpivot_join %}
{% from "sources/rules.sql" import assertions %}
{% from "transforms/values.sql" import transform_column %}
{% import "training/aggregates.sql" as aggregates %}

{% set SUMS = ["sum1", "sum2", "sum3", "sum4", "clipped_sum2"] %}
{% set CLIP = 4.0 %}  {# standard deviations, beyond which a value adds no more to `clipped_sum2` #}

{# NULL stays NULL. The range keeps a fourth power from overflowing or underflowing. #}
{% macro _standardize(x, center, scale) -%}
CASE WHEN {{ x }} > {{ center }} + 1e12 * {{ scale }} THEN 1e12 WHEN {{ x }} < {{ center }} - 1e12 * {{ scale }} THEN -1e12
  {% if dialect.rejects_underflow %}WHEN ABS({{ x }} - {{ center }}) < 1e-30 * {{ scale }} THEN 0e0{% endif %}
  ELSE ({{ x }} - {{ center }}) / {{ scale }} END
{%- endmacro %}

{% macro _sum_power(name, z, weight=none) -%}
SUM({% if weight %}{{ weight }} * {% endif %}
{%- if name == "clipped_sum2" %}CASE WHEN {{ z }} * {{ z }} > {{ CLIP * CLIP }} THEN {{ CLIP * CLIP }} ELSE {{ z }} * {{ z }} END
{%- else %}{{ z }}{% for _ in range(SUMS.index(name)) %} * {{ z }}{% endfor %}{% endif %})
{%- endmacro %}

{# `counts` is a SELECT of `feature_id`, `value`, `n` and `weight`. #}
{% macro without_sums(counts) -%}
SELECT c.feature_id, {{ dialect.call("exact", "c.value"|bare_identifier) }} AS value, CAST(c.n AS DOUBLE) AS n, CAST(c.weight AS DOUBLE) AS weight,
  {% call(name) each(SUMS) %}0e0 AS {{ name|bare_identifier }}{% endcall %}

FROM ({{ counts }}) AS c
{%- endmacro %}

{# Takes a SELECT of `feature_id`, `weight`, `x`, `center` and `scale`. It is quick to plan, and the wide form to run. #}
{% macro sum_cells(cells) -%}
SELECT c.feature_id, CAST(NULL AS TEXT) AS value, CAST(COUNT(*) AS DOUBLE) AS n, CAST(SUM(c.weight) AS DOUBLE) AS weight,
  {% call(name) each(SUMS) %}{{ _sum_power(name, "c.z"|bare_identifier, "c.weight"|bare_identifier) }} AS {{ name|bare_identifier }}{% endcall %}

FROM (
  SELECT c.feature_id, c.weight, {{ _standardize("c.x"|bare_identifier, "c.center"|bare_identifier, "c.scale"|bare_identifier) }} AS z
  FROM ({{ cells }}) AS c WHERE c.x IS NOT NULL
  {{ optimization_fence() }}
) AS c
GROUP BY c.feature_id
{%- endmacro %}

{% macro _select_cells(rows, terms, scales) -%}
SELECT {{ unpivot_ids(terms) }} AS feature_id, r.weight,
  {% call(term) unpivot(terms) -%}
    {% if term.shape == "tokens" %}CASE WHEN r.{{ term|term_alias }} IS NOT NULL THEN 0e0 END{% else %}r.{{ term|term_alias }}{% endif %}
  {%- endcall %} AS x,
  {% call(term) unpivot(terms) %}{{ scales[term.id][0] }}{% endcall %} AS center, {% call(term) unpivot(terms) %}{{ scales[term.id][1] }}{% endcall %} AS scale
FROM {{ rows }} AS r {{ unpivot_join(terms) }}
{%- endmacro %}

{% macro _sum_columns(rows, spec, terms) -%}
{% set numbers, weight = terms|rejectattr("shape", "eq", "tokens")|list, "r.weight"|bare_identifier if spec.weight else none %}
SELECT {{ unpivot_ids(terms) }} AS feature_id, CAST(NULL AS TEXT) AS value
  {%- for name in ["n", "weight"] + SUMS %},
  CAST({% call(term) unpivot(terms) -%}
    {% if name in SUMS and term not in numbers %}0e0{% else %}r.{{ ("n" if name == "weight" and not weight else name)|bare_identifier }}_{{ term.id }}{% endif %}
  {%- endcall %} AS DOUBLE) AS {{ name|bare_identifier }}
  {%- endfor %}

FROM (
  SELECT {% call(term) each(terms) -%}
    {% set z %}r.z_{{ term.id }}{% endset -%}
    COUNT({{ z }}) AS n_{{ term.id }}{% if weight %}, SUM(CASE WHEN {{ z }} IS NOT NULL THEN r.weight END) AS weight_{{ term.id }}{% endif %}
    {%- for name in SUMS if term in numbers %}, {{ _sum_power(name, z, weight) }} AS {{ name|bare_identifier }}_{{ term.id }}{% endfor %}
  {%- endcall %}

  FROM (
    SELECT r.weight, {% call(term) each(terms) -%}
      {% set x %}r.{{ term|term_alias }}{% endset -%}
      {% set center, scale = ["m.center_%d"|format(term.id), "m.scale_%d"|format(term.id)]|map("bare_identifier") -%}
      {{ _standardize(x, center, scale) if term in numbers else x }} AS z_{{ term.id }}
    {%- endcall %}

    FROM {{ rows }} AS r
    {% if numbers %}
    CROSS JOIN (
      SELECT {% call(pair) each(numbers|product(["center", "scale"])) -%}
        MAX(CASE WHEN m.feature_id = {{ pair[0].id }} THEN m.{{ pair[1]|bare_identifier }} END) AS {{ pair[1]|bare_identifier }}_{{ pair[0].id }}
      {%- endcall %}

      FROM nb_references AS m
    ) AS m
    {% endif %}
    {{ optimization_fence() }}
  ) AS r
) AS r {{ unpivot_join(terms) }}
{%- endmacro %}

{# The `terms` of the rows of `source`, as training/aggregates.sql reads them. They are all of one class. #}
{% macro select_rows(spec, terms, source, bindings, checks) -%}
{% set weight = as_number(bindings[spec.weight]) if spec.weight else 1.0 %}
SELECT 0 AS class, {% for term in terms %}{{ transform_column(term, bindings[term.column.name]) }} AS {{ term|term_alias }}, {% endfor %}{{ weight }} AS weight
FROM {{ source }} AS t
{% if spec.weight %}WHERE {{ weight }} > 0{% elif checks %}WHERE {{ assertions(checks) }}{% endif %}
{%- endmacro %}

{# `plan` is a StatisticsPlan. `get_rows` gives the relation of `select_rows` for a list of terms.
   For a few rows, `scales` has each term's center and scale, which are otherwise read from `nb_references`. #}
{% macro select(spec, plan, bindings, get_rows, scales) -%}
{% set keys = ["class"] %}
{% set counts %}
{% if not plan.class_group %}{{ aggregates.count_classes(get_rows([]), keys, spec) }}{% endif %}
{% for group in plan.value_groups %}
{% if not (loop.first and plan.class_group) %}UNION ALL{% endif %}
{{ aggregates.count_values(get_rows(group.input_terms), keys, spec, group, bindings, group is sameas plan.class_group) }}
{% endfor %}
{% for group in plan.token_groups %}
UNION ALL
{{ aggregates.count_tokens(get_rows(group.terms), keys, spec, group.terms[0], group.is_preaggregated) }}
{% endfor %}
{% endset %}
{{ without_sums(counts) }}
{% for terms in plan.sum_batches + plan.moment_batches %}
UNION ALL
{{ sum_cells(_select_cells(get_rows(terms), terms, scales)) if scales else _sum_columns(get_rows(terms), spec, terms) }}
{% endfor %}
{%- endmacro %}
