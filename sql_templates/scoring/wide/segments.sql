{# Scores with a column per class, from parameters that are joined by segment. They are pivoted from the long relations. #}
{% from "common/log_math.sql" import IMPOSSIBLE %}
{% from "common/normalization.sql" import matches_spelling %}
{% from "common/pipeline.sql" import list_columns %}
{% from "common/query_macros.sql" import each, optimization_fence, sum_of %}
{% from "transforms/values.sql" import value %}

{% macro _pivot(column, class) %}MAX(CASE WHEN p.class_id = {{ class.id }} THEN p.{{ column|bare_identifier }} END){% endmacro %}

{# A row per segment. A class that the segment lacks is impossible. #}
{% macro _select_priors(query) -%}
SELECT p.nb_segment, {% call(class) each(query.classes) %}COALESCE({{ _pivot("evidence", class) }}, {{ IMPOSSIBLE }}) AS c{{ class.id }}{% endcall %}
FROM nb_classes AS p GROUP BY p.nb_segment
{%- endmacro %}

{% macro _select_lookup(query, term) -%}
{% set keys %}p.nb_segment, p.value{% if query.spec.has_variants([term]) %}, p.spelling{% endif %}{% endset %}
SELECT {{ keys }}, {% call(class) each(query.classes) %}{{ _pivot("evidence", class) }} AS c{{ class.id }}{% endcall %}
FROM nb_evidence AS p WHERE p.feature_id = {{ term.id }} GROUP BY {{ keys }}
{%- endmacro %}

{% macro _coefficient(name, term, class=none) %}{{ name|bare_identifier }}{% if class %}{{ class.id }}{% endif %}_{{ term.id }}{% endmacro %}

{% macro _select_coefficients(query, term) -%}
SELECT p.nb_segment AS nb_segment_{{ term.id }}
  {%- for name in ["low", "high", "max_penalty"] %}, MAX(p.{{ name|bare_identifier }}) AS {{ _coefficient(name, term) }}{% endfor %}
  {%- for class, name in query.classes|product(["baseline", "slope", "curvature", "mean"]) %}, {{ _pivot(name, class) }} AS {{ _coefficient(name, term, class) }}{% endfor %}

FROM nb_coefficients AS p WHERE p.feature_id = {{ term.id }} GROUP BY p.nb_segment
{%- endmacro %}

{# A row per segment with its priors and every number's coefficients, so that the input joins them once. #}
{% macro _select_segments(query) -%}
SELECT * FROM ({{ _select_priors(query) }}) AS p
{% for term in query.spec.numeric_terms %}
LEFT JOIN ({{ _select_coefficients(query, term) }}) AS c{{ term.id }} ON c{{ term.id }}.nb_segment_{{ term.id }} = p.nb_segment
{% endfor %}
{%- endmacro %}

{% macro _evidence(query, term, class) -%}
{% set gaussian = distribution("gaussian") %}
{% macro of_term(name) %}p.{{ _coefficient(name, term) }}{% endmacro %}
{% macro of_class(name) %}p.{{ _coefficient(name, term, class) }}{% endmacro %}
{% set x %}r.{{ query.aliases.for_term("value", term) }}{% endset %}
{% if term.shape == "value" %}{{ query.aliases.for_term("l", term) }}.c{{ class.id }}
{%- elif term.shape == "count" %}{{ of_class("baseline") }} + {{ of_class("slope") }} * {{ x }}
{%- else %}{{ gaussian.log_density(
  gaussian.clamp(x, of_term("low"), of_term("high")), of_class("baseline"), of_class("curvature"), of_class("mean"),
  none if term.kind.max_deviations is none else of_term("max_penalty"),
) }}{% endif %}
{%- endmacro %}

{% macro sum_score(query, class) -%}
COALESCE(p.c{{ class.id }}, 0e0) + {% call(term) sum_of(query.spec.scored_terms) %}COALESCE({{ _evidence(query, term, class) }}, 0e0){% endcall %}
{%- endmacro %}

{% macro select_scores(query, columns, source) -%}
SELECT {{ list_columns(columns) }}p.nb_segment AS nb_known_segment, r.*
FROM {{ source }} AS r
{% for term in query.spec.lookup_terms %}
{% set l = query.aliases.for_term("l", term) %}
{% set spelling %}{{ l }}.spelling{% endset %}
LEFT JOIN ({{ _select_lookup(query, term) }}) AS {{ l }} ON {{ l }}.nb_segment = r.nb_segment AND {{ l }}.value = r.{{ query.aliases.for_term("key", term) }}
  {% if query.spec.has_variants([term]) %}AND {{ matches_spelling(spelling, value(term, query.bindings, query.aliases)) }}{% endif %}
{% endfor %}
LEFT JOIN ({{ _select_segments(query) }}) AS p ON p.nb_segment = r.nb_segment
{{ optimization_fence() }}
{%- endmacro %}
