{# For each row of report/examples.sql, what its `max_terms` largest terms add to the log odds of the winner against
   the rival. One more step sums the others. The rare values of a feature in `masked_ids` are one term.
   A term with `feature_id` 0, which comes first, is part of the prior odds. #}
{% from "scoring/terms.sql" import by_column, feature_names, term_margins, shown_value %}
{% from "report/rare_values.sql" import mask_rare_values %}

{% macro select(pipeline, spec, source, statistics, masked_ids, min_count, max_terms) -%}
WITH
{{ pipeline.compile_ctes() }},
nb_alternatives AS (SELECT t.nb_example AS nb_row, t.nb_predicted AS nb_class1, t.nb_alternative AS nb_class2 FROM {{ source.sql }} AS t),
nb_term_margins AS (SELECT t.* FROM ({{ by_column(spec, term_margins(spec, "nb_alternatives"|bare_identifier), ["nb_row"], "margin") }}) AS t WHERE t.margin IS NOT NULL),
nb_margins AS (
  SELECT t.nb_row, t.feature_id, t.value, t.x, t.is_rare, SUM(t.margin) AS margin
  FROM ({{ mask_rare_values("nb_term_margins"|bare_identifier, ["nb_row", "x", "margin"], statistics, masked_ids, min_count) }}) AS t
  GROUP BY t.nb_row, t.feature_id, t.value, t.x, t.is_rare
),
nb_steps AS (
  SELECT t.nb_row AS nb_row, t.feature_id AS feature_id, CASE WHEN t.is_rare = 0 THEN {{ shown_value() }} END AS value, t.margin,
    ROW_NUMBER() OVER (PARTITION BY t.nb_row ORDER BY SIGN(t.feature_id), ABS(t.margin) DESC, t.feature_id, t.value) AS step_rank
  FROM nb_margins AS t LEFT JOIN ({{ feature_names(spec) }}) AS f ON f.feature_id = t.feature_id
)
SELECT s.nb_row, MAX(s.feature_id) AS feature_id, MAX(s.value) AS value, SUM(s.margin) AS margin, COUNT(*) AS terms
FROM (SELECT s.*, LEAST(s.step_rank, {{ max_terms + 1 }}) AS step FROM nb_steps AS s) AS s
GROUP BY s.nb_row, s.step
ORDER BY s.nb_row, s.step
{%- endmacro %}
