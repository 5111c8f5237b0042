{# For each row, how far each column favours one class over its rival, and the columns that do so most. #}
{% from "parameters/partitions.sql" import and_same_partition, key_columns %}
{% from "scoring/terms.sql" import by_column, feature_names, term_margins, shown_value %}

{# The class that is explained, at rank 1, and the best of the others. Without a `subject` it is the predicted class. #}
{% macro rival(subject, rank) -%}
{% if not subject %}r.nb_class{{ rank }}
{%- elif rank == 1 %}{{ subject }}
{%- else %}CASE WHEN r.nb_class1 = {{ subject }} THEN r.nb_class2 ELSE r.nb_class1 END{% endif %}
{%- endmacro %}

{# `feature_id` 0 is the margin before any evidence. #}
{% macro select_margins(spec, subject, has_base) -%}
{% set rivals -%}
  {% if subject %}(SELECT {{ key_columns(spec.partition_keys, "r") }}r.nb_row, {{ rival(subject, 1) }} AS nb_class1, {{ rival(subject, 2) }} AS nb_class2 FROM nb_posterior AS r){% else %}nb_posterior{% endif %}
{%- endset %}
  SELECT t.nb_row, t.feature_id, t.value, t.x, SUM(t.margin) AS margin{% if spec.interactions %}, SUM(t.whole) AS whole{% endif %}

  FROM ({{ by_column(spec, term_margins(spec, rivals), ["nb_row"], "margin") }}) AS t
  WHERE t.margin IS NOT NULL
  GROUP BY t.nb_row, t.feature_id, t.value, t.x
  {% if has_base %}
  UNION ALL
  SELECT r.nb_row, 0 AS feature_id, CAST(NULL AS TEXT) AS value, CAST(NULL AS DOUBLE) AS x, a.evidence - b.evidence AS margin{% if spec.interactions %}, 0e0 AS whole{% endif %}

  FROM {{ rivals }} AS r JOIN nb_classes AS a ON a.class_id = r.nb_class1{{ and_same_partition(spec.partition_keys, "a", "r") }}
  JOIN nb_classes AS b ON b.class_id = r.nb_class2{{ and_same_partition(spec.partition_keys, "b", "r") }}
  {% endif %}
{%- endmacro %}

{# `contributions` maps each alias to the ids of its terms. #}
{% macro select_reasons(spec, reason_count, contributions) -%}
{% set uncited_ids = [0] + spec.pooled_term_ids %}
{% set is_citable %}t.margin > 1e-9{% if spec.interactions %} AND t.whole > 1e-9{% endif %} AND t.feature_id NOT IN ({{ uncited_ids|commas }}){% endset %}
  SELECT t.nb_row AS nb_input_row
    {%- for rank in range(1, reason_count + 1) %}, MAX(CASE WHEN t.reason_rank = {{ rank }} THEN t.reason END) AS nb_reason{{ rank }}{% endfor %}
    {%- for alias, ids in contributions.items() %}, SUM(CASE WHEN t.feature_id IN ({{ ids|commas }}) THEN t.margin ELSE 0e0 END) AS {{ alias }}{% endfor %}

  FROM (
    SELECT t.nb_row AS nb_row, t.feature_id AS feature_id, t.margin, t.reason_rank,
      CASE WHEN t.reason_rank <= {{ reason_count }} AND {{ is_citable }}
        THEN f.feature || CASE WHEN f.shape = 'tokens' THEN ': ' ELSE ' = ' END || {{ shown_value() }} END AS reason
    FROM (
      SELECT t.*, ROW_NUMBER() OVER (
        PARTITION BY t.nb_row ORDER BY CASE WHEN {{ is_citable }} THEN FLOOR(t.margin * 1e9 + 5e-1) ELSE 0e0 END DESC, f.name_id, t.value
      ) AS reason_rank
      FROM nb_margins AS t LEFT JOIN ({{ feature_names(spec) }}) AS f ON f.feature_id = t.feature_id
      {% if not contributions %}WHERE {{ is_citable }}{% endif %}
    ) AS t
    LEFT JOIN ({{ feature_names(spec) }}) AS f ON f.feature_id = t.feature_id
    {% if not contributions %}WHERE t.reason_rank <= {{ reason_count }}{% endif %}
  ) AS t
  GROUP BY t.nb_row
{%- endmacro %}
