{# When a row of `t` fails a `check`: a rule about a column. sources/checks.py says which apply. #}
{% from "common/conversions.sql" import as_number, finite, parsed, is_not_missing_word, text %}
{% from "common/query_macros.sql" import all_of %}
{% from "common/normalization.sql" import is_marker %}
{% from "sources/dates.sql" import epoch_seconds, interval_seconds %}

{% macro is_violation(check) -%}
{% set rule, column = check.rule, check.column %}
{% set x = as_number(column) if rule not in ("empty", "filled", "sortable", "date", "interval") else none %}
{% set is_value -%}
  {{ is_not_missing_word(text(column.sql)) }}{% if column.missing_markers %} AND NOT {{ is_marker(text(column.sql), column) }}{% endif %}
{%- endset %}
{% if check.type_pattern %}typeof({{ column.sql }}) SIMILAR TO {{ check.type_pattern|literal }} AND {% endif %}
{% if rule == "number" -%}
  {% if not column.source_type %}{{ dialect.call("is_text", column.sql) }} AND {% endif %}{{ parsed(text(column.sql)) }} IS NULL AND {{ is_value }}
{%- elif rule == "truth" %}COALESCE({{ x }}, 2) NOT IN (0, 1) AND {{ is_value }}
{%- elif rule == "whole" %}{{ x }} <> FLOOR({{ x }})
{%- elif rule == "filled" %}{{ column.sql }} IS NULL
{%- elif rule == "sortable" %}NOT ({{ text(column.sql) }} LIKE '____-__' OR {{ text(column.sql) }} LIKE '____-__-__%')
{%- elif rule == "date" %}{{ epoch_seconds(column) }} IS NULL AND {{ is_value }} AND {{ text(column.sql) }} NOT IN ('infinity', '-infinity')
{%- elif rule == "interval" %}{{ interval_seconds(column) }} IS NULL AND {{ is_value }}
{%- elif rule == "empty" %}{{ column.sql }} IS NOT NULL
{%- elif rule == "count" %}{{ finite(x) }} < 0
{%- elif rule == "weight" %}COALESCE({{ finite(x) }}, -1) < 0
{%- endif %}
{%- endmacro %}

{# The message of a check, for the text `value`. #}
{% macro message(check, value) -%}
{% set before, after = check.message_parts %}
{% if check.is_grouped %}'Column ''' || alias({{ check.column.sql }}) || {{ ("' " ~ before)|literal }}
{%- else %}{{ "Column {!r} {}".format(check.column.name, before)|literal }}{% endif %} || {{ value }} || {{ after|literal }}
{%- endmacro %}

{# A condition that raises `message` where `condition` holds, and is true everywhere else. #}
{% macro assertion(condition, message) -%}
CASE WHEN {{ condition }} THEN {{ dialect.call("raise_error", message) }} ELSE 0 END >= 0
{%- endmacro %}

{# For SQL that runs where Python cannot check the rows first. #}
{% macro assertions(checks) -%}
{% call(check) all_of(checks) %}{{ assertion(is_violation(check), message(check, text(check.column.sql))) }}{% endcall %}
{%- endmacro %}
