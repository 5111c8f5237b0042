"""The edge cases of the mathematics, and properties that hold for any table."""

import math
import random
from statistics import variance

import duckdb
import pandas as pd
import pytest

import sqlnb
from tests.support.examples import (
    MIXED_KINDS,
    TEXT_KINDS,
    WEATHER,
    generate_mixed_rows,
    make_rows,
    parse_table,
    predict_probabilities,
)
from tests.support.marks import (
    every_lookup_method,
    mark_slow_except,
)

EVERY_KIND = {"features": [*MIXED_KINDS, *TEXT_KINDS], "kinds": MIXED_KINDS | TEXT_KINDS}
approx = pytest.approx


def test_priors():
    row = [{"x": "unseen"}]
    train = make_rows(x="ppq", y="aab")
    assert predict_probabilities(sqlnb.fit(train, "y"), row) == approx([2 / 3, 1 / 3])
    assert predict_probabilities(sqlnb.fit(train, "y", priors="uniform"), row) == approx([0.5, 0.5])
    assert predict_probabilities(sqlnb.fit(train, "y", priors={"a": 0, "b": 1}), row) == [0, 1]


@pytest.mark.parametrize("large_table_row_count", [0, 10**9])
def test_a_missing_number_is_skipped_and_the_row_stays(large_table_row_count, layout, monkeypatch):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.large_table_row_count", large_table_row_count)
    missing_values = [None, math.nan, math.inf, -math.inf]
    model = sqlnb.fit(pd.DataFrame({"x": [1, 3, *missing_values, 5, 9], "y": list("aaaaaabb")}), "y")
    assert model.gaussians().fetchall() == [("x", "a", 2, 2, 2), ("x", "b", 2, 7, 8)]
    assert predict_probabilities(model, pd.DataFrame({"x": missing_values})) == approx([0.75, 0.25] * 4)


def test_a_category_is_smoothed_over_the_rows_that_have_one():
    model = sqlnb.fit(make_rows(x=["p", None, "q", "q"], y="aabb"), "y")
    assert [row[-1] for row in model.likelihoods()] == approx([2 / 3, 1 / 4, 1 / 3, 3 / 4])


def test_unlabelled_rows_are_excluded_and_counted():
    model = sqlnb.fit(make_rows(x="pqrst", y=["a", "b", None, "", "  "]), "y")
    assert (model.classes, {row[1] for row in model.likelihoods()}) == (["a", "b"], {"p", "q"})
    assert "3 more had no label" in str(model)


@pytest.mark.parametrize(
    "trained", [[1, 1, 2], [1.0, 1.0, 2.0], ["1", "1", "2"], ["1.0", "1.0", "2.0"], ["01", "01", "02"]]
)
@every_lookup_method
def test_a_number_is_one_category_however_it_is_typed(db, trained, layout):
    model = sqlnb.fit(make_rows(x=trained, y="aab"), "y", kinds={"x": "categorical"}, db=db)
    for value in (1, 1.0):
        assert predict_probabilities(model, [{"x": value}]) == approx([9 / 11, 2 / 11]), value
        db.execute(f"CREATE OR REPLACE TABLE new AS SELECT {value} AS x")
        assert db.sql("SELECT confidence FROM model_predict('new')").fetchall() == [(approx(9 / 11),)], value


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ((True, False), "Yes"),
        ((True, False), "true"),
        ((True, False), 1),
        (("Yes", "No"), True),
        ((1, 0), True),
        ((1, 0), "1"),
    ],
)
def test_booleans_match_their_string_and_integer_forms(db, trained, scored):
    model = sqlnb.fit(make_rows(x=[trained[0], *trained], y="aab"), "y", db=db)
    assert predict_probabilities(model, [{"x": scored}]) == approx([9 / 11, 2 / 11])
    db.execute(f"CREATE TABLE new AS SELECT {scored!r} AS x")
    assert db.sql("SELECT confidence FROM model_predict('new')").fetchall() == [(approx(9 / 11),)]


@pytest.mark.parametrize(
    ("trained", "scored", "message"),
    [
        (["p", "q"], 1, "cannot match"),
        (["p", "q"], True, "cannot match"),
        ([1.5, 2.5], "big", "must hold numbers, but has 'big'"),
        ([True, False], "maybe", "true and false"),
        ([1.5, 2.5], ["a"], "cannot match"),
    ],
)
def test_a_type_that_cannot_match_is_an_error(trained, scored, message):
    model = sqlnb.fit(make_rows(x=trained, y="ab"), "y")
    with pytest.raises(sqlnb.Error, match=message):
        model.predict([{"x": scored}])
    assert predict_probabilities(model, pd.DataFrame({"x": [None]})) == [0.5, 0.5]


def test_large_integers_stay_distinct():
    model = sqlnb.fit(make_rows(x=[2**60, 2**60 + 1], y="ab"), "y", kinds={"x": "categorical"})
    assert model.predict(make_rows(x=[str(2**60 + 1), str(2**60)]), keep=[]).df()["prediction"].tolist() == ["b", "a"]


@pytest.mark.parametrize("large_table_row_count", [0, 10**9])
def test_variance_is_accurate_at_any_offset(large_table_row_count, monkeypatch):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.large_table_row_count", large_table_row_count)
    rng = random.Random(0)
    near, far = [rng.gauss(0, 0.01) for _ in range(500)], [1e9 + rng.gauss(0, 0.01) for _ in range(500)]
    model = sqlnb.fit(
        make_rows(x=near + far, huge=[rng.gauss(0, 1e30) for _ in range(1000)], y="a" * 500 + "b" * 500), "y"
    )
    assert [row[-1] for row in model.gaussians()][:2] == approx([variance(near), variance(far)], rel=1e-11, abs=0)


def test_variance_of_classes_with_few_values():
    values = [1, 3, 8, 9.9, 9.9, 9.9]
    train, overall = make_rows(x=[*values, None], y="aabcccd"), variance(values)
    parameters = [row[3:] for row in sqlnb.fit(train, "y").gaussians()]
    assert parameters == [(2, 2), (8, approx(overall)), (9.9, approx(overall / 100)), approx((6.95, overall))]
    smoothed = [row[4] for row in sqlnb.fit(train, "y", var_smoothing=0.5).gaussians()]
    assert smoothed == approx([2 + overall / 2, 1.5 * overall, overall / 2, 1.5 * overall])


@every_lookup_method
def test_constant_and_empty_columns_change_nothing(layout):
    extras = {"one": 0.1, "word": "same", "none": None, "nothing": None}
    kinds = {"none": "gaussian", "nothing": "categorical"}
    model = sqlnb.fit([row | extras for row in WEATHER], "Play", kinds=kinds)
    new = [row | {"one": 50.0, "word": "same", "none": 1.0, "nothing": "x"} for row in WEATHER[:4]]
    assert predict_probabilities(model, new) == approx(predict_probabilities(sqlnb.fit(WEATHER, "Play"), WEATHER[:4]))


@pytest.mark.parametrize("kind", ["categorical", "multinomial", "bernoulli"])
@every_lookup_method
def test_without_smoothing_a_zero_count_rules_a_class_out(kind, layout):
    model = sqlnb.fit(
        make_rows(u=["pp", "pp", "qq"], v=["pp", "pp", "qq"], y="aab"), "y", alpha=0, kinds=dict.fromkeys("uv", kind)
    )
    assert predict_probabilities(model, make_rows(u=["qq", "pp"], v=["qq", "qq"])) == [
        0,
        1,
        approx(2 / 3),
        approx(1 / 3),
    ]


def test_outlier_is_assigned_to_the_class_with_the_largest_variance(layout):
    model = sqlnb.fit(make_rows(x=[1e-5, 2e-5, -3e-5, 5e-5], y="aabb"), "y")
    assert predict_probabilities(model, make_rows(x=[1e10, -1e200, 1.7e308])) == [0, 1] * 3


@pytest.mark.parametrize("x", [[1.5, 2.5, 1.5, 2.5], [0.1, 0.7, None, None]], ids=["equal", "borrowed"])
def test_outlier_with_equal_likelihoods_does_not_mask_other_features(x, layout):
    model = sqlnb.fit(make_rows(x=x, plan=["free", "free", "paid", "paid"], y="aabb"), "y")
    assert predict_probabilities(model, make_rows(x=[1e7, 999_999_999, -1e200], plan=["paid"] * 3)) == approx(
        [1 / 4, 3 / 4] * 3, abs=1e-7
    )


@pytest.mark.parametrize(
    "x",
    [[0.0] * 4 + [-1.5, 1.5] * 2, [0.5, 1.5, 5.5, 6.5] + [None] * 4],
    ids=["equal", "borrowed"],
)
def test_outlier_that_ties_two_classes_does_not_mask_other_features(x, layout):
    # With three numbers, their terms may be multiplied out.
    others = {"u": [0.5, 1.5] * 4, "v": [2.5, 4.5] * 4, "plan": ["free"] * 6 + ["paid"] * 2}
    model = sqlnb.fit(make_rows(x=x, **others, y="aabbccdd"), "y")
    scored = [{"x": outlier, "u": 1.0, "v": 3.0, "plan": "paid"} for outlier in [999_999_999, -1e200]]
    assert predict_probabilities(model, scored) == approx([0, 0, 1 / 4, 3 / 4] * 2, abs=1e-6)


def test_numbers_too_large_to_square_are_refused():
    with pytest.raises(sqlnb.Error, match="'x' has numbers too large"):
        sqlnb.fit(make_rows(x=[1e200, -1e200, 3.0], y="aab"), "y")


@pytest.mark.slow
def test_a_tie_goes_to_the_class_that_sorts_first(layout):
    mirrored = [0.1, 0.2, 0.7, -0.7, -0.1, -0.2]
    for first, second in [(9, 10), ("B", "a"), (False, True)]:
        for y in ([first] * 3 + [second] * 3, [second] * 3 + [first] * 3):
            model = sqlnb.fit(make_rows(x=mirrored, y=y), "y")
            assert model.predict([{"x": 0.0}], keep=[]).fetchall() == [(first, approx(0.5))]


def test_one_class(layout):
    model = sqlnb.fit(make_rows(x=[1.5, 2.5], y="aa"), "y")
    assert model.predict([{"x": 9}], keep=[], reasons=1, top=3).fetchall() == [("a", 1, None)]


@pytest.mark.slow
def test_integer_weight_equals_repeated_rows():
    train = [row | {"w": row["id"] % 4} for row in generate_mixed_rows(80)]
    copies = sqlnb.fit([row for row in train for _ in range(row["w"])], "y", **EVERY_KIND)
    assert predict_probabilities(sqlnb.fit(train, "y", weight="w", **EVERY_KIND), train) == approx(
        predict_probabilities(copies, train)
    )


@pytest.mark.parametrize("weight", [1e-3, 0.3334, 0.5])
def test_small_weights_do_not_inflate_the_variance(weight):
    model = sqlnb.fit(make_rows(x=[1, 2, 3, 10, 20, 30], w=[weight] * 6, y="aaabbb"), "y", weight="w")
    assert [row[-1] for row in model.gaussians()] == approx([4 / 3, 400 / 3])


@pytest.mark.parametrize("bad", [-1, None, math.inf])
def test_a_bad_weight_is_an_error(bad):
    with pytest.raises(sqlnb.Error, match="'w' .* holds weights"):
        sqlnb.fit(make_rows(x="pq", w=[1, bad], y="ab"), "y", weight="w")


@pytest.mark.parametrize("kind", ["poisson", "multinomial", "complement"])
def test_a_negative_count_names_its_column(kind):
    with pytest.raises(sqlnb.Error, match="'x' .* cannot be negative, but has -2"):
        sqlnb.fit(make_rows(x=[1, -2], y="ab"), "y", kinds={"x": kind})
    with pytest.raises(sqlnb.Error, match="'x' .* cannot be negative"):
        sqlnb.fit(make_rows(x=[1, 2], y="ab"), "y", kinds={"x": kind}).predict([{"x": -1}])


@pytest.mark.slow
def test_bins_are_quantiles_and_survive_skew():
    def compute_edges(x):
        return (
            sqlnb.fit(make_rows(x=x, y="ab" * (len(x) // 2)), "y", kinds={"x": sqlnb.Binned(bins=5)}).kinds["x"].edges
        )

    assert compute_edges(range(1, 101)) == (20.5, 40.5, 60.5, 80.5)
    assert compute_edges([0] * 900 + list(range(1, 101))) == (0.5, 25.5, 50.5, 75.5)
    assert compute_edges([1] * 97 + [2, 3, 4]) == (1.5, 2.5, 3.5)
    model = sqlnb.fit(parse_table("x,y", "1,a; 2,a; 3,b"), "y", kinds={"x": sqlnb.Binned(edges=[2])})
    assert [row[1:4] for row in model.likelihoods()] == [
        ("<= 2", "a", 2),
        ("<= 2", "b", 0),
        ("> 2", "a", 0),
        ("> 2", "b", 1),
    ]


def test_vocabulary_limits():
    train = make_rows(body=["aa aa aa bb bb cc", "dd dd aa"], y="ab")
    for kind, kept in [(sqlnb.Multinomial(min_count=2), "aa bb dd"), (sqlnb.Multinomial(max_vocabulary=2), "aa bb")]:
        assert {row[1] for row in sqlnb.fit(train, "y", kinds={"body": kind}).likelihoods()} == set(kept.split())


@every_lookup_method
def test_an_empty_document_lacks_every_word_and_a_null_one_is_skipped(layout):
    model = sqlnb.fit(make_rows(body=["aa", "aa", "", None], y="aabb"), "y", kinds={"body": "bernoulli"})
    assert predict_probabilities(model, make_rows(body=["", None])) == approx([3 / 11, 8 / 11, 0.5, 0.5])


@pytest.mark.parametrize("seed", mark_slow_except(range(2), 0))
def test_order_and_units_do_not_matter(seed):
    rng, train, new = random.Random(seed), generate_mixed_rows(100, seed), generate_mixed_rows(20, seed + 10)
    order, scale = rng.sample(list(train[0]), len(train[0])), 10.0 ** rng.choice([-40, -3, 7, 40])

    def rescale_and_reorder(table_):
        rescaled = [row | {"size": row["size"] and (row["size"] - 5) * scale} for row in table_]
        return [{name: row[name] for name in order} for row in rescaled]

    features = rng.sample(EVERY_KIND["features"], len(EVERY_KIND["features"]))
    other = sqlnb.fit(
        rescale_and_reorder(rng.sample(train, len(train))), "y", features=features, kinds=EVERY_KIND["kinds"]
    )
    expected = predict_probabilities(sqlnb.fit(train, "y", **EVERY_KIND), new)
    assert predict_probabilities(other, rescale_and_reorder(new)) == approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", mark_slow_except(range(2), 0))
@every_lookup_method
def test_explanations_sum_to_the_score_and_reasons_follow_them(seed, layout):
    model, new = sqlnb.fit(generate_mixed_rows(100, seed), "y", **EVERY_KIND), generate_mixed_rows(15, seed + 10)
    scored = model.predict(new, keep=[], probabilities=True, reasons=2, top=2).df()
    for number, terms in model.explain(new).df().groupby("row"):
        row, joint = scored.iloc[number - 1], terms.groupby("class")["log_probability"].sum().map(math.exp)
        assert row.filter(like="p_").sum() == approx(1, abs=1e-12)
        assert list(row.filter(like="p_")) == approx(list(joint / joint.sum()), abs=1e-12)
        by_class = terms.dropna().pivot(index=["feature", "value"], columns="class", values="log_probability")
        margins = (by_class[row["prediction"]] - by_class[row["prediction_2"]]).nlargest(2)
        expected = [
            f"{name}{': ' if name in TEXT_KINDS else ' = '}{value}" for name, value in margins[margins > 0].index
        ]
        assert list(row[["reason_1", "reason_2"]].dropna()) == expected


@pytest.mark.parametrize("known", [[0, 1], [-1, 0, 1, 2], [9, 10, 11], [0, 1, 3], [0, 0.5, 1]])
@every_lookup_method
def test_numbers_as_categories_match_only_themselves(known, db, layout):
    """Value number i is seen i + 1 times in class b, and once in class a."""
    train = [{"x": x, "y": y} for i, x in enumerate(known) for y in "a" + "b" * (i + 1)]
    model = sqlnb.fit(train, "y", db=db, kinds={"x": "categorical"}, priors="uniform")
    k = len(known)
    in_b = {x: (i + 2) / (k * (k + 1) / 2 + k) for i, x in enumerate(known)}
    for type_ in ("DOUBLE", "DECIMAL(30, 1)", "HUGEINT"):
        probed_values = [
            x for x in [*known, known[0] - 1, known[-1] + 1, 0.2, 10**25] if type_ != "HUGEINT" or x == int(x)
        ]
        db.execute(
            f"CREATE OR REPLACE TABLE new AS SELECT unnest({[*map(str, probed_values), None]}::{type_}[]) AS x".replace(
                "None", "NULL"
            )
        )
        expected = [in_b[x] / (in_b[x] + 1 / k) if x in known else 0.5 for x in [*probed_values, None]]
        assert predict_probabilities(model, "new")[1::2] == approx(expected), type_


def test_large_poisson_rate_does_not_reduce_the_precision_of_other_classes(layout):
    train = [
        {"y": y, "a": x, "b": 2 * x, "c": 3 * x, "n": n} for y, n in [(0, 1e17), (1, 1), (2, 3)] for x in (0.5, 1.5)
    ]
    model = sqlnb.fit(train, "y", kinds={"n": "poisson"})
    odds = 3.5 * math.exp(-3.5) / (1.5 * math.exp(-1.5))  # the rates are (2 + 1) / 2 and (6 + 1) / 2
    assert predict_probabilities(model, [{"a": 1, "b": 2, "c": 3, "n": 1}]) == approx(
        [0, 1 / (1 + odds), odds / (1 + odds)]
    )


@pytest.mark.parametrize("in_file", [False, True])
@every_lookup_method
def test_many_classes_are_looked_up_alike_from_a_file_and_from_memory(in_file, tmp_path, layout):
    """Each of 30 values is seen once, in one of six classes."""
    with duckdb.connect(tmp_path / "t.duckdb" if in_file else ":memory:") as db:
        db.execute("CREATE TABLE t AS SELECT i % 6 AS y, 'v' || i AS x FROM range(30) r(i)")
        db.execute("CREATE TABLE new AS SELECT unnest(['v8', 'v90', NULL, 'v29']) AS x")
        scored = sqlnb.fit("t", "y", db=db, kinds={"x": "categorical"}).predict("new", keep=[], reasons=1).fetchall()
    unseen = (0, approx(1 / 6), None)
    assert scored == [(2, approx(2 / 7), "x = v8"), unseen, unseen, (5, approx(2 / 7), "x = v29")]
