{# A number as it is, or NULL if it is not finite. #}
{% from "common/conversions.sql" import as_number, finite, is_negligible %}

{% macro apply(column, term) -%}
{% set x = as_number(column) %}
{% if dialect.rejects_underflow %}CASE WHEN {{ is_negligible(x) }} THEN 0e0 WHEN {{ dialect.call("is_finite", x) }} THEN {{ x }} END
{%- else %}{{ finite(x) }}{% endif %}
{%- endmacro %}
