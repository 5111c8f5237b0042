{# For each term of a tuned model, the root mean square of what it adds to the log odds of one class against another.
   A document is scaled by the root of its length, so for tokens this is also about the size of a whole document's effect. #}

{% macro select(spec, tables) -%}
{% set token_terms = spec.get_terms_by_shape("tokens") %}
SELECT v.feature_id, SQRT(GREATEST(SUM(v.n * v.mean_square) / SUM(v.n), 0e0)) AS effect_size
FROM (
  SELECT l.feature_id, SUM(l.n) AS n,
    2 * (SUM(l.evidence * l.evidence) - SUM(l.evidence) * AVG(l.evidence)) / GREATEST(COUNT(*) - 1, 1) AS mean_square
  FROM (
    {% for role, terms in [("effects", spec.effect_terms), ("likelihoods", token_terms)] if terms %}
    {% if not loop.first %}UNION ALL{% endif %}
    SELECT l.feature_id, l.value, l.n, l.evidence FROM {{ tables[role] }} AS l WHERE l.feature_id IN ({{ terms|map(attribute="id")|commas }})
    {% endfor %}
  ) AS l
  GROUP BY l.feature_id, l.value
) AS v
WHERE v.n > 0
GROUP BY v.feature_id
{%- endmacro %}
