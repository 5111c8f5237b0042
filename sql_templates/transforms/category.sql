{# A column as one of a set of values. #}
{% from "common/conversions.sql" import as_key %}
{% from "common/normalization.sql" import clean_text %}

{# DuckDB groups and looks up numbers and booleans far faster than their text, so transforms/values.sql spells them late. #}
{% macro apply(column, term) -%}
{% set key = as_key(column) %}
{% if dialect.has_typed_keys and column.is_numeric %}{{ column.sql }}
{%- elif term.kind.missing and column.is_escaped -%}
  {# Text that holds the marker of a missing value is quoted, so that the two stay apart. #}
  {% set key = clean_text(key) if term.is_normalized else key %}
  {% set escaped %}CASE WHEN LOWER({{ as_key(column) }}) LIKE '%(missing)%' THEN '"' || {{ key }} || '"' ELSE {{ key }} END{% endset %}
  {{- dialect.call("exact", escaped) }}
{%- else %}{{ key }}{% endif %}
{%- endmacro %}
