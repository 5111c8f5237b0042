{# The SQL of sql/pipeline.py. `columns` maps each alias to its expression. #}
{% from "common/query_macros.sql" import optimization_fence %}

{% macro list_columns(columns) -%}
{% for alias, expression in columns.items() %}{{ expression }} AS {{ alias|bare_identifier }}, {% endfor %}
{%- endmacro %}

{% macro project(columns, source) %}SELECT {{ list_columns(columns) }}r.* FROM {{ source }} AS r {{ optimization_fence() }}{% endmacro %}

{% macro add_columns(columns, source) %}(SELECT {{ list_columns(columns) }}t.* FROM {{ source }} AS t {{ optimization_fence() }}){% endmacro %}

{% macro list_ctes(ctes) -%}
{% for cte in ctes %}
{% if cte.comment %}-- {{ cte.comment }}{% endif %}
{{ cte.name }} AS {{ cte.hint }} (
{{ cte.select }}
){% if not loop.last %},{% endif %}
{% endfor %}
{%- endmacro %}
