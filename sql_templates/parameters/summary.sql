{# A row per term (0 is the target) of a table of statistics, over all partitions. The columns are TermSummary's. #}
{% from "training/moments.sql" import EPSILON, has_overflow %}
{% from "common/normalization.sql" import match_key %}

{% macro _any() %}MAX(CASE WHEN {{ caller() }} THEN 1 ELSE 0 END){% endmacro %}

{% macro select(spec, statistics) -%}
{% set normalized_ids = ([0] if spec.target.is_normalized else []) + spec.terms|selectattr("is_normalized")|map(attribute="id")|list %}
{% set text_ids = spec.get_terms_by_shape("value")|selectattr("column.type", "eq", "text")|map(attribute="id")|list %}
SELECT v.feature_id,
  COUNT(v.value) AS vocabulary,
  SUM(v.cells) AS cells,
  {# A token or count term has a row of its own for its non-null rows. #}
  COALESCE(SUM(CASE WHEN v.value IS NULL THEN v.n END), SUM(v.n)) AS non_null_count,
  SUM(CASE WHEN v.value IS NOT NULL AND v.n = 1 THEN 1 ELSE 0 END) AS singleton_count,
  CASE WHEN v.feature_id = 0 THEN MAX(v.majority_count) ELSE SUM(v.majority_count) END AS majority_count,
  MAX(v.has_overflow) AS has_overflow,
  MAX(v.has_negative_counts) AS has_negative_counts,
  MAX(v.has_precision_loss) AS has_precision_loss,
  MAX(v.has_poor_shift) AS has_poor_shift,
  SUM(CASE WHEN v.value = '(missing)' THEN v.n ELSE 0 END) AS missing_count,
  {% if normalized_ids %}
  {% set is_normalized %}v.feature_id IN ({{ normalized_ids|commas }}){% endset %}
  COUNT(CASE WHEN {{ is_normalized }} THEN 1 END)
    - COUNT(DISTINCT CASE WHEN {{ is_normalized }} THEN {{ match_key("v.spelling"|bare_identifier) }} END)
  {% else %}0{% endif %} AS variant_count,
  {% if text_ids %}
  {% set head %}TRIM(SUBSTRING(v.value, 1, 60)){% endset %}
  {% call _any() %}v.feature_id IN ({{ text_ids|commas }}) AND (v.value LIKE '%.%' OR v.value LIKE '%-__-%'
    OR REPLACE(v.value, ' ', '') = '' OR {{ dialect.call("try_number", head) }} IS NOT NULL){% endcall %}
  {% else %}0{% endif %} AS has_formatted_text
FROM (
  SELECT s.feature_id, s.value, s.spelling, SUM(s.n) AS n, MAX({% if spec.segment %}s.class_n{% else %}s.n{% endif %}) AS majority_count,
    {% if spec.partition_keys %}COUNT(DISTINCT s.class){% else %}COUNT(*){% endif %} AS cells,
    {% call _any() %}{{ has_overflow() }}{% endcall %} AS has_overflow,
    {% call _any() %}s.n <= 0 OR s.weight <= 0 OR s.squares < 0 OR s.nonzero < 0
      OR (s.n = 1 AND s.squares > 0){% endcall %} AS has_negative_counts,
    {# Rounding exceeds a millionth of the statistic. For a constant, only the mean has to be accurate. #}
    {% call _any() %}s.rounding > CASE
      WHEN s.mean IS NULL THEN 1e-6 * s.weight
      WHEN s.nonzero = 0 THEN s.rounding
      WHEN s.n = 1 THEN s.weight * s.mean * s.mean
      WHEN s.squares = 0 THEN 1e-8 * s.weight * s.mean * s.mean
      ELSE 1e-6 * s.squares END{% endcall %} AS has_precision_loss,
    {% call _any() %}s.rounding > {{ 1000 * EPSILON }} * (4 + s.n / 4e0) * s.squares{% endcall %} AS has_poor_shift
  FROM (SELECT s.*, CASE WHEN s.feature_id = 0 THEN s.class ELSE s.value END AS spelling
    {%- if spec.segment %}, SUM(s.n) OVER (PARTITION BY s.feature_id, s.value, s.class) AS class_n{% endif %} FROM {{ statistics }} AS s) AS s
  GROUP BY s.feature_id, s.value, s.spelling
) AS v
GROUP BY v.feature_id
{%- endmacro %}
