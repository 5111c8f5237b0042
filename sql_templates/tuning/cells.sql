{# Tuning knows a value only by the number of its cell. `cells` is a table of `select`. #}
{% from "common/normalization.sql" import distinct_spelling %}
{% from "parameters/cells.sql" import join_to_cells, with_cells %}
{% from "parameters/spellings.sql" import merge_spellings %}
{% from "scoring/terms.sql" import matches_value %}

{% macro select(spec, statistics, priors) -%}
{{ with_cells(statistics, priors, spec, spec.terms) }}
SELECT c.feature_id, c.value, c.cell, c.lookup_key FROM nb_cells AS c
{%- endmacro %}

{# The weighted count of each cell in each class, over all rows. #}
{% macro select_counts(spec, cells, statistics, priors) -%}
SELECT c.feature_id, c.cell, p.class_id, l.weight
FROM {{ cells }} AS c
{{ join_to_cells(merge_spellings(statistics, spec), ["l.weight"], spec.terms) }}
JOIN {{ priors }} AS p ON p.class = l.class
{%- endmacro %}

{# The cell of each value and token of the sampled rows. #}
{% macro select_row_cells(spec, cells, pipeline) -%}
WITH
{{ pipeline.compile_ctes() }}
SELECT e.feature_id, e.nb_row, l.cell
FROM nb_events AS e
JOIN (
  SELECT c.feature_id, c.cell, c.lookup_key AS value
    {%- if spec.has_variants(spec.terms) %}, {{ distinct_spelling("c", spec.terms, ["feature_id"]) }} AS spelling{% endif %}

  FROM {{ cells }} AS c
) AS l ON {{ matches_value(spec, "l") }}
{%- endmacro %}

{# The corrections that were `fitted` by cell and class id, by value and class. #}
{% macro select_corrections(cells, fitted, priors) -%}
SELECT c.feature_id AS feature_id, c.value AS value, p.class AS class, t.correction AS correction
FROM {{ fitted }} AS t
JOIN {{ cells }} AS c ON c.feature_id = t.feature_id AND c.cell = t.cell
JOIN {{ priors }} AS p ON p.class_id = t.class_id
{%- endmacro %}
