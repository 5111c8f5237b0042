{# The default catalog queries. A dialect's `catalog_template` overrides some, and gives no SQL for one that it lacks.
   `parts` is a table's name, after any qualifiers. `schema` is those qualifiers, which are empty for the default. #}

{% macro _equals(name) -%}
{% if dialect.ignores_case %}LOWER({{ caller() }}) = LOWER({{ name|literal }}){% else %}{{ caller() }} = {{ name|literal }}{% endif %}
{%- endmacro %}

{% macro is_in_schema(schema) -%}
{% if schema %}{% call _equals(schema[-1]) %}c.TABLE_SCHEMA{% endcall %}
{%- elif dialect.get_current_schema() %}c.TABLE_SCHEMA = {{ dialect.get_current_schema() }}
{%- else %}1 = 1{% endif %}
{%- endmacro %}

{% macro is_table(parts) %}{% call _equals(parts[-1]) %}c.TABLE_NAME{% endcall %} AND {{ is_in_schema(parts[:-1]) }}{% endmacro %}

{# The name of each table and view, and whether it is a table. #}
{% macro select_table_names(schema) -%}
SELECT c.TABLE_NAME, CASE WHEN c.TABLE_TYPE LIKE '%VIEW%' THEN 0 ELSE 1 END AS is_table
FROM {{ dialect.get_information_schema(schema) }}.TABLES AS c WHERE {{ is_in_schema(schema) }}
{%- endmacro %}

{% macro select_schema_names() -%}
SELECT s.SCHEMA_NAME FROM INFORMATION_SCHEMA.SCHEMATA AS s WHERE LOWER(s.SCHEMA_NAME) <> 'information_schema'
{%- endmacro %}

{# A `column_name` row per column of the table that DROP TABLE would resolve `parts` to. #}
{% macro select_column_names(parts) -%}
SELECT c.COLUMN_NAME AS column_name FROM {{ dialect.get_information_schema(parts[:-1]) }}.COLUMNS AS c
WHERE {{ is_table(parts) }}
{%- endmacro %}

{# The SQL of the view `parts`, which is empty if it is hidden. No row for a table. #}
{% macro select_view_definition(parts) -%}
SELECT v.VIEW_DEFINITION FROM {{ dialect.get_information_schema(parts[:-1]) }}.VIEWS AS v
WHERE LOWER(v.TABLE_NAME) = LOWER({{ parts[-1]|literal }})
{% if parts|length > 1 %}AND LOWER(v.TABLE_SCHEMA) = LOWER({{ parts[-2]|literal }}){% endif %}
{%- endmacro %}

{# The kind and name of each object that dropping the table would remove or break. storage/replacement.py treats the
   kinds 'view' and 'foreign key' specially. #}
{% macro select_dependents(parts) %}{% endmacro %}
