{# Generated from sql_templates/library. Do not edit. #}
{% macro _get_duckdb_sql() %}
{% set sql = {
  "select_columns": "SELECT column_name, column_type FROM (DESCRIBE FROM sqlnb_relation)",
  "type_patterns": {
    "list": ".*\\[\\d*\\]|array.*|list",
    "boolean": "bool(ean)?|bit",
    "integer": "u?(tiny|small|medium|big|huge)?int(eger|\\d+)?|long|short|byte",
    "number": "(float\\d*|double|real|decimal\\d*|(big)?numeric|number)(\\W.*)?",
    "text": "(n?(var)?char\\w*|text|str|string|fixedstring|enum\\d*|uuid|null|void|nothing)(\\W.*)?",
    "date": "date(32)?",
    "time": "(time|datetime|interval).*"
  },
  "number": "CASE WHEN isfinite(CAST(t.\"sqlnb_column\" AS DOUBLE)) THEN CAST(t.\"sqlnb_column\" AS DOUBLE) END",
  "keys": {
    "list": "(COALESCE(array_to_string(t.\"sqlnb_column\", chr(31)), CASE WHEN t.\"sqlnb_column\" IS NOT NULL THEN '' END) COLLATE \"binary\")",
    "boolean": "(CASE   CASE WHEN t.\"sqlnb_column\" THEN 1e0 WHEN NOT t.\"sqlnb_column\" THEN 0e0 END WHEN 1 THEN 'true' WHEN 0 THEN 'false' END COLLATE \"binary\")",
    "integer": "(CAST(t.\"sqlnb_column\" AS TEXT) COLLATE \"binary\")",
    "number": "(  CASE WHEN NOT isfinite(CAST(t.\"sqlnb_column\" AS DOUBLE)) THEN NULL\n     WHEN ABS(CAST(t.\"sqlnb_column\" AS DOUBLE)) >= 9e15 THEN CAST(t.\"sqlnb_column\" AS TEXT)\n     WHEN CAST(t.\"sqlnb_column\" AS DOUBLE) = FLOOR(CAST(t.\"sqlnb_column\" AS DOUBLE)) THEN CAST(CAST(CAST(t.\"sqlnb_column\" AS DOUBLE) AS BIGINT) AS TEXT)\n     ELSE CASE WHEN CAST(t.\"sqlnb_column\" AS DOUBLE) = TRY_CAST(CAST(t.\"sqlnb_column\" AS DOUBLE) AS FLOAT) THEN CAST(CAST(CAST(t.\"sqlnb_column\" AS DOUBLE) AS FLOAT) AS TEXT) ELSE CAST(CAST(t.\"sqlnb_column\" AS DOUBLE) AS TEXT) END END COLLATE \"binary\")",
    "text": "(CAST(t.\"sqlnb_column\" AS TEXT) COLLATE \"binary\")",
    "date": "(CAST(CAST(t.\"sqlnb_column\" AS DATE) AS TEXT) COLLATE \"binary\")",
    "time": "(CAST(t.\"sqlnb_column\" AS TEXT) COLLATE \"binary\")",
    "other": "(CAST(t.\"sqlnb_column\" AS TEXT) COLLATE \"binary\")"
  }
} %}

{% set step -%}
nb_columns AS MATERIALIZED (
  /* The target, as feature 0, and the candidate features. A column of numbers is counted by value only if it may be a code. */
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT p.*,
        CASE WHEN p.feature_id = 0 OR p.type = 'other' THEN FALSE
          WHEN p.type IN ('date', 'time') THEN p.is_requested OR NOT p.requested_kind IS NULL
          WHEN NOT p.type IN ('integer', 'number') THEN TRUE
          ELSE COALESCE(p.requested_kind = 'categorical', ((p.is_id_name OR p.is_code_name OR (p.is_person_name OR p.is_private_name)) OR p.is_key_name OR p.is_index_name) OR p.is_date_name)
        END AS is_counted
      FROM (
        SELECT c.*,
          REGEXP_MATCHES(c.snake_name, '^((.*_)?(id|key|pk|uid)|.*[a-z]{4}id)$') AND NOT REGEXP_MATCHES(c.snake_name, '^(.*([abclop]id|[^_]uid|brid|grid|humid))$') AS is_id_name,
          REGEXP_MATCHES(c.snake_name, '^(.*(zip_?[0-9]?|postal|plz|fips|sku|code))$') AND NOT REGEXP_MATCHES(c.snake_name, '^(.*of_?code)$') AS is_code_name,
          REGEXP_MATCHES(c.snake_name, '^((.*_)?(idx|index|rowid|no|num|number)|row|row_?(num|number|names)|column0+|c0|level_0)$') AS is_key_name,
          REGEXP_MATCHES(c.snake_name, '^(unnamed_0(_[0-9])?|index_level_[0-9])$') AS is_index_name,
          REGEXP_MATCHES(c.snake_name, '^(.*(date|datetime|timestamp)|date_.*|(.*_)?(dob|dt)|.*_(at|on))$') AND NOT REGEXP_MATCHES(c.snake_name, '^(.*to_?date)$') AS is_date_name,
          REGEXP_MATCHES(c.snake_name,
            '^((.*_)?(customer|client|user|patient|member|account|employee|person|student|subscriber|visitor|session|device)_?(id|key|uid|uuid|no|number))$') AS is_person_name,
          REGEXP_MATCHES(c.snake_name, '^((.*_)?((ssn|iban|phone)(_?(no|number))?|(full|user|patient|employee|person|student)_?name))$') AS is_private_name
        FROM (
          SELECT c.*, LOWER(TRIM(REGEXP_REPLACE(REGEXP_REPLACE(c.feature, '([a-z])([A-Z])', '\1_\2', 'g'), '[^a-zA-Z0-9À-힣]+', '_', 'g'), '_')) AS snake_name
          FROM (
            SELECT c.position,
              CASE WHEN LOWER(c.name) IN (SELECT LOWER(o.name) FROM nb_options AS o WHERE o.option = 'target') THEN 0 ELSE c.position END AS feature_id,
              c.name AS feature,
              CASE WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(.*\[\d*\]|array.*|list)$') THEN 'list'
                WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(bool(ean)?|bit)$') THEN 'boolean'
                WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(u?(tiny|small|medium|big|huge)?int(eger|\d+)?|long|short|byte)$') THEN 'integer'
                WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^((float\d*|double|real|decimal\d*|(big)?numeric|number)(\W.*)?)$') THEN 'number'
                WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^((n?(var)?char\w*|text|str|string|fixedstring|enum\d*|uuid|null|void|nothing)(\W.*)?)$') THEN 'text'
                WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(date(32)?)$') THEN 'date'
                WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^((time|datetime|interval).*)$') THEN 'time' ELSE 'other'
              END AS type, c.sql_type LIKE 'ENUM(%' AS is_enum, LOWER(c.sql_type) = 'interval' AS is_interval, LOWER(k.kind) AS requested_kind,
              s.has_features AS is_requested
            FROM nb_schema AS c
            CROSS JOIN nb_settings AS s
            LEFT JOIN nb_options AS k ON k.option = 'kinds' AND LOWER(k.name) = LOWER(c.name)
            WHERE LOWER(c.name) IN (SELECT LOWER(o.name) FROM nb_options AS o WHERE o.option = 'target')
              OR (NOT s.has_features OR LOWER(c.name) IN (SELECT LOWER(o.name) FROM nb_options AS o WHERE o.option = 'features'))
              AND NOT LOWER(c.name) IN (SELECT LOWER(o.name) FROM nb_options AS o WHERE o.option = 'exclude')
          ) AS c
        ) AS c
      ) AS p
    ) AS nb_item
  ) AS u
)
{%- endset %}
{% do sql.update(choose_columns=step) %}

{% set step -%}
nb_labels AS MATERIALIZED (
  /* Labels that differ only in padding or Unicode form are one class. */
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT l.*
      FROM (
        SELECT c.class, CASE WHEN c.cased IS NULL THEN '' ELSE c.canonical END AS canonical, CASE WHEN c.cased_n < c.most_n THEN c.most_frequent END AS other_case,
          CASE WHEN c.cased <> c.most_cased AND c.most_n < CASE WHEN c.cased_n = 1 THEN 4 ELSE 10 * c.cased_n END
            THEN 'The target ''<target>'' has the labels ''' || c.most_frequent || ''' and ''' || c.class
              || ''', which may be one class or two. Spell them alike, or keep both by listing the column in exact= (--exact).' END AS problem
        FROM (
          SELECT c.*, MAX(c.cased_n) OVER (PARTITION BY c.match_key) AS most_n,
            FIRST_VALUE(c.cased) OVER (PARTITION BY c.match_key ORDER BY c.cased_n DESC, c.n DESC, c.class ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS most_cased,
            FIRST_VALUE(c.class) OVER (PARTITION BY c.match_key ORDER BY c.cased_n DESC, c.n DESC, c.class ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS most_frequent,
            FIRST_VALUE(c.class) OVER (PARTITION BY c.match_key ORDER BY c.is_known DESC, c.cased_n DESC, c.n DESC, c.class ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS canonical
          FROM (
            SELECT c.*, SUM(c.n) OVER (PARTITION BY c.cased) AS cased_n, CASE WHEN LENGTH(c.cased) > 1 AND c.folded <> '' THEN c.folded ELSE c.cased END AS match_key
            FROM (
              SELECT c.class, SUM(c.n) AS n, MAX(c.is_known) AS is_known,
                (COALESCE(NULLIF(RTRIM(CASE WHEN REGEXP_FULL_MATCH(c.class, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]')
                  THEN c.class
                  ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.class, '[\x{a0}\x{202f}]', ' ', 'g'),
                  '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END, '.'), ''),
                  CASE WHEN REGEXP_FULL_MATCH(c.class, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN c.class
                  ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.class, '[\x{a0}\x{202f}]', ' ', 'g'),
                  '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END) COLLATE "binary") AS cased,
                CASE WHEN REGEXP_FULL_MATCH(c.class, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(c.class)
                  ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.class, '[\x{a0}\x{202f}]', ' ', 'g'),
                    '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
                    'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS folded
              FROM (SELECT c.class, c.n, 0 AS is_known FROM (SELECT g.class, g.n FROM nb_groups AS g WHERE g.position = 0) AS c WHERE NOT c.class IS NULL) AS c
              GROUP BY
                c.class
            ) AS c
          ) AS c
        ) AS c
      ) AS l
      WHERE NOT NULLIF(TRIM(l.canonical), '') IS NULL
    ) AS nb_item
  ) AS u
), nb_labelled AS MATERIALIZED (
  SELECT COALESCE(c.feature_id, 0) AS feature_id, l.canonical AS class, g.value, g.n, g.mean, g.squares, g.nonzero
  FROM nb_groups AS g
  JOIN nb_labels AS l ON l.class = g.class
  LEFT JOIN nb_columns AS c ON c.position = g.position
  WHERE g.position = 0 OR c.feature_id > 0
), nb_kinds AS MATERIALIZED (
  /* Each column's kind, from its name, its type and its values. */
  SELECT k.feature_id, k.position, k.feature, k.type, k.requested_kind,
    k.is_interval OR k.is_requested AND NOT k.is_enum AND (k.type IN ('date', 'time') OR k.date_count > 0 AND k.date_count = k.non_null_count - k.marker_count) AS needs_date_kind,
    CASE WHEN k.feature_id = 0 THEN 'target'
      WHEN NOT k.requested_kind IS NULL THEN k.requested_kind
      WHEN k.is_enum AND k.non_null_count > 0 THEN 'categorical' ELSE k.kind END AS kind,
    CASE WHEN k.feature_id = 0 THEN 'the target' WHEN NOT k.requested_kind IS NULL THEN 'as asked' WHEN k.is_enum AND k.non_null_count > 0 THEN 'an enum' ELSE k.reason END AS reason,
    k.feature_id > 0 AND k.kind IN ('multinomial', 'characters') AND NOT (k.is_requested OR k.is_enum) AND k.requested_kind IS NULL AS is_screened
  FROM (
    SELECT p.*, CASE WHEN p.exclusion IS NULL THEN p.usable_kind END AS kind, COALESCE(p.exclusion, p.description) AS reason
    FROM (
      SELECT p.*,
        CASE WHEN p.description IN ('empty', 'of a type that has no kind') THEN p.description
          WHEN p.is_requested OR p.type IN ('list', 'boolean') THEN NULL
          WHEN p.type IN ('date', 'time')
          OR p.type IN ('integer', 'number')
          AND p.is_date_name
          AND (p.minimum >= 3000.0e0 AND p.maximum <= 80000.0e0 OR p.minimum >= 19000101 AND p.maximum <= 21001231 OR p.minimum >= 100000000.0e0
            AND p.maximum <= 5000000000.0e0 OR p.minimum >= 100000000000.0e0 AND p.maximum <= 5000000000000.0e0 OR p.minimum >= 100000000000000.0e0
            AND p.maximum <= 5000000000000000.0e0 OR p.minimum >= 1e+17 AND p.maximum <= 5e+18)
          THEN 'a date or time'
          WHEN p.type IN ('integer', 'number') AND p.fraction_count = 0 AND p.is_index_name THEN 'a row index'
          WHEN p.description = 'a number'
          AND p.fraction_count = 0
          AND p.distinct_count >= 0.95e0 * p.non_null_count
          AND ((p.is_id_name OR p.is_code_name OR (p.is_person_name OR p.is_private_name)) OR p.is_key_name OR p.is_index_name) THEN 'a key'
          WHEN p.date_count > 0 AND p.date_count >= 0.95e0 * (p.non_null_count - p.marker_count) THEN 'a date or time'
          WHEN (2 * p.email_count > p.non_null_count OR (p.is_person_name OR p.is_private_name)) AND p.distinct_count > 20 AND p.usable_kind <> 'gaussian'
          THEN 'an identifier of a person or account'
          WHEN p.usable_kind = 'categorical' AND p.non_null_count > 20 AND 2 * p.singleton_count > p.non_null_count THEN 'a code whose values mostly occur once' END AS exclusion
      FROM (
        SELECT p.*,
          CASE WHEN p.description IN ('a number', 'numbers stored as text') THEN 'gaussian'
            WHEN p.description IN ('a list', 'mostly distinct phrases') THEN 'multinomial'
            WHEN p.description = 'text without spaces' THEN 'characters' ELSE 'categorical' END AS usable_kind
        FROM (
          SELECT p.*,
            CASE WHEN p.type = 'list' THEN 'a list'
              WHEN p.type IN ('date', 'time') THEN 'a date or time'
              WHEN p.type = 'other' THEN 'of a type that has no kind'
              WHEN COALESCE(p.non_null_count, 0) = 0 THEN 'empty'
              WHEN p.type = 'boolean' THEN 'true or false'
              WHEN p.type IN ('integer', 'number') AND p.flag_count = p.non_null_count THEN 'only ever 0 or 1'
              WHEN p.type IN ('integer', 'number')
              AND (p.is_id_name OR p.is_code_name OR (p.is_person_name OR p.is_private_name))
              AND p.fraction_count = 0
              AND NOT p.distinct_count >= 0.95e0 * p.non_null_count THEN 'a code'
              WHEN p.type IN ('integer', 'number') THEN 'a number'
              WHEN p.decimal_count > 0
              AND ((p.non_null_count - p.number_count - p.marker_count) = 0 OR p.number_count >= 10
                AND ((p.non_null_count - p.number_count - p.marker_count) = 1 OR 50 * (p.non_null_count - p.number_count - p.marker_count) <= p.non_null_count))
              THEN 'numbers stored as text'
              WHEN 2 * p.distinct_count > p.non_null_count AND 2 * p.date_count < p.non_null_count AND 2 * p.unspaced_count > p.non_null_count
              THEN 'text without spaces'
              WHEN 2 * p.distinct_count > p.non_null_count AND 2 * p.date_count < p.non_null_count AND 2 * p.phrase_count > p.non_null_count
              THEN 'mostly distinct phrases'
              WHEN p.distinct_count < p.non_null_count THEN 'text with repeated values' ELSE 'text' END AS description
          FROM (
            SELECT c.*, p.non_null_count, p.singleton_count, p.number_count, p.fraction_count, p.flag_count, p.decimal_count, p.marker_count, p.phrase_count,
              p.unspaced_count, p.email_count, p.date_count, p.minimum, p.maximum,
              CASE WHEN c.feature_id IN (
                SELECT g.feature_id
                FROM nb_labelled AS g
                WHERE g.value IS NULL
              ) THEN p.non_null_count ELSE p.distinct_count END AS distinct_count
            FROM nb_columns AS c
            LEFT JOIN (
              SELECT v.id, SUM(v.n) AS non_null_count, COUNT(*) AS distinct_count, SUM(CASE WHEN v.n = 1 THEN v.n ELSE 0 END) AS singleton_count,
                SUM(CASE WHEN NOT v.amount IS NULL THEN v.n ELSE 0 END) AS number_count,
                SUM(CASE WHEN v.amount <> FLOOR(v.amount) THEN v.n ELSE 0 END) AS fraction_count,
                SUM(CASE WHEN v.amount IN (0, 1) THEN v.n ELSE 0 END) AS flag_count,
                SUM(CASE WHEN NOT v.amount IS NULL AND v.head LIKE '%.%' THEN v.n ELSE 0 END) AS decimal_count,
                SUM(CASE WHEN v.amount IS NULL AND LENGTH(v.head) < 9
                  AND (NOT STRPOS('||na|n/a|n.a.|nan|null|none|<na>|\n|?|.|-|--|–|—|#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!|#spill!|#calc!|#error!|', '|'
                  || LOWER(TRIM(v.head)) || '|') = 0) THEN v.n ELSE 0 END) AS marker_count,
                SUM(CASE WHEN v.head LIKE '% %' THEN v.n ELSE 0 END) AS phrase_count,
                SUM(CASE WHEN LENGTH(v.head) > 4
                  AND (v.middle BETWEEN 'ก' AND '႟' OR v.middle BETWEEN 'ក' AND '៿' OR v.middle BETWEEN '、' AND '鿿' OR v.middle BETWEEN '！' AND 'ﾟ') THEN v.n ELSE 0 END) AS unspaced_count,
                SUM(CASE WHEN v.head LIKE '%_@_%._%' AND v.head NOT LIKE '% %' THEN v.n ELSE 0 END) AS email_count,
                SUM(CASE WHEN (v.head LIKE '____-__-__' OR v.head LIKE '____-__-_____:__%') AND TRY_CAST(SUBSTRING(v.head, 1, 4) AS DOUBLE) BETWEEN 1800 AND 2200 THEN v.n ELSE 0 END) AS date_count,
                MIN(v.amount) AS minimum, MAX(v.amount) AS maximum,
                CASE WHEN MIN(v.amount) > 0 OR MAX(v.amount) < 0 THEN AVG(CASE WHEN ABS(v.amount) < 1e100 THEN v.amount END) END AS shift
              FROM (
                SELECT v.n, v.id, v.value, v.head, (SUBSTRING(v.head, CAST(FLOOR(LENGTH(v.head) / 2) AS INT) + 1, 1) COLLATE "binary") AS middle,
                  COALESCE(v.amount, TRY_CAST(v.head AS DOUBLE)) AS amount
                FROM (
                  SELECT v.id, v.n, v.value, v.amount, TRIM(SUBSTRING(v.value, 1, 60)) AS head
                  FROM (
                    SELECT g.feature_id AS id, g.value, CAST(SUM(g.n) AS BIGINT) AS n,
                      CASE WHEN g.value IS NULL THEN CASE WHEN FLOOR(MIN(g.mean)) IN (0, 1) THEN 2e0 ELSE FLOOR(MIN(g.mean)) END END AS amount
                    FROM nb_labelled AS g
                    GROUP BY
                      g.feature_id, g.value
                  ) AS v
                ) AS v
              ) AS v
              WHERE 0 < CASE WHEN NOT v.amount IS NULL THEN CASE WHEN ISFINITE(v.amount) THEN v.n END
                  WHEN v.value LIKE '_%' AND v.value NOT LIKE ' %' THEN v.n
                  WHEN REPLACE(v.value, ' ', '') <> '' THEN v.n END
              GROUP BY
                v.id
            ) AS p ON p.id = c.feature_id
          ) AS p
        ) AS p
      ) AS p
    ) AS p
  ) AS k
), nb_tokens AS MATERIALIZED (
  SELECT d.feature_id, d.class, d.token AS value, CAST(SUM(d.n) AS BIGINT) AS n
  FROM (
    SELECT d.feature_id, d.class, d.n, d.token
    FROM (
      SELECT d.feature_id, d.class, d.n, (d.token COLLATE "binary") AS token
      FROM (
        SELECT d.feature_id, d.class, d.n, d.token AS token
        FROM (
          SELECT d.feature_id, d.class, d.n, UNNEST(d.token_list) AS token
          FROM (
            SELECT d.feature_id, d.class, d.n,
              CASE WHEN REGEXP_FULL_MATCH(d.document, '[a-z0-9_]{2,}') THEN [d.document]
                ELSE REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]+') END AS token_list
            FROM (
              SELECT v.*, v.value AS document
              FROM (SELECT g.feature_id, g.class, g.n, g.value, k.kind, k.type FROM nb_labelled AS g JOIN nb_kinds AS k ON k.feature_id = g.feature_id) AS v
              WHERE v.kind = 'multinomial' AND v.type = 'text'
            ) AS d
          ) AS d
        ) AS d
        WHERE LENGTH(d.token || '.') > 1
      ) AS d
      WHERE NOT d.token IS NULL
    ) AS d
    UNION ALL
    SELECT d.feature_id, d.class, d.n, d.token
    FROM (
      SELECT d.document_id, d.feature_id, d.class, d.n, (d.token COLLATE "binary") AS token
      FROM (
        SELECT d.document_id, d.feature_id, d.class, d.n, UNNEST([d.token, d.token || d.next1]) AS token
        FROM (
          SELECT d.document_id, d.feature_id, d.class, d.n, d.token, LEAD(d.token, 1) OVER (PARTITION BY d.document_id ORDER BY d.token_index) AS next1
          FROM (
            SELECT d.document_id, d.feature_id, d.class, d.n, d.token_index, CASE WHEN LENGTH(d.token || '.') > 2 THEN ' ' ELSE d.token END AS token
            FROM (
              SELECT d.document_id, d.feature_id, d.class, d.n, UNNEST(d.token_list) AS token, GENERATE_SUBSCRIPTS(d.token_list, 1) AS token_index
              FROM (
                SELECT d.document_id, d.feature_id, d.class, d.n, REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[ \t\n\r]+|[^ \t\n\r]') AS token_list
                FROM (
                  SELECT ROW_NUMBER() OVER () AS document_id, v.*, v.value AS document
                  FROM (SELECT g.feature_id, g.class, g.n, g.value, k.kind, k.type FROM nb_labelled AS g JOIN nb_kinds AS k ON k.feature_id = g.feature_id) AS v
                  WHERE v.kind = 'characters' AND v.type = 'text'
                ) AS d
              ) AS d
            ) AS d
            WHERE LENGTH(d.token || '.') > 1
          ) AS d
        ) AS d
      ) AS d
      WHERE NOT d.token IS NULL
    ) AS d
    UNION ALL
    SELECT d.feature_id, d.class, d.n, d.token
    FROM (
      SELECT d.feature_id, d.class, d.n, (d.token COLLATE "binary") AS token
      FROM (
        SELECT d.feature_id, d.class, d.n, d.token AS token
        FROM (
          SELECT d.feature_id, d.class, d.n, UNNEST(d.token_list) AS token
          FROM (
            SELECT d.feature_id, d.class, d.n, STR_SPLIT(d.document, CHR(31)) AS token_list
            FROM (
              SELECT v.*, v.value AS document
              FROM (SELECT g.feature_id, g.class, g.n, g.value, k.kind, k.type FROM nb_labelled AS g JOIN nb_kinds AS k ON k.feature_id = g.feature_id) AS v
              WHERE v.kind = 'multinomial' AND v.type = 'list'
            ) AS d
          ) AS d
        ) AS d
        WHERE LENGTH(d.token || '.') > 1
      ) AS d
      WHERE NOT d.token IS NULL
    ) AS d
  ) AS d
  GROUP BY
    d.feature_id, d.class, d.token
), nb_terms AS MATERIALIZED (
  /* Text whose tokens cannot generalize is left out. */
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT k.feature_id, k.position, k.feature, k.type, CASE WHEN x.exclusion IS NULL THEN k.kind END AS kind, COALESCE(x.exclusion, k.reason) AS reason, s.alpha,
        CAST(NULL AS DOUBLE) AS importance
      FROM nb_kinds AS k
      CROSS JOIN nb_settings AS s
      LEFT JOIN (
        SELECT p.feature_id,
          CASE WHEN p.type = 'list' AND 2 * p.fraction_count > p.non_null_count THEN 'a list of measurements, not of tokens'
            WHEN p.row_count <= 20 THEN NULL
            WHEN p.singleton_count > 9e-1 * p.non_null_count THEN 'made of tokens that occur once'
            WHEN LOWER(p.feature) LIKE '%name' AND COALESCE(p.z_score, 0) < 3 THEN 'made of names that do not predict the class' END AS exclusion
        FROM (
          SELECT k.*, t.non_null_count, t.fraction_count, t.singleton_count, z.z_score, r.row_count
          FROM nb_kinds AS k
          LEFT JOIN (SELECT g.feature_id, SUM(g.n) AS row_count FROM nb_labelled AS g GROUP BY g.feature_id) AS r ON r.feature_id = k.feature_id
          LEFT JOIN (
            SELECT v.id, SUM(v.n) AS non_null_count, COUNT(*) AS distinct_count, SUM(CASE WHEN v.n = 1 THEN v.n ELSE 0 END) AS singleton_count,
              SUM(CASE WHEN NOT v.amount IS NULL THEN v.n ELSE 0 END) AS number_count,
              SUM(CASE WHEN v.amount <> FLOOR(v.amount) THEN v.n ELSE 0 END) AS fraction_count,
              SUM(CASE WHEN v.amount IN (0, 1) THEN v.n ELSE 0 END) AS flag_count, 0 AS decimal_count, 0 AS marker_count, 0 AS phrase_count,
              0 AS unspaced_count, 0 AS email_count, 0 AS date_count, MIN(v.amount) AS minimum, MAX(v.amount) AS maximum,
              CASE WHEN MIN(v.amount) > 0 OR MAX(v.amount) < 0 THEN AVG(CASE WHEN ABS(v.amount) < 1e100 THEN v.amount END) END AS shift
            FROM (
              SELECT v.n, v.id, v.value, COALESCE(v.amount, TRY_CAST(v.value AS DOUBLE)) AS amount
              FROM (
                SELECT s.feature_id AS id, s.value, CAST(NULL AS DOUBLE) AS amount, SUM(s.n) AS n
                FROM nb_tokens AS s
                WHERE s.feature_id IN (SELECT f.feature_id FROM nb_kinds AS f WHERE f.is_screened)
                GROUP BY
                  s.feature_id, s.value
              ) AS v
            ) AS v
            WHERE 0 < CASE WHEN NOT v.amount IS NULL THEN CASE WHEN ISFINITE(v.amount) THEN v.n END
                WHEN v.value LIKE '_%' AND v.value NOT LIKE ' %' THEN v.n
                WHEN REPLACE(v.value, ' ', '') <> '' THEN v.n END
            GROUP BY
              v.id
          ) AS t ON t.id = k.feature_id
          LEFT JOIN (
            SELECT c.feature_id, (c.chi_squared - c.degrees_of_freedom) / SQRT(2e0 * c.degrees_of_freedom + 1) AS z_score
            FROM (
              SELECT c.feature_id, MAX(c.total) * (SUM(c.n / c.value_total * c.n / c.class_total) - 1) AS chi_squared,
                (COUNT(DISTINCT c.value) - 1) * (COUNT(DISTINCT c.class) - 1) AS degrees_of_freedom
              FROM (
                SELECT c.*, SUM(c.n) OVER (PARTITION BY c.feature_id, c.class) AS class_total, SUM(c.n) OVER (PARTITION BY c.feature_id) AS total
                FROM (
                  SELECT s.feature_id, s.value, s.class, s.n::DOUBLE AS n, SUM(s.n) OVER (PARTITION BY s.feature_id, s.value) AS value_total
                  FROM nb_tokens AS s
                  WHERE NOT s.value IS NULL AND s.feature_id IN (SELECT f.feature_id FROM nb_kinds AS f WHERE f.is_screened)
                ) AS c
                WHERE c.value_total > 1
              ) AS c
              GROUP BY
                c.feature_id
            ) AS c
          ) AS z ON z.feature_id = k.feature_id
          WHERE k.is_screened AND r.row_count > 0
        ) AS p
      ) AS x ON x.feature_id = k.feature_id
    ) AS nb_item
  ) AS u
), nb_pieces AS (
  SELECT g.feature_id, g.value, g.class, g.n, g.n::DOUBLE AS weight, CAST(NULL AS DOUBLE) AS mean, CAST(NULL AS DOUBLE) AS mean_rest,
    CAST(NULL AS DOUBLE) AS squares, CAST(NULL AS BIGINT) AS nonzero, 0e0 AS rounding
  FROM (
    SELECT g.feature_id, CASE WHEN f.kind = 'categorical' THEN g.value END AS value, g.class, g.n
    FROM nb_labelled AS g
    JOIN nb_terms AS f ON f.feature_id = g.feature_id
    WHERE f.kind <> 'gaussian'
    UNION ALL
    SELECT t.feature_id, t.value, t.class, t.n
    FROM nb_tokens AS t
    JOIN nb_terms AS f ON f.feature_id = t.feature_id
    WHERE NOT f.kind IS NULL
  ) AS g
  UNION ALL
  SELECT g.feature_id, NULL, g.class, g.n, g.n, g.x, 0e0, g.squares, COALESCE(g.nonzero, CASE WHEN g.x = 0 THEN 0 ELSE g.n END),
    2.220446049250313e-16 * (4 + g.n / 4e0) * g.squares
  FROM (
    SELECT g.feature_id, g.class, g.n, g.nonzero,
      COALESCE(g.mean,
        CASE WHEN ISFINITE(COALESCE(TRY_CAST(g.value AS DOUBLE), TRY_CAST(TRIM(g.value) AS BOOLEAN)::DOUBLE))
        THEN COALESCE(TRY_CAST(g.value AS DOUBLE), TRY_CAST(TRIM(g.value) AS BOOLEAN)::DOUBLE) END) AS x,
      COALESCE(g.squares, 0e0) AS squares
    FROM nb_labelled AS g
    JOIN nb_terms AS f ON f.feature_id = g.feature_id
    WHERE f.kind = 'gaussian'
  ) AS g
  WHERE NOT g.x IS NULL
), nb_statistics AS MATERIALIZED (
  WITH nb_parts AS NOT MATERIALIZED (
    SELECT 1 AS direction, s.feature_id, s.value, s.class, s.n, s.weight, s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
    FROM nb_pieces AS s
  )
  SELECT s.feature_id, s.value, s.class, s.n, s.weight, CAST(NULL AS DOUBLE) AS mean, CAST(NULL AS DOUBLE) AS mean_rest, CAST(NULL AS DOUBLE) AS squares,
    CAST(NULL AS BIGINT) AS nonzero, s.rounding
  FROM (
    SELECT p.feature_id, p.value, p.class, CAST(SUM(p.direction * p.n) AS BIGINT) AS n, SUM(p.direction * p.weight) AS weight,
      SUM(p.rounding + CASE WHEN p.weight = p.n THEN 0e0 ELSE 2.220446049250313e-16 * p.weight END) AS rounding
    FROM nb_parts AS p
    WHERE p.mean IS NULL
    GROUP BY
      p.feature_id, p.value, p.class
  ) AS s
  WHERE s.n <> 0 OR ABS(s.weight) > s.rounding
  UNION ALL
  SELECT s.feature_id, NULL AS value, s.class, s.n, s.weight,
    CASE WHEN s.nonzero = 0 THEN 0e0 ELSE s.shift + COALESCE(s.first_sum / NULLIF(s.weight, 0), 0) END AS mean,
    CASE WHEN s.nonzero = 0 THEN 0e0 ELSE (s.shift - (s.shift + s.first_sum / NULLIF(s.weight, 0))) + s.first_sum / NULLIF(s.weight, 0) END AS mean_rest,
    CASE WHEN ABS(s.second_sum - s.first_sum * (s.first_sum / NULLIF(s.weight, 0))) <= s.rounding THEN 0e0
      ELSE s.second_sum - s.first_sum * (s.first_sum / NULLIF(s.weight, 0)) END AS squares, s.nonzero::BIGINT AS nonzero, s.rounding
  FROM (
    SELECT p.feature_id, p.class, CAST(SUM(p.direction * p.n) AS BIGINT) AS n, CAST(SUM(p.direction * p.nonzero) AS BIGINT) AS nonzero,
      SUM(p.direction * p.weight) AS weight, MAX(p.shift) AS shift, SUM(p.direction * p.weight * ((p.mean - p.shift) + p.mean_rest)) AS first_sum,
      SUM(p.direction * (p.squares + p.weight * ((p.mean - p.shift) + p.mean_rest) * ((p.mean - p.shift) + p.mean_rest))) AS second_sum,
      SUM(p.rounding + 2.220446049250313e-16 * (4 * p.squares + (8 + p.n / 4e0) * p.weight * ((p.mean - p.shift) + p.mean_rest) * ((p.mean - p.shift) + p.mean_rest))) AS rounding
    FROM (
      SELECT p.*,
        FIRST_VALUE(p.mean) OVER (PARTITION BY p.feature_id, p.class ORDER BY p.weight DESC, p.mean ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS shift
      FROM nb_parts AS p
      WHERE NOT p.mean IS NULL
    ) AS p
    GROUP BY
      p.feature_id, p.class
  ) AS s
  WHERE s.n <> 0
), nb_checks AS MATERIALIZED (
  SELECT CASE WHEN NOT p.problem IS NULL THEN ERROR(p.problem) ELSE 0 END >= 0 AS is_valid
  FROM (
    SELECT SUBSTRING(MIN(p.priority::TEXT || p.problem), 2) AS problem
    FROM (
      SELECT 1 AS priority, 'The source has no column ''' || o.name || ''', which ' || o.option || ' names.' AS problem
      FROM nb_options AS o
      WHERE NOT LOWER(o.name) IN (SELECT LOWER(c.name) FROM nb_schema AS c)
      UNION ALL
      SELECT 1, CASE WHEN s.alpha > 0 AND ISFINITE(s.alpha) THEN 'none' ELSE 'alpha must be a number above 0.' END
      FROM nb_settings AS s
      UNION ALL
      SELECT 1, 'The source has the column ' || c.name || ', a name that sqlnb uses. Rename it.'
      FROM nb_schema AS c
      WHERE LOWER(c.name) IN ('nb_row', 'nb_label', 'nb_no_target')
      UNION ALL
      SELECT 2, 'target must be the name of one column.'
      FROM nb_columns AS c
      HAVING
        COUNT(CASE WHEN c.feature_id = 0 THEN 1 END) <> 1
      UNION ALL
      SELECT 2, o.option || ' names ''' || o.name || ''', which is the target or is not among the features.'
      FROM nb_options AS o
      LEFT JOIN nb_columns AS c ON LOWER(c.feature) = LOWER(o.name)
      WHERE o.option = 'kinds' AND c.feature_id IS NULL OR o.option IN ('kinds', 'features') AND c.feature_id = 0
      UNION ALL
      SELECT 3,
        CASE WHEN k.feature_id = 0 AND k.type IN ('list', 'other') THEN 'The target ''' || k.feature || ''' has a type that cannot be a class. Cast it to text.'
          WHEN NOT k.requested_kind IN ('categorical', 'gaussian', 'multinomial')
          THEN 'There is no kind ''' || k.requested_kind || ''' in SQL. Use categorical, gaussian or multinomial.'
          WHEN k.type = 'other'
          AND NOT k.requested_kind IS NULL
          OR k.type = 'list'
          AND k.requested_kind <> 'multinomial'
          OR k.type IN ('date', 'time')
          AND k.requested_kind = 'gaussian'
          OR NOT k.type IN ('text', 'list')
          AND k.requested_kind = 'multinomial'
          THEN 'Column ''' || k.feature || ''' has a type that cannot be ' || k.requested_kind || '. Cast it, or exclude it.'
          WHEN k.feature_id > 0 AND k.requested_kind IS NULL AND k.needs_date_kind
          THEN 'Column ''' || k.feature || ''' holds dates or intervals, which only sqlnb.fit models. Derive a number from it, or exclude it.' END
      FROM nb_kinds AS k
      UNION ALL
      SELECT 4, REPLACE(p.problem, '<target>', f.feature)
      FROM (
        SELECT CAST(CASE WHEN c.class_count = 0 THEN 'No row of the source has a label in ''<target>'', so there is nothing to learn from.'
            WHEN c.fraction_count > 0 AND (c.class_count > 40 OR (c.class_count > 5 AND c.class_count > 9e-1 * c.n))
            THEN 'The target ''<target>'' is continuous, with ' || c.class_count::TEXT || ' distinct numbers. Cut it into classes first.'
            WHEN c.class_count > 20 AND c.class_count > 0.9e0 * c.n
            THEN 'The target ''<target>'' has ' || c.class_count::TEXT || ' distinct values in ' || c.n::TEXT
              || ' rows, so it is an identifier or a continuous measure, not a class. Choose another target.'
            WHEN c.class_count > 10000 THEN 'The target ''<target>'' has ' || c.class_count::TEXT || ' classes, which is over the limit of 10,000.' ELSE 'none' END AS TEXT) AS problem
        FROM (SELECT COUNT(*) AS class_count, CAST(SUM(s.n) AS BIGINT) AS n, 0 AS fraction_count FROM nb_statistics AS s WHERE s.feature_id = 0) AS c
      ) AS p
      JOIN nb_terms AS f ON f.feature_id = 0 AND NOT f.type IN ('integer', 'number')
      UNION ALL
      SELECT 4, REPLACE(p.problem, '<target>', f.feature)
      FROM (
        SELECT CAST(CASE WHEN c.class_count = 0 THEN 'No row of the source has a label in ''<target>'', so there is nothing to learn from.'
            WHEN c.fraction_count > 0 AND (c.class_count > 40 OR (c.class_count > 5 AND c.class_count > 9e-1 * c.n))
            THEN 'The target ''<target>'' is continuous, with ' || c.class_count::TEXT || ' distinct numbers. Cut it into classes first.'
            WHEN c.class_count > 20 AND c.class_count > 0.5e0 * c.n
            THEN 'The target ''<target>'' has ' || c.class_count::TEXT || ' distinct values in ' || c.n::TEXT
              || ' rows, so it is an identifier or a continuous measure, not a class. Choose another target.'
            WHEN c.class_count > 10000 THEN 'The target ''<target>'' has ' || c.class_count::TEXT || ' classes, which is over the limit of 10,000.' ELSE 'none' END AS TEXT) AS problem
        FROM (
          SELECT COUNT(*) AS class_count, CAST(SUM(s.n) AS BIGINT) AS n,
            COUNT(CASE WHEN TRY_CAST(s.class AS DOUBLE) <> FLOOR(TRY_CAST(s.class AS DOUBLE)) THEN 1 END) AS fraction_count
          FROM nb_statistics AS s
          WHERE s.feature_id = 0
        ) AS c
      ) AS p
      JOIN nb_terms AS f ON f.feature_id = 0 AND f.type IN ('integer', 'number')
      UNION ALL
      SELECT 4, REPLACE(REPLACE(l.problem, ', or keep both by listing the column in exact= (--exact)', ''), '<target>', f.feature)
      FROM nb_labels AS l
      JOIN nb_terms AS f ON f.feature_id = 0
      UNION ALL
      SELECT 5, 'Column ''' || f.feature || ''' must hold numbers, but has ''' || g.value || '''. Correct the value or, when fitting, make the column categorical.'
      FROM nb_labelled AS g
      JOIN nb_terms AS f ON f.feature_id = g.feature_id
      WHERE f.kind = 'gaussian'
        AND COALESCE(TRY_CAST(g.value AS DOUBLE), TRY_CAST(TRIM(g.value) AS BOOLEAN)::DOUBLE) IS NULL
        AND STRPOS('||na|n/a|n.a.|nan|null|none|<na>|\n|?|.|-|--|–|—|#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!|#spill!|#calc!|#error!|', '|' || LOWER(TRIM(g.value)) || '|') = 0
      UNION ALL
      SELECT 5, 'Column ''' || f.feature || ''' has numbers too large to square. Rescale it.'
      FROM nb_statistics AS s
      JOIN nb_terms AS f ON f.feature_id = s.feature_id
      WHERE CASE WHEN s.mean IS NULL OR s.rounding BETWEEN 0 AND 1e250 THEN 0 ELSE 1 END = 1
      UNION ALL
      SELECT 6, 'No column can be a feature: each is empty, a key or a date. Name one in features or kinds.'
      FROM nb_statistics AS s
      HAVING
        COUNT(CASE WHEN s.feature_id > 0 THEN 1 END) = 0
    ) AS p
    WHERE p.problem <> 'none'
  ) AS p
), nb_untuned_model AS (
  SELECT 1 AS sqlnb_table_format, f.feature_id, f.feature, f.type, f.kind, f.reason, f.alpha, f.importance, CAST(NULL AS DOUBLE) AS edge, s.value, s.class, s.n,
    s.weight, s.mean, s.mean_rest, s.squares, s.nonzero, s.rounding
  FROM nb_terms AS f
  LEFT JOIN nb_statistics AS s ON s.feature_id = f.feature_id
)
{%- endset %}
{% do sql.update(count_terms=step) %}

{% set step -%}
nb_term_cells AS NOT MATERIALIZED (
  SELECT c.nb_row, l.canonical AS class, f.feature_id, f.kind, f.type, COALESCE(c.value, CASE c.x WHEN 0 THEN '0' WHEN 1 THEN '1' END) AS value,
    CASE WHEN f.kind = 'gaussian'
      THEN COALESCE(c.x,
        CASE WHEN ISFINITE(COALESCE(TRY_CAST(c.value AS DOUBLE), TRY_CAST(TRIM(c.value) AS BOOLEAN)::DOUBLE))
        THEN COALESCE(TRY_CAST(c.value AS DOUBLE), TRY_CAST(TRIM(c.value) AS BOOLEAN)::DOUBLE) END) END AS x
  FROM nb_cells AS c
  JOIN nb_labels AS l ON l.class = c.class
  JOIN nb_terms AS f ON f.position = c.position
  WHERE NOT f.kind IS NULL
), nb_edges AS MATERIALIZED (
  WITH nb_values AS (
    SELECT v.feature_id, v.x, v.weight, LEAST(v.bins, GREATEST(4, FLOOR(1.6e0 * POWER(SUM(v.n) OVER (PARTITION BY v.feature_id), 1e0 / 3) + 1e-6))) AS bins,
      SUM(v.weight) OVER (PARTITION BY v.feature_id) AS total, COUNT(*) OVER (PARTITION BY v.feature_id) AS distinct_count
    FROM (
      SELECT r.feature_id, r.bins, r.x, SUM(r.weight) AS weight, CAST(COUNT(*) AS DOUBLE) AS n
      FROM (SELECT c.feature_id, 48 AS bins, c.x, 1e0 AS weight FROM nb_term_cells AS c WHERE c.kind = 'gaussian') AS r
      WHERE NOT r.x IS NULL
      GROUP BY
        r.feature_id, r.bins, r.x
    ) AS v
  ), nb_masses AS (
    SELECT v.feature_id, v.x, v.bins,
      CASE WHEN v.distinct_count <= v.bins THEN 1e0 ELSE LEAST(v.weight,
          COALESCE(SUM(CASE WHEN v.weight * v.bins < v.total
          THEN v.weight END) OVER (PARTITION BY v.feature_id) / NULLIF(v.bins - SUM(CASE WHEN v.weight * v.bins >= v.total THEN 1
          ELSE 0 END) OVER (PARTITION BY v.feature_id), 0), MIN(v.weight) OVER (PARTITION BY v.feature_id))) END AS mass
    FROM nb_values AS v
  ), nb_ranges AS (
    SELECT b.feature_id, MIN(b.x) AS low, MAX(b.x) AS high
    FROM (
      SELECT v.feature_id, v.x,
        FLOOR(1e-9 + v.bins
          * (SUM(v.mass) OVER (PARTITION BY v.feature_id ORDER BY v.x ROWS BETWEEN UNBOUNDED PRECEDING
          AND CURRENT ROW) - v.mass / 2) / SUM(v.mass) OVER (PARTITION BY v.feature_id)) AS quantile
      FROM nb_masses AS v
    ) AS b
    GROUP BY
      b.feature_id, b.quantile
  ), nb_gaps AS (
    SELECT b.*, b.high / 2 + b.next_low / 2 AS middle, POWER(1e1, ABS(b.exponent)) AS scale
    FROM (
      SELECT b.*, FLOOR(LN(LEAST(GREATEST(b.next_low / 2 - b.high / 2, 1e-100), 1e100) * 2) / LN(1e1) + 1e-6) - 1 AS exponent
      FROM (
        SELECT v.feature_id, v.high, ROW_NUMBER() OVER (PARTITION BY v.feature_id ORDER BY v.low) AS bin,
          LEAD(v.low, 1) OVER (PARTITION BY v.feature_id ORDER BY v.low) AS next_low
        FROM nb_ranges AS v
      ) AS b
      WHERE b.next_low > b.high
    ) AS b
  )
  /* Numbers are cut at their quantiles. */
  SELECT g.feature_id, g.bin, CASE WHEN g.edge >= g.high AND g.edge < g.next_low THEN g.edge ELSE g.high END AS edge
  FROM (
    SELECT g.*, CASE WHEN g.exponent < 0 THEN FLOOR(g.middle * g.scale + 0.500001e0) / g.scale ELSE FLOOR(g.middle / g.scale + 0.500001e0) * g.scale END AS edge
    FROM nb_gaps AS g
  ) AS g
), nb_bins AS MATERIALIZED (
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT b.feature_id, 'bin ' || b.bin::TEXT AS value, b.edge AS high, LAG(b.edge) OVER (PARTITION BY b.feature_id ORDER BY b.bin) AS low
      FROM (SELECT e.feature_id, e.bin, e.edge FROM nb_edges AS e UNION ALL SELECT f.feature_id, 48, NULL FROM nb_terms AS f WHERE f.kind = 'gaussian') AS b
    ) AS nb_item
  ) AS u
), nb_tuned_statistics AS MATERIALIZED (
  SELECT s.*
  FROM nb_statistics AS s
  WHERE s.mean IS NULL
  UNION ALL
  SELECT c.feature_id, b.value, c.class, COUNT(*), COUNT(*), CAST(NULL AS DOUBLE) AS mean, CAST(NULL AS DOUBLE) AS mean_rest, CAST(NULL AS DOUBLE) AS squares,
    CAST(NULL AS BIGINT) AS nonzero, 0e0
  FROM nb_term_cells AS c
  JOIN nb_bins AS b ON b.feature_id = c.feature_id AND c.x > COALESCE(b.low, -1.7976931348623157e+308) AND c.x <= COALESCE(b.high, 1.7976931348623157e+308)
  GROUP BY
    c.feature_id, b.value, c.class
), nb_tuned_settings AS (
  SELECT f.feature_id, CASE WHEN f.kind IN ('categorical', 'gaussian') THEN 2.0e0 ELSE 0.1e0 END AS alpha,
    CASE WHEN f.kind IN ('categorical', 'gaussian') THEN 1 ELSE 0 END AS by_share
  FROM nb_terms AS f
  WHERE f.feature_id > 0 AND NOT f.kind IS NULL
), nb_sample AS MATERIALIZED (
  SELECT c.*
  FROM nb_term_cells AS c
  CROSS JOIN (
    SELECT LEAST(1e0, GREATEST(2000.0e0 / s.row_count, 1000000.0e0 / (s.event_count * s.class_count))) AS share
    FROM (
      SELECT CAST(NULLIF(SUM(CASE WHEN s.feature_id = 0 THEN s.n END), 0) AS DOUBLE) AS row_count, CAST(SUM(s.n) AS DOUBLE) AS event_count,
        NULLIF(COUNT(DISTINCT CASE WHEN s.feature_id = 0 THEN s.class END), 0) AS class_count
      FROM nb_tuned_statistics AS s
    ) AS s
  ) AS m
  WHERE c.nb_row * 0.6180339887498949e0 - FLOOR(c.nb_row * 0.6180339887498949e0) < m.share
), nb_margins AS MATERIALIZED (
  WITH nb_class_shares AS (SELECT s.class, s.weight / SUM(s.weight) OVER () AS share FROM nb_tuned_statistics AS s WHERE s.feature_id = 0), nb_known AS (
    SELECT s.feature_id, s.value, SUM(s.n) AS n
    FROM nb_tuned_statistics AS s
    WHERE NOT s.value IS NULL
    GROUP BY
      s.feature_id, s.value
  ), nb_totals AS (
    SELECT f.feature_id, p.class, f.alpha * CASE WHEN f.by_share = 1 THEN p.share ELSE 1e0 END AS alpha, v.vocabulary, COALESCE(t.weight, 0) AS weight
    FROM (SELECT * FROM nb_tuned_settings) AS f
    JOIN (SELECT v.feature_id, CAST(COUNT(*) AS DOUBLE) AS vocabulary FROM nb_known AS v GROUP BY v.feature_id) AS v ON v.feature_id = f.feature_id
    CROSS JOIN nb_class_shares AS p
    LEFT JOIN (
      SELECT s.feature_id, s.class, SUM(s.weight) AS weight
      FROM nb_tuned_statistics AS s
      WHERE NOT s.value IS NULL
      GROUP BY
        s.feature_id, s.class
    ) AS t ON t.feature_id = f.feature_id AND t.class = p.class
  ), nb_held_out AS (
    SELECT r.nb_row, r.class AS actual, r.weight, 0 AS feature_id, p.class, LN(p.share) AS evidence
    FROM (SELECT c.nb_row, c.class, 1e0 AS weight FROM nb_sample AS c WHERE c.feature_id = 0) AS r
    CROSS JOIN nb_class_shares AS p
    UNION ALL
    SELECT c.nb_row, c.actual, c.weight, c.feature_id, c.class,
      SUM(c.occurrences
        * CASE WHEN COALESCE((c.n + c.alpha) / NULLIF(c.class_total + c.alpha * c.vocabulary, 0), 1e0 / c.vocabulary) > 0
        THEN LN(COALESCE((c.n + c.alpha) / NULLIF(c.class_total + c.alpha * c.vocabulary, 0), 1e0 / c.vocabulary)) ELSE -100.0e0 END) AS evidence
    FROM (
      SELECT r.nb_row, r.class AS actual, r.weight, e.feature_id, d.class, e.occurrences, d.alpha, d.vocabulary, v.n - 1 * e.occurrences AS other_count,
        GREATEST(COALESCE(s.weight, 0) - e.occurrences * CASE WHEN d.class = r.class THEN r.weight ELSE 0e0 END, 0e0) AS n,
        GREATEST(d.weight - e.occurrences * CASE WHEN d.class = r.class THEN r.weight ELSE 0e0 END, 0e0) AS class_total
      FROM (
        SELECT e.nb_row, e.feature_id, e.value, COUNT(*) AS occurrences
        FROM (
          SELECT c.nb_row, c.feature_id, c.value
          FROM nb_sample AS c
          WHERE c.kind = 'categorical'
          UNION ALL
          SELECT c.nb_row, c.feature_id, b.value
          FROM nb_sample AS c
          JOIN nb_bins AS b
            ON b.feature_id = c.feature_id AND c.x > COALESCE(b.low, -1.7976931348623157e+308) AND c.x <= COALESCE(b.high, 1.7976931348623157e+308)
          UNION ALL
          SELECT *
          FROM (
            SELECT d.nb_row, d.feature_id, d.token
            FROM (
              SELECT d.nb_row, d.feature_id, (d.token COLLATE "binary") AS token
              FROM (
                SELECT d.nb_row, d.feature_id, d.token AS token
                FROM (
                  SELECT d.nb_row, d.feature_id, UNNEST(d.token_list) AS token
                  FROM (
                    SELECT d.nb_row, d.feature_id,
                      CASE WHEN REGEXP_FULL_MATCH(d.document, '[a-z0-9_]{2,}') THEN [d.document]
                        ELSE REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]+') END AS token_list
                    FROM (SELECT v.*, v.value AS document FROM (SELECT c.* FROM nb_sample AS c) AS v WHERE v.kind = 'multinomial' AND v.type = 'text') AS d
                  ) AS d
                ) AS d
                WHERE LENGTH(d.token || '.') > 1
              ) AS d
              WHERE NOT d.token IS NULL
            ) AS d
            UNION ALL
            SELECT d.nb_row, d.feature_id, d.token
            FROM (
              SELECT d.document_id, d.nb_row, d.feature_id, (d.token COLLATE "binary") AS token
              FROM (
                SELECT d.document_id, d.nb_row, d.feature_id, UNNEST([d.token, d.token || d.next1]) AS token
                FROM (
                  SELECT d.document_id, d.nb_row, d.feature_id, d.token, LEAD(d.token, 1) OVER (PARTITION BY d.document_id ORDER BY d.token_index) AS next1
                  FROM (
                    SELECT d.document_id, d.nb_row, d.feature_id, d.token_index, CASE WHEN LENGTH(d.token || '.') > 2 THEN ' ' ELSE d.token END AS token
                    FROM (
                      SELECT d.document_id, d.nb_row, d.feature_id, UNNEST(d.token_list) AS token, GENERATE_SUBSCRIPTS(d.token_list, 1) AS token_index
                      FROM (
                        SELECT d.document_id, d.nb_row, d.feature_id, REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[ \t\n\r]+|[^ \t\n\r]') AS token_list
                        FROM (
                          SELECT ROW_NUMBER() OVER () AS document_id, v.*, v.value AS document
                          FROM (SELECT c.* FROM nb_sample AS c) AS v
                          WHERE v.kind = 'characters' AND v.type = 'text'
                        ) AS d
                      ) AS d
                    ) AS d
                    WHERE LENGTH(d.token || '.') > 1
                  ) AS d
                ) AS d
              ) AS d
              WHERE NOT d.token IS NULL
            ) AS d
            UNION ALL
            SELECT d.nb_row, d.feature_id, d.token
            FROM (
              SELECT d.nb_row, d.feature_id, (d.token COLLATE "binary") AS token
              FROM (
                SELECT d.nb_row, d.feature_id, d.token AS token
                FROM (
                  SELECT d.nb_row, d.feature_id, UNNEST(d.token_list) AS token
                  FROM (
                    SELECT d.nb_row, d.feature_id, STR_SPLIT(d.document, CHR(31)) AS token_list
                    FROM (SELECT v.*, v.value AS document FROM (SELECT c.* FROM nb_sample AS c) AS v WHERE v.kind = 'multinomial' AND v.type = 'list') AS d
                  ) AS d
                ) AS d
                WHERE LENGTH(d.token || '.') > 1
              ) AS d
              WHERE NOT d.token IS NULL
            ) AS d
          ) AS d
        ) AS e
        GROUP BY
          e.nb_row, e.feature_id, e.value
      ) AS e
      JOIN (SELECT c.nb_row, c.class, 1e0 AS weight FROM nb_sample AS c WHERE c.feature_id = 0) AS r ON r.nb_row = e.nb_row
      JOIN nb_known AS v ON v.feature_id = e.feature_id AND v.value = e.value
      JOIN nb_totals AS d ON d.feature_id = e.feature_id
      LEFT JOIN nb_tuned_statistics AS s ON s.feature_id = e.feature_id AND s.value = e.value AND s.class = d.class
    ) AS c
    WHERE c.other_count > 0
    GROUP BY
      c.nb_row, c.actual, c.weight, c.feature_id, c.class
  )
  /* How far each term favours each wrong class of a sampled row, had that row not been counted. */
  SELECT h.nb_row, h.class, h.feature_id, h.weight, h.margin
  FROM (
    SELECT h.*, h.evidence - SUM(CASE WHEN h.class = h.actual THEN h.evidence END) OVER (PARTITION BY h.nb_row, h.feature_id) AS margin
    FROM nb_held_out AS h
  ) AS h
  WHERE h.class <> h.actual
), nb_weights_1 AS MATERIALIZED (
  WITH nb_directions AS (
    SELECT 0 AS feature_id, 1e0 AS importance, 0e0 AS direction
    UNION ALL
    SELECT f.feature_id, 0e0, 1e0
    FROM (SELECT * FROM nb_tuned_settings) AS f
  ), nb_steps AS (
    SELECT v.c1::DOUBLE AS step
    FROM (VALUES
      (0.0e0), (0.0078125e0), (0.03125e0), (0.0625e0), (0.125e0), (0.25e0), (0.5e0), (1.0e0)) AS v(c1)
  ), nb_losses AS (
    SELECT s.step, r.weight * LN(1 + SUM(EXP(LEAST(GREATEST(r.margin + s.step * r.direction, -1e2), 1e2)))) AS loss
    FROM (
      SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
      FROM nb_margins AS m
      JOIN nb_directions AS d ON d.feature_id = m.feature_id
      GROUP BY
        m.nb_row, m.class, m.weight
    ) AS r
    CROSS JOIN nb_steps AS s
    GROUP BY
      r.nb_row, r.weight, s.step
    UNION ALL
    SELECT s.step, 0.5e0 * (d.importance + s.step * d.direction - 0.3e0) * (d.importance + s.step * d.direction - 0.3e0) AS loss
    FROM nb_directions AS d
    CROSS JOIN nb_steps AS s
  )
  /* Each round of the terms' weights lowers the sample's log loss. */
  SELECT d.feature_id, d.importance + s.step * d.direction AS importance
  FROM nb_directions AS d
  CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
  WHERE s.step_rank = 1
), nb_weights_2 AS MATERIALIZED (
  WITH nb_directions AS (
    SELECT w.feature_id, w.importance,
      CASE WHEN w.feature_id = 0 THEN 0e0
        ELSE GREATEST(-w.importance, -(COALESCE(g.gradient, 0) + 1.0e0 * (w.importance - 0.3e0)) / (COALESCE(g.curvature, 0) + 1.0e0)) END AS direction
    FROM nb_weights_1 AS w
    LEFT JOIN (
      SELECT r.feature_id, SUM(r.weight * r.mean) AS gradient, SUM(r.weight * (r.mean_square - r.mean * r.mean)) AS curvature
      FROM (
        SELECT m.feature_id, m.weight, SUM(p.probability * m.margin) AS mean, SUM(p.probability * m.margin * m.margin) AS mean_square
        FROM nb_margins AS m
        JOIN (
          SELECT r.nb_row, r.class, r.odds / (1 + SUM(r.odds) OVER (PARTITION BY r.nb_row)) AS probability
          FROM (
            SELECT m.nb_row, m.class, EXP(LEAST(GREATEST(SUM(w.importance * m.margin), -1e2), 1e2)) AS odds
            FROM nb_margins AS m
            JOIN nb_weights_1 AS w ON w.feature_id = m.feature_id
            GROUP BY
              m.nb_row, m.class
          ) AS r
        ) AS p ON p.nb_row = m.nb_row AND p.class = m.class
        GROUP BY
          m.nb_row, m.feature_id, m.weight
      ) AS r
      GROUP BY
        r.feature_id
    ) AS g ON g.feature_id = w.feature_id
  ), nb_steps AS (
    SELECT v.c1::DOUBLE AS step
    FROM (VALUES
      (0.0e0), (0.0078125e0), (0.03125e0), (0.0625e0), (0.125e0), (0.25e0), (0.5e0), (1.0e0)) AS v(c1)
  ), nb_losses AS (
    SELECT s.step, r.weight * LN(1 + SUM(EXP(LEAST(GREATEST(r.margin + s.step * r.direction, -1e2), 1e2)))) AS loss
    FROM (
      SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
      FROM nb_margins AS m
      JOIN nb_directions AS d ON d.feature_id = m.feature_id
      GROUP BY
        m.nb_row, m.class, m.weight
    ) AS r
    CROSS JOIN nb_steps AS s
    GROUP BY
      r.nb_row, r.weight, s.step
    UNION ALL
    SELECT s.step, 0.5e0 * (d.importance + s.step * d.direction - 0.3e0) * (d.importance + s.step * d.direction - 0.3e0) AS loss
    FROM nb_directions AS d
    CROSS JOIN nb_steps AS s
  )
  SELECT d.feature_id, d.importance + s.step * d.direction AS importance
  FROM nb_directions AS d
  CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
  WHERE s.step_rank = 1
), nb_weights_3 AS MATERIALIZED (
  WITH nb_directions AS (
    SELECT w.feature_id, w.importance,
      CASE WHEN w.feature_id = 0 THEN 0e0
        ELSE GREATEST(-w.importance, -(COALESCE(g.gradient, 0) + 1.0e0 * (w.importance - 0.3e0)) / (COALESCE(g.curvature, 0) + 1.0e0)) END AS direction
    FROM nb_weights_2 AS w
    LEFT JOIN (
      SELECT r.feature_id, SUM(r.weight * r.mean) AS gradient, SUM(r.weight * (r.mean_square - r.mean * r.mean)) AS curvature
      FROM (
        SELECT m.feature_id, m.weight, SUM(p.probability * m.margin) AS mean, SUM(p.probability * m.margin * m.margin) AS mean_square
        FROM nb_margins AS m
        JOIN (
          SELECT r.nb_row, r.class, r.odds / (1 + SUM(r.odds) OVER (PARTITION BY r.nb_row)) AS probability
          FROM (
            SELECT m.nb_row, m.class, EXP(LEAST(GREATEST(SUM(w.importance * m.margin), -1e2), 1e2)) AS odds
            FROM nb_margins AS m
            JOIN nb_weights_2 AS w ON w.feature_id = m.feature_id
            GROUP BY
              m.nb_row, m.class
          ) AS r
        ) AS p ON p.nb_row = m.nb_row AND p.class = m.class
        GROUP BY
          m.nb_row, m.feature_id, m.weight
      ) AS r
      GROUP BY
        r.feature_id
    ) AS g ON g.feature_id = w.feature_id
  ), nb_steps AS (
    SELECT v.c1::DOUBLE AS step
    FROM (VALUES
      (0.0e0), (0.0078125e0), (0.03125e0), (0.0625e0), (0.125e0), (0.25e0), (0.5e0), (1.0e0)) AS v(c1)
  ), nb_losses AS (
    SELECT s.step, r.weight * LN(1 + SUM(EXP(LEAST(GREATEST(r.margin + s.step * r.direction, -1e2), 1e2)))) AS loss
    FROM (
      SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
      FROM nb_margins AS m
      JOIN nb_directions AS d ON d.feature_id = m.feature_id
      GROUP BY
        m.nb_row, m.class, m.weight
    ) AS r
    CROSS JOIN nb_steps AS s
    GROUP BY
      r.nb_row, r.weight, s.step
    UNION ALL
    SELECT s.step, 0.5e0 * (d.importance + s.step * d.direction - 0.3e0) * (d.importance + s.step * d.direction - 0.3e0) AS loss
    FROM nb_directions AS d
    CROSS JOIN nb_steps AS s
  )
  SELECT d.feature_id, d.importance + s.step * d.direction AS importance
  FROM nb_directions AS d
  CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
  WHERE s.step_rank = 1
), nb_weights_4 AS MATERIALIZED (
  WITH nb_directions AS (
    SELECT w.feature_id, w.importance,
      CASE WHEN w.feature_id = 0 THEN 0e0
        ELSE GREATEST(-w.importance, -(COALESCE(g.gradient, 0) + 1.0e0 * (w.importance - 0.3e0)) / (COALESCE(g.curvature, 0) + 1.0e0)) END AS direction
    FROM nb_weights_3 AS w
    LEFT JOIN (
      SELECT r.feature_id, SUM(r.weight * r.mean) AS gradient, SUM(r.weight * (r.mean_square - r.mean * r.mean)) AS curvature
      FROM (
        SELECT m.feature_id, m.weight, SUM(p.probability * m.margin) AS mean, SUM(p.probability * m.margin * m.margin) AS mean_square
        FROM nb_margins AS m
        JOIN (
          SELECT r.nb_row, r.class, r.odds / (1 + SUM(r.odds) OVER (PARTITION BY r.nb_row)) AS probability
          FROM (
            SELECT m.nb_row, m.class, EXP(LEAST(GREATEST(SUM(w.importance * m.margin), -1e2), 1e2)) AS odds
            FROM nb_margins AS m
            JOIN nb_weights_3 AS w ON w.feature_id = m.feature_id
            GROUP BY
              m.nb_row, m.class
          ) AS r
        ) AS p ON p.nb_row = m.nb_row AND p.class = m.class
        GROUP BY
          m.nb_row, m.feature_id, m.weight
      ) AS r
      GROUP BY
        r.feature_id
    ) AS g ON g.feature_id = w.feature_id
  ), nb_steps AS (
    SELECT v.c1::DOUBLE AS step
    FROM (VALUES
      (0.0e0), (0.0078125e0), (0.03125e0), (0.0625e0), (0.125e0), (0.25e0), (0.5e0), (1.0e0)) AS v(c1)
  ), nb_losses AS (
    SELECT s.step, r.weight * LN(1 + SUM(EXP(LEAST(GREATEST(r.margin + s.step * r.direction, -1e2), 1e2)))) AS loss
    FROM (
      SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
      FROM nb_margins AS m
      JOIN nb_directions AS d ON d.feature_id = m.feature_id
      GROUP BY
        m.nb_row, m.class, m.weight
    ) AS r
    CROSS JOIN nb_steps AS s
    GROUP BY
      r.nb_row, r.weight, s.step
    UNION ALL
    SELECT s.step, 0.5e0 * (d.importance + s.step * d.direction - 0.3e0) * (d.importance + s.step * d.direction - 0.3e0) AS loss
    FROM nb_directions AS d
    CROSS JOIN nb_steps AS s
  )
  SELECT d.feature_id, d.importance + s.step * d.direction AS importance
  FROM nb_directions AS d
  CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
  WHERE s.step_rank = 1
), nb_weights_5 AS MATERIALIZED (
  WITH nb_directions AS (
    SELECT w.feature_id, w.importance,
      CASE WHEN w.feature_id = 0 THEN 0e0
        ELSE GREATEST(-w.importance, -(COALESCE(g.gradient, 0) + 1.0e0 * (w.importance - 0.3e0)) / (COALESCE(g.curvature, 0) + 1.0e0)) END AS direction
    FROM nb_weights_4 AS w
    LEFT JOIN (
      SELECT r.feature_id, SUM(r.weight * r.mean) AS gradient, SUM(r.weight * (r.mean_square - r.mean * r.mean)) AS curvature
      FROM (
        SELECT m.feature_id, m.weight, SUM(p.probability * m.margin) AS mean, SUM(p.probability * m.margin * m.margin) AS mean_square
        FROM nb_margins AS m
        JOIN (
          SELECT r.nb_row, r.class, r.odds / (1 + SUM(r.odds) OVER (PARTITION BY r.nb_row)) AS probability
          FROM (
            SELECT m.nb_row, m.class, EXP(LEAST(GREATEST(SUM(w.importance * m.margin), -1e2), 1e2)) AS odds
            FROM nb_margins AS m
            JOIN nb_weights_4 AS w ON w.feature_id = m.feature_id
            GROUP BY
              m.nb_row, m.class
          ) AS r
        ) AS p ON p.nb_row = m.nb_row AND p.class = m.class
        GROUP BY
          m.nb_row, m.feature_id, m.weight
      ) AS r
      GROUP BY
        r.feature_id
    ) AS g ON g.feature_id = w.feature_id
  ), nb_steps AS (
    SELECT v.c1::DOUBLE AS step
    FROM (VALUES
      (0.0e0), (0.0078125e0), (0.03125e0), (0.0625e0), (0.125e0), (0.25e0), (0.5e0), (1.0e0)) AS v(c1)
  ), nb_losses AS (
    SELECT s.step, r.weight * LN(1 + SUM(EXP(LEAST(GREATEST(r.margin + s.step * r.direction, -1e2), 1e2)))) AS loss
    FROM (
      SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
      FROM nb_margins AS m
      JOIN nb_directions AS d ON d.feature_id = m.feature_id
      GROUP BY
        m.nb_row, m.class, m.weight
    ) AS r
    CROSS JOIN nb_steps AS s
    GROUP BY
      r.nb_row, r.weight, s.step
    UNION ALL
    SELECT s.step, 0.5e0 * (d.importance + s.step * d.direction - 0.3e0) * (d.importance + s.step * d.direction - 0.3e0) AS loss
    FROM nb_directions AS d
    CROSS JOIN nb_steps AS s
  )
  SELECT d.feature_id, d.importance + s.step * d.direction AS importance
  FROM nb_directions AS d
  CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
  WHERE s.step_rank = 1
), nb_weights_6 AS MATERIALIZED (
  WITH nb_directions AS (
    SELECT w.feature_id, w.importance,
      CASE WHEN w.feature_id = 0 THEN 0e0
        ELSE GREATEST(-w.importance, -(COALESCE(g.gradient, 0) + 1.0e0 * (w.importance - 0.3e0)) / (COALESCE(g.curvature, 0) + 1.0e0)) END AS direction
    FROM nb_weights_5 AS w
    LEFT JOIN (
      SELECT r.feature_id, SUM(r.weight * r.mean) AS gradient, SUM(r.weight * (r.mean_square - r.mean * r.mean)) AS curvature
      FROM (
        SELECT m.feature_id, m.weight, SUM(p.probability * m.margin) AS mean, SUM(p.probability * m.margin * m.margin) AS mean_square
        FROM nb_margins AS m
        JOIN (
          SELECT r.nb_row, r.class, r.odds / (1 + SUM(r.odds) OVER (PARTITION BY r.nb_row)) AS probability
          FROM (
            SELECT m.nb_row, m.class, EXP(LEAST(GREATEST(SUM(w.importance * m.margin), -1e2), 1e2)) AS odds
            FROM nb_margins AS m
            JOIN nb_weights_5 AS w ON w.feature_id = m.feature_id
            GROUP BY
              m.nb_row, m.class
          ) AS r
        ) AS p ON p.nb_row = m.nb_row AND p.class = m.class
        GROUP BY
          m.nb_row, m.feature_id, m.weight
      ) AS r
      GROUP BY
        r.feature_id
    ) AS g ON g.feature_id = w.feature_id
  ), nb_steps AS (
    SELECT v.c1::DOUBLE AS step
    FROM (VALUES
      (0.0e0), (0.0078125e0), (0.03125e0), (0.0625e0), (0.125e0), (0.25e0), (0.5e0), (1.0e0)) AS v(c1)
  ), nb_losses AS (
    SELECT s.step, r.weight * LN(1 + SUM(EXP(LEAST(GREATEST(r.margin + s.step * r.direction, -1e2), 1e2)))) AS loss
    FROM (
      SELECT m.nb_row, m.weight, SUM(d.importance * m.margin) AS margin, SUM(d.direction * m.margin) AS direction
      FROM nb_margins AS m
      JOIN nb_directions AS d ON d.feature_id = m.feature_id
      GROUP BY
        m.nb_row, m.class, m.weight
    ) AS r
    CROSS JOIN nb_steps AS s
    GROUP BY
      r.nb_row, r.weight, s.step
    UNION ALL
    SELECT s.step, 0.5e0 * (d.importance + s.step * d.direction - 0.3e0) * (d.importance + s.step * d.direction - 0.3e0) AS loss
    FROM nb_directions AS d
    CROSS JOIN nb_steps AS s
  )
  SELECT d.feature_id, d.importance + s.step * d.direction AS importance
  FROM nb_directions AS d
  CROSS JOIN (SELECT l.step, ROW_NUMBER() OVER (ORDER BY SUM(l.loss), l.step) AS step_rank FROM nb_losses AS l GROUP BY l.step) AS s
  WHERE s.step_rank = 1
), nb_tuned_terms AS (
  SELECT f.feature_id, f.feature, f.type, CASE WHEN f.kind = 'gaussian' THEN 'binned' ELSE f.kind END AS kind, f.reason, COALESCE(s.alpha, f.alpha) AS alpha,
    w.importance
  FROM nb_terms AS f
  LEFT JOIN nb_tuned_settings AS s ON s.feature_id = f.feature_id
  LEFT JOIN nb_weights_6 AS w ON w.feature_id = f.feature_id
), nb_tuned_model AS (
  SELECT 1 AS sqlnb_table_format, f.feature_id, f.feature, f.type, f.kind, f.reason, f.alpha, f.importance, b.high AS edge, s.value, s.class, s.n, s.weight, s.mean,
    s.mean_rest, s.squares, s.nonzero, s.rounding
  FROM nb_tuned_terms AS f
  LEFT JOIN nb_tuned_statistics AS s ON s.feature_id = f.feature_id
  LEFT JOIN nb_bins AS b ON b.feature_id = s.feature_id AND b.value = s.value
)
{%- endset %}
{% do sql.update(tune_terms=step) %}

{% set step -%}
nb_terms AS MATERIALIZED (
  SELECT DISTINCT
    m.feature_id, m.feature, m.type, m.kind, m.reason, m.alpha, m.importance
  FROM nb_model AS m
  WHERE m.sqlnb_table_format = 1
), nb_statistics AS MATERIALIZED (
  SELECT m.feature_id, m.value, m.class, m.n, m.weight, m.mean, m.mean_rest, m.squares, m.nonzero, m.rounding
  FROM nb_model AS m
  WHERE NOT m.n IS NULL
), nb_priors AS MATERIALIZED (
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT CAST(ROW_NUMBER() OVER (ORDER BY CASE WHEN f.type IN ('integer', 'number') THEN TRY_CAST(p.class AS DOUBLE) END, p.class_id) AS INT) AS class_id,
        p.class, p.n, p.prior, p.evidence
      FROM (
        SELECT p.class_id, p.class, p.n, p.prior, CASE WHEN p.prior > 0 THEN LN(p.prior) ELSE -1e+200 END + p.bias AS evidence
        FROM (
          SELECT s.class_id, s.class, s.n, s.bias, s.share / SUM(s.share) OVER () AS prior
          FROM (
            SELECT s.class, s.weight AS n, CAST(ROW_NUMBER() OVER (ORDER BY (s.class COLLATE "binary")) AS INT) AS class_id, s.weight::DOUBLE AS share,
              CAST(0 AS DOUBLE) AS bias
            FROM nb_statistics AS s
            WHERE s.feature_id = 0
          ) AS s
        ) AS p
      ) AS p
      JOIN nb_terms AS f ON f.feature_id = 0
    ) AS nb_item
  ) AS u
), nb_likelihoods AS MATERIALIZED (
  WITH nb_merged AS (
    SELECT s.feature_id, s.value, s.class, s.weight
    FROM nb_statistics AS s
    WHERE NOT s.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind = 'categorical' AND f.type = 'text')
    UNION ALL
    SELECT s.feature_id, COALESCE(m.canonical, s.value) AS value, s.class, SUM(s.weight) AS weight
    FROM nb_statistics AS s
    LEFT JOIN (
      SELECT DISTINCT
        c.feature_id, c.value,
        FIRST_VALUE(c.value) OVER (PARTITION BY c.feature_id, c.match_key,
          CASE WHEN LENGTH(c.match_key) <= 1
          OR (c.total - c.majority > 1.000001e0 AND c.g_statistic > c.degrees_of_freedom + 4 * SQRT(2 * ABS(c.degrees_of_freedom)) + 1e-6)
          OR (c.majority < 0.799999e0 * c.total AND (c.shared_classes < 5e-1 OR (LENGTH(c.match_key) = 2 AND c.match_key <> 'no'))) THEN c.spelling
          ELSE '' END ORDER BY FLOOR(c.spelling_total * 1e6 + 5e-1) DESC, CASE WHEN c.value = c.spelling THEN 0 ELSE 1 END, c.value ROWS BETWEEN UNBOUNDED PRECEDING
          AND CURRENT ROW) AS canonical
      FROM (
        SELECT c.*, MAX(c.spelling_total) OVER (PARTITION BY c.feature_id, c.match_key) AS majority,
          2 * SUM(c.weight * LN(c.cell_total / c.spelling_total * c.total / c.class_total)) OVER (PARTITION BY c.feature_id, c.match_key) AS g_statistic,
          (SUM(c.weight / c.spelling_total) OVER (PARTITION BY c.feature_id, c.match_key) - 1)
            * (SUM(c.weight / c.class_total) OVER (PARTITION BY c.feature_id, c.match_key) - 1) AS degrees_of_freedom,
          SUM(c.weight / c.cell_total - c.weight / c.class_total) OVER (PARTITION BY c.feature_id, c.match_key) AS shared_classes
        FROM (
          SELECT c.*, SUM(c.weight) OVER (PARTITION BY c.feature_id, c.match_key) AS total,
            SUM(c.weight) OVER (PARTITION BY c.feature_id, c.match_key, c.class) AS class_total,
            SUM(c.weight) OVER (PARTITION BY c.feature_id, c.match_key, c.spelling) AS spelling_total,
            SUM(c.weight) OVER (PARTITION BY c.feature_id, c.match_key, c.spelling, c.class) AS cell_total
          FROM (
            SELECT c.*,
              CASE WHEN REGEXP_FULL_MATCH(c.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN c.value
                ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.value, '[\x{a0}\x{202f}]', ' ', 'g'), '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')
              END AS spelling
            FROM (
              SELECT s.feature_id, s.value, s.class, s.weight,
                CASE WHEN REGEXP_FULL_MATCH(s.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(s.value)
                  ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(s.value, '[\x{a0}\x{202f}]', ' ', 'g'),
                    '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
                    'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS match_key
              FROM nb_statistics AS s
              WHERE s.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind = 'categorical' AND f.type = 'text')
            ) AS c
            JOIN (
              SELECT c.feature_id, c.match_key
              FROM (
                SELECT s.feature_id, s.value, s.class, s.weight,
                  CASE WHEN REGEXP_FULL_MATCH(s.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(s.value)
                    ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(s.value, '[\x{a0}\x{202f}]', ' ', 'g'),
                      '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
                      'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS match_key
                FROM nb_statistics AS s
                WHERE s.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind = 'categorical' AND f.type = 'text')
              ) AS c
              GROUP BY
                c.feature_id, c.match_key
              HAVING
                MIN(c.value) <> MAX(c.value)
            ) AS k ON k.feature_id = c.feature_id AND k.match_key = c.match_key
            WHERE c.weight > 0
          ) AS c
        ) AS c
      ) AS c
    ) AS m ON m.feature_id = s.feature_id AND m.value = s.value
    WHERE s.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind = 'categorical' AND f.type = 'text')
      AND NOT CASE WHEN REGEXP_FULL_MATCH(s.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN s.value
        ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(s.value, '[\x{a0}\x{202f}]', ' ', 'g'), '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END IS NULL
    GROUP BY
      s.feature_id, COALESCE(m.canonical, s.value), s.class
  ), nb_features AS (
    SELECT f.feature_id, f.feature, 'categorical' AS method, f.feature_id AS pool, CAST(NULL AS TEXT) AS token, f.alpha, COALESCE(f.importance, 1) AS importance
    FROM nb_terms AS f
    WHERE NOT f.kind IN ('target', 'gaussian')
  ), nb_values AS (
    SELECT s.feature_id, s.value, SUM(s.weight) AS value_total
    FROM (
      SELECT s.feature_id, COALESCE(s.value, f.token) AS value, CASE WHEN s.value IS NULL THEN 0e0 ELSE s.weight END AS weight
      FROM nb_merged AS s
      JOIN nb_features AS f ON f.feature_id = s.feature_id
    ) AS s
    WHERE NOT s.value IS NULL
    GROUP BY
      s.feature_id, s.value
  ), nb_vocabulary AS (
    SELECT v.feature_id, f.pool, v.value, v.value_total
    FROM nb_values AS v
    JOIN nb_features AS f ON f.feature_id = v.feature_id
  ), nb_pools AS (
    SELECT v.pool, CAST(COUNT(*) AS DOUBLE) AS vocabulary, SUM(v.value_total) AS grand_total
    FROM nb_vocabulary AS v
    GROUP BY
      v.pool
  ), nb_class_totals AS (
    SELECT v.pool, s.class, SUM(s.weight) AS class_total
    FROM nb_merged AS s
    JOIN nb_features AS v ON v.feature_id = s.feature_id AND NOT s.value IS NULL
    GROUP BY
      v.pool, s.class
  ), nb_denominators AS (
    SELECT f.feature_id, f.feature, f.method, f.importance, p.class_id, p.class, o.vocabulary, o.grand_total,
      f.alpha * CASE WHEN f.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind IN ('categorical', 'binned') AND NOT f.importance IS NULL)
        THEN p.n / SUM(p.n) OVER (PARTITION BY f.feature_id) ELSE 1e0 END AS alpha, COALESCE(t.class_total, 0) AS class_total
    FROM nb_features AS f
    JOIN nb_pools AS o ON o.pool = f.pool
    CROSS JOIN nb_priors AS p
    LEFT JOIN nb_class_totals AS t ON t.pool = f.pool AND t.class = p.class
  )
  SELECT c.feature_id, c.feature, (c.value COLLATE "binary") AS value, c.class_id, c.class, c.n, c.probability,
    c.importance * (CASE WHEN c.probability > 0 THEN LN(c.probability) ELSE -1e+200 END) AS evidence, c.importance * (0e0) AS baseline
  FROM (
    SELECT c.*, COALESCE((c.n + c.alpha) / NULLIF(c.class_total + c.alpha * c.vocabulary, 0), 1e0 / c.vocabulary) AS probability
    FROM (
      SELECT d.feature_id, d.feature, d.method, d.importance, d.class_id, d.class, d.alpha, d.vocabulary, d.class_total, d.grand_total, v.value, v.value_total,
        COALESCE(s.weight, 0) AS n
      FROM nb_vocabulary AS v
      JOIN nb_denominators AS d ON d.feature_id = v.feature_id
      LEFT JOIN nb_merged AS s ON s.feature_id = v.feature_id AND s.value = v.value AND s.class = d.class
    ) AS c
  ) AS c
), nb_gaussians AS MATERIALIZED (
  WITH nb_features AS (
    SELECT f.feature_id, f.feature, 1e0 AS importance, 0e0 AS smoothing, CAST(NULL AS DOUBLE) AS max_deviations
    FROM nb_terms AS f
    WHERE f.kind = 'gaussian'
  ), nb_moments AS (SELECT 1 AS direction, s.* FROM nb_statistics AS s WHERE NOT s.mean IS NULL), nb_columns AS (
    SELECT s.feature_id, s.mean,
      CASE WHEN s.squares <= s.weight * (1e-280 + 1e-29 * s.mean * s.mean) THEN 0e0 ELSE s.squares / GREATEST(s.weight - 1, s.weight / 2) END AS variance
    FROM (
      SELECT s.feature_id, s.weight, CASE WHEN s.nonzero = 0 THEN 0e0 ELSE s.shift + COALESCE(s.first_sum / NULLIF(s.weight, 0), 0) END AS mean,
        CASE WHEN s.nonzero = 0 THEN 0e0 ELSE (s.shift - (s.shift + s.first_sum / NULLIF(s.weight, 0))) + s.first_sum / NULLIF(s.weight, 0) END AS mean_rest,
        CASE WHEN ABS(s.second_sum - s.first_sum * (s.first_sum / NULLIF(s.weight, 0))) <= s.rounding THEN 0e0
          ELSE s.second_sum - s.first_sum * (s.first_sum / NULLIF(s.weight, 0)) END AS squares, s.nonzero::BIGINT AS nonzero, s.rounding
      FROM (
        SELECT p.feature_id, CAST(SUM(p.direction * p.n) AS BIGINT) AS n, CAST(SUM(p.direction * p.nonzero) AS BIGINT) AS nonzero,
          SUM(p.direction * p.weight) AS weight, MAX(p.shift) AS shift, SUM(p.direction * p.weight * ((p.mean - p.shift) + p.mean_rest)) AS first_sum,
          SUM(p.direction * (p.squares + p.weight * ((p.mean - p.shift) + p.mean_rest) * ((p.mean - p.shift) + p.mean_rest))) AS second_sum,
          SUM(p.rounding + 2.220446049250313e-16 * (4 * p.squares + (8 + p.n / 4e0) * p.weight * ((p.mean - p.shift) + p.mean_rest) * ((p.mean - p.shift) + p.mean_rest))) AS rounding
        FROM (
          SELECT p.*, FIRST_VALUE(p.mean) OVER (PARTITION BY p.feature_id ORDER BY p.weight DESC, p.mean ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS shift
          FROM nb_moments AS p
          WHERE NOT p.mean IS NULL
        ) AS p
        GROUP BY
          p.feature_id
      ) AS s
    ) AS s
  ), nb_variances AS (
    SELECT f.feature_id, f.feature, f.importance, f.max_deviations, p.class_id, p.class, COALESCE(m.weight, 0) AS n, COALESCE(m.mean, o.mean) AS mean,
      o.variance * f.smoothing + CASE WHEN o.variance = 0 THEN 0e0
        WHEN m.weight IS NULL OR (m.squares = 0 AND m.weight <= 1 + 1e-9) THEN o.variance
        WHEN m.squares <= o.variance * 1e-60 THEN o.variance * CASE WHEN f.smoothing > 0 THEN 0e0 ELSE 1e-2 END
        ELSE m.squares / GREATEST(m.weight - 1, m.weight / 2) END AS variance, o.mean AS column_mean, SQRT(o.variance) AS deviation
    FROM nb_features AS f
    JOIN nb_columns AS o ON o.feature_id = f.feature_id
    CROSS JOIN nb_priors AS p
    LEFT JOIN nb_moments AS m ON m.feature_id = f.feature_id AND m.class = p.class
  ), nb_variance_ties AS (
    SELECT v.*,
      SUM(CASE WHEN v.variance >= v.max_variance * (1 - 1e-9) THEN 1 ELSE 0 END) OVER (PARTITION BY v.feature_id,
        CAST(FLOOR(GREATEST(LEAST(v.distance, 1e9), -1e9) * 1e9 + 5e-1) AS BIGINT)) AS tie_count
    FROM (
      SELECT v.*, MAX(v.variance) OVER (PARTITION BY v.feature_id) AS max_variance, COALESCE((v.mean - v.column_mean) / NULLIF(v.deviation, 0), 0e0) AS distance
      FROM nb_variances AS v
    ) AS v
  )
  SELECT v.feature_id, v.feature, v.class_id, v.class, v.n, v.mean, v.variance,
    CASE WHEN v.variance > 0 THEN -v.importance * LN(6.283185307179586e0 * v.variance) / 2 ELSE 0e0 END AS baseline,
    CASE WHEN v.variance > 0 THEN v.importance / (2 * v.variance) ELSE 0e0 END AS curvature,
    COALESCE(v.importance * v.max_deviations * v.max_deviations / 2, 1e300) AS max_penalty, v.column_mean - v.max_distance AS low,
    v.column_mean + v.max_distance AS high
  FROM (
    SELECT v.*,
      CASE WHEN MAX(v.tie_count) OVER (PARTITION BY v.feature_id) > 1
        THEN 1e4 * SQRT(v.max_variance) + MAX(ABS(v.mean - v.column_mean)) OVER (PARTITION BY v.feature_id) ELSE 1e9 * v.deviation END AS max_distance
    FROM nb_variance_ties AS v
  ) AS v
)
{%- endset %}
{% do sql.update(derive_parameters=step) %}

{% set step -%}
nb_bindings AS MATERIALIZED (
  /* The source's column for each term, and whether it is read as a number or as text. */
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT f.*, c.position, c.name, c.source_type, f.kind IN ('gaussian', 'binned') AND c.source_type IN ('integer', 'number') AS reads_number
      FROM nb_terms AS f
      CROSS JOIN nb_settings AS s
      LEFT JOIN (
        SELECT c.*,
          CASE WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(.*\[\d*\]|array.*|list)$') THEN 'list'
            WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(bool(ean)?|bit)$') THEN 'boolean'
            WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(u?(tiny|small|medium|big|huge)?int(eger|\d+)?|long|short|byte)$') THEN 'integer'
            WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^((float\d*|double|real|decimal\d*|(big)?numeric|number)(\W.*)?)$') THEN 'number'
            WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^((n?(var)?char\w*|text|str|string|fixedstring|enum\d*|uuid|null|void|nothing)(\W.*)?)$') THEN 'text'
            WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^(date(32)?)$') THEN 'date'
            WHEN REGEXP_MATCHES(LOWER(c.sql_type), '^((time|datetime|interval).*)$') THEN 'time' ELSE 'other' END AS source_type
        FROM nb_schema AS c
      ) AS c ON LOWER(c.name) = LOWER(f.feature)
      WHERE NOT f.kind IS NULL AND CASE WHEN f.feature_id = 0 THEN s.needs_labels ELSE COALESCE(f.importance, 1) > 0 END
    ) AS nb_item
  ) AS u
)
{%- endset %}
{% do sql.update(bind_columns=step) %}

{% set step -%}
nb_distinct_values AS MATERIALIZED (
  SELECT b.position, b.feature_id, b.kind, b.type, v.value
  FROM (SELECT DISTINCT v.position, v.value FROM nb_texts AS v) AS v
  JOIN nb_bindings AS b ON b.position = v.position
), nb_lookups AS MATERIALIZED (
  /* The log likelihoods of each category and token, with a column per class of a block. */
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT l.feature_id, l.value, l.spelling, l.block, MAX(CASE WHEN (l.class_id - 1) % 5 = 0 THEN l.evidence END) AS e0,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 1 THEN l.evidence END) AS e1, MAX(CASE WHEN (l.class_id - 1) % 5 = 2 THEN l.evidence END) AS e2,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 3 THEN l.evidence END) AS e3, MAX(CASE WHEN (l.class_id - 1) % 5 = 4 THEN l.evidence END) AS e4
      FROM (
        SELECT l.*, CAST(FLOOR((l.class_id - 1) / 5) AS INT) AS block
        FROM (
          SELECT l.feature_id,
            CASE WHEN REGEXP_FULL_MATCH(l.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(l.value)
              ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(l.value, '[\x{a0}\x{202f}]', ' ', 'g'),
                '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
                'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS value,
            CASE
              WHEN COUNT(*) OVER (PARTITION BY l.feature_id, l.class_id,
                CASE WHEN REGEXP_FULL_MATCH(l.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(l.value)
                ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(l.value, '[\x{a0}\x{202f}]', ' ', 'g'),
                '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
                'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END) > 1
              THEN CASE WHEN REGEXP_FULL_MATCH(l.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN l.value
                ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(l.value, '[\x{a0}\x{202f}]', ' ', 'g'), '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END
            END AS spelling, l.class_id, l.evidence
          FROM (
            SELECT l.feature_id, l.value, l.class_id, l.evidence
            FROM nb_likelihoods AS l
            WHERE l.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind = 'categorical' AND f.type = 'text')
          ) AS l
        ) AS l
        UNION ALL
        SELECT l.*, CAST(FLOOR((l.class_id - 1) / 5) AS INT) AS block
        FROM (
          SELECT l.feature_id, l.value AS value,
            CASE WHEN COUNT(*) OVER (PARTITION BY l.feature_id, l.class_id, l.value) > 1
              THEN CASE WHEN REGEXP_FULL_MATCH(l.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN l.value
                ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(l.value, '[\x{a0}\x{202f}]', ' ', 'g'), '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END
            END AS spelling, l.class_id, l.evidence
          FROM (
            SELECT l.feature_id, l.value, l.class_id, l.evidence
            FROM nb_likelihoods AS l
            WHERE l.feature_id IN (SELECT f.feature_id FROM nb_terms AS f WHERE f.kind <> 'binned' AND NOT (f.kind = 'categorical' AND f.type = 'text'))
          ) AS l
        ) AS l
      ) AS l
      GROUP BY
        l.feature_id, l.value, l.spelling, l.block
    ) AS nb_item
  ) AS u
), nb_coefficients AS MATERIALIZED (
  /* A number in (lower_edge, upper_edge] adds a Gaussian's log density. For a bin, that is a constant. */
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT b.position, l.lower_edge, l.upper_edge, l.low, l.high, l.block, MAX(CASE WHEN (l.class_id - 1) % 5 = 0 THEN l.baseline END) AS baseline0,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 1 THEN l.baseline END) AS baseline1, MAX(CASE WHEN (l.class_id - 1) % 5 = 2 THEN l.baseline END) AS baseline2,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 3 THEN l.baseline END) AS baseline3, MAX(CASE WHEN (l.class_id - 1) % 5 = 4 THEN l.baseline END) AS baseline4,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 0 THEN l.curvature END) AS curvature0, MAX(CASE WHEN (l.class_id - 1) % 5 = 1 THEN l.curvature END) AS curvature1,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 2 THEN l.curvature END) AS curvature2, MAX(CASE WHEN (l.class_id - 1) % 5 = 3 THEN l.curvature END) AS curvature3,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 4 THEN l.curvature END) AS curvature4, MAX(CASE WHEN (l.class_id - 1) % 5 = 0 THEN l.mean END) AS mean0,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 1 THEN l.mean END) AS mean1, MAX(CASE WHEN (l.class_id - 1) % 5 = 2 THEN l.mean END) AS mean2,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 3 THEN l.mean END) AS mean3, MAX(CASE WHEN (l.class_id - 1) % 5 = 4 THEN l.mean END) AS mean4
      FROM (
        SELECT l.feature_id, l.class_id, CAST(FLOOR((l.class_id - 1) / 5) AS INT) AS block, -1.7976931348623157e+308 AS lower_edge,
          1.7976931348623157e+308 AS upper_edge, l.low, l.high, l.baseline, l.curvature, l.mean
        FROM nb_gaussians AS l
        UNION ALL
        SELECT l.feature_id, l.class_id, CAST(FLOOR((l.class_id - 1) / 5) AS INT), COALESCE(b.lower_edge, -1.7976931348623157e+308), b.edge, 0e0, 0e0, l.evidence,
          0e0, 0e0
        FROM nb_likelihoods AS l
        JOIN (
          SELECT b.*, LAG(b.edge) OVER (PARTITION BY b.feature_id ORDER BY b.edge) AS lower_edge
          FROM (SELECT DISTINCT m.feature_id, m.value, COALESCE(m.edge, 1.7976931348623157e+308) AS edge FROM nb_model AS m WHERE m.kind = 'binned') AS b
        ) AS b ON b.feature_id = l.feature_id AND b.value = l.value
      ) AS l
      JOIN nb_bindings AS b ON b.feature_id = l.feature_id
      GROUP BY
        b.position, l.lower_edge, l.upper_edge, l.low, l.high, l.block
    ) AS nb_item
  ) AS u
), nb_parsed_values AS MATERIALIZED (
  SELECT v.position, v.value, COALESCE(TRY_CAST(v.value AS DOUBLE), TRY_CAST(TRIM(v.value) AS BOOLEAN)::DOUBLE) AS x
  FROM nb_distinct_values AS v
  WHERE v.kind IN ('gaussian', 'binned')
), nb_value_terms AS NOT MATERIALIZED (
  SELECT v.position, v.value, v.token, l.block, l.e0, l.e1, l.e2, l.e3, l.e4
  FROM (
    SELECT v.position, v.feature_id, v.value, CASE WHEN v.type = 'boolean' THEN LOWER(v.value) ELSE v.value END AS token,
      CASE WHEN v.type = 'text'
        THEN CASE WHEN REGEXP_FULL_MATCH(v.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(v.value)
          ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(v.value, '[\x{a0}\x{202f}]', ' ', 'g'),
            '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
            'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END
        WHEN v.type = 'boolean' THEN LOWER(v.value) ELSE v.value END AS lookup_key
    FROM nb_distinct_values AS v
    WHERE v.kind = 'categorical'
    UNION ALL
    SELECT d.*, d.token
    FROM (
      SELECT d.position, d.feature_id, d.value, d.token
      FROM (
        SELECT d.position, d.feature_id, d.value, (d.token COLLATE "binary") AS token
        FROM (
          SELECT d.position, d.feature_id, d.value, d.token AS token
          FROM (
            SELECT d.position, d.feature_id, d.value, UNNEST(d.token_list) AS token
            FROM (
              SELECT d.position, d.feature_id, d.value,
                CASE WHEN REGEXP_FULL_MATCH(d.document, '[a-z0-9_]{2,}') THEN [d.document]
                  ELSE REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]+') END AS token_list
              FROM (SELECT v.*, v.value AS document FROM (SELECT * FROM nb_distinct_values) AS v WHERE v.kind = 'multinomial' AND v.type = 'text') AS d
            ) AS d
          ) AS d
          WHERE LENGTH(d.token || '.') > 1
        ) AS d
        WHERE NOT d.token IS NULL
      ) AS d
      UNION ALL
      SELECT d.position, d.feature_id, d.value, d.token
      FROM (
        SELECT d.document_id, d.position, d.feature_id, d.value, (d.token COLLATE "binary") AS token
        FROM (
          SELECT d.document_id, d.position, d.feature_id, d.value, UNNEST([d.token, d.token || d.next1]) AS token
          FROM (
            SELECT d.document_id, d.position, d.feature_id, d.value, d.token, LEAD(d.token, 1) OVER (PARTITION BY d.document_id ORDER BY d.token_index) AS next1
            FROM (
              SELECT d.document_id, d.position, d.feature_id, d.value, d.token_index, CASE WHEN LENGTH(d.token || '.') > 2 THEN ' ' ELSE d.token END AS token
              FROM (
                SELECT d.document_id, d.position, d.feature_id, d.value, UNNEST(d.token_list) AS token, GENERATE_SUBSCRIPTS(d.token_list, 1) AS token_index
                FROM (
                  SELECT d.document_id, d.position, d.feature_id, d.value,
                    REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[ \t\n\r]+|[^ \t\n\r]') AS token_list
                  FROM (
                    SELECT ROW_NUMBER() OVER () AS document_id, v.*, v.value AS document
                    FROM (SELECT * FROM nb_distinct_values) AS v
                    WHERE v.kind = 'characters' AND v.type = 'text'
                  ) AS d
                ) AS d
              ) AS d
              WHERE LENGTH(d.token || '.') > 1
            ) AS d
          ) AS d
        ) AS d
        WHERE NOT d.token IS NULL
      ) AS d
      UNION ALL
      SELECT d.position, d.feature_id, d.value, d.token
      FROM (
        SELECT d.position, d.feature_id, d.value, (d.token COLLATE "binary") AS token
        FROM (
          SELECT d.position, d.feature_id, d.value, d.token AS token
          FROM (
            SELECT d.position, d.feature_id, d.value, UNNEST(d.token_list) AS token
            FROM (
              SELECT d.position, d.feature_id, d.value, STR_SPLIT(d.document, CHR(31)) AS token_list
              FROM (SELECT v.*, v.value AS document FROM (SELECT * FROM nb_distinct_values) AS v WHERE v.kind = 'multinomial' AND v.type = 'list') AS d
            ) AS d
          ) AS d
          WHERE LENGTH(d.token || '.') > 1
        ) AS d
        WHERE NOT d.token IS NULL
      ) AS d
    ) AS d
  ) AS v
  JOIN nb_lookups AS l ON l.feature_id = v.feature_id
    AND l.value = v.lookup_key
    AND (l.spelling IS NULL
      OR l.spelling = CASE WHEN REGEXP_FULL_MATCH(v.token, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN v.token
      ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(v.token, '[\x{a0}\x{202f}]', ' ', 'g'),
      '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END)
  UNION ALL
  SELECT t.position, t.value, t.token, t.block, t.e0, t.e1, t.e2, t.e3, t.e4
  FROM (
    SELECT t.value, t.position,
      (CASE WHEN NOT ISFINITE(t.input_x) THEN NULL WHEN ABS(t.input_x) >= 9e15 THEN t.input_x::TEXT WHEN t.input_x = FLOOR(t.input_x)
        THEN CAST(t.input_x::BIGINT AS TEXT)
        ELSE CASE WHEN t.input_x = TRY_CAST(t.input_x AS REAL) THEN CAST(t.input_x::REAL AS TEXT) ELSE t.input_x::TEXT END END COLLATE "binary") AS token,
      t.block, t.baseline0 - t.curvature0 * ((t.x - t.mean0) * (t.x - t.mean0)) AS e0, t.baseline1 - t.curvature1 * ((t.x - t.mean1) * (t.x - t.mean1)) AS e1,
      t.baseline2 - t.curvature2 * ((t.x - t.mean2) * (t.x - t.mean2)) AS e2, t.baseline3 - t.curvature3 * ((t.x - t.mean3) * (t.x - t.mean3)) AS e3,
      t.baseline4 - t.curvature4 * ((t.x - t.mean4) * (t.x - t.mean4)) AS e4
    FROM (
      SELECT e.value, e.x AS input_x, CASE WHEN e.x BETWEEN c.low AND c.high THEN e.x WHEN ISFINITE(e.x) THEN LEAST(GREATEST(e.x, c.low), c.high) END AS x, c.*
      FROM nb_parsed_values AS e
      JOIN nb_coefficients AS c ON c.position = e.position AND e.x > c.lower_edge AND e.x <= c.upper_edge
    ) AS t
  ) AS t
), nb_value_sums AS MATERIALIZED (
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT t.position, t.value, t.block, SUM(t.e0) AS e0, SUM(t.e1) AS e1, SUM(t.e2) AS e2, SUM(t.e3) AS e3, SUM(t.e4) AS e4
      FROM nb_value_terms AS t
      GROUP BY
        t.position, t.value, t.block
    ) AS nb_item
  ) AS u
), nb_number_terms AS NOT MATERIALIZED (
  SELECT t.nb_row, t.position,
    (CASE WHEN NOT ISFINITE(t.input_x) THEN NULL WHEN ABS(t.input_x) >= 9e15 THEN t.input_x::TEXT WHEN t.input_x = FLOOR(t.input_x)
      THEN CAST(t.input_x::BIGINT AS TEXT)
      ELSE CASE WHEN t.input_x = TRY_CAST(t.input_x AS REAL) THEN CAST(t.input_x::REAL AS TEXT) ELSE t.input_x::TEXT END END COLLATE "binary") AS token,
    t.block, t.baseline0 - t.curvature0 * ((t.x - t.mean0) * (t.x - t.mean0)) AS e0, t.baseline1 - t.curvature1 * ((t.x - t.mean1) * (t.x - t.mean1)) AS e1,
    t.baseline2 - t.curvature2 * ((t.x - t.mean2) * (t.x - t.mean2)) AS e2, t.baseline3 - t.curvature3 * ((t.x - t.mean3) * (t.x - t.mean3)) AS e3,
    t.baseline4 - t.curvature4 * ((t.x - t.mean4) * (t.x - t.mean4)) AS e4
  FROM (
    SELECT e.nb_row, e.x AS input_x, CASE WHEN e.x BETWEEN c.low AND c.high THEN e.x WHEN ISFINITE(e.x) THEN LEAST(GREATEST(e.x, c.low), c.high) END AS x, c.*
    FROM nb_numbers AS e
    JOIN nb_coefficients AS c ON c.position = e.position AND e.x > c.lower_edge AND e.x <= c.upper_edge
  ) AS t
), nb_prior_blocks AS MATERIALIZED (
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT l.block, MAX(CASE WHEN (l.class_id - 1) % 5 = 0 THEN l.evidence END) AS e0, MAX(CASE WHEN (l.class_id - 1) % 5 = 1 THEN l.evidence END) AS e1,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 2 THEN l.evidence END) AS e2, MAX(CASE WHEN (l.class_id - 1) % 5 = 3 THEN l.evidence END) AS e3,
        MAX(CASE WHEN (l.class_id - 1) % 5 = 4 THEN l.evidence END) AS e4
      FROM (SELECT l.*, CAST(FLOOR((l.class_id - 1) / 5) AS INT) AS block FROM nb_priors AS l) AS l
      GROUP BY
        l.block
    ) AS nb_item
  ) AS u
), nb_scores AS MATERIALIZED (
  /* The log of prior times likelihood, per row and class. */
  SELECT s.*
  FROM (
    SELECT t.nb_row, UNNEST([t.block * 5 + 1, t.block * 5 + 2, t.block * 5 + 3, t.block * 5 + 4, t.block * 5 + 5]) AS class_id,
      UNNEST([t.e0, t.e1, t.e2, t.e3, t.e4]) AS evidence
    FROM (
      SELECT t.nb_row, t.block, SUM(t.e0) AS e0, SUM(t.e1) AS e1, SUM(t.e2) AS e2, SUM(t.e3) AS e3, SUM(t.e4) AS e4
      FROM (
        SELECT r.nb_row, p.block, p.e0, p.e1, p.e2, p.e3, p.e4
        FROM nb_rows AS r
        CROSS JOIN nb_prior_blocks AS p
        UNION ALL
        SELECT e.nb_row, v.block, v.e0, v.e1, v.e2, v.e3, v.e4
        FROM nb_texts AS e
        JOIN nb_value_sums AS v ON v.position = e.position AND v.value = e.value
        UNION ALL
        SELECT t.nb_row, t.block, t.e0, t.e1, t.e2, t.e3, t.e4
        FROM nb_number_terms AS t
      ) AS t
      GROUP BY
        t.nb_row, t.block
    ) AS t
  ) AS s
  WHERE NOT s.evidence IS NULL
), nb_decisions AS MATERIALIZED (
  SELECT s.nb_row, MIN(CASE WHEN s.evidence >= b.best - 1e-10 THEN s.class_id END) AS class_id, MAX(b.best) AS best,
    SUM(CASE WHEN s.evidence - b.best < -690 THEN 0e0 ELSE EXP(s.evidence - b.best) END) AS total
  FROM nb_scores AS s
  JOIN (SELECT s.nb_row, MAX(s.evidence) AS best FROM nb_scores AS s GROUP BY s.nb_row) AS b ON b.nb_row = s.nb_row
  GROUP BY
    s.nb_row
), nb_probabilities AS NOT MATERIALIZED (
  SELECT s.nb_row, s.class_id, d.class_id AS nb_class1, CASE WHEN s.evidence - d.best < -690 THEN 0e0 ELSE EXP(s.evidence - d.best) END / d.total AS probability
  FROM nb_scores AS s
  JOIN nb_decisions AS d ON d.nb_row = s.nb_row
), nb_checks AS MATERIALIZED (
  SELECT CASE WHEN NOT p.problem IS NULL THEN ERROR(p.problem) ELSE 0 END >= 0 AS is_valid
  FROM (
    SELECT SUBSTRING(MIN(p.priority::TEXT || p.problem), 2) AS problem
    FROM (
      SELECT 1 AS priority, 'The model is not a table that this version of nb_fit or sqlnb.fit makes.' AS problem
      FROM nb_model AS m
      HAVING
        COUNT(CASE WHEN m.sqlnb_table_format = 1 THEN 1 END) = 0
      UNION ALL
      SELECT 2, 'The source has ' || CASE WHEN COUNT(b.position) = 0 THEN 'no' ELSE 'more than one' END || ' column ''' || b.feature || ''', which the model needs.'
      FROM nb_bindings AS b
      GROUP BY
        b.feature
      HAVING
        COUNT(b.position) <> 1
      UNION ALL
      SELECT 3, 'Column ''' || b.name || ''' must hold numbers, but has ''' || v.value || '''. Correct the value or, when fitting, make the column categorical.'
      FROM nb_parsed_values AS v
      JOIN nb_bindings AS b ON b.position = v.position
      WHERE v.x IS NULL
        AND STRPOS('||na|n/a|n.a.|nan|null|none|<na>|\n|?|.|-|--|–|—|#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!|#spill!|#calc!|#error!|', '|' || LOWER(TRIM(v.value)) || '|') = 0
      UNION ALL
      SELECT 3, 'Column ''' || b.name || ''' has another type than in training, and its value ''' || v.value || ''' matches none seen then. Cast it first.'
      FROM nb_distinct_values AS v
      JOIN nb_bindings AS b ON b.position = v.position
      LEFT JOIN (SELECT DISTINCT s.feature_id, COALESCE(s.value, s.class) AS value FROM nb_statistics AS s) AS s
        ON s.feature_id = v.feature_id AND LOWER(s.value) = LOWER(v.value)
      WHERE REPLACE(b.type, 'integer', 'number') <> REPLACE(b.source_type, 'integer', 'number')
        AND s.value IS NULL
        AND (b.kind IN ('target', 'categorical') OR 'list' IN (b.type, b.source_type))
    ) AS p
    WHERE p.problem <> 'none'
  ) AS p
)
{%- endset %}
{% do sql.update(score_rows=step) %}

{% set step -%}
nb_contributions AS NOT MATERIALIZED (
  SELECT t.nb_row, t.class_id, COALESCE(b.feature_id, 0) AS feature_id, COALESCE(b.feature, '(prior)') AS feature, b.kind, t.value, t.evidence
  FROM (
    SELECT t.nb_row, t.position, t.value, UNNEST([t.block * 5 + 1, t.block * 5 + 2, t.block * 5 + 3, t.block * 5 + 4, t.block * 5 + 5]) AS class_id,
      UNNEST([t.e0, t.e1, t.e2, t.e3, t.e4]) AS evidence
    FROM (
      SELECT r.nb_row, 0 AS position, CAST(NULL AS TEXT) AS value, p.block, p.e0, p.e1, p.e2, p.e3, p.e4
      FROM nb_rows AS r
      CROSS JOIN nb_prior_blocks AS p
      UNION ALL
      SELECT e.nb_row, e.position, v.token, v.block, SUM(v.e0) AS e0, SUM(v.e1) AS e1, SUM(v.e2) AS e2, SUM(v.e3) AS e3, SUM(v.e4) AS e4
      FROM nb_texts AS e
      JOIN nb_value_terms AS v ON v.position = e.position AND v.value = e.value
      GROUP BY
        e.nb_row, e.position, v.token, v.block
      UNION ALL
      SELECT t.nb_row, t.position, t.token, t.block, t.e0, t.e1, t.e2, t.e3, t.e4
      FROM nb_number_terms AS t
    ) AS t
  ) AS t
  LEFT JOIN nb_bindings AS b ON b.position = t.position
  WHERE NOT t.evidence IS NULL
), nb_reasons AS (
  /* How far each term favours a row's first class over its second. */
  SELECT t.nb_row, t.feature || CASE WHEN t.kind IN ('multinomial', 'characters') THEN ': ' ELSE ' = ' END || t.value AS reason,
    ROW_NUMBER() OVER (PARTITION BY t.nb_row ORDER BY FLOOR(t.margin * 1e9 + 5e-1) DESC, t.feature, t.value) AS reason_rank
  FROM (
    SELECT t.nb_row, t.feature, t.kind, t.value, SUM((3 - 2 * r.class_rank) * t.evidence) AS margin
    FROM nb_contributions AS t
    JOIN (
      SELECT s.nb_row, s.class_id,
        ROW_NUMBER() OVER (PARTITION BY s.nb_row ORDER BY CASE WHEN s.class_id = d.class_id THEN 0 ELSE 1 END, s.evidence DESC, s.class_id) AS class_rank
      FROM nb_scores AS s
      JOIN nb_decisions AS d ON d.nb_row = s.nb_row
    ) AS r ON r.nb_row = t.nb_row AND r.class_id = t.class_id
    WHERE r.class_rank <= 2 AND t.feature_id > 0
    GROUP BY
      t.nb_row, t.feature, t.kind, t.value
    HAVING
      COUNT(*) = 2
  ) AS t
  WHERE t.margin > 1e-9
)
{%- endset %}
{% do sql.update(explain_rows=step) %}

{% set step -%}
nb_given_labels AS MATERIALIZED (
  SELECT e.nb_row, e.value AS class
  FROM nb_texts AS e
  JOIN nb_bindings AS b ON b.position = e.position
  WHERE b.feature_id = 0
), nb_classes AS (
  SELECT p.class_id, p.class
  FROM nb_priors AS p
), nb_class_outcomes AS (
  SELECT l.canonical AS actual, s.nb_class1, 1e0 AS weight, 1 AS answered, s.class_id, CASE WHEN l.canonical = c.class THEN 1 ELSE 0 END AS hit, s.probability AS p
  FROM nb_probabilities AS s
  JOIN nb_classes AS c ON c.class_id = s.class_id
  JOIN nb_given_labels AS a ON a.nb_row = s.nb_row
  JOIN (
    SELECT c.class, CASE WHEN c.cased IS NULL THEN '' ELSE c.canonical END AS canonical, CASE WHEN c.cased_n < c.most_n THEN c.most_frequent END AS other_case,
      CASE WHEN c.cased <> c.most_cased AND c.most_n < CASE WHEN c.cased_n = 1 THEN 4 ELSE 10 * c.cased_n END
        THEN 'The target ''<target>'' has the labels ''' || c.most_frequent || ''' and ''' || c.class
          || ''', which may be one class or two. Spell them alike, or keep both by listing the column in exact= (--exact).' END AS problem
    FROM (
      SELECT c.*, MAX(c.cased_n) OVER (PARTITION BY c.match_key) AS most_n,
        FIRST_VALUE(c.cased) OVER (PARTITION BY c.match_key ORDER BY c.cased_n DESC, c.n DESC, c.class ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS most_cased,
        FIRST_VALUE(c.class) OVER (PARTITION BY c.match_key ORDER BY c.cased_n DESC, c.n DESC, c.class ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS most_frequent,
        FIRST_VALUE(c.class) OVER (PARTITION BY c.match_key ORDER BY c.is_known DESC, c.cased_n DESC, c.n DESC, c.class ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS canonical
      FROM (
        SELECT c.*, SUM(c.n) OVER (PARTITION BY c.cased) AS cased_n, CASE WHEN LENGTH(c.cased) > 1 AND c.folded <> '' THEN c.folded ELSE c.cased END AS match_key
        FROM (
          SELECT c.class, SUM(c.n) AS n, MAX(c.is_known) AS is_known,
            (COALESCE(NULLIF(RTRIM(CASE WHEN REGEXP_FULL_MATCH(c.class, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]')
              THEN c.class
              ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.class, '[\x{a0}\x{202f}]', ' ', 'g'),
              '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END, '.'), ''),
              CASE WHEN REGEXP_FULL_MATCH(c.class, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN c.class
              ELSE NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.class, '[\x{a0}\x{202f}]', ' ', 'g'),
              '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '') END) COLLATE "binary") AS cased,
            CASE WHEN REGEXP_FULL_MATCH(c.class, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(c.class)
              ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(c.class, '[\x{a0}\x{202f}]', ' ', 'g'),
                '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
                'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS folded
          FROM (
            SELECT c.class, c.n, 0 AS is_known
            FROM (SELECT a.class, COUNT(*) AS n FROM nb_given_labels AS a GROUP BY a.class) AS c
            WHERE NOT c.class IS NULL
            UNION ALL
            SELECT c.class, c.n, 1 AS is_known
            FROM (SELECT s.class, s.n FROM nb_statistics AS s WHERE s.feature_id = 0) AS c
          ) AS c
          GROUP BY
            c.class
        ) AS c
      ) AS c
    ) AS c
  ) AS l ON l.class = a.class
  WHERE NOT NULLIF(TRIM(l.canonical), '') IS NULL
), nb_outcomes AS MATERIALIZED (
  SELECT c.class, s.hit, s.actual, s.answered, s.bucket, s.weight, s.probability, s.low, s.high, s.listed, s.log_loss, s.squared_error
  FROM (
    SELECT g.class_id, g.hit, g.actual, g.answered, g.bucket, CAST(SUM(g.weight) AS DOUBLE) AS weight, SUM(g.weight * g.p) AS probability, MIN(g.p) AS low,
      MAX(g.p) AS high, SUM(g.weight * g.listed) AS listed,
      SUM(CASE WHEN g.hit = 1 THEN -g.weight * LN(GREATEST(g.p, 2.220446049250313e-16)) ELSE 0e0 END) AS log_loss,
      SUM(CASE WHEN ABS(g.p - g.hit) > 1e-100 THEN g.weight * (g.p - g.hit) * (g.p - g.hit) ELSE 0e0 END) AS squared_error
    FROM (
      SELECT g.class_id, g.hit, g.answered, g.weight, g.p, CASE WHEN g.class_id IN (g.nb_class1) THEN g.hit ELSE 0 END AS listed,
        CASE WHEN g.nb_class1 = g.class_id THEN g.actual END AS actual, FLOOR(1000000000000.0e0 * g.logit / (5 + ABS(g.logit)) + 5e-1) AS bucket
      FROM (SELECT g.*, LN((g.p + 1e-300) / (1 - g.p + 1e-300)) AS logit FROM nb_class_outcomes AS g) AS g
    ) AS g
    GROUP BY
      g.class_id, g.hit, g.actual, g.answered, g.bucket
  ) AS s
  JOIN (SELECT DISTINCT c.class_id, c.class FROM nb_classes AS c) AS c ON c.class_id = s.class_id
), nb_label_checks AS MATERIALIZED (
  SELECT CASE WHEN NOT p.problem IS NULL THEN ERROR(p.problem) ELSE 0 END >= 0 AS is_valid
  FROM (
    SELECT SUBSTRING(MIN(p.priority::TEXT || p.problem), 2) AS problem
    FROM (
      SELECT 1 AS priority, 'No row has a label, so there is nothing to evaluate.' AS problem
      FROM nb_outcomes AS o, nb_checks AS k
      HAVING
        COUNT(k.is_valid) = 0
    ) AS p
    WHERE p.problem <> 'none'
  ) AS p
), nb_confusion AS (
  SELECT c.actual, c.predicted, c.n
  FROM (
    SELECT o.actual, o.class AS predicted, o.answered, SUM(o.weight) AS n
    FROM nb_outcomes AS o
    WHERE NOT o.actual IS NULL
    GROUP BY
      o.actual, o.class, o.answered
  ) AS c
), nb_metrics AS (
  SELECT c.n AS "rows", c.hits / c.n AS accuracy, l.log_loss, a.roc_auc, CASE WHEN c.class_count <= 2 THEN l.brier / 2 ELSE l.brier END AS brier, c.macro_f1,
    c.majority / c.n AS majority_accuracy
  FROM (
    SELECT SUM(c.support) AS n, SUM(c.hits) AS hits, MAX(c.support) AS majority, COUNT(*) AS class_count, AVG(2 * c.hits / (c.support + c.predicted)) AS macro_f1
    FROM (
      SELECT c.class, SUM(c.support) AS support, SUM(c.predicted) AS predicted, SUM(c.hits) AS hits
      FROM (
        SELECT c.actual AS class, c.n::DOUBLE AS support, 0e0 AS predicted, CAST(CASE WHEN c.actual = c.predicted THEN c.n ELSE 0 END AS DOUBLE) AS hits
        FROM nb_confusion AS c
        UNION ALL
        SELECT c.predicted, 0e0, c.n, 0e0
        FROM nb_confusion AS c
      ) AS c
      GROUP BY
        c.class
    ) AS c
  ) AS c
  CROSS JOIN (
    SELECT (o.log_loss - (o.n - o.known) * LN(2.220446049250313e-16)) / NULLIF(o.n, 0) AS log_loss, (o.squared_error + o.n - o.known) / NULLIF(o.n, 0) AS brier,
      o.listed / NULLIF(o.n, 0) AS top_accuracy
    FROM (
      SELECT SUM(CASE WHEN NOT o.actual IS NULL THEN o.weight END) AS n, SUM(o.hit * o.weight) AS known, SUM(o.listed) AS listed, SUM(o.log_loss) AS log_loss,
        SUM(o.squared_error) AS squared_error
      FROM nb_outcomes AS o
    ) AS o
  ) AS l
  CROSS JOIN (
    SELECT SUM(c.roc_area) / NULLIF(COUNT(DISTINCT c.class), 0) AS roc_auc
    FROM (
      SELECT o.class, SUM(o.misses * (o.running_true - o.hits / 2) / (o.all_true * o.all_false)) AS roc_area,
        SUM(o.hits * o.running_true / (o.running_true + o.running_false) / o.all_true) AS precision_area, MAX(o.running_true) AS hits,
        MAX(o.running_false) AS misses, MIN(o.low) AS low, MAX(o.high) AS high
      FROM (
        SELECT o.class, o.hits, o.misses, o.low, o.high,
          SUM(o.hits) OVER (PARTITION BY o.class ORDER BY o.bucket DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS running_true,
          SUM(o.misses) OVER (PARTITION BY o.class ORDER BY o.bucket DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS running_false,
          SUM(o.hits) OVER (PARTITION BY o.class) AS all_true, SUM(o.misses) OVER (PARTITION BY o.class) AS all_false,
          CAST(ROW_NUMBER() OVER (PARTITION BY o.class ORDER BY o.bucket DESC) AS DOUBLE) AS bucket_rank,
          CAST(COUNT(*) OVER (PARTITION BY o.class) AS DOUBLE) AS bucket_count
        FROM (
          SELECT o.class, o.bucket, SUM(o.hit * o.weight) AS hits, SUM((1 - o.hit) * o.weight) AS misses, MIN(o.low) AS low, MAX(o.high) AS high
          FROM nb_outcomes AS o
          GROUP BY
            o.class, o.bucket
        ) AS o
      ) AS o
      WHERE o.all_true > 0 AND o.all_false > 0
      GROUP BY
        o.class, CASE WHEN o.bucket_rank <= 1 THEN -o.bucket_rank ELSE CEIL((o.bucket_rank - 1) * 1 / (o.bucket_count - 1)) END
      ORDER BY
        1, 4, 5
    ) AS c
  ) AS a
)
{%- endset %}
{% do sql.update(evaluate_rows=step) %}

{% set step -%}
nb_drift_terms AS (
  SELECT b.feature_id, b.feature, CASE b.kind WHEN 'categorical' THEN 'value' WHEN 'binned' THEN 'bin' WHEN 'gaussian' THEN 'normal' ELSE 'tokens' END AS shape,
    CASE WHEN b.kind = 'categorical' AND b.type = 'text' THEN 1 ELSE 0 END AS is_normalized
  FROM nb_bindings AS b
), nb_drift_bins AS MATERIALIZED (
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT b.*,
        CASE WHEN b.low IS NULL
          THEN COALESCE('<= '
            || CASE WHEN NOT ISFINITE(b.high) THEN NULL WHEN ABS(b.high) >= 9e15 THEN b.high::TEXT WHEN b.high = FLOOR(b.high) THEN CAST(b.high::BIGINT AS TEXT)
            ELSE CASE WHEN b.high = TRY_CAST(b.high AS REAL) THEN CAST(b.high::REAL AS TEXT) ELSE b.high::TEXT END END, 'any')
          WHEN b.high IS NULL
          THEN '> ' || CASE WHEN NOT ISFINITE(b.low) THEN NULL
            WHEN ABS(b.low) >= 9e15 THEN b.low::TEXT
            WHEN b.low = FLOOR(b.low) THEN CAST(b.low::BIGINT AS TEXT)
            ELSE CASE WHEN b.low = TRY_CAST(b.low AS REAL) THEN CAST(b.low::REAL AS TEXT) ELSE b.low::TEXT END END
          ELSE '(' || CASE WHEN NOT ISFINITE(b.low) THEN NULL
            WHEN ABS(b.low) >= 9e15 THEN b.low::TEXT
            WHEN b.low = FLOOR(b.low) THEN CAST(b.low::BIGINT AS TEXT)
            ELSE CASE WHEN b.low = TRY_CAST(b.low AS REAL) THEN CAST(b.low::REAL AS TEXT) ELSE b.low::TEXT END END || ', ' || CASE WHEN NOT ISFINITE(b.high) THEN NULL
            WHEN ABS(b.high) >= 9e15 THEN b.high::TEXT
            WHEN b.high = FLOOR(b.high) THEN CAST(b.high::BIGINT AS TEXT)
            ELSE CASE WHEN b.high = TRY_CAST(b.high AS REAL) THEN CAST(b.high::REAL AS TEXT) ELSE b.high::TEXT END END || ']' END AS label
      FROM (
        SELECT b.*, LAG(b.high) OVER (PARTITION BY b.feature_id ORDER BY CASE WHEN b.high IS NULL THEN 1 ELSE 0 END, b.high) AS low,
          ROW_NUMBER() OVER (PARTITION BY b.feature_id ORDER BY CASE WHEN b.high IS NULL THEN 1 ELSE 0 END, b.high) AS position
        FROM (SELECT DISTINCT m.feature_id, m.value, m.edge AS high FROM nb_model AS m WHERE m.kind = 'binned') AS b
      ) AS b
    ) AS nb_item
  ) AS u
), nb_references AS MATERIALIZED (
  SELECT item.*
  FROM (
    SELECT UNNEST(ARRAY_AGG(nb_item)) AS item
    FROM (
      SELECT r.reference_id, r.feature_id, f.feature, f.shape, f.is_normalized, r.center, r.scale, (r.mean - r.center) / r.scale AS mean,
        r.deviation / r.scale * r.deviation / r.scale AS variance, r.min_variance / r.scale / r.scale AS min_variance
      FROM (
        SELECT r.*,
          CASE WHEN r.shape = 'count' THEN 0e0 ELSE MAX(CASE WHEN r.reference_id = 2 * r.feature_id THEN r.mean END) OVER (PARTITION BY r.feature_id) END AS center,
          MAX(r.deviation) OVER (PARTITION BY r.feature_id) AS scale
        FROM (
          SELECT r.*, CASE WHEN r.variance > 1e-24 * r.mean * r.mean + 1e-200 THEN SQRT(r.variance) ELSE 1e-6 * GREATEST(ABS(r.mean), 1) END AS deviation
          FROM (
            SELECT s.reference_id, s.feature_id, s.shape, COALESCE(MAX(s.pooled_mean), 0e0) AS mean,
              COALESCE(CASE WHEN s.shape = 'count' THEN MAX(s.pooled_mean)
                * GREATEST(1, MAX(s.pooled_mean)
                * (CAST(SUM(CASE WHEN s.value IS NULL THEN s.is_own * s.n END) AS DOUBLE) / SUM(CASE WHEN NOT s.value IS NULL THEN s.n END) - 1))
                ELSE SUM(s.weight * (s.variance + (s.mean - s.pooled_mean) * (s.mean - s.pooled_mean))) / SUM(CASE WHEN NOT s.mean IS NULL THEN s.weight END) END, 0e0) AS variance,
              COALESCE(MIN(CASE WHEN s.n >= 10 THEN s.variance END), 0e0) AS min_variance
            FROM (
              SELECT s.*,
                SUM(CASE WHEN s.value IS NULL THEN s.weight * s.mean ELSE s.weight END) OVER (PARTITION BY s.reference_id) / SUM(CASE WHEN s.value IS NULL
                  AND s.is_own = 1 THEN s.weight END) OVER (PARTITION BY s.reference_id) AS pooled_mean
              FROM (
                SELECT 2 * f.feature_id + 0 AS reference_id, f.feature_id, f.shape, s.feature_id AS source_id, s.value AS value, f.is_own, s.n, s.mean,
                  s.squares / s.weight AS variance, s.weight AS weight
                FROM nb_statistics AS s
                JOIN (
                  SELECT f.feature_id, f.shape, f.feature_id AS source_id, 1 AS is_own
                  FROM nb_drift_terms AS f
                  UNION ALL
                  SELECT f.feature_id, f.shape, 0, 0
                  FROM nb_drift_terms AS f
                ) AS f ON f.source_id = s.feature_id
              ) AS s
              WHERE s.is_own = 0 OR s.shape IN ('normal', 'count')
            ) AS s
            GROUP BY
              s.reference_id, s.feature_id, s.shape
          ) AS r
        ) AS r
      ) AS r
      JOIN nb_drift_terms AS f ON f.feature_id = r.feature_id
    ) AS nb_item
  ) AS u
), nb_training_counts AS (
  SELECT s.reference_id, s.cell_type, s.value, s.position, CAST(SUM(s.n) AS DOUBLE) AS n, CAST(SUM(s.weight) AS DOUBLE) AS weight
  FROM (
    SELECT s.reference_id, CASE WHEN s.is_own = 0 THEN 1 WHEN s.value IS NULL THEN 3 WHEN 1 = 1 THEN 4 ELSE 2 END AS cell_type,
      CASE WHEN 1 = 1 THEN s.value END AS value, COALESCE(b.position, 0) AS position, s.n, s.weight
    FROM (
      SELECT 2 * f.feature_id + 0 AS reference_id, f.feature_id, f.shape, s.feature_id AS source_id, s.value AS value, f.is_own, s.n, s.mean,
        s.squares / s.weight AS variance, s.weight AS weight
      FROM (
        SELECT s.feature_id, COALESCE(b.label, s.value) AS value, s.n, s.weight, s.mean, s.squares
        FROM nb_statistics AS s
        LEFT JOIN nb_drift_bins AS b ON b.feature_id = s.feature_id AND b.value = s.value
      ) AS s
      JOIN (
        SELECT f.feature_id, f.shape, f.feature_id AS source_id, 1 AS is_own
        FROM nb_drift_terms AS f
        UNION ALL
        SELECT f.feature_id, f.shape, 0, 0
        FROM nb_drift_terms AS f
      ) AS f ON f.source_id = s.feature_id
    ) AS s
    LEFT JOIN (SELECT b.feature_id, b.label AS value, b.position FROM nb_drift_bins AS b) AS b ON b.feature_id = s.feature_id AND b.value = s.value
    WHERE s.shape <> 'count' OR s.value IS NULL
    UNION ALL
    SELECT r.reference_id, 2, NULL, 0, 0, 0e0
    FROM nb_references AS r
  ) AS s
  GROUP BY
    s.reference_id, s.cell_type, s.value, s.position
), nb_value_counts AS MATERIALIZED (
  SELECT b.feature_id, b.kind, b.type, v.value, v.n
  FROM (SELECT v.position, v.value, COUNT(*) AS n FROM nb_texts AS v GROUP BY v.position, v.value) AS v
  JOIN nb_bindings AS b ON b.position = v.position
), nb_drift_numbers AS NOT MATERIALIZED (
  SELECT b.feature_id, e.x
  FROM (
    SELECT e.position, e.x
    FROM nb_numbers AS e
    UNION ALL
    SELECT e.position, v.x
    FROM nb_texts AS e
    JOIN nb_parsed_values AS v ON v.position = e.position AND v.value = e.value
    WHERE ISFINITE(v.x)
  ) AS e
  JOIN nb_bindings AS b ON b.position = e.position
), nb_observed AS (
  SELECT c.feature_id, (c.value COLLATE "binary") AS value, c.n::DOUBLE AS n, c.weight::DOUBLE AS weight, 0e0 AS sum1, 0e0 AS sum2, 0e0 AS sum3, 0e0 AS sum4,
    0e0 AS clipped_sum2
  FROM (
    SELECT c.feature_id, c.value, SUM(c.n) AS n, SUM(c.n) AS weight
    FROM (
      SELECT 0 AS feature_id, CAST(NULL AS TEXT) AS value, COUNT(*) AS n
      FROM nb_rows AS r
      UNION ALL
      SELECT v.feature_id, CASE WHEN v.kind = 'categorical' THEN CASE WHEN v.type = 'boolean' THEN LOWER(v.value) ELSE v.value END END, v.n
      FROM nb_value_counts AS v
      WHERE NOT v.kind IN ('gaussian', 'binned')
      UNION ALL
      SELECT d.feature_id, d.token, d.n
      FROM (
        SELECT d.feature_id, d.n, d.token
        FROM (
          SELECT d.feature_id, d.n, (d.token COLLATE "binary") AS token
          FROM (
            SELECT d.feature_id, d.n, d.token AS token
            FROM (
              SELECT d.feature_id, d.n, UNNEST(d.token_list) AS token
              FROM (
                SELECT d.feature_id, d.n,
                  CASE WHEN REGEXP_FULL_MATCH(d.document, '[a-z0-9_]{2,}') THEN [d.document]
                    ELSE REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]+') END AS token_list
                FROM (SELECT v.*, v.value AS document FROM (SELECT * FROM nb_value_counts) AS v WHERE v.kind = 'multinomial' AND v.type = 'text') AS d
              ) AS d
            ) AS d
            WHERE LENGTH(d.token || '.') > 1
          ) AS d
          WHERE NOT d.token IS NULL
        ) AS d
        UNION ALL
        SELECT d.feature_id, d.n, d.token
        FROM (
          SELECT d.document_id, d.feature_id, d.n, (d.token COLLATE "binary") AS token
          FROM (
            SELECT d.document_id, d.feature_id, d.n, UNNEST([d.token, d.token || d.next1]) AS token
            FROM (
              SELECT d.document_id, d.feature_id, d.n, d.token, LEAD(d.token, 1) OVER (PARTITION BY d.document_id ORDER BY d.token_index) AS next1
              FROM (
                SELECT d.document_id, d.feature_id, d.n, d.token_index, CASE WHEN LENGTH(d.token || '.') > 2 THEN ' ' ELSE d.token END AS token
                FROM (
                  SELECT d.document_id, d.feature_id, d.n, UNNEST(d.token_list) AS token, GENERATE_SUBSCRIPTS(d.token_list, 1) AS token_index
                  FROM (
                    SELECT d.document_id, d.feature_id, d.n, REGEXP_EXTRACT_ALL(LOWER(NFC_NORMALIZE(d.document)), '[ \t\n\r]+|[^ \t\n\r]') AS token_list
                    FROM (
                      SELECT ROW_NUMBER() OVER () AS document_id, v.*, v.value AS document
                      FROM (SELECT * FROM nb_value_counts) AS v
                      WHERE v.kind = 'characters' AND v.type = 'text'
                    ) AS d
                  ) AS d
                ) AS d
                WHERE LENGTH(d.token || '.') > 1
              ) AS d
            ) AS d
          ) AS d
          WHERE NOT d.token IS NULL
        ) AS d
        UNION ALL
        SELECT d.feature_id, d.n, d.token
        FROM (
          SELECT d.feature_id, d.n, (d.token COLLATE "binary") AS token
          FROM (
            SELECT d.feature_id, d.n, d.token AS token
            FROM (
              SELECT d.feature_id, d.n, UNNEST(d.token_list) AS token
              FROM (
                SELECT d.feature_id, d.n, STR_SPLIT(d.document, CHR(31)) AS token_list
                FROM (SELECT v.*, v.value AS document FROM (SELECT * FROM nb_value_counts) AS v WHERE v.kind = 'multinomial' AND v.type = 'list') AS d
              ) AS d
            ) AS d
            WHERE LENGTH(d.token || '.') > 1
          ) AS d
          WHERE NOT d.token IS NULL
        ) AS d
      ) AS d
      UNION ALL
      SELECT c.feature_id, b.label, 1
      FROM nb_drift_numbers AS c
      JOIN nb_drift_bins AS b
        ON b.feature_id = c.feature_id AND c.x > COALESCE(b.low, -1.7976931348623157e+308) AND c.x <= COALESCE(b.high, 1.7976931348623157e+308)
    ) AS c
    GROUP BY
      c.feature_id, c.value
  ) AS c
  UNION ALL
  SELECT c.feature_id, CAST(NULL AS TEXT) AS value, CAST(COUNT(*) AS DOUBLE) AS n, CAST(SUM(c.weight) AS DOUBLE) AS weight, SUM(c.weight * c.z) AS sum1,
    SUM(c.weight * c.z * c.z) AS sum2, SUM(c.weight * c.z * c.z * c.z) AS sum3, SUM(c.weight * c.z * c.z * c.z * c.z) AS sum4,
    SUM(c.weight * CASE WHEN c.z * c.z > 16.0e0 THEN 16.0e0 ELSE c.z * c.z END) AS clipped_sum2
  FROM (
    SELECT c.feature_id, c.weight,
      CASE WHEN c.x > c.center + 1e12 * c.scale THEN 1e12 WHEN c.x < c.center - 1e12 * c.scale THEN -1e12 ELSE (c.x - c.center) / c.scale END AS z
    FROM (
      SELECT c.feature_id, 1 AS weight, c.x, r.center, r.scale
      FROM nb_drift_numbers AS c
      JOIN nb_references AS r ON r.feature_id = c.feature_id
      WHERE r.shape = 'normal'
    ) AS c
    WHERE NOT c.x IS NULL
  ) AS c
  GROUP BY
    c.feature_id
), nb_drift_pairs AS (
  SELECT v.reference_id, v.lookup_key, MAX(v.position) AS position, MIN(CASE WHEN v.training_n > 0 THEN v.value END) AS value,
    CASE WHEN v.cell_type = 4 AND SUM(v.training_n) = 0 AND MAX(v.is_bin) = 0 THEN 2 ELSE v.cell_type END AS cell_type,
    CASE WHEN v.cell_type = 4 AND SUM(v.training_n) = 1 AND MAX(v.is_bin) = 0 THEN 1 ELSE 0 END AS is_singleton, SUM(v.training_n) AS training_n,
    SUM(v.training_weight) AS training_weight, SUM(v.n) AS n, SUM(v.weight) AS weight, SUM(v.sum1) AS sum1, SUM(v.sum2) AS sum2, SUM(v.sum3) AS sum3,
    SUM(v.sum4) AS sum4, SUM(v.clipped_sum2) AS clipped_sum2
  FROM (
    SELECT v.*, CASE WHEN r.shape = 'bin' THEN 1 ELSE 0 END AS is_bin,
      CASE WHEN r.is_normalized = 1
        THEN CASE WHEN REGEXP_FULL_MATCH(v.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN LOWER(v.value)
          ELSE RTRIM(TRANSLATE(LOWER(NULLIF(NFC_NORMALIZE(REGEXP_REPLACE(REGEXP_REPLACE(v.value, '[\x{a0}\x{202f}]', ' ', 'g'),
            '^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９',
            'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END ELSE v.value END AS lookup_key
    FROM (
      SELECT c.reference_id, c.cell_type, c.value, c.position, c.n AS training_n, c.weight AS training_weight, 0e0 AS n, 0e0 AS weight, 0e0 AS sum1, 0e0 AS sum2,
        0e0 AS sum3, 0e0 AS sum4, 0e0 AS clipped_sum2
      FROM nb_training_counts AS c
      UNION ALL
      SELECT r.reference_id, CASE WHEN o.feature_id = 0 THEN 1 WHEN o.value IS NULL THEN 3 ELSE 4 END, o.value, 0, 0e0, 0e0, COALESCE(o.n, 0e0),
        COALESCE(o.weight, 0e0), COALESCE(o.sum1, 0e0), COALESCE(o.sum2, 0e0), COALESCE(o.sum3, 0e0), COALESCE(o.sum4, 0e0), COALESCE(o.clipped_sum2, 0e0)
      FROM nb_observed AS o
      JOIN (SELECT r.reference_id, r.feature_id FROM nb_references AS r UNION ALL SELECT r.reference_id, 0 FROM nb_references AS r) AS r
        ON r.feature_id = o.feature_id
    ) AS v
    JOIN nb_references AS r ON r.reference_id = v.reference_id
  ) AS v
  WHERE v.cell_type <> 4 OR NOT v.lookup_key IS NULL AND v.value <> '(missing)'
  GROUP BY
    v.reference_id, v.cell_type, v.lookup_key
), nb_drift_shares AS (
  SELECT v.*,
    COALESCE(CASE WHEN v.cell_type = 1 THEN v.training_row_weight - v.training_present_weight WHEN v.cell_type = 3
      THEN CASE WHEN v.training_value_n + v.value_n = 0 THEN v.training_weight END ELSE v.training_weight
      * v.training_present_weight / NULLIF(v.training_value_weight, 0) END / NULLIF(v.training_row_weight, 0), 0e0) AS training_share,
    COALESCE(CASE WHEN v.cell_type = 1 THEN v.row_weight - v.present_weight WHEN v.cell_type = 3
      THEN CASE WHEN v.training_value_n + v.value_n = 0 THEN v.weight END ELSE v.weight * v.present_weight / NULLIF(v.value_weight, 0) END / NULLIF(v.row_weight, 0),
      0e0) AS share,
    1 / NULLIF(v.training_row_n * GREATEST(1, LEAST(v.training_value_n / GREATEST(v.training_present_n, 1), 4)), 0)
      + 1 / NULLIF(v.row_n * GREATEST(1, LEAST(v.value_n / GREATEST(v.present_n, 1), 4)), 0) AS sampling_variance
  FROM (
    SELECT v.*, COALESCE(SUM(CASE WHEN v.cell_type = 1 THEN v.training_n END) OVER (PARTITION BY v.reference_id), 0e0) AS training_row_n,
      SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.training_n END) OVER (PARTITION BY v.reference_id) AS training_value_n,
      COALESCE(NULLIF(COALESCE(SUM(CASE WHEN v.cell_type = 3 THEN v.training_n END) OVER (PARTITION BY v.reference_id), 0e0), 0),
        SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.training_n END) OVER (PARTITION BY v.reference_id)) AS training_present_n,
      COALESCE(SUM(CASE WHEN v.cell_type = 1 THEN v.training_weight END) OVER (PARTITION BY v.reference_id), 0e0) AS training_row_weight,
      SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.training_weight END) OVER (PARTITION BY v.reference_id) AS training_value_weight,
      COALESCE(NULLIF(COALESCE(SUM(CASE WHEN v.cell_type = 3 THEN v.training_weight END) OVER (PARTITION BY v.reference_id), 0e0), 0),
        SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.training_weight END) OVER (PARTITION BY v.reference_id)) AS training_present_weight,
      COALESCE(SUM(CASE WHEN v.cell_type = 1 THEN v.n END) OVER (PARTITION BY v.reference_id), 0e0) AS row_n,
      SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.n END) OVER (PARTITION BY v.reference_id) AS value_n,
      COALESCE(NULLIF(COALESCE(SUM(CASE WHEN v.cell_type = 3 THEN v.n END) OVER (PARTITION BY v.reference_id), 0e0), 0),
        SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.n END) OVER (PARTITION BY v.reference_id)) AS present_n,
      COALESCE(SUM(CASE WHEN v.cell_type = 1 THEN v.weight END) OVER (PARTITION BY v.reference_id), 0e0) AS row_weight,
      SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.weight END) OVER (PARTITION BY v.reference_id) AS value_weight,
      COALESCE(NULLIF(COALESCE(SUM(CASE WHEN v.cell_type = 3 THEN v.weight END) OVER (PARTITION BY v.reference_id), 0e0), 0),
        SUM(CASE WHEN v.cell_type IN (2, 4) THEN v.weight END) OVER (PARTITION BY v.reference_id)) AS present_weight,
      COUNT(v.value) OVER (PARTITION BY v.reference_id) AS vocabulary
    FROM nb_drift_pairs AS v
  ) AS v
), nb_drift_cells AS (
  SELECT v.reference_id, v.cell_type, v.group_index, SUM(v.share) AS share, SUM(v.training_share) AS training_share,
    SUM(v.training_share * (1 - v.is_singleton * v.moved_share / GREATEST(v.singleton_share, 1e-100))) + CASE WHEN v.cell_type = 2 THEN MAX(v.moved_share) ELSE 0e0 END AS expected_share,
    MAX(v.singleton_share) AS singleton_share, MIN(v.position) AS position, MIN(v.lookup_key) AS lookup_key,
    CASE WHEN COUNT(*) = 1 AND (MIN(v.vocabulary) <= 20 OR MIN(v.training_n) >= 5) THEN MIN(v.value) END AS value, SUM(v.sum1) AS sum1, SUM(v.sum2) AS sum2,
    SUM(v.sum3) AS sum3, SUM(v.sum4) AS sum4, SUM(v.clipped_sum2) AS clipped_sum2, MAX(v.present_weight) AS present_weight, MAX(v.present_n) AS present_n,
    MAX(v.training_present_n) AS training_present_n, MAX(v.sampling_variance) AS sampling_variance
  FROM (
    SELECT v.*,
      CASE WHEN v.cell_type = 4 AND (v.vocabulary <= v.group_count OR GREATEST(v.share, v.training_share) * v.group_count >= 1 + 1e-9) THEN v.lookup_key END AS own_key,
      CASE WHEN v.cell_type = 4 THEN FLOOR(v.running_share * v.group_count + 1e-7) ELSE 0e0 END AS group_index,
      LEAST(v.singleton_share, GREATEST(v.unseen_rise, 0)) AS moved_share
    FROM (
      SELECT v.*, LEAST(COALESCE(SQRT(2 / v.sampling_variance), 1), 100) AS group_count,
        SUM(v.is_singleton * v.training_share) OVER (PARTITION BY v.reference_id) AS singleton_share,
        SUM(CASE WHEN v.cell_type = 2 THEN v.share - v.training_share END) OVER (PARTITION BY v.reference_id) AS unseen_rise,
        SUM(v.training_share) OVER (PARTITION BY v.reference_id ORDER BY v.cell_type DESC, v.position, v.lookup_key ROWS BETWEEN UNBOUNDED PRECEDING
          AND CURRENT ROW) - v.training_share AS running_share
      FROM nb_drift_shares AS v
    ) AS v
  ) AS v
  GROUP BY
    v.reference_id, v.cell_type, v.group_index, v.own_key
), nb_drift_cell_indexes AS (
  SELECT v.reference_id,
    GREATEST(0,
      SUM((v.p - v.q) * LN(v.p / v.q)) - GREATEST(0,
      (GREATEST(SUM(CASE WHEN v.share + v.training_share > 1e-9 THEN 1 ELSE 0 END) - 1, 1) + 3.7e0
      * SQRT(2 * GREATEST(SUM(CASE WHEN v.share + v.training_share > 1e-9 THEN 1 ELSE 0 END) - 1, 1)) + 8.5e0) * MAX(v.sampling_variance) - 0.05e0)) AS cell_psi,
    MAX(CASE WHEN v.cell_type = 1 THEN GREATEST(v.share, 0) END) AS null_rate,
    MAX(CASE WHEN v.cell_type = 1 THEN GREATEST(v.training_share, 0) END) AS training_null_rate, MAX(CASE WHEN v.cell_type = 2 THEN v.share END) AS unseen_rate,
    MAX(CASE WHEN v.cell_type = 2 THEN v.training_share + v.singleton_share END) AS training_unseen_rate,
    MAX(CASE WHEN v.shift_rank = 1 THEN v.cell_type END) AS cell_type, MAX(CASE WHEN v.shift_rank = 1 THEN v.value END) AS value,
    MAX(CASE WHEN v.shift_rank = 1 THEN v.share END) AS share, MAX(CASE WHEN v.shift_rank = 1 THEN v.expected_share END) AS expected_share, SUM(v.sum1) AS sum1,
    SUM(v.sum2) AS sum2, SUM(v.sum3) AS sum3, SUM(v.sum4) AS sum4, SUM(v.clipped_sum2) AS clipped_sum2, MAX(v.present_weight) AS present_weight,
    MAX(v.present_n) AS present_n, MAX(v.training_present_n) AS training_present_n, MAX(v.sampling_variance) AS sampling_variance
  FROM (
    SELECT v.*, GREATEST(v.share, GREATEST(v.sampling_variance / 2, 0.0001e0)) AS p, GREATEST(v.expected_share, GREATEST(v.sampling_variance / 2, 0.0001e0)) AS q,
      ROW_NUMBER() OVER (PARTITION BY v.reference_id ORDER BY FLOOR(1e9 * ABS(v.share - v.expected_share) + 5e-1) DESC, v.cell_type,
        CASE WHEN v.share > v.expected_share THEN 0 ELSE 1 END, v.position, v.lookup_key) AS shift_rank
    FROM nb_drift_cells AS v
  ) AS v
  GROUP BY
    v.reference_id
), nb_drift_number_indexes AS (
  SELECT v.*, v.shift * v.shift * (1 / v.new_variance + 1 / v.old_variance) / 2 AS mean_psi,
    CASE WHEN v.shape = 'normal'
      THEN (GREATEST((v.spread * v.spread - v.shift * v.shift - v.mean * v.mean) / v.old_variance, v.fall, v.unit_ratio)
        + 1 / GREATEST((v.spread * v.spread - v.shift * v.shift - v.mean * v.mean) / v.old_variance, v.fall, v.unit_ratio) - 2) / 2 ELSE 0e0 END AS variance_psi
  FROM (
    SELECT v.*,
      GREATEST(0, ABS(v.m1 - v.mean) - GREATEST(0, 3.7e0 * SQRT(GREATEST(v.new_variance, v.old_variance)) * v.error - 0.15e0 * SQRT(LEAST(v.new_variance, v.old_variance)))) AS shift,
      GREATEST(0, SQRT(v.clipped_m2) - GREATEST(0, 6.0e0 * v.error - 0.15e0 * 1)) AS spread,
      CASE WHEN (v.m1 - v.mean) * (v.m1 - v.mean) * v.training_present_n < 9 * v.old_variance
        AND v.m2 < 1e-4 * v.variance
        AND 16 * v.new_level * v.new_level > v.variance
        AND v.present_n >= 30 THEN GREATEST(1, v.min_variance / v.new_variance)
        WHEN v.m2 > 1e-12
        AND ((v.m1 - v.mean) * (v.m1 - v.mean) < v.m2 OR (v.m1 - v.mean) * (v.m1 - v.mean) * v.training_present_n < 9 * v.old_variance
          AND ABS(v.new_level / SQRT(GREATEST(v.m2, 1e-12)) - v.old_level / SQRT(v.old_variance)) < 3.7e0 * v.error)
        THEN GREATEST(1, v.min_variance / v.new_variance * (1 - GREATEST(0, 3.7e0 * SQRT(GREATEST(v.kurtosis, 3) - 1) * v.error - 0.15e0 * 1))) ELSE 1e0 END AS fall,
      CASE WHEN ABS(v.m1 - v.mean) > 3.7e0 * SQRT(GREATEST(v.new_variance, v.old_variance)) * v.error
        THEN LEAST(GREATEST(v.new_variance / v.old_variance, v.old_variance / v.new_variance), POWER(GREATEST(v.new_level / v.old_level, v.old_level / v.new_level), 2)) ELSE 1e0 END AS unit_ratio
    FROM (
      SELECT v.*, GREATEST(v.m2, 1e-4 * v.variance) AS new_variance,
        CASE WHEN v.shape = 'count' AND v.m1 > 0 THEN GREATEST(v.variance, v.m2 / v.m1 / v.m1 * v.mean * v.mean) ELSE v.variance END AS old_variance,
        ABS(v.center / v.scale + v.m1) + 1e-9 AS new_level, ABS(v.center / v.scale + v.mean) + 1e-9 AS old_level,
        v.m4 / GREATEST(v.m2 * v.m2, 1e-100) AS kurtosis, SQRT(1 / GREATEST(v.present_n, 1e-9) + 1 / GREATEST(v.training_present_n, 1e-9)) AS error
      FROM (
        SELECT v.*, GREATEST(v.r2 - v.m1 * v.m1, 0) AS m2, v.r4 - v.m1 * (4 * v.r3 - v.m1 * (6 * v.r2 - 3 * v.m1 * v.m1)) AS m4
        FROM (
          SELECT v.*, r.feature_id, r.feature, r.shape, r.center, r.scale, r.mean, r.variance, r.min_variance, v.sum1 / GREATEST(v.present_weight, 1e-100) AS m1,
            v.sum2 / GREATEST(v.present_weight, 1e-100) AS r2, v.sum3 / GREATEST(v.present_weight, 1e-100) AS r3,
            v.sum4 / GREATEST(v.present_weight, 1e-100) AS r4, v.clipped_sum2 / GREATEST(v.present_weight, 1e-100) AS clipped_m2
          FROM nb_drift_cell_indexes AS v
          JOIN nb_references AS r ON r.reference_id = v.reference_id
        ) AS v
      ) AS v
    ) AS v
  ) AS v
), nb_drift_features AS (
  SELECT v.*, CASE WHEN NOT v.sampling_variance IS NULL THEN v.cell_psi + v.number_psi END AS psi,
    POWER(1e1, GREATEST(0, FLOOR(3 - LN(GREATEST(LEAST(ABS(v.new_value - v.old_value), v.smaller_value) * 10, v.larger_value / 1e4, 1e-12)) / LN(1e1)))) AS multiplier
  FROM (
    SELECT v.*, GREATEST(ABS(v.old_value), ABS(v.new_value)) AS larger_value, LEAST(ABS(v.old_value), ABS(v.new_value)) AS smaller_value,
      CASE WHEN v.shape IN ('normal', 'count') AND v.present_n > 0 AND v.training_present_n > 0 AND (v.number_psi > v.cell_psi OR v.cell_psi = 0) THEN 0 ELSE v.cell_type
      END AS cause, ROW_NUMBER() OVER (PARTITION BY v.feature_id ORDER BY FLOOR(1e9 * (v.cell_psi + v.number_psi) + 5e-1), v.reference_id) AS reference_rank
    FROM (
      SELECT v.*,
        CASE WHEN v.shape IN ('normal', 'count') THEN LEAST((v.mean_psi + v.variance_psi) * LEAST(1 - v.null_rate, 1 - v.training_null_rate), 20.0e0) ELSE 0e0 END AS number_psi,
        CASE WHEN v.shape = 'count' OR v.mean_psi > v.variance_psi OR ABS(v.m1 - v.mean) >= ABS(SQRT(v.m2) - SQRT(v.variance)) / 2 THEN 'mean' ELSE 'standard deviation' END AS statistic,
        CASE WHEN v.shape = 'count' OR v.mean_psi > v.variance_psi OR ABS(v.m1 - v.mean) >= ABS(SQRT(v.m2) - SQRT(v.variance)) / 2
          THEN v.center + v.scale * v.mean ELSE v.scale * SQRT(v.variance) END AS old_value,
        CASE WHEN v.shape = 'count' OR v.mean_psi > v.variance_psi OR ABS(v.m1 - v.mean) >= ABS(SQRT(v.m2) - SQRT(v.variance)) / 2
          THEN v.center + v.scale * v.m1 ELSE v.scale * SQRT(v.m2) END AS new_value
      FROM nb_drift_number_indexes AS v
    ) AS v
  ) AS v
  WHERE v.reference_rank = 1
), nb_drift AS (
  SELECT v.feature_id, v.cause, v.feature, v.psi, v.null_rate, v.training_null_rate, v.unseen_rate, v.training_unseen_rate,
    CASE WHEN v.sampling_variance IS NULL THEN 'the source has no rows'
      WHEN v.old_number = v.new_number THEN 'none'
      ELSE CASE v.cause WHEN 0 THEN v.statistic WHEN 1 THEN 'NULL rate' WHEN 2 THEN 'unseen values'
        ELSE COALESCE('''' || v.value || '''', 'a group of rarer values') END || CASE WHEN v.new_number > v.old_number THEN ' rose from ' ELSE ' fell from ' END
        || CASE
        WHEN NOT ISFINITE(v.old_number) THEN NULL
        WHEN ABS(v.old_number) >= 9e15 THEN v.old_number::TEXT
        WHEN v.old_number = FLOOR(v.old_number) THEN CAST(v.old_number::BIGINT AS TEXT)
        ELSE CASE WHEN v.old_number = TRY_CAST(v.old_number AS REAL) THEN CAST(v.old_number::REAL AS TEXT) ELSE v.old_number::TEXT END
      END || v.unit || ' to ' || CASE WHEN NOT ISFINITE(v.new_number) THEN NULL
        WHEN ABS(v.new_number) >= 9e15 THEN v.new_number::TEXT
        WHEN v.new_number = FLOOR(v.new_number) THEN CAST(v.new_number::BIGINT AS TEXT)
        ELSE CASE WHEN v.new_number = TRY_CAST(v.new_number AS REAL) THEN CAST(v.new_number::REAL AS TEXT) ELSE v.new_number::TEXT END END || v.unit END AS largest_shift
  FROM (
    SELECT v.*, CASE WHEN v.cause = 0 THEN '' ELSE '%' END AS unit,
      CASE WHEN v.cause = 0 THEN FLOOR(v.old_value * v.multiplier + 0.500001e0) / v.multiplier ELSE FLOOR(1000 * v.expected_share + 0.500001e0) / 10 END AS old_number,
      CASE WHEN v.cause = 0 THEN FLOOR(v.new_value * v.multiplier + 0.500001e0) / v.multiplier ELSE FLOOR(1000 * v.share + 0.500001e0) / 10 END AS new_number
    FROM nb_drift_features AS v
  ) AS v
), nb_drift_result AS (
  SELECT d.feature, d.psi, d.null_rate, d.training_null_rate, d.unseen_rate, d.training_unseen_rate, d.largest_shift
  FROM nb_drift AS d
  ORDER BY
    FLOOR(1e9 * d.psi + 5e-1) DESC, d.feature_id
)
{%- endset %}
{% do sql.update(measure_drift=step) %}
{{ return(sql) }}
{% endmacro %}
