{# A count that the probabilities cannot overflow on. A negative one breaks a rule of sources/rules.sql. #}
{% from "common/conversions.sql" import as_number, finite %}

{% macro apply(column, term) -%}
{% set x = as_number(column) -%}
CASE WHEN {{ x }} BETWEEN 0 AND 1e30 THEN {{ x }} WHEN {{ finite(x) }} > 0 THEN 1e30 END
{%- endmacro %}
