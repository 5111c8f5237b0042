"""The same probabilities as scikit-learn's five classes, and the same metrics."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import datasets, metrics
from sklearn import naive_bayes as nb
from sklearn.feature_extraction.text import CountVectorizer

import sqlnb
from tests.support.examples import generate_mixed_rows, predict_probabilities
from tests.support.marks import (
    LAYOUTS,
    every_lookup_method,
    mark_slow_except,
)

REFERENCE_CLASSES = {"multinomial": nb.MultinomialNB, "bernoulli": nb.BernoulliNB, "complement": nb.ComplementNB}


def assert_probabilities_equal(model, rows, expected):
    np.testing.assert_allclose(predict_probabilities(model, rows), np.ravel(expected), atol=1e-9, rtol=0)


def compute_reference_probabilities(frame, target, categories, numbers, alpha=1.0, weights=None):
    codes = np.column_stack([pd.factorize(frame[name])[0] for name in categories])
    counted = nb.CategoricalNB(alpha=alpha).fit(codes, frame[target], weights)
    normal = nb.GaussianNB(var_smoothing=0).fit(frame[numbers], frame[target], weights)
    joint = counted.predict_joint_log_proba(codes) + normal.predict_joint_log_proba(frame[numbers])
    return softmax(joint - counted.class_log_prior_, axis=1)


@pytest.mark.parametrize("layout", LAYOUTS, indirect=True)
def test_penguins(penguins, layout):
    frame = penguins.dropna()
    expected = compute_reference_probabilities(frame, "species", ["island", "sex"], list(frame.select_dtypes("number")))
    assert_probabilities_equal(sqlnb.fit(frame, "species", ddof=0), frame, expected)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_breast_cancer])
def test_gaussian_datasets(load, layout):
    data = load(as_frame=True)
    expected = nb.GaussianNB(var_smoothing=0).fit(data.data, data.target).predict_proba(data.data)
    assert_probabilities_equal(sqlnb.fit(data.frame, "target", ddof=0), data.data, expected)


@pytest.mark.parametrize("seed", range(4))
def test_random_tables(seed, layout, monkeypatch):
    monkeypatch.setattr(
        "sqlnb.spec.limits.LIMITS.large_table_row_count", 100 * (seed // 2) or 10**9
    )  # both statistics plans
    frame, alpha = pd.DataFrame(generate_mixed_rows(300, seed, missing=0)), 0.25 + seed
    categories, numbers, weight = ["colour", "code", "flag"], ["size", "far"], "w" if seed % 2 else None
    model = sqlnb.fit(
        frame, "y", features=categories + numbers, kinds={"code": "categorical"}, alpha=alpha, ddof=0, weight=weight
    )
    assert_probabilities_equal(
        model, frame, compute_reference_probabilities(frame, "y", categories, numbers, alpha, frame.get(weight))
    )


@pytest.mark.parametrize(("classes", "columns"), mark_slow_except([(2, 4), (5, 4), (30, 4), (3, 45)], (2, 4), (5, 4)))
def test_gaussian_features_with_nulls_and_ill_conditioned_columns(classes, columns, layout):
    """Among plain numbers are one far from 0, and one on which the first class is a million times narrower."""
    random = np.random.default_rng(classes)
    y = np.arange(40 * classes) % classes
    x = random.normal(size=(len(y), columns + 2)) + random.normal(size=(classes, columns + 2))[y] / 2
    x[:, 0] += 1e5
    x[y == 0, 1] *= 1e-6
    new = np.where(random.random(x.shape) < 0.3 * (np.arange(len(y)) % 3 == 0)[:, None], np.nan, x)
    joint = [np.nansum(stats.norm(x[y == c].mean(0), x[y == c].std(0)).logpdf(new), axis=1) for c in range(classes)]
    model = sqlnb.fit(pd.DataFrame(x).assign(y=y), "y", ddof=0)
    assert_probabilities_equal(model, pd.DataFrame(new), softmax(joint, axis=0).T)


TOKENIZERS = [
    ({}, {}),
    ({"ngrams": 2, "stop_words": ["W1", "w5"]}, {"ngram_range": (1, 2), "stop_words": ["w1", "w5"]}),
    ({"characters": True, "ngrams": (2, 3)}, {"analyzer": "char", "ngram_range": (2, 3)}),
    ({"pattern": r"\d", "binary": True, "min_count": 25}, {"token_pattern": r"\d", "binary": True, "min_df": 25}),
]


# Tokenizing is independent of the distribution, so the default run has each tokenizer with one kind.
TEXT_CASES = [
    pytest.param(kind, *tokenizer, weight, marks=[] if index % 3 == kind_index else pytest.mark.slow)
    for kind_index, kind in enumerate(REFERENCE_CLASSES)
    for index, (tokenizer, weight) in enumerate([*product(TOKENIZERS, [None]), *product(TOKENIZERS[:2], ["w"])])
]


@pytest.mark.parametrize(("kind", "kind_options", "vectorizer_options", "weight"), TEXT_CASES)
def test_text(kind, kind_options, vectorizer_options, weight, layout):
    train, new = (pd.DataFrame(generate_mixed_rows(rows, seed, missing=0)) for rows, seed in [(150, 0), (30, 1)])
    train["body"] += np.resize([", Größe!", " naïve_x  a", ""], len(train))
    new["body"] += np.resize([" GRÖßE unseen", ""], len(new))
    vectorizer = CountVectorizer(**vectorizer_options).fit(train["body"])
    reference = REFERENCE_CLASSES[kind](alpha=0.5).fit(
        vectorizer.transform(train["body"]), train["y"], train.get(weight)
    )
    kinds = {"body": getattr(sqlnb, kind.title())(**kind_options)}
    model = sqlnb.fit(train, "y", features="body", kinds=kinds, alpha=0.5, weight=weight)
    assert_probabilities_equal(model, new, reference.predict_proba(vectorizer.transform(new["body"])))


@pytest.mark.parametrize("kind", REFERENCE_CLASSES)
@pytest.mark.parametrize("weight", mark_slow_except([None, "w"], "w"))
@every_lookup_method
def test_count_columns_and_lists(kind, weight, layout):
    frame, names = (
        pd.DataFrame(generate_mixed_rows(100, missing=0)).assign(never=0),
        ["clicks", "views", "visits", "never"],
    )
    reference = REFERENCE_CLASSES[kind]().fit(frame[names], frame["y"], frame.get(weight))
    model = sqlnb.fit(frame, "y", features=names, kinds=dict.fromkeys(names, kind), weight=weight)
    assert_probabilities_equal(model, frame.assign(never=2), reference.predict_proba(frame[names].assign(never=2)))

    frame["tags"] = [["A b"] * row.clicks + ["a"] * row.views + ["?"] * row.visits for row in frame.itertuples()]
    reference.fit(frame[names[:3]], frame["y"], frame.get(weight))
    model = sqlnb.fit(frame, "y", features="tags", kinds={"tags": kind}, weight=weight)
    assert_probabilities_equal(model, frame, reference.predict_proba(frame[names[:3]]))


def test_poisson_against_scipy(layout):
    frame = pd.DataFrame(generate_mixed_rows(80, missing=0))
    model = sqlnb.fit(frame, "y", features="visits", kinds={"visits": "poisson"})
    groups = frame.groupby("y")["visits"]
    rates, new = (groups.sum() + 1) / groups.size(), pd.DataFrame({"visits": [0, 1, 7, 300]})
    joint = stats.poisson.logpmf(new.to_numpy(), rates.to_numpy()) + np.log(groups.size().to_numpy() / 80)
    assert_probabilities_equal(model, new, softmax(joint, axis=1))
    sums = model.explain(new).df().groupby(["row", "class"])["log_probability"].sum()
    np.testing.assert_allclose(sums, joint.ravel(), rtol=1e-11)


@pytest.mark.parametrize(
    ("classes", "weight"), mark_slow_except(product(["ab", "abcd"], [None, "w"]), ("ab", None), ("abcd", "w"))
)
def test_metrics(classes, weight, layout):
    train, test = (pd.DataFrame(generate_mixed_rows(300, seed, classes)) for seed in (0, 1))
    model = sqlnb.fit(train, "y", features=["colour", "visits", "flag"], weight=weight)
    report, scored = model.evaluate(test, top=2), model.predict(test, probabilities=True).df()
    actual, predicted, p = test["y"], scored["prediction"], scored.filter(like="p_").to_numpy()
    weights = {"sample_weight": test.get(weight)}
    one_hot = pd.get_dummies(actual).to_numpy()
    assert np.array(report.confusion) == pytest.approx(metrics.confusion_matrix(actual, predicted, **weights))
    assert report.accuracy == pytest.approx(metrics.accuracy_score(actual, predicted, **weights))
    assert report.log_loss == pytest.approx(metrics.log_loss(actual, p, **weights))
    assert report.brier == pytest.approx(metrics.brier_score_loss(actual, p, **weights))
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(one_hot, p.round(12), **weights))
    for average in ("macro", "weighted"):
        expected = metrics.precision_recall_fscore_support(
            actual, predicted, average=average, zero_division=0, **weights
        )
        assert [getattr(report, f"{average}_{name}") for name in ("precision", "recall", "f1")] == pytest.approx(
            expected[:3]
        )
    if len(classes) > 2:
        assert report.top_accuracy == pytest.approx(metrics.top_k_accuracy_score(actual, p, **weights))
    if not weight:
        tenths = (actual == predicted).groupby((scored["confidence"] * 10).astype(int))
        assert [(t.rows, t.accuracy) for t in report.calibration] == list(
            zip(tenths.size(), tenths.mean(), strict=True)
        )
        for share, least, accuracy in report.coverage:
            answered = scored["confidence"] >= least - 1e-12
            assert (share, accuracy) == pytest.approx((answered.mean(), (actual == predicted)[answered].mean()))


def test_roc_auc_of_many_rows_is_close(monkeypatch):
    frame = pd.DataFrame(generate_mixed_rows(3000))
    model = sqlnb.fit(frame, "y", features=["size", "far"])
    exact = model.evaluate(frame).roc_auc
    monkeypatch.setattr("sqlnb.analysis.metrics.MAX_EXACT", 0)
    assert model.evaluate(frame).roc_auc == pytest.approx(exact, abs=1e-5)
