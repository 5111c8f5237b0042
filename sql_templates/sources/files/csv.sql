{# The rows of a CSV file as text columns c0, c1, ... With `trim`, spaces around a field are layout. #}
{% macro scan(path, width, trim, delimiter, quote, is_large, skip=0, max_line_size=0) -%}
(
    {% if trim %}SELECT nullif(COLUMNS(*), '') AS "\0" FROM (SELECT trim(COLUMNS(*)) AS "\0"{% endif +%}
    FROM read_csv(
        {{ path | literal }},
        auto_detect = false, header = false, hive_partitioning = false, compression = 'none',
        delim = {{ delimiter | literal }}, quote = {{ quote | literal }}, escape = {{ quote | literal }},
        skip = {{ skip }},
        {% if max_line_size %}{# A rewritten file, whose longest row is known. #}

        max_line_size = {{ [max_line_size, 2000000] | max }}, new_line = '\n', parallel = false,
        {% else %}
        parallel = current_setting('preserve_insertion_order'),
        {# Smaller batches of rows are copied a second time, to merge them into row groups. #}
        {% if is_large %}buffer_size = 32000000,{% endif +%}
        {% endif %}
        columns = { {% for position in range(width) %}c{{ position }}: 'VARCHAR', {% endfor %} }
    )
    {% if trim %}){% endif +%}
)
{%- endmacro %}
