{# What keeps rare values out of the report. Counts are of rows or token occurrences, whatever their weights. #}

{% macro _value_counts(statistics, feature_ids) -%}
SELECT s.feature_id, s.value, SUM(s.n) AS occurrences
FROM {{ statistics }} AS s
WHERE s.feature_id IN ({{ feature_ids|commas }}) AND s.value IS NOT NULL
GROUP BY s.feature_id, s.value
{%- endmacro %}

{# How many values of each feature occur fewer than `min_count` times. A feature with none has no row. #}
{% macro count_rare_values(statistics, feature_ids, min_count) -%}
SELECT v.feature_id, COUNT(*) AS value_count
FROM ({{ _value_counts(statistics, feature_ids) }}) AS v
WHERE v.occurrences < {{ min_count }}
GROUP BY v.feature_id
{%- endmacro %}

{# The `columns` of `relation`, with `feature_id`, `value` and `is_rare`. In the features `feature_ids`, `value` is
   NULL unless it is known to occur `min_count` times, so a value that fails to match is hidden too. #}
{% macro mask_rare_values(relation, columns, statistics, feature_ids, min_count) -%}
SELECT {% for column in columns %}t.{{ column|bare_identifier }} AS {{ column|bare_identifier }}, {% endfor %}t.feature_id AS feature_id,
{% if feature_ids %}
  {% set is_rare %}t.feature_id IN ({{ feature_ids|commas }}) AND t.value IS NOT NULL AND COALESCE(v.occurrences, 0) < {{ min_count }}{% endset %}
  CASE WHEN {{ is_rare }} THEN NULL ELSE t.value END AS value, CASE WHEN {{ is_rare }} THEN 1 ELSE 0 END AS is_rare
FROM {{ relation }} AS t
LEFT JOIN ({{ _value_counts(statistics, feature_ids) }}) AS v ON v.feature_id = t.feature_id AND v.value = t.value
{% else %}
  t.value, 0 AS is_rare
FROM {{ relation }} AS t
{% endif %}
{%- endmacro %}

{# The likelihoods or the effects, with a feature's rare values summed under a NULL value, so that each class keeps its total. #}
{% macro pool_rare_values(tables, role, feature_ids, min_count) -%}
{% set measures = ["evidence", "probability"] if role == "likelihoods" else ["evidence"] %}
(
  SELECT l.feature_id, l.feature, l.value, l.class_id, l.class, SUM(l.n) AS n
    {%- for measure in measures|map("bare_identifier") %}, MAX(l.{{ measure }}) AS {{ measure }}{% endfor %}

  FROM ({{ mask_rare_values(tables[role], ["feature", "class_id", "class", "n"] + measures, tables.statistics, feature_ids, min_count) }}) AS l
  GROUP BY l.feature_id, l.feature, l.value, l.class_id, l.class
)
{%- endmacro %}
