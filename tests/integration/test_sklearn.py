"""The scikit-learn estimator, against scikit-learn's own classifiers and conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import sqlnb
from sqlnb.sklearn import NaiveBayesClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sqlnb.DataWarning")

IRIS, SPECIES = load_iris(return_X_y=True)
FRAME_WITH_NULLS = pd.DataFrame(
    {
        "sky": ["sun", "sun", "rain", None, "rain", "sun"],
        "windy": pd.array([False, True, True, True, None, False], dtype="boolean"),
        "degrees": [25.0, 22.0, 9.0, np.nan, 12.0, 18.0],
    },
    index=[9, 3, 7, 7, 1, 0],
)
LABELS = pd.Series(["yes", "yes", "no", "no", "no", "yes"], index=FRAME_WITH_NULLS.index)


@parametrize_with_checks([NaiveBayesClassifier()])
@pytest.mark.slow
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_weighted_numbers_match_gaussian_nb():
    weights = np.arange(len(IRIS)) % 4
    actual = NaiveBayesClassifier(ddof=0).fit(IRIS, SPECIES, weights)
    reference = GaussianNB(var_smoothing=0).fit(IRIS, SPECIES, weights)
    assert_allclose(actual.predict_proba(IRIS), reference.predict_proba(IRIS), atol=1e-12)
    assert_allclose(actual.predict_log_proba(IRIS[:100]), reference.predict_log_proba(IRIS[:100]), atol=1e-8)


def test_one_kind_for_every_column_matches_multinomial_nb():
    counts = np.random.default_rng(0).poisson(2, (60, 4))
    labels = np.arange(60) % 12 - 2  # As text these would sort another way.
    actual = NaiveBayesClassifier("multinomial", alpha=0.5).fit(counts, labels)
    reference = MultinomialNB(alpha=0.5).fit(counts, labels)
    assert_allclose(actual.predict_proba(counts), reference.predict_proba(counts))


def test_mixed_frame_with_missing_values_survives_pickling():
    classifier = pickle.loads(pickle.dumps(NaiveBayesClassifier().fit(FRAME_WITH_NULLS, LABELS)))
    new = pd.DataFrame({"sky": ["sun"], "windy": [None], "degrees": [np.nan]})
    no, yes = (0 + 1) / (2 + 2), (3 + 1) / (3 + 2)
    assert_allclose(classifier.predict_proba(new), [[no / (no + yes), yes / (no + yes)]])
    assert_array_equal(classifier.predict(FRAME_WITH_NULLS), LABELS)
    assert classifier.model_.kinds == {"sky": "categorical", "windy": "categorical", "degrees": "gaussian"}


def test_mixed_lists_keep_their_numbers_and_kinds_go_by_position():
    rows = [["a", 1, 10], ["b", 2, 20], ["a", 3, 10], [None, 5, 20]]
    classifier = NaiveBayesClassifier({2: "categorical"}).fit(rows, [True, False, True, False])
    assert classifier.model_.kinds == {"x0": "categorical", "x1": "gaussian", "x2": "categorical"}
    assert classifier.predict(rows).tolist() == [True, False, True, False]


def test_features_may_have_the_names_that_sqlnb_uses():
    frame = FRAME_WITH_NULLS.set_axis(["Label", "sample_weight", "prediction"], axis="columns")
    assert_array_equal(NaiveBayesClassifier().fit(frame, LABELS).predict(frame), LABELS)


@pytest.mark.slow
def test_grid_search_over_a_pipeline():
    frame = pd.DataFrame({"colour": ["red", "red", "red", "blue"] * 6, "unused": 0})
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[["colour"]]), NaiveBayesClassifier())
    search = GridSearchCV(pipeline, {"naivebayesclassifier__alpha": [1e6, 1.0]}, cv=2)
    search.fit(frame, frame["colour"] == "blue")
    assert search.cv_results_["mean_test_score"].tolist() == [0.75, 1.0]  # Huge smoothing leaves the prior.


def test_batches_add_up_and_classes_may_come_later():
    classifier = NaiveBayesClassifier(ddof=0).partial_fit(IRIS[50:100], SPECIES[50:100], classes=[0, 1, 2])
    assert classifier.predict_proba(IRIS[:1]).tolist() == [[0, 1, 0]]
    classifier.partial_fit(IRIS[100:], SPECIES[100:], sample_weight=[2] * 50)
    classifier.partial_fit(IRIS[:50], SPECIES[:50])
    reference = GaussianNB(var_smoothing=0).fit(IRIS, SPECIES, [1] * 100 + [2] * 50)
    assert_allclose(classifier.predict_proba(IRIS), reference.predict_proba(IRIS), atol=1e-12)


def test_unrepresentative_first_batch_does_not_determine_the_kinds():
    first = {
        "visits": [0, 1],
        "spend": [np.nan, np.nan],
        "city": ["New York", "San Jose"],
        "plan": [None, None],
        "note": ["please close my account as of today"] * 2,
    }
    later = {"visits": [7.5, 9], "spend": [1.0, 80], "city": "Oslo", "plan": ["free", "pro"], "note": "hi"}
    classifier = NaiveBayesClassifier().partial_fit(pd.DataFrame(first), ["a", "b"])
    classifier.partial_fit(pd.DataFrame(later), ["a", "c"])
    kinds = ["gaussian", "gaussian", "categorical", "categorical", "multinomial"]
    assert classifier.model_.kinds == dict(zip(first, kinds, strict=True))
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert {"free", "pro"} <= set(classifier.model_.likelihoods().df()["value"])


@pytest.mark.parametrize("settings", [{"tune": True}, {"kinds": "binned"}])
def test_partial_fit_rejects_options_that_need_all_rows(settings):
    with pytest.raises(ValueError, match="fit first"):
        NaiveBayesClassifier(**settings).partial_fit(IRIS, SPECIES)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"alpha": -1}, LABELS, "alpha"),
        ({"kinds": {"skye": "categorical"}}, LABELS, "Did you mean 'sky'"),
        ({"kinds": ["gaussian"]}, LABELS, "kinds must"),
        ({}, LABELS.replace("no", " "), "blank labels"),
    ],
)
def test_errors_are_both_sqlnb_errors_and_value_errors(settings, labels, message):
    with pytest.raises(ValueError, match=message) as raised:
        NaiveBayesClassifier(**settings).fit(FRAME_WITH_NULLS, labels)
    assert isinstance(raised.value, sqlnb.Error)


@pytest.mark.parametrize(("class_weight", "factors"), [("balanced", [0.8, 0.8, 2]), ({2: 3}, [1, 1, 3])])
def test_class_weight_multiplies_the_weights_of_a_class(class_weight, factors):
    rows, labels = IRIS[:120], SPECIES[:120]  # 50, 50 and 20 rows
    actual = NaiveBayesClassifier(ddof=0, class_weight=class_weight).fit(rows, labels)
    reference = GaussianNB(var_smoothing=0).fit(rows, labels, np.take(factors, labels))
    assert_allclose(actual.predict_proba(IRIS), reference.predict_proba(IRIS), atol=1e-12)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [("balanced", "one batch"), ("even", "class_weight must"), ({0: -1}, "class_weight must"), ({7: 2}, "not in")],
)
def test_invalid_class_weight_is_named(class_weight, message):
    with pytest.raises(ValueError, match=message):
        NaiveBayesClassifier(class_weight=class_weight).partial_fit(IRIS, SPECIES)


@pytest.mark.parametrize("tune", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_importances_follow_the_columns_and_sum_to_one(tune):
    labels = np.arange(200) % 2
    frame = pd.DataFrame(
        {"unrelated": np.array(list("aabb") * 50), "empty": np.nan, "signal": np.array(["p", "q"])[labels]}
    )
    assert not hasattr(NaiveBayesClassifier(), "feature_importances_")
    assert_allclose(NaiveBayesClassifier(tune=tune).fit(frame, labels).feature_importances_, [0, 0, 1], atol=1e-6)
