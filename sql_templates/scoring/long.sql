{# The stages of the long layout, which has a row per input row and class, and needs no class by name. #}
{% from "common/query_macros.sql" import constants %}
{% from "common/pipeline.sql" import list_columns %}
{% from "parameters/partitions.sql" import join_partition %}
{% from "scoring/terms.sql" import terms %}
{% from "common/log_math.sql" import odds, ruled_out, TIE %}
{% set per_row %}OVER (PARTITION BY s.nb_row){% endset %}

{% macro select_scores(spec) -%}
SELECT r.nb_row, c.class_id, c.class, c.evidence AS prior_score, c.evidence + COALESCE(t.evidence, 0) AS score
FROM nb_input AS r
{{ join_partition(spec.partition_keys, "r", "nb_classes"|bare_identifier, "c") }}
LEFT JOIN (
  SELECT t.nb_row, t.class_id, SUM(t.evidence) AS evidence FROM ({{ terms(spec) }}) AS t GROUP BY t.nb_row, t.class_id
) AS t ON t.nb_row = r.nb_row AND t.class_id = c.class_id
{%- endmacro %}

{% macro select_possible(spec) -%}
{% set best %}MAX(s.score) {{ per_row }}{% endset %}
SELECT s.nb_row, s.class_id, s.class, CASE WHEN {{ ruled_out(best, spec) }} THEN s.prior_score ELSE s.score END AS score
FROM nb_scores AS s
{%- endmacro %}

{% macro select_probabilities(scores) -%}
SELECT s.*, s.odds / SUM(s.odds) {{ per_row }} AS probability
FROM (
  SELECT s.*, {{ odds("s.score"|bare_identifier, "s.best"|bare_identifier) }} AS odds
  FROM (SELECT s.*, MAX(s.score) {{ per_row }} AS best FROM {{ scores|bare_identifier }} AS s) AS s
) AS s
{%- endmacro %}

{# The classes are ranked by their `merit`: the score, or with costs the expected gain. #}
{% macro _select_merits(gains) -%}
{% if gains %}
SELECT s.*, MAX(s.merit) {{ per_row }} AS best
FROM (
  SELECT s.nb_row, s.class_id, s.class, s.probability, s.probability + COALESCE(g.gain, 0) AS merit
  FROM nb_probabilities AS s
  LEFT JOIN (
    SELECT s.nb_row, g.predicted, SUM(g.gain * s.probability) AS gain
    FROM nb_probabilities AS s
    JOIN ({{ constants({"actual": "INT", "predicted": "INT", "gain": "DOUBLE"}, gains) }}) AS g ON g.actual = s.class_id
    GROUP BY s.nb_row, g.predicted
  ) AS g ON g.nb_row = s.nb_row AND g.predicted = s.class_id
) AS s
{% else %}
SELECT s.nb_row, s.class_id, s.class, s.probability, s.score AS merit, s.best FROM nb_probabilities AS s
{% endif %}
{%- endmacro %}

{% macro pivot_probability(class) -%}
COALESCE(MAX(CASE WHEN s.class = {{ dialect.call("exact", class.text|literal) }} THEN s.probability END), 0)
{%- endmacro %}

{% macro pivot_rank(rank, column) %}MAX(CASE WHEN s.class_rank = {{ rank }} THEN s.{{ column|bare_identifier }} END){% endmacro %}

{% macro select_posterior(spec, rules, columns) -%}
SELECT {% for alias in columns %}d.{{ alias|bare_identifier }}, {% endfor %}r.*
FROM nb_input AS r
{# A row of an unknown segment has no scores. #}
{% if spec.segment %}LEFT {% endif %}JOIN (
  SELECT {{ list_columns(columns) }}s.nb_row AS nb_input_row
  FROM (
    SELECT s.*, ROW_NUMBER() OVER (
      PARTITION BY s.nb_row ORDER BY CASE WHEN s.merit >= s.best - {{ TIE }} THEN s.best ELSE s.merit END DESC, s.class_id
    ) AS class_rank
    FROM ({{ _select_merits(rules.gains) }}) AS s
  ) AS s
  GROUP BY s.nb_row
) AS d ON d.nb_input_row = r.nb_row
{%- endmacro %}
