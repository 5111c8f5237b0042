{# The normal density, over the columns of parameters/gaussians.sql. #}
{% from "common/conversions.sql" import is_negligible %}

{# An outlier is pulled in to where its square cannot overflow. It still decides the class. #}
{% macro clamp(x, low, high) -%}
CASE {% if dialect.rejects_underflow %}WHEN {{ is_negligible(x) }} THEN 0e0 {% endif %}WHEN {{ x }} BETWEEN {{ low }} AND {{ high }} THEN {{ x }}
     WHEN {{ dialect.call("is_finite", x) }} THEN LEAST(GREATEST({{ x }}, {{ low }}), {{ high }}) END
{%- endmacro %}

{% macro penalty(x, curvature, mean) %}{{ curvature }} * (({{ x }} - {{ mean }}) * ({{ x }} - {{ mean }})){% endmacro %}

{% macro log_density(x, baseline, curvature, mean, max_penalty=none) -%}
{{ baseline }} - {% if max_penalty is none %}{{ penalty(x, curvature, mean) }}
{%- else %}CASE WHEN {{ x }} IS NOT NULL THEN LEAST({{ penalty(x, curvature, mean) }}, {{ max_penalty }}) END{% endif %}
{%- endmacro %}
