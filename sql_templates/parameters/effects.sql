{# The canonical form of a tuned model: a table per column and per interaction, and the intercept as `feature_id` 0.

   A term's raw table is its weighted log likelihood plus its correction. Its mean moves to the intercept, and its mean
   at each level of an axis moves to that column's table. Means take the columns as independent. No score changes, and
   what is left of an interaction averages 0 at every level of every axis. #}
{% from "common/query_macros.sql" import constants, unpivot, unpivot_join %}
{% from "parameters/cells.sql" import join_to_cells, with_cells %}
{% from "parameters/likelihoods.sql" import select_or_derive %}

{# The mean of `r.raw` over a term's cells, and for each axis the mean over the cells at the same level, less that. #}
{% macro means() -%}
{% set mean %}SUM(r.share1 * r.share2 * r.share3 * r.raw) OVER (PARTITION BY r.feature_id, r.class_id){% endset %}
{{ mean }} AS mean0
{%- for axis in (1, 2, 3) %},
  SUM({{ other_shares(axis) }} * r.raw) OVER (PARTITION BY r.feature_id, r.class_id, r.level{{ axis }}) - {{ mean }} AS mean{{ axis }}
{%- endfor %}
{%- endmacro %}

{% macro other_shares(axis) %}r.share{{ axis % 3 + 1 }} * r.share{{ (axis + 1) % 3 + 1 }}{% endmacro %}

{# Effects are stored to five decimals, which halves the size of exported SQL. #}
{% macro round_effect(x) %}FLOOR(({{ x }}) * 1e5 + 0.500001e0) / 1e5{% endmacro %}

{% macro select(spec, statistics, priors, corrections, likelihoods=none) -%}
{% set terms = spec.get_terms_by_shape("value") %}
{# Each cell gives a part to the intercept, to each axis and to itself. #}
{% set parts = ["intercept", 1, 2, 3, "cell"] %}
{% set centred %}t.evidence - AVG(t.evidence) OVER (PARTITION BY t.feature_id, t.cell){% endset %}
{{ with_cells(statistics, priors, spec, terms) }},
nb_raw AS (
  SELECT {% for name in ["feature_id", "value", "cell", "class_id"]|map("bare_identifier") %}c.{{ name }} AS {{ name }}, {% endfor %}
    {% for axis in (1, 2, 3) %}c.axis{{ axis }}, c.level{{ axis }}, c.share{{ axis }}, {% endfor %}
    COALESCE(l.n, 0e0) AS n, COALESCE(l.evidence, 0e0) + COALESCE(t.correction, 0e0) AS raw
  FROM (SELECT c.*, p.class_id, p.class FROM nb_cells AS c CROSS JOIN {{ priors }} AS p) AS c
  LEFT {{ join_to_cells(select_or_derive(spec, statistics, priors, corrections, likelihoods, terms), ["l.n", "l.evidence"], terms) }} AND l.class = c.class
  LEFT JOIN {{ corrections }} AS t ON t.feature_id = c.feature_id AND t.value = c.value AND t.class = c.class
),
nb_means AS (SELECT r.*, {{ means() }} FROM nb_raw AS r),
nb_parts AS (
  SELECT r.class_id,
    {% call(part) unpivot(parts) %}{% if part == "intercept" %}0{% elif part == "cell" %}r.feature_id{% else %}r.axis{{ part }}{% endif %}{% endcall %} AS feature_id,
    {% call(part) unpivot(parts) %}{% if part == "intercept" %}CAST(NULL AS TEXT){% elif part == "cell" %}r.value{% else %}r.level{{ part }}{% endif %}{% endcall %} AS value,
    {% call(part) unpivot(parts) %}{% if part == "cell" %}r.cell{% else %}-1{% endif %}{% endcall %} AS cell,
    {% call(part) unpivot(parts) %}{% if part == "cell" %}r.n{% else %}0e0{% endif %}{% endcall %} AS n,
    {% call(part) unpivot(parts) -%}
      {% if part == "intercept" %}r.share1 * r.share2 * r.share3 * r.raw
      {%- elif part == "cell" %}r.raw - r.mean0 - r.mean1 - r.mean2 - r.mean3
      {%- else %}{{ other_shares(part) }} * r.mean{{ part }}{% endif %}
    {%- endcall %} AS evidence
  FROM nb_means AS r {{ unpivot_join(parts) }}
),
nb_tables AS (
  {# A coarse bin adds to each of the column's own bins inside it. #}
  SELECT COALESCE(a.main_id, t.feature_id) AS feature_id, COALESCE(m.value, t.value) AS value, t.class_id,
    CASE WHEN a.main_id IS NULL THEN t.cell ELSE -1 END AS cell, CASE WHEN a.main_id IS NULL THEN t.n ELSE 0e0 END AS n, t.evidence
  FROM (
    SELECT t.feature_id, t.value, t.class_id, MAX(t.cell) AS cell, SUM(t.n) AS n, SUM(t.evidence) AS evidence
    FROM nb_parts AS t GROUP BY t.feature_id, t.value, t.class_id
  ) AS t
  LEFT JOIN (SELECT DISTINCT b.feature_id, b.main_id FROM nb_bins AS b WHERE b.main_id <> b.feature_id) AS a ON a.feature_id = t.feature_id
  LEFT JOIN (
    SELECT b.feature_id, b.value AS coarse_value, m.value
    FROM nb_bins AS b JOIN nb_bins AS m ON m.feature_id = b.main_id
    WHERE m.first_bin BETWEEN b.first_bin AND b.last_bin
  ) AS m ON m.feature_id = t.feature_id AND m.coarse_value = t.value
)
SELECT t.feature_id AS feature_id, f.feature AS feature, {{ dialect.call("exact", "t.value"|bare_identifier) }} AS value, CAST(t.cell AS INT) AS cell,
  t.class_id AS class_id, p.class AS class, t.n AS n,
  {{ round_effect(centred) }} + CASE WHEN t.feature_id = 0 THEN p.evidence ELSE 0e0 END AS evidence
FROM (
  SELECT t.feature_id, t.value, t.class_id, GREATEST(MAX(t.cell), 0) AS cell, SUM(t.n) AS n, SUM(t.evidence) AS evidence
  FROM nb_tables AS t GROUP BY t.feature_id, t.value, t.class_id
) AS t
JOIN {{ priors }} AS p ON p.class_id = t.class_id
JOIN ({{ constants({"feature_id": "INT", "feature": "TEXT"}, [(0, "(prior)")] + spec.effect_terms|map(attribute="id")|zip(spec.effect_terms|map(attribute="name"))) }}) AS f
  ON f.feature_id = t.feature_id
{%- endmacro %}
