{# Trino's forms of the queries in information_schema.sql. #}
{% from "engines/information_schema.sql" import is_table %}

{% macro select_dependents(parts) -%}
SELECT DISTINCT 'grant to' AS kind, c.GRANTEE FROM {{ dialect.get_information_schema(parts[:-1]) }}.TABLE_PRIVILEGES AS c
WHERE {{ is_table(parts) }} AND c.GRANTEE <> c.GRANTOR
{%- endmacro %}
