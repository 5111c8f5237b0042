{# The mean number of characters that a row has in the text `terms`. #}
{% from "common/query_macros.sql" import sum_of %}
{% from "transforms/tokens.sql" import document %}

{% macro select(source, bindings, terms) -%}
SELECT AVG(CAST({% call(term) sum_of(terms) %}COALESCE(LENGTH({{ document(bindings[term.column.name]) }}), 0){% endcall %} AS DOUBLE)) AS text_length
FROM {{ source }} AS t
{%- endmacro %}
