{# Statements with which a script verifies that a table is sqlnb's before it replaces the table.
   `table` is a `ScriptTable` of export/ownership.py. #}

{% macro _remove_digits(text) -%}
{% for digit in range(10) %}REPLACE({% endfor %}{{ text }}{% for digit in range(10) %}, '{{ digit }}', ''){% endfor %}
{%- endmacro %}

{% macro _has_columns(columns) -%}
COUNT(*) = {{ columns|length }} AND COUNT(CASE WHEN LOWER(c.column_name) IN ({{ columns|literals }}) THEN 1 END) = {{ columns|length }}
{%- endmacro %}

{# One row. `is_foreign` is 1 if the table exists with other columns than sqlnb gives it. #}
{% macro select_is_foreign(table) -%}
{% set name %}LOWER(c.column_name){% endset %}
SELECT CASE WHEN COUNT(*) = 0 THEN 0
{% for columns in table.column_sets %}
  WHEN {{ _has_columns(columns) }} THEN 0
{% endfor %}
{% if table.has_edge_columns %}
  WHEN COUNT(CASE WHEN {{ _remove_digits(name) }} = 'edge__' THEN 1 END) = COUNT(*) THEN 0
{% endif %}
  ELSE 1 END AS is_foreign
FROM ({{ dialect.catalog.select_column_names(table.parts) }}) AS c
{%- endmacro %}

{% macro is_owned(tables) %}{% for table in tables %}{% if not loop.first %} AND {% endif %}({{ select_is_foreign(table) }}) = 0{% endfor %}{% endmacro %}

{% macro select_if_owned(tables, select) %}SELECT * FROM ({{ select }}) AS t WHERE {{ is_owned(tables) }}{% endmacro %}

{# One row, of 0 only if the table is missing, or is sqlnb's and has the bin edges of other features. #}
{% macro select_is_current_or_foreign(table) -%}
SELECT CASE WHEN STRING_AGG(c.column_name, ',' ORDER BY c.position) = {{ table.column_sets[0]|join(",")|literal }} THEN 1
  ELSE ({{ select_is_foreign(table) }}) END AS is_kept
FROM ({{ dialect.catalog.select_column_names(table.parts) }}) AS c
{%- endmacro %}

{# The message depends on a column, because planners evaluate a constant expression even if no row needs it. #}
{% macro _raise_if_foreign(select, message) -%}
{% set condition %}f.is_foreign = 1{% endset %}
SELECT {{ dialect.call("raise_if", condition, message|literal) }} AS problem
FROM ({{ select }}) AS f
WHERE {{ condition }}
{%- endmacro %}

{% macro check_table(table, message) %}{{ _raise_if_foreign(select_is_foreign(table), message) }}{% endmacro %}

{% macro check_layout(table, message) -%}
{% set select -%}
SELECT CASE WHEN {{ _has_columns(table.other_layout) }} THEN 1 ELSE 0 END AS is_foreign
FROM ({{ dialect.catalog.select_column_names(table.parts) }}) AS c
{%- endset %}
{{ _raise_if_foreign(select, message) }}
{%- endmacro %}

{# These two are DuckDB's. `predicate` matches the object's qualified name. #}
{% macro check_not_view(predicate, message) -%}
SELECT error({{ message|literal }}) AS problem FROM duckdb_views() WHERE {{ predicate }}
{%- endmacro %}

{% macro check_macro(predicate, message) -%}
SELECT error({{ message|literal }}) AS problem FROM duckdb_functions()
WHERE function_type = 'table_macro' AND parameters[:1] <> ['nb_table'] AND {{ predicate }}
{%- endmacro %}

{# Without a catalog, only a table that exists can be inspected. #}
{% macro create_placeholder(table) -%}
CREATE TABLE IF NOT EXISTS {{ table.sql }} ({% for name in table.column_sets[0] %}{{ name|identifier }} INT{% if not loop.last %}, {% endif %}{% endfor %})
{%- endmacro %}
