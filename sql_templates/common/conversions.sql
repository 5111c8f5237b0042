{# Reading a column as the type that the model was trained on.
   `column` has `sql`, its `training_type`, its `source_type` (none until the query runs) and `aliases`. #}
{% from "common/query_macros.sql" import find_index_or_default %}
{% from "common/normalization.sql" import clean_text, match_key, without_markers %}

{% macro text(x) %}CAST({{ x }} AS TEXT){% endmacro %}

{% macro finite(x) -%}
CASE WHEN {{ dialect.call("is_finite", x) }} THEN {{ x }} END
{%- endmacro %}

{# Whether a number must count as 0, because the square of a difference of such numbers could underflow. #}
{% macro is_negligible(x) %}ABS({{ x }}) < 1e-130{% endmacro %}

{# DuckDB would plan a long IN list as a join. #}
{% macro is_not_missing_word(x) %}STRPOS({{ ("||" ~ MISSING_WORDS|join("|") ~ "|")|literal }}, '|' || LOWER(TRIM({{ x }})) || '|') = 0{% endmacro %}
{% macro is_missing_word(x) %}(NOT {{ is_not_missing_word(x) }}){% endmacro %}

{% macro parsed(x) %}COALESCE({{ dialect.call("try_number", x) }}, {{ dialect.call("try_boolean", x) }}){% endmacro %}

{# One spelling per number, so that 1, 1.0 and '1' are one category. Long integers keep their digits.
   With `narrows`, a single-precision 0.1 is spelled 0.1, and not 0.10000000149011612. #}
{% macro number_to_text(number, original, narrows=true) -%}
CASE WHEN NOT {{ dialect.call("is_finite", number) }} THEN NULL
     WHEN ABS({{ number }}) >= 9e15 THEN {{ text(original) }}
     WHEN {{ number }} = FLOOR({{ number }}) THEN {{ text(dialect.call("to_integer", number)) }}
     ELSE {{ dialect.call("fraction_text", dialect.call("narrow_single", number) if narrows else number) }} END
{%- endmacro %}

{# What is left of a value when case, padding and the way of writing a number or a truth are ignored. #}
{% macro normalize_value(x) -%}
COALESCE({{ number_to_text(parsed(x), x) }}, {% if dialect.has_fast_regex %}{{ match_key(x) }}{% else %}LOWER(TRIM({{ x }})){% endif %})
{%- endmacro %}

{# With `as_decimal`, a single-precision 0.3 is read as 0.3, and not as 0.30000001. #}
{% macro as_number(column, as_decimal=false) -%}
{% if column.marker_numbers %}{% for _ in column.marker_numbers %}NULLIF({% endfor %}{% endif -%}
{{ _number(column, as_decimal) }}
{%- for marker in column.marker_numbers %}, {{ marker }}){% endfor %}
{%- endmacro %}

{% macro _number(column, as_decimal) -%}
{% set x = column.sql %}
{% set actual_type = column.source_type or column.training_type %}
{% if not column.source_type and "is_text" in dialect.functions -%}
  CASE WHEN {{ dialect.call("is_text", x) }} THEN {{ parsed(text(x)) }}
    {%- if as_decimal and dialect.has_typeof %} WHEN typeof({{ x }}) = 'FLOAT' THEN CAST({{ text(x) }} AS DOUBLE){% endif %}
    ELSE CAST({{ x }} AS DOUBLE) END
{%- elif column.source_type == "boolean" or actual_type == "boolean" and not dialect.casts_boolean_to_text -%}
  {# Redshift cannot cast a boolean to text. #}
  CASE WHEN {{ x }} THEN 1e0 WHEN NOT {{ x }} THEN 0e0 END
{%- elif actual_type in ("integer", "number") %}CAST({{ text(x) if as_decimal and column.is_single_precision else x }} AS DOUBLE)
{%- else %}{{ parsed(text(x)) }}
{%- endif %}
{%- endmacro %}

{# A category. Whole numbers stay numbers, which group and join faster; `key_text` makes text of them. #}
{% macro as_key(column) -%}
{% if column.is_whole %}{{ column.sql }}
{%- elif column.training_type != "text" %}{{ dialect.call("exact", _key(column)) }}
{%- else %}
  {%- set key = without_markers(_key(column), column) %}
  {%- set key = clean_text(key) if column.is_cleaned else key %}
  {{- dialect.call("exact", _respelled(column, key) if column.aliases else key) }}
{%- endif %}
{%- endmacro %}

{% macro key_text(column, key) -%}
{% if column.is_whole %}{{ dialect.call("exact", text(key)) }}{% else %}{{ key }}{% endif %}
{%- endmacro %}

{% macro _key(column) -%}
{% set x = column.sql %}
{% if column.training_type == "boolean" -%}
  CASE {{ as_number(column) }} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END
{%- elif column.training_type in ("integer", "number") or column.source_type == "number" -%}
  {# A model of format 1 that was fitted in a server holds the longer spelling. #}
  {{ number_to_text(as_number(column), x, column.matching != "exact_in_tables") }}
{%- elif column.source_type == "boolean" -%}
  CASE WHEN {{ x }} THEN 'true' WHEN NOT {{ x }} THEN 'false' END
{%- elif column.training_type == "date" and column.source_type != "text" -%}
  {{ text(dialect.call("to_date", x)) }}
{%- elif column.training_type == "time" and column.source_type in ("text", "date") and dialect.is_native -%}
  COALESCE(CAST(TRY_CAST({{ x }} AS TIMESTAMP) AS TEXT), {{ text(x) }})
{%- elif not column.source_type and column.accepts_fractions and dialect.has_typeof -%}
  {% set number %}TRY_CAST({{ x }} AS DOUBLE){% endset -%}
  CASE WHEN typeof({{ x }}) SIMILAR TO 'FLOAT|DOUBLE|DECIMAL.*' THEN {{ number_to_text(number, x) }} ELSE {{ text(x) }} END
{%- else %}{{ text(x) }}
{%- endif %}
{%- endmacro %}

{% macro _respelled(column, key) -%}
{% if not column.source_type %}CASE WHEN typeof({{ column.sql }}) = 'VARCHAR' THEN {{ key }} ELSE {% endif -%}
{% if dialect.has_lists and column.aliases|length > 10 -%}
COALESCE([NULL, {{ column.aliases|map("last")|literals }}][{{ find_index_or_default(column.aliases|map("first")|list, key) }}], {{ key }})
{%- else -%}
CASE {{ dialect.call("exact", key) }}
  {% for spelling, known in column.aliases %}WHEN {{ spelling|literal }} THEN {{ known|literal }} {% endfor %}
  ELSE {{ key }} END
{%- endif %}
{%- if not column.source_type %} END{% endif %}
{%- endmacro %}

{# A stored category as this engine spells it. `fractional` is true where it may be a fraction. #}
{% macro respell_value(value, fractional=none) -%}
{% if fractional and not dialect.is_native %}
{% set number = dialect.call("try_number", value) %}
{% set spelling %}CASE WHEN {{ fractional }} THEN {{ number_to_text(number, value) }} ELSE {{ value }} END{% endset %}
{{ dialect.call("exact", spelling) }}
{%- else %}{{ dialect.call("exact", value) }}{% endif %}
{%- endmacro %}

{% macro is_label(class) %}NULLIF(TRIM({{ dialect.call("unmarked", class) }}), '') IS NOT NULL{% endmacro %}

{# Whether training counts a row of `t`. #}
{% macro is_training_row(target, weight) -%}
{{ is_label(key_text(target, as_key(target))) }}{% if weight %} AND {{ as_number(weight) }} > 0{% endif %}
{%- endmacro %}

{# A class, stored as text, in the target's own type. #}
{% macro as_target(class, spec) -%}
{% set type = spec.target.type %}
{% if type == "boolean" %}CAST(CASE {{ class }} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END AS BOOLEAN)
{%- elif dialect.is_native and spec.levels %}CAST({{ class }} AS ENUM({{ spec.levels|literals }}))
{%- elif dialect.is_native and spec.target_type %}CAST({{ class }} AS {{ spec.target_type|type }})
{%- elif type == "integer" %}CAST({{ class }} AS BIGINT)
{%- elif type == "number" %}CAST({{ class }} AS DOUBLE)
{%- elif type == "date" %}CAST({{ class }} AS DATE)
{%- else %}{{ dialect.call("unmarked", class) }}
{%- endif %}
{%- endmacro %}
