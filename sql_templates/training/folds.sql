{# The labelled rows, each with its `nb_fold` from 0. Folds come from `fold_column`, or are assigned round-robin
   to the rows sorted by class and shuffled by the content of their `terms`: stratified, and the same in any row
   order, column order and source. With a `share` below 1, only that share of the rows is kept, numbered by `nb_sample_index`. #}
{% from "common/query_macros.sql" import each %}
{% from "common/conversions.sql" import as_key, as_number, finite, is_training_row, key_text %}
{% from "common/normalization.sql" import clean_text %}
{% from "transforms/tokens.sql" import document %}

{% macro select(spec, source, bindings, terms, fold_count, fold_column, share, names) -%}
{% set target = bindings[spec.target.name] %}
{% set class = key_text(target, as_key(target)) %}
{% set columns %}{% call(name) each(names) %}t.{{ name|identifier }}{% endcall %}{% endset %}
{% set is_labelled = is_training_row(target, bindings.get(spec.weight)) %}
{# Sources write booleans in different cases, which must not change the order. #}
{% macro canonical(x, column) -%}
{% set text %}CASE WHEN LOWER({{ x }}) IN ('true', 'false') THEN LOWER({{ x }}) ELSE {{ x }} END{% endset %}
{{ dialect.call("exact", text) if column.training_type == "text" else x }}
{%- endmacro %}
{# The same of clean text. On DuckDB, ASCII without padding that starts with neither f nor t skips both steps. #}
{% macro canonical_text(x, column) -%}
{% if dialect.has_fast_regex -%}
CASE WHEN ascii({{ x }}) > 32 AND (ascii({{ x }}) | 32) NOT IN (102, 116) AND strlen({{ x }}) = length({{ x }}) AND ascii({{ x }}[-1]) > 32
  THEN {{ x }} ELSE {{ canonical(clean_text(x), column) }} END
{%- else %}{{ canonical(clean_text(x), column) }}{% endif %}
{%- endmacro %}
{% set content -%}
  {% for term in terms -%}
    {% set column = bindings[term.column.name] -%}
    {% if term.reads_number or column.training_type in ("integer", "number") %}{{ finite(as_number(column)) }}
    {%- elif term.shape == "tokens" %}{{ document(column) }}
    {%- else %}{{ (canonical_text if column.is_normalized else canonical)(as_key(column), column) }}{% endif %},
  {% endfor %}
  {% if spec.weight %}{{ as_number(bindings[spec.weight]) }}, {% endif %}{{ canonical(class, target) }}
{%- endset %}
{# One sort key, of the class and then the row, is twice as fast as two. #}
{% set shuffled %}(hash({{ canonical(class, target) }}) >> 40 << 40) | (hash({{ content }}) >> 24){% endset %}
{% if fold_column %}
SELECT {{ columns }}, DENSE_RANK() OVER (ORDER BY {{ as_key(fold_column) }}) - 1 AS nb_fold
FROM {{ source.sql }} AS t
WHERE {{ is_labelled }}
{% else %}
{% set sample_index %}CAST(FLOOR(t.nb_shuffled_index * {{ share }}) AS BIGINT){% endset %}
SELECT {{ columns }}, {{ sample_index }} AS nb_sample_index, {{ sample_index }} % {{ fold_count }} AS nb_fold
FROM (
  {% if dialect.has_hash and source.position %}
  {# Sorting only the positions is several times faster than sorting whole rows. #}
  SELECT {{ columns }}, p.nb_shuffled_index
  FROM {{ source.sql }} AS t
  JOIN (
    SELECT {{ source.position }} AS nb_position, ROW_NUMBER() OVER (ORDER BY {{ shuffled }}) - 1 AS nb_shuffled_index
    FROM {{ source.sql }} AS t WHERE {{ is_labelled }}
  ) AS p ON p.nb_position = {{ source.position }}
  {% elif dialect.has_hash %}
  SELECT {{ columns }}, ROW_NUMBER() OVER (ORDER BY {{ shuffled }}) - 1 AS nb_shuffled_index
  FROM {{ source.sql }} AS t WHERE {{ is_labelled }}
  {% else %}
  {# No hash function is portable, so each row's rank in sorted order is scrambled by arithmetic. #}
  SELECT {{ columns }}, ROW_NUMBER() OVER (
    ORDER BY {{ class }}, ((t.nb_rank * 48271 + 12345) % 2147483647 * (t.nb_rank % 2147483647) % 2147483647 * 69621) % 2147483647, t.nb_rank
  ) - 1 AS nb_shuffled_index
  FROM (
    SELECT {{ columns }}, CAST(ROW_NUMBER() OVER (ORDER BY {{ content }}) AS BIGINT) AS nb_rank
    FROM {{ source.sql }} AS t WHERE {{ is_labelled }}
  ) AS t
  {% endif %}
) AS t
{% if share < 1 %}WHERE {{ sample_index }} > FLOOR((t.nb_shuffled_index - 1) * {{ share }}){% endif %}
{% if dialect.has_hash %}ORDER BY nb_fold{% endif %}
{% endif %}
{%- endmacro %}
