{# The default kind of a column, from its name, its type and its profile. The macro library runs these rules as they are,
   and training/default_kinds.py runs them in SQLite, so they use only what both have. #}

{% set LOW_CARDINALITY_LIMIT = 20 %}
{% set NEARLY_ALL = 0.95 %}
{% set PERSON = "customer|client|user|patient|member|account|employee|person|student|subscriber|visitor|session|device" %}
{# Each flag has a pattern and its exceptions, for a name in lower case with underscores between its words.
   Where a name was folded to one case, only its ending tells customerid from a word such as prepaid. #}
{% set NAME_PATTERNS = {
  "is_id_name": ("(.*_)?(id|key|pk|uid)|.*[a-z]{4}id", ".*([abclop]id|[^_]uid|brid|grid|humid)"),
  "is_code_name": (".*(zip_?[0-9]?|postal|plz|fips|sku|code)", ".*of_?code"),
  "is_key_name": ("(.*_)?(idx|index|rowid|no|num|number)|row|row_?(num|number|names)|column0+|c0|level_0", none),
  "is_index_name": ("unnamed_0(_[0-9])?|index_level_[0-9]", none),
  "is_date_name": (".*(date|datetime|timestamp)|date_.*|(.*_)?(dob|dt)|.*_(at|on)", ".*to_?date"),
  "is_person_name": ("(.*_)?(" ~ PERSON ~ ")_?(id|key|uid|uuid|no|number)", none),
  "is_private_name": ("(.*_)?((ssn|iban|phone)(_?(no|number))?|(full|user|patient|employee|person|student)_?name)", none),
} %}
{# A spreadsheet's day serial, yyyymmdd, and Unix time in seconds to nanoseconds. #}
{% set DATE_RANGES = [(3e3, 8e4), (19000101, 21001231), (1e8, 5e9), (1e11, 5e12), (1e14, 5e15), (1e17, 5e18)] %}

{% macro _matches(pattern) %}regexp_matches(c.snake_name, {{ ("^(" ~ pattern ~ ")$")|literal }}){% endmacro %}

{# Adds the flags of NAME_PATTERNS to `columns`, whose `feature` is the name. #}
{% macro select_name_flags(columns) -%}
SELECT c.*{% for flag, (pattern, exceptions) in NAME_PATTERNS.items() %},
  {{ _matches(pattern) }}{% if exceptions %} AND NOT {{ _matches(exceptions) }}{% endif %} AS {{ flag|bare_identifier }}
{%- endfor %}

FROM (
  SELECT c.*, LOWER(TRIM(
    regexp_replace(regexp_replace(c.feature, '([a-z])([A-Z])', '\1_\2', 'g'), '[^a-zA-Z0-9À-힣]+', '_', 'g'), '_'
  )) AS snake_name
  FROM ({{ columns }}) AS c
) AS c
{%- endmacro %}

{# The following read a row `p` of the flags, `type`, `is_requested` and the columns of training/profile.sql. #}
{% set IS_NUMBER %}p.type IN ('integer', 'number'){% endset %}
{% set IS_PERSONAL_NAME %}(p.is_person_name OR p.is_private_name){% endset %}
{% set IS_CODE_NAME %}(p.is_id_name OR p.is_code_name OR {{ IS_PERSONAL_NAME }}){% endset %}
{% set IS_SPECIAL_NAME %}({{ IS_CODE_NAME }} OR p.is_key_name OR p.is_index_name){% endset %}
{% set IS_UNIQUE %}p.distinct_count >= {{ NEARLY_ALL }} * p.non_null_count{% endset %}
{% set IS_DATE_NUMBER -%}
p.is_date_name AND ({% for low, high in DATE_RANGES %}p.minimum >= {{ low }} AND p.maximum <= {{ high }}{% if not loop.last %} OR {% endif %}{% endfor %})
{%- endset %}

{# Adds `kind`, NULL to exclude the column, and `reason`. The first rule that applies gives the reason.
   `characters` is multinomial over pairs of characters. A requested column is excluded only if it is unusable. #}
{% macro select_kinds(profiles) -%}
{% set word_count %}(p.non_null_count - p.number_count - p.marker_count){% endset %}
{% set is_free_text %}2 * p.distinct_count > p.non_null_count AND 2 * p.date_count < p.non_null_count{% endset %}
SELECT p.*, CASE WHEN p.exclusion IS NULL THEN p.usable_kind END AS kind, COALESCE(p.exclusion, p.description) AS reason
FROM (
  SELECT p.*, CASE
    WHEN p.description IN ('empty', 'of a type that has no kind') THEN p.description
    WHEN p.is_requested OR p.type IN ('list', 'boolean') THEN NULL
    WHEN p.type IN ('date', 'time') OR {{ IS_NUMBER }} AND {{ IS_DATE_NUMBER }} THEN 'a date or time'
    WHEN {{ IS_NUMBER }} AND p.fraction_count = 0 AND p.is_index_name THEN 'a row index'
    WHEN p.description = 'a number' AND p.fraction_count = 0 AND {{ IS_UNIQUE }} AND {{ IS_SPECIAL_NAME }} THEN 'a key'
    WHEN p.date_count > 0 AND p.date_count >= {{ NEARLY_ALL }} * (p.non_null_count - p.marker_count) THEN 'a date or time'
    WHEN (2 * p.email_count > p.non_null_count OR {{ IS_PERSONAL_NAME }}) AND p.distinct_count > {{ LOW_CARDINALITY_LIMIT }}
      AND p.usable_kind <> 'gaussian' THEN 'an identifier of a person or account'
    WHEN p.usable_kind = 'categorical' AND p.non_null_count > {{ LOW_CARDINALITY_LIMIT }} AND 2 * p.singleton_count > p.non_null_count
      THEN 'a code whose values mostly occur once'
  END AS exclusion
  FROM (
    SELECT p.*, CASE
      WHEN p.description IN ('a number', 'numbers stored as text') THEN 'gaussian'
      WHEN p.description IN ('a list', 'mostly distinct phrases') THEN 'multinomial'
      WHEN p.description = 'text without spaces' THEN 'characters'
      ELSE 'categorical' END AS usable_kind
    FROM (
      SELECT p.*, CASE
        WHEN p.type = 'list' THEN 'a list'
        WHEN p.type IN ('date', 'time') THEN 'a date or time'
        WHEN p.type = 'other' THEN 'of a type that has no kind'
        WHEN COALESCE(p.non_null_count, 0) = 0 THEN 'empty'
        WHEN p.type = 'boolean' THEN 'true or false'
        WHEN {{ IS_NUMBER }} AND p.flag_count = p.non_null_count THEN 'only ever 0 or 1'
        WHEN {{ IS_NUMBER }} AND {{ IS_CODE_NAME }} AND p.fraction_count = 0 AND NOT {{ IS_UNIQUE }} THEN 'a code'
        WHEN {{ IS_NUMBER }} THEN 'a number'
        {# An invalid value among numbers is then reported, rather than turning each number into a category. #}
        WHEN p.decimal_count > 0 AND ({{ word_count }} = 0 OR p.number_count >= 10 AND ({{ word_count }} = 1 OR 50 * {{ word_count }} <= p.non_null_count))
          THEN 'numbers stored as text'
        WHEN {{ is_free_text }} AND 2 * p.unspaced_count > p.non_null_count THEN 'text without spaces'
        WHEN {{ is_free_text }} AND 2 * p.phrase_count > p.non_null_count THEN 'mostly distinct phrases'
        WHEN p.distinct_count < p.non_null_count THEN 'text with repeated values'
        ELSE 'text' END AS description
      FROM ({{ profiles }}) AS p
    ) AS p
  ) AS p
) AS p
{%- endmacro %}

{# False if the first rows, profiled in `p`, prove that a column of numbers that are not all 0 or 1 is Gaussian. #}
{% macro depends_on_all_numbers() %}p.fraction_count = 0 AND {{ IS_SPECIAL_NAME }} OR {{ IS_DATE_NUMBER }}{% endmacro %}

{% macro may_hold_names() %}LOWER(p.feature) LIKE '%name'{% endmacro %}

{# Why a column of text or lists cannot generalize, or NULL. `p` profiles its tokens, and has `row_count` and `z_score`. #}
{% macro token_exclusion() -%}
CASE WHEN p.type = 'list' AND 2 * p.fraction_count > p.non_null_count THEN 'a list of measurements, not of tokens'
  WHEN p.row_count <= {{ LOW_CARDINALITY_LIMIT }} THEN NULL
  WHEN p.singleton_count > 9e-1 * p.non_null_count THEN 'made of tokens that occur once'
  WHEN {{ may_hold_names() }} AND COALESCE(p.z_score, 0) < 3 THEN 'made of names that do not predict the class' END
{%- endmacro %}
