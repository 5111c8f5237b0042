{# Reads a model `table` of library/common.sql. #}
{% from "parameters/partitions.sql" import key_columns %}
{% from "common/query_macros.sql" import constants %}

{% macro select_terms(table) -%}
SELECT DISTINCT m.feature_id, m.sqlnb_table_format, m.feature, m.type, m.kind, m.reason, m.alpha, m.importance FROM {{ table }} AS m
{%- endmacro %}

{% macro select_bins(table) -%}
SELECT DISTINCT m.feature_id, m.value, m.edge FROM {{ table }} AS m WHERE m.kind = 'binned' AND m.value IS NOT NULL
{%- endmacro %}

{% macro select_statistics(table) -%}
(SELECT m.feature_id, m.value, m.class, m.n, m.weight, m.mean, m.mean_rest, m.squares, m.nonzero, m.rounding FROM {{ table }} AS m WHERE m.n IS NOT NULL)
{%- endmacro %}

{# A sum of integers, so that it is the same in any row order. #}
{% macro select_checksum(table) -%}
SELECT SUM(FLOOR(1e9 * SIN(
  {{ dialect.call("text_hash", "m.feature"|bare_identifier) }} + 3 * m.feature_id + m.alpha
  {%- for name in ["kind", "value", "class"] %} + {{ 2 + loop.index ** 2 }} * COALESCE({{ dialect.call("text_hash", ("m." ~ name)|bare_identifier) }}, 0){% endfor %}
  {%- for name in ["importance", "edge", "n", "mean", "squares"] %} + COALESCE(m.{{ name|bare_identifier }}, 0){% endfor %}

))) AS checksum FROM {{ table }} AS m
{%- endmacro %}

{# `statistics` with each numbered bin under its label. `labels` are (term id, numbered value, label). #}
{% macro label_bins(statistics, labels, keys) -%}
(SELECT {{ key_columns(keys, "s") }}s.feature_id, {% set value %}COALESCE(b.label, s.value){% endset %}{{ dialect.call("exact", value) }} AS value, s.class, s.n, s.weight,
  s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
FROM {{ statistics }} AS s
LEFT JOIN ({{ constants({"feature_id": "INT", "value": "TEXT", "label": "TEXT"}, labels, _compare_exactly) }}) AS b
  ON b.feature_id = s.feature_id AND b.value = s.value)
{%- endmacro %}

{% macro _compare_exactly(text) %}{{ dialect.call("exact", text) }}{% endmacro %}
