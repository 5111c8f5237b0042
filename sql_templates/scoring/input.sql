{# The rows to score. A number is converted once, in `nb_source`, and then clamped or binned, in `nb_input`. #}
{% from "common/query_macros.sql" import each, optimization_fence %}
{% from "common/conversions.sql" import as_key, as_number, key_text %}
{% from "common/pipeline.sql" import list_columns %}
{% from "parameters/partitions.sql" import key_columns %}
{% from "parameters/pooling.sql" import overall_key %}
{% from "transforms/values.sql" import transform_column %}
{% from "sources/rules.sql" import assertions %}

{% macro convert(query, term) -%}
{% set column = query.bindings[term.column.name] %}
{{ as_number(column, term.kind == "binned") if term.reads_number else transform_column(query.get_input_term(term), column) }}
{%- endmacro %}

{% macro transform_number(query, term) -%}
{% set x %}r.{{ query.aliases.for_term("number", term) }}{% endset %}
{% if term.shape == "normal" and term.id in query.constants.coefficients -%}
  {% set c = query.constants.coefficients[term.id][0] -%}
  {{ distribution("gaussian").clamp(x, c.low, c.high) }}
{%- else %}{{ transform_column(term, query.bindings[term.column.name].as_converted(x)) }}{% endif %}
{%- endmacro %}

{# Where a CTE may run once per use, rows are numbered by their features: equal rows score alike. #}
{% macro number_row(query) -%}
ROW_NUMBER() OVER ({% if not dialect.materializes %}ORDER BY {{ key_columns(query.source_keys, "r") }}{% call(term) each(query.spec.input_terms) -%}
  r.{{ query.aliases.for_term("number" if term.reads_number else "value", term) }}
{%- endcall %}{% endif %})
{%- endmacro %}

{% macro select_source(query, features, columns) -%}
SELECT {{ key_columns(query.source_keys|reject("in", features), "t") }}{{ list_columns(features) }}
  {% if columns.actual %}{{ key_text(columns.actual, as_key(columns.actual)) }} AS nb_actual, {% endif %}
  {% if columns.by %}{{ key_text(columns.by, as_key(columns.by)) }} AS nb_by, {% endif %}
  {% if columns.weight %}{{ as_number(columns.weight) }} AS nb_weight, {% endif %}
  {% if columns.keep is none and dialect.has_row_values %}{{ dialect.call("pack_row") }} AS nb_source_row
  {% elif columns.keep is none %}t.*
  {% elif not columns.keep %}1 AS nb_one
  {% else %}{% call(pair) each(query.aliases.for_kept_columns(columns.keep).items()) %}t.{{ pair[1]|identifier }} AS {{ pair[0] }}{% endcall %}
  {% endif %}
FROM {{ query.source.sql }} AS t
{% if query.checks %}WHERE {{ assertions(query.checks) }}{% endif %}
{{ optimization_fence() }}
{%- endmacro %}

{% macro replace_unknown_segments(rows) -%}
SELECT COALESCE(s.nb_segment, {{ overall_key() }}) AS nb_segment, r.*
FROM {{ rows }} AS r LEFT JOIN nb_segments AS s ON s.nb_segment = r.nb_own_segment
{%- endmacro %}

{% macro select_input(query, columns) -%}
SELECT {{ list_columns(columns) }}r.*
FROM nb_source AS r {% if query.edges %}CROSS JOIN {{ query.edges }} AS e{% endif %}
{% if query.spec.input_terms|selectattr("reads_number")|list %}{{ optimization_fence() }}{% endif %}
{%- endmacro %}
