{# MySQL's forms of the queries in information_schema.sql. They omit the invisible primary key of dialects/mysql.py. #}
{% from "engines/information_schema.sql" import is_table %}

{% macro select_schema_names() -%}
SELECT s.SCHEMA_NAME FROM INFORMATION_SCHEMA.SCHEMATA AS s
WHERE s.SCHEMA_NAME NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
{%- endmacro %}

{% macro select_column_names(parts) -%}
SELECT c.COLUMN_NAME AS column_name FROM INFORMATION_SCHEMA.COLUMNS AS c
WHERE {{ is_table(parts) }} AND c.EXTRA <> 'auto_increment INVISIBLE'
{%- endmacro %}

{# A grant belongs to the table's name, and outlives the table. #}
{% macro select_dependents(parts) -%}
{% set schema = parts[-2]|literal if parts|length > 1 else dialect.get_current_schema() %}
SELECT 'index' AS kind, c.INDEX_NAME AS name FROM INFORMATION_SCHEMA.STATISTICS AS c
WHERE {{ is_table(parts) }} AND c.COLUMN_NAME NOT IN ('sqlnb_row_id', 'my_row_id')
UNION SELECT 'view', c.VIEW_NAME FROM INFORMATION_SCHEMA.VIEW_TABLE_USAGE AS c WHERE {{ is_table(parts) }}
UNION SELECT 'trigger', c.TRIGGER_NAME FROM INFORMATION_SCHEMA.TRIGGERS AS c
WHERE c.EVENT_OBJECT_TABLE = {{ parts[-1]|literal }} AND c.EVENT_OBJECT_SCHEMA = {{ schema }}
UNION SELECT 'foreign key', c.CONSTRAINT_NAME FROM INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS AS c
WHERE c.REFERENCED_TABLE_NAME = {{ parts[-1]|literal }} AND c.UNIQUE_CONSTRAINT_SCHEMA = {{ schema }}
{%- endmacro %}
