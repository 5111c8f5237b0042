{# What the training rows were like, from a model's statistics. See comparison.sql.
   The CTE `nb_drift_terms` has each term's `feature_id`, `feature`, `shape` and `is_normalized`.

   A term has one reference distribution, whose `reference_id` is twice its id. A weighted model has a second, without
   the weights: they may count repeats, which new rows have too, or correct an imbalance, which new rows do not. #}

{% from "common/conversions.sql" import respell_value %}
{% from "common/query_macros.sql" import constants, each %}

{% set ROWS, UNSEEN, PRESENT, VALUE = 1, 2, 3, 4 %}  {# the types of a cell #}
{% set MIN_CLASS_ROWS = 10 %}  {# for a class's variance to count #}

{# The statistics of the terms, per reference. `segment_id` is that of a term for the segments themselves. #}
{% macro _select_statistics(statistics, is_weighted, segment_id) -%}
{% for basis in range(2 if is_weighted else 1) %}
{% if basis %}UNION ALL{% endif %}
SELECT 2 * f.feature_id + {{ basis }} AS reference_id, f.feature_id, f.shape, s.feature_id AS source_id,
  {% if segment_id %}CASE WHEN f.feature_id = {{ segment_id }} AND f.is_own = 1 THEN s.nb_segment ELSE s.value END{% else %}s.value{% endif %} AS value,
  f.is_own, s.n, s.mean, s.squares / s.weight AS variance,
  {% if basis %}CASE WHEN f.shape = 'count' AND s.value IS NOT NULL THEN s.weight * c.n / c.weight ELSE CAST(s.n AS DOUBLE) END{% else %}s.weight{% endif %} AS weight
FROM {{ statistics }} AS s
JOIN (
  SELECT f.feature_id, f.shape, f.feature_id AS source_id, 1 AS is_own FROM nb_drift_terms AS f
  UNION ALL SELECT f.feature_id, f.shape, 0, 0 FROM nb_drift_terms AS f
  {% if segment_id %}UNION ALL SELECT {{ segment_id }}, 'value', 0, 1{% endif %}
) AS f ON f.source_id = s.feature_id
{% if basis %}
JOIN (
  SELECT c.class, SUM(c.n) AS n, SUM(c.weight) AS weight FROM {{ statistics }} AS c WHERE c.feature_id = 0 GROUP BY c.class
) AS c ON c.class = s.class
{% endif %}
{% endfor %}
{%- endmacro %}

{# A row per reference. A number is measured as (x - center) / scale, and so are the other columns.
   Of a count only the mean is known, so its `variance` is a lower bound: Poisson's, or what its zeros imply. #}
{% macro select_references(statistics, is_weighted=false) -%}
SELECT r.reference_id, r.feature_id, f.feature, f.shape, f.is_normalized, r.center, r.scale, (r.mean - r.center) / r.scale AS mean,
  r.deviation / r.scale * r.deviation / r.scale AS variance, r.min_variance / r.scale / r.scale AS min_variance
FROM (
  SELECT r.*, CASE WHEN r.shape = 'count' THEN 0e0 ELSE MAX(CASE WHEN r.reference_id = 2 * r.feature_id THEN r.mean END) OVER (PARTITION BY r.feature_id) END AS center,
    MAX(r.deviation) OVER (PARTITION BY r.feature_id) AS scale
  FROM (
    SELECT r.*, CASE WHEN r.variance > 1e-24 * r.mean * r.mean + 1e-200 THEN SQRT(r.variance) ELSE 1e-6 * GREATEST(ABS(r.mean), 1) END AS deviation
    FROM (
      SELECT s.reference_id, s.feature_id, s.shape, COALESCE(MAX(s.pooled_mean), 0e0) AS mean,
        COALESCE(CASE WHEN s.shape = 'count' THEN MAX(s.pooled_mean) * GREATEST(1, MAX(s.pooled_mean) * (
            CAST(SUM(CASE WHEN s.value IS NULL THEN s.is_own * s.n END) AS DOUBLE) / SUM(CASE WHEN s.value IS NOT NULL THEN s.n END) - 1))
          ELSE SUM(s.weight * (s.variance + (s.mean - s.pooled_mean) * (s.mean - s.pooled_mean))) / SUM(CASE WHEN s.mean IS NOT NULL THEN s.weight END) END, 0e0) AS variance,
        COALESCE(MIN(CASE WHEN s.n >= {{ MIN_CLASS_ROWS }} THEN s.variance END), 0e0) AS min_variance
      FROM (
        SELECT s.*, SUM(CASE WHEN s.value IS NULL THEN s.weight * s.mean ELSE s.weight END) OVER (PARTITION BY s.reference_id)
          / SUM(CASE WHEN s.value IS NULL AND s.is_own = 1 THEN s.weight END) OVER (PARTITION BY s.reference_id) AS pooled_mean
        FROM ({{ _select_statistics(statistics, is_weighted, none) }}) AS s
        WHERE s.is_own = 0 OR s.shape IN ('normal', 'count')
      ) AS s
      GROUP BY s.reference_id, s.feature_id, s.shape
    ) AS r
  ) AS r
) AS r
JOIN nb_drift_terms AS f ON f.feature_id = r.feature_id
{%- endmacro %}

{# A row per reference and value, and one each for all the rows, for those that are not NULL, and for unseen values.
   `bins` is a SELECT of each bin's `feature_id`, `value` and `position`. The tokens of the `limited_ids` that are not in
   the `likelihoods` count as unseen. #}
{% macro select_counts(statistics, is_weighted=false, segment_id=none, bins=none, limited_ids=(), likelihoods=none) -%}
{% set is_known %}{% if limited_ids %}s.value IS NULL OR s.feature_id NOT IN ({{ limited_ids|commas }}) OR l.value IS NOT NULL{% else %}1 = 1{% endif %}{% endset %}
SELECT s.reference_id, s.cell_type, s.value, s.position, CAST(SUM(s.n) AS DOUBLE) AS n, CAST(SUM(s.weight) AS DOUBLE) AS weight
FROM (
  SELECT s.reference_id, CASE WHEN s.is_own = 0 THEN {{ ROWS }} WHEN s.value IS NULL THEN {{ PRESENT }} WHEN {{ is_known }} THEN {{ VALUE }} ELSE {{ UNSEEN }} END AS cell_type,
    CASE WHEN {{ is_known }} THEN s.value END AS value, {% if bins %}COALESCE(b.position, 0){% else %}0{% endif %} AS position, s.n, s.weight
  FROM ({{ _select_statistics(statistics, is_weighted, segment_id) }}) AS s
  {% if bins %}LEFT JOIN ({{ bins }}) AS b ON b.feature_id = s.feature_id AND b.value = s.value{% endif %}
  {% if limited_ids %}
  LEFT JOIN (SELECT DISTINCT l.feature_id, l.value FROM {{ likelihoods }} AS l WHERE l.feature_id IN ({{ limited_ids|commas }})) AS l
    ON l.feature_id = s.feature_id AND l.value = s.value
  {% endif %}
  WHERE s.shape <> 'count' OR s.value IS NULL
  UNION ALL
  SELECT r.reference_id, {{ UNSEEN }}, NULL, 0, 0, 0e0 FROM nb_references AS r
) AS s
GROUP BY s.reference_id, s.cell_type, s.value, s.position
{%- endmacro %}

{# The `rows` of either SELECT as constants. The values of the references in `fractional_ids` may be fractions. #}
{% macro inline_rows(columns, rows, fractional_ids) -%}
{% set is_fraction %}{% if fractional_ids %}w.reference_id IN ({{ fractional_ids|commas }}){% endif %}{% endset %}
SELECT {% call(name) each(columns) -%}
  {% set column = ("w." ~ name)|bare_identifier -%}
  {{ respell_value(column, is_fraction) if name == "value" else column }} AS {{ name|bare_identifier }}
{%- endcall %}

FROM ({{ constants(columns, rows) }}) AS w
{%- endmacro %}
