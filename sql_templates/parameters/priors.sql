{# A row per class. `class_id` counts from 1 in each partition, in the order that breaks ties. Segments share their ids. #}
{% from "common/conversions.sql" import as_target %}
{% from "common/log_math.sql" import log %}
{% from "parameters/pooling.sql" import pool_segments %}
{% from "parameters/partitions.sql" import key_columns, partition_by %}

{% macro select(spec, statistics) -%}
{% set statistics = pool_segments(statistics, spec) %}
{% set keys = spec.partition_keys %}
{% macro by_class(numbers) -%}
CASE s.class {% for class, number in numbers %}WHEN {{ dialect.call("exact", class|literal) }} THEN {{ number }} {% endfor %}ELSE 0e0 END
{%- endmacro %}
{% set class = "s.class"|bare_identifier %}
SELECT {{ key_columns(keys, "p") }}p.class_id, p.class, p.n, p.prior, {{ log("p.prior"|bare_identifier) }} + p.bias AS evidence
FROM (
  SELECT {{ key_columns(keys, "s") }}s.class_id, s.class, s.n, s.bias, s.share / SUM(s.share) OVER ({{ partition_by(keys, "s") }}) AS prior
  FROM (
    SELECT {{ key_columns(keys, "s") }}s.class, s.weight AS n,
      CAST({% if spec.segment %}DENSE_RANK() OVER ({% else %}ROW_NUMBER() OVER ({{ partition_by(keys, "s") }}{% endif %}
        ORDER BY {{ as_target(class, spec) if spec.target.type in ("integer", "number") else dialect.call("exact", class) }}
      ) AS INT) AS class_id,
      CAST({% if spec.priors == "uniform" %}1{% elif spec.priors %}{{ by_class(spec.priors) }}{% else %}s.weight{% endif %} AS DOUBLE) AS share,
      CAST({{ by_class(spec.biases) if spec.biases else 0 }} AS DOUBLE) AS bias
    FROM {{ statistics }} AS s
    WHERE s.feature_id = 0
  ) AS s
) AS p
{%- endmacro %}
