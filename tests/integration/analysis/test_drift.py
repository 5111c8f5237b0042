"""Drift: its figures, its stability on fresh rows, the warning, and the same answer by every route."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest

import sqlnb
from tests.integration.analysis.test_thresholds import slow_engines_are_exhaustive
from tests.support.examples import MIXED_KINDS, SPECIAL_STRINGS, TEXT_KINDS, generate_mixed_rows, make_rows

approx = pytest.approx


def compute_psi(expected, actual):
    return sum((p - q) * math.log(p / q) for p, q in zip(actual, expected, strict=True))


def measure_by_feature(model, source):
    return model.measure_drift(source).df().set_index("feature")


def assert_rows_equal(actual, expected):
    assert [tuple(row) for row in actual] == [approx(row, abs=1e-7) for row in expected]


def generate_skewed_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "days": rng.exponential(30, row_count),
            "centred": rng.normal(size=row_count),
            "income": rng.lognormal(10, 2, row_count),
            "returns": rng.standard_t(2, row_count),
            "refund": (rng.random(row_count) < 0.02) * rng.lognormal(3, 1, row_count),
            "calls": rng.negative_binomial(1, 0.2, row_count),
            "age": rng.integers(18, 70, row_count),
            "zip": [f"z{code}" for code in rng.zipf(1.2, row_count)],
            "plan": rng.choice(["free", "paid", "team"], row_count, p=[0.7, 0.2, 0.1]),
            "note": [" ".join(f"w{word}" for word in rng.zipf(1.3, 8)) for _ in range(row_count)],
            "y": rng.integers(0, 2, row_count),
        }
    )


@pytest.fixture(scope="module")
def skewed_model():
    kinds = {"calls": "poisson", "age": "binned", "zip": "categorical", "note": "multinomial"}
    return sqlnb.fit(generate_skewed_rows(2000, 0), "y", kinds=kinds)


def test_categories_have_the_textbook_index():
    def create_frame(**counts):
        return pd.DataFrame({"x": [None if x == "null" else x for x, n in counts.items() for _ in range(n)], "y": 0})

    model = sqlnb.fit(create_frame(red=500, blue=400, null=100), "y")
    result = model.measure_drift(create_frame(RED=100, blue=600, null=300).drop(columns="y"))
    assert result.columns == [
        *("feature", "psi", "null_rate", "training_null_rate", "unseen_rate", "training_unseen_rate", "largest_shift")
    ]
    psi = compute_psi([0.5, 0.4, 0.1], [0.1, 0.6, 0.3])
    assert result.fetchall() == [approx(("x", psi, 0.3, 0.1, 0, 0, "'red' fell from 50% to 10%"))]


def test_a_number_has_the_divergence_of_two_normal_distributions():
    train = pd.DataFrame({"x": [8.0, 12.0] * 2000, "y": [0, 0, 1, 1] * 1000})
    [row] = sqlnb.fit(train, "y").measure_drift(train + 3).fetchall()
    assert (row[1], row[-1]) == (approx((3 / 2) ** 2), "mean rose from 10 to 13")


def test_as_many_unseen_values_are_expected_as_training_saw_once():
    train = make_rows(x=[f"old{n}" for n in range(100)] + ["common"] * 300, y=[0, 1] * 200)
    model = sqlnb.fit(train, "y", kinds={"x": "categorical"})
    [(_, psi, _, _, *rates, _)] = model.measure_drift([{"x": row["x"].replace("old", "new")} for row in train])
    assert (psi, *rates) == approx((0, 0.25, 0.25))
    assert model.measure_drift(train).fetchall()[0][1] == approx(0)


@pytest.mark.parametrize("row_count", [1, 8, 60, 2000])
def test_a_fresh_sample_is_stable_and_raises_no_warning(skewed_model, row_count):
    rows = generate_skewed_rows(row_count, row_count)
    assert measure_by_feature(skewed_model, rows)["psi"].max() < 0.1
    with warnings.catch_warnings(action="error"):
        skewed_model.predict(rows)


@pytest.mark.parametrize("factor", [24, 1 / 24])
def test_a_change_of_unit_is_drift(skewed_model, factor):
    rows, names = generate_skewed_rows(1000, 1), ["days", "centred", "income", "calls", "age"]
    psi = measure_by_feature(skewed_model, rows.assign(**{name: rows[name] * factor for name in names}))["psi"]
    assert set(psi.index[: len(names)]) == set(psi.index[psi > 0.25]) == set(names)


def test_changes_of_shares_nulls_and_vocabulary_are_drift(skewed_model):
    rows = generate_skewed_rows(1000, 1)
    rows = rows.assign(
        plan=rows["plan"].replace({"free": "paid", "paid": "free"}),
        days=rows["days"].where(rows.index >= 200),
        zip="0" + rows["zip"],
        note=rows["note"].str.replace("w1", "v1"),
    )
    shifts = measure_by_feature(skewed_model, rows).query("psi > 0.25")["largest_shift"]
    assert set(shifts.index) == {"plan", "days", "zip", "note"}
    assert shifts["days"] == "NULL rate rose from 0% to 20%"
    assert shifts["note"].startswith("unseen values rose")


def test_the_warning_catches_a_change_of_unit_in_a_few_rows(skewed_model):
    rows = generate_skewed_rows(12, 1).assign(days=720.0)
    with pytest.warns(sqlnb.DataWarning, match=r"training: in 'days', mean rose from \d\d to 720\.$"):
        skewed_model.predict(rows)


@pytest.mark.slow
@pytest.mark.engines("duckdb", "sqlite", "postgres")
def test_a_constant_an_empty_column_and_extreme_numbers(warehouse):
    train = make_rows(constant=[5.0] * 40, empty=[None] * 40, x=[1.0, 2.0] * 20, y="ab" * 20)
    model = sqlnb.fit(train, "y", kinds=dict.fromkeys(["constant", "empty", "x"], "gaussian")).save(**warehouse.options)
    assert list(measure_by_feature(model, train)["psi"]) == approx([0, 0, 0])
    new = make_rows(constant=[6.0] * 40, empty=[1.0] * 40, x=[1e300, -1e300, 1e-300, None] * 10)
    assert measure_by_feature(model, new)["psi"].min() > 0.25


def test_a_sample_that_misses_a_few_outliers_is_stable():
    values = np.random.default_rng(0).normal(50, 5, 2100)
    values[:6] = 9999
    model = sqlnb.fit(pd.DataFrame({"x": values[:2000], "y": [0, 1] * 1000}), "y")
    assert model.measure_drift(pd.DataFrame({"x": values[2000:]})).fetchall()[0][1] < 0.1


def test_a_source_without_rows_has_no_index(skewed_model):
    result = measure_by_feature(skewed_model, generate_skewed_rows(1, 0).head(0))
    assert result["psi"].isna().all() and set(result["largest_shift"]) == {"the source has no rows"}


def test_weights_may_count_repeats_or_correct_an_imbalance():
    labels = pd.Series([0] * 900 + [1] * 100)
    frame = pd.DataFrame({"k": labels.map({0: "p", 1: "q"}), "x": labels * 5 + labels.index % 3, "y": labels})
    frame = frame.assign(calls=frame["x"], w=1 + 8 * labels)
    model = sqlnb.fit(frame, "y", weight="w", kinds={"x": "gaussian", "calls": "poisson"})
    for rows in (frame, frame.drop(columns="w"), frame.loc[frame.index.repeat(frame["w"])].drop(columns="w")):
        assert list(measure_by_feature(model, rows)["psi"]) == approx([0, 0, 0], abs=1e-9)


def test_segments_and_dates_are_measured_but_their_shares_raise_no_warning():
    frame = pd.DataFrame({"tenant": ["a", "b"] * 200, "day": pd.date_range("2026-01-01", periods=400)})
    frame = frame.assign(x=(frame["tenant"] == "b") * 50.0 + frame.index % 7, y=frame.index % 3 == 0)
    model = sqlnb.fit(frame, "y", by="tenant", features=["x", "day"])
    assert measure_by_feature(model, frame)["psi"].max() == approx(0)
    subset = frame.query("tenant == 'b' and day.dt.month == 1")
    drifted = measure_by_feature(model, subset).query("psi > 0.25")["largest_shift"]
    assert (set(drifted.index), drifted["tenant"]) == ({"tenant", "x", "day (month)"}, "'b' rose from 50% to 100%")
    with warnings.catch_warnings(action="error"):
        model.predict(subset)
    with pytest.warns(sqlnb.DataWarning, match="'x' is 100% missing"):
        model.predict(subset.assign(x=np.nan))


@pytest.mark.slow
def test_a_tuned_model_has_a_row_per_column():
    train, rows = (pd.DataFrame(generate_mixed_rows(400, seed)) for seed in (0, 1))
    model = sqlnb.fit(train, "y", features=["colour", "size", "far"], tune=True, max_interactions=1)
    psi = measure_by_feature(model, rows.assign(size=rows["size"] * 24))["psi"]
    assert sorted(psi.index) == sorted(model.kinds) and psi["size"] > 0.25 and psi.drop("size").max() < 0.1


def test_the_query_and_the_stored_macro_read_a_view_once(db):
    db.from_df(pd.DataFrame(generate_mixed_rows(100))).create("train")
    kinds = MIXED_KINDS | TEXT_KINDS | {"visits": "gaussian", "clicks": "gaussian", "views": "gaussian"}
    model = sqlnb.fit("train", "y", db=db, features=list(kinds), kinds=kinds)
    db.execute("CREATE SEQUENCE reads; CREATE VIEW leads AS FROM train WHERE nextval('reads') > 0")
    expected = model.measure_drift("train").fetchall()
    for select in (model.measure_drift("leads").sql, "FROM model_drift('leads')"):
        [(read_count,)] = db.execute("SELECT nextval('reads')").fetchall()
        assert_rows_equal(db.execute(select).fetchall(), expected)
        assert db.execute("SELECT currval('reads')").fetchall() == [(read_count + 100,)]


@slow_engines_are_exhaustive
def test_live_use_and_the_export_match_duckdb(warehouse):
    limited = {"title": sqlnb.Bernoulli(max_vocabulary=10)}
    kinds = {name: MIXED_KINDS[name] for name in ("colour", "size", "visits", "skewed")}
    kinds |= {"rate": "categorical"} | ({} if warehouse.dialect == "sqlite" else limited)
    train, rows = ([row | {"rate": row["id"] % 3 / 10} for row in generate_mixed_rows(120, seed)] for seed in (0, 1))
    train = [row | {"colour": SPECIAL_STRINGS[-1]} if row["id"] % 2 else row for row in train]
    rows = [row | {"size": row["size"] and row["size"] * 24, "rate": 0.1} for row in rows]
    rows = [{name: row[name] for name in kinds} for row in rows]
    warehouse.create("leads", rows)
    model = sqlnb.fit(train, "y", features=list(kinds), kinds=kinds, weight="w")
    expected = model.measure_drift(rows).fetchall()
    assert {feature for feature, psi, *_ in expected if psi > 0.25} == {"colour", "size", "rate"}
    exported = warehouse.run(model.drift_sql("leads", dialect=warehouse.dialect))
    assert_rows_equal([row.values() for row in exported], expected)
    live = model.save(**warehouse.options)
    assert_rows_equal(live.measure_drift("leads").fetchall(), expected)
    with pytest.warns(sqlnb.DataWarning, match="in 'size', "):
        live.predict("leads")


@pytest.mark.slow
def test_an_export_over_the_size_limit_names_a_remedy():
    model = sqlnb.fit(make_rows(x=["p" * 200_000, "q" * 200_000], y="ab"), "y", kinds={"x": "categorical"})
    with pytest.raises(sqlnb.OptionError, match="limit of 262,144 bytes. Save the model in that database"):
        model.drift_sql("leads", dialect="clickhouse")


def test_a_column_that_is_imputed_with_its_mean(db):
    db.execute("CREATE TABLE t AS SELECT i % 2 AS y, i % 73 AS tenure FROM range(1000) r(i)")
    [(_, psi, *_)] = sqlnb.fit("t", "y", db=db).measure_drift([{"tenure": 36}] * 50).fetchall()
    assert psi > 0.25
