WITH
nb_source AS NOT MATERIALIZED (
SELECT (CAST(t."plan" AS TEXT) COLLATE "binary") AS nb_value_plan, CAST(t."tenure" AS DOUBLE) AS nb_number_tenure,
t."plan" AS nb_keep_plan
FROM "customers" AS t
),
-- An outlier is clamped so that its square cannot overflow. NaN and infinity become NULL.
nb_input AS NOT MATERIALIZED (
SELECT CASE WHEN r.nb_number_tenure BETWEEN -3.86221e+09e0 AND 3.86221e+09e0 THEN r.nb_number_tenure
WHEN isfinite(r.nb_number_tenure) THEN LEAST(GREATEST(r.nb_number_tenure, -3.86221e+09e0), 3.86221e+09e0) END AS nb_value_tenure, r.*
FROM nb_source AS r
),
nb_indexes AS (
SELECT GREATEST(list_position([NULL, 'free', 'paid'], r.nb_value_plan), 1) AS nb_index_plan, r.* FROM nb_input AS r
),
-- Log likelihoods by index. A new spelling is normalized, and an unseen value has index 1 and adds 0.
nb_likelihoods AS (
SELECT CAST('[0, 0.405465, -0.693147]' AS DOUBLE[])[CASE WHEN r.nb_index_plan > 1 OR r.nb_value_plan IS NULL THEN r.nb_index_plan
ELSE GREATEST(list_position([NULL, 'free', 'paid'], CASE WHEN regexp_full_match(r.nb_value_plan, '([!-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆][ -~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]*)?[!-\-/-~¡-ʯЀ-ҁぁ-ゖァ-ー一-鿿가-힣＆]') THEN lower(r.nb_value_plan) ELSE rtrim(translate(lower(NULLIF(nfc_normalize(regexp_replace(regexp_replace(r.nb_value_plan, '[\x{a0}\x{202f}]', ' ', 'g'),
'^[\x00\s\v\pZ\x{200b}\x{feff}]+|[\x00\s\v\pZ\x{200b}\x{feff}]+$', '', 'g')), '')), 'ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ０１２３４５６７８９', 'abcdefghijklmnopqrstuvwxyz0123456789'), '.') END), 1)
END] AS nb_term_plan__yes, r.* FROM nb_indexes AS r
),
-- Log prior plus log likelihoods, up to what all classes share. A Gaussian adds log(peak density) - (x - mean)^2 / (2 variance).
nb_scores AS (
SELECT
-0.693147e0 + COALESCE( -1.26551e0 - 0.25e0 * ((r.nb_value_tenure - 8.5e0) * (r.nb_value_tenure - 8.5e0)), 0)
AS nb_score_no,
-0.693147e0 + r.nb_term_plan__yes + COALESCE( -0.572365e0 - 1.0e0 * ((r.nb_value_tenure - 2.0e0) * (r.nb_value_tenure - 2.0e0)), 0)
AS nb_score_yes, r.*
FROM nb_likelihoods AS r
),
-- Scores to probabilities. EXP underflows below -690, and scores within 1e-10 are a tie.
nb_posterior AS (
SELECT CASE WHEN r.nb_score_no >= r.nb_score_yes - 1e-10 THEN 'no' ELSE 'yes' END AS nb_label1, 1 / (1 + EXP(-LEAST(ABS(r.nb_score_yes - r.nb_score_no), 690))) AS nb_confidence1, r.* FROM nb_scores AS r
)
SELECT
r.nb_keep_plan AS "plan",
r.nb_label1 AS "prediction",
r.nb_confidence1 AS "confidence"
FROM nb_posterior AS r
