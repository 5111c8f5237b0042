{# The measures of a model, from analysis/outcomes.sql. With `keys`, they lead each row and are measured separately. #}
{% from "parameters/partitions.sql" import key_columns, partition_by %}

{% macro union_tables(tables) -%}
({% for table in tables %}{% if not loop.first %} UNION ALL {% endif %}SELECT * FROM {{ table }}{% endfor %})
{%- endmacro %}

{# A label that the model has never seen had probability 0. #}
{% macro losses(outcomes, least_probability, keys=()) -%}
SELECT {{ key_columns(keys, "o") }}(o.log_loss - (o.n - o.known) * LN({{ least_probability }})) / NULLIF(o.n, 0) AS log_loss,
  (o.squared_error + o.n - o.known) / NULLIF(o.n, 0) AS brier, o.listed / NULLIF(o.n, 0) AS top_accuracy
FROM (
  SELECT {{ key_columns(keys, "o") }}SUM(CASE WHEN o.actual IS NOT NULL THEN o.weight END) AS n, SUM(o.hit * o.weight) AS known,
    SUM(o.listed) AS listed, SUM(o.log_loss) AS log_loss, SUM(o.squared_error) AS squared_error
  FROM {{ outcomes }} AS o{% if keys %} GROUP BY {{ keys|map("bare_identifier")|commas }}{% endif %}
) AS o
{%- endmacro %}

{% macro confusion(outcomes, keys=()) -%}
SELECT {{ key_columns(keys, "o") }}o.actual, o.class AS predicted, o.answered, SUM(o.weight) AS n
FROM {{ outcomes }} AS o
WHERE o.actual IS NOT NULL
GROUP BY {{ key_columns(keys, "o") }}o.actual, o.class, o.answered
{%- endmacro %}

{% macro calibration(outcomes, keys=()) -%}
SELECT {{ key_columns(keys, "o") }}o.tenth, SUM(o.weight) AS n, SUM(o.probability) / SUM(o.weight) AS confidence,
  SUM(o.hit * o.weight) / SUM(o.weight) AS accuracy
FROM (
  SELECT o.*, LEAST(FLOOR(10 * o.probability / o.weight + 1e-9), 9) AS tenth FROM {{ outcomes }} AS o WHERE o.actual IS NOT NULL
) AS o
GROUP BY {{ key_columns(keys, "o") }}o.tenth
ORDER BY o.tenth
{%- endmacro %}

{# Accuracy when only the most confident tenth, two tenths and so on are answered. #}
{% macro coverage(outcomes, keys=()) -%}
SELECT {{ key_columns(keys, "o") }}MAX(o.running_rows / o.n) AS answered, MIN(o.confidence) AS min_confidence, MAX(o.running_hits) / MAX(o.running_rows) AS accuracy
FROM (
  SELECT {{ key_columns(keys, "o") }}o.confidence, {{ _running("o.weight"|bare_identifier, keys) }} AS running_rows, {{ _running("o.hits"|bare_identifier, keys) }} AS running_hits,
    SUM(o.weight) OVER ({{ partition_by(keys, "o") }}) AS n
  FROM (
    SELECT {{ key_columns(keys, "o") }}o.bucket, SUM(o.weight) AS weight, SUM(o.hit * o.weight) AS hits, MIN(o.probability / o.weight) AS confidence
    FROM {{ outcomes }} AS o WHERE o.actual IS NOT NULL GROUP BY {{ key_columns(keys, "o") }}o.bucket
  ) AS o
) AS o
GROUP BY {{ key_columns(keys, "o") }}CEIL(10 * o.running_rows / o.n - 1e-9)
ORDER BY {{ keys|length + 1 }}
{%- endmacro %}

{# Each class against the rest, as up to `level_count` levels of its probability, the highest first. A level has the `hits`
   and `misses` at or above it. The first half of the levels are single buckets, and the others share the rest evenly.
   `roc_area` and `precision_area` are what a level adds, exactly, to the ROC AUC and to the average precision. #}
{% macro ranking(outcomes, level_count, keys=()) -%}
{% set groups, half = keys|list + ["class"], level_count // 2 %}
{% set in_order %}OVER ({{ partition_by(groups, "o") }} ORDER BY o.bucket DESC){% endset %}
SELECT {{ key_columns(groups, "o") }}SUM(o.misses * (o.running_true - o.hits / 2) / (o.all_true * o.all_false)) AS roc_area,
  SUM(o.hits * o.running_true / (o.running_true + o.running_false) / o.all_true) AS precision_area,
  MAX(o.running_true) AS hits, MAX(o.running_false) AS misses, MIN(o.low) AS low, MAX(o.high) AS high
FROM (
  SELECT {{ key_columns(groups, "o") }}o.hits, o.misses, o.low, o.high,
    {{ _running("o.hits"|bare_identifier, groups) }} AS running_true, {{ _running("o.misses"|bare_identifier, groups) }} AS running_false,
    SUM(o.hits) OVER ({{ partition_by(groups, "o") }}) AS all_true, SUM(o.misses) OVER ({{ partition_by(groups, "o") }}) AS all_false,
    CAST(ROW_NUMBER() {{ in_order }} AS DOUBLE) AS bucket_rank, CAST(COUNT(*) OVER ({{ partition_by(groups, "o") }}) AS DOUBLE) AS bucket_count
  FROM (
    SELECT {{ key_columns(groups, "o") }}o.bucket, SUM(o.hit * o.weight) AS hits, SUM((1 - o.hit) * o.weight) AS misses, MIN(o.low) AS low, MAX(o.high) AS high
    FROM {{ outcomes }} AS o GROUP BY {{ key_columns(groups, "o") }}o.bucket
  ) AS o
) AS o
WHERE o.all_true > 0 AND o.all_false > 0
GROUP BY {{ key_columns(groups, "o") }}CASE WHEN o.bucket_rank <= {{ half }} THEN -o.bucket_rank
  ELSE CEIL((o.bucket_rank - {{ half }}) * {{ half }} / (o.bucket_count - {{ half }})) END
ORDER BY {{ range(1, keys|length + 2)|commas }}, {{ keys|length + 4 }}, {{ keys|length + 5 }}
{%- endmacro %}

{% macro _running(x, keys) -%}
SUM({{ x }}) OVER ({{ partition_by(keys, "o") }} ORDER BY o.bucket DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
{%- endmacro %}

{# Two CTEs, for SQL clients: `nb_confusion`, and the one row of `nb_metrics`. #}
{% macro summarize(outcomes, least_probability) -%}
nb_confusion AS (SELECT c.actual, c.predicted, c.n FROM ({{ confusion(outcomes) }}) AS c),
nb_metrics AS (
  SELECT c.n AS {{ "rows"|identifier }}, c.hits / c.n AS accuracy, l.log_loss, a.roc_auc,
    CASE WHEN c.class_count <= 2 THEN l.brier / 2 ELSE l.brier END AS brier, c.macro_f1, c.majority / c.n AS majority_accuracy
  FROM (
    SELECT SUM(c.support) AS n, SUM(c.hits) AS hits, MAX(c.support) AS majority, COUNT(*) AS class_count,
      AVG(2 * c.hits / (c.support + c.predicted)) AS macro_f1
    FROM (
      SELECT c.class, SUM(c.support) AS support, SUM(c.predicted) AS predicted, SUM(c.hits) AS hits
      FROM (
        SELECT c.actual AS class, CAST(c.n AS DOUBLE) AS support, 0e0 AS predicted,
          CAST(CASE WHEN c.actual = c.predicted THEN c.n ELSE 0 END AS DOUBLE) AS hits FROM nb_confusion AS c
        UNION ALL
        SELECT c.predicted, 0e0, c.n, 0e0 FROM nb_confusion AS c
      ) AS c
      GROUP BY c.class
    ) AS c
  ) AS c
  CROSS JOIN ({{ losses(outcomes, least_probability) }}) AS l
  CROSS JOIN (SELECT SUM(c.roc_area) / NULLIF(COUNT(DISTINCT c.class), 0) AS roc_auc FROM ({{ ranking(outcomes, 2) }}) AS c) AS a
)
{%- endmacro %}
