{# Tuning in SQL: a weight per term that minimizes the log loss of a sample, each row scored as if it had not been counted.
   The weights discount correlated terms, and their overall size calibrates the probabilities. #}
{% from "common/query_macros.sql" import constants, each %}
{% from "common/conversions.sql" import as_key %}
{% from "common/log_math.sql" import log %}
{% from "parameters/partitions.sql" import and_same_partition, join_partition, key_columns, partition_by %}
{% from "parameters/pooling.sql" import pool_segments, select_pooled_share %}

{% set MAX_BINS, ROUND_COUNT = 48, 6 %}
{# Each value's counts are shrunk toward the priors by PRIOR_ROWS, and tokens are smoothed by TOKEN_ALPHA. #}
{% set PRIOR_ROWS, TOKEN_ALPHA = 2.0, 0.1 %}
{# A ridge penalty of this strength draws each weight toward TYPICAL_WEIGHT. #}
{% set RIDGE, TYPICAL_WEIGHT = 1.0, 0.3 %}
{% set STEP_SIZES = [0.0, 1 / 128, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0] %}
{% set MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS = 2000.0, 1000000.0 %}

{# One row: the `share` of the rows to sample. A row takes a cell per class for each of its values and tokens. #}
{% macro select_share(statistics) -%}
SELECT LEAST(1e0, GREATEST({{ MIN_SAMPLE_ROWS }} / s.row_count, {{ MAX_SAMPLE_CELLS }} / (s.event_count * s.class_count))) AS share
FROM (
  SELECT CAST(NULLIF(SUM(CASE WHEN s.feature_id = 0 THEN s.n END), 0) AS DOUBLE) AS row_count, CAST(SUM(s.n) AS DOUBLE) AS event_count,
    NULLIF(COUNT(DISTINCT CASE WHEN s.feature_id = 0 THEN s.class END), 0) AS class_count
  FROM {{ statistics }} AS s
) AS s
{%- endmacro %}

{# Whether the row numbered `index` is in the sample `m`. Multiples of the golden ratio follow no period of the rows. #}
{% macro is_sampled(index) -%}
{{ index }} * 0.6180339887498949e0 - FLOOR({{ index }} * 0.6180339887498949e0) < m.share
{%- endmacro %}

{# A row per sampled row, other class than its own, and term: how far the term favours that class. Term 0 is the prior.
   `rows` has the partition `keys`, `nb_row`, `class` and `weight`, and `events` has `nb_row`, `feature_id` and `value`.
   `settings` has each `feature_id`, its `alpha`, and `by_share`, which is 1 if that is divided among the classes.
   If `is_grouped`, the rows with one `nb_group` are held out together.
   If `is_pooled`, the `statistics` hold each row twice, with `weight` and `pooled_weight`. #}
{% macro select_margins(rows, events, statistics, settings, ctes=none, keys=(), is_grouped=false, is_pooled=false) -%}
{% set own_weight %}e.occurrences * CASE WHEN d.class = r.class THEN r.weight{% if is_pooled %} + r.pooled_weight{% endif %} ELSE 0e0 END{% endset %}
{% macro held_out(amount, by_value=true) -%}
{% if is_grouped %}SUM({{ amount }}) OVER (PARTITION BY {{ key_columns(keys, "r") }}r.nb_group, e.feature_id, d.class{% if by_value %}, e.value{% endif %})
{%- else %}{{ amount }}{% endif %}
{%- endmacro %}
WITH {% if ctes %}
{{ ctes }},{% endif %}
nb_class_shares AS (
  SELECT {{ key_columns(keys, "s") }}s.class, s.weight / SUM(s.weight) OVER ({{ partition_by(keys, "s") }}) AS share
  FROM {{ statistics }} AS s WHERE s.feature_id = 0
),
nb_known AS (
  SELECT {{ key_columns(keys, "s") }}s.feature_id, s.value, SUM(s.n) AS n
  FROM {{ statistics }} AS s WHERE s.value IS NOT NULL GROUP BY {{ key_columns(keys, "s") }}s.feature_id, s.value
),
nb_totals AS (
  SELECT {{ key_columns(keys, "p") }}f.feature_id, p.class, f.alpha * CASE WHEN f.by_share = 1 THEN p.share ELSE 1e0 END AS alpha, v.vocabulary,
    COALESCE(t.weight, 0) AS weight
  FROM ({{ settings }}) AS f
  JOIN (
    SELECT {{ key_columns(keys, "v") }}v.feature_id, CAST(COUNT(*) AS DOUBLE) AS vocabulary FROM nb_known AS v GROUP BY {{ key_columns(keys, "v") }}v.feature_id
  ) AS v ON v.feature_id = f.feature_id
  {{ join_partition(keys, "v", "nb_class_shares"|bare_identifier, "p") }}
  LEFT JOIN (
    SELECT {{ key_columns(keys, "s") }}s.feature_id, s.class, SUM(s.weight) AS weight
    FROM {{ statistics }} AS s WHERE s.value IS NOT NULL GROUP BY {{ key_columns(keys, "s") }}s.feature_id, s.class
  ) AS t ON t.feature_id = f.feature_id AND t.class = p.class{{ and_same_partition(keys, "t", "p") }}
),
nb_held_out AS (
  SELECT r.nb_row, r.class AS actual, r.weight, 0 AS feature_id, p.class, LN(p.share) AS evidence
  FROM ({{ rows }}) AS r {{ join_partition(keys, "r", "nb_class_shares"|bare_identifier, "p") }}
  UNION ALL
  SELECT c.nb_row, c.actual, c.weight, c.feature_id, c.class, SUM(c.occurrences * {{ log(distribution("categorical").probability(), -100.0) }}) AS evidence
  FROM (
    SELECT r.nb_row, r.class AS actual, r.weight, e.feature_id, d.class, e.occurrences, d.alpha, d.vocabulary,
      v.n - {{ 1 + is_pooled }} * {{ held_out("e.occurrences"|bare_identifier) }} AS other_count,
      GREATEST(COALESCE(s.weight, 0) - {{ held_out(own_weight) }}, 0e0) AS n,
      GREATEST(d.weight - {{ held_out(own_weight, by_value=false) }}, 0e0) AS class_total
    FROM (
      SELECT e.nb_row, e.feature_id, e.value, COUNT(*) AS occurrences FROM ({{ events }}) AS e GROUP BY e.nb_row, e.feature_id, e.value
    ) AS e
    JOIN ({{ rows }}) AS r ON r.nb_row = e.nb_row
    JOIN nb_known AS v ON v.feature_id = e.feature_id AND v.value = e.value{{ and_same_partition(keys, "v", "r") }}
    JOIN nb_totals AS d ON d.feature_id = e.feature_id{{ and_same_partition(keys, "d", "r") }}
    LEFT JOIN {{ statistics }} AS s ON s.feature_id = e.feature_id AND s.value = e.value AND s.class = d.class{{ and_same_partition(keys, "s", "r") }}
  ) AS c
  {# A value that only the held-out rows have would be unseen. #}
  WHERE c.other_count > 0
  GROUP BY c.nb_row, c.actual, c.weight, c.feature_id, c.class
)
SELECT h.nb_row, h.class, h.feature_id, h.weight, h.margin
FROM (
  SELECT h.*, h.evidence - SUM(CASE WHEN h.class = h.actual THEN h.evidence END) OVER (PARTITION BY h.nb_row, h.feature_id) AS margin
  FROM nb_held_out AS h
) AS h
WHERE h.class <> h.actual
{%- endmacro %}

{# These three give the arguments of `select_margins` for a spec, from the rows of training/folds.sql. #}
{% macro select_sample(shuffled_rows, names, statistics, groups) -%}
SELECT {% call(name) each(names) %}t.{{ name|identifier }}{% endcall %}
FROM (
  SELECT t.*, {% if groups %}DENSE_RANK() OVER (ORDER BY {{ as_key(groups) }}) - 1{% else %}t.nb_sample_index{% endif %} AS nb_unit
  FROM ({{ shuffled_rows }}) AS t
) AS t
CROSS JOIN ({{ select_share(statistics) }}) AS m
WHERE {{ is_sampled("t.nb_unit"|bare_identifier) }}
{%- endmacro %}

{% macro select_settings(rows) %}{{ constants({"feature_id": "INT", "alpha": "DOUBLE", "by_share": "INT"}, rows) }}{% endmacro %}

{% macro select_event_margins(pipeline, spec, statistics, settings, is_grouped) -%}
{% set weight %}{% if spec.weight %}r.nb_weight{% else %}1e0{% endif %}{% endset %}
{% set rows %}
SELECT {{ key_columns(spec.partition_keys, "r") }}r.nb_row, r.nb_actual AS class, {{ weight }} AS weight
  {%- if is_grouped %}, r.nb_by AS nb_group{% endif %}{% if spec.pooling %}, {{ weight }} * a.share AS pooled_weight{% endif %}

FROM nb_input AS r{% if spec.pooling %} CROSS JOIN ({{ select_pooled_share(statistics, spec) }}) AS a{% endif %}
{% endset %}
{% set events %}SELECT e.nb_row, e.feature_id, e.value FROM nb_events AS e{% endset %}
{% set ctes %}{{ pipeline.compile_ctes() }}, nb_pooled AS (SELECT s.* FROM {{ pool_segments(statistics, spec) }} AS s){% endset %}
{{ select_margins(rows, events, "nb_pooled"|bare_identifier, settings, ctes, spec.partition_keys, is_grouped, spec.pooling > 0) }}
{%- endmacro %}

{% macro _odds(margin) %}EXP(LEAST(GREATEST({{ margin }}, -1e2), 1e2)){% endmacro %}

{# The `importance` of each `feature_id` after one more round. The first round, with no `weights`, chooses one for all.
   A later one takes a Newton step for each term alone. Those overshoot together, so a line search shortens them. #}
{% macro select_weights(margins, settings, weights=none) -%}
{% set moved %}d.importance + s.step * d.direction{% endset %}
{% set margin %}r.margin + s.step * r.direction{% endset %}
WITH nb_directions AS (
{% if not weights %}
  SELECT 0 AS feature_id, 1e0 AS importance, 0e0 AS direction UNION ALL SELECT f.feature_id, 0e0, 1e0 FROM ({{ settings }}) AS f
{% else %}
  SELECT w.feature_id, w.importance, CASE WHEN w.feature_id = 0 THEN 0e0 ELSE GREATEST(
    -w.importance, -(COALESCE(g.gradient, 0) + {{ RIDGE }} * (w.importance - {{ TYPICAL_WEIGHT }})) / (COALESCE(g.curvature, 0) + {{ RIDGE }})
  ) END AS direction
  FROM {{ weights }} AS w
  LEFT JOIN (
    SELECT r.feature_id, SUM(r.weight * r.mean) AS gradient, SUM(r.weight * (r.mean_square - r.mean * r.mean)) AS curvature
    FROM (
      SELECT m.feature_id, m.weight, SUM(p.probability * m.margin) AS mean, SUM(p.probability * m.margin * m.margin) AS mean_square
      FROM {{ margins }} AS m
      JOIN (
        SELECT r.nb_row, r.class, r.odds / (1 + SUM(r.odds) OVER (PARTITION BY r.nb_row)) AS probability
        FROM (
          {% set total %}SUM(w.importance * m.margin){% endset %}
          SELECT m.nb_row, m.class, {{ _odds(total) }} AS odds
          FROM {{ margins }} AS m JOIN {{ weights }} AS w ON w.feature_id = m.feature_id
          GROUP BY m.nb_row, m.class
        ) AS r
      ) AS p ON p.nb_row = m.nb_row AND p.class = m.class
      GROUP BY m.nb_row, m.feature_id, m.weight
    ) AS r
    GROUP BY r.feature_id
  ) AS g ON g.feature_id = w.feature_id
{% endif %}
),
nb_steps AS ({{ constants({"step": "DOUBLE"}, STEP_SIZES|zip) }}),
nb_losses AS (
  SELECT s.step, r.weight * LN(1 + SUM({{ _odds(margin) }})) AS loss
  FROM (
    SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
    FROM {{ margins }} AS m JOIN nb_directions AS d ON d.feature_id = m.feature_id
    GROUP BY m.nb_row, m.class, m.weight
  ) AS r
  CROSS JOIN nb_steps AS s
  GROUP BY r.nb_row, r.weight, s.step
  UNION ALL
  SELECT s.step, {{ RIDGE / 2 }} * ({{ moved }} - {{ TYPICAL_WEIGHT }}) * ({{ moved }} - {{ TYPICAL_WEIGHT }}) AS loss
  FROM nb_directions AS d CROSS JOIN nb_steps AS s
)
SELECT d.feature_id, {{ moved }} AS importance
FROM nb_directions AS d
CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
WHERE s.step_rank = 1
{%- endmacro %}

{# The `likelihoods` of unweighted terms, with the `weights` applied. #}
{% macro apply_weights(likelihoods, weights, keys=()) -%}
SELECT {{ key_columns(keys, "l") }}l.feature_id, l.feature, l.value, l.class_id, l.class, l.n, l.probability,
  w.importance * l.evidence AS evidence, w.importance * l.baseline AS baseline
FROM ({{ likelihoods }}) AS l JOIN {{ weights }} AS w ON w.feature_id = l.feature_id
{%- endmacro %}
