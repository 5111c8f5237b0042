{# The numeric terms in expanded form. scoring/parameters.sql derives their coefficients. #}
{% from "common/query_macros.sql" import each, sum_of %}

{% macro _value(query, term) %}r.{{ query.aliases.for_term("value", term) }}{% endmacro %}
{% macro _offset(query, term) %}r.{{ query.aliases.for_term("offset", term) }}{% endmacro %}

{% macro offset(query, term) -%}
CASE WHEN {{ _value(query, term) }} IS NOT NULL THEN {{ _value(query, term) }} - {{ query.constants.coefficients[term.id][0].centre }} ELSE 0e0 END
{%- endmacro %}

{% macro is_incomplete(query) -%}
CASE WHEN {% call(term) sum_of(query.constants.polynomial_terms) %}{{ _value(query, term) }}{% endcall %} IS NOT NULL THEN 0 ELSE 1 END
{%- endmacro %}

{% macro powers(query) -%}
[{% call(term) each(query.constants.polynomial_terms) %}{% set z = _offset(query, term) %}{{ z }}, {{ z }} * {{ z }}{% endcall %}]
{%- endmacro %}

{% macro presence(query) -%}
[{% call(term) each(query.constants.polynomial_terms) %}CAST({{ _value(query, term) }} IS NOT NULL AS DOUBLE){% endcall %}]
{%- endmacro %}

{# With `uses_lists`, each sum is the inner product of two lists. #}
{% macro sum_polynomials(query, class, uses_lists) -%}
{% set terms = query.constants.polynomial_terms %}
{% set coefficients = query.constants.get_polynomials(class) %}
{% set constants = coefficients|map(attribute="constant")|list %}
{% set pairs = terms|zip(coefficients) %}
CASE WHEN r.nb_incomplete = 0 THEN {{ constants|sum }} ELSE
{% if uses_lists %}
  {{ _inner_product("nb_present", constants) }} END
  + {{ _inner_product("nb_powers", coefficients|map(attribute="power_coefficients")|sum(start=[])) }}
{% else %}
  {% call(pair) sum_of(pairs) %}CASE WHEN {{ _value(query, pair[0]) }} IS NULL THEN 0e0 ELSE {{ pair[1].constant }} END{% endcall %} END
  + {% call(pair) sum_of(pairs) -%}
    {% set z, c = _offset(query, pair[0]), pair[1] -%}
    ({% if c.quadratic %}{{ c.quadratic }} * {{ z }} + {% endif %}{{ c.gradient }}) * {{ z }}
  {%- endcall %}
{% endif %}
{%- endmacro %}

{% macro _inner_product(column, weights) %}list_inner_product(r.{{ column|bare_identifier }}, CAST({{ weights|string|literal }} AS DOUBLE[])){% endmacro %}
