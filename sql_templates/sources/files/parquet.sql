{# Reads Parquet files. `globs` name one file each. #}
{% from "sources/files/expressions.sql" import clean_value, is_missing, is_missing_number %}

{% macro scan(globs, with_path=false) -%}
read_parquet(
    [{{ globs | literals }}], hive_partitioning = false
    {% if globs | length > 1 %}, union_by_name = true{% endif %}
    {% if with_path %}, filename = 'nb_file_path'{% endif +%}
)
{%- endmacro %}

{% macro select_schema(globs) %}SELECT name, num_children FROM parquet_schema([{{ globs | literals }}]){% endmacro %}

{# Adds the keys of partition directories as columns. `partitions` has, by key, a value for each of `paths`. #}
{% macro scan_partitions(globs, paths, names, partitions, partition_types) -%}
SELECT
    {% for name in names %}
    {% set column = name | identifier %}
    {% if name in partitions %}
    {% set value %}[{{ partitions[name] | map("literal") | commas }}][list_position([{{ paths | literals }}], nb_file_path)]{% endset %}
    {% if name in partition_types %}CAST({{ value }} AS {{ partition_types[name] | identifier }})
    {% else %}coalesce({{ column }}, cast_to_type({{ value }}, {{ column }})){% endif %} AS
    {% endif %}
    {{ column }},
    {% endfor %}
FROM {{ scan(globs, with_path=true) }}
{%- endmacro %}

{# Copies the rows of `select`, with `markers` as NULL in the `nullable` columns that are not nested. #}
{% macro create_table(table, select, types, nullable, markers) -%}
CREATE OR REPLACE TEMP TABLE {{ table }} AS
SELECT
    {% for name, type in types.items() %}
    {% set column = name | identifier %}
    {% set text %}CAST({{ column }} AS VARCHAR){% endset %}
    {% if name in nullable and (type == "VARCHAR" or type.startswith("ENUM")) %}
    if({{ is_missing(clean_value(text), markers) }}, NULL, {{ column }}) AS
    {% elif name in nullable and (not type.endswith(("]", ")")) or type.startswith("DECIMAL")) %}
    if({{ is_missing(text, markers) }} OR {{ is_missing_number(text, markers) }}, NULL, {{ column }}) AS
    {% endif %}
    {{ column }},
    {% endfor %}
FROM ({{ select }})
{%- endmacro %}
