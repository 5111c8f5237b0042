WITH
nb_source AS NOT MATERIALIZED (
SELECT t.rowid AS nb_row, (CAST(t."plan" AS TEXT) COLLATE "binary") AS nb_value_plan, CAST(t."tenure" AS DOUBLE) AS nb_number_tenure,
t."plan" AS nb_keep_plan
FROM "customers" AS t
),
nb_input AS NOT MATERIALIZED (
SELECT CASE WHEN isfinite(CAST(r.nb_number_tenure AS DOUBLE)) THEN CAST(r.nb_number_tenure AS DOUBLE) END AS nb_value_tenure, r.*
FROM nb_source AS r
),
nb_classes AS (
SELECT p.class_id, p.class, p.evidence FROM (SELECT t.* FROM "memory"."main"."churn_priors" AS t CROSS JOIN "memory"."main"."churn_model" AS m
WHERE 1 = CASE WHEN m.revision = '...' THEN 1 ELSE error('The model changed after this query was made. Call predict again. Now: ' || m.revision) END) AS p
),
nb_evidence AS (
SELECT l.feature_id, CASE WHEN regexp_full_match(l.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN lower(l.value) ELSE rtrim(translate(lower(NULLIF(nfc_normalize(regexp_replace(regexp_replace(l.value, '[\x{a0}\x{202f}]', ' ', 'g'),
'^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９', 'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS value,
l.class_id, l.evidence
FROM (
SELECT l.feature_id, l.value, l.class_id, l.evidence
FROM (SELECT t.* FROM "memory"."main"."churn_likelihoods" AS t CROSS JOIN "memory"."main"."churn_model" AS m
WHERE 1 = CASE WHEN m.revision = '...' THEN 1 ELSE error('The model changed after this query was made. Call predict again. Now: ' || m.revision) END) AS l
WHERE l.feature_id IN (1)
) AS l
),
nb_coefficients AS (
SELECT g.feature_id, g.class_id, g.baseline, 0e0 AS slope, g.curvature, g.mean, g.max_penalty, g.low, g.high
FROM (SELECT t.* FROM "memory"."main"."churn_gaussians" AS t CROSS JOIN "memory"."main"."churn_model" AS m
WHERE 1 = CASE WHEN m.revision = '...' THEN 1 ELSE error('The model changed after this query was made. Call predict again. Now: ' || m.revision) END) AS g
),
nb_events AS (
SELECT e.*, CASE WHEN regexp_full_match(e.value, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN lower(e.value) ELSE rtrim(translate(lower(NULLIF(nfc_normalize(regexp_replace(regexp_replace(e.value, '[\x{a0}\x{202f}]', ' ', 'g'),
'^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９', 'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END AS lookup_key FROM (
SELECT r.nb_row, 1 AS feature_id,
r.nb_value_plan AS value
FROM nb_input AS r
) AS e
),
nb_numbers AS (
SELECT r.nb_row, 2 AS feature_id,
r.nb_value_tenure AS x,
r.nb_number_tenure AS input_x
FROM nb_input AS r
),
-- The log of prior times likelihood, per row and class.
nb_scores AS (
SELECT r.nb_row, c.class_id, c.class, c.evidence AS prior_score, c.evidence + COALESCE(t.evidence, 0) AS score
FROM nb_input AS r
CROSS JOIN nb_classes AS c
LEFT JOIN (
SELECT t.nb_row, t.class_id, SUM(t.evidence) AS evidence FROM ( SELECT e.nb_row, l.class_id, e.feature_id, e.value, CAST(NULL AS DOUBLE) AS x, l.evidence AS evidence
FROM nb_events AS e
JOIN nb_evidence AS l ON l.feature_id = e.feature_id
AND l.value = e.lookup_key
UNION ALL
SELECT e.nb_row, c.class_id, e.feature_id, CAST(NULL AS TEXT) AS value, e.input_x AS x, (c.slope * e.x + c.baseline - CASE WHEN CASE WHEN e.x BETWEEN c.low AND c.high THEN e.x
WHEN isfinite(e.x) THEN LEAST(GREATEST(e.x, c.low), c.high) END IS NOT NULL THEN LEAST(c.curvature * ((CASE WHEN e.x BETWEEN c.low AND c.high THEN e.x
WHEN isfinite(e.x) THEN LEAST(GREATEST(e.x, c.low), c.high) END - c.mean) * (CASE WHEN e.x BETWEEN c.low AND c.high THEN e.x
WHEN isfinite(e.x) THEN LEAST(GREATEST(e.x, c.low), c.high) END - c.mean)), c.max_penalty) END) AS evidence
FROM nb_numbers AS e
JOIN nb_coefficients AS c ON c.feature_id = e.feature_id
WHERE e.x IS NOT NULL
) AS t GROUP BY t.nb_row, t.class_id
) AS t ON t.nb_row = r.nb_row AND t.class_id = c.class_id
),
-- Scores to probabilities. EXP underflows below -690, and scores within 1e-10 are a tie.
nb_probabilities AS (
SELECT s.*, s.odds / SUM(s.odds) OVER (PARTITION BY s.nb_row) AS probability
FROM (
SELECT s.*, CASE WHEN s.score - s.best < -690 THEN 0e0 ELSE EXP(s.score - s.best) END AS odds
FROM (SELECT s.*, MAX(s.score) OVER (PARTITION BY s.nb_row) AS best FROM nb_scores AS s) AS s
) AS s
),
nb_posterior AS (
SELECT d.nb_class1, d.nb_label1, d.nb_confidence1, r.*
FROM nb_input AS r
JOIN (
SELECT MAX(CASE WHEN s.class_rank = 1 THEN s.class_id END) AS nb_class1, MAX(CASE WHEN s.class_rank = 1 THEN s.class END) AS nb_label1, MAX(CASE WHEN s.class_rank = 1 THEN s.probability END) AS nb_confidence1, s.nb_row AS nb_input_row
FROM (
SELECT s.*, ROW_NUMBER() OVER (
PARTITION BY s.nb_row ORDER BY CASE WHEN s.merit >= s.best - 1e-10 THEN s.best ELSE s.merit END DESC, s.class_id
) AS class_rank
FROM (SELECT s.nb_row, s.class_id, s.class, s.probability, s.score AS merit, s.best FROM nb_probabilities AS s
) AS s
) AS s
GROUP BY s.nb_row
) AS d ON d.nb_input_row = r.nb_row
)
SELECT
r.nb_keep_plan AS "plan",
r.nb_label1 AS "prediction",
r.nb_confidence1 AS "confidence"
FROM nb_posterior AS r
ORDER BY r.nb_row
