{# Column profiles. `summarize` takes a row per distinct value from one of the `count_` macros:
   its column's `id`, its text as `value` or its number as `amount`, and its row count `n`. #}
{% from "common/query_macros.sql" import unpivot, unpivot_join %}
{% from "common/conversions.sql" import as_key, as_number, is_training_row, is_missing_word, text %}

{# Only text has to be turned into a key. An integer's is its digits, and any other number's is its `amount`. #}
{% macro _value(column) -%}
{% set digits = dialect.call("exact", text(column.sql)) %}
{% if column.source_type == "number" %}CASE WHEN ABS({{ as_number(column) }}) >= 9e15 THEN {{ digits }} END
{%- else %}{{ digits if column.source_type == "integer" else as_key(column) }}{% endif %}
{%- endmacro %}

{% macro _amount(column) %}{% if column.source_type == "number" %}{{ as_number(column) }}{% else %}CAST(NULL AS DOUBLE){% endif %}{% endmacro %}

{% macro count_first_rows(source, columns, target, weight, limit) -%}
SELECT v.id, v.value, v.amount, COUNT(*) AS n FROM (
{% for batch in columns|numbered|batch(dialect.unpivot_batch_size) %}
  {% if not loop.first %}UNION ALL{% endif %}
  SELECT {% call(column) unpivot(batch) %}{{ column[0] }}{% endcall %} AS id,
    {% call(column) unpivot(batch) %}{{ _value(column[1]) }}{% endcall %} AS value,
    {% call(column) unpivot(batch) %}{{ _amount(column[1]) }}{% endcall %} AS amount
  FROM (SELECT * FROM {{ source }} AS t WHERE {{ is_training_row(target, weight) }} LIMIT {{ limit }}) AS t {{ unpivot_join(batch) }}
{% endfor %}
) AS v
GROUP BY v.id, v.value, v.amount
{%- endmacro %}

{# With a `modulus`, only about one distinct value in that many, drawn by its content, with all of its rows. #}
{% macro count_all_rows(source, columns, target, weight, modulus) -%}
{% for column in columns %}
{% if not loop.first %}UNION ALL{% endif %}
{% set raw = column.sql if column.source_type != "text" else as_key(column) %}
SELECT {{ loop.index }} AS id, {{ _value(column) }} AS value, {{ _amount(column) }} AS amount, t.nb_n AS n
FROM (
  SELECT {{ raw }} AS {{ column.name|identifier }}, COUNT(*) AS nb_n
  FROM {{ source }} AS t
  WHERE {% if modulus and dialect.has_hash %}hash({{ raw }}) < {{ 2 ** 64 // modulus }} AND
    {% elif modulus %}{{ raw }} % {{ modulus }} = 0 AND {% endif %}{{ is_training_row(target, weight) }}
  GROUP BY {{ raw }}
) AS t
{% endfor %}
{%- endmacro %}

{% macro count_statistics(statistics, terms) -%}
SELECT s.feature_id AS id, s.value, CAST(NULL AS DOUBLE) AS amount, SUM(s.n) AS n
FROM {{ statistics }} AS s
WHERE s.feature_id IN ({{ terms|map(attribute="id")|commas }})
GROUP BY s.feature_id, s.value
{%- endmacro %}

{% macro _count_rows() %}SUM(CASE WHEN {{ caller() }} THEN v.n ELSE 0 END){% endmacro %}

{% macro summarize(values, has_text) -%}
{% set year %}SUBSTRING(v.head, 1, 4){% endset %}
SELECT v.id,
  SUM(v.n) AS non_null_count,
  COUNT(*) AS distinct_count,
  {% call _count_rows() %}v.n = 1{% endcall %} AS singleton_count,
  {% call _count_rows() %}v.amount IS NOT NULL{% endcall %} AS number_count,
  {% call _count_rows() %}v.amount <> FLOOR(v.amount){% endcall %} AS fraction_count,
  {% call _count_rows() %}v.amount IN (0, 1){% endcall %} AS flag_count,
  {% if not has_text %}0 AS decimal_count, 0 AS marker_count, 0 AS phrase_count, 0 AS unspaced_count, 0 AS email_count, 0 AS date_count,{% else %}
  {% call _count_rows() %}v.amount IS NOT NULL AND v.head LIKE '%.%'{% endcall %} AS decimal_count,
  {% call _count_rows() %}v.amount IS NULL AND LENGTH(v.head) < 9 AND {{ is_missing_word("v.head"|bare_identifier) }}{% endcall %} AS marker_count,
  {% call _count_rows() %}v.head LIKE '% %'{% endcall %} AS phrase_count,
  {# The scripts without spaces: Thai to Myanmar, Khmer, and Chinese and Japanese. A name in them is shorter. #}
  {% call _count_rows() -%}
    LENGTH(v.head) > 4 AND ({% for low, high in [("\u0e01", "\u109f"), ("\u1780", "\u17ff"), ("\u3001", "\u9fff"), ("\uff01", "\uff9f")] -%}
      v.middle BETWEEN {{ low|literal }} AND {{ high|literal }}{% if not loop.last %} OR {% endif %}
    {%- endfor %})
  {%- endcall %} AS unspaced_count,
  {% call _count_rows() %}v.head LIKE '%_@_%._%' AND v.head NOT LIKE '% %'{% endcall %} AS email_count,
  {% call _count_rows() -%}
    (v.head LIKE '____-__-__' OR v.head LIKE '____-__-_____:__%') AND {{ dialect.call("try_number", year) }} BETWEEN 1800 AND 2200
  {%- endcall %} AS date_count,
  {% endif %}
  MIN(v.amount) AS minimum,
  MAX(v.amount) AS maximum,
  CASE WHEN MIN(v.amount) > 0 OR MAX(v.amount) < 0 THEN AVG(CASE WHEN ABS(v.amount) < 1e100 THEN v.amount END) END AS shift
FROM (
  {% if not has_text %}
  SELECT v.n, v.id, v.value, COALESCE(v.amount, {{ dialect.call("try_number", "v.value"|bare_identifier) }}) AS amount FROM ({{ values }}) AS v
  {% else %}
  {% set middle %}SUBSTRING(v.head, CAST(FLOOR(LENGTH(v.head) / 2) AS INT) + 1, 1){% endset %}
  SELECT v.n, v.id, v.value, v.head, {{ dialect.call("exact", middle) }} AS middle, COALESCE(v.amount, {{ dialect.call("try_number", "v.head"|bare_identifier) }}) AS amount
  FROM (SELECT v.id, v.n, v.value, v.amount, TRIM(SUBSTRING(v.value, 1, 60)) AS head FROM ({{ values }}) AS v) AS v
  {% endif %}
) AS v
{# Naming the count keeps this test from being pushed down to every row. #}
WHERE 0 < CASE
  WHEN v.amount IS NOT NULL THEN CASE WHEN {{ dialect.call("is_finite", "v.amount"|bare_identifier) }} THEN v.n END
  WHEN v.value LIKE '_%' AND v.value NOT LIKE ' %' THEN v.n
  WHEN REPLACE(v.value, ' ', '') <> '' THEN v.n END
GROUP BY v.id
{%- endmacro %}

{# For each of the `terms`, by how many standard errors the chi-squared of its repeated tokens and the classes exceeds chance. #}
{% macro measure_association(statistics, terms) -%}
SELECT c.feature_id, (c.chi_squared - c.degrees_of_freedom) / SQRT(2e0 * c.degrees_of_freedom + 1) AS z_score
FROM (
  SELECT c.feature_id, MAX(c.total) * (SUM(c.n / c.value_total * c.n / c.class_total) - 1) AS chi_squared,
    (COUNT(DISTINCT c.value) - 1) * (COUNT(DISTINCT c.class) - 1) AS degrees_of_freedom
  FROM (
    SELECT c.*, SUM(c.n) OVER (PARTITION BY c.feature_id, c.class) AS class_total, SUM(c.n) OVER (PARTITION BY c.feature_id) AS total
    FROM (
      SELECT s.feature_id, s.value, s.class, CAST(s.n AS DOUBLE) AS n, SUM(s.n) OVER (PARTITION BY s.feature_id, s.value) AS value_total
      FROM {{ statistics }} AS s
      WHERE s.value IS NOT NULL AND s.feature_id IN ({{ terms|map(attribute="id")|commas }})
    ) AS c
    WHERE c.value_total > 1
  ) AS c
  GROUP BY c.feature_id
) AS c
{%- endmacro %}
