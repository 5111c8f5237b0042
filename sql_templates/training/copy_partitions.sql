{# A relation that holds, for each (source, destination) of `pairs`, the rows of the fold `source` as the fold
   `destination`. Statistics that are not `is_partitioned` are the source of every pair. #}
{% from "common/query_macros.sql" import constants %}

{% macro select(spec, statistics, pairs, is_partitioned) -%}
{% set mapping = constants({"source_fold": "INT", "nb_fold": "INT"}, pairs) %}
(
  SELECT m.nb_fold, {% if spec.segment %}s.nb_segment, {% endif %}s.feature_id, s.value, s.class, s.n, s.weight, s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
  FROM {{ statistics }} AS s
  {% if is_partitioned %}JOIN ({{ mapping }}) AS m ON m.source_fold = s.nb_fold{% else %}CROSS JOIN ({{ mapping }}) AS m{% endif %}
)
{%- endmacro %}
