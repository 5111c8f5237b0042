{# Quantile bins. A value too frequent to share a bin has the mass of one bin, so the other values get the remaining bins. #}
{% from "common/query_macros.sql" import unpivot, unpivot_ids, unpivot_join %}
{% from "common/conversions.sql" import as_number, finite, is_training_row %}

{# The edges of the binned `terms`. With `is_adaptive`, a term's `bins` is only an upper limit. #}
{% macro select(spec, terms, source, bindings, is_adaptive=false) -%}
{% set numbers %}
{% for batch in terms|batch(dialect.unpivot_batch_size) %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {{ unpivot_ids(batch) }} AS feature_id, {% call(term) unpivot(batch) %}{{ term.kind.bins }}{% endcall %} AS bins,
    {% call(term) unpivot(batch) %}{{ finite(as_number(bindings[term.column.name], as_decimal=true)) }}{% endcall %} AS x,
    CAST({{ as_number(bindings[spec.weight]) if spec.weight else 1 }} AS DOUBLE) AS weight
  FROM {{ source.sql }} AS t {{ unpivot_join(batch) }}
  WHERE {{ is_training_row(bindings[spec.target.name], bindings.get(spec.weight)) }}
{% endfor %}
{% endset %}
{{ select_edges(numbers, is_adaptive) }}
{%- endmacro %}

{# Takes rows of `feature_id`, `bins`, `x` and `weight`. Gives the `edge` above each `bin`, from 1, but the last. #}
{% macro select_edges(numbers, is_adaptive) -%}
{% set per_term %}PARTITION BY v.feature_id{% endset %}
{% set bins %}{% if is_adaptive %}LEAST(v.bins, GREATEST(4, FLOOR(1.6e0 * POWER(SUM(v.n) OVER ({{ per_term }}), 1e0 / 3) + 1e-6))){% else %}v.bins{% endif %}{% endset %}
WITH nb_values AS (
  SELECT v.feature_id, v.x, v.weight, {{ bins }} AS bins, SUM(v.weight) OVER ({{ per_term }}) AS total,
    COUNT(*) OVER ({{ per_term }}) AS distinct_count
  FROM (
    SELECT r.feature_id, r.bins, r.x, SUM(r.weight) AS weight, CAST(COUNT(*) AS DOUBLE) AS n
    FROM ({{ numbers }}) AS r WHERE r.x IS NOT NULL GROUP BY r.feature_id, r.bins, r.x
  ) AS v
),
nb_masses AS (
  SELECT v.feature_id, v.x, v.bins, CASE WHEN v.distinct_count <= v.bins THEN 1e0 ELSE LEAST(v.weight, COALESCE(
    SUM(CASE WHEN v.weight * v.bins < v.total THEN v.weight END) OVER ({{ per_term }})
      / NULLIF(v.bins - SUM(CASE WHEN v.weight * v.bins >= v.total THEN 1 ELSE 0 END) OVER ({{ per_term }}), 0),
    MIN(v.weight) OVER ({{ per_term }})
  )) END AS mass
  FROM nb_values AS v
),
nb_ranges AS (
  SELECT b.feature_id, MIN(b.x) AS low, MAX(b.x) AS high
  FROM (
    {# The offset puts a value on a boundary in the same bin on every engine. #}
    SELECT v.feature_id, v.x, FLOOR(1e-9 + v.bins * (
      SUM(v.mass) OVER ({{ per_term }} ORDER BY v.x ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) - v.mass / 2
    ) / SUM(v.mass) OVER ({{ per_term }})) AS quantile
    FROM nb_masses AS v
  ) AS b
  GROUP BY b.feature_id, b.quantile
),
nb_gaps AS (
  {# A power of ten that gives the middle one digit more than the gap has. #}
  SELECT b.*, b.high / 2 + b.next_low / 2 AS middle, POWER(1e1, ABS(b.exponent)) AS scale
  FROM (
    SELECT b.*, FLOOR(LN(LEAST(GREATEST(b.next_low / 2 - b.high / 2, 1e-100), 1e100) * 2) / LN(1e1) + 1e-6) - 1 AS exponent
    FROM (
      SELECT v.feature_id, v.high, ROW_NUMBER() OVER ({{ per_term }} ORDER BY v.low) AS bin,
        LEAD(v.low, 1) OVER ({{ per_term }} ORDER BY v.low) AS next_low
      FROM nb_ranges AS v
    ) AS b
    WHERE b.next_low > b.high
  ) AS b
)
{# An edge is a round number between two values, so that it reveals neither, and rounding moves neither across it. #}
SELECT g.feature_id, g.bin, CASE WHEN g.edge >= g.high AND g.edge < g.next_low THEN g.edge ELSE g.high END AS edge
FROM (
  SELECT g.*, CASE WHEN g.exponent < 0 THEN FLOOR(g.middle * g.scale + 0.500001e0) / g.scale
    ELSE FLOOR(g.middle / g.scale + 0.500001e0) * g.scale END AS edge
  FROM nb_gaps AS g
) AS g
{%- endmacro %}
