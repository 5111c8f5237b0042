{# The queries that detect a totals row. #}
{% from "sources/files/expressions.sql" import clean_value, parse_number %}

{% macro select_rows(table, offset, limit) -%}
SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (FROM {{ table }} LIMIT {{ limit }} OFFSET {{ offset }})
{%- endmacro %}

{#
  How many rows before row `index` after `offset` have `label` too, and for each of `names`, whether that row holds
  their sum under either decimal mark.
#}
{% macro check_sums(table, offset, index, names, label_column, label) -%}
SELECT
    count(*) FILTER (row_index < {{ index }} AND label = {{ label | literal }}),
    {% for name in names %}
    {% for decimal in (".", ",") %}
    {% set value = parse_number(clean_value("value%d" | format(names.index(name)) | identifier), decimal, "DOUBLE") %}
    {% set sum_of %}any_value({{ value }}) FILTER (row_index = {{ index }}){% endset %}
    {# The tolerance allows for values that were rounded on export. #}
    abs(sum({{ value }}) FILTER (row_index < {{ index }}) - {{ sum_of }}) < 1e-4 * abs({{ sum_of }})
    {% if loop.last %},{% else %}OR{% endif +%}
    {% endfor %}
    {% endfor %}
FROM (
    SELECT
        {% for name in names %}
        CAST(source.{{ name | identifier }} AS VARCHAR) AS value{{ loop.index0 }},
        {% endfor %}
        source.{{ label_column | identifier }} AS label,
        row_number() OVER () - 1 AS row_index
    FROM (FROM {{ table }} LIMIT {{ index + 1 }} OFFSET {{ offset }}) AS source
)
{%- endmacro %}
