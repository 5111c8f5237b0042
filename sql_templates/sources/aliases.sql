{# Numbers and booleans that the model knows under one other spelling: true for `Yes`, 1234 for `01234`. Text counts
   as such only if its whole column does; in format 1, a file's text matches any value with its key.

   `columns` pairs feature ids (0 is the target) with columns of `source`. With no source, the spellings
   are those that a number or boolean column would give. #}
{% from "common/conversions.sql" import as_key, normalize_value, parsed %}
{% from "parameters/spellings.sql" import merge_spellings %}
{% from "common/normalization.sql" import clean_text, match_key %}
{% from "common/query_macros.sql" import unpivot, unpivot_join %}

{% macro select(spec, statistics, columns, source) -%}
WITH nb_known_values AS (
  SELECT DISTINCT s.feature_id, COALESCE(s.value, s.class) AS value
  FROM {{ merge_spellings(statistics, spec) }} AS s
  WHERE s.feature_id IN ({{ columns|map("first")|commas }})
),
nb_source_values AS (
{% if source %}
  {% for id, column in columns %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {{ id }} AS feature_id, w.value
  FROM (
    SELECT w.value, MIN(CASE WHEN {{ dialect.call("try_number", "w.value"|bare_identifier) }} IS NOT NULL
      OR COALESCE({{ match_key("w.value"|bare_identifier) }}, 'true') IN ('true', 'false') THEN 1 ELSE 0 END) OVER () AS is_typed
    FROM (SELECT DISTINCT {{ as_key(column) }} AS value FROM {{ source }} AS t) AS w
  ) AS w
  {% if not column.is_cleaned %}WHERE w.is_typed = 1{% endif %}
  {% endfor %}
{% else %}
  {% set forms = [normalize_value("v.value"|bare_identifier), "true"|literal, "false"|literal] %}
  SELECT DISTINCT v.feature_id, v.value FROM (
    SELECT v.feature_id, {% call(form) unpivot(forms) %}{{ dialect.call("exact", form) }}{% endcall %} AS value
    FROM nb_known_values AS v {{ unpivot_join(forms) }}
    WHERE {{ parsed("v.value"|bare_identifier) }} IS NOT NULL
  ) AS v
{% endif %}
),
nb_unknown_values AS (
  SELECT w.feature_id, w.value, {{ dialect.call("exact", normalize_value("w.value"|bare_identifier)) }} AS normalized
  FROM nb_source_values AS w
  LEFT JOIN nb_known_values AS v ON v.feature_id = w.feature_id AND v.value = w.value
  WHERE v.value IS NULL AND w.value IS NOT NULL
)
SELECT u.feature_id, u.value AS spelling, MIN(v.value) AS known
FROM nb_unknown_values AS u
JOIN nb_known_values AS v ON v.feature_id = u.feature_id AND {{ dialect.call("exact", normalize_value("v.value"|bare_identifier)) }} = u.normalized
  AND TRIM(v.value) = {{ clean_text("v.value"|bare_identifier) }}
GROUP BY u.feature_id, u.value
HAVING COUNT(*) = 1
{%- endmacro %}
