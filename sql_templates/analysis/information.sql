{# The mutual information of each term and the class, in nats. For `feature_id` 0, the entropy of the class.

   Values: mutual information, with the Miller-Madow bias correction; a value seen once adds nothing.
   Gaussians: mutual information between the fitted densities, averaged over 20 quantiles of each large class.
   Tokens and counts: the information in the classes' rates per row, summed over the tokens; an upper bound. #}
{% from "common/query_macros.sql" import constants %}
{% from "common/log_math.sql" import odds %}
{% from "parameters/spellings.sql" import merge_spellings %}

{% macro select(spec, tables, quantiles) -%}
{% macro ids(terms) %}{{ terms|map(attribute="id")|commas }}{% endmacro %}
WITH nb_classes AS (
  SELECT p.class_id, p.class, p.n, p.n / SUM(p.n) OVER () AS share, ROW_NUMBER() OVER (ORDER BY p.n DESC, p.class_id) AS size_rank
  FROM {{ tables.priors }} AS p
),
nb_cells AS (
  SELECT s.feature_id, s.value, s.class, s.weight,
    SUM(s.n) OVER (PARTITION BY s.feature_id, s.value) AS value_rows,
    SUM(s.weight) OVER (PARTITION BY s.feature_id, s.value) AS value_total,
    SUM(s.weight) OVER (PARTITION BY s.feature_id, s.class) AS class_total,
    SUM(s.weight) OVER (PARTITION BY s.feature_id) AS grand_total
  FROM {{ merge_spellings(tables.statistics, spec, ["n", "weight"]) }} AS s
  WHERE s.value IS NOT NULL
),
{% if spec.get_terms_by_shape("normal") %}
{# Unequal variances alone would give a skewed column nearly all of the entropy. #}
nb_gaussians AS (
  SELECT g.feature_id, g.class_id, g.mean,
    (g.variance + SUM(g.n * g.variance) OVER (PARTITION BY g.feature_id) / SUM(g.n) OVER (PARTITION BY g.feature_id)) / 2 AS variance
  FROM {{ tables.gaussians }} AS g
),
{% endif %}
nb_information AS (
  SELECT 0 AS feature_id, -SUM(c.share * LN(c.share)) AS information FROM nb_classes AS c
{% if spec.get_terms_by_shape("value") %}
  UNION ALL
  SELECT s.feature_id, (
    SUM(s.weight * LN(s.weight * s.grand_total / (s.value_total * s.class_total)))
    - (COUNT(DISTINCT s.value) - 1) * (COUNT(DISTINCT s.class) - 1) * SUM(s.weight) / SUM(s.weight * s.value_rows / s.value_total) / 2
  ) / MAX(a.n) AS information
  FROM nb_cells AS s CROSS JOIN (SELECT SUM(c.n) AS n FROM nb_classes AS c) AS a
  WHERE s.value_rows > 1 AND s.feature_id IN ({{ ids(spec.get_terms_by_shape("value")) }})
  GROUP BY s.feature_id
{% endif %}
{% if spec.get_terms_by_shape("tokens", "count") %}
  UNION ALL
  SELECT s.feature_id, SUM(s.weight * c.share / c.n * LN(s.weight / (s.value_total * c.share))) AS information
  FROM nb_cells AS s JOIN nb_classes AS c ON c.class = s.class
  WHERE s.value_rows > 1 AND s.feature_id IN ({{ ids(spec.get_terms_by_shape("tokens", "count")) }})
  GROUP BY s.feature_id
{% endif %}
{% if spec.get_terms_by_shape("normal") %}
  UNION ALL
  SELECT x.feature_id, -SUM(x.share * LN(x.mixture / x.shares)) / SUM(x.share) AS information
  FROM (
    SELECT d.feature_id, d.class_id, d.z, MAX(d.share) AS share, SUM(d.other_share) AS shares,
      SUM(d.other_share * {{ odds("d.log_ratio"|bare_identifier, "d.zero"|bare_identifier) }}) AS mixture
    FROM (
      SELECT g.feature_id, g.class_id, q.z, c.share, oc.share AS other_share, 0e0 AS zero,
        LEAST(6e2, (LN(g.variance / o.variance) + q.z * q.z
          - POWER(g.mean + q.z * SQRT(g.variance) - o.mean, 2) / o.variance) / 2) AS log_ratio
      FROM nb_gaussians AS g
      JOIN nb_classes AS c ON c.class_id = g.class_id AND c.size_rank <= 30
      JOIN nb_gaussians AS o ON o.feature_id = g.feature_id
      JOIN nb_classes AS oc ON oc.class_id = o.class_id AND oc.size_rank <= 30
      CROSS JOIN ({{ constants({"z": "DOUBLE"}, quantiles) }}) AS q
      WHERE g.variance > 0 AND o.variance > 0
    ) AS d
    GROUP BY d.feature_id, d.class_id, d.z
  ) AS x
  GROUP BY x.feature_id
{% endif %}
)
SELECT i.feature_id, i.information FROM nb_information AS i
{%- endmacro %}
