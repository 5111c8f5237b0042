{# ln P(x) = x ln(rate) - rate - ln(x!). The last part is the same for every class, so only `explain` adds it. #}
{% from "common/log_math.sql" import log %}

{# The rate. A class with no value borrows the column's. #}
{% macro probability() -%}
COALESCE((c.n + c.alpha) / NULLIF(c.class_rows, 0), (c.value_total + c.alpha) / c.all_rows)
{%- endmacro %}

{% macro evidence(rate) %}{{ log(rate) }}{% endmacro %}

{% macro baseline(rate) %}-{{ rate }}{% endmacro %}

{% macro log_constant(x) %}-{{ log_factorial(x) }}{% endmacro %}

{# ln(x!) by Stirling's series at x + 9, which is good to 1e-12, stepped back down. #}
{% macro log_factorial(x) -%}
{% set z %}({{ x }} + 9e0){% endset -%}
(({{ z }} - 5e-1) * LN({{ z }}) - {{ z }} + 9.189385332046727e-1
  + (1e0 / 12 - (1e0 / 360 - (1e0 / 1260 - 1e0 / 1680 / POWER({{ z }}, 2)) / POWER({{ z }}, 2)) / POWER({{ z }}, 2)) / {{ z }}
  - LN({% for step in range(1, 9) %}({{ x }} + {{ step }}){% if not loop.last %} * {% endif %}{% endfor %}))
{%- endmacro %}
