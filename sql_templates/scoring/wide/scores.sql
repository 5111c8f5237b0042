{# Each class's score: its log prior plus the evidence of every term. #}
{% from "common/query_macros.sql" import optimization_fence, sum_of %}
{% from "common/normalization.sql" import match_key, matches_spelling %}
{% from "common/pipeline.sql" import list_columns %}
{% from "scoring/wide/arrays.sql" import read_class_array %}
{% from "scoring/wide/documents.sql" import document_key %}
{% from "transforms/values.sql" import value %}

{# The evidence of a number that is not missing. #}
{% macro number_evidence(query, term, class) -%}
{% set x %}r.{{ query.aliases.for_term("value", term) }}{% endset %}
{% set c = query.constants.coefficients[term.id][class.id - 1] %}
{% if term.shape == "normal" -%}
  {{ distribution("gaussian").log_density(x, c.baseline, c.curvature, c.mean, none if term.kind.max_deviations is none else c.max_penalty) }}
{%- else %}{% if c.baseline %}{{ c.baseline }} + {% endif %}{{ c.slope }} * {{ x }}{% endif %}
{%- endmacro %}

{# A term's evidence, or nothing if it has none for this class. `is_joined` says whether the lookups are in scope. #}
{% macro term_evidence(query, term, class, is_joined=true) -%}
{% set aliases, coefficients = query.aliases, query.constants.coefficients %}
{% set has_lookup = term.shape in ("value", "tokens") and class.id >= query.lookup_classes[0].id %}
{% if not has_lookup %}
{%- elif term.id not in query.constants.arrays and is_joined %}COALESCE({{ aliases.for_term("l", term) }}.{{ aliases.for_class("class", class) }}, 0)
{%- elif term.id in query.constants.arrays and not dialect.has_lists %}{{ read_class_array(query, term, class.id - query.lookup_classes[0].id) }}
{%- elif term.id in query.constants.arrays and not query.has_array_per_class(term) %}r.{{ aliases.for_term("evidence", term) }}.{{ aliases.for_class("class", class) }}
{%- else %}r.{{ aliases.for_evidence(term, class) }}
{%- endif -%}
{% if term.id not in coefficients %}
{%- elif term.shape == "tokens" -%}
  {% if has_lookup %} + {% endif %}CASE WHEN r.{{ aliases.for_term("value", term) }} IS NULL THEN 0 ELSE {{ coefficients[term.id][class.id - 1].baseline }} END
{%- else %}COALESCE({{ number_evidence(query, term, class) }}, 0)
{%- endif -%}
{%- endmacro %}

{% macro sum_score(query, class) -%}
{% macro evidence(term) %}{{ term_evidence(query, term, class) }}{% endmacro %}
{% call(addend) sum_of([class.evidence|literal] + query.direct_terms|apply(evidence)|select|list) %}{{ addend }}{% endcall %}
{% if query.constants.polynomial_terms and class.id > 1 %} + r.{{ query.aliases.for_class("polynomial", class) }}{% endif %}
{%- endmacro %}

{# What a row's category or bin is joined by. #}
{% macro lookup_key(query, term) -%}
{% set x = value(term, query.bindings, query.aliases) %}
{{ match_key(x) if term.is_normalized else x }}
{%- endmacro %}

{% macro select_scores(query, columns, source) -%}
SELECT {{ list_columns(columns) }}r.*
FROM {{ source }} AS r
{% for term in query.joined_terms %}
{% set l = query.aliases.for_term("l", term) %}
{% if term.shape == "tokens" %}
LEFT JOIN {{ query.aliases.for_term("documents", term) }} AS {{ l }} ON {{ l }}.nb_value = {{ document_key(query, term) }}
{% else %}
{% set x = value(term, query.bindings, query.aliases) %}
{% set spelling %}{{ l }}.nb_spelling{% endset %}
LEFT JOIN {{ query.aliases.for_term("lookup", term) }} AS {{ l }} ON {{ l }}.nb_value = {{ lookup_key(query, term) }}
  {% if query.spec.has_variants([term]) %}AND {{ matches_spelling(spelling, x) }}{% endif %}
{% endif %}
{% endfor %}
{{ optimization_fence() }}
{%- endmacro %}
