{# All of a table's columns beside its predictions, on an engine that has no `SELECT * EXCLUDE`:
   the distinct combinations of features are scored, then joined back by value. #}
{% from "common/query_macros.sql" import all_of, each %}
{% from "common/conversions.sql" import text %}

{# A column as text that keeps every digit and is never NULL, so that the join can hash it. #}
{% macro key(column) -%}
{% set content = dialect.call("join_list", column.sql) if column.training_type == "list"
  else dialect.call("fraction_text", column.sql) if (column.source_type or column.training_type) in ("integer", "number") else text(column.sql) %}
{% set marked %}COALESCE('=' || {{ content }} || '.', ''){% endset %}
{{ dialect.call("exact", marked) }}
{%- endmacro %}

{% macro combinations(table, columns) -%}
(SELECT DISTINCT {% for column in columns %}{{ column.sql }}, {{ key(column) }} AS nb_key{{ loop.index }}{% if not loop.last %}, {% endif %}{% endfor %}
FROM {{ table }} AS t)
{%- endmacro %}

{% macro rejoined(table, columns, predictions, outputs) -%}
SELECT t.*, {% call(name) each(outputs) %}p.{{ name|identifier }}{% endcall %}
FROM {{ table }} AS t
JOIN ({{ predictions }}) AS p
  ON {% call(pair) all_of(columns|numbered) %}p.nb_key{{ pair[0] }} = {{ key(pair[1]) }}{% endcall %}
{%- endmacro %}
