{# Statistics count each spelling on its own, so that they stay additive. Which spellings are one value is decided
   here, from those counts, and so is the same after an update as after one fit. #}
{% from "common/query_macros.sql" import is_same_feature %}
{% from "common/normalization.sql" import clean_text, match_key %}
{% from "parameters/partitions.sql" import and_same_partition, key_columns %}

{# A relation of the partition keys, `feature_id`, `value`, `class` and the `measures`, with variants merged and blank values dropped. #}
{% macro merge_spellings(statistics, spec, measures=["weight"]) -%}
{% if not spec.variant_feature_ids %}{{ statistics }}{% else %}
{% set keys = spec.partition_keys %}
{% set ids = spec.variant_feature_ids|commas %}
(
  SELECT {{ key_columns(keys, "s") }}s.feature_id, s.value, s.class, {{ measures|apply(_qualify)|commas }} FROM {{ statistics }} AS s WHERE s.feature_id NOT IN ({{ ids }})
  UNION ALL
  SELECT {{ key_columns(keys, "s") }}s.feature_id, COALESCE(m.canonical, s.value) AS value, s.class
    {%- for measure in measures %}, SUM({{ _qualify(measure) }}) AS {{ measure|bare_identifier }}{% endfor %}

  FROM {{ statistics }} AS s
  LEFT JOIN ({{ _canonical_values(statistics, ids, keys) }}) AS m ON {{ is_same_feature("m", "s") }} AND m.value = s.value{{ and_same_partition(keys, "m", "s") }}
  WHERE s.feature_id IN ({{ ids }}) AND {{ clean_text("s.value"|bare_identifier) }} IS NOT NULL
  GROUP BY {{ key_columns(keys, "s") }}s.feature_id, COALESCE(m.canonical, s.value), s.class
)
{%- endif %}
{%- endmacro %}

{% macro _qualify(column) %}s.{{ column|bare_identifier }}{% endmacro %}

{# For each value that shares its key with another, the most frequent of those that it merges with.
   Values with the same clean text always merge. The others stay distinct if any of these holds:
   - the key is one character;
   - they predict different classes, by a G-test at about the 1% level on more than one row;
   - the minority is over a fifth of the rows, and they share no class or are a code of two letters, such as mW. #}
{% macro _canonical_values(statistics, ids, keys) -%}
{% set by_key %}PARTITION BY {{ key_columns(keys, "c") }}c.feature_id, c.match_key{% endset %}
{% set keyed %}
  SELECT {{ key_columns(keys, "s") }}s.feature_id, s.value, s.class, s.weight, {{ match_key("s.value"|bare_identifier) }} AS match_key
  FROM {{ statistics }} AS s WHERE s.feature_id IN ({{ ids }})
{% endset %}
SELECT DISTINCT {{ key_columns(keys, "c") }}c.feature_id, c.value, FIRST_VALUE(c.value) OVER (
  {{ by_key }}, CASE
    WHEN LENGTH(c.match_key) <= 1
      OR (c.total - c.majority > 1.000001e0 AND c.g_statistic > c.degrees_of_freedom + 4 * SQRT(2 * ABS(c.degrees_of_freedom)) + 1e-6)
      OR (c.majority < 0.799999e0 * c.total AND (c.shared_classes < 5e-1 OR (LENGTH(c.match_key) = 2 AND c.match_key <> 'no')))
    THEN c.spelling ELSE '' END
  ORDER BY FLOOR(c.spelling_total * 1e6 + 5e-1) DESC, CASE WHEN c.value = c.spelling THEN 0 ELSE 1 END, c.value
  ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
) AS canonical
FROM (
  {# The rows' shares of a group sum to 1, so summing them counts the groups. #}
  SELECT c.*, MAX(c.spelling_total) OVER ({{ by_key }}) AS majority,
    2 * SUM(c.weight * LN(c.cell_total / c.spelling_total * c.total / c.class_total)) OVER ({{ by_key }}) AS g_statistic,
    (SUM(c.weight / c.spelling_total) OVER ({{ by_key }}) - 1) * (SUM(c.weight / c.class_total) OVER ({{ by_key }}) - 1) AS degrees_of_freedom,
    SUM(c.weight / c.cell_total - c.weight / c.class_total) OVER ({{ by_key }}) AS shared_classes
  FROM (
    SELECT c.*, SUM(c.weight) OVER ({{ by_key }}) AS total,
      SUM(c.weight) OVER ({{ by_key }}, c.class) AS class_total,
      SUM(c.weight) OVER ({{ by_key }}, c.spelling) AS spelling_total,
      SUM(c.weight) OVER ({{ by_key }}, c.spelling, c.class) AS cell_total
    FROM (
      SELECT c.*, {{ clean_text("c.value"|bare_identifier) }} AS spelling
      FROM ({{ keyed }}) AS c
      JOIN (
        SELECT {{ key_columns(keys, "c") }}c.feature_id, c.match_key FROM ({{ keyed }}) AS c
        GROUP BY {{ key_columns(keys, "c") }}c.feature_id, c.match_key HAVING MIN(c.value) <> MAX(c.value)
      ) AS k ON {{ is_same_feature("k", "c") }} AND k.match_key = c.match_key{{ and_same_partition(keys, "k", "c") }}
      WHERE c.weight > 0
    ) AS c
  ) AS c
) AS c
{%- endmacro %}
