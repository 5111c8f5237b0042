{# The class, weight and fold of each sampled row. #}
{% from "common/conversions.sql" import as_key, as_number, key_text %}

{% macro select(bindings, priors, sample, spec) -%}
{% set target = bindings[spec.target.name] %}
SELECT t.nb_sample_index, p.class_id, {{ as_number(bindings[spec.weight]) if spec.weight else 1.0 }} AS weight, t.nb_fold
FROM {{ sample }} AS t JOIN {{ priors }} AS p ON p.class = {{ key_text(target, as_key(target)) }}
ORDER BY t.nb_sample_index
{%- endmacro %}
