{# The queries with which ColumnTypeResolver examines the text columns of `table`. #}
{% from "sources/files/expressions.sql" import clean_value, clean_short_value, round_trips, classify_shape, strip_symbols %}

{# Whether each column has a value that starts as a number or date could: with a digit, a sign or a currency.
   The first form is quicker to plan; the second is mostly answered from the table's statistics. #}
{% macro find_numeric_candidates(table, names) -%}
SELECT
    {% for name in names %}
    {% if names | length > 100 %}
    min({{ name | identifier }}) < ':' OR max({{ name | identifier }}) >= '£',
    {% else %}
    bool_or({{ name | identifier }} < ':' OR {{ name | identifier }} >= '£'),
    {% endif %}
    {% endfor %}
FROM {{ table }}
{%- endmacro %}

{# How many values of each shape each column has. #}
{% macro count_shapes(table, names, missing) -%}
SELECT position, {{ classify_shape(missing) }} AS shape, count(*)
FROM (
    SELECT position, value, {{ strip_symbols("value" | identifier) }} AS bare
    FROM (
        SELECT CAST(position AS INTEGER) AS position, {{ clean_short_value("cell" | identifier) }} AS value
        FROM (
            SELECT {% for name in names %}source.{{ name | identifier }} AS "{{ loop.index0 }}", {% endfor +%}
            FROM {{ table }} AS source
        ) UNPIVOT (cell FOR position IN (COLUMNS(*)))
    )
)
GROUP BY ALL
{%- endmacro %}

{# A column's first value of one of `invalid_shapes`, its row, and how varied the invalid values and the others are. #}
{% macro find_invalid_value(table, name, invalid_shapes, missing) -%}
WITH distinct_values AS (
    SELECT value, {{ strip_symbols("value" | identifier) }} AS bare, min(position) AS position
    FROM (
        SELECT {{ clean_short_value("cell" | identifier) }} AS value, min(position) AS position
        FROM (SELECT source.{{ name | identifier }} AS cell, row_number() OVER () AS position FROM {{ table }} AS source)
        GROUP BY cell
    )
    GROUP BY value
),
shaped AS (
    SELECT value, position, {{ classify_shape(missing) }} AS shape, shape IN ({{ invalid_shapes|literals }}) AS is_invalid
    FROM distinct_values
)
SELECT
    arg_min(value, position) FILTER (is_invalid),
    min(position) FILTER (is_invalid),
    count(*) FILTER (is_invalid),
    count(*) FILTER (NOT is_invalid),
    count(DISTINCT ltrim(value, '-+0123456789., ')) FILTER (is_invalid) AS unit_count,
    bool_or(contains(value, '.')) FILTER (is_invalid) AS has_fraction
FROM shaped
WHERE shape <> 'missing'
{%- endmacro %}

{# What a column of labels would lose as numbers: the word none, or the difference between 1.1 and 1.10. #}
{% macro find_ambiguous_labels(table, name, none_may_be_a_class) -%}
SELECT min(label), max(label)
FROM (
    SELECT DISTINCT {{ clean_value("cell" | identifier) }} AS label
    FROM (SELECT DISTINCT source.{{ name | identifier }} AS cell FROM {{ table }} AS source)
)
WHERE {% if none_may_be_a_class %}lower(label) = 'none' OR {% endif %}regexp_matches(label, '[.,]\d*[1-9]0*$')
GROUP BY rtrim(lower(label), '0')
HAVING count(*) > 1 OR lower(min(label)) = 'none'
ORDER BY 1
LIMIT 1
{%- endmacro %}

{% macro contain_value(table, names, value) -%}
SELECT {% for name in names %}bool_or({{ name | identifier }} = {{ value | literal }}), {% endfor +%}
FROM {{ table }}
{%- endmacro %}

{# For each (name, type), whether the column has values, and all of them print unchanged after a cast to the type. #}
{% macro check_round_trips(table, candidates) -%}
SELECT
    {% for name, type in candidates %}
    bool_and(coalesce({{ round_trips(name | identifier, type) }}, false)) FILTER ({{ name | identifier }} IS NOT NULL),
    {% endfor %}
FROM {{ table }}
{%- endmacro %}

{# Which numeric types hold every value of a column of number literals, and the digits that a DECIMAL would need. #}
{% macro measure_precision(table, name) -%}
SELECT
    bool_and(regexp_full_match(value, '-?\d+') AND TRY_CAST(value AS BIGINT) IS NOT NULL),
    {# A double holds a value if it prints the same significant digits. #}
    bool_and(
        {% for text in ("value", "printed") %}
        trim(regexp_replace({{ text | identifier }}, '[eE].*|[-.]', '', 'g'), '0') {% if loop.first %}={% endif +%}
        {% endfor %}
    ) AND NOT bool_and(regexp_full_match(value, '-?\d+')),
    bool_and(regexp_full_match(value, '-?\d+(\.\d+)?')),
    max(strlen(split_part(ltrim(value, '-'), '.', 1))),
    max(strlen(split_part(value, '.', 2)))
FROM (
    SELECT source.{{ name | identifier }} AS value, CAST(TRY_CAST(source.{{ name | identifier }} AS DOUBLE) AS VARCHAR) AS printed
    FROM {{ table }} AS source
)
WHERE value IS NOT NULL
{%- endmacro %}
