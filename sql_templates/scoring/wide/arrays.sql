{# Lookups in constant arrays, for a dialect that `has_arrays`. They need no join, and keep the rows in order. #}
{% from "common/query_macros.sql" import each, find_index, find_index_or_default %}
{% from "common/normalization.sql" import clean_text, match_key %}
{% from "transforms/values.sql" import value %}

{% macro find_exact_index(query, term) -%}
{% set term, array = query.get_lookup(term) %}
{% set column = query.bindings[term.column.name] %}
{% if array.integer_range and term.kind == "categorical" and column.is_numeric and dialect.has_typed_keys %}
  {% set x %}r.{{ query.aliases.for_term("value", term) }}{% endset %}
  {% set x %}{% if column.source_type == "boolean" %}CAST({{ x }} AS INT){% else %}{{ x }}{% endif %}{% endset %}
  CASE WHEN {{ x }} BETWEEN {{ array.integer_range[0] }} AND {{ array.integer_range[-1] }}{% if column.source_type == "number" %} AND {{ x }} = FLOOR({{ x }}){% endif %}
    THEN CAST({{ x }} AS BIGINT) + {{ 2 - array.integer_range[0] }} ELSE 1 END
{%- else %}{{ find_index_or_default(array.values, value(term, query.bindings, query.aliases)) }}{% endif %}
{%- endmacro %}

{# Only a value that is not spelled as in training is normalized. Unlike COALESCE, CASE keeps a dictionary vector. #}
{% macro find_normalized_index(query, term) -%}
{% set term, array = query.get_lookup(term) %}
{% set x, has_missing = value(term, query.bindings, query.aliases), " " in array.keys %}
{% set index %}r.{{ query.aliases.for_term("index", term) }}{% endset %}
{% set is_rare = query.is_exported and array.values|length <= LIMITS.max_linear_search_size %}
{% set spelling %}' ' || {{ clean_text(x) }}{% endset %}
{% set key %}{% if has_missing %}COALESCE({{ match_key(x, is_rare) }}, ' '){% else %}{{ match_key(x, is_rare) }}{% endif %}{% endset %}
CASE WHEN {{ index }} > 1{% if not has_missing %} OR {{ x }} IS NULL{% endif %} THEN {{ index }}
  ELSE GREATEST({{ find_index(array.keys, key) }}{% if array.has_shared_keys %}, {{ find_index(array.keys, spelling) }}{% endif %}, 1)
END
{%- endmacro %}

{% macro _index(query, term) -%}
{% if query.is_indexed and term.components %}r.{{ query.aliases.for_term("index", term) }}
{%- elif query.stores_match(term) %}r.{{ query.aliases.for_term("match", term) }}
{%- elif query.normalizes(term) %}{{ find_normalized_index(query, term) }}
{%- else %}r.{{ query.aliases.for_term("index", term) }}{% endif %}
{%- endmacro %}

{# A literal cannot span lines, so SQL that people read has a long one in pieces. #}
{% macro _list_text(query, text) -%}
{% set pieces = text|wrap if query.is_exported else [text] %}
{% if pieces[1:] %}concat({{ pieces|literals }}){% else %}{{ text|literal }}{% endif %}
{%- endmacro %}

{% macro constant_list(query, text, type) %}CAST({{ _list_text(query, text) }} AS {{ type|type }}[]){% endmacro %}

{% macro read_class_array(query, term, class_index) -%}
{% set text = query.constants.arrays[term.id].by_class[class_index] %}
{% if dialect.has_lists %}{{ constant_list(query, text, "DOUBLE") }}[{{ _index(query, term) }}]
{%- else %}{{ dialect.call("read_array", ("{" ~ text[1:-1] ~ "}")|literal, _index(query, term)) }}{% endif %}
{%- endmacro %}

{% macro read_struct_array(query, term) -%}
CAST({{ _list_text(query, query.constants.arrays[term.id].by_value) }} AS STRUCT({% call(class) each(query.lookup_classes) -%}
  {{ query.aliases.for_class("class", class) }} DOUBLE
{%- endcall %})[])[{{ _index(query, term) }}]
{%- endmacro %}
