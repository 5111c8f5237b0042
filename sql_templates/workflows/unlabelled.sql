{# The rows that training leaves out for want of a label. #}
{% from "common/conversions.sql" import as_key, is_label, key_text %}

{% macro select(source, target) -%}
(SELECT * FROM {{ source.sql }} AS t WHERE NOT ({{ is_label(key_text(target, as_key(target))) }}))
{%- endmacro %}
