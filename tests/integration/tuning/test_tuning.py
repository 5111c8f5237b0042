"""Tuning finds the columns, interactions and shapes that generated the labels, and nothing else."""

import random

import pytest

import sqlnb
from tests.support.examples import MIXED_KINDS, generate_mixed_rows, make_rows, predict_probabilities
from tests.support.marks import mark_slow_except
from tests.support.tuning import TEST, TRAIN, generate_customers


@pytest.mark.slow
def test_only_the_true_columns_and_interaction_are_kept(tuned_model):
    inspection = tuned_model.inspect()
    assert sorted(row.feature for row in inspection.features) == ["age", "plan", "region", "spend"]
    assert [row.feature for row in inspection.interactions] == ["age & region"]
    assert inspection.interactions[0].effect == pytest.approx(2.5, rel=0.2)
    assert "not confirmed by held-out rows" in str(inspection)
    assert tuned_model.evaluate(TEST).accuracy > 0.8 > 0.7 > sqlnb.fit(TRAIN, "y").evaluate(TEST).accuracy


@pytest.mark.slow
def test_max_interactions_0_gives_a_scorecard():
    model = sqlnb.fit(TRAIN, "y", tune=True, max_interactions=0)
    assert {row[0] for row in model.effects()} == {"(prior)", "plan", "spend"}
    assert model.settings["max_interactions"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_interactions": 3}, "only to tune=True"), ({"tune": True, "max_interactions": -1}, "max_interactions")],
)
def test_max_interactions_is_validated(options, message):
    with pytest.raises(sqlnb.OptionError, match=message):
        sqlnb.fit(TRAIN, "y", **options)


@pytest.mark.slow
def test_at_most_one_in_ten_noise_columns_survives():
    rng = random.Random(0)
    rows = [row | {f"n{n}": rng.random() if n % 2 else rng.choice("abcd") for n in range(40)} for row in TRAIN]
    assert len(sqlnb.fit(rows, "y", tune=True).kinds.keys() - TRAIN[0].keys()) <= 4


@pytest.mark.slow
def test_a_triple_is_found():
    rng = random.Random(0)
    rows = [{name: rng.choice("pqr") for name in "abc"} for _ in range(1500)]
    rows = [row | {"y": (row["a"] == row["b"]) != (row["c"] == "p")} for row in rows]
    model = sqlnb.fit(rows, "y", tune=True)
    assert "a & b & c" in [row.feature for row in model.inspect().interactions]
    assert model.evaluate(rows).accuracy == 1


@pytest.mark.slow
def test_the_same_rows_give_the_same_model(tuned_model):
    model = sqlnb.fit(TRAIN[::-1], "y", tune=True)
    assert model.spec == tuned_model.spec
    assert model.effects().fetchall() == tuned_model.effects().fetchall()


@pytest.mark.slow
def test_copies_of_a_feature_are_discounted():
    rng = random.Random(0)
    values = [rng.choice("pq") for _ in range(6000)]
    train = [{**{f"c{n}": c for n in range(8)}, "y": (c == "p") == (rng.random() < 0.75)} for c in values]
    probabilities = predict_probabilities(sqlnb.fit(train, "y", tune=True), train[:1])
    assert probabilities[values[0] == "p"] == pytest.approx(0.75, abs=0.03)


@pytest.mark.slow
def test_missing_value_and_threshold_are_predictive():
    rng = random.Random(0)
    values = [None if rng.random() < 0.2 else rng.uniform(-1, 1) for _ in range(500)]
    labels = ["gone" if u is None else "high" if u > 0.62 else "low" for u in values]
    model = sqlnb.fit(make_rows(u=values, y=labels), "y", tune=True)
    assert [row[0] for row in model.predict(make_rows(u=[None, 0.58, 0.66]), keep=[])] == ["gone", "low", "high"]


@pytest.mark.slow
def test_a_category_with_many_values_is_learned():
    rng = random.Random(0)
    shops = [rng.randrange(400) for _ in range(4000)]
    rows = make_rows(shop=[f"s{shop}" for shop in shops], y=[shop % 3 == 0 for shop in shops])
    assert sqlnb.fit(rows, "y", tune=True).evaluate(rows).accuracy > 0.99


@pytest.mark.parametrize("layout", mark_slow_except(["long", "wide", "wide from counts"], "wide"), indirect=True)
def test_every_kind_tunes_and_explains(layout, db):
    kinds = {"body": "multinomial", "clicks": MIXED_KINDS["clicks"]}
    options = {"features": ["body", "colour", "clicks", "views"], "kinds": kinds, "weight": "w"}
    model, new = sqlnb.fit(generate_mixed_rows(400), "y", tune=True, db=db, **options), generate_mixed_rows(5, seed=1)
    joint = model.explain(new).df().groupby(["row", "class"])["log_probability"].sum().rpow(2.718281828459045)
    assert predict_probabilities(model, new) == pytest.approx(list(joint / joint.groupby("row").transform("sum")))
    model.predict(new, into="t", prefix="expected_")
    differences = db.sql("SELECT max(abs(confidence - expected_confidence)) FROM model_predict('t')").fetchall()
    assert differences[0][0] < 1e-9


@pytest.mark.slow
def test_parts_of_words_classify_unseen_words():
    rng = random.Random(0)

    def generate_row(label):
        words = ["".join(rng.choices("abcdefgh", k=5)) + {"en": "ing", "de": "ung"}[label] for _ in range(4)]
        return {"body": " ".join(words), "y": label}

    train, test = ([generate_row(label) for label in ["en", "de"] * size] for size in (100, 20))
    assert sqlnb.fit(train, "y", kinds={"body": "multinomial"}, tune=True).evaluate(test).accuracy == 1


@pytest.mark.parametrize("y", ["ab", "aaaaaaaabc", "a" * 60])
def test_too_few_rows_or_classes_give_the_textbook_model(y):
    rows = make_rows(x=[n + 0.5 for n in range(len(y))], y=y)
    model = sqlnb.fit(rows, "y", tune=True)
    assert "this is the textbook model" in str(model)
    assert predict_probabilities(model, rows) == predict_probabilities(sqlnb.fit(rows, "y"), rows)


@pytest.mark.slow
def test_labels_of_pure_noise_give_the_priors():
    rng = random.Random(0)
    rows = [{"x": rng.random(), "c": rng.choice("pq"), "y": index % 4 == 0} for index in range(400)]
    assert predict_probabilities(sqlnb.fit(rows, "y", tune=True), rows[:2]) == pytest.approx([0.75, 0.25] * 2, abs=0.01)


@pytest.mark.slow
def test_cross_validation_tunes_inside_each_fold():
    assert sqlnb.cross_validate(generate_customers(1200, 2), "y", folds=2, tune=True).accuracy > 0.8


@pytest.mark.slow
def test_cross_validation_does_not_reuse_corrections_that_saw_the_held_out_rows():
    rng = random.Random(0)
    words = [f"w{n}x" for n in range(2000)]
    rows = [{"body": " ".join(rng.sample(words, 8)), "y": index % 2} for index in range(300)]
    rows = [row | {"body": row["body"] + " signal" * (row["y"] == 1 and rng.random() < 0.3)} for row in rows]
    model = sqlnb.fit(rows, "y", kinds={"body": "multinomial"}, tune=True)
    # `signal` decides 15% of the rows, and the best guess gets 59% of the others.
    assert sqlnb.cross_validate(rows, "y", folds=3, tune=model).accuracy < 0.72 < model.evaluate(rows).accuracy
