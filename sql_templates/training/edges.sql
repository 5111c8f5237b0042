{# The `edges` of training/bins.sql as one row: `edge_3_1` is the upper edge of term 3's first bin. Unused ones are NULL. #}

{% macro select(terms, edges) -%}
SELECT {% for term in terms %}{% for bin in range(1, term.kind.bins) -%}
  MAX(CASE WHEN b.feature_id = {{ term.id }} AND b.bin = {{ bin }} THEN b.edge END) AS edge_{{ term.id }}_{{ bin }}
  {%- if not loop.last %}, {% endif %}
{% endfor %}{% if not loop.last %}, {% endif %}{% endfor %}

FROM ({{ edges }}) AS b
{%- endmacro %}
