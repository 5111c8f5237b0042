{# What the tokens of each document of a text `term` add to each class. #}
{% from "common/query_macros.sql" import each, cardinality_hint %}
{% from "transforms/tokens.sql" import pieces, tokens %}

{# What a row's document is joined by. #}
{% macro document_key(query, term) -%}
r.{% if dialect.materializes %}nb_row{% else %}{{ query.aliases.for_term("value", term) }}{% endif %}
{%- endmacro %}

{% macro select(query, term) -%}
{% set lookup = query.aliases.for_term("lookup", term) %}
{% set sums %}{% call(class) each(query.lookup_classes) -%}
  {% set evidence = query.aliases.for_class("class", class) -%}
  SUM(l.{{ evidence }}){% if term.kind.normalize %} / SQRT(CAST(COUNT(*) AS DOUBLE)){% endif %} AS {{ evidence }}
{%- endcall %}{% endset %}
{% set documents -%}
  SELECT {% if not dialect.materializes %}DISTINCT {% endif %}{{ document_key(query, term) }} AS doc,
    r.{{ query.aliases.for_term("value", term) }} AS document
  FROM nb_input AS r
{%- endset %}
{% set hinted_documents %}{{ documents }} {{ cardinality_hint() }}{% endset %}
{% if term.splits_on_spaces and dialect.has_string_split %}
{# Most substrings between spaces are a known token already. Of the others, only the distinct ones are tokenized. #}
{% set columns %}{% call(class) each(query.lookup_classes) %}l.{{ query.aliases.for_class("class", class) }}{% endcall %}{% endset %}
{% set others %}SELECT d.doc, UNNEST(d.others) AS document FROM nb_words AS d{% endset %}
{% set distinct_others %}SELECT d.document AS piece, d.document FROM ({{ others }}) AS d GROUP BY d.document{% endset %}
WITH nb_words AS MATERIALIZED (
  SELECT d.doc, {{ sums }}, list(d.document) FILTER (l.nb_value IS NULL) AS others
  FROM ({{ pieces(hinted_documents, ["doc"]) }}) AS d LEFT JOIN {{ lookup }} AS l ON l.nb_value = d.document
  GROUP BY d.doc
)
SELECT l.doc AS nb_value, {{ sums }}
FROM (
  SELECT l.doc, {{ columns }} FROM nb_words AS l
  UNION ALL
  SELECT d.doc, {{ columns }}
  FROM ({{ others }} {{ cardinality_hint() }}) AS d
  JOIN (
    SELECT d.piece, {{ sums }}
    FROM ({{ tokens(distinct_others, ["piece"], term) }}) AS d JOIN {{ lookup }} AS l ON l.nb_value = d.token
    GROUP BY d.piece
  ) AS l ON l.piece = d.document
) AS l
GROUP BY l.doc
{% else %}
SELECT d.doc AS nb_value, {{ sums }}
FROM ({{ tokens(hinted_documents, ["doc"], term) }}) AS d JOIN {{ lookup }} AS l ON l.nb_value = d.token
GROUP BY d.doc
{% endif %}
{%- endmacro %}
