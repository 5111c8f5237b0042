{# Statements that merge the rows of `staged` into `table`. `keys` maps each key column to whether it holds text. #}
{% from "common/query_macros.sql" import each %}

{% macro _key(alias, name, keys) -%}
{% set column %}{{ alias }}.{{ name|identifier }}{% endset %}
{{ dialect.call("exact_key", column) if keys[name] else column }}
{%- endmacro %}

{% macro _keys_match(alias, keys) -%}
{% for name in keys %}{{ _key(alias, name, keys) }} = {{ _key("nb_new"|bare_identifier, name, keys) }}{% if not loop.last %} AND {% endif %}{% endfor %}
{%- endmacro %}

{% macro _assignments(columns, keys) -%}
{% call(name) each(columns|reject("in", keys)|list) %}{{ name|identifier }} = nb_new.{{ name|identifier }}{% endcall %}
{%- endmacro %}

{% macro _staged_columns(columns) %}{% call(name) each(columns) %}nb_new.{{ name|identifier }}{% endcall %}{% endmacro %}

{# One row: the number of keys that have a NULL, and of those that several rows share. #}
{% macro count_invalid_keys(staged, keys) -%}
SELECT COUNT(CASE WHEN k.null_count > 0 THEN 1 END) AS null_keys, COUNT(CASE WHEN k.n > 1 THEN 1 END) AS repeated_keys
FROM (
  SELECT COUNT(*) AS n,
    COUNT(CASE WHEN {% for name in keys %}nb_new.{{ name|identifier }} IS NULL{% if not loop.last %} OR {% endif %}{% endfor %} THEN 1 END) AS null_count
  FROM {{ staged }} AS nb_new GROUP BY {% call(name) each(keys) %}{{ _key("nb_new"|bare_identifier, name, keys) }}{% endcall %}

) AS k
{%- endmacro %}

{# Some engines take no alias for the target, so its unqualified `name` is used. #}
{% macro update_matches(table, name, staged, columns, keys) -%}
UPDATE {{ table }} SET {{ _assignments(columns, keys) }} FROM {{ staged }} AS nb_new WHERE {{ _keys_match(name|identifier, keys) }}
{%- endmacro %}

{% macro select_unmatched(table, staged, columns, keys) -%}
SELECT {{ _staged_columns(columns) }} FROM {{ staged }} AS nb_new
WHERE NOT EXISTS (SELECT 1 FROM {{ table }} AS t WHERE {{ _keys_match("t"|bare_identifier, keys) }})
{%- endmacro %}

{# A deletion that runs asynchronously on each replica cannot read `staged`, so the keys pass through the client, as text. #}
{% macro _as_text(keys) %}{% call(name) each(keys) %}CAST({{ name|identifier }} AS TEXT){% endcall %}{% endmacro %}

{% macro select_matching_keys(table, staged, keys) -%}
SELECT DISTINCT {{ _as_text(keys) }} FROM {{ table }}
WHERE ({{ keys|map("identifier")|commas }}) IN (SELECT {{ _staged_columns(keys) }} FROM {{ staged }} AS nb_new)
{%- endmacro %}

{% macro delete_keys(table, keys, rows) -%}
DELETE FROM {{ table }} WHERE ({{ _as_text(keys) }}) IN ({% call(row) each(rows) %}({{ row|literals }}){% endcall %})
{%- endmacro %}

{% macro merge(table, staged, columns, keys) -%}
MERGE INTO {{ table }} AS t USING {{ staged }} AS nb_new ON {{ _keys_match("t"|bare_identifier, keys) }}
WHEN MATCHED THEN UPDATE SET {{ _assignments(columns, keys) }}
WHEN NOT MATCHED THEN INSERT ({{ columns|map("identifier")|commas }}) VALUES ({{ _staged_columns(columns) }})
{%- endmacro %}
