"""Average precision and thresholds match scikit-learn, and a threshold selects the rows that its table counted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import sqlnb
from tests.support.engines import SELECTED_ENGINES, SLOW_ENGINES
from tests.support.examples import generate_mixed_rows, make_rows
from tests.support.marks import mark_slow_except

approx = pytest.approx
slow_engines_are_exhaustive = pytest.mark.parametrize(
    "warehouse",
    [pytest.param(name, marks=[pytest.mark.exhaustive] * (name in SLOW_ENGINES)) for name in SELECTED_ENGINES],
    indirect=True,
)
TRAIN, TEST = (pd.DataFrame(generate_mixed_rows(300, seed, "ab")) for seed in (0, 1))
# With add-one smoothing and equal priors, P(yes) is 5/6 for p, 1/2 for q and 1/6 for r.
TIED = make_rows(x="ppppqq" + "qqrrrr", y=["yes"] * 6 + ["no"] * 6)


@pytest.fixture(scope="module")
def tied_evaluation():
    return sqlnb.fit(TIED, "y").evaluate(TIED + make_rows(x="pr", y=["no", "yes"]))


def test_the_table_by_hand(tied_evaluation):
    table = pickle.loads(pickle.dumps(tied_evaluation)).get_thresholds("yes")
    assert table.columns == ["threshold", "rows", "precision", "recall", "lift", "cumulative_gain", "share"]
    assert table.fetchall() == [
        approx((0.7, 5, 4 / 5, 4 / 7, 8 / 5, 4 / 7, 5 / 14)),
        approx((0.3, 9, 6 / 9, 6 / 7, 12 / 9, 6 / 7, 9 / 14)),
        approx((0.1, 14, 1 / 2, 1, 1, 1, 1)),
    ]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ({"precision": 0.8}, 0.7),
        ({"precision": 0.6}, 0.3),
        ({"recall": 6 / 7}, 0.3),
        ({"recall": 1}, 0.1),
        ({"budget": 9}, 0.3),
        ({"budget": 8}, 0.7),
        ({"costs": {"yes": 2}}, 0.3),  # 7, 5 and 7 in total
        ({"costs": {("no", "yes"): 10}}, 0.9),  # selecting nothing costs 7, and the next threshold 13
        ({"costs": {("yes", "yes"): -9}}, 0.1),
    ],
    ids=str,
)
def test_each_goal_by_hand(tied_evaluation, goal, expected):
    assert tied_evaluation.choose_threshold("yes", **goal) == expected


@pytest.mark.parametrize(
    ("positive", "goal", "message"),
    [
        ("yes", {}, "exactly one of precision, recall, budget, costs, not none"),
        ("yes", {"recall": 0.5, "budget": 3}, "not recall and budget"),
        ("yes", {"precision": 80}, "precision must be a finite number"),
        ("yes", {"precision": 0.9}, "the highest precision is 0.8"),
        ("yes", {"budget": 4}, "the highest threshold selects 5"),
        ("maybe", {"budget": 4}, "class 'maybe'"),
    ],
)
def test_errors_name_the_cause(tied_evaluation, positive, goal, message):
    with pytest.raises(sqlnb.Error, match=message):
        tied_evaluation.choose_threshold(positive, **goal)


def test_rows_of_one_class_have_no_thresholds():
    evaluation = sqlnb.fit(TIED, "y").evaluate(make_rows(x="pr", y=["yes", "yes"]))
    assert evaluation.average_precision == {"no": 0, "yes": 1}
    with pytest.raises(sqlnb.DataError, match="of it and of another class"):
        evaluation.get_thresholds("yes")


def assert_matches_scikit_learn(evaluation, scored, positive):
    arguments = scored["y"] == positive, scored[f"p_{positive}"].round(12)
    expected = metrics.average_precision_score(*arguments, sample_weight=scored["w"])
    assert evaluation.average_precision[positive] == approx(expected)
    precision, recall, _ = metrics.precision_recall_curve(*arguments, sample_weight=scored["w"])
    table = evaluation.get_thresholds(positive).df()
    assert table[["precision", "recall"]].to_numpy() == approx(np.array([precision, recall]).T[-2::-1])
    assert list(table["rows"]) == approx([scored["w"][arguments[1] > t].sum() for t in table["threshold"]])


@slow_engines_are_exhaustive
def test_weighted_rows_and_their_parts_match_scikit_learn(warehouse):
    rows = [row | {"part": row["id"] % 2} for row in generate_mixed_rows(150, 0, "ab")]
    options = {"features": ["colour", "code"], "kinds": {"code": "categorical"}, "weight": "w"}
    warehouse.create("train", rows)
    model = sqlnb.fit("train", "y", **options, **warehouse.options)
    evaluation = model.evaluate("train", by="part")
    scored = sqlnb.fit(rows, "y", **options).predict(rows, probabilities=True).df()
    assert_matches_scikit_learn(evaluation, scored, "a")
    assert_matches_scikit_learn(evaluation.by[1], scored[scored["part"] == 1], "b")
    threshold, row_count, *_ = evaluation.get_thresholds("a").fetchall()[5]
    predictions = model.predict("train", keep="w", threshold={"a": threshold}).fetchall()
    assert sum(weight for weight, prediction, _ in predictions if prediction == "a") == approx(row_count)


def test_cross_validation_matches_scikit_learn():
    frame = pd.DataFrame(generate_mixed_rows(200)).assign(fold=lambda frame: frame["id"] % 2, w=1)
    options = {"features": ["colour", "size"]}
    scored = pd.concat(
        sqlnb.fit(frame.drop(part.index), "y", **options).predict(part, probabilities=True).df()
        for _, part in frame.groupby("fold")
    )
    evaluation = sqlnb.cross_validate(frame, "y", folds="fold", **options)
    assert_matches_scikit_learn(evaluation, scored, "c")
    with pytest.raises(sqlnb.OptionError, match="two classes, and there are 3"):
        evaluation.choose_threshold("c", costs={"c": 2})


@pytest.mark.parametrize("positive", "ab")
@pytest.mark.parametrize("limit", mark_slow_except([None, "metrics.MAX_EXACT", "outcomes.MAX_LEVELS"], None))
def test_a_threshold_selects_the_counted_rows_even_where_probabilities_saturate(positive, limit, monkeypatch):
    train, test = (frame.assign(size=frame["size"] + 5 * (frame["y"] == "b")) for frame in (TRAIN, TEST))
    model = sqlnb.fit(train, "y", features=["size", "colour"])
    if limit:
        monkeypatch.setattr(f"sqlnb.analysis.{limit}", 0)
    rows = model.evaluate(test).get_thresholds(positive).fetchall()
    for threshold, row_count, precision, *_ in (rows[0], rows[len(rows) // 2], rows[-1]):
        selected = model.predict(test, keep="y", threshold={positive: threshold}).df().query("prediction == @positive")
        assert (len(selected), (selected["y"] == positive).mean()) == (row_count, approx(precision))
