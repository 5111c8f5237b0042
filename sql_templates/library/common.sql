{# The macro library and the dbt package know no column when they are written, so the terms are rows and not a spec.
   Each macro of this directory is a list of CTEs. `spec` is a GenericSpec of export/library.py.
   An interface defines `nb_schema` (position, name, sql_type), `nb_settings`, and the CTEs that read the source. #}
{% from "common/conversions.sql" import as_key, as_number, finite, key_text %}
{% from "sources/rules.sql" import assertion %}
{% from "transforms/tokens.sql" import tokens %}

{% set MATERIALIZED = dialect.get_cte_hint(false) %}
{% set INLINED = dialect.get_cte_hint(true) %}

{# The CTE `name` of the caller's SELECT, for the hashed side of joins. DuckDB's estimate of a derived relation can be
   far above that of the source's cells, but it takes an UNNEST of one list for a few rows. #}
{% macro small_cte(name) -%}
{{ name|bare_identifier }} AS {{ MATERIALIZED }} (
{% if dialect.underestimates_unnest %}SELECT item.* FROM (SELECT UNNEST(list(nb_item)) AS item FROM ({{ caller() }}) AS nb_item) AS u
{% else %}{{ caller() }}{% endif %}
)
{%- endmacro %}

{% macro logical_type(sql_type, patterns) -%}
CASE {% for type, pattern in patterns.items() -%}
  WHEN regexp_matches(LOWER({{ sql_type }}), {{ ("^(" ~ pattern ~ ")$")|literal }}) THEN {{ type|literal }}
{% endfor %}ELSE 'other' END
{%- endmacro %}

{# The `keys` and a `token` per occurrence, from a SELECT of the `keys`, `kind`, `type` and `value`. #}
{% macro select_tokens(spec, values, keys) -%}
{% for (kind, type), term in spec.token_terms.items() %}
{% set documents %}
  SELECT {% if not term.is_bag_of_words %}ROW_NUMBER() OVER () AS document_id, {% endif %}v.*, v.value AS document
  FROM ({{ values }}) AS v WHERE v.kind = {{ kind|literal }} AND v.type = {{ type|literal }}
{% endset %}
{% if not loop.first %}UNION ALL{% endif %}
SELECT {% for key in keys %}d.{{ key|bare_identifier }}, {% endfor %}d.token
FROM ({{ tokens(documents, ([] if term.is_bag_of_words else ["document_id"]) + keys, term) }}) AS d
{% endfor %}
{%- endmacro %}

{# A CTE `name` whose one row raises the first of the `problems` by its `priority`, and otherwise has `is_valid`. #}
{% macro check_problems(name, problems) -%}
{% set is_problem %}p.problem IS NOT NULL{% endset %}
{{ name|bare_identifier }} AS {{ MATERIALIZED }} (
  SELECT {{ assertion(is_problem, "p.problem"|bare_identifier) }} AS is_valid
  FROM (
    SELECT SUBSTRING(MIN(CAST(p.priority AS TEXT) || p.problem), 2) AS problem FROM ({{ problems }}) AS p WHERE p.problem <> 'none'
  ) AS p
)
{%- endmacro %}

{# The model table, from its `terms` and `statistics`, and the `bins` of a tuned one. See docs/storage-format.md. #}
{% macro select_model(spec, terms, statistics, bins=none) -%}
SELECT {{ spec.table_format }} AS sqlnb_table_format, f.feature_id, f.feature, f.type, f.kind, f.reason, f.alpha, f.importance,
  {% if bins %}b.high{% else %}CAST(NULL AS DOUBLE){% endif %} AS edge,
  s.value, s.class, s.n, s.weight, s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
FROM {{ terms }} AS f
LEFT JOIN {{ statistics }} AS s ON s.feature_id = f.feature_id
{% if bins %}LEFT JOIN {{ bins }} AS b ON b.feature_id = s.feature_id AND b.value = s.value{% endif %}
{%- endmacro %}

{# For an interface that knows each `column`'s type: the text under which its value is counted, and its finite number. #}
{% macro read_key(column) -%}
{% set content = dialect.call("join_list", column.sql) if column.source_type == "list" else none %}
{{ dialect.call("exact", content) if content else key_text(column, as_key(column)) }}
{%- endmacro %}

{% macro read_number(column) %}{{ finite(as_number(column)) }}{% endmacro %}
