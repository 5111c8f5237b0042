{# The confusion query of a generated script. #}
{% from "common/conversions.sql" import as_target, is_label %}

{% macro select(pipeline, spec, weight) -%}
WITH
{{ pipeline.compile_ctes() }},
nb_confusion AS (
  SELECT r.nb_actual AS actual, r.nb_label1 AS predicted, {% if weight %}SUM(r.nb_weight){% else %}COUNT(*){% endif %} AS n
  FROM nb_posterior AS r
  WHERE {{ is_label("r.nb_actual"|bare_identifier) }}
  GROUP BY r.nb_actual, r.nb_label1
)
SELECT {{ as_target("c.actual"|bare_identifier, spec) }} AS actual, {{ as_target("c.predicted"|bare_identifier, spec) }} AS predicted, c.n
FROM nb_confusion AS c
{%- endmacro %}
