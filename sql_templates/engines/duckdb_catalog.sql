{# Queries of DuckDB's catalog. A table is plain unless it has a generated column, which runs SQL when it is read. #}

{% macro _tables_and_views() -%}
(
  SELECT database_name, schema_name, table_name AS name, sql, sql NOT LIKE '%GENERATED ALWAYS%' AS is_plain, estimated_size
  FROM duckdb_tables()
  UNION ALL
  SELECT database_name, schema_name, view_name, sql, FALSE, NULL FROM duckdb_views() WHERE NOT internal
)
{%- endmacro %}

{% macro _is_schema(database, schema) -%}
lower(database_name) = lower({{ database|literal }}) AND lower(schema_name) = lower({{ schema|literal }})
{%- endmacro %}

{% macro list_tables(database, schema) -%}
SELECT name, is_plain, sql FROM {{ _tables_and_views() }}
WHERE {{ _is_schema(database, schema) }}
{%- endmacro %}

{# A row per table or view called `name`, in any schema. #}
{% macro find_table(name) -%}
SELECT is_plain, estimated_size,
  database_name IN (SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL) AS is_in_file
FROM {{ _tables_and_views() }} WHERE lower(name) = lower({{ name|literal }})
{%- endmacro %}

{% macro find_schema(database, schema) %}SELECT 1 FROM duckdb_schemas() WHERE {{ _is_schema(database, schema) }}{% endmacro %}

{% macro list_schemas() -%}
SELECT database_name, schema_name FROM duckdb_schemas() WHERE database_name NOT IN ('system', 'temp')
{%- endmacro %}

{% macro select_storage_version(database) -%}
SELECT tags['storage_version'] FROM duckdb_databases() WHERE database_name = {{ database|literal }}
{%- endmacro %}

{# The schema and name of every object but schemas, tables and views. #}
{% macro list_other_objects(database) -%}
SELECT schema_name, name FROM (
  SELECT database_name, schema_name, function_name AS name FROM duckdb_functions() WHERE NOT internal
  UNION ALL SELECT database_name, schema_name, sequence_name FROM duckdb_sequences()
  UNION ALL SELECT database_name, schema_name, index_name FROM duckdb_indexes()
  UNION ALL SELECT database_name, schema_name, type_name FROM duckdb_types() WHERE NOT internal
)
WHERE database_name = {{ database|literal }}
{%- endmacro %}

{# A predicate on a `duckdb_*()` function: its `column` and its schema match the name `parts`. #}
{% macro match_qualified_name(column, parts) -%}
lower({{ column|bare_identifier }}) = lower({{ parts[-1]|literal }}) AND
{%- if parts|length == 1 %} in_search_path(database_name, schema_name)
{%- elif parts|length == 2 %} (
  {% set qualifier %}lower({{ parts[0]|literal }}){% endset %}
  lower(database_name) = {{ qualifier }} AND schema_name IN ('main', current_schema()) OR lower(schema_name) = {{ qualifier }}
  AND (database_name IN ('temp', current_database()) OR in_search_path(database_name, schema_name))
)
{%- else %} {{ _is_schema(parts[0], parts[1]) }}{% endif %}
{%- endmacro %}

{# These two are described in information_schema.sql. #}
{% macro select_column_names(parts) -%}
SELECT column_name FROM duckdb_columns() WHERE {{ match_qualified_name("table_name", parts) }}
{%- endmacro %}

{% macro select_dependents(parts) -%}
SELECT 'index', index_name FROM duckdb_indexes() WHERE {{ match_qualified_name("table_name", parts) }}
UNION SELECT 'constraint', constraint_text FROM duckdb_constraints() WHERE {{ match_qualified_name("table_name", parts) }}
UNION SELECT 'foreign key', 'of ' || table_name FROM duckdb_constraints() WHERE {{ match_qualified_name("referenced_table", parts) }}
UNION SELECT 'view', view_name FROM duckdb_views()
WHERE NOT internal AND regexp_matches(sql, '\W' || regexp_escape({{ parts[-1]|literal }}) || '\W', 'i')
  {% if parts|length > 1 %}AND (lower({{ parts[-2]|literal }}) IN ('main', lower(schema_name)) OR contains(lower(sql), lower({{ parts[-2]|literal }}) || '.')){% endif %}
{%- endmacro %}
