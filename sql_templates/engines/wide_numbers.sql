{# Expressions that carry decimals and 128-bit integers out of DuckDB with all their digits. `number` counts from 1. #}

{% macro select_column(number) %}#{{ number }}{% endmacro %}

{% macro select_float(number) %}CAST(#{{ number }} AS DOUBLE){% endmacro %}

{# pandas receives the fields of a struct as Python objects. #}
{% macro select_object(number) %}struct_pack(value := #{{ number }}){% endmacro %}

{# The value as text if its float has other digits, and otherwise NULL. The first test spares most rows the others. #}
{% macro select_if_rounded(number, scale, float_digits, max_exact_float) -%}
{% set approximate = select_float(number) %}
CASE WHEN abs({{ approximate }}) < {{ 10.0 ** (float_digits - scale) }} THEN NULL
  WHEN abs({{ approximate }}) >= {{ max_exact_float }}
    OR TRY(cast_to_type(CAST({{ approximate }} AS TEXT), #{{ number }})) IS DISTINCT FROM #{{ number }}
  THEN CAST(#{{ number }} AS TEXT) END
{%- endmacro %}
