{# For each class, the `top` values and tokens by likelihood ratio against the other classes.
   The ranking is weighted by frequency, so that a rare value does not rank first by chance. #}

{% macro select(features, tables, top) -%}
WITH nb_cells AS (
  SELECT l.class_id, l.class, l.feature_id, l.feature, l.value, l.n,
    SUM(l.n) OVER (PARTITION BY l.feature_id, l.value) - l.n AS other_classes_n,
    SUM(l.n) OVER (PARTITION BY l.feature_id, l.class_id) AS class_total,
    SUM(l.n) OVER (PARTITION BY l.feature_id) AS grand_total
  FROM {{ tables.likelihoods }} AS l
  WHERE l.feature_id IN ({{ features|map(attribute="id")|commas }}) AND l.n > 0
),
nb_ratios AS (
  SELECT c.*, (c.n + 5e-1) / (c.class_total + 1) / ((c.other_classes_n + 5e-1) / (c.grand_total - c.class_total + 1)) AS ratio
  FROM nb_cells AS c
)
SELECT r.class, r.feature, r.value, r.n, r.ratio
FROM (
  SELECT r.*, ROW_NUMBER() OVER (
    PARTITION BY r.class_id
    ORDER BY r.n / r.class_total * LN(r.ratio) * LN(r.ratio) DESC, r.feature_id, r.value
  ) AS value_rank
  FROM nb_ratios AS r
  WHERE r.ratio > 1.1e0
) AS r
WHERE r.value_rank <= {{ top }}
ORDER BY r.class_id, r.value_rank
{%- endmacro %}
