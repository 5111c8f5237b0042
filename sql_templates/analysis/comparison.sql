{# Two models measured on the same rows. Each scores the output of the one before it, so a row needs no key. #}
{% from "common/query_macros.sql" import sum_of, unpivot, unpivot_join %}
{% from "common/conversions.sql" import is_label %}

{% macro _square(p) %}CASE WHEN ABS({{ p }}) > 1e-100 THEN {{ p }} * {{ p }} ELSE 0e0 END{% endmacro %}

{# The `keep` columns and one model's result for each labelled row, in columns that end in `side`. The score ranks
   the rows for the class `positive`, and ties the probabilities that differ only by rounding. #}
{% macro select_results(query, pipeline, keep, side, is_weighted, positive) -%}
{% set positive_label = dialect.call("exact", positive.text|literal) %}
{% macro probability(class) %}r.{{ query.aliases.for_class("probability", class) }}{% endmacro %}
{% set p = probability(positive) if query.is_wide else "s.positive"|bare_identifier %}
WITH
{{ pipeline.compile_ctes() }}
SELECT {% for alias, name in query.aliases.for_kept_columns(keep).items() %}r.{{ alias }} AS {{ name|identifier }}, {% endfor %}
  {% if is_weighted %}r.nb_weight{% else %}1e0{% endif %} AS nb_weight{{ side }},
  CASE WHEN r.nb_actual = {{ positive_label }} THEN 1 ELSE 0 END AS nb_positive{{ side }},
  CASE WHEN r.nb_actual = {{ dialect.call("exact", "r.nb_label1"|bare_identifier) }} THEN 1e0 ELSE 0e0 END AS nb_hit{{ side }},
  FLOOR(1e9 * LN(({{ p }} + 1e-300) / (1 - {{ p }} + 1e-300)) + 5e-1) AS nb_score{{ side }},
{% if query.is_wide %}
  CASE r.nb_actual {% for class in query.classes %}WHEN {{ dialect.call("exact", class.text|literal) }} THEN {{ probability(class) }} {% endfor %}ELSE 0e0 END AS nb_likelihood{{ side }},
  {% call(class) sum_of(query.classes) %}{{ _square(probability(class)) }}{% endcall %} AS nb_squares{{ side }}
FROM nb_posterior AS r
{% else %}
  COALESCE(a.probability, 0e0) AS nb_likelihood{{ side }}, s.squares AS nb_squares{{ side }}
FROM nb_posterior AS r
{# A row of an unknown segment has no probabilities, and is left out. #}
JOIN (
  SELECT s.nb_row, SUM({{ _square("s.probability"|bare_identifier) }}) AS squares,
    SUM(CASE WHEN s.class = {{ positive_label }} THEN s.probability ELSE 0e0 END) AS positive
  FROM nb_probabilities AS s GROUP BY s.nb_row
) AS s ON s.nb_row = r.nb_row
LEFT JOIN nb_probabilities AS a ON a.nb_row = r.nb_row AND a.class = r.nb_actual
{% endif %}
WHERE {{ is_label("r.nb_actual"|bare_identifier) }}{% if is_weighted %} AND r.nb_weight > 0{% endif %}
{%- endmacro %}

{# One row's part of the metric with the index 0 (accuracy), 1 (log loss) or 2 (Brier score). #}
{% macro _contribution(index, side, is_binary, least_probability) -%}
{% if index == 0 %}r.nb_hit{{ side }}
{%- elif index == 1 %}-LN(GREATEST(r.nb_likelihood{{ side }}, {{ least_probability }}))
{%- else %}(r.nb_squares{{ side }} - 2 * r.nb_likelihood{{ side }} + 1){% if is_binary %} / 2{% endif %}
{%- endif %}
{%- endmacro %}

{# DeLong's placement value: the share of the other class that this row is ranked correctly against. A tie is half. #}
{% macro _placement(side) -%}
{% macro share(flag, sign) -%}
{% set weight %}SUM(CASE WHEN r.nb_positive1 = {{ flag }} THEN r.nb_weight1 ELSE 0e0 END){% endset %}
5e-1 + {{ sign }} * ({{ weight }} OVER (ORDER BY r.nb_score{{ side }}) - {{ weight }} OVER (ORDER BY r.nb_score{{ side }} DESC)) / NULLIF({{ weight }} OVER (), 0)
{%- endmacro %}
CASE WHEN r.nb_positive1 = 1 THEN {{ share(0, 0.5) }} ELSE {{ share(1, -0.5) }} END
{%- endmacro %}

{# For each metric its index, the rows, both values, their difference and its interval of `z` standard errors.
   A metric is the mean of its rows' parts. ROC AUC, of index 3, is that mean in each class, and the variances add. #}
{% macro select_differences(results, is_binary, has_auc, least_probability, z) -%}
{% set indexes = [0, 1, 2] %}
{% set difference %}(p.candidate - p.baseline){% endset %}
SELECT m.metric, m.n, m.baseline, m.candidate, m.difference, m.difference - m.margin AS low, m.difference + m.margin AS high
FROM (
  SELECT s.metric, SUM(s.n) AS n, AVG(s.baseline) AS baseline, AVG(s.candidate) AS candidate, AVG(s.difference) AS difference,
    CASE WHEN MIN(s.n) > 1 THEN {{ z }} * SQRT(SUM(GREATEST(s.mean_square - {{ _square("s.difference"|bare_identifier) }}, 0e0) / GREATEST(s.n - 1, 1e-9))) END AS margin
  FROM (
    SELECT p.metric, SUM(p.weight) AS n, SUM(p.weight * p.baseline) / SUM(p.weight) AS baseline,
      SUM(p.weight * p.candidate) / SUM(p.weight) AS candidate, SUM(p.weight * {{ difference }}) / SUM(p.weight) AS difference,
      SUM(p.weight * {{ _square(difference) }}) / SUM(p.weight) AS mean_square
    FROM (
      SELECT {% call(index) unpivot(indexes) %}{{ index }}{% endcall %} AS metric, 0 AS stratum, r.nb_weight1 AS weight,
        {% call(index) unpivot(indexes) %}{{ _contribution(index, 1, is_binary, least_probability) }}{% endcall %} AS baseline,
        {% call(index) unpivot(indexes) %}{{ _contribution(index, 2, is_binary, least_probability) }}{% endcall %} AS candidate
      FROM {{ results }} AS r {{ unpivot_join(indexes) }}
      {% if has_auc %}
      UNION ALL
      SELECT 3 AS metric, r.nb_positive1 AS stratum, r.nb_weight1 AS weight, {{ _placement(1) }} AS baseline, {{ _placement(2) }} AS candidate
      FROM {{ results }} AS r
      {% endif %}
    ) AS p
    WHERE p.baseline IS NOT NULL
    GROUP BY p.metric, p.stratum
  ) AS s
  GROUP BY s.metric
) AS m
{%- endmacro %}
