{# What scoring reads of a model's `tables`. Each is run in place, or its rows are written into the query. #}
{% from "common/query_macros.sql" import constants, each %}
{% from "common/conversions.sql" import respell_value %}
{% from "parameters/effects.sql" import round_effect %}
{% from "parameters/likelihoods.sql" import select_or_derive %}
{% from "scoring/raw_tables.sql" import select_shifts %}
{% from "parameters/partitions.sql" import key_columns %}
{% from "parameters/smoothing.sql" import cell, correction_column, counts, denominators, join_corrections, smoothed %}
{% from "common/normalization.sql" import clean_text, distinct_spelling, feature_key, match_key %}

{% macro classes(tables, keys=()) -%}
SELECT {{ key_columns(keys, "p") }}p.class_id, p.class, p.evidence {% if "effects" in tables %}FROM {{ tables.effects }} AS p WHERE p.feature_id = 0{% else %}FROM {{ tables.priors }} AS p{% endif %}
{%- endmacro %}

{% macro segments(tables) %}SELECT DISTINCT p.nb_segment FROM {{ tables.priors }} AS p{% endmacro %}

{% macro _likelihoods(tables, spec, terms, for_events=false) -%}
{{ select_or_derive(spec, tables.statistics, tables.priors, tables.get("corrections"), tables.get("likelihoods"), terms, "nb_events"|bare_identifier if for_events else none) }}
{%- endmacro %}

{# The evidence of each value or token, long, under its key. If `for_events`, only the values of `nb_events` are needed. #}
{% macro evidence(tables, spec, features, has_shifts=false, for_events=false) -%}
{% set keys = spec.partition_keys %}
SELECT {{ key_columns(keys, "l") }}l.feature_id, {{ feature_key("l", features) }} AS value,
  {% if spec.has_variants(features) %}{{ distinct_spelling("l", features, keys|list + ["feature_id", "class_id"]) }} AS spelling,{% endif %}
  l.class_id, l.evidence{% for index in range(7) if has_shifts %}, l.shift{{ index }}{% endfor %}

FROM ({{ select_shifts(_likelihoods(tables, spec, features), features) if has_shifts else _evidence(tables, spec, features, for_events) }}) AS l
{%- endmacro %}

{% macro _evidence(tables, spec, features, for_events=false) -%}
{% set effect_terms, other_terms = features|select("in", spec.effect_terms)|list, features|reject("in", spec.effect_terms)|list %}
{% for terms in [effect_terms, other_terms] if terms %}
{% if not loop.first %}UNION ALL{% endif %}
SELECT {{ key_columns(spec.partition_keys, "l") }}l.feature_id, l.value, l.class_id, l.evidence
  {%- if effect_terms and not other_terms %}, l.cell{% endif %}

FROM {{ tables.effects if terms is sameas effect_terms else _likelihoods(tables, spec, terms, for_events) }} AS l
WHERE l.feature_id IN ({{ terms|map(attribute="id")|commas }})
{% endfor %}
{%- endmacro %}

{# The same with a column per class. If `relative`, the first class has none, and the others are taken against it:
   that changes no probability, and saves a column's work. If `keyed`, it also has each feature, cell and value.
   The `features` are all in the effects, or none. #}
{% macro lookups(tables, spec, features, classes, relative, aliases=none, keyed=false) -%}
{# Most values never meet most classes, and outside complement those pairs all have their class's one evidence. #}
{% set is_effects, is_corrected = features[0] in spec.effect_terms, spec.corrects_tokens(features) %}
{% set sparse = not is_effects and "likelihoods" not in tables and not features|selectattr("kind", "eq", "complement")|list %}
{# A CASE per class would test every row against every class. #}
{% set uses_lists = dialect.has_lists and classes|length > LIMITS.max_classes_pivoted_by_case %}
{% macro pivoted(rows) -%}
SELECT l.feature_id, l.value, {% if is_effects %}{% if uses_lists %}l.cell{% else %}MAX(l.cell){% endif %} AS cell, {% endif %}{% call(class) each(classes) -%}
  {% if uses_lists %}l.evidence[list_position(l.class_ids, {{ class.id }})]{% else %}MAX(CASE WHEN l.class_id = {{ class.id }} THEN l.evidence END){% endif %} AS c{{ class.id }}
{%- endcall %}

{% if uses_lists %}
FROM (
  SELECT l.feature_id, l.value, {% if is_effects %}MAX(l.cell) AS cell, {% endif %}list(l.class_id) AS class_ids, list(l.evidence) AS evidence
  FROM ({{ rows }}) AS l GROUP BY l.feature_id, l.value
) AS l
{% else %}
FROM ({{ rows }}) AS l
GROUP BY l.feature_id, l.value
{% endif %}
{%- endmacro %}
{% macro of(class) %}{% if sparse %}COALESCE(l.c{{ class.id }}, u.c{{ class.id }}){% else %}l.c{{ class.id }}{% endif %}{% endmacro %}
{% if sparse %}{{ denominators(tables.statistics, tables.priors, spec, features) }}{% endif %}
SELECT {% if keyed %}l.feature_id, {% if is_effects %}l.cell{% else %}0{% endif %} AS cell, l.value, {% endif %}{{ feature_key("l", features) }} AS nb_value,
  {% if spec.has_variants(features) %}{{ distinct_spelling("l", features, ["feature_id"]) }} AS nb_spelling,
  {% elif keyed %}CAST(NULL AS TEXT) AS nb_spelling,{% endif %}
  {% call(class) each(classes[1:] if relative else classes) -%}
    {% set evidence %}{{ of(class) }}{% if relative %} - {{ of(classes[0]) }}{% endif %}{% endset -%}
    {{ round_effect(evidence) if is_effects else evidence }} AS {% if aliases %}{{ aliases.for_class("class", class) }}{% else %}nb_class_{{ class.id }}{% endif %}
  {%- endcall %}
{% if sparse %}
{% set observed %}
  SELECT {{ cell(features) }}, s.value, s.weight AS n{% if is_corrected %}, {{ correction_column() }}{% endif %}

  FROM {{ counts(tables.statistics, spec, features) }} AS s
  JOIN nb_denominators AS d ON d.feature_id = s.feature_id AND d.class = s.class AND s.value IS NOT NULL
  {% if features|selectattr("is_limited")|list %}JOIN nb_vocabulary AS v ON v.feature_id = s.feature_id AND v.value = s.value{% endif %}
  {% if is_corrected %}{{ join_corrections(tables.corrections, features) }}{% endif %}
{% endset %}
{% set unobserved %}SELECT {{ cell(features) }}, '' AS value, 0e0 AS n FROM nb_denominators AS d{% endset %}
FROM ({{ pivoted(smoothed(observed, features, is_corrected=is_corrected)) }}) AS l
JOIN ({{ pivoted(smoothed(unobserved, features)) }}) AS u ON u.feature_id = l.feature_id
{% else %}
FROM ({{ pivoted(_evidence(tables, spec, features)) }}) AS l
{% endif %}
{%- endmacro %}

{% macro part_of_lookups(feature) %}SELECT * FROM nb_lookups AS l WHERE l.feature_id = {{ feature.id }}{% endmacro %}

{# A number x adds baseline + slope * x - curvature * (x - mean)^2. Bernoulli text adds its baseline. #}
{% macro coefficients(tables, spec) -%}
{% set counted = spec.numeric_terms|rejectattr("shape", "eq", "normal")|list %}
{% if spec.get_terms_by_shape("normal") %}
SELECT {{ key_columns(spec.partition_keys, "g") }}g.feature_id, g.class_id, g.baseline, 0e0 AS slope, g.curvature, g.mean, g.max_penalty, g.low, g.high
FROM {{ tables.gaussians }} AS g
{% if counted %}UNION ALL{% endif %}
{% endif %}

{% if counted %}
SELECT {{ key_columns(spec.partition_keys, "l") }}l.feature_id, l.class_id, SUM(l.baseline) AS baseline, MAX(l.evidence) AS slope,
  0e0 AS curvature, 0e0 AS mean, 0e0 AS max_penalty, 0e0 AS low, 0e0 AS high
FROM {{ _likelihoods(tables, spec, counted) }} AS l
WHERE l.feature_id IN ({{ counted|map(attribute="id")|commas }})
GROUP BY {{ key_columns(spec.partition_keys, "l") }}l.feature_id, l.class_id
{% endif %}
{%- endmacro %}

{# The coefficients, then the same terms multiplied out: constant + gradient * z + quadratic * z^2, where z is x - centre,
   and against the first class. That form loses digits where a class is narrow or far out, and then `is_stable` is 0. #}
{% macro polynomials(tables, spec) -%}
{% set per_feature %}OVER (PARTITION BY c.feature_id){% endset %}
{% macro against_first(column) %}c.{{ column|bare_identifier }} - SUM(CASE WHEN c.class_id = 1 THEN c.{{ column|bare_identifier }} END) {{ per_feature }}{% endmacro %}
SELECT c.feature_id, c.class_id, c.baseline, c.slope, c.curvature, c.mean, c.max_penalty, c.low, c.high, c.centre,
  {{ ["at_centre", "gradient", "quadratic"]|apply(against_first)|commas }},
  MIN(CASE WHEN ABS(c.curvature) <= 2e3 * c.flattest AND ABS(c.at_centre) < 1e3 THEN 1 ELSE 0 END) {{ per_feature }} AS is_stable
FROM (
  SELECT c.*,
    c.baseline + c.slope * c.centre - {{ distribution("gaussian").penalty("c.centre"|bare_identifier, "c.curvature"|bare_identifier, "c.mean"|bare_identifier) }} AS at_centre,
    c.slope + 2 * c.curvature * (c.mean - c.centre) AS gradient,
    -c.curvature AS quadratic
  FROM (
    SELECT c.*, (MIN(c.mean) {{ per_feature }} + MAX(c.mean) {{ per_feature }}) / 2 AS centre,
      MIN(ABS(c.curvature)) {{ per_feature }} AS flattest
    FROM ({{ coefficients(tables, spec) }}) AS c
  ) AS c
) AS c
{%- endmacro %}

{# Each spelling that training saw of the `features`' values, with its key and its clean text. #}
{% macro spellings(tables, features) -%}
SELECT s.feature_id, s.value, {{ match_key("s.value"|bare_identifier) }} AS match_key, {{ clean_text("s.value"|bare_identifier) }} AS spelling
FROM (
  {% for role in ["statistics", "effects"] if role in tables %}
  {% if not loop.first %}UNION DISTINCT{% endif %}
  SELECT DISTINCT s.feature_id, s.value FROM {{ tables[role] }} AS s WHERE s.feature_id IN ({{ features|map(attribute="id")|commas }})
  {% endfor %}
) AS s
{%- endmacro %}

{# Adds `rows` that hold a spelling in place of its key, for this engine to normalize as well as it can. #}
{% macro add_spellings(select, columns, rows) -%}
{{ select }}
UNION DISTINCT
SELECT {% call(name) each(columns) -%}
  {% set column = ("w." ~ name)|bare_identifier -%}
  {{ match_key(column) if name in ("value", "nb_value") else clean_text(column) if name in ("spelling", "nb_spelling") else column }}
{%- endcall %}

FROM ({{ constants(columns, rows) }}) AS w
{%- endmacro %}

{% macro _respell_text(column) %}{{ respell_value(column, none) }}{% endmacro %}

{# A relation as literals, with its text as this engine compares it. `fractional` are features keyed by fractions. #}
{% macro inline_rows(columns, rows, fractional) -%}
{% if "exact" not in dialect.functions and not fractional or dialect.is_native %}
{{ constants(columns, rows) }}
{% elif not fractional %}
{{ constants(columns, rows, _respell_text) }}
{% else %}
{% set is_fraction %}{% if "feature_id" in columns %}w.feature_id IN ({{ fractional|commas }}){% else %}1 = 1{% endif %}{% endset %}
SELECT {% call(name) each(columns) -%}
  {% set column = ("w." ~ name)|bare_identifier -%}
  {{ respell_value(column, none if name == "nb_segment" else is_fraction) if columns[name] == "TEXT" else column }} AS {{ name|bare_identifier }}
{%- endcall %}

FROM ({{ constants(columns, rows) }}) AS w
{% endif %}
{%- endmacro %}
