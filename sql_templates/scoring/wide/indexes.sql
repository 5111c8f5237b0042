{# A tuned model finds each column's index once, and computes its interactions' indexes from those. Index 1 adds 0. #}
{% from "common/query_macros.sql" import each %}
{% from "scoring/wide/arrays.sql" import constant_list %}

{# The bin of `x` among the `edges`, counted from `first`. Nested ranges take far fewer comparisons than one list. #}
{% macro _search_edges(x, edges, first) -%}
{% set step = edges|length // LIMITS.max_case_branches + 1 %}
{% if not edges %}{{ first }}{% else -%}
CASE{% for start in range(0, edges|length + 1, step) -%}
  {% set end = start + step - 1 -%}
  {% if end < edges|length %} WHEN {{ x }} <= {{ edges[end] }} THEN{% else %} ELSE{% endif %} {{ _search_edges(x, edges[start:end], first + start) }}
{%- endfor %} END
{%- endif %}
{%- endmacro %}

{# The position among the edges, from 1, of the only one that can be in the number's cell. See scoring/bin_grid.py. #}
{% macro find_edge_position(query, term, grid) -%}
{% set x %}r.{{ query.aliases.for_term("number", term) }}{% endset %}
{% set low, high, positions = term.edges[0], term.edges[-1], constant_list(query, grid.first_edges|string, "BIGINT") %}
{% if grid.log_offset %}
{# Many skewed numbers are mostly 0, which then needs no logarithm. #}
CASE WHEN {{ x }} <= {{ low }} THEN 1
  ELSE {{ positions }}[CAST(LN(LEAST({{ x }}, {{ high }}) - {{ low }} + {{ grid.log_offset }}) * {{ grid.scale }} AS BIGINT) + {{ 1 - grid.first_cell }}] END
{%- else %}
{{ positions }}[CAST((LEAST(GREATEST({{ x }}, {{ low }}), {{ high }}) - {{ low }}) * {{ grid.scale }} AS BIGINT) + 1]
{%- endif %}
{%- endmacro %}

{% macro find_bin_index(query, term) -%}
{% set x %}r.{{ query.aliases.for_term("number", term) }}{% endset %}
{% set position %}r.{{ query.aliases.for_term("edge", term) }}{% endset %}
{% set has_missing = query.constants.arrays[term.id].values|length > term.edges|length + 1 %}
CASE WHEN {{ dialect.call("is_finite", x) }} THEN
  {%- if term in query.bin_grids %} {{ position }} + 1 + CAST({{ x }} > {{ constant_list(query, term.edges|list|string, "DOUBLE") }}[{{ position }}] AS BIGINT)
  {%- else %} {{ _search_edges(x, term.edges, 2) }}{% endif %} ELSE {{ term.edges|length + 3 if has_missing else 1 }} END
{%- endmacro %}

{% macro _index(query, term) %}r.{{ query.aliases.for_term("match" if term.is_normalized else "index", term) }}{% endmacro %}

{% macro find_coarse_index(query, term) -%}
{{ constant_list(query, query.list_coarse_indexes(term)|string, "BIGINT") }}[{{ _index(query, query.spec.main_terms[term.name]) }}]
{%- endmacro %}

{% macro find_cell_index(query, term) -%}
{% set parts = term.components %}
CASE WHEN LEAST({% call(part) each(parts) %}{{ _index(query, part) }}{% endcall %}) = 1 THEN 1 ELSE
  {% for _ in parts[1:] %}({% endfor %}{{ _index(query, parts[0]) }}
  {%- for part in parts[1:] %} - 2) * {{ query.count_levels(part) }} + {{ _index(query, part) }}{% endfor %} END
{%- endmacro %}
