{# The key of a row's segment: the text of its columns, or NULL if one is NULL or empty. #}
{% from "common/conversions.sql" import as_key, is_training_row, key_text %}

{# An ampersand in one of several columns is doubled, so that it cannot be taken for the separator. #}
{% macro derive(operation, inputs) -%}
{% set key -%}
{% for column in inputs -%}
  {% set value %}NULLIF({{ key_text(column, as_key(column)) }}, ''){% endset -%}
  {% if inputs|length > 1 %}REPLACE({{ value }}, '&', '&&'){% else %}{{ value }}{% endif %}{% if not loop.last %} || ' & ' || {% endif %}
{%- endfor %}
{%- endset %}
{{- dialect.call("exact", key) }}
{%- endmacro %}

{% macro select_segments(table) %}(SELECT DISTINCT s.nb_segment FROM {{ table }} AS s){% endmacro %}

{# The labelled rows of `source` whose segment has no `priors`. #}
{% macro select_unknown_rows(source, segment, target, weight, priors) -%}
(SELECT r.nb_segment
FROM (SELECT {{ segment.sql }} AS nb_segment FROM {{ source }} AS t WHERE {{ is_training_row(target, weight) }}) AS r
LEFT JOIN {{ select_segments(priors) }} AS s ON s.nb_segment = r.nb_segment
WHERE s.nb_segment IS NULL)
{%- endmacro %}
