"""Updating, forgetting and merging give what a fresh fit would, or are refused with nothing changed."""

import math
import random

import pytest

import sqlnb
from tests.support.examples import MIXED_KINDS, TEXT_KINDS, generate_mixed_rows, make_rows, predict_probabilities
from tests.support.marks import (
    mark_slow_except,
)

KINDS = MIXED_KINDS | TEXT_KINDS
KINDS |= {"body": sqlnb.Multinomial(min_count=4), "title": sqlnb.Bernoulli(max_vocabulary=12)}
KINDS |= {"skewed": sqlnb.Binned(edges=[0, 0.5, 2])}


def assert_parameters_equal(model, fresh):
    for table in ("priors", "likelihoods", "gaussians"):
        actual, expected = (sorted(getattr(m, table)().fetchall()) for m in (model, fresh))
        assert actual == [
            tuple(pytest.approx(c, rel=1e-9) if isinstance(c, float) else c for c in row) for row in expected
        ]


@pytest.mark.parametrize("seed", mark_slow_except(range(4), 1))
def test_any_sequence_equals_a_fresh_fit(seed):
    rng = random.Random(seed)

    def fit(train):
        features = rng.sample(list(KINDS), len(KINDS))
        return sqlnb.fit(train, "y", features=features, kinds=KINDS, weight="w" if seed % 2 else None)

    current_rows = generate_mixed_rows(30, seed, "ab")
    model = fit(current_rows)
    for step in rng.sample(["update", "forget", "merge", "correct", "forget a class"], 5):
        new = generate_mixed_rows(rng.randrange(1, 20), rng.random(), "abcd")
        removed = (
            [row for row in current_rows if row["y"] == "a"]
            if step == "forget a class"
            else rng.sample(current_rows, len(current_rows) // 3)
        )
        if step == "update":
            model.update(new)
        elif step == "merge":
            model.merge(fit(new))
        elif step == "correct":
            model.update(new, forget=removed)
        else:
            model.forget(removed)
        current_rows = [row for row in current_rows if step in ("update", "merge") or row not in removed] + new * (
            "forget" not in step
        )
        assert_parameters_equal(model, fit(current_rows))
    assert predict_probabilities(model, current_rows) == pytest.approx(
        predict_probabilities(fit(current_rows), current_rows), abs=1e-9
    )


@pytest.mark.slow
def test_forgotten_value_is_removed_from_tables_and_macro(db):
    secret = {"x": "secret", "body": "secret words", "w": 0.1, "y": "secret"}
    train = [*make_rows(x="pq", body=["aa bb", "bb cc"], w=[0.2, 0.7], y="ab"), secret, secret | {"w": 0.2}]
    model = sqlnb.fit(train, "y", weight="w", db=db, kinds={"body": "multinomial"})
    model.forget([secret]).forget([secret | {"w": 0.2}])
    tables = [db.table(name).fetchall() for (name,) in db.sql("SHOW TABLES").fetchall()]
    macro = db.sql("SELECT macro_definition FROM duckdb_functions() WHERE function_name = 'model_predict'").fetchall()
    assert len(tables) == 4 and "aa" in str(macro) and "secret" not in str([tables, macro])


def test_a_batch_counts_once(tmp_path):
    model = sqlnb.fit(make_rows(x="pq", y="ab"), "y", db=tmp_path / "m.duckdb").update(
        make_rows(x="p", y="a"), batch="monday"
    )
    with pytest.raises(sqlnb.Error, match="already has the batch 'monday'"):
        sqlnb.load(tmp_path / "m.duckdb").update(make_rows(x="p", y="a"), batch="monday")
    assert model.rows == sqlnb.load(tmp_path / "m.duckdb").rows == 3


@pytest.mark.slow
def test_two_instances_of_one_stored_model_lose_no_update(tmp_path):
    one = sqlnb.fit(make_rows(x="pq", y="ab"), "y", db=tmp_path / "m.duckdb")
    other = sqlnb.load(tmp_path / "m.duckdb")
    one.update(make_rows(x="p", y="a"))
    assert other.update(make_rows(x="q", y="b")).rows == 4


TRAIN = make_rows(x="ppqq", z=[1.0, 2.0, 4.0, 8.0], y="aabb")


@pytest.mark.parametrize(
    "unknown_row",
    [
        {"x": "q", "z": 1.0, "y": "a"},
        {"x": "p", "z": 1.0, "y": "c"},
        {"x": "p", "z": 50.0, "y": "a"},
        {"x": None, "z": 1.0, "y": "a"},
    ],
)
def test_forgetting_what_was_not_learned_is_refused(unknown_row):
    model = sqlnb.fit(TRAIN, "y")
    with pytest.raises(sqlnb.Error, match="has not learned"):
        model.forget([unknown_row])
    assert_parameters_equal(model, sqlnb.fit(TRAIN, "y"))


def test_forgetting_everything_is_refused():
    with pytest.raises(sqlnb.Error, match="Drop the model"):
        sqlnb.fit(TRAIN, "y").forget(TRAIN)


@pytest.mark.parametrize("outlier", [1e9, 1e15, -1e40])
def test_forgetting_an_outlier_with_precision_loss_is_refused(outlier):
    train = [{"z": row["size"], "y": row["y"]} for row in generate_mixed_rows(100)]
    model = sqlnb.fit([*train, {"z": outlier, "y": "a"}], "y")
    with pytest.raises(sqlnb.Error, match="'z'.*Refit"):
        model.forget([{"z": outlier, "y": "a"}])


@pytest.mark.parametrize("constant", [0.0, 0.1, 1234.5])
def test_column_made_constant_has_no_rounding_error(constant):
    removed = make_rows(z=[constant + 0.3, constant - 7.7, constant + 1.1], y="abb")
    model = sqlnb.fit(make_rows(z=[constant] * 7, y="aaaabbb") + removed, "y").forget(removed)
    assert predict_probabilities(model, [{"z": constant + 1}]) == pytest.approx([4 / 7, 3 / 7])


def test_precision_is_kept_at_a_large_offset():
    train = [{"z": 1e9 + row["size"] / 100, "y": row["y"]} for row in generate_mixed_rows(90, missing=0)]
    assert_parameters_equal(
        sqlnb.fit(train[:60], "y").update(train[60:], forget=train[:20]), sqlnb.fit(train[20:], "y")
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [({"alpha": 2}, "alpha"), ({"features": "x"}, "feature 'z'"), ({"kinds": {"z": "binned"}}, "feature 'z'")],
)
def test_models_that_differ_do_not_merge(options, named):
    model = sqlnb.fit(TRAIN, "y")
    with pytest.raises(sqlnb.Error, match=named):
        model.merge(sqlnb.fit(TRAIN, "y", **options))
    assert model.rows == 4


def test_rows_are_not_merged_in_twice():
    model, other = sqlnb.fit(TRAIN, "y"), sqlnb.fit(TRAIN[:3], "y")
    for shares_rows in (model.merge(other).save(None), other):
        with pytest.raises(sqlnb.Error, match="count them twice"):
            model.merge(shares_rows)
    with pytest.raises(sqlnb.Error, match="give none beside it"):
        sqlnb.fit(TRAIN, "y", tune=model, alpha=2)


def test_a_new_class_need_not_fit_the_old_decimal(db):
    model = sqlnb.fit(db.sql("FROM (VALUES ('a', 1.5), ('b', 2.5)) AS v (x, y)"), "y").update(
        make_rows(x="z", y=[101.25])
    )
    assert model.predict(make_rows(x="z"), keep=[]).fetchall()[0][0] == 101.25


def test_new_rows_are_read_as_the_old_were():
    model = sqlnb.fit(make_rows(x=["Yes", "No"], y=[1, 2]), "y").update(make_rows(x=[True], y=["1"]))
    assert_parameters_equal(model, sqlnb.fit(make_rows(x=["Yes", "No", "Yes"], y=[1, 2, 1]), "y"))
    with pytest.raises(sqlnb.Error, match="whole numbers"):
        model.update(make_rows(x=["No"], y=[1.5]))


def test_a_new_class_needs_a_given_prior():
    with pytest.raises(sqlnb.Error, match="no share for 'c'"):
        sqlnb.fit(TRAIN, "y", priors={"a": 0.5, "b": 0.5}).update(make_rows(x="p", z=[1.0], y="c"))


@pytest.mark.parametrize("weight", mark_slow_except([None, "w"], "w"))
def test_cross_validation_equals_separate_fits(weight):
    train = [row | {"part": f"p{row['id'] % 3}"} for row in generate_mixed_rows(90)]
    options = {"features": list(KINDS), "kinds": KINDS, "weight": weight}
    report = sqlnb.cross_validate(train, "y", folds="part", **options)
    separate = [
        sqlnb.fit([r for r in train if r["part"] != part], "y", **options).evaluate(
            [r for r in train if r["part"] == part]
        )
        for part in ("p0", "p1", "p2")
    ]
    assert report.confusion == [[sum(s.confusion[i][j] for s in separate) for j in range(3)] for i in range(3)]
    assert report.log_loss == pytest.approx(sum(s.log_loss * s.rows for s in separate) / report.rows, rel=1e-9)


@pytest.mark.slow
def test_folds_are_stratified_and_do_not_depend_on_row_order(warehouse):
    # With a constant feature, the loss is the priors' own only if every fold has the same shares.
    warehouse.create("flat", make_rows(x="p" * 25, y="a" * 20 + "b" * 5))
    report = sqlnb.cross_validate("flat", "y", **warehouse.options)
    assert (report.rows, report.log_loss) == (25, pytest.approx(-0.8 * math.log(0.8) - 0.2 * math.log(0.2)))
    warehouse.create("one", generate_mixed_rows(40))
    warehouse.create("other", generate_mixed_rows(40)[::-1])
    one, other = (
        sqlnb.cross_validate(t, "y", folds=2, features=["size", "colour"], **warehouse.options)
        for t in ("one", "other")
    )
    assert one.log_loss == pytest.approx(other.log_loss)


@pytest.mark.parametrize(
    ("folds", "message"), [(1, "from 2"), (5, "no more than the rows"), ("part", "every row"), ("prt", "'part'")]
)
def test_bad_folds(folds, message):
    with pytest.raises(sqlnb.Error, match=message):
        sqlnb.cross_validate(make_rows(x="ppqq", part=[1, 2, 1, None], y="aabb"), "y", folds=folds)


@pytest.mark.slow
def test_a_large_update_and_its_reversal(db, monkeypatch):
    """Such a table is counted around estimates of its means."""
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.large_table_row_count", 100)
    select = "SELECT i % 3 AS y, 'v' || i % 7 AS k, i % 2 * sin(i) AS x, {} + cos(i) AS z FROM range({}) r(i)"
    db.execute(f"CREATE TABLE old AS {select.format(5, 90)}; CREATE TABLE new AS {select.format(50, 400)}")
    model, both = sqlnb.fit("old", "y", db=db), sqlnb.fit(db.sql("FROM old UNION ALL FROM new"), "y")
    before = model.gaussians().fetchall()
    assert model.update("new").likelihoods().fetchall() == both.likelihoods().fetchall()
    assert model.gaussians().fetchall() == list(map(pytest.approx, both.gaussians().fetchall()))
    assert model.forget("new").gaussians().fetchall() == list(map(pytest.approx, before))
