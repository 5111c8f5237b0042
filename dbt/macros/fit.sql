{# A SELECT of the model that predicts the column `target` of `source`. The arguments are those of nb_fit. #}
{% macro fit(source, target, features=none, exclude=[], kinds={}, alpha=1, tune=false) -%}
{%- set sql = sqlnb._get_adapter_sql() -%}
{%- set columns = sqlnb._list_columns(source, sql) -%}
{%- set options = [('target', target, none)] -%}
{%- for option, names in [('features', features or []), ('exclude', exclude or [])] -%}
  {%- for name in ([names] if names is string else names) %}{% do options.append((option, name, none)) %}{% endfor -%}
{%- endfor -%}
{%- for name, kind in kinds.items() %}{% do options.append(('kinds', name, kind)) %}{% endfor -%}
{%- set targets = [] -%}
{%- for column in columns if column.name | lower == target | lower %}{% do targets.append(column) %}{% endfor -%}
{%- set label = targets[0] if targets else {'key': 'CAST(NULL AS TEXT)', 'type': 'text'} -%}
WITH nb_source AS NOT MATERIALIZED (SELECT * FROM {{ source }}),
{{ sqlnb._select_schema(columns) }},
nb_settings AS (SELECT CAST({{ alpha | float(0) }} AS DOUBLE PRECISION) AS alpha, {{ (features is not none) | upper }} AS has_features),
nb_options (option, name, kind) AS (VALUES
  {%- for option, name, kind in options %}
  ('{{ option }}', {{ sqlnb._format_literal(name) }}, {{ sqlnb._format_literal(kind or '') }}){{ ',' if not loop.last }}
  {%- endfor %}
),
{{ sql.choose_columns }},
nb_rows AS MATERIALIZED (SELECT ROW_NUMBER() OVER () AS nb_row, {{ label.key }} AS nb_label, t.* FROM nb_source AS t),
nb_cells AS NOT MATERIALIZED (
  {%- for column in columns %}
  {{ 'UNION ALL ' if not loop.first }}SELECT t.nb_row, t.nb_label AS class, c.position, CASE WHEN c.is_counted THEN {{ column.key }} END AS value,
    CASE WHEN NOT c.is_counted THEN {{ column.number }} END AS x
  FROM nb_rows AS t JOIN nb_columns AS c ON c.position = {{ loop.index }}
  {%- endfor %}
),
nb_groups AS MATERIALIZED (
  SELECT 0 AS position, t.nb_label AS class, CAST(NULL AS TEXT) AS value, COUNT(*) AS n,
    CAST(NULL AS DOUBLE PRECISION) AS mean, CAST(NULL AS DOUBLE PRECISION) AS squares, CAST(NULL AS BIGINT) AS nonzero
  FROM nb_rows AS t GROUP BY t.nb_label
  UNION ALL
  SELECT c.position, c.class, COALESCE(c.value, CASE c.x WHEN 0 THEN '0' WHEN 1 THEN '1' END), COUNT(*),
    AVG(c.x), VAR_POP(c.x) * COUNT(*), NULL
  FROM nb_cells AS c WHERE c.value IS NOT NULL OR c.x IS NOT NULL GROUP BY 1, 2, 3
),
{{ sql.count_terms }}{% if tune %},
{{ sql.tune_terms }}{% endif %}
SELECT m.*, CAST(CASE WHEN m.feature_id = 0 THEN m.class END AS {{ label.sql_type if label.type not in ('text', 'list', 'other') else 'TEXT' }}) AS label
FROM {{ 'nb_tuned_model' if tune else 'nb_untuned_model' }} AS m
WHERE (SELECT k.is_valid FROM nb_checks AS k)
{%- endmacro %}
