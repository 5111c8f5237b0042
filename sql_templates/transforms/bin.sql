{# A number cut at edges, then categorical. A generated script reads its edges from the one-row table `e`. #}
{% from "common/conversions.sql" import as_number, finite %}

{% macro apply(column, term) -%}
{% set x = as_number(column, as_decimal=true) %}
{% set kind = term.kind %}
{% set bin -%}
CASE WHEN {{ finite(x) }} IS NULL THEN NULL
{% if kind.edges is none %}
  {% for bin in range(1, kind.bins) %}WHEN {{ x }} <= e.edge_{{ term.id }}_{{ bin }} THEN 'bin {{ bin }}' {% endfor %}
  ELSE 'bin {{ kind.bins }}'
{% else %}
  {% for edge in kind.edges %}WHEN {{ x }} <= {{ edge }} THEN {{ kind.labels[loop.index0]|literal }} {% endfor %}
  ELSE {{ kind.labels|last|literal }}
{% endif %}
END
{%- endset %}
{{ dialect.call("exact", bin) }}
{%- endmacro %}
