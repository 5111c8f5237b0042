{# Which labels are one class. Those that differ only in padding, Unicode form or a final period are. One in another
   case is a typing error if it is rare, and ambiguous otherwise. A single letter keeps its case. #}
{% from "common/conversions.sql" import as_key, is_training_row %}
{% from "common/normalization.sql" import clean_text, match_key %}

{# Each gives a row per label: `class`, and its row count `n`. #}
{% macro select_from_rows(source, target, weight) -%}
{# ClickHouse has no common type for an unsigned count and the signed one of the statistics. #}
SELECT r.class, CAST(COUNT(*) AS BIGINT) AS n
FROM (SELECT {{ as_key(target) }} AS class FROM {{ source }} AS t{% if weight %} WHERE {{ is_training_row(target, weight) }}{% endif %}) AS r
GROUP BY r.class
{%- endmacro %}

{% macro select_from_statistics(statistics) %}SELECT s.class, s.n FROM {{ statistics }} AS s WHERE s.feature_id = 0{% endmacro %}

{# For each label of `counts`, the `canonical` one, which is blank for a blank label. The classes of `known_statistics`
   keep their names. `other_case` is the more frequent label in another case, and `problem` is NULL unless that is ambiguous. #}
{% macro canonical_labels(counts, known_statistics, target_name) -%}
{% set by_key %}PARTITION BY c.match_key{% endset %}
{% set frame %}ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW{% endset %}
{% set cased %}COALESCE(NULLIF(RTRIM({{ clean_text("c.class"|bare_identifier) }}, '.'), ''), {{ clean_text("c.class"|bare_identifier) }}){% endset %}
SELECT c.class, CASE WHEN c.cased IS NULL THEN '' ELSE c.canonical END AS canonical,
  CASE WHEN c.cased_n < c.most_n THEN c.most_frequent END AS other_case,
  CASE WHEN c.cased <> c.most_cased AND c.most_n < CASE WHEN c.cased_n = 1 THEN 4 ELSE 10 * c.cased_n END
    THEN {{ "The target %r has the labels '"|format(target_name)|literal }} || c.most_frequent || {{ "' and '"|literal }} || c.class
      || {{ "', which may be one class or two. Spell them alike, or keep both by listing the column in exact= (--exact)."|literal }}
  END AS problem
FROM (
  SELECT c.*, MAX(c.cased_n) OVER ({{ by_key }}) AS most_n,
    FIRST_VALUE(c.cased) OVER ({{ by_key }} ORDER BY c.cased_n DESC, c.n DESC, c.class {{ frame }}) AS most_cased,
    FIRST_VALUE(c.class) OVER ({{ by_key }} ORDER BY c.cased_n DESC, c.n DESC, c.class {{ frame }}) AS most_frequent,
    FIRST_VALUE(c.class) OVER ({{ by_key }} ORDER BY c.is_known DESC, c.cased_n DESC, c.n DESC, c.class {{ frame }}) AS canonical
  FROM (
    SELECT c.*, SUM(c.n) OVER (PARTITION BY c.cased) AS cased_n,
      CASE WHEN LENGTH(c.cased) > 1 AND c.folded <> '' THEN c.folded ELSE c.cased END AS match_key
    FROM (
      SELECT c.class, SUM(c.n) AS n, MAX(c.is_known) AS is_known,
        {{ dialect.call("exact", cased) }} AS cased, {{ match_key("c.class"|bare_identifier) }} AS folded
      FROM (
        SELECT c.class, c.n, 0 AS is_known FROM ({{ counts }}) AS c WHERE c.class IS NOT NULL
        {% if known_statistics %}UNION ALL SELECT c.class, c.n, 1 AS is_known FROM ({{ select_from_statistics(known_statistics) }}) AS c{% endif %}
      ) AS c
      GROUP BY c.class
    ) AS c
  ) AS c
) AS c
{%- endmacro %}

{# The `source` with each row's canonical label as `nb_label`, from the table `labels` of `canonical_labels`. #}
{% macro with_labels(source, target, labels) -%}
(SELECT t.*, l.canonical AS {{ dialect.fold_column_name("nb_label")|identifier }} FROM {{ source }} AS t JOIN {{ labels }} AS l ON l.class = {{ as_key(target) }})
{%- endmacro %}
