{# Short statements that select from, create and drop tables. #}

{% macro select_all(relation, limit=none) -%}
SELECT * FROM {{ relation }} AS t{% if limit is not none %} LIMIT {{ limit }}{% endif %}
{%- endmacro %}

{% macro select(columns, relation) %}SELECT {{ columns|commas }} FROM {{ relation }} AS t{% endmacro %}

{% macro select_value(expression) %}SELECT {{ expression }} AS result{% endmacro %}

{% macro execute(name, arguments) %}EXECUTE {{ name }}({{ arguments|commas }}){% endmacro %}

{% macro subquery(select) %}(
{{ select }}
){% endmacro %}

{% macro count(relation) %}SELECT COUNT(*) AS n FROM {{ relation }} AS t{% endmacro %}

{% macro create(table, select, temporary=false) -%}
CREATE {% if temporary %}TEMPORARY {% endif %}TABLE {{ table }} AS {{ select }}
{%- endmacro %}

{% macro insert(table, select, columns=none) -%}
INSERT INTO {{ table }} {% if columns %}({{ columns|map("identifier")|commas }}) {% endif %}{{ select }}
{%- endmacro %}

{% macro drop(table) %}DROP TABLE IF EXISTS {{ table }}{% endmacro %}

{# `columns` maps each name to its portable type. #}
{% macro declare_table(table, columns, if_missing=false) -%}
CREATE TABLE {% if if_missing %}IF NOT EXISTS {% endif %}{{ table }} ({% for name, type in columns.items() -%}
  {{ name|bare_identifier }} {{ type|type }}{% if type == "TEXT" and dialect.binary_collation %} COLLATE {{ dialect.binary_collation }}{% endif %}
  {%- if not loop.last %}, {% endif %}
{%- endfor %})
{%- endmacro %}

{% macro delete_rows(table, condition=none) -%}
{% if dialect.has_row_deletes %}DELETE FROM {{ table }} WHERE {% if condition %}{{ condition }}{% else %}1 = 1{% endif %}
{%- else %}TRUNCATE TABLE {{ table }}{% endif %}
{%- endmacro %}

{% macro create_view(name, select, alias) -%}
CREATE VIEW {{ name }} AS SELECT * FROM ({{ select }}) AS {{ alias|bare_identifier }}
{%- endmacro %}

{% macro drop_view(name) %}DROP VIEW {{ name }}{% endmacro %}

{# The query reads `nb_argument`. As a string that depends on the argument, it is planned at the call, not at creation. #}
{% macro create_macro(name, definition) %}CREATE OR REPLACE MACRO {{ name }}{{ definition }}{% endmacro %}

{% macro drop_macro(name) %}DROP MACRO TABLE IF EXISTS {{ name }}{% endmacro %}

{# SQLite's type names happen to sort from the narrowest to the widest: integer, real, text. #}
{% macro select_widest_types(columns, relation) -%}
SELECT {% for name in columns %}MAX(NULLIF(TYPEOF(t.{{ name|identifier }}), 'null')){% if not loop.last %}, {% endif %}{% endfor %}
FROM {{ relation }} AS t
{%- endmacro %}

{% macro select_for_upload(types, relation) -%}
SELECT {% for name, type in types.items() -%}
  {% set x %}CAST(t.{{ name|identifier }} AS {{ type|type }}){% endset -%}
  {% if type == "DOUBLE" %}CASE WHEN isfinite({{ x }}) THEN {{ x }} END{% else %}{{ x }}{% endif %}{% if not loop.last %}, {% endif %}
{% endfor %}

FROM {{ relation }} AS t
{%- endmacro %}

{% macro select_classes(statistics) %}SELECT s.class FROM {{ statistics }} AS s WHERE s.feature_id = 0{% endmacro %}

{% macro limit_rows(select, row_count) %}{{ select }}
LIMIT {{ row_count }}{% endmacro %}

{% macro filter_folds(relation, folds) %}(SELECT * FROM {{ relation }} AS t WHERE t.nb_fold IN ({{ folds|commas }})){% endmacro %}

{% macro count_fold_rows(relation) %}SELECT t.nb_fold, COUNT(*) AS n FROM {{ relation }} AS t GROUP BY t.nb_fold{% endmacro %}

{% macro try_pattern(pattern) %}SELECT regexp_matches('', {{ pattern|literal }}){% endmacro %}

{# `aliases` maps each column to its name in the uploaded table. `casts` gives the types of those stored as text. #}
{% macro select_from_upload(table, aliases, casts, position) -%}
SELECT {% for name, alias in aliases.items() -%}
  {% if name in casts %}CAST(t.{{ alias|bare_identifier }} AS {{ casts[name]|type }}){% else %}t.{{ alias|bare_identifier }}{% endif %} AS {{ name|identifier }},
{% endfor %}
  t.row_index AS {{ position|identifier }}
FROM {{ table }} AS t
{%- endmacro %}

{# A DuckDB relation from the text of one list per column. `types` maps each name to its type, as SQL. #}
{% macro unpack_lists(types, lists) -%}
(SELECT {% for name, type in types.items() -%}
  UNNEST(CAST({{ lists[loop.index0] }} AS {{ type }}[])) AS {{ name|identifier }}{% if not loop.last %}, {% endif %}
{% endfor %})
{%- endmacro %}
