{# Select lists for output. `columns` are (name, type) pairs. #}

{# One JSON object per row. JSON has no NaN or infinity. #}
{% macro to_json(columns) -%}
json_object(
    {% for name, type in columns %}
    {{ name | literal }},
    {% if type in ("float", "double") %}CASE WHEN isfinite(#{{ loop.index }}) THEN #{{ loop.index }} END{% else %}#{{ loop.index }}{% endif %}
    {% if not loop.last %},{% endif +%}
    {% endfor %}
)
{%- endmacro %}

{# Prefixes a quote to text that a spreadsheet would run as a formula. #}
{% macro escape_formulas(columns, formula, not_formula) -%}
{% for name, type in columns %}
{% if type in ("varchar", "enum") %}
{% set operand %}CAST(#{{ loop.index }} AS VARCHAR){% endset %}
CASE
    WHEN {{ operand }} < 'A' AND regexp_matches({{ operand }}, {{ ("^" ~ formula) | literal }})
        AND NOT regexp_full_match({{ operand }}, {{ not_formula | literal }}) THEN '''' || {{ operand }}
    ELSE {{ operand }}
END
{% else %}
#{{ loop.index }}
{% endif %}
AS {{ name | identifier }}{% if not loop.last %},{% endif +%}
{% endfor %}
{%- endmacro %}
