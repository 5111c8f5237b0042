{# SQLite's forms of the queries in information_schema.sql. #}

{% macro _objects(schema) %}{{ (schema|list + ["sqlite_master"])|qualified }}{% endmacro %}

{% macro select_table_names(schema) -%}
SELECT m.name, m.type = 'table' AND m.sql NOT LIKE '%GENERATED ALWAYS%' AS is_plain
FROM {{ _objects(schema) }} AS m WHERE m.type IN ('table', 'view')
{%- endmacro %}

{% macro select_schema_names() %}SELECT d.name FROM pragma_database_list AS d WHERE d.name <> 'temp'{% endmacro %}

{% macro select_column_names(parts) -%}
SELECT c.name AS column_name FROM pragma_table_xinfo({{ parts|reverse|literals }}) AS c
{%- endmacro %}

{# Nothing records what a view reads, so each one that mentions the name counts. #}
{% macro select_dependents(parts) -%}
{% set name %}LOWER({{ parts[-1]|literal }}){% endset %}
SELECT m.type AS kind, m.name FROM {{ _objects(parts[:-1]) }} AS m
WHERE m.type <> 'table' AND LOWER(m.tbl_name) = {{ name }} OR m.type = 'view' AND STRPOS(LOWER(m.sql), {{ name }}) > 0
UNION SELECT 'primary key', c.name FROM pragma_table_xinfo({{ parts|reverse|literals }}) AS c WHERE c.pk > 0
UNION SELECT 'foreign key', 'of ' || m.name
FROM {{ _objects(parts[:-1]) }} AS m CROSS JOIN pragma_foreign_key_list(m.name) AS k WHERE LOWER(k."table") = {{ name }}
{%- endmacro %}
