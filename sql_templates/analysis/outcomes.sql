{# Labelled rows scored and summed, once for each class, by how likely that class was thought.
   Every measure comes from this table, and the tables of several folds add up.
   `exact` keeps apart probabilities that differ by more than rounding; otherwise close ones share one of 4,000 buckets. #}
{% from "common/query_macros.sql" import each, unpivot, unpivot_ids, unpivot_join %}
{% from "common/conversions.sql" import is_label %}
{% from "parameters/partitions.sql" import key_columns %}

{% macro select(query, pipeline, rules, weight, exact, least_probability, keys=()) -%}
WITH
{{ pipeline.compile_ctes() }},
{% set classes, ranks = query.classes, range(1, rules.top + 1) %}
{% set row_columns -%}
  {{ key_columns(keys, "r") }}r.nb_actual AS actual, {% for rank in ranks %}r.nb_class{{ rank }}, {% endfor %}{% if weight %}r.nb_weight{% else %}1e0{% endif %} AS weight,
  {% if rules.min_confidence %}CASE WHEN r.nb_confidence1 >= {{ rules.min_confidence }} THEN 1 ELSE 0 END{% else %}1{% endif %} AS answered
{%- endset %}
nb_class_outcomes AS (
{% if query.is_wide %}
  SELECT {{ row_columns }}, {{ unpivot_ids(classes) }} AS class_id,
    {% call(class) unpivot(classes) %}CASE WHEN r.nb_actual = {{ dialect.call("exact", class.text|literal) }} THEN 1 ELSE 0 END{% endcall %} AS hit,
    {% call(class) unpivot(classes) %}r.{{ query.aliases.for_class("probability", class) }}{% endcall %} AS p
  FROM nb_posterior AS r {{ unpivot_join(classes) }}
{% elif query.spec.segment %}
  {# A class that the row's segment lacks has probability 0. A row of an unknown segment has no class. #}
  SELECT {{ row_columns }}, c.class_id, CASE WHEN r.nb_actual = c.class THEN 1 ELSE 0 END AS hit, COALESCE(s.probability, 0e0) AS p
  FROM (SELECT r.* FROM nb_posterior AS r WHERE r.nb_class1 IS NOT NULL) AS r
  CROSS JOIN (SELECT DISTINCT c.class_id, c.class FROM nb_classes AS c) AS c
  LEFT JOIN nb_probabilities AS s ON s.nb_row = r.nb_row AND s.class_id = c.class_id
{% else %}
  SELECT {{ row_columns }}, s.class_id, CASE WHEN r.nb_actual = s.class THEN 1 ELSE 0 END AS hit, s.probability AS p
  FROM nb_posterior AS r JOIN nb_probabilities AS s ON s.nb_row = r.nb_row
{% endif %}
  WHERE {{ is_label("r.nb_actual"|bare_identifier) }}{% if weight %} AND r.nb_weight > 0{% endif %}
)
{{ sum_outcomes(rules.top, exact, least_probability, keys) }}
{%- endmacro %}

{# Reads the CTEs `nb_class_outcomes` and `nb_classes`. #}
{% macro sum_outcomes(top, exact, least_probability, keys=()) -%}
{% set ranks = range(1, top + 1) %}
SELECT {{ key_columns(keys, "s") }}c.class, s.hit, s.actual, s.answered, s.bucket, s.weight, s.probability, s.low, s.high, s.listed, s.log_loss, s.squared_error
FROM (
  SELECT {{ key_columns(keys, "g") }}g.class_id, g.hit, g.actual, g.answered, g.bucket,
    CAST(SUM(g.weight) AS DOUBLE) AS weight,
    SUM(g.weight * g.p) AS probability,
    MIN(g.p) AS low, MAX(g.p) AS high,
    SUM(g.weight * g.listed) AS listed,
    SUM(CASE WHEN g.hit = 1 THEN -g.weight * LN(GREATEST(g.p, {{ least_probability }})) ELSE 0e0 END) AS log_loss,
    SUM(CASE WHEN ABS(g.p - g.hit) > 1e-100 THEN g.weight * (g.p - g.hit) * (g.p - g.hit) ELSE 0e0 END) AS squared_error
  FROM (
    SELECT {{ key_columns(keys, "g") }}g.class_id, g.hit, g.answered, g.weight, g.p,
      CASE WHEN g.class_id IN ({% call(rank) each(ranks) %}g.nb_class{{ rank }}{% endcall %}) THEN g.hit ELSE 0 END AS listed,
      {# Set only on the row of the class that was predicted. #}
      CASE WHEN g.nb_class1 = g.class_id THEN g.actual END AS actual,
      FLOOR({{ 1e12 if exact else 2e3 }} * g.logit / (5 + ABS(g.logit)) + 5e-1) AS bucket
    FROM (SELECT g.*, LN((g.p + 1e-300) / (1 - g.p + 1e-300)) AS logit FROM nb_class_outcomes AS g) AS g
  ) AS g
  GROUP BY {{ key_columns(keys, "g") }}g.class_id, g.hit, g.actual, g.answered, g.bucket
) AS s
JOIN (SELECT DISTINCT c.class_id, c.class FROM nb_classes AS c) AS c ON c.class_id = s.class_id
{%- endmacro %}
