{# From counts to smoothed probabilities, and to log likelihoods. The formulas are in distributions/. #}
{% from "common/query_macros.sql" import is_same_feature %}
{% from "common/query_macros.sql" import constants %}
{% from "parameters/spellings.sql" import merge_spellings %}
{% from "parameters/partitions.sql" import and_same_partition, join_partition, key_columns %}

{# Opens a WITH that gives the `terms`' `nb_vocabulary`, and `nb_denominators` for each term and class.
   Vocabulary limits apply here, so that the statistics stay whole.
   Numeric count columns of one kind share a `pool`, and so a vocabulary and a total. #}
{% macro denominators(statistics, priors, spec, terms) -%}
{% set keys = spec.partition_keys %}
{% set limited = terms|selectattr("is_limited")|list %}
{% set needs_row_counts = terms|rejectattr("distribution.pool_id")|list %}
WITH {% if spec.has_variants(terms) %}nb_merged AS {{ merge_spellings(statistics, spec) }},{% endif %}
{% set statistics = counts(statistics, spec, terms) %}
nb_features AS (
  {{ constants(
    {"feature_id": "INT", "feature": "TEXT", "method": "TEXT", "pool": "INT", "token": "TEXT", "alpha": "DOUBLE",
     "min_count": "DOUBLE", "max_vocabulary": "BIGINT", "importance": "DOUBLE"},
    spec.get_count_settings(terms)
  ) }}
),
nb_values AS (
  {# A count column is one token, even if it was always zero. #}
  SELECT {{ key_columns(keys, "s") }}s.feature_id, s.value, SUM(s.weight) AS value_total
  FROM (
    SELECT {{ key_columns(keys, "s") }}s.feature_id, COALESCE(s.value, f.token) AS value, CASE WHEN s.value IS NULL THEN 0e0 ELSE s.weight END AS weight
    FROM {{ statistics }} AS s JOIN nb_features AS f ON f.feature_id = s.feature_id
  ) AS s
  WHERE s.value IS NOT NULL
  GROUP BY {{ key_columns(keys, "s") }}s.feature_id, s.value
),
nb_vocabulary AS (
  SELECT {{ key_columns(keys, "v") }}v.feature_id, f.pool, v.value, v.value_total
  {% if limited %}
  FROM (
    SELECT v.*, ROW_NUMBER() OVER (
      {# Rounded, so that sums of fractional weights tie as they should. #}
      PARTITION BY {{ key_columns(keys, "v") }}v.feature_id ORDER BY FLOOR(v.value_total * 1e6 + 5e-1) DESC, {{ dialect.call("exact", "v.value"|bare_identifier) }}
    ) AS frequency_rank
    FROM nb_values AS v
  ) AS v
  JOIN nb_features AS f ON f.feature_id = v.feature_id
  WHERE v.value_total >= f.min_count - 1e-9 AND v.frequency_rank <= COALESCE(f.max_vocabulary, v.frequency_rank)
  {% else %}
  FROM nb_values AS v JOIN nb_features AS f ON f.feature_id = v.feature_id
  {% endif %}
),
nb_pools AS (
  SELECT {{ key_columns(keys, "v") }}v.pool, CAST(COUNT(*) AS DOUBLE) AS vocabulary, SUM(v.value_total) AS grand_total
  FROM nb_vocabulary AS v
  GROUP BY {{ key_columns(keys, "v") }}v.pool
),
nb_class_totals AS (
  SELECT {{ key_columns(keys, "s") }}v.pool, s.class, SUM(s.weight) AS class_total
  FROM {{ statistics }} AS s
  {% if limited %}
  JOIN nb_vocabulary AS v ON {{ is_same_feature("v", "s") }} AND v.value = s.value{{ and_same_partition(keys, "v", "s") }}
  {% else %}
  JOIN nb_features AS v ON v.feature_id = s.feature_id AND s.value IS NOT NULL
  {% endif %}
  GROUP BY {{ key_columns(keys, "s") }}v.pool, s.class
),
nb_denominators AS (
  SELECT {{ key_columns(keys, "p") }}f.feature_id, f.feature, f.method, f.importance, p.class_id, p.class, o.vocabulary, o.grand_total,
    {# A tuned model smooths each class by its share, which shrinks a rare value toward the priors. #}
    f.alpha{% if spec.prior_smoothed_term_ids %} * CASE WHEN f.feature_id IN ({{ spec.prior_smoothed_term_ids|commas }})
      THEN p.n / SUM(p.n) OVER (PARTITION BY {{ key_columns(keys, "p") }}f.feature_id) ELSE 1e0 END{% endif %} AS alpha,
    {% if needs_row_counts %}
    COALESCE(r.weight, 0) AS class_rows,
    SUM(r.weight) OVER (PARTITION BY {{ key_columns(keys, "p") }}f.feature_id) AS all_rows,
    {% endif %}
    COALESCE(t.class_total, 0) AS class_total
  FROM nb_features AS f
  JOIN nb_pools AS o ON o.pool = f.pool
  {{ join_partition(keys, "o", priors, "p") }}
  LEFT JOIN nb_class_totals AS t ON t.pool = f.pool AND t.class = p.class{{ and_same_partition(keys, "t", "p") }}
  {% if needs_row_counts %}
  LEFT JOIN {{ statistics }} AS r ON r.feature_id = f.feature_id AND r.class = p.class AND r.value IS NULL{{ and_same_partition(keys, "r", "p") }}
  {% endif %}
)
{%- endmacro %}

{# The statistics, with spellings merged, for a query that `denominators` opened. #}
{% macro counts(statistics, spec, terms) %}{% if spec.has_variants(terms) %}nb_merged{% else %}{{ statistics }}{% endif %}{% endmacro %}

{# The columns of the denominators `d` that the formulas read. `keys` are the partition keys. #}
{% macro cell(terms, keys=()) -%}
{{ key_columns(keys, "d") }}d.feature_id, d.feature, d.method, d.importance, d.class_id, d.class, d.alpha, d.vocabulary, d.class_total, d.grand_total
{%- if terms|rejectattr("distribution.pool_id")|list %}, d.class_rows, d.all_rows{% endif %}
{%- endmacro %}

{# A tuned model's correction of the statistics `s`. Those of a value, not a token, are added in effects.sql. #}
{% macro correction_column() %}COALESCE(t.correction, 0e0) AS correction{% endmacro %}
{% macro join_corrections(corrections, terms) -%}
LEFT JOIN (SELECT t.* FROM {{ corrections }} AS t WHERE t.feature_id IN ({{ terms|selectattr("shape", "eq", "tokens")|map(attribute="id")|commas }})) AS t
  ON {{ is_same_feature("t", "s") }} AND t.value = s.value AND t.class = s.class
{%- endmacro %}

{# Takes a SELECT of `cell` with a `value`, its count `n`, its `value_total` over all classes and, if `is_corrected`, its `correction`. #}
{% macro smoothed(cells, terms, keys=(), is_corrected=false) -%}
{% set names = terms|map(attribute="distribution.name")|unique|list %}
{% macro by_distribution() -%}
{% if names|length == 1 %}{{ caller(distribution(names[0])) }}{% else -%}
CASE c.method {% for name in names %}WHEN {{ name|literal }} THEN {{ caller(distribution(name)) }} {% endfor %}END
{%- endif %}
{%- endmacro %}
{% set p = "c.probability"|bare_identifier %}
SELECT {{ key_columns(keys, "c") }}c.feature_id, c.feature, {{ dialect.call("exact", "c.value"|bare_identifier) }} AS value, c.class_id, c.class, c.n, c.probability,
  c.importance * ({% call(formulas) by_distribution() %}{{ formulas.evidence(p) }}{% endcall %}){% if is_corrected %} + c.correction{% endif %} AS evidence,
  c.importance * ({% call(formulas) by_distribution() %}{{ formulas.baseline(p) }}{% endcall %}) AS baseline
FROM (
  SELECT c.*, {% call(formulas) by_distribution() %}{{ formulas.probability() }}{% endcall %} AS probability
  FROM ({{ cells }}) AS c
) AS c
{%- endmacro %}
