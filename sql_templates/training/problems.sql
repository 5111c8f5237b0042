{# Checks of the training data: a row per check, whose `problem` is 'none' if it passes. #}
{% from "common/query_macros.sql" import each, unpivot, unpivot_join %}
{% from "common/conversions.sql" import text %}
{% from "training/moments.sql" import has_overflow %}
{% import "sources/rule_violations.sql" as violations %}
{% from "sources/rules.sql" import assertion, message %}

{# `tables` are (label, table, checks). #}
{% macro select_from_rows(tables) -%}
{% set union = joiner() %}
{% for label, source, all_checks in tables %}
{% for checks in all_checks|batch(dialect.unpivot_batch_size) %}
{% if union() %}UNION ALL{% endif %}
SELECT {% call(numbered) unpivot(checks|numbered) -%}
  {% set value %}o.violation_{{ numbered[0] }}{% endset -%}
  COALESCE({{ ("In the " ~ label ~ " table: ")|literal }} || {{ message(numbered[1], value) }}, 'none')
{%- endcall %} AS problem
FROM ({{ violations.select(checks, source) }}) AS o {{ unpivot_join(checks) }}
{% endfor %}
{% endfor %}
{%- endmacro %}

{% macro of_target(statistics, spec, max_classes) -%}
{% set name = "The target %r "|format(spec.target.name) %}
{% set is_number = spec.target.type in ("integer", "number") %}
{% set number = dialect.call("try_number", "s.class"|bare_identifier) %}
{% set class_count = text("c.class_count"|bare_identifier) %}
SELECT CAST(CASE
  WHEN c.class_count = 0 THEN {{ "No row of the source has a label in %r%s, so there is nothing to learn from."|format(spec.target.name, " and a weight above 0" if spec.weight else "")|literal }}
  WHEN c.fraction_count > 0 AND (c.class_count > 40 OR (c.class_count > 5 AND c.class_count > 9e-1 * c.n))
    THEN {{ (name ~ "is continuous, with ")|literal }} || {{ class_count }} || ' distinct numbers. Cut it into classes first.'
  WHEN c.class_count > 20 AND c.class_count > {{ 0.5 if is_number else 0.9 }} * c.n
    THEN {{ (name ~ "has ")|literal }} || {{ class_count }} || ' distinct values in ' || {{ text("c.n"|bare_identifier) }}
      || ' rows, so it is an identifier or a continuous measure, not a class. Choose another target.'
  WHEN c.class_count > {{ max_classes }}
    THEN {{ (name ~ "has ")|literal }} || {{ class_count }} || {{ " classes, which is over the limit of {:,}.".format(max_classes)|literal }}
  ELSE 'none' END AS TEXT) AS problem
FROM (
  SELECT COUNT({% if spec.segment %}DISTINCT s.class{% else %}*{% endif %}) AS class_count, CAST(SUM(s.n) AS BIGINT) AS n,
    {% if is_number %}COUNT(CASE WHEN {{ number }} <> FLOOR({{ number }}) THEN 1 END){% else %}0{% endif %} AS fraction_count
  FROM {{ statistics }} AS s WHERE s.feature_id = 0
) AS c
{%- endmacro %}

{% macro select_from_statistics(statistics, labels, spec, max_classes, classes) -%}
{{ of_target(statistics, spec, max_classes) }}
{% if labels %}
UNION ALL
SELECT CAST(COALESCE(MIN(l.problem), 'none') AS TEXT) AS problem FROM {{ labels }} AS l
{% endif %}
UNION ALL
SELECT {% call _problem("No feature has a value.") %}COUNT(*) = 0{% endcall %} FROM {{ statistics }} AS s WHERE s.feature_id > 0
UNION ALL
SELECT {% call _problem("A feature has numbers too large to square.") %}COUNT(*) > 0{% endcall %}
FROM {{ statistics }} AS s WHERE {{ has_overflow() }}
{% if classes %}
{% set message = "classes= (--classes) does not match the labels. Spell them as the data does, and give a boolean target's type in types= (--type)." %}
{% set is_listed %}s.class IN ({% call(class) each(classes) %}{{ dialect.call("exact", class|literal) }}{% endcall %}){% endset %}
UNION ALL
SELECT {% call _problem(message) -%}
  COUNT(*) > 0 AND COUNT(CASE WHEN {{ is_listed }} THEN 1 END) = 0
{%- endcall %}
FROM {{ statistics }} AS s WHERE s.feature_id = 0
{% endif %}
{% if spec.priors and spec.priors != "uniform" %}
UNION ALL
SELECT {% call _problem("A class has no prior.") %}COUNT(*) > 0{% endcall %}
FROM {{ statistics }} AS s WHERE s.feature_id = 0 AND s.class NOT IN (
  {% call(prior) each(spec.priors) %}{{ dialect.call("exact", prior[0]|literal) }}{% endcall %}
)
{% endif %}
{%- endmacro %}

{# A query that raises the first of the `problems`. #}
{% macro raise_problem(problems) -%}
{% set is_problem %}p.problem <> 'none'{% endset %}
SELECT p.problem FROM (SELECT COALESCE(MIN(NULLIF(p.problem, 'none')), 'none') AS problem FROM ({{ problems }}) AS p) AS p
WHERE {{ assertion(is_problem, "p.problem"|bare_identifier) }}
{%- endmacro %}

{% macro _problem(message) -%}
CAST(CASE WHEN {{ caller() }} THEN {{ message|literal }} ELSE 'none' END AS TEXT) AS problem
{%- endmacro %}
