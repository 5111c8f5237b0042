{# One row with, for each of the `checks`, a value that fails it, or NULL. #}
{% from "common/conversions.sql" import text %}
{% from "sources/rules.sql" import is_violation %}

{% macro select(checks, source) -%}
SELECT
{% for check in checks %}
  MIN(CASE WHEN {{ is_violation(check) }} THEN COALESCE({{ text(check.column.sql) }}, 'NULL') END) AS violation_{{ loop.index }}
  {%- if not loop.last %},{% endif %}
{% endfor %}
FROM {{ source }} AS t
{%- endmacro %}
