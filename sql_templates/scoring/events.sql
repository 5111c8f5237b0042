{# `nb_input` unpivoted. #}
{% from "common/query_macros.sql" import cardinality_hint, optimization_fence, unpivot, unpivot_ids, unpivot_join %}
{% from "common/normalization.sql" import feature_key %}
{% from "parameters/partitions.sql" import and_same_partition, key_columns %}
{% from "transforms/values.sql" import value %}
{% from "transforms/tokens.sql" import tokens %}

{# A row per category and token. The `amount` of a token of the `normalized` terms depends on its document's length. #}
{% macro _select_values(query, normalized) -%}
{% set union, keys = joiner(), query.spec.partition_keys %}
{% for batch in query.spec.lookup_terms|selectattr("shape", "eq", "value")|batch(dialect.unpivot_batch_size) %}
  {% if union() %}UNION ALL{% endif %}
  SELECT {{ key_columns(keys, "r") }}r.nb_row, {{ unpivot_ids(batch) }} AS feature_id,
    {% call(f) unpivot(batch) %}{{ value(f, query.bindings, query.aliases) }}{% endcall %} AS value{% if normalized %}, 1e0 AS amount{% endif %}
    {%- if query.spec.tuning %}, {% call(f) unpivot(batch) -%}
      {% if f.reads_number %}r.{{ query.aliases.for_term("number", f) }}{% else %}CAST(NULL AS DOUBLE){% endif %}
    {%- endcall %} AS x{% endif %}

  FROM nb_input AS r {{ unpivot_join(batch) }}
{% endfor %}
{% for f in query.spec.lookup_terms if f.shape == "tokens" %}
  {% if union() %}UNION ALL{% endif %}
  {% set documents %}SELECT {{ key_columns(keys, "r") }}r.nb_row, r.{{ query.aliases.for_term("value", f) }} AS document FROM nb_input AS r {{ cardinality_hint() }}{% endset %}
  SELECT {{ key_columns(keys, "d") }}d.nb_row, {{ f.id }} AS feature_id, d.token AS value
  {%- if f in normalized %},
    1 / SQRT(CAST(NULLIF(COUNT(l.class_id) OVER (PARTITION BY d.nb_row), 0) AS DOUBLE)) AS amount
  {%- elif normalized %}, 1e0 AS amount{% endif %}
  {%- if query.spec.tuning %}, CAST(NULL AS DOUBLE) AS x{% endif %}

  FROM ({{ tokens(documents, keys|list + ["nb_row"], f) }}) AS d
  {% if f in normalized %}
  {# A partition may lack the first class. #}
  LEFT JOIN {% if keys %}(SELECT DISTINCT {{ key_columns(keys, "l") }}l.feature_id, l.value, 1 AS class_id FROM nb_evidence AS l){% else %}nb_evidence{% endif %} AS l ON l.feature_id = {{ f.id }} AND l.class_id = 1 AND l.value = d.token{{ and_same_partition(keys, "l", "d") }}
  {% endif %}
{% endfor %}
{%- endmacro %}

{# The same with each value's `lookup_key`. DuckDB cannot hash a join condition that has a long IN list. #}
{% macro select_events(query, normalized) -%}
SELECT e.*, {{ feature_key("e", query.spec.lookup_terms) }} AS lookup_key FROM ({{ _select_values(query, normalized) }}) AS e
{{ optimization_fence() }}
{%- endmacro %}

{# A row per number. #}
{% macro select_numbers(query) -%}
{% for batch in query.spec.numeric_terms|batch(dialect.unpivot_batch_size) %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {{ key_columns(query.spec.partition_keys, "r") }}r.nb_row, {{ unpivot_ids(batch) }} AS feature_id,
    {% call(f) unpivot(batch) -%}
      {% set x %}r.{{ query.aliases.for_term("value", f) }}{% endset -%}
      {% if f.shape == "tokens" %}CASE WHEN {{ x }} IS NOT NULL THEN 0e0 END{% else %}{{ x }}{% endif %}
    {%- endcall %} AS x,
    {% call(f) unpivot(batch) %}{% if f.shape == "tokens" %}0e0{% else %}r.{{ query.aliases.for_term("number", f) }}{% endif %}{% endcall %} AS input_x
  FROM nb_input AS r {{ unpivot_join(batch) }}
{% endfor %}
{%- endmacro %}
