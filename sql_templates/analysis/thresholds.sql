{# The thresholds of one class. `levels` are the rows of `ranking` in metrics.sql, as constants. It runs in DuckDB. #}
{% from "common/log_math.sql" import TIE %}

{% set SLACK = 1e-12 %}  {# the rounding error of a sum of weights #}

{# A threshold is the shortest decimal between two probabilities. It keeps clear of both by more than scoring takes for a
   tie, so it selects the same rows on every engine and in every run. Closer probabilities are selected together. #}
{% macro _select_candidates(levels) -%}
{% set margin %}(l.low - l.next_high - {{ 2.5 * TIE }}){% endset %}
SELECT ROUND((l.low + l.next_high) / 2, CAST(CEIL(-LOG10({{ margin }})) AS INT)) AS threshold, l.hits + l.misses AS "rows",
  l.hits / NULLIF(l.hits + l.misses, 0) AS "precision", l.hits / l.all_hits AS recall,
  l.hits / l.all_hits / NULLIF(l.hits + l.misses, 0) * (l.all_hits + l.all_misses) AS lift,
  l.hits / l.all_hits AS cumulative_gain, (l.hits + l.misses) / (l.all_hits + l.all_misses) AS share, l.*
FROM (
  SELECT l.*, LEAD(l.high, 1, 0e0) OVER (ORDER BY l.hits, l.misses, l.low DESC) AS next_high, MAX(l.hits) OVER () AS all_hits, MAX(l.misses) OVER () AS all_misses
  FROM ({{ levels }}) AS l
) AS l
WHERE {{ margin }} > 0
{%- endmacro %}

{% macro select(levels, columns) -%}
SELECT {{ columns|map("identifier")|commas }} FROM ({{ _select_candidates(levels) }}) AS c WHERE c.rows > 0 ORDER BY c.threshold DESC
{%- endmacro %}

{# The best threshold that meets the `goal`. Of equally good ones, it is the highest.
   For costs, `value` has those of a true positive, a false positive, a false negative and a true negative. #}
{% macro choose(levels, goal, value) -%}
SELECT c.threshold FROM ({{ _select_candidates(levels) }}) AS c
{% if goal == "precision" %}WHERE c.precision >= {{ value - SLACK }} ORDER BY c.hits DESC,
{% elif goal == "recall" %}WHERE c.rows > 0 AND c.recall >= {{ value - SLACK }} ORDER BY ROUND(c.precision, 12) DESC, c.hits DESC,
{% elif goal == "budget" %}WHERE c.rows > 0 AND c.rows <= {{ value * (1 + SLACK) }} ORDER BY c.rows DESC,
{% else %}
ORDER BY {{ value[0] }} * c.hits + {{ value[1] }} * c.misses + {{ value[2] }} * (c.all_hits - c.hits) + {{ value[3] }} * (c.all_misses - c.misses),
{% endif %}
  c.threshold DESC
LIMIT 1
{%- endmacro %}

{# The nearest that a threshold comes to each goal, for the error when none meets it. #}
{% macro select_limits(levels) -%}
SELECT MAX(c.precision), MAX(c.recall), MIN(c.rows) FROM ({{ _select_candidates(levels) }}) AS c WHERE c.rows > 0
{%- endmacro %}
