{# Numbers that are derived from dates, by arithmetic on the seconds since 1970. An engine's own date functions would
   depend on the session's time zone and first day of the week. A time with a zone is read in UTC. #}
{% from "common/conversions.sql" import text %}

{% set SECONDS_PER_DAY = 86400 %}
{# The calendar formulas count from 1 March of the year 0, so that a leap day is the last day of a year. #}
{% set DAYS_BEFORE_1970 = 719468 %}
{% set DAYS_FROM_MARCH_TO_JANUARY = 306 %}

{% macro derive(operation, inputs) -%}
{% if operation == "duration" %}({{ interval_seconds(inputs[0]) }} / {{ SECONDS_PER_DAY }})
{%- elif operation == "elapsed" %}(({{ epoch_seconds(inputs[1]) }} - {{ epoch_seconds(inputs[0]) }}) / {{ SECONDS_PER_DAY }})
{%- else %}({{ _extract_part(operation, epoch_seconds(inputs[0])) }}){% endif %}
{%- endmacro %}

{# A DOUBLE, which is NULL if the value is not an interval. #}
{% macro interval_seconds(column) -%}
CAST({% if not column.source_type or column.temporal_type == "interval" %}{{ dialect.call("interval_seconds", column.sql) }}{% else %}NULL{% endif %} AS DOUBLE)
{%- endmacro %}

{# A whole DOUBLE, which is NULL if the value is not a date or a timestamp. #}
{% macro epoch_seconds(column) -%}
{% set function = "zoned_epoch_seconds" if column.type_name == dialect.zoned_type_name else "epoch_seconds" %}
{% if "epoch_seconds" not in dialect.functions or column.source_type == "text" %}{{ _parse_seconds(text(column.sql)) }}
{%- elif column.source_type and column.temporal_type not in ("date", "timestamp") %}CAST(NULL AS DOUBLE)
{%- else %}
  {%- set native %}FLOOR(CAST({{ dialect.call(function, column.sql) }} AS DOUBLE)){% endset %}
  {%- if not column.source_type and "is_text" in dialect.functions -%}
    CASE WHEN {{ dialect.call("is_text", column.sql) }} THEN {{ _parse_seconds(text(column.sql)) }} ELSE {{ native }} END
  {%- elif not column.source_type and column.training_type == "text" %}{{ _parse_seconds(text(column.sql)) }}
  {%- else %}{{ native }}{% endif %}
{%- endif %}
{%- endmacro %}

{% macro _divide(divisor) -%}
{% set quotient %}FLOOR(({{ caller() }}) / {{ divisor|float }}){% endset %}{{ dialect.call("to_integer", quotient) }}
{%- endmacro %}

{# 400 years have 146,097 days, 4 years 1,461, and 5 months from March on 153. #}
{% macro _extract_part(part, seconds) -%}
{% set days %}{% call _divide(SECONDS_PER_DAY) %}{{ seconds }}{% endcall %} + {{ DAYS_BEFORE_1970 - (DAYS_FROM_MARCH_TO_JANUARY if part == "year" else 0) }}{% endset %}
{% set centuries %}(4 * ({{ days }}) + 3){% endset %}
{% set years %}(4 * {% call _divide(4) %}{{ centuries }} % 146097{% endcall %} + 3){% endset %}
{% set months %}(5 * {% call _divide(4) %}{{ years }} % 1461{% endcall %} + 2){% endset %}
{% set month_index %}({% call _divide(153) %}{{ months }}{% endcall %} + 2) % 12{% endset %}
{% if part == "hour" %}({% call _divide(3600) %}{{ seconds }}{% endcall %} + {{ 24 * DAYS_BEFORE_1970 }}) % 24
{%- elif part == "weekday" %}({{ days }} + 2) % 7 + 1
{%- elif part == "day" %}{% call _divide(5) %}{{ months }} % 153{% endcall %} + 1
{%- elif part == "month" %}{{ month_index }} + 1
{%- elif part == "quarter" %}{% call _divide(3) %}{{ month_index }}{% endcall %} + 1
{%- elif part == "year" %}100 * {% call _divide(146097) %}{{ centuries }}{% endcall %} + {% call _divide(1461) %}{{ years }}{% endcall %} + 1
{%- endif %}
{%- endmacro %}

{% macro _parse_number(x, start, length) -%}
{% set digits %}SUBSTRING({{ x }}, {{ start }}, {{ length }}){% endset %}{{ dialect.call("try_number", digits) }}
{%- endmacro %}

{# ISO 8601 text: a date, then optionally a time, then optionally Z or an offset. Engines' own parsers disagree. #}
{% macro _parse_seconds(x) -%}
{% set months %}(12 * CAST(SUBSTRING({{ x }}, 1, 4) AS DOUBLE) + CAST(SUBSTRING({{ x }}, 6, 2) AS DOUBLE) - 3){% endset %}
{% set years %}FLOOR({{ months }} / 12){% endset %}
{% set tail %}REPLACE(REPLACE(SUBSTRING({{ x }}, 17, 30), '-', '+'), ':', ''){% endset %}
{% set offset_hours %}STRPOS({{ tail }} || '+', '+') + 1{% endset %}
{% set offset_minutes %}{{ offset_hours }} + 2{% endset %}
{% set length %}LENGTH({{ x }}){% endset %}
CASE WHEN {{ _parse_number(x, 1, 4) }} >= 1 AND {{ _parse_number(x, 6, 2) }} BETWEEN 1 AND 12 AND {{ _parse_number(x, 9, 2) }} BETWEEN 1 AND 31
THEN {{ SECONDS_PER_DAY|float }} * (
  FLOOR(1461 * {{ years }} / 4e0) - FLOOR({{ months }} / 1200) + FLOOR({{ months }} / 4800)
  + FLOOR((153 * ({{ months }} - 12 * {{ years }}) + 2) / 5) + CAST(SUBSTRING({{ x }}, 9, 2) AS DOUBLE) - {{ DAYS_BEFORE_1970 + 1 }}
) + CASE
  WHEN {{ x }} LIKE '____-__-__' THEN 0e0
  WHEN {{ x }} LIKE '____-__-_____:__%' AND ({{ x }} LIKE '%Z' OR {{ _parse_number(x, length, 1) }} IS NOT NULL)
  THEN 3600 * {{ _parse_number(x, 12, 2) }} + 60 * {{ _parse_number(x, 15, 2) }}
    + CASE WHEN SUBSTRING({{ x }}, 17, 1) = ':' THEN {{ _parse_number(x, 18, 2) }} ELSE 0e0 END
    + CASE WHEN SUBSTRING({{ x }}, 17, 30) LIKE '%-%' THEN 60 ELSE -60 END
      * (60 * COALESCE({{ _parse_number(tail, offset_hours, 2) }}, 0) + COALESCE({{ _parse_number(tail, offset_minutes, 2) }}, 0))
END END
{%- endmacro %}
