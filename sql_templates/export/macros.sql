{# The parameters and bodies of a stored model's macros. Each query is text, which DuckDB binds only when it is called. #}
{% from "common/conversions.sql" import as_key, as_number, is_label %}
{% from "common/query_macros.sql" import each, unpivot, unpivot_ids %}
{% from "analysis/outcomes.sql" import sum_outcomes %}
{% from "analysis/metrics.sql" import summarize %}
{% from "sources/labels.sql" import canonical_labels, select_from_rows %}

{% set MAX_REASONS = 10 %}

{% macro _define(text, options=none) -%}
(nb_table{% if options %}, {{ options }}{% endif %}) AS TABLE
WITH nb_argument AS NOT MATERIALIZED (FROM query_table(nb_table))
FROM query(CASE WHEN nb_table IS NOT NULL THEN {{ text }} END)
{%- endmacro %}

{% macro _raise(message) %}{{ ("SELECT error(%s)"|format(message|literal))|literal }}{% endmacro %}

{% macro refuse_large_model() %}{{ _define(_raise("This model is too large for a macro. Use sqlnb sql --stored.")) }}{% endmacro %}

{# Each argument is a WITH clause, then the final SELECT without and with probabilities. #}
{% macro predict(plain, with_reasons) -%}
{% macro choose(parts) %}{{ parts[0]|literal }} || CASE WHEN probabilities THEN {{ parts[2]|literal }} ELSE {{ parts[1]|literal }} END{% endmacro %}
{% set options %}probabilities := false, reasons := 0{% endset %}
{% set text -%}
CASE WHEN reasons = 0 THEN {{ choose(plain) }}
  WHEN reasons BETWEEN 1 AND {{ MAX_REASONS }} THEN 'SELECT COLUMNS(lambda c: COALESCE(TRY_CAST(regexp_extract(c, ''^reason_([1-9]|10)$'', 1) AS INT) <= '
    || reasons::INT || ', TRUE)) FROM (' || {{ choose(with_reasons) }} || ')'
  ELSE {{ _raise("reasons must be from 0 to %d."|format(MAX_REASONS)) }} END
{%- endset %}
{{ _define(text, options) }}
{%- endmacro %}

{% macro wrap_select(select) %}{{ _define(select|literal) }}{% endmacro %}

{% macro call_predict(name) %}{{ name }}('nb_labelled', probabilities := true){% endmacro %}

{# `scores` is a relation with the rows of `nb_labelled` and the `outputs`, which include the probabilities. #}
{% macro evaluate(query, outputs, scores, statistics, least_probability) -%}
{% set spec, classes, min_confidence = query.spec, query.classes, query.spec.rules.min_confidence %}
{% set target, weight = query.bindings[spec.target.name], query.bindings.get(spec.weight) %}
{% set names = spec.input_columns|map(attribute="name")|unique|list %}
{% set select %}
WITH nb_labelled AS NOT MATERIALIZED (
  SELECT {% call(name) each(names) %}t.{{ name|identifier }}{% endcall %}, l.canonical AS nb_actual,
    {{ as_number(weight) if weight else 1.0 }} AS nb_weight
  FROM nb_argument AS t
  JOIN ({{ canonical_labels(select_from_rows("nb_argument"|bare_identifier, target, none), statistics, spec.target.name) }}) AS l
    ON l.class = {{ as_key(target) }}
  WHERE {{ is_label("l.canonical"|bare_identifier) }}
),
nb_classes AS (SELECT {{ unpivot_ids(classes) }} AS class_id, {% call(class) unpivot(classes) %}{{ class.text|literal }}{% endcall %} AS class),
nb_class_outcomes AS (
  SELECT o.*, CASE WHEN o.actual = c.class THEN 1 ELSE 0 END AS hit
  FROM (
    SELECT t.nb_actual AS actual, c.class_id AS nb_class1, t.nb_weight AS weight, {{ unpivot_ids(classes) }} AS class_id,
      {% if min_confidence %}(t.confidence >= {{ min_confidence }})::INT{% else %}1{% endif %} AS answered,
      {% call(output) unpivot(outputs[2:]) %}t.{{ output.name|identifier }}{% endcall %} AS p
    FROM {{ scores }} AS t JOIN nb_classes AS c ON TRY(cast_to_type(c.class, t.prediction)) = t.prediction
    WHERE t.nb_weight > 0
  ) AS o
  JOIN nb_classes AS c ON c.class_id = o.class_id
),
nb_outcomes AS MATERIALIZED ({{ sum_outcomes(1, true, least_probability) }}),
{{ summarize("nb_outcomes"|bare_identifier, least_probability) }}
{% if min_confidence %}
{# As in `Evaluation`, the metrics of the confusion matrix count only the answered rows. #}
SELECT m.* REPLACE ({% call(name) each(["accuracy", "macro_f1", "majority_accuracy"]|map("bare_identifier")|list) %}COALESCE(a.{{ name }}, 0) AS {{ name }}{% endcall %})
FROM nb_metrics AS m, (
  WITH nb_answered AS (FROM nb_outcomes WHERE answered = 1), {{ summarize("nb_answered"|bare_identifier, least_probability) }} FROM nb_metrics
) AS a
{% else %}
FROM nb_metrics AS m
{% endif %}
WHERE CASE WHEN m."rows" IS NULL THEN error('No row has a label, so there is nothing to evaluate.') ELSE TRUE END
{% endset %}
{{ _define(select|literal) }}
{%- endmacro %}
