{# Query shapes that have to be written with care to run on every engine. No mathematics here. #}

{# The caller's expression for each item, separated by commas. #}
{% macro each(items) -%}
{% for item in items %}{{ caller(item) }}{% if not loop.last %}, {% endif %}{% endfor %}
{%- endmacro %}

{# The `operands` joined by an `operator`, in parenthesized groups because engines limit expression depth. #}
{% macro _chain(operands, operator) -%}
{% for group in operands|batch(40) %}
{% if operands|length > 40 %}({% endif %}
{% for operand in group %}{{ operand }}{% if not loop.last %} {{ operator }} {% endif %}{% endfor %}
{% if operands|length > 40 %}){% endif %}{% if not loop.last %} {{ operator }} {% endif %}
{% endfor %}
{%- endmacro %}

{# The sum, and the conjunction, of the caller's expression over the items. #}
{% macro sum_of(items) %}{% set operator %}+{% endset %}{{ _chain(items|apply(caller), operator) }}{% endmacro %}
{% macro all_of(items) %}{% set operator %}AND{% endset %}{{ _chain(items|apply(caller), operator) }}{% endmacro %}

{# The largest of the caller's expression over the items. None may be NULL. #}
{% macro greatest_of(items) -%}
{% if items|length == 1 %}{{ caller(items[0]) }}
{%- elif items|length <= 100 %}GREATEST({{ items|apply(caller)|commas }})
{%- else %}GREATEST({% for group in items|slice(items|length // 100 + 1) -%}
  GREATEST({{ group|apply(caller)|commas }}){% if not loop.last %}, {% endif %}
{% endfor %}){% endif %}
{%- endmacro %}

{# Columns to rows: `unpivot` goes in the select list, once per column, and `unpivot_join` after FROM. #}
{% macro unpivot(items) -%}
{% if items|length == 1 %}{{ caller(items[0]) }}
{%- elif dialect.zips_lists %}UNNEST([{{ items|apply(caller)|commas }}])
{%- else %}CASE k.i {% for item in items %}WHEN {{ loop.index }} THEN {{ caller(item) }} {% endfor %}END
{%- endif %}
{%- endmacro %}

{% macro unpivot_ids(items) -%}
{% call(item) unpivot(items) %}{{ item.id }}{% endcall %}
{%- endmacro %}

{% macro unpivot_join(items) -%}
{% if items|length > 1 and not dialect.zips_lists -%}
CROSS JOIN (VALUES {% for item in items %}({{ loop.index }}){% if not loop.last %}, {% endif %}{% endfor %}) AS k (i)
{%- endif %}
{%- endmacro %}

{# A SELECT of constant rows. `columns` maps each name to its SQL type. `convert_text` wraps each text column.
   `rows` may already be a SELECT, as in library/. #}
{% macro constants(columns, rows, convert_text=none) -%}
{% if rows is string %}{{ rows }}
{% elif rows|length > LIMITS.max_values_rows and dialect.has_lists and not convert_text %}
{{ unpacked(columns, rows|packed) }}
{% else %}
{% set types = columns.values()|list %}
SELECT {% call(name) each(columns) -%}
  {% set column %}CAST(v.c{{ columns.keys()|list|position(name) }} AS {{ columns[name]|type }}){% endset -%}
  {{ convert_text(column) if convert_text and columns[name] == "TEXT" else column }} AS {{ name|bare_identifier }}
{%- endcall %}

FROM (VALUES
{% for row in rows or [[none] * columns|length] %}
  ({% for value in row -%}
    {% if value is none %}CAST(NULL AS {{ types[loop.index0]|type }}){% else %}{{ [value|literal]|commas }}{% endif -%}
    {% if not loop.last %}, {% endif -%}
  {% endfor %}){% if not loop.last %},{% endif %}
{% endfor %}
) AS v ({% for name in columns %}c{{ loop.index }}{% if not loop.last %}, {% endif %}{% endfor %})
{% if not rows %}WHERE 1 = 0{% endif %}
{% endif %}
{%- endmacro %}

{# The same from the text of one list per column, which DuckDB reads far faster than VALUES. #}
{% macro unpacked(columns, lists) -%}
SELECT {% for name, type in columns.items() -%}
  UNNEST(CAST({{ lists[loop.index0] }} AS {{ type|type }}[])) AS {{ name|identifier }}
  {%- if not loop.last %}, {% endif %}
{% endfor %}
{%- endmacro %}

{# Ends a subquery whose columns are costly, on engines that would compute them again at every use. #}
{% macro optimization_fence() -%}
{% if dialect.fence_clause == "offset" %}OFFSET '0'{% elif dialect.fence_clause == "limit" %}LIMIT 9223372036854775807{% endif %}
{%- endmacro %}

{# Where text `x` is among the `values`, from 2, or else NULL. The dialect `has_arrays`. #}
{% macro find_index(values, x) -%}
{% if not dialect.has_lists %}{{ dialect.call("read_map", values|indexed_json(2)|literal, x) }}
{%- elif values|length <= LIMITS.max_linear_search_size %}list_position([NULL, {{ values|literals }}], {{ x }})
{%- else %}
{# An ENUM is found by hashing. Its codes start at 0, so two fillers come first. #}
{% set members = [values|max(case_sensitive=true) ~ "0", values|max(case_sensitive=true) ~ "1"] + values|list %}
CAST(enum_code(TRY_CAST({{ x }} AS ENUM({{ members|literals }}))) AS BIGINT)
{%- endif %}
{%- endmacro %}

{# The same, or else 1. With only plain functions in it, DuckDB runs this once for each word of a column's dictionary. #}
{% macro find_index_or_default(values, x) %}GREATEST({{ find_index(values, x) }}, 1){% endmacro %}

{# Follows a FROM whose rows an UNNEST will multiply. DuckDB's estimates ignore that, and it would hash the tokens of
   every document instead of the vocabulary. This is one row, which it takes for hundreds. #}
{% macro cardinality_hint() -%}
{% if dialect.underestimates_unnest %}CROSS JOIN (SELECT 1 FROM range(2000) AS m (i) WHERE m.i * m.i < 1){% endif %}
{%- endmacro %}

{# The part of a join on a feature and a text value that compares the features of two aliases. #}
{% macro is_same_feature(left, right) -%}
{{ dialect.call("unindexed", (left ~ ".feature_id")|bare_identifier) }} = {{ dialect.call("unindexed", (right ~ ".feature_id")|bare_identifier) }}
{%- endmacro %}
