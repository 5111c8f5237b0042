{# A tuned model of format 1 scores through raw tables, in which an interaction repeats the effects of its columns.
   To attribute them, each cell gets the purification of parameters/effects.sql as shifts that sum to 0:
   `shift0` for the intercept, and `shift1` to `shift3` for the column of each axis, beyond its equal share.
   `shift4` to `shift6` are minus the mean of the cells along each axis, which is what typical values there would give. #}
{% from "common/query_macros.sql" import constants %}
{% from "parameters/effects.sql" import means %}

{# The text before, and after, the first separator of an interaction's value. #}
{% macro _head(x) %}SUBSTRING({{ x }}, 1, STRPOS({{ x }} || ' & ', ' & ') - 1){% endmacro %}
{% macro _tail(x) %}SUBSTRING({{ x }}, STRPOS({{ x }} || ' & ', ' & ') + 3, LENGTH({{ x }}) + 1){% endmacro %}

{% macro select_shifts(likelihoods, terms) -%}
{% set value = "l.value"|bare_identifier %}
SELECT r.feature_id, r.value, r.class_id, r.raw AS evidence, r.mean0 * r.is_table AS shift0
  {%- for axis in (1, 2, 3) %},
  (r.mean{{ axis }} - (r.mean0 + r.mean1 + r.mean2 + r.mean3) / r.axis_count) * r.is_table AS shift{{ axis }}
  {%- endfor %}
  {%- for axis in (1, 2, 3) %},
  -SUM(r.share{{ axis }} * r.raw) OVER (PARTITION BY r.feature_id, r.class_id, r.level{{ axis % 3 + 1 }}, r.level{{ (axis + 1) % 3 + 1 }}) * r.is_table AS shift{{ axis + 3 }}
  {%- endfor %}

FROM (
  SELECT r.*, {{ means() }}
  FROM (
    SELECT l.*
      {%- for axis in (1, 2, 3) %},
      SUM(l.n) OVER (PARTITION BY l.feature_id, l.level{{ axis }}) / SUM(l.n) OVER (PARTITION BY l.feature_id) AS share{{ axis }}
      {%- endfor %}

    FROM (
      SELECT l.feature_id AS feature_id, l.value, l.class_id, l.n, l.evidence AS raw, t.axis_count, t.is_table,
        CASE WHEN t.axis_count = 1 THEN l.value ELSE {{ _head(value) }} END AS level1,
        CASE t.axis_count WHEN 1 THEN '' WHEN 2 THEN {{ _tail(value) }} ELSE {{ _head(_tail(value)) }} END AS level2,
        CASE WHEN t.axis_count = 3 THEN {{ _tail(_tail(value)) }} ELSE '' END AS level3
      FROM {{ likelihoods }} AS l
      JOIN ({{ constants({"feature_id": "INT", "axis_count": "INT", "is_table": "INT"}, terms|map(attribute="shape_row")|list) }}) AS t
        ON t.feature_id = l.feature_id
    ) AS l
  ) AS r
) AS r
{%- endmacro %}
