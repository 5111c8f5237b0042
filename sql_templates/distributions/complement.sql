{# Rennie's weights: a token counts for a class by how rare it is in all the other classes. #}

{% macro probability() -%}
(c.value_total - c.n + c.alpha) / (c.grand_total - c.class_total + c.alpha * c.vocabulary)
{%- endmacro %}

{% macro evidence(p) %}-LN({{ p }}){% endmacro %}

{% macro baseline(p) %}0e0{% endmacro %}
