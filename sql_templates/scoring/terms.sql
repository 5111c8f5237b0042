{% from "common/conversions.sql" import number_to_text %}
{% from "common/normalization.sql" import matches_spelling %}
{% from "common/query_macros.sql" import constants %}
{% from "parameters/partitions.sql" import and_same_partition, key_columns %}

{# Whether the row `l` of `nb_evidence` is for the value of the event `e`. #}
{% macro matches_value(spec, l) -%}
{{ dialect.call("unindexed", (l ~ ".feature_id")|bare_identifier) }} = {{ dialect.call("unindexed", "e.feature_id"|bare_identifier) }}
  AND {{ l|bare_identifier }}.value = e.lookup_key{{ and_same_partition(spec.partition_keys, l, "e") }}
{%- if spec.has_variants(spec.lookup_terms) %} AND {{ matches_spelling((l ~ ".spelling")|bare_identifier, "e.value"|bare_identifier) }}{% endif %}
{%- endmacro %}

{# What the category or token `e` adds by the likelihood `l`, and what the number `e` adds by the coefficients `c`. #}
{% macro _of_event(spec, l) %}{% if spec.length_normalized_terms %}e.amount * {% endif %}{{ l|bare_identifier }}.evidence{% endmacro %}

{% macro _of_number(name) -%}
{% set c, gaussian = name|bare_identifier, distribution("gaussian") %}
{% macro its(column) %}{{ c }}.{{ column|bare_identifier }}{% endmacro %}
{% set x = gaussian.clamp("e.x"|bare_identifier, its("low"), its("high")) %}
({{ c }}.slope * e.x + {{ gaussian.log_density(x, its("baseline"), its("curvature"), its("mean"), its("max_penalty")) }})
{%- endmacro %}

{# A tuned model shows a binned number itself. #}
{% macro _event_number(spec) %}{% if spec.tuning %}e.x{% else %}CAST(NULL AS DOUBLE){% endif %} AS x{% endmacro %}

{# The caller's expression for each column of scoring/raw_tables.sql, which `by_column` reads. #}
{% macro _shifts(spec) -%}
{% for index in range(7) if spec.has_raw_tables %}, {{ caller(("shift" ~ index)|bare_identifier) }} AS shift{{ index }}{% endfor %}
{%- endmacro %}

{# Gives `nb_row`, `class_id`, `feature_id`, `value` or `x`, and `evidence`: what each event adds to each class. #}
{% macro terms(spec, has_shifts=false) -%}
{% if spec.lookup_terms %}
  SELECT e.nb_row, l.class_id, e.feature_id, e.value, {{ _event_number(spec) }}, {{ _of_event(spec, "l") }} AS evidence
    {%- if has_shifts %}{% call(shift) _shifts(spec) %}l.{{ shift }}{% endcall %}{% endif %}

  FROM nb_events AS e
  JOIN nb_evidence AS l ON {{ matches_value(spec, "l") }}
  {% if spec.numeric_terms %}UNION ALL{% endif %}
{% endif %}

{% if spec.numeric_terms %}
  SELECT e.nb_row, c.class_id, e.feature_id, CAST(NULL AS TEXT) AS value, e.input_x AS x, {{ _of_number("c") }} AS evidence
    {%- if has_shifts %}{% call(shift) _shifts(spec) %}0e0{% endcall %}{% endif %}

  FROM nb_numbers AS e
  JOIN nb_coefficients AS c ON c.feature_id = e.feature_id{{ and_same_partition(spec.partition_keys, "c", "e") }}
  WHERE e.x IS NOT NULL
{% endif %}
{%- endmacro %}

{# Gives the same with a `margin` in place of the class: how far each event favours its row's `nb_class1` over
   `nb_class2`, which `decided` holds. It is NULL for a missing or unseen value. #}
{% macro term_margins(spec, decided) -%}
{# Outer joins keep an engine from pairing each event with every class first. #}
{% macro rivals(relation, by_value) -%}
JOIN {{ decided }} AS r ON r.nb_row = e.nb_row
{% for side in ["a", "b"]|map("bare_identifier") %}
  LEFT JOIN {{ relation|bare_identifier }} AS {{ side }} ON {{ side }}.feature_id = e.feature_id AND {{ side }}.class_id = r.nb_class{{ loop.index }}
    {%- if by_value %} AND {{ matches_value(spec, side) }}{% else %}{{ and_same_partition(spec.partition_keys, side, "e") }}{% endif %}

{% endfor %}
{%- endmacro %}
{% if spec.lookup_terms %}
  SELECT e.nb_row, e.feature_id, e.value, {{ _event_number(spec) }}, {{ _of_event(spec, "a") }} - {{ _of_event(spec, "b") }} AS margin
    {%- call(shift) _shifts(spec) %}a.{{ shift }} - b.{{ shift }}{% endcall %}

  FROM nb_events AS e {{ rivals("nb_evidence", true) }}
  {% if spec.numeric_terms %}UNION ALL{% endif %}
{% endif %}

{% if spec.numeric_terms %}
  SELECT e.nb_row, e.feature_id, CAST(NULL AS TEXT) AS value, e.input_x AS x, {{ _of_number("a") }} - {{ _of_number("b") }} AS margin
    {%- call(shift) _shifts(spec) %}0e0{% endcall %}

  FROM nb_numbers AS e {{ rivals("nb_coefficients", false) }}
{% endif %}
{%- endmacro %}

{# The `rows` of `terms` or `term_margins`, with each column's `measure` summed under its main term, for each of the
   `keys`. An interaction is shared equally among its columns, and a token stays on its own.
   `whole` counts the interactions in full: it is what replacing the column's value by typical ones would take away. #}
{% macro by_column(spec, rows, keys, measure) -%}
{% if not spec.tuning %}{{ rows }}{% else %}
{% set measure = measure|bare_identifier %}
SELECT {{ key_columns(keys, "t") }}t.feature_id, t.x, t.{{ measure }}, t.whole, COALESCE(t.token, t.own_value) AS value
FROM (
  SELECT {{ key_columns(keys, "t") }}t.column_id AS feature_id, t.token, MIN(t.own_value) AS own_value, MAX(t.x) AS x, SUM(t.{{ measure }}) AS {{ measure }}, SUM(t.whole) AS whole
  FROM (
    SELECT {{ key_columns(keys, "t") }}a.column_id, CASE WHEN a.term_role <> 'intercept' THEN t.x END AS x,
      CASE WHEN a.term_role = 'tokens' THEN t.value WHEN a.term_role = 'pooled' THEN '(parts of words)' END AS token,
      CASE WHEN a.term_role = 'value' THEN t.value END AS own_value,
      {% if spec.has_raw_tables %}
      {% set shift %}CASE a.axis {% for axis in range(4) %}WHEN {{ axis }} THEN t.shift{{ axis }} {% endfor %}END{% endset %}
      a.share * t.{{ measure }} + {{ shift }} AS {{ measure }}, t.{{ measure }} + CASE a.axis WHEN 1 THEN t.shift4 WHEN 2 THEN t.shift5 ELSE t.shift6 END AS whole
      {% else %}
      a.share * t.{{ measure }} AS {{ measure }}, t.{{ measure }} AS whole
      {% endif %}
    FROM ({{ rows }}) AS t
    JOIN ({{ constants({"term_id": "INT", "column_id": "INT", "axis": "INT", "share": "DOUBLE", "term_role": "TEXT"}, spec.attribution_rows) }}) AS a
      ON a.term_id = t.feature_id
  ) AS t
  GROUP BY {{ key_columns(keys, "t") }}t.column_id, t.token
) AS t
{% endif %}
{%- endmacro %}

{# How a term `t` of the feature `f` is shown. #}
{% macro shown_value() -%}
{% set value = dialect.call("unmarked", "t.value"|bare_identifier) %}
CASE WHEN f.shape = 'tokens' THEN COALESCE({{ value }}, '(absent words)') ELSE COALESCE({{ number_to_text("t.x"|bare_identifier, "t.x"|bare_identifier) }}, {{ value }}) END
{%- endmacro %}

{% macro feature_names(spec) -%}
{{ constants(
  {"feature_id": "INT", "name_id": "INT", "feature": "TEXT", "shape": "TEXT", "method": "TEXT"}, spec.name_rows
) }}
{%- endmacro %}
