{# The DuckDB macros of sqlnb.sql. `steps` has the formatted CTEs of fit.sql and score.sql, by their macro's name. #}
{% from "common/conversions.sql" import number_to_text %}
{% from "export/macros.sql" import MAX_REASONS %}

{% macro _select_schema() -%}
nb_schema AS (
  SELECT row_number() OVER ()::INT AS position, column_name AS name, column_type AS sql_type FROM (DESCRIBE FROM nb_source)
)
{%- endmacro %}

{# The model table `name`, with NULL for any column that it lacks, so that another table gets a clear error. #}
{% macro _read_model(spec, name) -%}
FROM query_table({{ name|bare_identifier }}) UNION ALL BY NAME
  SELECT
{% for columns in spec.table_columns.items()|batch(6) %}
   {%+ for column, type in columns %} NULL::{{ type|type }} AS {{ column|bare_identifier }},{% endfor %}
{% endfor %}
    NULL AS label
  WHERE FALSE
{%- endmacro %}

{% macro _score(spec, steps, needs_labels) -%}
WITH nb_source AS NOT MATERIALIZED (FROM query_table(source)),
nb_model AS (
  {{ _read_model(spec, "model") }}
),
{{ _select_schema() }},
nb_settings AS (SELECT {{ needs_labels }} AS needs_labels),
{{ steps.derive_parameters }},
{{ steps.bind_columns }},
nb_rows AS MATERIALIZED (SELECT row_number() OVER () AS nb_row, * FROM nb_source),
nb_plan AS (SELECT list(name) FILTER (reads_number) AS numbers, list(name) FILTER (NOT reads_number) AS texts FROM nb_bindings),
{% for name, column, convert in [("texts", "value", "key"), ("numbers", "x", "number")] %}
{% set cell %}COLUMNS(t.* EXCLUDE (nb_row)){% endset %}
nb_{{ name|bare_identifier }} AS NOT MATERIALIZED (
  FROM (
    SELECT nb_row, generate_subscripts(cells, 1)::INT AS position, UNNEST(cells) AS {{ column|bare_identifier }}
    FROM (
      SELECT t.nb_row, [UNPACK(CASE WHEN list_contains(m.{{ name|bare_identifier }}, alias({{ cell }})) THEN _nb_{{ convert|bare_identifier }}({{ cell }}) END)] AS cells
      FROM nb_rows AS t, nb_plan AS m
    )
  ) WHERE {{ column|bare_identifier }} IS NOT NULL
),
{% endfor %}
{{ steps.score_rows }},
nb_labels AS (SELECT p.class_id, (SELECT label FROM nb_model WHERE feature_id = 0 AND class = p.class) AS label FROM nb_priors AS p)
{%- endmacro %}

{% macro select(spec, steps) -%}
{% set number %}TRY_CAST(x AS DOUBLE){% endset %}
{% set is_valid %}(SELECT is_valid FROM nb_checks){% endset %}
-- A value as the text under which it is counted. The items of a list are separated by the character 31.
CREATE OR REPLACE MACRO _nb_key(x) AS (CASE
  WHEN typeof(x) SIMILAR TO 'FLOAT|DOUBLE|DECIMAL.*\)' THEN {{ number_to_text(number, "x"|bare_identifier) }}
  WHEN typeof(x) LIKE '%]' THEN {% set items %}TRY_CAST(x AS TEXT[]){% endset %}{{ dialect.call("join_list", items) }}
  ELSE CAST(x AS TEXT) END COLLATE "binary");

-- A finite number, or NULL for any other value or type.
CREATE OR REPLACE MACRO _nb_number(x) AS
  CASE WHEN typeof(x) SIMILAR TO '\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*\)' AND isfinite({{ number }}) THEN {{ number }} END;

-- The aggregates of a column of numbers.
CREATE OR REPLACE MACRO _nb_summarize(x) AS
  {'n': count(x), 'mean': favg(x), 'variance': var_pop(x), 'zeros': count_if(x = 0), 'ones': count_if(x = 1)};

CREATE OR REPLACE MACRO nb_fit(source, target, features := NULL, exclude := [], kinds := NULL, alpha := 1, tune := false) AS TABLE
WITH nb_source AS NOT MATERIALIZED (FROM query_table(source)),
{{ _select_schema() }},
nb_settings AS (SELECT TRY_CAST(alpha AS DOUBLE) AS alpha, features IS NOT NULL AS has_features),
nb_options AS (
  SELECT 'target' AS option, target::TEXT AS name, NULL::TEXT AS kind
  {% for option in ["features", "exclude"] %}
  UNION ALL SELECT {{ option|literal }}, UNNEST(COALESCE(TRY_CAST({{ option|bare_identifier }} AS TEXT[]), [{{ option|bare_identifier }}::TEXT])), NULL WHERE {{ option|bare_identifier }} IS NOT NULL
  {% endfor %}
  UNION ALL SELECT 'kinds', e.key, e.value FROM (SELECT UNNEST(map_entries(kinds::MAP(TEXT, TEXT))) AS e)
),
{{ steps.choose_columns }},
-- The extra column keeps the query valid without the target, so that nb_checks can report that.
nb_target_last AS NOT MATERIALIZED (SELECT *, NULL::TEXT AS nb_no_target FROM nb_source),
nb_rows AS NOT MATERIALIZED (
  SELECT struct_extract_at(row(*COLUMNS(lambda c: lower(c) IN (lower(target), 'nb_no_target'))), 1) AS nb_label, * EXCLUDE (nb_no_target) FROM nb_target_last
),
{% set cell %}COLUMNS(t.* EXCLUDE (nb_label)){% endset %}
-- A key is slow to count by value. A sample of the values shows which large columns of integers are keys.
nb_keys AS (
  SELECT generate_subscripts(samples, 1) AS position, string_split(UNNEST(samples), ',') AS hashes
  FROM (
    SELECT [UNPACK(string_agg(CASE WHEN typeof({{ cell }}) SIMILAR TO '\w*INT(EGER)?'
      AND list_contains(m.names, alias({{ cell }})) AND hash({{ cell }}) % 61 = 0
      THEN hash({{ cell }})::TEXT END))] AS samples
    FROM nb_rows AS t, (SELECT list(feature) FILTER (is_counted AND requested_kind IS NULL) AS names FROM nb_columns) AS m
    WHERE _nb_key(t.nb_label) IS NOT NULL
  )
),
nb_plan AS (
  SELECT list(feature) FILTER (is_counted AND NOT is_key) AS counted, list(position) FILTER (is_counted AND NOT is_key) AS positions,
    list(feature) FILTER (feature_id > 0 AND (is_key OR NOT is_counted)) AS summed
  FROM (
    SELECT c.*, COALESCE(list_unique(k.hashes) >= GREATEST(1500, 0.95 * len(k.hashes)), FALSE) AS is_key
    FROM nb_columns AS c LEFT JOIN nb_keys AS k USING (position)
  )
),
nb_summaries AS MATERIALIZED (
  SELECT class, row_count, generate_subscripts(summaries, 1) AS position, UNNEST(summaries, max_depth := 2)
  FROM (
    SELECT _nb_key(t.nb_label) AS class, count(*) AS row_count, [UNPACK(_nb_summarize(
      CASE WHEN list_contains(m.summed, alias({{ cell }})) THEN _nb_number({{ cell }}) END
    ))] AS summaries
    FROM nb_rows AS t, nb_plan AS m
    GROUP BY 1
  )
),
{# A histogram per column would be faster, but DuckDB takes time quadratic in their number to plan them. #}
nb_counted_cells AS NOT MATERIALIZED (
  SELECT class, UNNEST(positions) AS position, UNNEST(list_select(keys, positions)) AS value
  FROM (
    SELECT _nb_key(t.nb_label) AS class, m.positions,
      [UNPACK(CASE WHEN list_contains(m.counted, alias({{ cell }})) THEN _nb_key({{ cell }}) END)] AS keys
    FROM nb_rows AS t, nb_plan AS m
  )
),
nb_groups AS MATERIALIZED (
  FROM (
    SELECT 0 AS position, class, NULL::TEXT AS value, row_count AS n, NULL::DOUBLE AS mean, NULL::DOUBLE AS squares, NULL::BIGINT AS nonzero
    FROM nb_summaries WHERE position = 1
    UNION ALL SELECT position, class, value, count(*), NULL, NULL, NULL FROM nb_counted_cells WHERE value IS NOT NULL GROUP BY ALL
    UNION ALL SELECT position, class, UNNEST(['0', '1']), UNNEST([zeros, ones])::BIGINT, NULL, NULL, NULL FROM nb_summaries WHERE n = zeros + ones
    UNION ALL SELECT position, class, NULL, n, mean, variance * n, (n - zeros)::BIGINT FROM nb_summaries WHERE n > zeros + ones
  ) WHERE n > 0
),
{{ steps.count_terms }},
nb_cells AS NOT MATERIALIZED (
  SELECT nb_row, class, generate_subscripts(numbers, 1) AS position, UNNEST(numbers) AS x, UNNEST(keys) AS value
  FROM (
    SELECT row_number() OVER () AS nb_row, _nb_key(t.nb_label) AS class, [UNPACK(_nb_number({{ cell }}))] AS numbers,
      [UNPACK(CASE WHEN list_contains(m.counted, alias({{ cell }})) THEN _nb_key({{ cell }}) END)] AS keys
    FROM nb_rows AS t, nb_plan AS m
  )
),
{{ steps.tune_terms }}
SELECT m.*, CASE WHEN m.feature_id = 0 THEN cast_to_type(m.class, (SELECT nb_label FROM nb_rows LIMIT 0)) END AS label
FROM query_table(CASE WHEN tune THEN 'nb_tuned_model' ELSE 'nb_untuned_model' END) AS m
WHERE {{ is_valid }}
ORDER BY m.feature_id, m.edge, m.value, m.class;

-- The other macros differ only in what they select.
CREATE OR REPLACE MACRO _nb_score(model, source, result, probabilities := false, reasons := 0) AS TABLE
{% set needs_labels %}result IN ('nb_evaluation', 'nb_label_pairs'){% endset %}
{{ _score(spec, steps, needs_labels) }},
{{ steps.explain_rows }},
{{ steps.evaluate_rows }},
{{ steps.measure_drift }},
nb_added_columns AS (
  SELECT d.nb_row, l.label AS prediction, 1 / d.total AS confidence, p.class_probabilities AS "probabilities",
{% for rank in range(1, MAX_REASONS + 1) %}
    w.ranked[{{ rank }}] AS reason_{{ rank }},
{% endfor %}
  FROM nb_decisions AS d
  JOIN nb_labels AS l USING (class_id)
  LEFT JOIN (
    SELECT s.nb_row, map(list(l.label ORDER BY class_id), list(s.probability ORDER BY class_id)) AS class_probabilities
    FROM nb_probabilities AS s JOIN nb_labels AS l USING (class_id) WHERE probabilities GROUP BY s.nb_row
  ) AS p USING (nb_row)
  LEFT JOIN (SELECT nb_row, list(reason ORDER BY reason_rank) AS ranked FROM nb_reasons WHERE reasons > 0 GROUP BY nb_row) AS w USING (nb_row)
),
nb_outputs AS (
  SELECT COLUMNS(lambda c: c IN ('nb_row', 'prediction', 'confidence') OR c = 'probabilities' AND probabilities
    OR COALESCE(TRY_CAST(replace(c, 'reason_', '') AS INT) <= reasons, FALSE))
  FROM nb_added_columns
),
nb_predictions AS (
  SELECT r.* EXCLUDE (nb_row), o.* EXCLUDE (nb_row)
  FROM nb_rows AS r JOIN nb_outputs AS o USING (nb_row)
  WHERE CASE WHEN reasons BETWEEN 0 AND {{ MAX_REASONS }} THEN TRUE ELSE error('reasons must be from 0 to {{ MAX_REASONS }}.') END AND (
    SELECT error('The source already has the column ' || MIN(name) || '. Rename or drop it.')
    FROM nb_schema WHERE lower(name) IN (SELECT column_name FROM (DESCRIBE FROM nb_outputs))
  ) IS NULL
  ORDER BY nb_row
),
nb_explanations AS (
  SELECT t.nb_row AS "row", l.label AS class, t.feature, t.value, t.evidence AS log_probability
  FROM nb_contributions AS t JOIN nb_labels AS l USING (class_id)
  ORDER BY t.nb_row, t.class_id, t.feature_id, t.value
),
nb_evaluation AS (FROM nb_metrics WHERE (SELECT is_valid FROM nb_label_checks)),
nb_label_pairs AS (SELECT actual, predicted, n::BIGINT AS "rows" FROM nb_confusion WHERE (SELECT is_valid FROM nb_label_checks) ORDER BY ALL),
nb_result AS (FROM query_table(result))
-- The first branch has no rows. It raises the checks' errors even where the result is empty.
FROM nb_checks AS k, (FROM nb_result LIMIT 0) AS r SELECT r.* WHERE NOT k.is_valid UNION ALL FROM nb_result;

CREATE OR REPLACE MACRO nb_predict(model, source, probabilities := false, reasons := 0) AS TABLE
FROM _nb_score(model, source, 'nb_predictions', probabilities := probabilities, reasons := reasons);

CREATE OR REPLACE MACRO nb_explain(model, source) AS TABLE FROM _nb_score(model, source, 'nb_explanations');

CREATE OR REPLACE MACRO nb_evaluate(model, source) AS TABLE FROM _nb_score(model, source, 'nb_evaluation');

CREATE OR REPLACE MACRO nb_confusion(model, source) AS TABLE FROM _nb_score(model, source, 'nb_label_pairs');

CREATE OR REPLACE MACRO nb_drift(model, source) AS TABLE FROM _nb_score(model, source, 'nb_drift_result');

CREATE OR REPLACE MACRO nb_inspect(model) AS TABLE
WITH nb_model AS (
  {{ _read_model(spec, "model") }}
),
{{ steps.derive_parameters }},
{{ steps.inspect_terms }}
FROM nb_importances WHERE {{ is_valid }} ORDER BY bits DESC NULLS LAST, feature;

CREATE OR REPLACE MACRO nb_merge(model, other) AS TABLE
WITH nb_first AS (
  {{ _read_model(spec, "model") }}
),
nb_second AS (
  {{ _read_model(spec, "other") }}
),
{{ steps.merge_models }}
SELECT m.*, CASE WHEN m.feature_id = 0 THEN cast_to_type(m.class, (SELECT label FROM nb_first LIMIT 0)) END AS label
FROM nb_merged_model AS m
WHERE {{ is_valid }}
ORDER BY m.feature_id, m.value, m.class;
{%- endmacro %}
