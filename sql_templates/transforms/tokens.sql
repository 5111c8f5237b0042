{# Documents to tokens. #}
{% from "common/query_macros.sql" import optimization_fence, unpivot, unpivot_join %}
{% from "common/conversions.sql" import text %}
{% from "common/normalization.sql" import clean_text, without_markers %}

{# A list becomes its items with a separator between them, so that every document is text. #}
{% macro apply(column, term) -%}
{% set content = dialect.call("join_list", column.sql) if column.training_type == "list" else without_markers(text(column.sql), column) %}
{{ dialect.call("exact", clean_text(content) if column.is_cleaned else content) }}
{%- endmacro %}

{# Composing is slow, so it waits until a document is split into pieces, of which few are distinct and not ASCII. #}
{% macro compose(text, column) %}{{ dialect.call("compose", text) if column.is_normalized else text }}{% endmacro %}

{% macro document(column) %}{{ dialect.call("exact", compose(apply(column, none), column)) }}{% endmacro %}

{# Takes a SELECT of `keys` and `document`; gives `keys` and `token`, a row per occurrence.
   Where the kind looks at whole documents (n-grams, presence), the keys must tell documents apart. #}
{% macro tokens(documents, keys, term) -%}
{% set kind = term.kind %}
{% set words = _words(documents, keys, term) %}
SELECT {% if kind.once_per_document %}DISTINCT {% endif %}{{ _keys(keys) }}, {{ dialect.call("exact", "d.token"|bare_identifier) }} AS token
FROM ({{ _grams(words, keys, term) if kind.sizes != (1,) else words }}) AS d
WHERE d.token IS NOT NULL
{%- endmacro %}

{# Takes the same; gives `keys` and `document`, a row per stretch between spaces. Most stretches repeat,
   so it is far quicker to group them and run the regular expression on the distinct ones. #}
{% macro pieces(documents, keys) -%}
{# With the split in a step of its own, a long document costs time in proportion to its length. #}
SELECT {{ _keys(keys) }}, UNNEST(d.pieces) AS document
FROM (SELECT {{ _keys(keys) }}, string_split(d.document, ' ') AS pieces FROM ({{ documents }}) AS d) AS d
{%- endmacro %}

{% macro _keys(keys) -%}
{% for key in keys %}d.{{ key|bare_identifier }}{% if not loop.last %}, {% endif %}{% endfor %}
{%- endmacro %}

{% macro _words(documents, keys, term) -%}
{% set kind = term.kind %}
{% set document = "d.document"|bare_identifier %}
{% set token_list = "d.token_list"|bare_identifier %}
{% set ordered = kind.sizes != (1,) %}
SELECT {{ _keys(keys) }}, {% if ordered %}d.token_index, {% endif %}
  {# Only a run of white space is longer than one character. #}
  {% if kind.characters %}CASE WHEN LENGTH(d.token || '.') > 2 THEN ' ' ELSE d.token END{% else %}d.token{% endif %} AS token
FROM (
  SELECT {{ _keys(keys) }}, {{ dialect.call("item", token_list) }} AS token
    {%- if ordered %}, {{ dialect.call("item_index", token_list) }} AS token_index{% endif %}
  FROM (
    SELECT {{ _keys(keys) }},
    {% if term.column.type == "list" %}
      {{ dialect.call("split_list", document) }} AS token_list
    {% else %}
      {% set matches = dialect.call("find_matches", dialect.call("lower", compose(document, term.column)), dialect.get_token_pattern(kind)|literal) %}
      {% if term.splits_on_spaces and dialect.has_string_split %}
      {# Most pieces are one plain word, which is far quicker to tell than to extract. #}
      CASE WHEN regexp_full_match({{ document }}, '[a-z0-9_]{2,}') THEN [{{ document }}] ELSE {{ matches }} END AS token_list
      {% else %}
      {{ matches }} AS token_list
      {% endif %}
    {% endif %}
    FROM ({{ documents }}) AS d {{ optimization_fence() }}
  ) AS d {{ dialect.join("items", token_list) }}
) AS d
WHERE LENGTH(d.token || '.') > 1
  {% if kind.stop_words %}AND {{ dialect.call("exact", "d.token"|bare_identifier) }} NOT IN ({{ kind.stop_words|literals }}){% endif %}
{%- endmacro %}

{% macro _grams(words, keys, term) -%}
{% set sizes = term.kind.sizes %}
SELECT {{ _keys(keys) }},
  {% call(size) unpivot(sizes) -%}
    d.token{% for step in range(1, size) %}{% if not term.kind.characters %} || ' '{% endif %} || d.next{{ step }}{% endfor %}
  {%- endcall %} AS token
FROM (
  SELECT {{ _keys(keys) }}, d.token
    {%- for step in range(1, sizes|last) %},
    LEAD(d.token, {{ step }}) OVER (PARTITION BY {{ _keys(keys[:1]) }} ORDER BY d.token_index) AS next{{ step }}
    {%- endfor %}

  FROM ({{ words }}) AS d
) AS d {{ unpivot_join(sizes) }}
{%- endmacro %}
