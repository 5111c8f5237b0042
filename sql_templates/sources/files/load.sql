{# The statements that load raw text into `table` and convert it. #}
{% from "sources/files/expressions.sql" import clean_value, parse_date, is_missing, is_missing_number, parse_number, round_trips, trim_value %}

{#
  Selects expression(value, kind) for each (name, kind, value) of `columns`; with no kind, the value itself.
  Planning takes quadratic time in the number of long expressions, so a wide table has one for each kind.
#}
{% macro _select_mapped(columns, expression, source) %}
{% set kinds = columns | map(attribute=1) | select | unique | list if columns | length > 100 else [] %}
SELECT
    {% for name, kind, value in columns %}
    {% if kinds and kind %}
    kind{{ kinds.index(kind) }}[{{ (columns[:loop.index] | map(attribute=1) | list).count(kind) }}]
    {% elif kinds %}
    kept{{ loop.index }}
    {% else %}
    {{ expression(value, kind) if kind else value }}
    {% endif %}
    AS {{ name | identifier }},
    {% endfor %}
{% if kinds %}
FROM (
    SELECT
        {% for kind in kinds %}
        list_transform(
            [{{ columns | selectattr(1, "eq", kind) | map(attribute=2) | commas }}],
            lambda cell: {{ expression("cell" | identifier, kind) }}
        ) AS kind{{ loop.index0 }},
        {% endfor %}
        {% for name, kind, value in columns %}
        {% if not kind %}{{ value }} AS kept{{ loop.index }},{% endif +%}
        {% endfor %}
    FROM {{ source }}
)
{% else %}
FROM {{ source }}
{% endif %}
{% endmacro %}

{#
  Loads one file's `relation`. A value raises unless it proves that ColumnTypeResolver would choose its column's guessed type.
  The column `flag` records an NA in one of `numbers`, which the cast erases.
#}
{% macro load(table, relation, columns, numbers, flag, is_first) -%}
{% macro cast_checked(operand, type, markers) -%}
{# Without markers, the column is not used by the model, and must print as it was written. #}
CASE
    {% for text in (operand, trim_value(operand)) if markers or text == operand %}
    {% if type == "DOUBLE" %}
    {# The text starts like a number, and is no code that a cast would accept: 007, +49151, 2024_01, a long integer. #}
    WHEN {{ text }} BETWEEN '-.' AND '9~' AND {{ text }} <> '.' AND NOT contains({{ text }}, '_')
        AND ({{ text }} >= '0:' OR {{ text }} < '00') AND (strlen({{ text }}) <= 15 OR contains({{ text }}, '.'))
        THEN CAST({{ operand }} AS DOUBLE)
    {% else %}
    WHEN {{ round_trips(text, type) }} THEN TRY_CAST({{ operand }} AS {{ type | identifier }})
    {% endif %}
    {% endfor %}
    WHEN {{ operand }} IS NULL {% if markers %}OR {{ is_missing(trim_value(operand), markers + ("",)) }} {% endif %}THEN NULL
    ELSE error('a value does not have the guessed type')
END
{%- endmacro %}
{% macro as_list(operand) -%}
CASE
    WHEN prefix({{ operand }}, '[') AND json_valid({{ operand }}) THEN json_extract_string({{ operand }}, '$[*]')
    WHEN {{ operand }} <> '' THEN [{{ operand }}]
END
{%- endmacro %}
{% macro load_value(operand, kind) -%}
{{ as_list(operand) if kind[0] == "VARCHAR[]" else cast_checked(operand, *kind) }}
{%- endmacro %}
{% set has_na %}{% if numbers %}'NA' IN ({{ numbers | commas }}){% else %}false{% endif %}{% endset %}
{% set source %}{{ relation }} AS raw{% endset %}
{% if is_first %}CREATE OR REPLACE TEMP TABLE {{ table }} AS{% else %}INSERT INTO {{ table }}{% endif +%}
{{ _select_mapped(columns + [(flag, none, has_na)], load_value, source) }}
{%- endmacro %}

{# Applies a Conversion to each text column that has one. Every value is known to be of the new type, or missing. #}
{% macro convert(table, columns, number_markers, user_markers) -%}
{% macro parse_value(operand, conversion) -%}
CASE WHEN NOT {{ is_missing(operand, number_markers) }} THEN
{% if conversion.type == "DATE" %}
{{ parse_date(operand, conversion.day_first) }}
{% elif conversion.type == "TIMESTAMP" %}
CASE
    WHEN regexp_matches({{ operand }}, ':.*[-+Z]') THEN timezone('UTC', TRY_CAST({{ operand }} AS TIMESTAMPTZ))
    ELSE coalesce(TRY_CAST({{ operand }} AS TIMESTAMP), {{ parse_date(operand, true) }})
END
{% elif user_markers %}
if({{ is_missing_number(parse_number(operand, conversion.decimal, conversion.type), user_markers) }}, NULL, {{ parse_number(operand, conversion.decimal, conversion.type) }})
{% else %}
{{ parse_number(operand, conversion.decimal, conversion.type) }}
{% endif %}
END
{%- endmacro %}
{% macro convert_value(operand, conversion) -%}
{% if conversion.type == "VARCHAR" %}
if({{ is_missing(clean_value(operand), user_markers) }}, NULL, {{ operand }})
{% elif not conversion.is_exact %}
{# The lambda evaluates the cleaned value once. #}
list_transform([{{ clean_value(operand) }}], lambda nb_value: {{ parse_value("nb_value" | identifier, conversion) }})[1]
{% elif conversion.type == "VARCHAR[]" %}
json_extract_string({{ operand }}, '$[*]')
{% else %}
CAST({{ operand }} AS {{ conversion.type | identifier if conversion.type == "JSON" else conversion.type | type }})
{% endif %}
{%- endmacro %}
{% set source %}{{ table }} AS source{% endset %}
CREATE OR REPLACE TEMP TABLE {{ table }} AS
{{ _select_mapped(columns, convert_value, source) }}
{%- endmacro %}

{% macro set_null(table, name, value) -%}
UPDATE {{ table }} SET {{ name | identifier }} = NULL WHERE {{ name | identifier }} = {{ value | literal }}
{%- endmacro %}
