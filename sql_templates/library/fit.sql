{# Training, where the terms are rows. See common.sql. #}
{% from "common/conversions.sql" import finite, is_label, is_not_missing_word, parsed %}
{% from "library/common.sql" import MATERIALIZED, check_problems, logical_type, select_model, select_tokens, small_cte %}
{% from "sources/labels.sql" import canonical_labels %}
{% from "training/moments.sql" import EPSILON, has_overflow, null_moments %}
{% from "training/bins.sql" import select_edges %}
{% from "training/problems.sql" import of_target %}
{% import "training/combine.sql" as combine %}
{% import "training/default_kinds.sql" as default_kinds %}
{% import "training/profile.sql" as profile %}
{% import "training/weights.sql" as tuning %}

{% set MAX_DOUBLE = 1.7976931348623157e308 %}

{# Reads `nb_options`, with a row of `option`, `name` and `kind` for each column that an argument names. #}
{% macro choose_columns(spec) -%}
{% macro is_named(option) %}LOWER(c.name) IN (SELECT LOWER(o.name) FROM nb_options AS o WHERE o.option = {{ option|literal }}){% endmacro %}
{% set columns %}
  SELECT c.position, CASE WHEN {{ is_named("target") }} THEN 0 ELSE c.position END AS feature_id, c.name AS feature,
    {{ logical_type("c.sql_type"|bare_identifier, spec.type_patterns) }} AS type, c.sql_type LIKE 'ENUM(%' AS is_enum,
    LOWER(c.sql_type) = 'interval' AS is_interval,
    LOWER(k.kind) AS requested_kind, s.has_features AS is_requested
  FROM nb_schema AS c
  CROSS JOIN nb_settings AS s
  LEFT JOIN nb_options AS k ON k.option = 'kinds' AND LOWER(k.name) = LOWER(c.name)
  WHERE {{ is_named("target") }} OR (NOT s.has_features OR {{ is_named("features") }}) AND NOT {{ is_named("exclude") }}
{% endset %}
-- The target, as feature 0, and the candidate features. A column of numbers is counted by value only if it may be a code.
{% call small_cte("nb_columns") %}
  SELECT p.*, CASE
    WHEN p.feature_id = 0 OR p.type = 'other' THEN FALSE
    WHEN p.type IN ('date', 'time') THEN p.is_requested OR p.requested_kind IS NOT NULL
    WHEN NOT {{ default_kinds.IS_NUMBER }} THEN TRUE
    ELSE COALESCE(p.requested_kind = 'categorical', {{ default_kinds.IS_SPECIAL_NAME }} OR p.is_date_name) END AS is_counted
  FROM ({{ default_kinds.select_name_flags(columns) }}) AS p
{% endcall %}
{%- endmacro %}

{# Reads `nb_groups`, with a row of `n` per `position`, `class` and `value`, and under position 0 the classes alone.
   The numbers of a column that is not counted have a `mean`, `squares` and `nonzero` in place of a value, unless all are 0 or 1. #}
{% macro count_terms(spec) -%}
{% set label_counts %}SELECT g.class, g.n FROM nb_groups AS g WHERE g.position = 0{% endset %}
{% set profiled_values %}
  SELECT g.feature_id AS id, g.value, CAST(SUM(g.n) AS BIGINT) AS n,
    {# Uncounted numbers stand as one whole number other than 0 and 1. #}
    CASE WHEN g.value IS NULL THEN CASE WHEN FLOOR(MIN(g.mean)) IN (0, 1) THEN 2e0 ELSE FLOOR(MIN(g.mean)) END END AS amount
  FROM nb_labelled AS g GROUP BY g.feature_id, g.value
{% endset %}
{% set profiles %}
  SELECT c.*, p.non_null_count, p.singleton_count, p.number_count, p.fraction_count, p.flag_count, p.decimal_count, p.marker_count,
    p.phrase_count, p.unspaced_count, p.email_count, p.date_count, p.minimum, p.maximum,
    CASE WHEN c.feature_id IN (SELECT g.feature_id FROM nb_labelled AS g WHERE g.value IS NULL) THEN p.non_null_count
      ELSE p.distinct_count END AS distinct_count
  FROM nb_columns AS c LEFT JOIN ({{ profile.summarize(profiled_values, true) }}) AS p ON p.id = c.feature_id
{% endset %}
{% set documents %}SELECT g.feature_id, g.class, g.n, g.value, k.kind, k.type FROM nb_labelled AS g JOIN nb_kinds AS k ON k.feature_id = g.feature_id{% endset %}
{% set tokens, screened = "nb_tokens"|bare_identifier, [spec.select_terms("nb_kinds", "f.is_screened")] %}
{% set number %}COALESCE(g.mean, {{ finite(parsed("g.value"|bare_identifier)) }}){% endset %}
-- Labels that differ only in padding or Unicode form are one class.
{% call small_cte("nb_labels") %}
  SELECT l.* FROM ({{ canonical_labels(label_counts, none, spec.target.name) }}) AS l WHERE {{ is_label("l.canonical"|bare_identifier) }}
{% endcall %},
nb_labelled AS {{ MATERIALIZED }} (
  SELECT COALESCE(c.feature_id, 0) AS feature_id, l.canonical AS class, g.value, g.n, g.mean, g.squares, g.nonzero
  FROM nb_groups AS g JOIN nb_labels AS l ON l.class = g.class LEFT JOIN nb_columns AS c ON c.position = g.position
  WHERE g.position = 0 OR c.feature_id > 0
),
-- Each column's kind, from its name, its type and its values.
nb_kinds AS {{ MATERIALIZED }} (
  SELECT k.feature_id, k.position, k.feature, k.type, k.requested_kind,
    k.is_interval OR k.is_requested AND NOT k.is_enum
      AND (k.type IN ('date', 'time') OR k.date_count > 0 AND k.date_count = k.non_null_count - k.marker_count) AS needs_date_kind,
    CASE WHEN k.feature_id = 0 THEN 'target' WHEN k.requested_kind IS NOT NULL THEN k.requested_kind
      WHEN k.is_enum AND k.non_null_count > 0 THEN 'categorical' ELSE k.kind END AS kind,
    CASE WHEN k.feature_id = 0 THEN 'the target' WHEN k.requested_kind IS NOT NULL THEN 'as asked'
      WHEN k.is_enum AND k.non_null_count > 0 THEN 'an enum' ELSE k.reason END AS reason,
    k.feature_id > 0 AND k.kind IN ('multinomial', 'characters') AND NOT (k.is_requested OR k.is_enum) AND k.requested_kind IS NULL AS is_screened
  FROM ({{ default_kinds.select_kinds(profiles) }}) AS k
),
nb_tokens AS {{ MATERIALIZED }} (
  SELECT d.feature_id, d.class, d.token AS value, CAST(SUM(d.n) AS BIGINT) AS n
  FROM ({{ select_tokens(spec, documents, ["feature_id", "class", "n"]) }}) AS d
  GROUP BY d.feature_id, d.class, d.token
),
-- Text whose tokens cannot generalize is left out.
{% call small_cte("nb_terms") %}
  SELECT k.feature_id, k.position, k.feature, k.type, CASE WHEN x.exclusion IS NULL THEN k.kind END AS kind,
    COALESCE(x.exclusion, k.reason) AS reason, s.alpha, CAST(NULL AS DOUBLE) AS importance
  FROM nb_kinds AS k
  CROSS JOIN nb_settings AS s
  LEFT JOIN (
    SELECT p.feature_id, {{ default_kinds.token_exclusion() }} AS exclusion
    FROM (
      SELECT k.*, t.non_null_count, t.fraction_count, t.singleton_count, z.z_score, r.row_count
      FROM nb_kinds AS k
      LEFT JOIN (SELECT g.feature_id, SUM(g.n) AS row_count FROM nb_labelled AS g GROUP BY g.feature_id) AS r ON r.feature_id = k.feature_id
      LEFT JOIN ({{ profile.summarize(profile.count_statistics(tokens, screened), false) }}) AS t ON t.id = k.feature_id
      LEFT JOIN ({{ profile.measure_association(tokens, screened) }}) AS z ON z.feature_id = k.feature_id
      WHERE k.is_screened AND r.row_count > 0
    ) AS p
  ) AS x ON x.feature_id = k.feature_id
{% endcall %},
nb_pieces AS (
  SELECT g.feature_id, g.value, g.class, g.n, CAST(g.n AS DOUBLE) AS weight, {{ null_moments() }}, 0e0 AS rounding
  FROM (
    SELECT g.feature_id, CASE WHEN f.kind = 'categorical' THEN g.value END AS value, g.class, g.n
    FROM nb_labelled AS g JOIN nb_terms AS f ON f.feature_id = g.feature_id WHERE f.kind <> 'gaussian'
    UNION ALL
    SELECT t.feature_id, t.value, t.class, t.n FROM nb_tokens AS t JOIN nb_terms AS f ON f.feature_id = t.feature_id WHERE f.kind IS NOT NULL
  ) AS g
  UNION ALL
  SELECT g.feature_id, NULL, g.class, g.n, g.n, g.x, 0e0, g.squares, COALESCE(g.nonzero, CASE WHEN g.x = 0 THEN 0 ELSE g.n END),
    {{ EPSILON }} * (4 + g.n / 4e0) * g.squares
  FROM (
    SELECT g.feature_id, g.class, g.n, g.nonzero, {{ number }} AS x, COALESCE(g.squares, 0e0) AS squares
    FROM nb_labelled AS g JOIN nb_terms AS f ON f.feature_id = g.feature_id WHERE f.kind = 'gaussian'
  ) AS g
  WHERE g.x IS NOT NULL
),
nb_statistics AS {{ MATERIALIZED }} ({{ combine.select(spec, [(1, "nb_pieces"|bare_identifier)]) }}),
{{ check_problems("nb_checks", _select_problems(spec)) }},
nb_untuned_model AS ({{ select_model(spec, "nb_terms"|bare_identifier, "nb_statistics"|bare_identifier) }})
{%- endmacro %}

{% macro _select_problems(spec) -%}
{% set statistics, value = "nb_statistics"|bare_identifier, "g.value"|bare_identifier %}
SELECT 1 AS priority, 'The source has no column ''' || o.name || ''', which ' || o.option || ' names.' AS problem
FROM nb_options AS o WHERE LOWER(o.name) NOT IN (SELECT LOWER(c.name) FROM nb_schema AS c)
UNION ALL
SELECT 1, CASE WHEN s.alpha > 0 AND {{ dialect.call("is_finite", "s.alpha"|bare_identifier) }} THEN 'none' ELSE 'alpha must be a number above 0.' END
FROM nb_settings AS s
UNION ALL
SELECT 1, 'The source has the column ' || c.name || ', a name that sqlnb uses. Rename it.'
FROM nb_schema AS c WHERE LOWER(c.name) IN ('nb_row', 'nb_label', 'nb_no_target')
UNION ALL
SELECT 2, 'target must be the name of one column.' FROM nb_columns AS c HAVING COUNT(CASE WHEN c.feature_id = 0 THEN 1 END) <> 1
UNION ALL
SELECT 2, o.option || ' names ''' || o.name || ''', which is the target or is not among the features.'
FROM nb_options AS o LEFT JOIN nb_columns AS c ON LOWER(c.feature) = LOWER(o.name)
WHERE o.option = 'kinds' AND c.feature_id IS NULL OR o.option IN ('kinds', 'features') AND c.feature_id = 0
UNION ALL
SELECT 3, CASE
  WHEN k.feature_id = 0 AND k.type IN ('list', 'other') THEN 'The target ''' || k.feature || ''' has a type that cannot be a class. Cast it to text.'
  WHEN k.requested_kind NOT IN ('categorical', 'gaussian', 'multinomial')
    THEN 'There is no kind ''' || k.requested_kind || ''' in SQL. Use categorical, gaussian or multinomial.'
  WHEN k.type = 'other' AND k.requested_kind IS NOT NULL OR k.type = 'list' AND k.requested_kind <> 'multinomial'
    OR k.type IN ('date', 'time') AND k.requested_kind = 'gaussian' OR k.type NOT IN ('text', 'list') AND k.requested_kind = 'multinomial'
    THEN 'Column ''' || k.feature || ''' has a type that cannot be ' || k.requested_kind || '. Cast it, or exclude it.'
  WHEN k.feature_id > 0 AND k.requested_kind IS NULL AND k.needs_date_kind
    THEN 'Column ''' || k.feature || ''' holds dates or intervals, which only sqlnb.fit models. Derive a number from it, or exclude it.'
  END
FROM nb_kinds AS k
{% for variant in spec.target_variants %}
UNION ALL
SELECT 4, REPLACE(p.problem, {{ spec.target.name|literal }}, f.feature)
FROM ({{ of_target(statistics, variant, spec.max_classes) }}) AS p
JOIN nb_terms AS f ON f.feature_id = 0 AND {% if variant.target.type == "text" %}NOT {% endif %}f.type IN ('integer', 'number')
{% endfor %}
UNION ALL
SELECT 4, REPLACE(REPLACE(l.problem, ', or keep both by listing the column in exact= (--exact)', ''), {{ spec.target.name|literal }}, f.feature)
FROM nb_labels AS l JOIN nb_terms AS f ON f.feature_id = 0
UNION ALL
SELECT 5, 'Column ''' || f.feature || {{ ("' " ~ spec.number_message[0])|literal }} || g.value || {{ spec.number_message[1]|literal }}
FROM nb_labelled AS g JOIN nb_terms AS f ON f.feature_id = g.feature_id
WHERE f.kind = 'gaussian' AND {{ parsed(value) }} IS NULL AND {{ is_not_missing_word(value) }}
UNION ALL
SELECT 5, 'Column ''' || f.feature || ''' has numbers too large to square. Rescale it.'
FROM nb_statistics AS s JOIN nb_terms AS f ON f.feature_id = s.feature_id WHERE {{ has_overflow() }}
UNION ALL
SELECT 6, 'No column can be a feature: each is empty, a key or a date. Name one in features or kinds.'
FROM nb_statistics AS s HAVING COUNT(CASE WHEN s.feature_id > 0 THEN 1 END) = 0
{%- endmacro %}

{# Reads `nb_cells`, with a row of `nb_row`, `class`, `position`, and `x` for a number or else `value`. #}
{% macro tune_terms(spec) -%}
{% set statistics, margins = "nb_tuned_statistics"|bare_identifier, "nb_margins"|bare_identifier %}
{% set numbers %}SELECT c.feature_id, {{ tuning.MAX_BINS }} AS bins, c.x, 1e0 AS weight FROM nb_term_cells AS c WHERE c.kind = 'gaussian'{% endset %}
{% set sampled_cells %}SELECT c.* FROM nb_sample AS c{% endset %}
{% set rows %}SELECT c.nb_row, c.class, 1e0 AS weight FROM nb_sample AS c WHERE c.feature_id = 0{% endset %}
{% set events %}
  SELECT c.nb_row, c.feature_id, c.value FROM nb_sample AS c WHERE c.kind = 'categorical'
  UNION ALL
  SELECT c.nb_row, c.feature_id, b.value FROM nb_sample AS c JOIN nb_bins AS b ON {{ is_in_bin() }}
  UNION ALL
  SELECT * FROM ({{ select_tokens(spec, sampled_cells, ["nb_row", "feature_id"]) }}) AS d
{% endset %}
{% set settings %}SELECT * FROM nb_tuned_settings{% endset %}
nb_term_cells AS {{ dialect.get_cte_hint(true) }} (
  SELECT c.nb_row, l.canonical AS class, f.feature_id, f.kind, f.type, COALESCE(c.value, CASE c.x WHEN 0 THEN '0' WHEN 1 THEN '1' END) AS value,
    CASE WHEN f.kind = 'gaussian' THEN COALESCE(c.x, {{ finite(parsed("c.value"|bare_identifier)) }}) END AS x
  FROM nb_cells AS c JOIN nb_labels AS l ON l.class = c.class JOIN nb_terms AS f ON f.position = c.position
  WHERE f.kind IS NOT NULL
),
-- Numbers are cut at their quantiles.
nb_edges AS {{ MATERIALIZED }} ({{ select_edges(numbers, true) }}),
{% call small_cte("nb_bins") %}
  SELECT b.feature_id, 'bin ' || CAST(b.bin AS TEXT) AS value, b.edge AS high, LAG(b.edge) OVER (PARTITION BY b.feature_id ORDER BY b.bin) AS low
  FROM (
    SELECT e.feature_id, e.bin, e.edge FROM nb_edges AS e
    UNION ALL
    SELECT f.feature_id, {{ tuning.MAX_BINS }}, NULL FROM nb_terms AS f WHERE f.kind = 'gaussian'
  ) AS b
{% endcall %},
{{ statistics }} AS {{ MATERIALIZED }} (
  SELECT s.* FROM nb_statistics AS s WHERE s.mean IS NULL
  UNION ALL
  SELECT c.feature_id, b.value, c.class, COUNT(*), COUNT(*), {{ null_moments() }}, 0e0
  FROM nb_term_cells AS c JOIN nb_bins AS b ON {{ is_in_bin() }}
  GROUP BY c.feature_id, b.value, c.class
),
nb_tuned_settings AS (
  SELECT f.feature_id, CASE WHEN f.kind IN ('categorical', 'gaussian') THEN {{ tuning.PRIOR_ROWS }} ELSE {{ tuning.TOKEN_ALPHA }} END AS alpha,
    CASE WHEN f.kind IN ('categorical', 'gaussian') THEN 1 ELSE 0 END AS by_share
  FROM nb_terms AS f WHERE f.feature_id > 0 AND f.kind IS NOT NULL
),
nb_sample AS {{ MATERIALIZED }} (
  SELECT c.* FROM nb_term_cells AS c CROSS JOIN ({{ tuning.select_share(statistics) }}) AS m WHERE {{ tuning.is_sampled("c.nb_row"|bare_identifier) }}
),
-- How far each term favours each wrong class of a sampled row, had that row not been counted.
{{ margins }} AS {{ MATERIALIZED }} ({{ tuning.select_margins(rows, events, statistics, settings) }}),
{% for round in range(1, tuning.ROUND_COUNT + 1) %}
{% if loop.first %}-- Each round of the terms' weights lowers the sample's log loss.{% endif %}
nb_weights_{{ round }} AS {{ MATERIALIZED }} (
  {{ tuning.select_weights(margins, settings, ("nb_weights_%d"|format(round - 1))|bare_identifier if round > 1 else none) }}
),
{% endfor %}
nb_tuned_terms AS (
  SELECT f.feature_id, f.feature, f.type, CASE WHEN f.kind = 'gaussian' THEN 'binned' ELSE f.kind END AS kind, f.reason,
    COALESCE(s.alpha, f.alpha) AS alpha, w.importance
  FROM nb_terms AS f
  LEFT JOIN nb_tuned_settings AS s ON s.feature_id = f.feature_id
  LEFT JOIN nb_weights_{{ tuning.ROUND_COUNT }} AS w ON w.feature_id = f.feature_id
),
nb_tuned_model AS ({{ select_model(spec, "nb_tuned_terms"|bare_identifier, statistics, "nb_bins"|bare_identifier) }})
{%- endmacro %}

{# Whether the number `c.x` is in the bin `b`. A NULL bound is open. #}
{% macro is_in_bin() -%}
b.feature_id = c.feature_id AND c.x > COALESCE(b.low, {{ -MAX_DOUBLE }}) AND c.x <= COALESCE(b.high, {{ MAX_DOUBLE }})
{%- endmacro %}
