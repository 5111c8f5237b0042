{# A large model is far smaller as its counts than as its probabilities, and DuckDB reads one long text far faster
   than many literals. #}

{% from "parameters/smoothing.sql" import join_corrections %}

{# One row: the items of the lists of the `features`' ids, values, classes, counts and any corrections. #}
{% macro pack(tables, features, weighted) -%}
SELECT string_agg(s.feature_id, ','),
  string_agg(CASE WHEN s.value IS NULL THEN 'NULL' ELSE '"' || replace(replace(s.value, '\', '\\'), '"', '\"') || '"' END, ','),
  string_agg(p.class_id, ','),
  string_agg({{ ("s.weight" if weighted else "s.n")|bare_identifier }}, ',')
  {%- if "corrections" in tables %}, string_agg(COALESCE(t.correction, 0), ','){% endif %}

FROM {{ tables.statistics }} AS s JOIN {{ tables.priors }} AS p ON p.class = s.class
{% if "corrections" in tables %}{{ join_corrections(tables.corrections, features) }}{% endif %}
WHERE s.feature_id IN ({{ features|map(attribute="id")|commas }})
{%- endmacro %}

{% macro class_sizes(tables) -%}
SELECT p.class_id, p.class, p.n FROM {{ tables.priors }} AS p
{%- endmacro %}

{% macro with_classes(counts, has_corrections) -%}
SELECT s.feature_id, s.value, p.class, s.weight{% if has_corrections %}, s.correction{% endif %} FROM ({{ counts }}) AS s JOIN nb_priors AS p ON p.class_id = s.class_id
{%- endmacro %}

{% macro select_effects(tables) %}SELECT l.feature_id, l.value, l.class_id, l.evidence FROM {{ tables.effects }} AS l ORDER BY l.feature_id, l.cell, l.class_id{% endmacro %}
