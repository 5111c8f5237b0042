{# What the report draws of each feature. Both queries give, for the `classes`:
   feature_id, point, class_id, height, evidence. #}
{% from "common/query_macros.sql" import constants %}
{% from "common/conversions.sql" import text %}
{% from "common/log_math.sql" import odds %}
{% macro list_ids(items) %}{{ items|map(attribute="id")|commas }}{% endmacro %}

{# The `max_values` most frequent categories, or most informative tokens or combinations, of each feature, and every bin.
   A NULL value, which stands for the rare ones, counts only in the totals. The height is the share of a class's rows,
   or the count per row. `role` names the table to read. #}
{% macro select_discrete_points(spec, tables, role, terms, classes, max_values) -%}
{% set values = terms|selectattr("shape", "eq", "value")|list %}
{% set categories = values|rejectattr("reads_number")|rejectattr("components")|list %}
{% set bins = values|selectattr("reads_number")|list %}
{% set rates = terms|rejectattr("distribution.pool_id")|list %}
{% macro is_one_of(subset) %}{% if subset %}c.feature_id IN ({{ list_ids(subset) }}){% else %}1 = 0{% endif %}{% endmacro %}
WITH nb_cells AS (
  SELECT l.feature_id, l.value, l.class_id, l.n, {% if rates %}l.probability, {% endif %}l.evidence, p.n AS class_rows,
    SUM(l.n) OVER (PARTITION BY l.feature_id, l.value) AS value_total,
    SUM(l.n) OVER (PARTITION BY l.feature_id, l.class_id) AS class_total,
    SUM(l.n) OVER (PARTITION BY l.feature_id) AS grand_total
  FROM {{ tables[role] }} AS l JOIN {{ tables.priors }} AS p ON p.class_id = l.class_id
  WHERE l.feature_id IN ({{ list_ids(terms) }})
),
nb_ranks AS (
  SELECT v.feature_id, v.value, ROW_NUMBER() OVER (PARTITION BY v.feature_id ORDER BY v.importance DESC, v.value) AS sort_key
  FROM (
    SELECT c.feature_id, c.value, SUM(CASE
      WHEN {{ is_one_of(categories) }} OR c.n <= 0 THEN c.n
      ELSE c.n * LN(c.n / c.class_total * c.grand_total / c.value_total) END) AS importance
    FROM nb_cells AS c
    WHERE c.value IS NOT NULL
    GROUP BY c.feature_id, c.value
  ) AS v
),
nb_points AS (
  SELECT c.feature_id, c.value AS point, v.sort_key, c.class_id, c.evidence AS score,
    CASE WHEN {{ is_one_of(values) }} THEN COALESCE(c.n / NULLIF(c.class_total, 0), 0)
         {% if rates %}WHEN {{ is_one_of(rates) }} THEN c.probability{% endif %}
         ELSE c.n / c.class_rows END AS height
  FROM nb_cells AS c JOIN nb_ranks AS v ON v.feature_id = c.feature_id AND v.value = c.value
  WHERE v.sort_key <= {{ max_values }} OR {{ is_one_of(bins) }}
)
{{ _select_evidence(spec, tables, terms, classes) }}
{%- endmacro %}

{# Each fitted density, at `z_scores` standard deviations from every class's mean, so that no narrow peak is missed. #}
{% macro select_gaussian_points(spec, tables, terms, classes, z_scores) -%}
WITH nb_points AS (
  SELECT g.feature_id, x.point, x.point AS sort_key, g.class_id,
    {{ distribution("gaussian").log_density("x.point"|bare_identifier, "g.baseline"|bare_identifier, "g.curvature"|bare_identifier, "g.mean"|bare_identifier, "g.max_penalty"|bare_identifier) }} AS score,
    {% set exponent %}(-POWER(x.point - g.mean, 2) / (2 * g.variance)){% endset %}
    {{ odds(exponent, 0) }} / SQRT(6.283185307179586e0 * g.variance) AS height
  FROM (
    SELECT DISTINCT g.feature_id, g.mean + s.z * SQRT(g.variance) AS point
    FROM {{ tables.gaussians }} AS g CROSS JOIN ({{ constants({"z": "DOUBLE"}, z_scores) }}) AS s
    WHERE g.feature_id IN ({{ list_ids(terms) }}) AND g.class_id IN ({{ list_ids(classes) }})
  ) AS x
  JOIN {{ tables.gaussians }} AS g ON g.feature_id = x.feature_id
  WHERE g.variance > 0
)
{{ _select_evidence(spec, tables, terms, classes) }}
{%- endmacro %}

{% macro count_levels(tables) %}SELECT t.feature_id, COUNT(*) AS level_count FROM {{ tables.effects }} AS t WHERE t.class_id = 1 GROUP BY t.feature_id{% endmacro %}

{# The same densities in brief, for when there are too many to draw as curves. #}
{% macro select_spreads(tables, terms, classes) -%}
SELECT g.feature_id, g.class_id, g.mean, SQRT(g.variance) AS deviation
FROM {{ tables.gaussians }} AS g
WHERE g.feature_id IN ({{ list_ids(terms) }}) AND g.class_id IN ({{ list_ids(classes) }}) AND g.variance > 0
{%- endmacro %}

{# Evidence is the log of the factor by which a point multiplies the odds of a class against all the others.
   The weight of a raw table is taken out again: it makes sense only beside the other features, and may be negative. #}
{% macro _select_evidence(spec, tables, terms, classes) -%}
{# BigQuery cannot partition by a float. #}
{% set per_point %}OVER (PARTITION BY s.feature_id, {{ dialect.call("exact", text("s.point"|bare_identifier)) }}){% endset %}
SELECT s.feature_id, s.point, s.class_id, s.height,
  CASE WHEN s.prior >= 1 THEN 0e0
       ELSE s.score - s.max_score - LN(GREATEST(s.total - s.joint, 1e-14) / (1 - s.prior)) END AS evidence
FROM (
  SELECT s.*, SUM(s.joint) {{ per_point }} AS total
  FROM (
    SELECT s.*, p.prior, p.prior * {{ odds("s.score"|bare_identifier, "s.max_score"|bare_identifier) }} AS joint
    FROM (
      SELECT s.*, MAX(s.score) {{ per_point }} AS max_score
      FROM (
        SELECT s.feature_id, s.point, s.sort_key, s.class_id, s.height, s.score{% if spec.has_raw_tables %} / CASE s.feature_id
          {% for term in terms %}WHEN {{ term.id }} THEN {{ term.weight or 1.0 }} {% endfor %}END{% endif %} AS score
        FROM nb_points AS s
      ) AS s
    ) AS s
    JOIN {{ tables.priors }} AS p ON p.class_id = s.class_id
  ) AS s
) AS s
WHERE s.class_id IN ({{ list_ids(classes) }})
ORDER BY s.feature_id, s.sort_key, s.class_id
{%- endmacro %}
