{# The two normal forms of text. Statistics keep every spelling; parameters/spellings.sql merges those with one key.
   ASCII text on PostgreSQL, and `STABLE` characters too on DuckDB, skip the steps that cost microseconds a value. #}

{% from "parameters/partitions.sql" import key_columns %}

{% set ALPHANUMERIC = "abcdefghijklmnopqrstuvwxyz0123456789" %}
{% set FULL_WIDTH = "ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９" %}
{# Latin, Cyrillic, kana, Han, Hangul, and the escaped ampersand. Cleaning changes no string of these. #}
{% set STABLE %}¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆{% endset %}
{% set NO_BREAK_SPACE = "\u00a0" %}

{% macro _clean(x) -%}
{% if dialect.has_fast_regex -%}
  NULLIF(nfc_normalize(regexp_replace(regexp_replace({{ x }}, '[\x{a0}\x{202f}]', ' ', 'g'),
    '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')
{%- else -%}
  {% set spaced %}REPLACE({{ dialect.call("unmarked", x) }}, {{ NO_BREAK_SPACE|literal }}, ' '){% endset -%}
  NULLIF({{ dialect.call("compose", dialect.call("trim", spaced)) }}, '')
{%- endif %}
{%- endmacro %}

{# Trimmed, in Unicode form NFC, with plain spaces; NULL if blank. #}
{% macro clean_text(x) -%}
{% if dialect.has_fast_regex -%}
  CASE WHEN regexp_full_match({{ x }}, '([!-~{{ STABLE }}][ -~{{ STABLE }}]*)?[!-~{{ STABLE }}]') THEN {{ x }} ELSE {{ _clean(x) }} END
{%- else %}{{ dialect.call("exact", _clean(x)) }}{% endif %}
{%- endmacro %}

{# The clean text in lower case and without a final period. `is_rare` omits the shortcut, for SQL that seldom runs. #}
{% macro match_key(x, is_rare=false) -%}
{% if dialect.has_fast_regex -%}
  {% set key %}rtrim(translate(lower({{ _clean(x) }}), {{ FULL_WIDTH|literal }}, {{ ALPHANUMERIC|literal }}), '.'){% endset %}
  {% if is_rare %}{{ key }}{% else -%}
  CASE WHEN regexp_full_match({{ x }}, '([!-~{{ STABLE }}][ -~{{ STABLE }}]*)?[!-\-/-~{{ STABLE }}]') THEN lower({{ x }}) ELSE {{ key }} END
  {%- endif %}
{%- else -%}
  {% set key %}RTRIM({{ dialect.call("lower", _clean(x)) }}, '.'){% endset -%}
  {% if "is_ascii" in dialect.functions and not is_rare -%}
  CASE WHEN {{ dialect.call("is_ascii", x) }} THEN RTRIM(LOWER(NULLIF({{ dialect.call("trim", dialect.call("exact", x)) }}, '')), '.') ELSE {{ dialect.call("exact", key) }} END
  {%- else %}{{ dialect.call("exact", key) }}{% endif %}
{%- endif %}
{%- endmacro %}

{# The key of a row of `relation`, whose `feature_id` is one of the `terms`. #}
{% macro feature_key(relation, terms) -%}
{% set value = (relation ~ ".value")|bare_identifier %}
{% set ids = terms|selectattr("is_normalized")|map(attribute="id")|list %}
{% if not ids %}{{ value }}
{%- elif ids|length == terms|length %}{{ match_key(value) }}
{%- else %}CASE WHEN {{ relation|bare_identifier }}.feature_id IN ({{ ids|commas }}) THEN {{ match_key(value) }} ELSE {{ value }} END
{%- endif %}
{%- endmacro %}

{# Where several of a model's values share a key, the clean text of each tells them apart. Elsewhere this is NULL. #}
{% macro distinct_spelling(relation, terms, partition) -%}
{% set value = (relation ~ ".value")|bare_identifier %}
CASE WHEN COUNT(*) OVER (PARTITION BY {{ key_columns(partition, relation) }}{{ feature_key(relation, terms) }}) > 1
  THEN {{ clean_text(value) }} END
{%- endmacro %}

{% macro matches_spelling(spelling, value) %}({{ spelling }} IS NULL OR {{ spelling }} = {{ clean_text(value) }}){% endmacro %}

{# Whether text is one of a column's missing markers. A code such as NA has to match in case too. #}
{% macro is_marker(x, column) -%}
{% set trimmed %}TRIM({{ x }}){% endset %}
{% set lowered %}LOWER({{ trimmed }}){% endset %}
({% if column.marker_codes %}{{ dialect.call("exact", trimmed) }} IN ({{ column.marker_codes|literals }}){% endif -%}
{% if column.marker_codes and column.marker_words %} OR {% endif -%}
{% if column.marker_words %}{{ dialect.call("exact", lowered) }} IN ({{ column.marker_words|literals }}){% endif %})
{%- endmacro %}

{% macro without_markers(x, column) -%}
{% if column.missing_markers %}CASE WHEN NOT {{ is_marker(x, column) }} THEN {{ x }} END{% else %}{{ x }}{% endif %}
{%- endmacro %}
