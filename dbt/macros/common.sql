{# What the package's macros share. The CTEs and expressions in generated/ come from sql_templates/library. #}

{% macro _get_adapter_sql() %}
  {% if adapter.type() == 'duckdb' %}{{ return(sqlnb._get_duckdb_sql()) }}{% endif %}
  {% if adapter.type() != 'postgres' %}
    {% do exceptions.raise_compiler_error('The sqlnb package runs on duckdb and postgres. For ' ~ adapter.type() ~ ', use sqlnb generate --dbt.') %}
  {% endif %}
  {# PostgreSQL would take far longer to compile these queries than to run them. #}
  {% if execute %}{% do run_query('SET jit = off') %}{% endif %}
  {{ return(sqlnb._get_postgres_sql()) }}
{% endmacro %}

{% macro _format_literal(text) %}{{ return("'" ~ text | string | replace("'", "''") ~ "'") }}{% endmacro %}

{% macro _quote_name(name) %}{{ return('"' ~ name | replace('"', '""') ~ '"') }}{% endmacro %}

{# Each column's `name`, `quoted` name, `sql_type` and logical `type`, and the SQL for its `key` and its `number` in `t`. #}
{% macro _list_columns(relation, sql) %}
  {% set columns = [] %}
  {% if not execute %}{{ return(columns) }}{% endif %}
  {% if relation is string or relation.is_cte %}
    {% do exceptions.raise_compiler_error('sqlnb needs a ref() or source() of a table or view, not ' ~ relation ~ '.') %}
  {% endif %}
  {% for name, sql_type in run_query(sql.select_columns | replace('sqlnb_relation', relation | string | replace("'", "''") if adapter.type() == 'postgres' else relation)) %}
    {% set types = [] %}
    {% for type, pattern in sql.type_patterns.items() if modules.re.fullmatch(pattern, sql_type | lower) %}{% do types.append(type) %}{% endfor %}
    {% set type, quoted = (types + ['other'])[0], sqlnb._quote_name(name) %}
    {% do columns.append({
      'name': name, 'quoted': quoted, 'sql_type': sql_type, 'type': type,
      'key': sql['keys'][type] | replace('"sqlnb_column"', quoted),
      'number': sql.number | replace('"sqlnb_column"', quoted) if type in ('integer', 'number') else 'CAST(NULL AS DOUBLE PRECISION)',
    }) %}
  {% endfor %}
  {{ return(columns) }}
{% endmacro %}

{% macro _select_schema(columns) -%}
nb_schema (position, name, sql_type) AS (VALUES
  {%- for column in columns %}
  ({{ loop.index }}, {{ sqlnb._format_literal(column.name) }}, '{{ 'ENUM()' if column.sql_type.startswith('ENUM(') else column.type }}'){{ ',' if not loop.last }}
  {%- endfor %}
)
{%- endmacro %}

{# The CTEs that score the `columns` of `source`. #}
{% macro _score_rows(model, source, columns, sql, needs_labels) -%}
nb_source AS NOT MATERIALIZED (SELECT * FROM {{ source }}),
nb_model AS (SELECT * FROM {{ model }}),
{{ sqlnb._select_schema(columns) }},
nb_settings AS (SELECT {{ needs_labels | upper }} AS needs_labels),
{{ sql.derive_parameters }},
{{ sql.bind_columns }},
nb_rows AS MATERIALIZED (SELECT ROW_NUMBER() OVER () AS nb_row, t.* FROM nb_source AS t),
{%- for name, alias, expression in [('nb_texts', 'value', 'key'), ('nb_numbers', 'x', 'number')] %}
{{ name }} AS NOT MATERIALIZED (
  SELECT * FROM (
    {%- for column in columns %}
    {{ 'UNION ALL ' if not loop.first }}SELECT t.nb_row, {{ loop.index }} AS position, {{ column[expression] }} AS {{ alias }} FROM nb_rows AS t
    WHERE EXISTS (SELECT 1 FROM nb_bindings AS b WHERE b.position = {{ loop.index }} AND {{ 'NOT ' if alias == 'value' }}b.reads_number)
    {%- endfor %}
  ) AS c WHERE c.{{ alias }} IS NOT NULL
),
{%- endfor %}
{{ sql.score_rows }}
{%- endmacro %}
