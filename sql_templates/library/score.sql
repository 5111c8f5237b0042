{# Scoring and evaluation by the table `nb_model`, where the terms are rows. See common.sql. #}
{% from "common/query_macros.sql" import each, unpivot %}
{% from "common/conversions.sql" import is_label, is_not_missing_word, number_to_text, parsed %}
{% from "common/log_math.sql" import TIE, odds %}
{% from "common/normalization.sql" import match_key, matches_spelling %}
{% from "library/common.sql" import INLINED, MATERIALIZED, check_problems, logical_type, select_tokens, small_cte %}
{% from "library/fit.sql" import MAX_DOUBLE %}
{% from "library/models.sql" import select_format_problem %}
{% from "sources/labels.sql" import canonical_labels %}
{% from "analysis/outcomes.sql" import sum_outcomes %}
{% import "analysis/metrics.sql" as metrics %}
{% import "parameters/gaussians.sql" as gaussians %}
{% import "parameters/likelihoods.sql" as likelihoods %}
{% import "parameters/priors.sql" as priors %}
{% import "scoring/parameters.sql" as parameters %}

{# Classes are columns in blocks of this many, which is several times faster than a row per class. #}
{% set SLOTS = range(5) %}
{% set BLOCK %}CAST(FLOOR((l.class_id - 1) / {{ SLOTS|length }}) AS INT){% endset %}

{% macro _pivot(name, column) -%}
{% call(slot) each(SLOTS) %}MAX(CASE WHEN (l.class_id - 1) % {{ SLOTS|length }} = {{ slot }} THEN l.{{ column|bare_identifier }} END) AS {{ name|bare_identifier }}{{ slot }}{% endcall %}
{%- endmacro %}
{% macro _slots(alias) %}{% call(slot) each(SLOTS) %}{{ alias|bare_identifier }}.e{{ slot }}{% endcall %}{% endmacro %}
{% macro _sum_slots(alias) %}{% call(slot) each(SLOTS) %}SUM({{ alias|bare_identifier }}.e{{ slot }}) AS e{{ slot }}{% endcall %}{% endmacro %}
{% macro _unpivot_slots() -%}
{% call(slot) unpivot(SLOTS) %}t.block * {{ SLOTS|length }} + {{ slot + 1 }}{% endcall %} AS class_id, {% call(slot) unpivot(SLOTS) %}t.e{{ slot }}{% endcall %} AS evidence
{%- endmacro %}

{% macro derive_parameters(spec) -%}
{% set tables = spec.table_names %}
nb_terms AS {{ MATERIALIZED }} (
  SELECT DISTINCT m.feature_id, m.feature, m.type, m.kind, m.reason, m.alpha, m.importance FROM nb_model AS m WHERE m.sqlnb_table_format = {{ spec.table_format }}
),
nb_statistics AS {{ MATERIALIZED }} (
  SELECT m.feature_id, m.value, m.class, m.n, m.weight, m.mean, m.mean_rest, m.squares, m.nonzero, m.rounding FROM nb_model AS m WHERE m.n IS NOT NULL
),
{% call small_cte("nb_priors") %}
  SELECT CAST(ROW_NUMBER() OVER (
    ORDER BY CASE WHEN f.type IN ('integer', 'number') THEN {{ dialect.call("try_number", "p.class"|bare_identifier) }} END, p.class_id
  ) AS INT) AS class_id, p.class, p.n, p.prior, p.evidence
  FROM ({{ priors.select(spec, tables.statistics) }}) AS p JOIN nb_terms AS f ON f.feature_id = 0
{% endcall %},
nb_likelihoods AS {{ MATERIALIZED }} ({{ likelihoods.select(spec, tables.statistics, tables.priors, [spec.normalized_term]) }}),
nb_gaussians AS {{ MATERIALIZED }} ({{ gaussians.select(spec, tables.statistics, tables.priors) }})
{%- endmacro %}

{% macro bind_columns(spec) -%}
-- The source's column for each term, and whether it is read as a number or as text.
{% call small_cte("nb_bindings") %}
  SELECT f.*, c.position, c.name, c.source_type, f.kind IN ('gaussian', 'binned') AND c.source_type IN ('integer', 'number') AS reads_number
  FROM nb_terms AS f
  CROSS JOIN nb_settings AS s
  LEFT JOIN (
    SELECT c.*, {{ logical_type("c.sql_type"|bare_identifier, spec.type_patterns) }} AS source_type FROM nb_schema AS c
  ) AS c ON LOWER(c.name) = LOWER(f.feature)
  WHERE f.kind IS NOT NULL AND CASE WHEN f.feature_id = 0 THEN s.needs_labels ELSE COALESCE(f.importance, 1) > 0 END
{% endcall %}
{%- endmacro %}

{# Reads `nb_rows`, numbered by `nb_row`, and their cells as `nb_texts` and `nb_numbers`: `position`, and `value` or `x`. #}
{% macro score_rows(spec) -%}
{% set tables = spec.table_names %}
{% set values %}SELECT * FROM nb_distinct_values{% endset %}
{% set value = "v.value"|bare_identifier %}
nb_distinct_values AS {{ MATERIALIZED }} (
  SELECT b.position, b.feature_id, b.kind, b.type, v.value
  FROM (SELECT DISTINCT v.position, v.value FROM nb_texts AS v) AS v JOIN nb_bindings AS b ON b.position = v.position
),
-- The log likelihoods of each category and token, with a column per class of a block.
{% call small_cte("nb_lookups") %}
  SELECT l.feature_id, l.value, l.spelling, l.block, {{ _pivot("e", "evidence") }}
  FROM (
    {% for term in [spec.normalized_term, spec.exact_term] %}
    {% if not loop.first %}UNION ALL{% endif %}
    SELECT l.*, {{ BLOCK }} AS block FROM ({{ parameters.evidence(tables, spec, [term]) }}) AS l
    {% endfor %}
  ) AS l
  GROUP BY l.feature_id, l.value, l.spelling, l.block
{% endcall %},
-- A number in (lower_edge, upper_edge] adds a Gaussian's log density. For a bin, that is a constant.
{% call small_cte("nb_coefficients") %}
  SELECT b.position, l.lower_edge, l.upper_edge, l.low, l.high, l.block, {{ _pivot("baseline", "baseline") }},
    {{ _pivot("curvature", "curvature") }}, {{ _pivot("mean", "mean") }}
  FROM (
    SELECT l.feature_id, l.class_id, {{ BLOCK }} AS block, {{ -MAX_DOUBLE }} AS lower_edge, {{ MAX_DOUBLE }} AS upper_edge,
      l.low, l.high, l.baseline, l.curvature, l.mean
    FROM nb_gaussians AS l
    UNION ALL
    SELECT l.feature_id, l.class_id, {{ BLOCK }}, COALESCE(b.lower_edge, {{ -MAX_DOUBLE }}), b.edge, 0e0, 0e0, l.evidence, 0e0, 0e0
    FROM nb_likelihoods AS l
    JOIN (
      SELECT b.*, LAG(b.edge) OVER (PARTITION BY b.feature_id ORDER BY b.edge) AS lower_edge
      FROM (SELECT DISTINCT m.feature_id, m.value, COALESCE(m.edge, {{ MAX_DOUBLE }}) AS edge FROM nb_model AS m WHERE m.kind = 'binned') AS b
    ) AS b ON b.feature_id = l.feature_id AND b.value = l.value
  ) AS l
  JOIN nb_bindings AS b ON b.feature_id = l.feature_id
  GROUP BY b.position, l.lower_edge, l.upper_edge, l.low, l.high, l.block
{% endcall %},
nb_parsed_values AS {{ MATERIALIZED }} (
  SELECT v.position, v.value, {{ parsed(value) }} AS x FROM nb_distinct_values AS v WHERE v.kind IN ('gaussian', 'binned')
),
nb_value_terms AS {{ INLINED }} (
  SELECT v.position, v.value, v.token, l.block, {{ _slots("l") }}
  FROM (
    SELECT v.position, v.feature_id, v.value, CASE WHEN v.type = 'boolean' THEN LOWER(v.value) ELSE v.value END AS token,
      CASE WHEN v.type = 'text' THEN {{ match_key(value) }} WHEN v.type = 'boolean' THEN LOWER(v.value) ELSE v.value END AS lookup_key
    FROM nb_distinct_values AS v WHERE v.kind = 'categorical'
    UNION ALL
    SELECT d.*, d.token FROM ({{ select_tokens(spec, values, ["position", "feature_id", "value"]) }}) AS d
  ) AS v
  JOIN nb_lookups AS l ON l.feature_id = v.feature_id AND l.value = v.lookup_key
    AND {{ matches_spelling("l.spelling"|bare_identifier, "v.token"|bare_identifier) }}
  UNION ALL
  SELECT t.position, t.value, t.token, t.block, {{ _slots("t") }} FROM ({{ _select_number_terms("nb_parsed_values", "value") }}) AS t
),
{% call small_cte("nb_value_sums") %}
  SELECT t.position, t.value, t.block, {{ _sum_slots("t") }} FROM nb_value_terms AS t GROUP BY t.position, t.value, t.block
{% endcall %},
nb_number_terms AS {{ INLINED }} ({{ _select_number_terms("nb_numbers", "nb_row") }}),
{% call small_cte("nb_prior_blocks") %}
  SELECT l.block, {{ _pivot("e", "evidence") }} FROM (SELECT l.*, {{ BLOCK }} AS block FROM nb_priors AS l) AS l GROUP BY l.block
{% endcall %},
-- The log of prior times likelihood, per row and class.
nb_scores AS {{ MATERIALIZED }} (
  SELECT s.* FROM (
    SELECT t.nb_row, {{ _unpivot_slots() }}
    FROM (
      SELECT t.nb_row, t.block, {{ _sum_slots("t") }}
      FROM (
        SELECT r.nb_row, p.block, {{ _slots("p") }} FROM nb_rows AS r CROSS JOIN nb_prior_blocks AS p
        UNION ALL
        SELECT e.nb_row, v.block, {{ _slots("v") }} FROM nb_texts AS e JOIN nb_value_sums AS v ON v.position = e.position AND v.value = e.value
        UNION ALL
        SELECT t.nb_row, t.block, {{ _slots("t") }} FROM nb_number_terms AS t
      ) AS t
      GROUP BY t.nb_row, t.block
    ) AS t
  ) AS s
  WHERE s.evidence IS NOT NULL
),
nb_decisions AS {{ MATERIALIZED }} (
  SELECT s.nb_row, MIN(CASE WHEN s.evidence >= b.best - {{ TIE }} THEN s.class_id END) AS class_id, MAX(b.best) AS best,
    SUM({{ odds("s.evidence"|bare_identifier, "b.best"|bare_identifier) }}) AS total
  FROM nb_scores AS s JOIN (SELECT s.nb_row, MAX(s.evidence) AS best FROM nb_scores AS s GROUP BY s.nb_row) AS b ON b.nb_row = s.nb_row
  GROUP BY s.nb_row
),
nb_probabilities AS {{ INLINED }} (
  SELECT s.nb_row, s.class_id, d.class_id AS nb_class1, {{ odds("s.evidence"|bare_identifier, "d.best"|bare_identifier) }} / d.total AS probability
  FROM nb_scores AS s JOIN nb_decisions AS d ON d.nb_row = s.nb_row
),
{{ check_problems("nb_checks", _select_problems(spec)) }}
{%- endmacro %}

{# What the number `x` of each row of `numbers` adds, beside that row's column `key`. #}
{% macro _select_number_terms(numbers, key) -%}
{% set gaussian, input_x = distribution("gaussian"), "t.input_x"|bare_identifier %}
SELECT t.{{ key|bare_identifier }}, t.position, {{ dialect.call("exact", number_to_text(input_x, input_x)) }} AS token, t.block, {% call(slot) each(SLOTS) -%}
  {% macro its(name) %}t.{{ name|bare_identifier }}{{ slot }}{% endmacro -%}
  {{ gaussian.log_density("t.x"|bare_identifier, its("baseline"), its("curvature"), its("mean")) }} AS e{{ slot }}
{%- endcall %}

FROM (
  SELECT e.{{ key|bare_identifier }}, e.x AS input_x, {{ gaussian.clamp("e.x"|bare_identifier, "c.low"|bare_identifier, "c.high"|bare_identifier) }} AS x, c.*
  FROM {{ numbers|bare_identifier }} AS e JOIN nb_coefficients AS c ON c.position = e.position AND e.x > c.lower_edge AND e.x <= c.upper_edge
) AS t
{%- endmacro %}

{% macro _select_problems(spec) -%}
{{ select_format_problem(spec, "nb_model") }}
UNION ALL
SELECT 2, 'The source has ' || CASE WHEN COUNT(b.position) = 0 THEN 'no' ELSE 'more than one' END || ' column ''' || b.feature || ''', which the model needs.'
FROM nb_bindings AS b GROUP BY b.feature HAVING COUNT(b.position) <> 1
UNION ALL
SELECT 3, 'Column ''' || b.name || {{ ("' " ~ spec.number_message[0])|literal }} || v.value || {{ spec.number_message[1]|literal }}
FROM nb_parsed_values AS v JOIN nb_bindings AS b ON b.position = v.position
WHERE v.x IS NULL AND {{ is_not_missing_word("v.value"|bare_identifier) }}
UNION ALL
SELECT 3, 'Column ''' || b.name || ''' has another type than in training, and its value ''' || v.value || ''' matches none seen then. Cast it first.'
FROM nb_distinct_values AS v
JOIN nb_bindings AS b ON b.position = v.position
LEFT JOIN (SELECT DISTINCT s.feature_id, COALESCE(s.value, s.class) AS value FROM nb_statistics AS s) AS s
  ON s.feature_id = v.feature_id AND LOWER(s.value) = LOWER(v.value)
WHERE REPLACE(b.type, 'integer', 'number') <> REPLACE(b.source_type, 'integer', 'number') AND s.value IS NULL
  AND (b.kind IN ('target', 'categorical') OR 'list' IN (b.type, b.source_type))
{%- endmacro %}

{# Follows `score_rows`. `nb_contributions` sums to the scores, and `nb_reasons` has each row's terms by `reason_rank`. #}
{% macro explain_rows(spec) -%}
nb_contributions AS {{ INLINED }} (
  SELECT t.nb_row, t.class_id, COALESCE(b.feature_id, 0) AS feature_id, COALESCE(b.feature, '(prior)') AS feature, b.kind, t.value, t.evidence
  FROM (
    SELECT t.nb_row, t.position, t.value, {{ _unpivot_slots() }}
    FROM (
      SELECT r.nb_row, 0 AS position, CAST(NULL AS TEXT) AS value, p.block, {{ _slots("p") }} FROM nb_rows AS r CROSS JOIN nb_prior_blocks AS p
      UNION ALL
      SELECT e.nb_row, e.position, v.token, v.block, {{ _sum_slots("v") }}
      FROM nb_texts AS e JOIN nb_value_terms AS v ON v.position = e.position AND v.value = e.value
      GROUP BY e.nb_row, e.position, v.token, v.block
      UNION ALL
      SELECT t.nb_row, t.position, t.token, t.block, {{ _slots("t") }} FROM nb_number_terms AS t
    ) AS t
  ) AS t
  LEFT JOIN nb_bindings AS b ON b.position = t.position
  WHERE t.evidence IS NOT NULL
),
-- How far each term favours a row's first class over its second.
nb_reasons AS (
  SELECT t.nb_row, t.feature || CASE WHEN t.kind IN ('multinomial', 'characters') THEN ': ' ELSE ' = ' END || t.value AS reason,
    ROW_NUMBER() OVER (PARTITION BY t.nb_row ORDER BY FLOOR(t.margin * 1e9 + 5e-1) DESC, t.feature, t.value) AS reason_rank
  FROM (
    SELECT t.nb_row, t.feature, t.kind, t.value, SUM((3 - 2 * r.class_rank) * t.evidence) AS margin
    FROM nb_contributions AS t
    JOIN (
      SELECT s.nb_row, s.class_id, ROW_NUMBER() OVER (
        PARTITION BY s.nb_row ORDER BY CASE WHEN s.class_id = d.class_id THEN 0 ELSE 1 END, s.evidence DESC, s.class_id
      ) AS class_rank
      FROM nb_scores AS s JOIN nb_decisions AS d ON d.nb_row = s.nb_row
    ) AS r ON r.nb_row = t.nb_row AND r.class_id = t.class_id
    WHERE r.class_rank <= 2 AND t.feature_id > 0
    GROUP BY t.nb_row, t.feature, t.kind, t.value
    HAVING COUNT(*) = 2
  ) AS t
  WHERE t.margin > 1e-9
)
{%- endmacro %}

{# Follows `score_rows`, with `needs_labels` set. Ends in `nb_confusion`, and the one row of `nb_metrics`. #}
{% macro evaluate_rows(spec) -%}
{% set label_counts %}SELECT a.class, COUNT(*) AS n FROM nb_given_labels AS a GROUP BY a.class{% endset %}
{% set outcomes = "nb_outcomes"|bare_identifier %}
nb_given_labels AS {{ MATERIALIZED }} (
  SELECT e.nb_row, e.value AS class FROM nb_texts AS e JOIN nb_bindings AS b ON b.position = e.position WHERE b.feature_id = 0
),
nb_classes AS (SELECT p.class_id, p.class FROM nb_priors AS p),
nb_class_outcomes AS (
  SELECT l.canonical AS actual, s.nb_class1, 1e0 AS weight, 1 AS answered, s.class_id,
    CASE WHEN l.canonical = c.class THEN 1 ELSE 0 END AS hit, s.probability AS p
  FROM nb_probabilities AS s
  JOIN nb_classes AS c ON c.class_id = s.class_id
  JOIN nb_given_labels AS a ON a.nb_row = s.nb_row
  JOIN ({{ canonical_labels(label_counts, "nb_statistics"|bare_identifier, spec.target.name) }}) AS l ON l.class = a.class
  WHERE {{ is_label("l.canonical"|bare_identifier) }}
),
nb_outcomes AS {{ MATERIALIZED }} ({{ sum_outcomes(1, true, spec.least_probability) }}),
{% set problems %}SELECT 1 AS priority, 'No row has a label, so there is nothing to evaluate.' AS problem FROM nb_outcomes AS o, nb_checks AS k HAVING COUNT(k.is_valid) = 0{% endset %}
{{ check_problems("nb_label_checks", problems) }},
{{ metrics.summarize(outcomes, spec.least_probability) }}
{%- endmacro %}
