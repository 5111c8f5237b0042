{# A row per Gaussian term and class: the mean and variance, and the constants of distributions/gaussian.sql.
   A constant column has variance 0 and adds nothing to any score. #}
{% from "common/query_macros.sql" import constants %}
{% from "training/moments.sql" import moments, pool_moments %}
{% from "parameters/pooling.sql" import pool_segments %}
{% from "parameters/partitions.sql" import and_same_partition, join_partition, key_columns %}

{% macro select(spec, statistics, priors) -%}
{% set statistics = pool_segments(statistics, spec) %}
{% set keys = spec.partition_keys %}
{# Fractional weights could bring n - ddof near 0, so it gets no smaller a share of n than whole rows would give. #}
{% macro variance(m) %}{{ m }}.squares / GREATEST({{ m }}.weight - {{ spec.ddof }}, {{ m }}.weight / {{ spec.ddof + 1 }}){% endmacro %}
{% set per_term %}OVER (PARTITION BY {{ key_columns(keys, "v") }}v.feature_id){% endset %}
WITH nb_features AS (
  {{ constants(
    {"feature_id": "INT", "feature": "TEXT", "importance": "DOUBLE", "smoothing": "DOUBLE", "max_deviations": "DOUBLE"},
    spec.get_gaussian_settings()
  ) }}
),
nb_moments AS (SELECT 1 AS direction, s.* FROM {{ statistics }} AS s WHERE s.mean IS NOT NULL),
nb_columns AS (
  SELECT {{ key_columns(keys, "s") }}s.feature_id, s.mean,
    CASE WHEN s.squares <= s.weight * (1e-280 + 1e-29 * s.mean * s.mean) THEN 0e0
         ELSE {{ variance("s"|bare_identifier) }} END AS variance
  FROM (
    SELECT {{ key_columns(keys, "s") }}s.feature_id, s.weight, {{ moments() }}
    FROM ({{ pool_moments("nb_moments"|bare_identifier, keys|list + ["feature_id"]) }}) AS s
  ) AS s
),
nb_variances AS (
  SELECT {{ key_columns(keys, "p") }}f.feature_id, f.feature, f.importance, f.max_deviations, p.class_id, p.class,
    COALESCE(m.weight, 0) AS n,
    COALESCE(m.mean, o.mean) AS mean,
    o.variance * f.smoothing + CASE
      WHEN o.variance = 0 THEN 0e0
      {# Too few values for an estimate: use the column's variance. #}
      WHEN m.weight IS NULL OR (m.squares = 0 AND m.weight <= 1 + 1e-9) THEN o.variance
      {# Several values, all equal. #}
      WHEN m.squares <= o.variance * 1e-60 THEN o.variance * CASE WHEN f.smoothing > 0 THEN 0e0 ELSE 1e-2 END
      ELSE {{ variance("m"|bare_identifier) }}
    END AS variance,
    o.mean AS column_mean, SQRT(o.variance) AS deviation
  FROM nb_features AS f
  JOIN nb_columns AS o ON o.feature_id = f.feature_id
  {{ join_partition(keys, "o", priors, "p") }}
  LEFT JOIN nb_moments AS m ON m.feature_id = f.feature_id AND m.class = p.class{{ and_same_partition(keys, "m", "p") }}
),
{# For extreme x, the class with the largest variance wins, unless several classes share that variance and a mean. #}
nb_variance_ties AS (
  SELECT v.*, SUM(CASE WHEN v.variance >= v.max_variance * (1 - 1e-9) THEN 1 ELSE 0 END) OVER (
    PARTITION BY {{ key_columns(keys, "v") }}v.feature_id, CAST(FLOOR(GREATEST(LEAST(v.distance, 1e9), -1e9) * 1e9 + 5e-1) AS BIGINT)
  ) AS tie_count
  FROM (
    SELECT v.*, MAX(v.variance) {{ per_term }} AS max_variance,
      COALESCE((v.mean - v.column_mean) / NULLIF(v.deviation, 0), 0e0) AS distance
    FROM nb_variances AS v
  ) AS v
)
SELECT {{ key_columns(keys, "v") }}v.feature_id, v.feature, v.class_id, v.class, v.n, v.mean, v.variance,
  CASE WHEN v.variance > 0 THEN -v.importance * LN(6.283185307179586e0 * v.variance) / 2 ELSE 0e0 END AS baseline,
  CASE WHEN v.variance > 0 THEN v.importance / (2 * v.variance) ELSE 0e0 END AS curvature,
  COALESCE(v.importance * v.max_deviations * v.max_deviations / 2, 1e300) AS max_penalty,
  v.column_mean - v.max_distance AS low, v.column_mean + v.max_distance AS high
FROM (
  {# With such a tie, clamp x at 1e4 standard deviations, so that the other terms keep their precision. #}
  SELECT v.*, CASE
    WHEN MAX(v.tie_count) {{ per_term }} > 1 THEN 1e4 * SQRT(v.max_variance) + MAX(ABS(v.mean - v.column_mean)) {{ per_term }}
    ELSE 1e9 * v.deviation END AS max_distance
  FROM nb_variance_ties AS v
) AS v
{%- endmacro %}
