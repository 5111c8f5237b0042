{# A SELECT of one row that measures `model` on the labelled rows of `source`: accuracy, log_loss, roc_auc and more. #}
{% macro evaluate(model, source) -%}
{%- set sql = sqlnb._get_adapter_sql() -%}
WITH {{ sqlnb._score_rows(model, source, sqlnb._list_columns(source, sql), sql, true) }},
{{ sql.evaluate_rows }}
SELECT m.* FROM nb_metrics AS m WHERE (SELECT k.is_valid FROM nb_label_checks AS k)
{%- endmacro %}

{# Fails below the accuracy `minimum`. Put it on a model of sqlnb.evaluate, or on one of sqlnb.fit with a `source`. #}
{% test minimum_accuracy(model, minimum, source=none) %}
SELECT e.accuracy FROM {{ '(' ~ sqlnb.evaluate(model, source) ~ ')' if source else model }} AS e WHERE NOT COALESCE(e.accuracy >= {{ minimum | float(2) }}, FALSE)
{% endtest %}
