{# A SELECT of the rows of `source` with a `prediction` and its `confidence`. `probabilities` adds `p_<class>` for each
   class, and `reasons` adds that many `reason_<rank>`. #}
{% macro predict(model, source, probabilities=false, reasons=0) -%}
{%- set sql = sqlnb._get_adapter_sql() -%}
{%- set columns = sqlnb._list_columns(source, sql) -%}
{%- set outputs = [('prediction', 'm.label'), ('confidence', '1 / d.total')] -%}
{%- set classes = run_query("SELECT 'p_' || class FROM " ~ model ~ ' WHERE feature_id = 0 ORDER BY label') if execute and probabilities else [] -%}
{%- for row in classes %}{% do outputs.append((row[0], 'p.p' ~ loop.index)) %}{% endfor -%}
{%- for rank in range(1, reasons + 1) %}{% do outputs.append(('reason_' ~ rank, 'w.reason' ~ rank)) %}{% endfor -%}
{%- set names = columns | map(attribute='name') | map('lower') | list -%}
{%- for name, _ in outputs + [('nb_row', none)] if name | lower in names -%}
  {%- do exceptions.raise_compiler_error('The source already has the column ' ~ name ~ '. Rename or drop it.') -%}
{%- endfor -%}
WITH {{ sqlnb._score_rows(model, source, columns, sql, false) }}{% if reasons %},
{{ sql.explain_rows }}{% endif %}
SELECT {% for column in columns %}t.{{ column.quoted }}, {% endfor %}
  {%- for name, expression in outputs %}
  {{ expression }} AS {{ sqlnb._quote_name(name) }}{{ ',' if not loop.last }}
  {%- endfor %}
FROM nb_rows AS t
JOIN nb_decisions AS d ON d.nb_row = t.nb_row
JOIN nb_priors AS c ON c.class_id = d.class_id
JOIN nb_model AS m ON m.feature_id = 0 AND m.class = c.class
{%- if classes %}
JOIN (
  SELECT s.nb_row
    {%- for row in classes %},
    MAX(CASE WHEN c.class = {{ sqlnb._format_literal(row[0][2:]) }} THEN s.probability END) AS p{{ loop.index }}
    {%- endfor %}
  FROM nb_probabilities AS s JOIN nb_priors AS c ON c.class_id = s.class_id
  GROUP BY s.nb_row
) AS p ON p.nb_row = t.nb_row
{%- endif %}
{%- if reasons %}
LEFT JOIN (
  SELECT r.nb_row{% for rank in range(1, reasons + 1) %}, MAX(CASE WHEN r.reason_rank = {{ rank }} THEN r.reason END) AS reason{{ rank }}{% endfor %}
  FROM nb_reasons AS r GROUP BY r.nb_row
) AS w ON w.nb_row = t.nb_row
{%- endif %}
WHERE (SELECT k.is_valid FROM nb_checks AS k)
{%- endmacro %}
