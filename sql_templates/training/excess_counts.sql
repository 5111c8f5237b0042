{# The terms that are non-null in more rows than their class has, which shows that untrained rows were subtracted. #}
{% from "parameters/partitions.sql" import and_same_partition, key_columns %}

{% macro select(statistics, keys) -%}
SELECT f.feature_id
FROM (
  SELECT {{ key_columns(keys, "s") }}s.feature_id, s.class, COALESCE(SUM(CASE WHEN s.value IS NULL THEN s.n END), SUM(s.n)) AS n
  FROM {{ statistics }} AS s
  GROUP BY {{ key_columns(keys, "s") }}s.feature_id, s.class
) AS f
LEFT JOIN {{ statistics }} AS c ON c.feature_id = 0 AND c.class = f.class{{ and_same_partition(keys, "c", "f") }}
WHERE f.n > COALESCE(c.n, 0)
{%- endmacro %}
