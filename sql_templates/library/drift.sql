{# Drift by the table `nb_model`, where the terms are rows. See common.sql. #}
{% from "common/conversions.sql" import number_to_text %}
{% from "library/common.sql" import INLINED, MATERIALIZED, select_tokens, small_cte %}
{% from "library/fit.sql" import is_in_bin %}
{% from "analysis/drift/comparison.sql" import compare, select_result %}
{% from "analysis/drift/observed.sql" import sum_cells, without_sums %}
{% from "analysis/drift/training.sql" import select_counts, select_references %}

{% macro _edge(name) %}{% set edge = ("b." ~ name)|bare_identifier %}{{ number_to_text(edge, edge, false) }}{% endmacro %}

{# Follows `score_rows`. Ends in `nb_drift_result`. #}
{% macro measure_drift(spec) -%}
{% set statistics %}(
  SELECT s.feature_id, COALESCE(b.label, s.value) AS value, s.n, s.weight, s.mean, s.squares
  FROM nb_statistics AS s LEFT JOIN nb_drift_bins AS b ON b.feature_id = s.feature_id AND b.value = s.value
){% endset %}
{% set bins %}SELECT b.feature_id, b.label AS value, b.position FROM nb_drift_bins AS b{% endset %}
{% set values %}SELECT * FROM nb_value_counts{% endset %}
{% set counts %}
SELECT c.feature_id, c.value, SUM(c.n) AS n, SUM(c.n) AS weight
FROM (
  SELECT 0 AS feature_id, CAST(NULL AS TEXT) AS value, COUNT(*) AS n FROM nb_rows AS r
  UNION ALL
  SELECT v.feature_id, CASE WHEN v.kind = 'categorical' THEN CASE WHEN v.type = 'boolean' THEN LOWER(v.value) ELSE v.value END END, v.n
  FROM nb_value_counts AS v WHERE v.kind NOT IN ('gaussian', 'binned')
  UNION ALL
  SELECT d.feature_id, d.token, d.n FROM ({{ select_tokens(spec, values, ["feature_id", "n"]) }}) AS d
  UNION ALL
  SELECT c.feature_id, b.label, 1 FROM nb_drift_numbers AS c JOIN nb_drift_bins AS b ON {{ is_in_bin() }}
) AS c
GROUP BY c.feature_id, c.value
{% endset %}
{% set cells %}
SELECT c.feature_id, 1 AS weight, c.x, r.center, r.scale
FROM nb_drift_numbers AS c JOIN nb_references AS r ON r.feature_id = c.feature_id WHERE r.shape = 'normal'
{% endset %}
nb_drift_terms AS (
  SELECT b.feature_id, b.feature, CASE b.kind WHEN 'categorical' THEN 'value' WHEN 'binned' THEN 'bin' WHEN 'gaussian' THEN 'normal' ELSE 'tokens' END AS shape,
    CASE WHEN b.kind = 'categorical' AND b.type = 'text' THEN 1 ELSE 0 END AS is_normalized
  FROM nb_bindings AS b
),
{% call small_cte("nb_drift_bins") %}
  SELECT b.*, CASE WHEN b.low IS NULL THEN COALESCE('<= ' || {{ _edge("high") }}, 'any') WHEN b.high IS NULL THEN '> ' || {{ _edge("low") }}
    ELSE '(' || {{ _edge("low") }} || ', ' || {{ _edge("high") }} || ']' END AS label
  FROM (
    {% set in_order %}OVER (PARTITION BY b.feature_id ORDER BY CASE WHEN b.high IS NULL THEN 1 ELSE 0 END, b.high){% endset %}
    SELECT b.*, LAG(b.high) {{ in_order }} AS low, ROW_NUMBER() {{ in_order }} AS position
    FROM (SELECT DISTINCT m.feature_id, m.value, m.edge AS high FROM nb_model AS m WHERE m.kind = 'binned') AS b
  ) AS b
{% endcall %},
{% call small_cte("nb_references") %}{{ select_references("nb_statistics"|bare_identifier) }}{% endcall %},
nb_training_counts AS ({{ select_counts(statistics, bins=bins) }}),
nb_value_counts AS {{ MATERIALIZED }} (
  SELECT b.feature_id, b.kind, b.type, v.value, v.n
  FROM (SELECT v.position, v.value, COUNT(*) AS n FROM nb_texts AS v GROUP BY v.position, v.value) AS v JOIN nb_bindings AS b ON b.position = v.position
),
nb_drift_numbers AS {{ INLINED }} (
  SELECT b.feature_id, e.x
  FROM (
    SELECT e.position, e.x FROM nb_numbers AS e
    UNION ALL
    SELECT e.position, v.x FROM nb_texts AS e JOIN nb_parsed_values AS v ON v.position = e.position AND v.value = e.value
    WHERE {{ dialect.call("is_finite", "v.x"|bare_identifier) }}
  ) AS e
  JOIN nb_bindings AS b ON b.position = e.position
),
nb_observed AS (
  {{ without_sums(counts) }}
  UNION ALL
  {{ sum_cells(cells) }}
),
{{ compare() }},
nb_drift_result AS ({{ select_result(spec.drift_columns) }})
{%- endmacro %}
