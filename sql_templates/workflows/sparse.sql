{# A sparse matrix as the model's one term, whose tokens are its columns: x0, x1 and so on. DuckDB only.
   `entries` has a `row_index`, `column_index` and `amount` for each stored value. #}
{% from "common/conversions.sql" import as_key, as_number, key_text %}
{% from "training/moments.sql" import EPSILON, null_moments %}
{% from "scoring/parameters.sql" import classes %}
{% from "scoring/long.sql" import pivot_rank, select_possible, select_posterior, select_probabilities %}

{# Each of the `rows` with an empty document, from which training/statistics.sql counts the classes. #}
{% macro add_documents(rows, term) %}(SELECT t.*, CAST([] AS TEXT[]) AS {{ term.name|identifier }} FROM {{ rows }} AS t){% endmacro %}

{% macro _tokens(entries, term) -%}
(SELECT e.row_index, e.column_index, {% if term.kind.once_per_document %}1e0{% else %}CAST(e.amount AS DOUBLE){% endif %} AS amount
FROM {{ entries }} AS e WHERE e.amount > 0 AND NOT isnan(e.amount))
{%- endmacro %}

{% macro _column_index(value) %}TRY_CAST(SUBSTRING({{ value|bare_identifier }}, 2) AS BIGINT){% endmacro %}

{# The statistics of the tokens. `rows` has each `row_index` with the columns `target` and `weight`. #}
{% macro count_tokens(entries, rows, term, target, weight) -%}
(SELECT {{ term.id }} AS feature_id, 'x' || s.column_index AS value, {{ key_text(target, "s.class"|bare_identifier) }} AS class, s.n, s.weight,
  {{ null_moments() }}, {{ EPSILON }} * s.n * s.weight AS rounding
FROM (
  SELECT e.column_index, r.class, COUNT(*) AS n, SUM(r.weight * e.amount) AS weight
  FROM {{ _tokens(entries, term) }} AS e
  JOIN (SELECT t.row_index, {{ as_key(target) }} AS class, {{ as_number(weight) }} AS weight FROM {{ rows }} AS t) AS r ON r.row_index = e.row_index
  WHERE r.weight > 0
  GROUP BY e.column_index, r.class
) AS s)
{%- endmacro %}

{# A column that was always zero is in the vocabulary too, so it gets a count of 0. #}
{% macro count_empty_columns(statistics, term, column_count) -%}
SELECT {{ term.id }} AS feature_id, 'x' || c.i AS value, (SELECT MIN(s.class) FROM {{ statistics }} AS s WHERE s.feature_id = 0) AS class,
  0 AS n, 0e0 AS weight, {{ null_moments() }}, 0e0 AS rounding
FROM range({{ column_count }}) AS c (i)
ANTI JOIN {{ statistics }} AS s ON {{ _column_index("s.value") }} = c.i
{%- endmacro %}

{# The probability of each row and class or, given `rules`, the id of each row's predicted class. #}
{% macro score(entries, row_count, spec, tables, rules=none) -%}
WITH nb_input AS (SELECT r.nb_row FROM range({{ row_count }}) AS r (nb_row)),
nb_evidence AS NOT MATERIALIZED (
  SELECT {{ _column_index("l.value") }} AS column_index, l.class_id, l.evidence, l.baseline FROM {{ tables.likelihoods }} AS l
),
nb_scores AS (
  SELECT r.nb_row, c.class_id, c.class, c.evidence AS prior_score, c.evidence + COALESCE(b.baseline, 0) + COALESCE(t.evidence, 0) AS score
  FROM nb_input AS r
  CROSS JOIN ({{ classes(tables) }}) AS c
  LEFT JOIN (SELECT l.class_id, FSUM(l.baseline) AS baseline FROM nb_evidence AS l GROUP BY l.class_id) AS b ON b.class_id = c.class_id
  LEFT JOIN (
    SELECT e.row_index, l.class_id, SUM(e.amount * l.evidence) AS evidence
    FROM {{ _tokens(entries, spec.terms[0]) }} AS e JOIN nb_evidence AS l ON l.column_index = e.column_index
    GROUP BY e.row_index, l.class_id
  ) AS t ON t.row_index = r.nb_row AND t.class_id = c.class_id
),
{% if spec.can_rule_out %}nb_possible AS ({{ select_possible(spec) }}),{% endif %}
nb_probabilities AS ({{ select_probabilities("nb_possible" if spec.can_rule_out else "nb_scores") }})
{% if rules %}
SELECT r.nb_class1 FROM ({{ select_posterior(spec, rules, {"nb_class1": pivot_rank(1, "class_id")}) }}) AS r ORDER BY r.nb_row
{% else %}
SELECT s.probability FROM nb_probabilities AS s ORDER BY s.nb_row, s.class_id
{% endif %}
{%- endmacro %}

{# Each column's part of the sum that analysis/information.sql gives for the term. #}
{% macro measure_information(tables) -%}
SELECT s.column_index, SUM(s.weight / c.total * LN(s.weight * c.total / (s.value_total * c.n))) AS information
FROM (
  SELECT {{ _column_index("s.value") }} AS column_index, s.class, s.weight,
    SUM(s.n) OVER (PARTITION BY s.value) AS value_rows, SUM(s.weight) OVER (PARTITION BY s.value) AS value_total
  FROM {{ tables.statistics }} AS s WHERE s.value IS NOT NULL AND s.weight > 0
) AS s
JOIN (SELECT p.class, p.n, SUM(p.n) OVER () AS total FROM {{ tables.priors }} AS p) AS c ON c.class = s.class
WHERE s.value_rows > 1
GROUP BY s.column_index
{%- endmacro %}
