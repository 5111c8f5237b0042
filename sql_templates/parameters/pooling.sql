{# The statistics of all segments together, and shrinkage of each segment toward them. #}
{% from "sources/segments.sql" import select_segments %}
{% from "training/combine.sql" import sum_parts %}

{# The key of the segment that holds all rows. No row has it. #}
{% macro overall_key() %}{{ dialect.call("exact", ""|literal) }}{% endmacro %}

{% macro sum_segments(statistics, spec) -%}
{% set parts %}(SELECT 1 AS direction, s.* FROM {{ statistics }} AS s){% endset %}
({{ sum_parts(parts, spec, ()) }})
{%- endmacro %}

{% macro select_pooled_share(statistics, spec) -%}
SELECT {{ spec.pooling }} / SUM(s.weight) AS share FROM {{ statistics }} AS s WHERE s.feature_id = 0
{%- endmacro %}

{# With `spec.pooling`, each segment gains the statistics of all rows, scaled to that weight. #}
{% macro pool_segments(statistics, spec) -%}
{% if not spec.pooling %}{{ statistics }}{% else %}
{% set parts %}(
  SELECT 1 AS direction, s.nb_segment, s.feature_id, s.value, s.class, s.n, s.weight, s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
  FROM {{ statistics }} AS s
  UNION ALL
  SELECT 1 AS direction, g.nb_segment, s.feature_id, s.value, s.class, s.n, g.share * s.weight AS weight, s.mean, s.mean_rest,
    g.share * s.squares AS squares, s.nonzero, g.share * s.rounding AS rounding
  FROM {{ sum_segments(statistics, spec) }} AS s
  CROSS JOIN (
    SELECT g.nb_segment, a.share FROM {{ select_segments(statistics) }} AS g CROSS JOIN ({{ select_pooled_share(statistics, spec) }}) AS a
    UNION ALL
    SELECT {{ overall_key() }} AS nb_segment, 1e0 AS share
  ) AS g
){% endset %}
({{ sum_parts(parts, spec, spec.partition_keys) }})
{%- endif %}
{%- endmacro %}
