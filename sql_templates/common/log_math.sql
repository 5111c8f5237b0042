{# Log space on every engine: none agrees on LN(0) or on an EXP that underflows. #}

{# Stands for the log of 0. It outweighs any sum of true logs, and sums of it do not overflow. #}
{% set IMPOSSIBLE = -1e200 %}

{# The same where it has to cancel out again and leave digits behind. #}
{% set NEARLY_IMPOSSIBLE = -1048576.0 %}

{# Scores closer than this differ by rounding alone. #}
{% set TIE = 1e-10 %}

{% macro log(p, of_zero=IMPOSSIBLE) %}CASE WHEN {{ p }} > 0 THEN LN({{ p }}) ELSE {{ of_zero }} END{% endmacro %}

{# A class's odds against the best class: the safe half of log-sum-exp. #}
{% macro odds(score, best) -%}
CASE WHEN {{ score }} - {{ best }} < -690 THEN 0e0 ELSE EXP({{ score }} - {{ best }}) END
{%- endmacro %}

{# The probability for given log odds. #}
{% macro sigmoid(log_odds, is_positive=false) -%}
{% set probability %}1 / (1 + EXP(-LEAST({{ log_odds }}, 690))){% endset %}
{% if is_positive %}{{ probability }}{% else %}CASE WHEN {{ log_odds }} < -690 THEN 0e0 ELSE {{ probability }} END{% endif %}
{%- endmacro %}

{% macro ruled_out(score, spec) -%}
{{ score }} < {{ (NEARLY_IMPOSSIBLE if spec.get_terms_by_kind("bernoulli") else IMPOSSIBLE) / 2 }}
{%- endmacro %}
