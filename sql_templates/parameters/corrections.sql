{# What tuning adds to the evidence of each term, value and class. `corrections` are those fitted or stored before.
   Only the values and classes that the statistics still have are kept, under their current spelling. #}
{% from "common/conversions.sql" import respell_value %}
{% from "parameters/cells.sql" import join_to_cells, with_cells %}

{% macro select(spec, statistics, priors, corrections) -%}
{% set value_terms, token_terms = spec.get_terms_by_shape("value"), spec.get_terms_by_shape("tokens") %}
{% set always %}1 = 1{% endset %}
{% set fractions %}t.feature_id IN ({{ spec.fractional_term_ids|commas }}){% endset %}
{% if value_terms %}{{ with_cells(statistics, priors, spec, value_terms) }},{% else %}WITH{% endif %}

{# They may come from another engine, and after a merge from two models. #}
nb_fitted AS (
  SELECT t.feature_id, t.value, t.class, MAX(t.correction) AS correction
  FROM (
    SELECT t.feature_id, {{ respell_value("t.value"|bare_identifier, fractions if spec.fractional_term_ids else none) }} AS value,
      {{ respell_value("t.class"|bare_identifier, always if spec.target.type == "number" else none) }} AS class, t.correction
    FROM {{ corrections }} AS t
  ) AS t
  GROUP BY t.feature_id, t.value, t.class
)
{% if value_terms %}
SELECT c.feature_id AS feature_id, c.value AS value, p.class AS class, MAX(l.correction) AS correction
FROM nb_cells AS c
{{ join_to_cells("nb_fitted"|bare_identifier, ["l.correction"], value_terms) }}
JOIN {{ priors }} AS p ON p.class = l.class
GROUP BY c.feature_id, c.value, p.class
{% if token_terms %}UNION ALL{% endif %}
{% endif %}

{% if token_terms %}
SELECT s.feature_id AS feature_id, s.value AS value, s.class AS class, l.correction AS correction
FROM {{ statistics }} AS s
JOIN nb_fitted AS l ON l.feature_id = s.feature_id AND l.value = s.value AND l.class = s.class
WHERE s.feature_id IN ({{ token_terms|map(attribute="id")|commas }})
{% endif %}
{%- endmacro %}
