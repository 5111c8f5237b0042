{# The few rows from which analysis/drift.py screens for drift outside the engine, so each value becomes its key here.
   The `pooled_terms` have too many values to fetch, so theirs become three: unseen, seen once, and seen more often. #}
{% from "common/normalization.sql" import feature_key %}
{% from "common/query_macros.sql" import each %}
{% from "analysis/drift/observed.sql" import SUMS %}

{% macro _select_keys(rows, terms, pooled_terms, statistics) -%}
{% set pooled_ids = pooled_terms|map(attribute="id")|commas %}
SELECT v.*, CASE WHEN v.value IS NULL THEN NULL WHEN v.lookup_key IS NULL OR v.value = '(missing)' THEN '(missing)'
  {% if pooled_terms %}WHEN v.feature_id IN ({{ pooled_ids }}) THEN CASE WHEN s.n = 1 THEN '(once)' WHEN s.n > 1 THEN '(often)' ELSE '(unseen)' END{% endif %}
  ELSE v.lookup_key END AS screened_value
FROM (SELECT v.*, {{ feature_key("v", terms) }} AS lookup_key FROM {{ rows }} AS v) AS v
{% if pooled_terms %}
LEFT JOIN (
  SELECT s.feature_id, s.lookup_key, SUM(s.n) AS n
  FROM (SELECT s.feature_id, {{ feature_key("s", pooled_terms) }} AS lookup_key, s.n FROM {{ statistics }} AS s WHERE s.feature_id IN ({{ pooled_ids }})) AS s
  GROUP BY s.feature_id, s.lookup_key
) AS s ON s.feature_id = v.feature_id AND s.lookup_key = v.lookup_key
{% endif %}
{%- endmacro %}

{% macro select_training_counts(terms, pooled_terms, statistics) -%}
{% set rows %}(SELECT c.*, CAST(FLOOR(c.reference_id / 2) AS INT) AS feature_id FROM nb_training_counts AS c){% endset %}
SELECT v.reference_id, v.cell_type, v.screened_value, v.position, CASE WHEN v.screened_value = '(once)' THEN 1e0 ELSE SUM(v.n) END AS n, SUM(v.weight) AS weight
FROM ({{ _select_keys(rows, terms, pooled_terms, statistics) }}) AS v
GROUP BY v.reference_id, v.cell_type, v.screened_value, v.position
{%- endmacro %}

{% macro select_observed(terms, pooled_terms, statistics) -%}
SELECT v.feature_id, v.screened_value, {% call(name) each(["n", "weight"] + SUMS) %}CAST(SUM(v.{{ name|bare_identifier }}) AS DOUBLE) AS {{ name|bare_identifier }}{% endcall %}

FROM ({{ _select_keys("nb_observed"|bare_identifier, terms, pooled_terms, statistics) }}) AS v
GROUP BY v.feature_id, v.screened_value
{%- endmacro %}
