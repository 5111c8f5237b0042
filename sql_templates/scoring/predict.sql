{# A row per input row: the kept columns, then the `outputs`. It follows the `pipeline`. #}
{% from "common/conversions.sql" import as_target %}

{% macro _output(query, output, rules, joins_reasons, margins) -%}
{% set table = ("w" if joins_reasons else "r")|bare_identifier %}
{% if output.role == "prediction" -%}
  {% set label %}r.nb_label{{ output.number }}{% endset -%}
  {% set answered %}CASE WHEN r.nb_confidence1 >= {{ rules.min_confidence|literal }} THEN {{ label }} END{% endset -%}
  {{ as_target(answered if output.number == 1 and rules.min_confidence else label, query.spec) }}
{%- elif output.role == "confidence" %}r.nb_confidence{{ output.number }}
{%- elif output.role == "probability" %}r.{{ query.aliases.for_class("probability", query.classes[output.number - 1]) }}
{%- elif query.classes|length == 1 %}CAST(NULL AS {% if output.role == "reason" %}TEXT{% else %}DOUBLE{% endif %})
{%- elif output.role == "reason" %}{{ table }}.nb_reason{{ output.number }}
{%- else %}CAST({{ table }}.{{ margins[output.number] }} AS DOUBLE)
{%- endif %}
{%- endmacro %}

{% macro select(query, pipeline, keep, outputs, rules, joins_reasons, margins, needs_sort) -%}
SELECT
{% if keep is none and dialect.has_row_values %}
  {{ dialect.call("unpack_row", "r.nb_source_row"|bare_identifier) }},
{% elif keep is none %}
  r.* EXCLUDE ({{ pipeline.added_columns|commas }}),
{% else %}
  {% for alias, name in query.aliases.for_kept_columns(keep).items() %}r.{{ alias }} AS {{ name|identifier }}, {% endfor %}
{% endif %}
{% for output in outputs %}
  {% set value = _output(query, output, rules, joins_reasons, margins) %}
  {% if query.spec.segment and query.is_wide %}CASE WHEN r.nb_known_segment IS NOT NULL THEN {{ value }} END{% else %}{{ value }}{% endif %} AS {{ output.name|identifier }}{% if not loop.last %},{% endif %}
{% endfor %}
FROM {{ pipeline.last_stage }} AS r
{% if joins_reasons %}LEFT JOIN nb_reasons AS w ON w.nb_input_row = r.nb_row{% endif %}
{% if keep is none and dialect.has_typeof %}
{# DuckDB would silently rename a column of the table that has the name of an output or of a stage's column. #}
WHERE (
  SELECT error('The table already has the column ' || MIN(d.column_name) || '. Rename or drop it.')
  FROM (DESCRIBE SELECT * FROM {{ query.source.sql }}) AS d
  WHERE LOWER(d.column_name) IN ({{ outputs|map(attribute="name")|map("lower")|literals }})
    OR LOWER(d.column_name) SIMILAR TO {{ pipeline.get_column_pattern()|literal }}
) IS NULL
{% endif %}
{% if needs_sort %}ORDER BY r.nb_row{% endif %}
{%- endmacro %}
