{# Statistics that came from another engine, spelled as this one spells them.
   `renumbered` maps term ids that differ between two models, and `label_aliases` are (class, the class that it joins). #}
{% from "common/conversions.sql" import respell_value %}

{% macro select(spec, statistics, renumbered=none, label_aliases=()) -%}
{% set always %}1 = 1{% endset %}
{% set id -%}
{% if renumbered %}CASE s.feature_id {% for old, new in renumbered.items() %}WHEN {{ old }} THEN {{ new }} {% endfor %}ELSE s.feature_id END
{%- else %}s.feature_id{% endif %}
{%- endset %}
{% set class -%}
{% if label_aliases -%}
CASE s.class {% for old, new in label_aliases %}WHEN {{ dialect.call("exact", old|literal) }} THEN {{ new|literal }} {% endfor %}ELSE s.class END
{%- else %}s.class{% endif %}
{%- endset %}
{% set fractions %}{{ id }} IN ({{ spec.fractional_term_ids|commas }}){% endset %}
SELECT {% if spec.segment %}{{ respell_value("s.nb_segment"|bare_identifier) }} AS nb_segment, {% endif %}{{ id }} AS feature_id,
  {{ respell_value("s.value"|bare_identifier, fractions if spec.fractional_term_ids else none) }} AS value,
  {{ respell_value(class, always if spec.target.type == "number" else none) }} AS class,
  s.n, s.weight, s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
FROM {{ statistics }} AS s
{%- endmacro %}
