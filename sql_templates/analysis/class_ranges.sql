{# A row per class with the minimum, maximum and count of each numeric term, over the first `limit` rows or all. #}
{% from "common/conversions.sql" import as_key, as_number, finite %}

{% macro select(spec, source, bindings, terms, limit) -%}
SELECT r.class{% for term in terms %}, MIN(r.x{{ term.id }}), MAX(r.x{{ term.id }}), COUNT(r.x{{ term.id }}){% endfor %}
FROM (
  SELECT {{ as_key(bindings[spec.target.name]) }} AS class
    {%- for term in terms %}, {{ finite(as_number(bindings[term.column.name])) }} AS x{{ term.id }}{% endfor %}
  FROM {% if limit %}(SELECT * FROM {{ source }} AS t LIMIT {{ limit }}){% else %}{{ source }}{% endif %} AS t
) AS r
GROUP BY r.class
{%- endmacro %}
