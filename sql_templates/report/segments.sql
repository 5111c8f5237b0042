{# The segments that the report lists. #}

{% macro select_largest(statistics, limit) -%}
SELECT s.nb_segment, SUM(s.n) AS row_count FROM {{ statistics }} AS s WHERE s.feature_id = 0
GROUP BY s.nb_segment ORDER BY 2 DESC, 1 LIMIT {{ limit }}
{%- endmacro %}

{# A segment's `key`, or NULL unless it is among the `keys`. #}
{% macro filter_keys(key, keys) %}CASE WHEN {{ key }} IN ({{ keys|literals }}) THEN {{ key }} END{% endmacro %}
