{# Inspects and merges model tables. See common.sql. #}
{% from "library/common.sql" import MATERIALIZED, check_problems, select_model %}
{% from "sources/labels.sql" import canonical_labels, select_from_statistics %}
{% import "analysis/information.sql" as information %}
{% import "training/combine.sql" as combine %}

{# A problem if `table` is not a model. #}
{% macro select_format_problem(spec, table) -%}
SELECT 1 AS priority, 'The model is not a table that this version of nb_fit or sqlnb.fit makes.' AS problem
FROM {{ table|bare_identifier }} AS m HAVING COUNT(CASE WHEN m.sqlnb_table_format = {{ spec.table_format }} THEN 1 END) = 0
{%- endmacro %}

{# Follows `derive_parameters`. #}
{% macro inspect_terms(spec) -%}
nb_nats AS {{ MATERIALIZED }} ({{ information.select(spec, spec.table_names, spec.quantiles) }}),
{{ check_problems("nb_checks", select_format_problem(spec, "nb_model")) }},
nb_importances AS (
  SELECT f.feature, COALESCE(f.kind, 'left out') AS kind, f.reason AS why,
    CASE WHEN f.kind IS NOT NULL THEN LEAST(GREATEST(COALESCE(i.information, 0), 0), h.information) / LN(2e0) END AS bits,
    CASE WHEN f.kind IS NOT NULL THEN COALESCE(f.importance, 1) END AS weight
  FROM nb_terms AS f JOIN nb_nats AS h ON h.feature_id = 0 LEFT JOIN nb_nats AS i ON i.feature_id = f.feature_id
  WHERE f.feature_id > 0
  UNION ALL
  SELECT NULL, NULL, NULL, NULL, NULL FROM nb_checks AS k WHERE NOT k.is_valid
)
{%- endmacro %}

{# Reads the model tables `nb_first` and `nb_second`. #}
{% macro merge_models(spec) -%}
{% set problems %}
  {{ select_format_problem(spec, "nb_first") }}
  UNION ALL
  {{ select_format_problem(spec, "nb_second") }}
  UNION ALL
  SELECT 2, 'Tuned models have their own bins and weights, so they cannot be merged. Fit one on all the rows.'
  FROM nb_both AS m WHERE m.importance IS NOT NULL
  UNION ALL
  SELECT 3, 'The models differ in the role, type, kind or alpha of ''' || MIN(m.feature) || '''. Fit both with the same features and kinds.'
  FROM nb_both AS m WHERE m.kind IS NOT NULL GROUP BY LOWER(m.feature), REPLACE(m.type, 'integer', 'number'), m.kind, m.alpha
  HAVING COUNT(DISTINCT m.model_number) = 1
{% endset %}
{% set label_counts = select_from_statistics("nb_both"|bare_identifier) %}
nb_both AS (SELECT 1 AS model_number, m.* FROM nb_first AS m UNION ALL SELECT 2, m.* FROM nb_second AS m),
{{ check_problems("nb_checks", problems) }},
nb_terms AS (SELECT DISTINCT m.feature_id, m.feature, m.type, m.kind, m.reason, m.alpha, m.importance FROM nb_first AS m),
nb_pieces AS (
  SELECT f.feature_id, m.value, l.canonical AS class, m.n, m.weight, m.mean, m.mean_rest, m.squares, m.nonzero, m.rounding
  FROM nb_both AS m
  JOIN nb_terms AS f ON LOWER(f.feature) = LOWER(m.feature)
  JOIN ({{ canonical_labels(label_counts, none, spec.target.name) }}) AS l ON l.class = m.class
),
nb_statistics AS ({{ combine.select(spec, [(1, "nb_pieces"|bare_identifier)]) }}),
nb_merged_model AS ({{ select_model(spec, "nb_terms"|bare_identifier, "nb_statistics"|bare_identifier) }})
{%- endmacro %}
