{# From scores to ranked classes and probabilities. `scores`, `merits` and `class_odds` list a column per class. #}
{% from "common/query_macros.sql" import each, greatest_of, sum_of %}
{% from "common/log_math.sql" import odds, ruled_out, sigmoid, TIE %}

{% macro is_ruled_out(spec, scores) %}CASE WHEN {{ ruled_out(best_merit(scores, 1), spec) }} THEN 1 ELSE 0 END{% endmacro %}
{% macro score_or_prior(score, class) %}CASE WHEN r.nb_none = 1 THEN {{ class.evidence }} ELSE r.{{ score }} END{% endmacro %}

{# Two classes need only the difference of their scores. #}
{% macro logistic(score, other_score) %}{% set margin %}r.{{ score }} - r.{{ other_score }}{% endset %}{{ sigmoid(margin) }}{% endmacro %}

{% macro choose_of_two(scores, rank, choices) -%}
CASE WHEN r.{{ scores[0] }} >= r.{{ scores[1] }} - {{ TIE }} THEN {{ choices[rank - 1]|literal }} ELSE {{ choices[2 - rank]|literal }} END
{%- endmacro %}

{% macro confidence_of_two(scores, rank) -%}
{% set margin %}{% if rank == 2 %}-{% endif %}ABS(r.{{ scores[1] }} - r.{{ scores[0] }}){% endset %}
{{ sigmoid(margin, is_positive=rank == 1) }}
{%- endmacro %}

{% macro odds_against_best(score) %}{% set column %}r.{{ score }}{% endset %}{{ odds(column, "r.nb_best"|bare_identifier) }}{% endmacro %}
{% macro sum_odds(class_odds) %}{% call(column) sum_of(class_odds) %}r.{{ column }}{% endcall %}{% endmacro %}
{% macro probability(column) %}r.{{ column }} / r.nb_total{% endmacro %}

{% macro expected_gain(class_odds, class, gains) -%}
(r.{{ class_odds[class.id - 1] }}{% for actual, predicted, gain in gains if predicted == class.id %} + {{ gain }} * r.{{ class_odds[actual - 1] }}{% endfor %}) / r.nb_total
{%- endmacro %}

{# A class's merit, unless it already has a higher rank. #}
{% macro _remaining_merit(class_id, column, rank) -%}
{% if rank == 1 %}r.{{ column }}{% else -%}
CASE WHEN {{ class_id }} IN ({% call(higher) each(range(1, rank)) %}r.nb_class{{ higher }}{% endcall %}) THEN -1e308 ELSE r.{{ column }} END
{%- endif %}
{%- endmacro %}

{% macro best_merit(merits, rank) -%}
{% call(pair) greatest_of(merits|numbered) %}{{ _remaining_merit(pair[0], pair[1], rank) }}{% endcall %}
{%- endmacro %}

{% macro choose_class(merits, rank, best) -%}
CASE {% for column in merits %}WHEN {{ _remaining_merit(loop.index, column, rank) }} >= r.{{ best|bare_identifier }} - {{ TIE }} THEN {{ loop.index }} {% endfor %}END
{%- endmacro %}

{% macro label(classes, rank) -%}
CASE r.nb_class{{ rank }} {% for class in classes %}WHEN {{ class.id }} THEN {{ class.text|literal }} {% endfor %}END
{%- endmacro %}

{% macro confidence(class_odds, rank, is_best) -%}
{% if is_best %}1{% else %}CASE r.nb_class{{ rank }} {% for column in class_odds %}WHEN {{ loop.index }} THEN r.{{ column }} {% endfor %}END{% endif %} / r.nb_total
{%- endmacro %}
