"""Feature ranking, evaluation, and the drift and leakage warnings."""

import warnings

import pytest

import sqlnb
from tests.support.examples import WEATHER, generate_mixed_rows, make_rows

approx = pytest.approx


@pytest.mark.slow
def test_inspect_ranks_features_and_lists_indicative_values():
    assert [row.feature for row in sqlnb.fit(WEATHER, "Play").inspect().features] == [
        "Outlook",
        "Humidity",
        "Windy",
        "Temperature",
    ]
    train = [
        {"noise": n % 7 + 0.5, "signal": n % 2 * 9 + n % 3, "body": ["hi there", "win there"][n % 2], "y": n % 2}
        for n in range(84)
    ]
    inspection = sqlnb.fit(train, "y", kinds={"body": "multinomial"}).inspect(top=1)
    assert {row.feature: row.bits for row in inspection.features} == approx(
        {"signal": 1, "body": 1, "noise": 0}, abs=1e-6
    )
    assert [row[:4] for row in inspection.telling] == [(0, "body", "hi", 42), (1, "body", "win", 42)]


def test_unseen_label_counts_as_a_misclassification():
    report = sqlnb.fit(make_rows(x="pq", y="ab"), "y").evaluate(make_rows(x="pqp", y=["a", "c", None]))
    assert (report.classes, report.confusion) == (["a", "b", "c"], [[1, 0, 0], [0, 0, 0], [0, 1, 0]])
    assert report.log_loss > 18


def test_drift_warning_names_the_columns():
    model = sqlnb.fit(generate_mixed_rows(200), "y", features=["colour", "size", "far", "body"])
    with warnings.catch_warnings(action="error"):
        model.predict(generate_mixed_rows(60, seed=1))
    with pytest.warns(
        sqlnb.DataWarning, match="'colour' is 100% not seen in training; 'size' is 100% missing.$"
    ) as caught:
        model.predict([row | {"colour": "pink", "size": None} for row in generate_mixed_rows(60, seed=1)])
    assert caught[0].filename == __file__


def test_leakage_warning_names_the_columns():
    train = [
        row | {"copy": row["y"].upper(), "amount": "abc".index(row["y"]) + row["id"] / 200}
        for row in generate_mixed_rows(200)
    ]
    with pytest.warns(sqlnb.DataWarning) as caught:
        sqlnb.fit(train, "y")
    assert [str(warning.message).split()[1] for warning in caught] == ["'amount'", "'copy'"]


def test_tokens_below_min_count_are_unseen():
    train = [{"t": f"common w{i}", "y": i % 2} for i in range(30)]
    model = sqlnb.fit(train, "y", kinds={"t": sqlnb.Multinomial(min_count=3)})
    with pytest.warns(sqlnb.DataWarning, match="'t' is 100% not seen"):
        model.predict([{"t": f"w{i}"} for i in range(30)])
