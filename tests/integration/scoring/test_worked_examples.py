"""Published worked examples give their printed results."""

import math
from collections import Counter

import pytest

import sqlnb
from tests.support.examples import EXAMPLES


def fit_example(name):
    example = EXAMPLES[name]
    return sqlnb.fit(example.train, example.target, **example.options), example.score


def compute_joint_probabilities(model, rows):
    sums = [Counter() for _ in rows]
    for row, class_, _, _, log_probability in model.explain(rows):
        sums[row - 1][class_] += log_probability
    return [{class_: math.exp(total) for class_, total in row.items()} for row in sums]


@pytest.mark.parametrize("name", EXAMPLES)
def test_predictions_joints_and_posteriors(name, layout):
    example, (model, rows) = EXAMPLES[name], fit_example(name)
    predicted = model.predict(rows, keep=[], probabilities=True).fetchall()
    assert [row[0] for row in predicted] == example.prediction
    for joint, expected in zip(compute_joint_probabilities(model, rows), example.joint or (), strict=False):
        assert joint == pytest.approx(expected, rel=example.tolerance, abs=0)
    for row, expected in zip(predicted, example.posterior or (), strict=False):
        assert dict(zip(model.classes, row[2:], strict=True)) == pytest.approx(expected, rel=example.tolerance, abs=0)
        assert row[1] == pytest.approx(max(expected.values()), rel=example.tolerance)


def test_the_weather_counts():
    model, _ = fit_example("play-weather")
    assert model.priors().fetchall() == [("no", 5, 5 / 14), ("yes", 9, 9 / 14)]
    table = {(feature, value, class_): (n, p) for feature, value, class_, n, p in model.likelihoods()}
    no_and_yes = {
        "Outlook": {"sunny": (3, 2), "rainy": (2, 3), "overcast": (0, 4)},
        "Temperature": {"hot": (2, 2), "cool": (1, 3), "mild": (2, 4)},
        "Humidity": {"high": (4, 3), "normal": (1, 6)},
        "Windy": {"false": (2, 6), "true": (3, 3)},
    }
    assert {key: n for key, (n, _) in table.items()} == {
        (feature, value, class_): n
        for feature, values in no_and_yes.items()
        for value, counts in values.items()
        for class_, n in zip(["no", "yes"], counts, strict=True)
    }
    assert table["Outlook", "overcast", "no"][1] == 1 / 8  # k is 3 for both classes.
    assert model.gaussians().fetchall() == []


def test_the_weather_classification_report():
    model, rows = fit_example("play-weather-gaussian")
    report = model.evaluate(rows)
    assert (report.accuracy, report.confusion, report.support) == (0.6, [[1, 1], [1, 2]], {0: 2, 1: 3})
    assert report.precision == report.recall == {0: 0.5, 1: 2 / 3}
    assert (report.macro_f1, report.weighted_f1) == pytest.approx((0.5833333333333334, 0.6))
    assert "weighted average" in str(report)


def test_the_tutorial_figures_of_buys_computer():
    [joint] = compute_joint_probabilities(*fit_example("buys-computer"))
    assert (round(joint["Yes"] / 0.04373, 3), joint["No"] / 0.04373) == (0.645, pytest.approx(0.155, abs=2e-3))


def test_the_person_densities():
    model, rows = fit_example("person")
    densities = {(class_, feature): math.exp(log) for _, class_, feature, _, log in model.explain(rows)}
    expected = {"male": [0.5, 1.5789, 5.9881e-06, 0.0013112], "female": [0.5, 0.22346, 0.016789, 0.28669]}
    for class_, figures in expected.items():
        actual = [densities[class_, feature] for feature in ("(prior)", "height", "weight", "foot_size")]
        assert actual == pytest.approx(figures, rel=3e-4)
    assert model.gaussians().fetchall()[1] == (
        "height",
        "male",
        4,
        pytest.approx(5.855),
        pytest.approx(0.035033, rel=3e-4),
    )
