{# The sufficient statistics of the labelled rows of `source`, per partition. Such tables add and subtract.

   feature_id  value  what n (rows) and weight count
   0           NULL   the class
   any         set    a category, a bin or a token in the class
   any         NULL   the class's rows in which the term is not NULL; for a Gaussian, with its moments

   `plan` is a StatisticsPlan. `edges`, if given, is the table of training/edges.sql. #}
{% from "common/conversions.sql" import as_key, as_number, is_label, key_text %}
{% from "transforms/values.sql" import transform_column %}
{% from "parameters/partitions.sql" import key_columns %}
{% from "training/moments.sql" import EPSILON, moments, null_moments %}
{% import "training/aggregates.sql" as aggregates %}

{% macro select(spec, plan, source, bindings, edges=none) -%}
{% set target = bindings[spec.target.name] %}
{% set keys = spec.partition_keys|list + ["class"] %}
{% macro select_rows(terms) -%}
  SELECT {{ key_columns(spec.partition_keys|reject("eq", "nb_segment"), "t") }}{% if spec.segment %}{{ bindings.nb_segment.sql }} AS nb_segment, {% endif %}{{ as_key(target) }} AS class,
    {% for term in terms %}
    {% set column = bindings[term.column.name] %}
    {{ as_number(column) if term.id in plan.unchecked_term_ids else transform_column(term, column) }} AS {{ term|term_alias }},
    {% endfor %}
    {{ as_number(bindings[spec.weight]) if spec.weight else 1.0 }} AS weight
  FROM {{ source }} AS t {% if edges %}CROSS JOIN {{ edges }} AS e{% endif %}
  {% if spec.weight %}WHERE {{ as_number(bindings[spec.weight]) }} > 0{% endif %}
{%- endmacro %}
{% macro rows(terms) %}{% if plan.shares_rows %}nb_rows{% else %}({{ select_rows(terms) }}){% endif %}{% endmacro %}
WITH {% if plan.shares_rows %}nb_rows AS {{ dialect.get_cte_hint(not plan.materializes_rows) }} (
{{ select_rows(spec.terms|rejectattr("components")) }}
),{% endif %}
nb_counts AS (
{% if not plan.class_group %}{{ aggregates.count_classes(rows([]), keys, spec) }}{% endif %}
{% for group in plan.value_groups %}
{% if not (loop.first and plan.class_group) %}UNION ALL{% endif %}
{{ aggregates.count_values(rows(group.input_terms), keys, spec, group, bindings, group is sameas plan.class_group) }}
{% endfor %}
{% for group in plan.token_groups %}
UNION ALL
{{ aggregates.count_tokens(rows(group.terms), keys, spec, group.terms[0], group.is_preaggregated) }}
{% endfor %}
{% for terms in plan.sum_batches %}
UNION ALL
{{ aggregates.sum_columns(rows(terms), keys, spec, terms) }}
{% endfor %}
)
{%- if plan.moment_batches %},
nb_deviations AS (
{% for terms in plan.moment_batches %}
{% if not loop.first %}UNION ALL{% endif %}
{{ aggregates.sum_deviations(rows(terms), keys, spec, terms, plan) }}
{% endfor %}
)
{%- endif %}

{% set class = key_text(target, "s.class"|bare_identifier) %}
{# Testing the label after the count keeps the test from being pushed down to every row. #}
{% set is_labelled %}CASE WHEN s.n > 0 THEN CASE WHEN {{ is_label(class) }} THEN 1 END END = 1{% endset %}
SELECT {{ key_columns(spec.partition_keys, "s") }}s.feature_id, {{ dialect.call("exact", "s.value"|bare_identifier) }} AS value, {{ class }} AS class,
  CAST(s.n AS BIGINT) AS n, CAST(s.weight AS DOUBLE) AS weight, {{ null_moments() }},
  CASE WHEN s.weight = s.n THEN 0e0 ELSE {{ 4 * EPSILON }} * SQRT(CAST(s.n AS DOUBLE)) * s.weight END AS rounding
FROM nb_counts AS s
WHERE {{ is_labelled }}
{% if plan.moment_batches %}
UNION ALL
SELECT {{ key_columns(spec.partition_keys, "s") }}s.feature_id, NULL AS value, {{ class }} AS class, CAST(s.n AS BIGINT) AS n, s.weight,
{{ moments() }}
FROM (SELECT s.*, {{ EPSILON }} * (4 + s.n / 4e0) * s.second_sum AS rounding FROM nb_deviations AS s) AS s
WHERE {{ is_labelled }}
{% endif %}
{%- endmacro %}
