{# Folds that follow a column: groups, or periods of time. #}
{% from "common/query_macros.sql" import each %}
{% from "common/conversions.sql" import as_key, is_training_row, key_text, text %}

{% macro _columns(names) %}{% call(name) each(names) %}t.{{ name|identifier }}{% endcall %}{% endmacro %}

{# The `rows` of training/folds.sql, with all rows of a group in one fold. Groups are assigned round-robin by size,
   then by class, and then in a scrambled order, so that the folds have similar sizes and classes. #}
{% macro assign_groups(rows, names, target, groups, fold_count) -%}
{% set class = key_text(target, as_key(target)) %}
SELECT {{ _columns(names) }}, t.nb_sample_index, (DENSE_RANK() OVER (
  ORDER BY t.nb_size DESC, t.nb_class, ((t.nb_rank * 48271 + 12345) % 2147483647 * t.nb_rank) % 2147483647, t.nb_rank
) - 1) % {{ fold_count }} AS nb_fold
FROM (
  SELECT {{ _columns(names) }}, t.nb_sample_index, CAST(DENSE_RANK() OVER (ORDER BY {{ as_key(groups) }}) AS BIGINT) AS nb_rank,
    COUNT(*) OVER (PARTITION BY {{ as_key(groups) }}) AS nb_size, MAX({{ class }}) OVER (PARTITION BY {{ as_key(groups) }}) AS nb_class
  FROM {{ rows }} AS t
) AS t
{%- endmacro %}

{# The labelled rows, with their period as `nb_fold`: up to `period_count` consecutive ranges of `time` with similar
   row counts. Rows with the same time share a period. #}
{% macro assign_periods(source, names, target, weight, time, period_count) -%}
{% set is_labelled = is_training_row(target, weight) %}
SELECT {{ _columns(names) }}, p.nb_fold
FROM {{ source }} AS t
JOIN (
  SELECT p.nb_time, DENSE_RANK() OVER (ORDER BY p.nb_period) - 1 AS nb_fold
  FROM (
    SELECT v.nb_time, CASE WHEN COUNT(*) OVER () <= {{ period_count }} THEN CAST(ROW_NUMBER() OVER (ORDER BY v.nb_time) AS DOUBLE)
      ELSE FLOOR(1e-9 + {{ period_count }} * (
        SUM(v.n) OVER (ORDER BY v.nb_time ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) - v.n / 2
      ) / SUM(v.n) OVER ()) END AS nb_period
    FROM (
      SELECT {{ time.sql }} AS nb_time, CAST(COUNT(*) AS DOUBLE) AS n FROM {{ source }} AS t WHERE {{ is_labelled }} GROUP BY {{ time.sql }}
    ) AS v
  ) AS p
) AS p ON p.nb_time = {{ time.sql }}
WHERE {{ is_labelled }}
{%- endmacro %}

{% macro select_period_bounds(rows, time) -%}
{% set first %}MIN({{ time.sql }}){% endset %}
{% set last %}MAX({{ time.sql }}){% endset %}
SELECT t.nb_fold, {{ text(first) }} AS first_time, {{ text(last) }} AS last_time FROM {{ rows }} AS t GROUP BY t.nb_fold
{%- endmacro %}
