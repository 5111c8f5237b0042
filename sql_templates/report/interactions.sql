{# The cells of the `terms`' effects that have rows, without the rare ones. `effect` is against the mean of the other classes. #}
{% from "report/rare_values.sql" import mask_rare_values %}

{% macro select(tables, terms, class_count, masked_ids, min_count) -%}
SELECT t.feature_id, t.cell, t.value, t.class_id, t.total, t.evidence * {{ class_count / [class_count - 1, 1]|max }} AS effect
FROM (
  SELECT t.*, SUM(t.n) OVER (PARTITION BY t.feature_id, t.cell) AS total
  FROM ({{ mask_rare_values(tables.effects, ["cell", "class_id", "n", "evidence"], tables.statistics, masked_ids, min_count) }}) AS t
  WHERE t.is_rare = 0 AND t.feature_id IN ({{ terms|map(attribute="id")|commas }})
) AS t
WHERE t.total > 0
{%- endmacro %}
