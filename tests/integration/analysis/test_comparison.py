"""`compare` against scikit-learn's metrics, and intervals computed from their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import sqlnb
from tests.support.repetitions import exhaustive_on_slow_engines

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(2, size=120)
FRAME = pd.DataFrame(
    {
        "plan": np.where(RANDOM.random(120) < 0.4 + 0.2 * LABELS, "free", "paid"),
        "spend": RANDOM.normal(2 * LABELS),
        "y": np.array(["no", "yes"])[LABELS],
    }
)


@pytest.fixture(scope="module")
def models():
    return sqlnb.fit(FRAME, "y", features="plan"), sqlnb.fit(FRAME, "y", features="spend")


def compute_expected(models, z=1.959963984540054):
    """By metric: both values, the difference and its interval."""
    first, second = (model.predict(FRAME, probabilities=True).df()["p_yes"].to_numpy() for model in models)
    definitions = {
        "accuracy": (lambda y, p: metrics.accuracy_score(y, p > 0.5), lambda p: 1.0 * ((p > 0.5) == LABELS)),
        "log_loss": (metrics.log_loss, lambda p: -np.log(np.where(LABELS, p, 1 - p))),
        "brier": (metrics.brier_score_loss, lambda p: (p - LABELS) ** 2),
    }
    errors = {name: stats.sem(by_row(second) - by_row(first)) for name, (_, by_row) in definitions.items()}
    # DeLong, DeLong and Clarke-Pearson (1988), from every pair of a positive and a negative row.
    wins = [np.sign(p[LABELS == 1, None] - p[None, LABELS == 0]) / 2 for p in (first, second)]
    errors["roc_auc"] = np.hypot(*(stats.sem((wins[1] - wins[0]).mean(axis)) for axis in (0, 1)))
    expected = {}
    for name, error in errors.items():
        measure = definitions[name][0] if name in definitions else metrics.roc_auc_score
        a, b = measure(LABELS, first), measure(LABELS, second)
        expected[name] = pytest.approx((a, b, b - a, b - a - z * error, b - a + z * error))
    return expected


def get_figures(comparison):
    return {name: metric[:5] for name, metric in comparison.metrics.items()}


@exhaustive_on_slow_engines
def test_metrics_and_intervals_match_their_definitions(warehouse, layout, models):
    warehouse.create("holdout", FRAME.to_dict("records"))
    baseline = models[0].save(**warehouse.options)
    candidate = models[1].save(**warehouse.options, name="other") if layout == "long" else models[1]
    comparison = sqlnb.compare(baseline, candidate, "holdout")
    assert (comparison.rows, get_figures(comparison)) == (120, compute_expected(models))
    assert {metric.better for metric in comparison.metrics.values()} == {"candidate"}


@pytest.mark.slow
def test_a_file_gets_the_columns_of_both_models_and_another_level(models, tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    comparison = sqlnb.compare(*models[::-1], tmp_path / "rows.csv", confidence=0.99)
    assert get_figures(comparison) == compute_expected(models[::-1], z=2.5758293035489004)
    assert comparison.metrics["log_loss"].better == "baseline"


@pytest.mark.slow
def test_a_weight_counts_as_repeated_rows(models):
    weighted = FRAME.assign(w=np.arange(120) % 3)
    baseline = sqlnb.fit(weighted, "y", features="plan", weight="w")
    expected = get_figures(sqlnb.compare(baseline, models[1], FRAME.loc[FRAME.index.repeat(weighted["w"])]))
    actual = get_figures(sqlnb.compare(baseline, models[1], weighted))
    assert actual == {name: pytest.approx(figures) for name, figures in expected.items()}


def test_each_model_applies_its_rules_unless_the_call_has_some(models):
    always_yes = sqlnb.fit(FRAME, "y", features="spend").set_rules(threshold=0)
    comparison = sqlnb.compare(models[1], always_yes, FRAME)
    assert comparison.metrics["accuracy"].candidate == pytest.approx(LABELS.mean())
    same = sqlnb.compare(models[1], always_yes, FRAME, threshold=0.3)
    assert {(round(metric.difference, 12), metric.better) for metric in same.metrics.values()} == {(0, None)}


@pytest.mark.slow
def test_models_may_differ_in_classes_and_segments(penguins):
    baseline = sqlnb.fit(penguins[penguins["species"] != "Gentoo"], "species")
    candidate = sqlnb.fit(penguins, "species", by="island")
    comparison = sqlnb.compare(baseline, candidate, penguins)
    assert list(comparison.metrics) == ["accuracy", "log_loss", "brier"]
    for name, metric in comparison.metrics.items():
        assert metric[:2] == pytest.approx([getattr(model.evaluate(penguins), name) for model in (baseline, candidate)])


def test_one_row_gives_no_interval_and_one_class_no_auc(models):
    comparison = sqlnb.compare(*models, FRAME[:1])
    assert {name: metric[3:] for name, metric in comparison.metrics.items()} == dict.fromkeys(
        ["accuracy", "log_loss", "brier"], (None, None, None)
    )


def test_invalid_input_is_named(models, weather_model):
    for arguments, options, message in [
        ((models[0], 2, FRAME), {}, "two models"),
        ((models[0], weather_model, FRAME), {}, "model of 'y' with a model of 'Play'"),
        ((*models, FRAME), {"confidence": 95}, "confidence must"),
        ((*models, FRAME), {"min_confidence": 0.9}, "does not take min_confidence"),
        ((*models, FRAME.assign(y="")), {}, "nothing to compare"),
    ]:
        with pytest.raises(sqlnb.Error, match=message):
            sqlnb.compare(*arguments, **options)
