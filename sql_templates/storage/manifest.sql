{# The manifest row of a stored model, and the checksum of its tables. `schemas` is TABLES of parameters/schema.py.
   The checksum's formula is part of the stored format. #}

{# Segments' keys often have one length, which is all that `text_hash` reads outside DuckDB. #}
{% macro _segment_hash() -%}
{% set key %}('.' || t.nb_segment || '.'){% endset %}
{% set alphabet = dialect.call("exact", "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"|literal) %}
17 * LENGTH({{ key }}) + 19 * STRPOS({{ alphabet }}, SUBSTRING({{ key }}, 2, 1)) + 1201 * STRPOS({{ alphabet }}, SUBSTRING({{ key }}, LENGTH({{ key }}) - 1, 1))
{%- endmacro %}

{# Sines are bounded, so the sum has the same digits in any row order, and a change in any row changes it. #}
{% macro _checksum(tables, schemas, is_segmented) -%}
{% for role, table in tables.items() %}
{% set columns = schemas[role].columns %}
(SELECT COALESCE(SUM(
  {% for group in schemas[role].checksum_groups %}
  SIN({{ loop.index }} * t.row_hash{% for column in group|map("bare_identifier") %} + CASE WHEN ABS(t.{{ column }}) < 1e15 THEN t.{{ column }} ELSE 5e-1 END{% endfor %})
  {%- if not loop.last %} +{% endif %}
  {% endfor %}
), 0) FROM (
  SELECT t.*, {{ dialect.call("text_hash", "t.class"|bare_identifier) }}
    {%- if is_segmented %} + {{ _segment_hash() }}{% endif %}
    {%- if "feature_id" in columns %} + 7 * t.feature_id{% endif %}
    {%- if "class_id" in columns %} + 11 * t.class_id{% elif "n" in columns %} + t.n{% endif %}
    {%- if "value" in columns %} + 13 * COALESCE({{ dialect.call("text_hash", "t.value"|bare_identifier) }}, 0){% endif %} AS row_hash
  FROM {{ table }} AS t
) AS t){% if not loop.last %} +{% endif %}
{% else %}0{% endfor %}
{%- endmacro %}

{% macro select_checksum(tables, schemas, is_segmented) %}SELECT {{ _checksum(tables, schemas, is_segmented) }} AS tables_sum{% endmacro %}

{# `values` maps each column but the checksum's to its value. #}
{% macro select_row(values, checksum_name, tables, schemas, is_segmented) -%}
SELECT {% for name, value in values.items() -%}
  {% if value is string %}CAST({{ value|literal }} AS TEXT){% else %}{{ value }}{% endif %} AS {{ name|bare_identifier }},
{% endfor %}
  CAST({{ _checksum(tables, schemas, is_segmented) }} AS DOUBLE) AS {{ checksum_name|bare_identifier }}
{%- endmacro %}

{% macro derive_revision(row, columns) -%}
SELECT {% for name in columns|map("bare_identifier") -%}
  {% if name == "revision" %}CAST(m.tables_sum AS TEXT) AS revision{% else %}m.{{ name }}{% endif %}{% if not loop.last %}, {% endif %}
{% endfor %}
FROM ({{ row }}) AS m
{%- endmacro %}

{% macro select_revision(manifest) -%}
SELECT m.revision FROM {{ manifest }} AS m ORDER BY m.serial_number DESC LIMIT 1
{%- endmacro %}

{% macro select_by_revision(manifest, revision) %}SELECT * FROM {{ manifest }} AS m WHERE m.revision = {{ revision|literal }}{% endmacro %}

{% macro count_classes_and_rows(statistics) -%}
SELECT COUNT(DISTINCT s.class) AS class_count, COALESCE(SUM(s.n), 0) AS row_count FROM {{ statistics }} AS s WHERE s.feature_id = 0
{%- endmacro %}

{# `table`, or an error if `revision` is no longer stored. A join, since PostgreSQL runs nothing in parallel above a scalar subquery. #}
{% macro guard_revision(table, manifest, revision) -%}
{% set message %}'The model changed after this query was made. Call predict again. Now: ' || m.revision{% endset %}
(SELECT t.* FROM {{ table }} AS t CROSS JOIN {{ manifest }} AS m
WHERE 1 = CASE WHEN m.revision = {{ revision|literal }} THEN 1 ELSE {{ dialect.call("raise_error", message) }} END)
{%- endmacro %}

{# `priors`, or an error if the stored model no longer fits a query that was exported earlier. A spec of format 1 has no
   `key`. `classes` are those that the query knows by their ids. #}
{% macro guard_structure(priors, manifest, key, digest, classes) -%}
{% set is_stale %}s.change_count > 0{% endset %}
{% set message = "The stored model has other features, bins, classes or rules than this query. Export the query again." %}
(SELECT p.* FROM {{ priors }} AS p CROSS JOIN (
  SELECT COUNT({{ dialect.call("raise_if", is_stale, message|literal) }}) AS error_count
  FROM (
    SELECT COUNT(*) AS change_count FROM (
      SELECT 1 AS is_changed FROM (SELECT m.spec FROM {{ manifest }} AS m ORDER BY m.serial_number DESC LIMIT 1) AS m
      WHERE STRPOS(m.spec, {{ '"%s": "'|format(key)|literal }}) > 0 AND STRPOS(m.spec, {{ digest|literal }}) = 0
      {% if classes %}
      UNION ALL SELECT 1 FROM {{ priors }} AS c WHERE CASE c.class
        {% for class in classes %}WHEN {{ dialect.call("exact", class.text|literal) }} THEN {{ class.id }} {% endfor %}ELSE 0 END <> c.class_id
      {% endif %}
    ) AS c
  ) AS s
  WHERE {{ is_stale }}
) AS g WHERE g.error_count = 0)
{%- endmacro %}
