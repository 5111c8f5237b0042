{# The cells of a tuned model's tables: each level of a column, and each combination of an interaction's levels. #}
{% from "common/query_macros.sql" import constants %}
{% from "common/normalization.sql" import distinct_spelling, feature_key, matches_spelling %}
{% from "parameters/smoothing.sql" import denominators %}

{# Opens a WITH that gives `nb_bins`, `nb_levels` and `nb_cells`, and the CTEs of `denominators`.
   A level is a bin, even an empty one, or a category or token that occurs. Its `share` is of the term's rows.
   A cell has up to three axes, each with a term, a level and its share. An absent axis has the share 1.
   `cell` counts from 0 in each term, with the last axis varying fastest. #}
{% macro with_cells(statistics, priors, spec, terms) -%}
{% set by_term %}OVER (PARTITION BY v.feature_id){% endset %}
{% set numeric_ids = terms|selectattr("kind", "eq", "categorical")|selectattr("column.type", "in", ["integer", "number"])|map(attribute="id")|list %}
{% macro escape(level) %}REPLACE({{ level|bare_identifier }}.value, '&', '＆'){% endmacro %}
{# As `value` in transforms/values.sql. #}
{% set joined %}{{ escape("a") }} || ' & ' || {{ escape("b") }} || CASE WHEN c.value IS NULL THEN '' ELSE ' & ' || {{ escape("c") }} END{% endset %}
{% set value -%}
CASE WHEN b.value IS NULL THEN a.value WHEN t.is_normalized = 1 THEN REPLACE({{ joined }}, '. & ', ' & ') ELSE {{ joined }} END
{%- endset %}
{{ denominators(statistics, priors, spec, terms) }},
nb_bins AS (
  {{ constants({"feature_id": "INT", "value": "TEXT", "main_id": "INT", "first_bin": "INT", "last_bin": "INT"}, spec.list_bins(), _exact) }}
),
nb_levels AS (
  SELECT v.feature_id, v.value, COALESCE(v.total / NULLIF(SUM(v.total) {{ by_term }}, 0), 0e0) AS share,
    ROW_NUMBER() OVER (PARTITION BY v.feature_id ORDER BY v.sort_key, v.value) - 1 AS level_index, COUNT(*) {{ by_term }} AS level_count
  FROM (
    SELECT v.feature_id, v.value, SUM(v.total) AS total, MIN(v.sort_key) AS sort_key
    FROM (
      SELECT v.feature_id, {{ _exact("v.value"|bare_identifier) }} AS value, v.value_total AS total,
        {% if numeric_ids %}COALESCE(CASE WHEN v.feature_id IN ({{ numeric_ids|commas }}) THEN {{ dialect.call("try_number", "v.value"|bare_identifier) }} END, 1e308)
        {%- else %}1e308{% endif %} AS sort_key
      FROM nb_vocabulary AS v
      UNION ALL
      SELECT b.feature_id, b.value, 0e0 AS total, CAST(b.first_bin AS DOUBLE) AS sort_key FROM nb_bins AS b
    ) AS v
    GROUP BY v.feature_id, v.value
  ) AS v
),
nb_cells AS (
  SELECT c.*, {{ feature_key("c", terms) }} AS lookup_key
  FROM (
    {# Two spellings that differ in a final period give one value. #}
    SELECT c.*, MIN(c.cell) OVER (PARTITION BY c.feature_id, c.value) AS first_cell
    FROM (
      SELECT t.feature_id, {{ _exact(value) }} AS value,
        (a.level_index * COALESCE(b.level_count, 1) + COALESCE(b.level_index, 0)) * COALESCE(c.level_count, 1) + COALESCE(c.level_index, 0) AS cell,
        {% for level in ["a", "b", "c"]|map("bare_identifier") %}
        t.axis{{ loop.index }}, {{ level }}.value AS level{{ loop.index }}, COALESCE({{ level }}.share, 1e0) AS share{{ loop.index }}{% if not loop.last %},{% endif %}

        {% endfor %}
      FROM ({{ constants({"feature_id": "INT", "is_normalized": "INT", "axis1": "INT", "axis2": "INT", "axis3": "INT"}, terms|map(attribute="axes_row")|list) }}) AS t
      JOIN nb_levels AS a ON a.feature_id = t.axis1
      LEFT JOIN nb_levels AS b ON b.feature_id = t.axis2
      LEFT JOIN nb_levels AS c ON c.feature_id = t.axis3
    ) AS c
  ) AS c
  WHERE c.cell = c.first_cell
)
{%- endmacro %}

{% macro _exact(text) %}{{ dialect.call("exact", text) }}{% endmacro %}

{# The rows of `relation`, which has one per term, value and class, as `l`, matched to the cells `c` as scoring would. #}
{% macro join_to_cells(relation, columns, terms) -%}
JOIN (
  SELECT l.feature_id, l.class, {{ columns|map("bare_identifier")|commas }}, {{ feature_key("l", terms) }} AS lookup_key,
    {{ distinct_spelling("l", terms, ["feature_id", "class"]) }} AS spelling
  FROM {{ relation }} AS l
  WHERE l.feature_id IN ({{ terms|map(attribute="id")|commas }})
) AS l ON l.feature_id = c.feature_id AND l.lookup_key = c.lookup_key AND {{ matches_spelling("l.spelling"|bare_identifier, "c.value"|bare_identifier) }}
{%- endmacro %}
