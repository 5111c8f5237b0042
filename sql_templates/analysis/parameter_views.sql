{# The parameter tables as `priors()`, `likelihoods()`, `effects()` and `gaussians()` return them. #}
{% from "common/conversions.sql" import as_target %}
{% from "parameters/partitions.sql" import key_columns %}

{% macro _segment(spec) %}{% if spec.segment %}NULLIF({{ dialect.call("unmarked", "t.nb_segment"|bare_identifier) }}, '') AS {{ "segment"|identifier }}, {% endif %}{% endmacro %}

{% macro priors(table, spec) -%}
SELECT {{ _segment(spec) }}{{ as_target("t.class"|bare_identifier, spec) }} AS class, t.n AS {{ "count"|identifier }}, t.prior
FROM {{ table }} AS t ORDER BY {{ key_columns(spec.partition_keys, "t") }}t.class_id
{%- endmacro %}

{% macro likelihoods(table, spec) -%}
SELECT {{ _segment(spec) }}t.feature, t.value, {{ as_target("t.class"|bare_identifier, spec) }} AS class, t.n AS {{ "count"|identifier }}, t.probability
FROM {{ table }} AS t ORDER BY {{ key_columns(spec.partition_keys, "t") }}t.feature_id, t.value, t.class_id
{%- endmacro %}

{% macro effects(table, spec) -%}
SELECT {{ _segment(spec) }}t.feature, t.value, {{ as_target("t.class"|bare_identifier, spec) }} AS class, t.n AS {{ "count"|identifier }}, t.evidence AS effect
FROM {{ table }} AS t ORDER BY {{ key_columns(spec.partition_keys, "t") }}t.feature_id, t.cell, t.class_id
{%- endmacro %}

{% macro gaussians(table, spec) -%}
SELECT {{ _segment(spec) }}t.feature, {{ as_target("t.class"|bare_identifier, spec) }} AS class, t.n AS {{ "count"|identifier }}, t.mean, t.variance
FROM {{ table }} AS t ORDER BY {{ key_columns(spec.partition_keys, "t") }}t.feature_id, t.class_id
{%- endmacro %}
