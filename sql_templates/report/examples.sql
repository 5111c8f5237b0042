{# A few labelled rows worth explaining, with their columns in `keep`: 1 is a typical right answer, 2 the
   narrowest right answer, and 3 and 4 the most confident mistakes in favour of two different classes.
   The rival is the class that should have won, or else the runner-up. #}
{% from "common/conversions.sql" import is_label %}
{% from "parameters/partitions.sql" import and_same_partition, key_columns %}

{% macro select(query, pipeline, keep, weight) -%}
WITH
{{ pipeline.compile_ctes() }},
{% set keys = query.spec.partition_keys %}
{% set by_confidence %}ORDER BY r.nb_confidence1 DESC, r.nb_confidence2{% endset %}
nb_compared AS (
  SELECT {% for alias in query.aliases.for_kept_columns(keep) %}r.{{ alias }}, {% endfor %}{{ key_columns(keys, "r") }}r.nb_actual, r.nb_class1, r.nb_confidence1, r.nb_confidence2,
    CASE WHEN c.class_id = r.nb_class1 THEN 1 ELSE 0 END AS nb_is_correct,
    CASE WHEN c.class_id <> r.nb_class1 THEN c.class_id ELSE r.nb_class2 END AS nb_alternative
  FROM nb_posterior AS r LEFT JOIN nb_classes AS c ON c.class = r.nb_actual{{ and_same_partition(keys, "c", "r") }}
  WHERE r.nb_class2 IS NOT NULL AND {{ is_label("r.nb_actual"|bare_identifier) }}{% if weight %} AND r.nb_weight > 0{% endif %}

),
nb_ranked AS (
  SELECT r.*, ROW_NUMBER() OVER (PARTITION BY r.nb_is_correct {{ by_confidence }}) AS nb_position,
    COUNT(*) OVER (PARTITION BY r.nb_is_correct) AS nb_last
  FROM (
    SELECT r.*, ROW_NUMBER() OVER (PARTITION BY r.nb_is_correct, r.nb_class1 {{ by_confidence }}) AS nb_position_in_class
    FROM nb_compared AS r
  ) AS r
  WHERE r.nb_is_correct = 1 OR r.nb_position_in_class = 1
)
SELECT {% for alias, name in query.aliases.for_kept_columns(keep).items() %}r.{{ alias }} AS {{ name|identifier }}, {% endfor %}r.nb_example,
  r.nb_actual AS nb_true_class, r.nb_class1 AS nb_predicted, r.nb_alternative, r.nb_confidence1 AS nb_confidence,
  p.evidence - a.evidence AS nb_prior_odds
FROM (
  SELECT r.*, CASE
    WHEN r.nb_is_correct = 0 THEN CASE WHEN r.nb_position <= 2 THEN 2 + r.nb_position END
    WHEN 2 * r.nb_position IN (r.nb_last, r.nb_last + 1) THEN 1
    WHEN r.nb_position = r.nb_last THEN 2 END AS nb_example
  FROM nb_ranked AS r
) AS r
JOIN nb_classes AS p ON p.class_id = r.nb_class1{{ and_same_partition(keys, "p", "r") }}
JOIN nb_classes AS a ON a.class_id = r.nb_alternative{{ and_same_partition(keys, "a", "r") }}
WHERE r.nb_example IS NOT NULL
{%- endmacro %}
