{# A `source` with a model's version as one more column. A subquery has no row id, so its position becomes a column. #}
{% macro add_version(source, column, version) -%}
(SELECT t.*, {{ version }} AS {{ column|identifier }}{% if source.position %}, {{ source.position }} AS nb_source_position{% endif %} FROM {{ source.sql }} AS t)
{%- endmacro %}

{% macro position() %}t.nb_source_position{% endmacro %}
