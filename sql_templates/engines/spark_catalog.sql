{# Spark's forms of the queries in information_schema.sql. #}

{# Its rows have the schema, the name and whether the table is temporary. #}
{% macro select_table_names(schema) -%}
{{ dialect.call("show_tables", schema|qualified) if schema else dialect.verbatim("SHOW TABLES") }}
{%- endmacro %}

{% macro select_schema_names() %}{{ dialect.verbatim("SHOW SCHEMAS") }}{% endmacro %}

{# There is no catalog to query, so the names come from the row type, as in `struct<a:int,b:string>`. #}
{% macro select_column_names(parts) -%}
SELECT {{ dialect.verbatim("EXPLODE(REGEXP_EXTRACT_ALL(t.row_type, '[<,]([^:]*):', 1))") }} AS column_name FROM (
  SELECT TYPEOF(MAX_BY({{ dialect.verbatim("STRUCT(t.*)") }}, 1)) AS row_type FROM {{ parts|qualified }} AS t WHERE 1 = 0
) AS t
{%- endmacro %}
