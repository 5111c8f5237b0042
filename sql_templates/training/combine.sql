{# Adds and subtracts tables of statistics. `parts` are (direction, relation). Rows that cancel are dropped.
   Negative counts are kept, for parameters/summary.sql to detect. #}
{% from "training/moments.sql" import EPSILON, moments, null_moments, pool_moments %}
{% from "parameters/partitions.sql" import key_columns %}

{% macro select(spec, parts) -%}
{% set keys = spec.partition_keys %}
WITH nb_parts AS {{ dialect.get_cte_hint(true) }} (
{% for direction, part in parts %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {{ direction }} AS direction, {{ key_columns(keys, "s") }}s.feature_id, s.value, s.class, s.n, s.weight,
    s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
  FROM {{ part }} AS s
{% endfor %}
)
{{ sum_parts("nb_parts"|bare_identifier, spec, keys) }}
{%- endmacro %}

{# `parts` is a relation of statistics with a `direction`, which is summed for each value of the partition `keys`. #}
{% macro sum_parts(parts, spec, keys) -%}
SELECT {{ key_columns(keys, "s") }}s.feature_id, s.value, s.class, s.n, s.weight, {{ null_moments() }}, s.rounding
FROM (
  SELECT {{ key_columns(keys, "p") }}p.feature_id, p.value, p.class,
    CAST(SUM(p.direction * p.n) AS BIGINT) AS n,
    SUM(p.direction * p.weight) AS weight,
    SUM(p.rounding + CASE WHEN p.weight = p.n THEN 0e0 ELSE {{ EPSILON }} * p.weight END) AS rounding
  FROM {{ parts }} AS p
  WHERE p.mean IS NULL
  GROUP BY {{ key_columns(keys, "p") }}p.feature_id, p.value, p.class
) AS s
WHERE s.n <> 0 OR ABS(s.weight) > s.rounding
{% if spec.get_terms_by_shape("normal") %}
UNION ALL
SELECT {{ key_columns(keys, "s") }}s.feature_id, NULL AS value, s.class, s.n, s.weight,
{{ moments() }}
FROM ({{ pool_moments(parts, keys|list + ["feature_id", "class"]) }}) AS s
WHERE s.n <> 0
{% endif %}
{%- endmacro %}
