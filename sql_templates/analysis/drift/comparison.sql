{# The population stability index of each feature: see docs/drift.md. It is the Jeffreys divergence of the new rows from
   the training rows, less what sampling error explains. A column with `training` in its name is of the training rows.

   It reads the CTEs `nb_references` and `nb_training_counts` of training.sql, and `nb_observed` of observed.sql. Each
   stage is read once, since some engines run a CTE, and so read the source, at each use. #}
{% from "common/conversions.sql" import number_to_text %}
{% from "common/normalization.sql" import match_key %}
{% from "common/query_macros.sql" import each, optimization_fence %}
{% from "analysis/drift/observed.sql" import CLIP, SUMS %}
{% from "analysis/drift/training.sql" import PRESENT, ROWS, UNSEEN, VALUE %}

{% set MIN_SHARE, MAX_NUMBER_PSI = 1e-4, 20.0 %}
{% set TOKENS_PER_ROW = 4 %}  {# The tokens of a document are correlated, so they count as at most this many draws. #}
{% set Z = 3.7 %}  {# standard errors, which chance exceeds about once in 10,000 #}
{# An error this small cannot take the index to 0.1, so a large sample is not corrected at all. #}
{% set TOLERATED_PSI, TOLERATED_DEVIATIONS = 0.05, 0.15 %}
{# As in the report, a rare value of a feature with many values may identify a person. #}
{% set MAX_UNMASKED_VOCABULARY, MIN_VALUE_COUNT = 20, 5 %}
{% set per_reference %}OVER (PARTITION BY v.reference_id){% endset %}

{% macro _carry_columns() -%}
{% for name in SUMS|map("bare_identifier") %}SUM(v.{{ name }}) AS {{ name }}, {% endfor %}
{% call(name) each(["present_weight", "present_n", "training_present_n", "sampling_variance"]|map("bare_identifier")|list) %}MAX(v.{{ name }}) AS {{ name }}{% endcall %}
{%- endmacro %}
{% macro _total(column, type) %}COALESCE(SUM(CASE WHEN v.cell_type = {{ type }} THEN v.{{ column|bare_identifier }} END) {{ per_reference }}, 0e0){% endmacro %}
{% macro _ratio(one, other) %}GREATEST({{ one|bare_identifier }} / {{ other|bare_identifier }}, {{ other|bare_identifier }} / {{ one|bare_identifier }}){% endmacro %}

{# A row per reference and value, with its counts in both samples. Spellings with one key are one value. #}
{% macro _select_pairs(has_normalized) -%}
SELECT v.reference_id, v.lookup_key, MAX(v.position) AS position, MIN(CASE WHEN v.training_n > 0 THEN v.value END) AS value,
  CASE WHEN v.cell_type = {{ VALUE }} AND SUM(v.training_n) = 0 AND MAX(v.is_bin) = 0 THEN {{ UNSEEN }} ELSE v.cell_type END AS cell_type,
  CASE WHEN v.cell_type = {{ VALUE }} AND SUM(v.training_n) = 1 AND MAX(v.is_bin) = 0 THEN 1 ELSE 0 END AS is_singleton,
  {% call(name) each(["training_n", "training_weight", "n", "weight"] + SUMS) %}SUM(v.{{ name|bare_identifier }}) AS {{ name|bare_identifier }}{% endcall %}

FROM (
  SELECT v.*, CASE WHEN r.shape = 'bin' THEN 1 ELSE 0 END AS is_bin,
    {% if has_normalized %}CASE WHEN r.is_normalized = 1 THEN {{ match_key("v.value"|bare_identifier) }} ELSE v.value END{% else %}v.value{% endif %} AS lookup_key
  FROM (
    SELECT c.reference_id, c.cell_type, c.value, c.position, c.n AS training_n, c.weight AS training_weight, 0e0 AS n, 0e0 AS weight,
      {% call(name) each(SUMS) %}0e0 AS {{ name|bare_identifier }}{% endcall %}

    FROM nb_training_counts AS c
    UNION ALL
    SELECT r.reference_id, CASE WHEN o.feature_id = 0 THEN {{ ROWS }} WHEN o.value IS NULL THEN {{ PRESENT }} ELSE {{ VALUE }} END, o.value, 0, 0e0, 0e0,
      {% call(name) each(["n", "weight"] + SUMS) %}COALESCE(o.{{ name|bare_identifier }}, 0e0){% endcall %}

    FROM nb_observed AS o
    JOIN (SELECT r.reference_id, r.feature_id FROM nb_references AS r UNION ALL SELECT r.reference_id, 0 FROM nb_references AS r) AS r ON r.feature_id = o.feature_id
  ) AS v
  JOIN nb_references AS r ON r.reference_id = v.reference_id
  {{ optimization_fence() }}
) AS v
WHERE v.cell_type <> {{ VALUE }} OR v.lookup_key IS NOT NULL AND v.value <> '(missing)'
GROUP BY v.reference_id, v.cell_type, v.lookup_key
{%- endmacro %}

{# Adds each pair's `share` of all rows. A term without a count of its non-null rows has one value in each of them. #}
{% macro _select_shares() -%}
{% set samples = ["training_", ""] %}
SELECT v.*, {% for sample in samples %}
  {% macro its(name) %}v.{{ (sample ~ name)|bare_identifier }}{% endmacro %}
  COALESCE(CASE WHEN v.cell_type = {{ ROWS }} THEN {{ its("row_weight") }} - {{ its("present_weight") }}
    WHEN v.cell_type = {{ PRESENT }} THEN CASE WHEN v.training_value_n + v.value_n = 0 THEN {{ its("weight") }} END
    ELSE {{ its("weight") }} * {{ its("present_weight") }} / NULLIF({{ its("value_weight") }}, 0) END / NULLIF({{ its("row_weight") }}, 0), 0e0) AS {{ (sample ~ "share")|bare_identifier }},
  {% endfor %}
  {% for sample in samples %}
  {% macro its(name) %}v.{{ (sample ~ name)|bare_identifier }}{% endmacro %}
  1 / NULLIF({{ its("row_n") }} * GREATEST(1, LEAST({{ its("value_n") }} / GREATEST({{ its("present_n") }}, 1), {{ TOKENS_PER_ROW }})), 0){% if loop.first %} + {% endif %}
  {% endfor %} AS sampling_variance
FROM (
  SELECT v.*
    {%- for sample, name in samples|product(["n", "weight"]) %}
    {% set column, value_total = sample ~ name, (sample ~ "value_" ~ name)|bare_identifier %}
    {% set sum_of_values %}SUM(CASE WHEN v.cell_type IN ({{ UNSEEN }}, {{ VALUE }}) THEN v.{{ column|bare_identifier }} END) {{ per_reference }}{% endset %},
    {{ _total(column, ROWS) }} AS {{ (sample ~ "row_" ~ name)|bare_identifier }}, {{ sum_of_values }} AS {{ value_total }},
    COALESCE(NULLIF({{ _total(column, PRESENT) }}, 0), {{ sum_of_values }}) AS {{ (sample ~ "present_" ~ name)|bare_identifier }}
    {%- endfor %},
    COUNT(v.value) {{ per_reference }} AS vocabulary
  FROM nb_drift_pairs AS v
  {{ optimization_fence() }}
) AS v
{{ optimization_fence() }}
{%- endmacro %}

{# A row per cell of the index. Values too rare to estimate share a cell with their neighbours in sorted order.
   As many new values are to be expected as training saw just once (Good-Turing), so up to that share moves to them. #}
{% macro _select_cells() -%}
{% set is_own_cell %}v.cell_type = {{ VALUE }} AND (v.vocabulary <= v.group_count OR GREATEST(v.share, v.training_share) * v.group_count >= 1 + 1e-9){% endset %}
SELECT v.reference_id, v.cell_type, v.group_index, SUM(v.share) AS share, SUM(v.training_share) AS training_share,
  SUM(v.training_share * (1 - v.is_singleton * v.moved_share / GREATEST(v.singleton_share, 1e-100)))
    + CASE WHEN v.cell_type = {{ UNSEEN }} THEN MAX(v.moved_share) ELSE 0e0 END AS expected_share,
  MAX(v.singleton_share) AS singleton_share, MIN(v.position) AS position, MIN(v.lookup_key) AS lookup_key,
  CASE WHEN COUNT(*) = 1 AND (MIN(v.vocabulary) <= {{ MAX_UNMASKED_VOCABULARY }} OR MIN(v.training_n) >= {{ MIN_VALUE_COUNT }}) THEN MIN(v.value) END AS value,
  {{ _carry_columns() }}
FROM (
  SELECT v.*, CASE WHEN {{ is_own_cell }} THEN v.lookup_key END AS own_key,
    CASE WHEN v.cell_type = {{ VALUE }} THEN FLOOR(v.running_share * v.group_count + 1e-7) ELSE 0e0 END AS group_index,
    LEAST(v.singleton_share, GREATEST(v.unseen_rise, 0)) AS moved_share
  FROM (
    SELECT v.*, LEAST(COALESCE(SQRT(2 / v.sampling_variance), 1), 100) AS group_count,
      SUM(v.is_singleton * v.training_share) {{ per_reference }} AS singleton_share,
      SUM(CASE WHEN v.cell_type = {{ UNSEEN }} THEN v.share - v.training_share END) {{ per_reference }} AS unseen_rise,
      SUM(v.training_share) OVER (
        PARTITION BY v.reference_id ORDER BY v.cell_type DESC, v.position, v.lookup_key ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
      ) - v.training_share AS running_share
    FROM nb_drift_shares AS v
  ) AS v
) AS v
GROUP BY v.reference_id, v.cell_type, v.group_index, v.own_key
{%- endmacro %}

{# A row per reference: the index of its cells, less the upper limit of its chi-squared distribution under no drift. #}
{% macro _select_cell_indexes() -%}
{% set min_share %}GREATEST(v.sampling_variance / 2, {{ MIN_SHARE }}){% endset %}
{% set degrees %}GREATEST(SUM(CASE WHEN v.share + v.training_share > 1e-9 THEN 1 ELSE 0 END) - 1, 1){% endset %}
SELECT v.reference_id, GREATEST(0, SUM((v.p - v.q) * LN(v.p / v.q))
    - GREATEST(0, ({{ degrees }} + {{ Z }} * SQRT(2 * {{ degrees }}) + 8.5e0) * MAX(v.sampling_variance) - {{ TOLERATED_PSI }})) AS cell_psi,
  {% for sample in ["", "training_"] %}
  MAX(CASE WHEN v.cell_type = {{ ROWS }} THEN GREATEST(v.{{ (sample ~ "share")|bare_identifier }}, 0) END) AS {{ (sample ~ "null_rate")|bare_identifier }},
  {% endfor %}
  MAX(CASE WHEN v.cell_type = {{ UNSEEN }} THEN v.share END) AS unseen_rate,
  MAX(CASE WHEN v.cell_type = {{ UNSEEN }} THEN v.training_share + v.singleton_share END) AS training_unseen_rate,
  {% for name in ["cell_type", "value", "share", "expected_share"] %}
  MAX(CASE WHEN v.shift_rank = 1 THEN v.{{ name|bare_identifier }} END) AS {{ name|bare_identifier }},
  {% endfor %}
  {{ _carry_columns() }}
FROM (
  SELECT v.*, GREATEST(v.share, {{ min_share }}) AS p, GREATEST(v.expected_share, {{ min_share }}) AS q,
    ROW_NUMBER() OVER (
      PARTITION BY v.reference_id
      ORDER BY FLOOR(1e9 * ABS(v.share - v.expected_share) + 5e-1) DESC, v.cell_type, CASE WHEN v.share > v.expected_share THEN 0 ELSE 1 END, v.position, v.lookup_key
    ) AS shift_rank
  FROM nb_drift_cells AS v
) AS v
GROUP BY v.reference_id
{%- endmacro %}

{# Adds the divergence of two normal distributions, with each difference at its confidence limit nearest to no drift.
   The limits hold for a skewed number too:
   - A rise in variance is taken from clipped values, whose error is bounded.
   - A fall may only mean that the sample missed a few outliers. It counts against the class of least variance, as far
     as the sample's kurtosis allows, and only if the mean is the same, or is near 0 in both as after a change of unit.
   - A column that has become constant at its mean, as after imputation, counts unless that is near 0, as a sparse one's is.
   - Once the mean has certainly moved, either counts as far as a change of unit would explain both. #}
{% macro _select_number_indexes() -%}
{% macro excess(error, deviation=1) %}GREATEST(0, {{ error }} - {{ TOLERATED_DEVIATIONS }} * {{ deviation }}){% endmacro %}
{% set mean_error %}{{ Z }} * SQRT(GREATEST(v.new_variance, v.old_variance)) * v.error{% endset %}
{% set least_deviation %}SQRT(LEAST(v.new_variance, v.old_variance)){% endset %}
{% set clipped_error %}{{ 1.5 * CLIP }} * v.error{% endset %}
{% set kurtosis_error %}{{ Z }} * SQRT(GREATEST(v.kurtosis, 3) - 1) * v.error{% endset %}
{% set squared_shift %}(v.m1 - v.mean) * (v.m1 - v.mean){% endset %}
{% set has_same_mean %}{{ squared_shift }} * v.training_present_n < 9 * v.old_variance{% endset %}
{% set is_imputed %}{{ has_same_mean }} AND v.m2 < 1e-4 * v.variance AND 16 * v.new_level * v.new_level > v.variance AND v.present_n >= 30{% endset %}
{% set is_rescaled -%}
{{ has_same_mean }}
  AND ABS(v.new_level / SQRT(GREATEST(v.m2, 1e-12)) - v.old_level / SQRT(v.old_variance)) < {{ Z }} * v.error
{%- endset %}
{% set variance_ratio %}GREATEST((v.spread * v.spread - v.shift * v.shift - v.mean * v.mean) / v.old_variance, v.fall, v.unit_ratio){% endset %}
SELECT v.*, v.shift * v.shift * (1 / v.new_variance + 1 / v.old_variance) / 2 AS mean_psi,
  CASE WHEN v.shape = 'normal' THEN ({{ variance_ratio }} + 1 / {{ variance_ratio }} - 2) / 2 ELSE 0e0 END AS variance_psi
FROM (
  SELECT v.*, GREATEST(0, ABS(v.m1 - v.mean) - {{ excess(mean_error, least_deviation) }}) AS shift,
    GREATEST(0, SQRT(v.clipped_m2) - {{ excess(clipped_error) }}) AS spread,
    CASE WHEN {{ is_imputed }} THEN GREATEST(1, v.min_variance / v.new_variance)
      WHEN v.m2 > 1e-12 AND ({{ squared_shift }} < v.m2 OR {{ is_rescaled }})
      THEN GREATEST(1, v.min_variance / v.new_variance * (1 - {{ excess(kurtosis_error) }})) ELSE 1e0 END AS fall,
    CASE WHEN ABS(v.m1 - v.mean) > {{ mean_error }}
      THEN LEAST({{ _ratio("v.new_variance", "v.old_variance") }}, POWER({{ _ratio("v.new_level", "v.old_level") }}, 2)) ELSE 1e0 END AS unit_ratio
  FROM (
    SELECT v.*, GREATEST(v.m2, 1e-4 * v.variance) AS new_variance,
      {# A count is taken to have had the sample's coefficient of variation. #}
      CASE WHEN v.shape = 'count' AND v.m1 > 0 THEN GREATEST(v.variance, v.m2 / v.m1 / v.m1 * v.mean * v.mean) ELSE v.variance END AS old_variance,
      ABS(v.center / v.scale + v.m1) + 1e-9 AS new_level, ABS(v.center / v.scale + v.mean) + 1e-9 AS old_level,
      v.m4 / GREATEST(v.m2 * v.m2, 1e-100) AS kurtosis, SQRT(1 / GREATEST(v.present_n, 1e-9) + 1 / GREATEST(v.training_present_n, 1e-9)) AS error
    FROM (
      SELECT v.*, GREATEST(v.r2 - v.m1 * v.m1, 0) AS m2, v.r4 - v.m1 * (4 * v.r3 - v.m1 * (6 * v.r2 - 3 * v.m1 * v.m1)) AS m4
      FROM (
        SELECT v.*, r.feature_id, r.feature, r.shape, r.center, r.scale, r.mean, r.variance, r.min_variance,
          {% call(pair) each(SUMS|zip(["m1", "r2", "r3", "r4", "clipped_m2"])) -%}
            v.{{ pair[0]|bare_identifier }} / GREATEST(v.present_weight, 1e-100) AS {{ pair[1]|bare_identifier }}
          {%- endcall %}

        FROM nb_drift_cell_indexes AS v JOIN nb_references AS r ON r.reference_id = v.reference_id
        {{ optimization_fence() }}
      ) AS v
    ) AS v
    {{ optimization_fence() }}
  ) AS v
  {{ optimization_fence() }}
) AS v
{{ optimization_fence() }}
{%- endmacro %}

{# A row per feature, by its closest reference. `cause` is the type of the cell that moved most, or 0 for a number's moments.
   `multiplier` rounds those to two digits of their difference, or of the smaller one. #}
{% macro _select_features() -%}
{% set number_psi %}LEAST((v.mean_psi + v.variance_psi) * LEAST(1 - v.null_rate, 1 - v.training_null_rate), {{ MAX_NUMBER_PSI }}){% endset %}
{% set is_mean %}v.shape = 'count' OR v.mean_psi > v.variance_psi OR ABS(v.m1 - v.mean) >= ABS(SQRT(v.m2) - SQRT(v.variance)) / 2{% endset %}
SELECT v.*, CASE WHEN v.sampling_variance IS NOT NULL THEN v.cell_psi + v.number_psi END AS psi,
  POWER(1e1, GREATEST(0, FLOOR(3 - LN(GREATEST(LEAST(ABS(v.new_value - v.old_value), v.smaller_value) * 10, v.larger_value / 1e4, 1e-12)) / LN(1e1)))) AS multiplier
FROM (
  SELECT v.*, GREATEST(ABS(v.old_value), ABS(v.new_value)) AS larger_value, LEAST(ABS(v.old_value), ABS(v.new_value)) AS smaller_value,
    CASE WHEN v.shape IN ('normal', 'count') AND v.present_n > 0 AND v.training_present_n > 0
      AND (v.number_psi > v.cell_psi OR v.cell_psi = 0) THEN 0 ELSE v.cell_type END AS cause,
    ROW_NUMBER() OVER (PARTITION BY v.feature_id ORDER BY FLOOR(1e9 * (v.cell_psi + v.number_psi) + 5e-1), v.reference_id) AS reference_rank
  FROM (
    SELECT v.*, CASE WHEN v.shape IN ('normal', 'count') THEN {{ number_psi }} ELSE 0e0 END AS number_psi,
      CASE WHEN {{ is_mean }} THEN 'mean' ELSE 'standard deviation' END AS statistic,
      CASE WHEN {{ is_mean }} THEN v.center + v.scale * v.mean ELSE v.scale * SQRT(v.variance) END AS old_value,
      CASE WHEN {{ is_mean }} THEN v.center + v.scale * v.m1 ELSE v.scale * SQRT(v.m2) END AS new_value
    FROM nb_drift_number_indexes AS v
    {{ optimization_fence() }}
  ) AS v
) AS v
WHERE v.reference_rank = 1
{{ optimization_fence() }}
{%- endmacro %}

{% macro _describe_shift() -%}
{% set old, new = "v.old_number"|bare_identifier, "v.new_number"|bare_identifier %}
CASE WHEN v.sampling_variance IS NULL THEN 'the source has no rows'
  WHEN {{ old }} = {{ new }} THEN 'none'
  ELSE CASE v.cause WHEN 0 THEN v.statistic WHEN {{ ROWS }} THEN 'NULL rate' WHEN {{ UNSEEN }} THEN 'unseen values'
      ELSE COALESCE('''' || {{ dialect.call("unmarked", "v.value"|bare_identifier) }} || '''', 'a group of rarer values') END
    || CASE WHEN {{ new }} > {{ old }} THEN ' rose from ' ELSE ' fell from ' END
    || {{ number_to_text(old, old, false) }} || v.unit || ' to ' || {{ number_to_text(new, new, false) }} || v.unit END
{%- endmacro %}

{# CTEs that end in `nb_drift_features`, which has each `feature_id` and its `psi`. #}
{% macro measure(has_normalized) -%}
nb_drift_pairs AS ({{ _select_pairs(has_normalized) }}),
nb_drift_shares AS ({{ _select_shares() }}),
nb_drift_cells AS ({{ _select_cells() }}),
nb_drift_cell_indexes AS ({{ _select_cell_indexes() }}),
nb_drift_number_indexes AS ({{ _select_number_indexes() }}),
nb_drift_features AS ({{ _select_features() }})
{%- endmacro %}

{# The same, and then `nb_drift`, which adds the words. #}
{% macro compare(has_normalized=true) -%}
{{ measure(has_normalized) }},
nb_drift AS (
  SELECT v.feature_id, v.cause, v.feature, v.psi, v.null_rate, v.training_null_rate, v.unseen_rate, v.training_unseen_rate,
    {{ _describe_shift() }} AS largest_shift
  FROM (
    SELECT v.*, CASE WHEN v.cause = 0 THEN '' ELSE '%' END AS unit
      {%- for name, share in [("old", "expected_share"), ("new", "share")] %},
      CASE WHEN v.cause = 0 THEN FLOOR(v.{{ name|bare_identifier }}_value * v.multiplier + 0.500001e0) / v.multiplier
        ELSE FLOOR(1000 * v.{{ share|bare_identifier }} + 0.500001e0) / 10 END AS {{ name|bare_identifier }}_number
      {%- endfor %}

    FROM nb_drift_features AS v
    {{ optimization_fence() }}
  ) AS v
)
{%- endmacro %}

{% macro select_result(columns) -%}
SELECT {% call(name) each(columns) %}d.{{ name|bare_identifier }}{% endcall %} FROM nb_drift AS d
ORDER BY FLOOR(1e9 * d.psi + 5e-1) DESC, d.feature_id
{%- endmacro %}
