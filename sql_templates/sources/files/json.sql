{# Reads a JSON array of objects, or one object per line. #}

{% macro _read_objects(path, is_array) -%}
read_json_objects(
    {{ path | literal }},
    format = {{ ("array" if is_array else "unstructured") | literal }},
    hive_partitioning = false, maximum_object_size = 67108864
)
{%- endmacro %}

{# The text at each of `pointers` in each record, as the list `fields`. #}
{% macro scan(path, is_array, pointers) -%}
(SELECT json_extract_string(json, [{{ pointers | literals }}]) AS fields FROM {{ _read_objects(path, is_array) }})
{%- endmacro %}

{# The distinct structures and key lists, in order of first appearance. #}
{% macro select_structures(path, is_array) -%}
SELECT json_structure(json) AS structure, json_keys(json) AS keys
FROM (SELECT json, row_number() OVER () AS position FROM {{ _read_objects(path, is_array) }})
GROUP BY structure, keys
ORDER BY min(position)
{%- endmacro %}
