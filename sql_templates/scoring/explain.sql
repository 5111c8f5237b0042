{# A row per input row, class and feature. The features of a row and class sum to the log of prior times likelihood. #}
{% from "common/conversions.sql" import as_target %}
{% from "parameters/partitions.sql" import join_partition %}
{% from "scoring/terms.sql" import by_column, feature_names, shown_value, terms %}

{% macro select(query, pipeline, keep) -%}
WITH
{{ pipeline.compile_ctes() }},
{% set spec = query.spec %}
{% set count %}LEAST(t.x, 1e30){% endset %}
nb_terms AS (
  SELECT t.nb_row AS nb_row, t.class_id, t.feature_id AS feature_id, COALESCE(f.feature, '(prior)') AS feature, {{ shown_value() }} AS value, t.evidence
    {% for name in spec.scored_terms|map(attribute="distribution.name")|unique if distribution(name).log_constant is defined and not spec.tuning %}
    + CASE WHEN f.method = {{ name|literal }} THEN {{ distribution(name).log_constant(count) }} ELSE 0e0 END
    {% endfor %} AS evidence
  FROM (
    SELECT t.nb_row, t.class_id, t.feature_id, t.value, t.x, SUM(t.evidence) AS evidence
    FROM (
      SELECT t.nb_row, t.class_id, t.feature_id, t.value, t.x, t.evidence
      FROM ({{ by_column(spec, terms(spec, has_shifts=true), ["nb_row", "class_id"], "evidence") }}) AS t
      UNION ALL
      SELECT r.nb_row, c.class_id, 0 AS feature_id, CAST(NULL AS TEXT) AS value, CAST(NULL AS DOUBLE) AS x, c.evidence
      FROM nb_input AS r {{ join_partition(spec.partition_keys, "r", "nb_classes"|bare_identifier, "c") }}
    ) AS t
    GROUP BY t.nb_row, t.class_id, t.feature_id, t.value, t.x
  ) AS t
  LEFT JOIN ({{ feature_names(spec) }}) AS f ON f.feature_id = t.feature_id
)
SELECT t.nb_row AS {{ "row"|identifier }},
  {% for alias, name in query.aliases.for_kept_columns(keep).items() %}r.{{ alias }} AS {{ name|identifier }}, {% endfor %}
  {{ as_target("c.class"|bare_identifier, spec) }} AS class, t.feature, t.value, t.evidence AS log_probability
FROM nb_terms AS t
JOIN (SELECT DISTINCT c.class_id, c.class FROM nb_classes AS c) AS c ON c.class_id = t.class_id
{% if keep %}JOIN nb_input AS r ON r.nb_row = t.nb_row{% endif %}
ORDER BY t.nb_row, t.class_id, t.feature_id, t.value
{%- endmacro %}
