{# A row per term, value and class: the count, its smoothed probability and its log likelihood.
   `features` restricts the result to those terms, and `events` to the values whose `lookup_key` that relation has. #}
{% from "common/normalization.sql" import feature_key %}
{% from "common/query_macros.sql" import is_same_feature %}
{% from "parameters/smoothing.sql" import cell, correction_column, counts, denominators, join_corrections, smoothed %}
{% from "parameters/pooling.sql" import pool_segments %}
{% from "parameters/partitions.sql" import and_same_partition %}

{% macro select(spec, statistics, priors, corrections=none, features=none, events=none) -%}
{% set statistics = pool_segments(statistics, spec) %}
{% set keys = spec.partition_keys %}
{% set terms = features or spec.get_terms_by_shape("value", "tokens", "count") %}
{% set is_corrected = spec.corrects_tokens(terms) %}
{% set cells %}
  SELECT {{ cell(terms, keys) }}, v.value, v.value_total, COALESCE(s.weight, 0) AS n{% if is_corrected %}, {{ correction_column() }}{% endif %}

  FROM {% if events %}(
    SELECT v.* FROM nb_vocabulary AS v SEMI JOIN {{ events }} AS e ON {{ is_same_feature("e", "v") }} AND e.lookup_key = {{ feature_key("v", terms) }}
  ){% else %}nb_vocabulary{% endif %} AS v
  JOIN nb_denominators AS d ON d.feature_id = v.feature_id{{ and_same_partition(keys, "d", "v") }}
  LEFT JOIN {{ counts(statistics, spec, terms) }} AS s ON {{ is_same_feature("s", "v") }} AND s.value = v.value AND s.class = d.class{{ and_same_partition(keys, "s", "d") }}
  {% if is_corrected %}{{ join_corrections(corrections, terms) }}{% endif %}
{% endset %}
{{ denominators(statistics, priors, spec, terms) }}
{{ smoothed(cells, terms, keys, is_corrected) }}
{%- endmacro %}

{# A relation with the likelihoods of the `terms`. A large model stores none, so they are derived in place. #}
{% macro select_or_derive(spec, statistics, priors, corrections, likelihoods, terms, events=none) -%}
{% if likelihoods %}{{ likelihoods }}{% else -%}
({{ select(spec, statistics, priors, corrections, terms|rejectattr("shape", "eq", "count")|list + spec.get_terms_by_shape("count"), events) }})
{%- endif %}
{%- endmacro %}
