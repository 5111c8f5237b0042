{# Every row starts from "all tokens absent", and each token present swaps its absence for its presence.
   So the work follows the tokens present, not the vocabulary. #}
{% from "common/log_math.sql" import log, NEARLY_IMPOSSIBLE %}

{% macro probability() -%}
COALESCE((c.n + c.alpha) / NULLIF(c.class_rows + 2 * c.alpha, 0), 5e-1)
{%- endmacro %}

{% macro evidence(p) %}{{ log(p) }} - {{ baseline(p) }}{% endmacro %}

{% macro baseline(p) -%}
{% set absent %}(1 - {{ p }}){% endset %}{{ log(absent, NEARLY_IMPOSSIBLE) }}
{%- endmacro %}
