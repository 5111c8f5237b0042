{# The features (0 is the target) with known values that a number could match, and whether a boolean could too. #}
{% from "common/conversions.sql" import parsed %}

{% macro select(ids, statistics) -%}
SELECT v.feature_id, MAX(CASE WHEN v.parsed_number IN (0, 1) THEN 1 ELSE 0 END) AS matches_boolean
FROM (
  SELECT v.feature_id, {{ parsed("v.value"|bare_identifier) }} AS parsed_number
  FROM (
    SELECT DISTINCT s.feature_id, COALESCE(s.value, s.class) AS value
    FROM {{ statistics }} AS s WHERE s.feature_id IN ({{ ids|commas }})
    {# Most of a large vocabulary cannot be a number or a boolean: it is long, unpadded and starts with a letter. #}
    {% if dialect.has_fast_regex %}AND (s.value IS NULL OR s.value < ':' OR length(s.value) <= 5 OR suffix(s.value, ' ') OR strlen(s.value) > length(s.value)){% endif %}
  ) AS v
) AS v
WHERE v.parsed_number IS NOT NULL
GROUP BY v.feature_id
{%- endmacro %}
