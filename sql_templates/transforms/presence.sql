{# 1 if a number is above 0, and else 0. #}
{% from "common/conversions.sql" import as_number, finite %}

{% macro apply(column, term) -%}
{% set x = finite(as_number(column)) -%}
CASE WHEN {{ x }} > 0 THEN 1e0 WHEN {{ x }} <= 0 THEN 0e0 END
{%- endmacro %}
