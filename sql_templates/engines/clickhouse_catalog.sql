{# ClickHouse's forms of the queries in information_schema.sql. #}

{% macro _database(schema) %}{{ schema[-1]|literal if schema else dialect.get_current_schema() }}{% endmacro %}

{% macro select_table_names(schema) -%}
SELECT t.name, t.engine NOT LIKE '%View' AS is_table FROM system.tables AS t WHERE t.database = {{ _database(schema) }}
{%- endmacro %}

{% macro select_schema_names() -%}
SELECT d.name FROM system.databases AS d WHERE LOWER(d.name) NOT IN ('system', 'information_schema')
{%- endmacro %}

{% macro select_column_names(parts) -%}
SELECT c.name AS column_name FROM system.columns AS c
WHERE c.table = {{ parts[-1]|literal }} AND c.database = {{ _database(parts[:-1]) }}
{%- endmacro %}

{# A proxy table, such as Distributed, has an empty definition. #}
{% macro select_view_definition(parts) -%}
SELECT v.as_select FROM system.tables AS v
WHERE v.database = {{ parts[-2]|literal }} AND v.name = {{ parts[-1]|literal }}
  AND v.engine IN ('View', 'MaterializedView', 'Merge', 'Distributed', 'Buffer', 'Dictionary', 'Alias')
{%- endmacro %}

{# A grant belongs to the table's name, and outlives the table. #}
{% macro select_dependents(parts) -%}
{% set name, database = parts[-1]|literal, _database(parts[:-1]) %}
SELECT 'sorting key' AS kind, t.sorting_key AS label FROM system.tables AS t
WHERE t.database = {{ database }} AND t.name = {{ name }} AND t.sorting_key <> ''
UNION ALL SELECT 'index', i.name FROM system.data_skipping_indices AS i WHERE i.database = {{ database }} AND i.table = {{ name }}
UNION ALL SELECT 'view', v.name FROM system.tables AS v WHERE STRPOS(v.as_select, {{ database }} || '.' || {{ name }}) > 0
{%- endmacro %}
