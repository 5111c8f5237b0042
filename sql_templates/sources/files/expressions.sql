{# Expressions over one value of text. Cheap tests come first, so that most values meet no regex. #}

{% macro is_clean(operand) -%}
{{ operand }} >= '!' AND strlen({{ operand }}) = length({{ operand }}) AND right({{ operand }}, 1) >= '!'
{%- endmacro %}

{% macro trim_value(operand) %}trim({{ operand }}){% endmacro %}

{# The form in which a value is parsed or compared with a marker: trimmed, NFC, with plain spaces; NULL if blank. #}
{% macro clean_value(operand) -%}
CASE
    WHEN {{ is_clean(operand) }} THEN {{ operand }}
    WHEN {{ is_clean(trim_value(operand)) }} THEN {{ trim_value(operand) }}
    ELSE nullif(nfc_normalize(regexp_replace(
        regexp_replace({{ operand }}, '[\x{a0}\x{202f}]', ' ', 'g'),
        '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g'
    )), '')
END
{%- endmacro %}

{# Like `clean_value`, but skips a long text, which is no number or date either way. #}
{% macro clean_short_value(operand) -%}
CASE WHEN strlen({{ operand }}) > 64 AND {{ operand }} >= '!' AND NOT suffix({{ operand }}, ' ') THEN {{ operand }} ELSE {{ clean_value(operand) }} END
{%- endmacro %}

{% macro is_missing(operand, missing) -%}
(strlen({{ operand }}) <= {{ 4 * missing | map("length") | max }}
    AND list_contains(string_split({{ missing | join("\n") | literal }}, chr(10)), lower({{ operand }})))
{%- endmacro %}

{# Whether a number, or its text, equals one of the numeric `markers`, as -999.0 equals -999. #}
{% macro is_missing_number(operand, markers) -%}
coalesce(list_contains(TRY_CAST([{{ markers | literals }}] AS DOUBLE[]), TRY_CAST({{ operand }} AS DOUBLE)), false)
{%- endmacro %}

{# A cast accepts too much (007, 1.5, 0x10), so the value must also print as it was written. #}
{% macro round_trips(operand, type) -%}
CAST(TRY_CAST({{ operand }} AS {{ type | identifier }}) AS VARCHAR) = {{ operand }}
    {% if type != "BIGINT" %}AND strlen({{ operand }}) = {{ 10 if type == "DATE" else 19 }}{% endif %}
{%- endmacro %}

{% macro parse_number(operand, decimal, type) -%}
coalesce(
    {% if decimal == "." %}TRY_CAST({{ operand }} AS {{ type | identifier }}),{% endif +%}
    TRY_CAST(
        replace(translate({{ operand }}, {{ ("−" ~ decimal ~ ("," if decimal == "." else ".") ~ " '’$€£¥") | literal }}, '-.'), '%', 'e-2')
        AS {{ type | identifier }}
    )
)
{%- endmacro %}

{# Without a currency or percent sign, and with a plain minus. #}
{% macro strip_symbols(operand) -%}
CASE
    WHEN TRY_CAST({{ operand }} AS DOUBLE) IS NOT NULL OR strlen({{ operand }}) > 64 THEN {{ operand }}
    ELSE regexp_replace(replace({{ operand }}, '−', '-'), '^([-+]?)[$€£¥] ?| ?[$€£¥%]$', '\1')
END
{%- endmacro %}

{# The shape of `value`, whose undecorated form is `bare`. Most shapes are named by an example. #}
{% macro classify_shape(missing) -%}
CASE
    WHEN value IS NULL OR {{ is_missing("value" | identifier, missing) }} THEN 'missing'
    WHEN TRY_CAST(bare AS DOUBLE) IS NOT NULL THEN CASE
        WHEN contains(bare, '_') THEN '1_000'
        WHEN bare >= '00' AND bare < '0:' THEN '007'
        WHEN bare LIKE '%.___' AND regexp_full_match(bare, '[-+]?[1-9]\d{0,2}\.\d{3}') THEN '1.234'
        WHEN contains(bare, '.') THEN '1.5'
        WHEN suffix(value, '%') OR NOT regexp_full_match(bare, '[-+]?\d+') THEN '1e3'
        WHEN TRY_CAST(bare AS BIGINT) IS NULL OR (prefix(bare, '+') AND strlen(bare) > 9) THEN '007'
        WHEN strlen(bare) > 15 THEN 'long'
        ELSE '1'
    END
    WHEN strlen(bare) > 64 OR NOT regexp_matches(bare, '^[-+,]?\d') THEN 'word'
    WHEN regexp_full_match(bare, '[-+]?[1-9]\d{0,2},\d{3}') THEN '1,234'
    WHEN regexp_full_match(bare, '[-+]?\d*,\d+([eE][-+]?\d+)?') THEN '1,5'
    WHEN regexp_full_match(bare, '[-+]?[1-9]\d{0,2}([ ''’]\d{3}){1,5}') THEN '1'
    WHEN regexp_full_match(bare, '[-+]?[1-9]\d{0,2}(,\d{2,3}){0,4},\d{3}') THEN '1,234,567'
    WHEN regexp_full_match(bare, '[-+]?[1-9]\d{0,2}(\.\d{3}){2,5}') THEN '1.234.567'
    WHEN regexp_full_match(bare, '[-+]?[1-9]\d{0,2}(,\d\d)*([, ''’]\d{3})+\.\d+') THEN '1.5'
    WHEN regexp_full_match(bare, '[-+]?[1-9]\d{0,2}([. ''’]\d{3})+,\d+') THEN '1,5'
    WHEN regexp_full_match(value, '[-+]?[\d.,]+ ?[\pL°][\pL/²³]{0,5}') THEN 'unit'
    WHEN regexp_full_match(value, '\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[ -]\pL{3}[ -]\d{4}')
        AND {{ parse_date("value" | identifier, true) }} IS NOT NULL THEN 'date'
    WHEN regexp_full_match(value, '\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?')
        AND TRY_CAST(value AS TIMESTAMP) IS NOT NULL THEN 'timestamp'
    WHEN regexp_full_match(value, '\d\d?[-/.]\d\d?[-/.]\d{4}') THEN CASE
        WHEN {{ parse_date("value" | identifier, false) }} IS NULL
            THEN if({{ parse_date("value" | identifier, true) }} IS NULL, 'word', '31/1/2000')
        ELSE if({{ parse_date("value" | identifier, true) }} IS NULL, '1/31/2000', '1/1/2000')
    END
    ELSE 'word'
END
{%- endmacro %}

{% macro parse_date(operand, day_first) -%}
CASE
    WHEN regexp_matches({{ operand }}, '^\d{4}') THEN TRY_CAST({{ operand }} AS DATE)
    ELSE CAST(try_strptime({{ operand }}, [
        '%d %b %Y', '%d-%b-%Y',
        {% if day_first %}'%d/%m/%Y', '%d-%m-%Y', '%d.%m.%Y'{% else %}'%m/%d/%Y', '%m-%d-%Y'{% endif +%}
    ]) AS DATE)
END
{%- endmacro %}
