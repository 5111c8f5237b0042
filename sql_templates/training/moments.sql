{# Numerically stable means and sums of squared deviations, with a bound on their rounding error. #}
{% from "common/query_macros.sql" import each %}

{% set EPSILON = 2.220446049250313e-16 %}

{# Reads rows `s` with the weighted sums `first_sum` and `second_sum` of deviations from `shift`, and `rounding`.
   `mean_rest` holds the low-order digits of `mean`. A sum of squares within rounding of zero is zero. #}
{% macro moments() -%}
{% set offset %}s.first_sum / NULLIF(s.weight, 0){% endset %}
{% set squares %}s.second_sum - s.first_sum * ({{ offset }}){% endset %}
  CASE WHEN s.nonzero = 0 THEN 0e0 ELSE s.shift + COALESCE({{ offset }}, 0) END AS mean,
  CASE WHEN s.nonzero = 0 THEN 0e0 ELSE (s.shift - (s.shift + {{ offset }})) + {{ offset }} END AS mean_rest,
  CASE WHEN ABS({{ squares }}) <= s.rounding THEN 0e0 ELSE {{ squares }} END AS squares,
  CAST(s.nonzero AS BIGINT) AS nonzero,
  s.rounding
{%- endmacro %}

{% macro has_overflow() %}CASE WHEN s.mean IS NULL OR s.rounding BETWEEN 0 AND 1e250 THEN 0 ELSE 1 END = 1{% endmacro %}

{% macro null_moments() -%}
CAST(NULL AS DOUBLE) AS mean, CAST(NULL AS DOUBLE) AS mean_rest, CAST(NULL AS DOUBLE) AS squares,
  CAST(NULL AS BIGINT) AS nonzero
{%- endmacro %}

{# Takes statistics with a `direction` of 1 or -1; gives the input of `moments` for each value of `keys`.
   Deviations are taken from the mean of the part with the largest weight, which loses the fewest digits. #}
{% macro pool_moments(parts, keys) -%}
{% set groups %}{% call(key) each(keys) %}p.{{ key|bare_identifier }}{% endcall %}{% endset %}
{% set deviation %}((p.mean - p.shift) + p.mean_rest){% endset %}
SELECT {{ groups }},
  CAST(SUM(p.direction * p.n) AS BIGINT) AS n,
  CAST(SUM(p.direction * p.nonzero) AS BIGINT) AS nonzero,
  SUM(p.direction * p.weight) AS weight,
  MAX(p.shift) AS shift,
  SUM(p.direction * p.weight * {{ deviation }}) AS first_sum,
  SUM(p.direction * (p.squares + p.weight * {{ deviation }} * {{ deviation }})) AS second_sum,
  SUM(p.rounding + {{ EPSILON }} * (4 * p.squares + (8 + p.n / 4e0) * p.weight * {{ deviation }} * {{ deviation }})) AS rounding
FROM (
  SELECT p.*, FIRST_VALUE(p.mean) OVER (
    PARTITION BY {{ groups }} ORDER BY p.weight DESC, p.mean ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
  ) AS shift
  FROM {{ parts }} AS p
  WHERE p.mean IS NOT NULL
) AS p
GROUP BY {{ groups }}
{%- endmacro %}
