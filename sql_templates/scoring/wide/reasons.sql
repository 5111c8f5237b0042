{# Reasons and contributions where every feature is one column. scoring/reasons.sql also serves tokens. #}
{% from "common/query_macros.sql" import greatest_of, sum_of %}
{% from "common/conversions.sql" import number_to_text %}
{% from "scoring/reasons.sql" import rival %}
{% from "scoring/wide/scores.sql" import number_evidence, term_evidence %}
{% from "transforms/values.sql" import value %}

{% macro sign(class, subject) %}CASE {{ class.id }} WHEN {{ rival(subject, 1) }} THEN 1e0 WHEN {{ rival(subject, 2) }} THEN -1e0 ELSE 0e0 END{% endmacro %}

{% macro base_margin(query) -%}
{% call(class) sum_of(query.classes) %}r.{{ query.aliases.for_class("sign", class) }} * {{ class.evidence }}{% endcall %}
{%- endmacro %}

{% macro term_margin(query, term) -%}
{% set is_numeric = term.id in query.constants.coefficients %}
{% set signed_sum %}{% call(class) sum_of(query.classes if is_numeric else query.lookup_classes) -%}
  r.{{ query.aliases.for_class("sign", class) }} * ({{ number_evidence(query, term, class) if is_numeric else term_evidence(query, term, class, false) }})
{%- endcall %}{% endset %}
{% if is_numeric %}CASE WHEN r.{{ query.aliases.for_term("value", term) }} IS NOT NULL THEN {{ signed_sum }} ELSE 0e0 END{% else %}{{ signed_sum }}{% endif %}
{%- endmacro %}

{# A column gets an equal share of each of its interactions. #}
{% macro column_margin(query, term, position) -%}
({{ term_margin(query, term) }}
{%- for interaction in query.spec.interactions if term.name in interaction.column_names %} + r.{{ query.aliases.for_term("margin", interaction) }} / {{ interaction.components|length }}{% endfor -%}
) * {{ 1 - position * 1e-13 }}
{%- endmacro %}

{# The margin, unless the column's interactions, counted in full, reverse it. #}
{% macro citable_margin(query, term) -%}
{% set margin %}r.{{ query.aliases.for_term("margin", term) }}{% endset %}
CASE WHEN {{ margin }}
{%- for interaction in query.spec.interactions if term.name in interaction.column_names -%}
  {% set count = interaction.components|length %} + r.{{ query.aliases.for_term("margin", interaction) }}{% if count > 2 %} * {{ count - 1 }}{% endif %} / {{ count }}
{%- endfor %} > 1e-9 THEN {{ margin }} ELSE 0e0 END
{%- endmacro %}

{% macro top_margin(margins, rank) -%}
{% call(column) greatest_of(margins) -%}
  {% if rank > 1 %}CASE WHEN r.{{ column }} < r.nb_top{{ rank - 1 }} THEN r.{{ column }} ELSE 0e0 END{% else %}r.{{ column }}{% endif %}
{%- endcall %}
{%- endmacro %}

{# A tuned model shows a number itself, and not its bin. #}
{% macro reason(query, terms, margins, rank) -%}
CASE WHEN r.nb_top{{ rank }} <= 1e-9 THEN NULL
{% for term in terms %}
  {% set x %}r.{{ query.aliases.for_term("number", term) }}{% endset %}
  {% set is_number = term.shape != "value" or (query.spec.tuning and term.reads_number) %}
  {% set input_term = query.get_input_term(term) %}
  {% set text = dialect.call("unmarked", value(input_term, query.bindings, query.aliases)) if not is_number %}
  WHEN r.nb_top{{ rank }} = r.{{ margins[loop.index0] }} THEN {{ (term.name ~ " = ")|literal }} ||
    COALESCE({% if is_number %}{{ number_to_text(x, x) }}{% elif input_term is sameas term %}{{ text }}{% else %}NULLIF(TRIM({{ text }}), ''){% endif %}, '(missing)')
{% endfor %}
END
{%- endmacro %}
