{# A SELECT of a row per feature that compares the rows of `source` with those that `model` was trained on. #}
{% macro drift(model, source) -%}
{%- set sql = sqlnb._get_adapter_sql() -%}
WITH {{ sqlnb._score_rows(model, source, sqlnb._list_columns(source, sql), sql, false) }},
{{ sql.measure_drift }}
SELECT d.* FROM nb_checks AS k LEFT JOIN nb_drift_result AS d ON TRUE WHERE k.is_valid
{%- endmacro %}

{# Fails for each feature whose psi is above `maximum`. Put it on a model of sqlnb.drift, or on one of sqlnb.fit with a `source`. #}
{% test maximum_drift(model, maximum=0.25, source=none) %}
SELECT d.* FROM {{ '(' ~ sqlnb.drift(model, source) ~ ')' if source else model }} AS d WHERE NOT COALESCE(d.psi <= {{ maximum | float(-1) }}, FALSE)
{% endtest %}
