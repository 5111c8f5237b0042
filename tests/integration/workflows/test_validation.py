"""Folds by group and by time, and metrics by value."""

import datetime
import json
import random

import pytest
from click.testing import CliRunner
from sklearn import metrics

import sqlnb
from sqlnb.cli import sqlnb as cli
from sqlnb.spec.limits import LIMITS
from tests.support.examples import PENGUINS
from tests.support.marks import except_spark

KINDS = {"plan": "categorical", "spend": "gaussian"}


def generate_snapshots(month_count=4, customer_count=30):
    """`town` identifies a customer, whose label is random and constant."""
    generator, rows = random.Random(1), []
    for customer in range(customer_count):
        label = generator.choice(["yes", "no"])
        for month in range(month_count):
            features = {"plan": generator.choice("abc"), "spend": generator.gauss(label == "yes", 2)}
            date = str(datetime.date(2020 + month // 12, month % 12 + 1, 1))
            rows.append({"customer": customer, "town": f"t{customer}", "month": date, **features, "label": label})
    return rows


def evaluate_on_next_month(rows, month):
    past = [row for row in rows if row["month"] < month]
    return sqlnb.fit(past, "label", features=list(KINDS)).evaluate([row for row in rows if row["month"] == month])


@pytest.mark.slow
@except_spark
def test_groups_keep_a_model_from_recognizing_a_customer(warehouse):
    warehouse.create("snapshots", generate_snapshots())
    options = {"features": ["town", "customer"], "priors": "uniform", **warehouse.options}
    # Every test row has an unseen town, so it gets the priors.
    assert sqlnb.cross_validate("snapshots", "label", groups="customer", **options).brier == pytest.approx(0.25)


@pytest.mark.slow
@except_spark
def test_each_period_is_scored_by_a_model_of_the_earlier_ones(warehouse):
    warehouse.create("snapshots", rows := generate_snapshots())
    result = sqlnb.cross_validate("snapshots", "label", time="month", features=list(KINDS), **warehouse.options)
    assert list(result.by) == ["2020-02-01", "2020-03-01", "2020-04-01"]
    expected = [evaluate_on_next_month(rows, month) for month in result.by]
    for name in ("log_loss", "roc_auc", "accuracy"):
        assert [getattr(p, name) for p in result.by.values()] == pytest.approx([getattr(p, name) for p in expected])
    assert (result.rows, result.log_loss) == (90, pytest.approx(sum(part.log_loss for part in expected) / 3))


@pytest.mark.slow
def test_periods_in_several_blocks_with_a_query_each(monkeypatch):
    monkeypatch.setattr(LIMITS, "fold_block_size", 2)
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", 0)
    rows = generate_snapshots(7)
    result = sqlnb.cross_validate(rows, "label", time="month", folds=6, features=list(KINDS))
    assert len(result.by) == 6
    for month, part in result.by.items():
        assert part.log_loss == pytest.approx(evaluate_on_next_month(rows, month).log_loss)


def test_periods_have_similar_sizes_and_the_time_is_no_feature():
    rows = [{"day": day, "plan": "a", "label": day % 2} for day in range(1, 13) for _ in range(2)]
    result = sqlnb.cross_validate(rows, "label", time="day", folds=2)
    assert {period: (part.rows, part.brier) for period, part in result.by.items()} == {
        "5 to 8": (8, pytest.approx(0.25)),
        "9 to 12": (8, pytest.approx(0.25)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("sample_size", [100_000, 300])
def test_tuning_by_group_rejects_a_column_that_identifies_the_group(sample_size, monkeypatch):
    monkeypatch.setattr("sqlnb.tuning.sample.MAX_ROWS", sample_size)
    rows, options = generate_snapshots(12, 60), {"features": ["spend", "town"], "tune": True}
    assert "town" in sqlnb.fit(rows, "label", **options).kinds
    assert list(sqlnb.fit(rows, "label", groups="customer", **options).kinds) == ["spend"]


@pytest.mark.slow
@pytest.mark.parametrize("time", [None, "month"])
def test_groups_reach_the_tuning_of_each_fold(time):
    options = {"features": ["spend", "town"], "tune": True, "folds": 2, "time": time}
    assert sqlnb.cross_validate(generate_snapshots(12, 60), "label", groups="customer", **options).roc_auc < 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "plan"}, "make 3 folds.*no more than the groups"),
        ({"groups": "label"}, "is the target or a feature"),
        ({"groups": ["customer"]}, "groups must be the name of a column"),
        ({"groups": "note"}, "'note' .* must have a value in every row"),
        ({"time": "town"}, "to be sorted by time, but has 't0'"),
        ({"time": "constant"}, "one period of 'constant'"),
        ({"time": "month", "folds": "plan"}, "pass only one"),
        ({"time": "month", "groups": "customer"}, "only to the folds of tune="),
    ],
)
def test_an_invalid_split_is_rejected(options, message):
    rows = [row | {"note": None, "constant": 1} for row in generate_snapshots(2)]
    with pytest.raises(sqlnb.Error, match=message):
        sqlnb.cross_validate(rows, "label", features=["spend"], **options)


def test_groups_without_tuning_are_rejected_by_fit():
    with pytest.raises(sqlnb.OptionError, match="only to the folds of tune="):
        sqlnb.fit(generate_snapshots(), "label", groups="customer")


def test_metrics_by_value_match_scikit_learn(layout):
    rows = [row | {"region": [2, 10, None][row["customer"] % 3]} for row in generate_snapshots()]
    model = sqlnb.fit(rows, "label", features=list(KINDS))
    result, scored = model.evaluate(rows, by="region"), model.predict(rows, probabilities=True).df()
    assert (list(result.by), result.rows) == ([2, 10, None], 120)
    for value, part in result.by.items():
        subset = scored[[row["region"] == value for row in rows]]
        assert part.accuracy == pytest.approx(metrics.accuracy_score(subset.label, subset.prediction))
        assert part.log_loss == pytest.approx(metrics.log_loss(subset.label, subset.p_yes))
        assert part.roc_auc == pytest.approx(metrics.roc_auc_score(subset.label, subset.p_yes))
        assert part.coverage[-1].accuracy == pytest.approx(part.accuracy)


@pytest.mark.slow
def test_the_command_line_reports_each_period(penguins):
    arguments = ["evaluate", str(PENGUINS), "--target", "species", "--time", "year", "--format", "json"]
    periods = json.loads(CliRunner().invoke(cli, arguments).stdout)["by"]
    expected = [(str(year), (penguins.year == year).sum()) for year in (2008, 2009)]
    assert [(period["value"], period["rows"]) for period in periods] == expected
