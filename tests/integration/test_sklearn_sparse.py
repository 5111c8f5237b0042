"""The scikit-learn estimator on sparse matrices, against scikit-learn's own classifiers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import sqlnb
from sqlnb.sklearn import NaiveBayesClassifier

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.random((60, 20)) * (RANDOM.random((60, 20)) < 0.2)
DENSE[:40, :3] = DENSE[5] = 0  # columns that training never sees, and an empty row
MATRIX, LABELS, WEIGHTS = sparse.csr_array(DENSE), np.arange(60) % 3 * 5, RANDOM.random(40) * (np.arange(40) > 1)


@pytest.mark.parametrize(
    ("kind", "reference"), [(None, MultinomialNB), ("bernoulli", BernoulliNB), ("complement", ComplementNB)]
)
def test_matches_scikit_learn(kind, reference):
    actual = NaiveBayesClassifier(kind, alpha=0.3).fit(MATRIX[:40], LABELS[:40], WEIGHTS)
    expected = reference(alpha=0.3).fit(MATRIX[:40], LABELS[:40], WEIGHTS)
    assert_allclose(actual.predict_proba(MATRIX), expected.predict_proba(MATRIX))
    assert_array_equal(actual.predict(MATRIX), expected.predict(MATRIX))


def test_batches_add_up_in_any_format_and_survive_pickling():
    labels = np.array(["b", "B", "a"])[LABELS // 5]
    classifier = NaiveBayesClassifier().partial_fit(sparse.coo_matrix(DENSE[:2]), labels[:2], classes=["B", "a", "b"])
    classifier = pickle.loads(pickle.dumps(classifier.partial_fit(DENSE[2:40], labels[2:40])))
    expected = MultinomialNB().fit(DENSE[:40], labels[:40]).predict_proba(DENSE)
    assert_allclose(classifier.predict_proba(MATRIX.tocsc()), expected)
    assert classifier.model_.inspect().features[0].feature == "features"


@pytest.mark.slow
def test_follows_a_vectorizer_with_100_000_columns():
    texts, labels = ["win cash now", "cash prize now", "see you at lunch", "lunch at noon"], [True, True, False, False]
    vectorizer = HashingVectorizer(n_features=100_000, alternate_sign=False), TfidfTransformer()
    actual, expected = (
        make_pipeline(*vectorizer, model).fit(texts, labels).predict_proba(["cash for lunch now", ""])
        for model in (NaiveBayesClassifier(alpha=0.01), MultinomialNB(alpha=0.01))
    )
    assert_allclose(actual, expected)


def test_repeated_entries_are_summed_and_nan_is_ignored():
    matrix = sparse.csr_array(([1, 1, np.nan, 1], [0, 0, 1, 1], [0, 3, 4]), shape=(2, 2))
    actual = NaiveBayesClassifier("bernoulli").fit(matrix, [0, 1]).predict_proba(matrix)
    assert_allclose(actual, [[4 / 5, 1 / 5], [1 / 5, 4 / 5]])
    assert matrix.nnz == 4


@pytest.mark.slow
def test_a_model_of_dense_columns_reads_a_sparse_matrix_in_batches(monkeypatch):
    monkeypatch.setattr("sqlnb.sklearn.MAX_DENSE_CELLS", 50)
    values = RANDOM.normal(size=(60, 2))
    matrix = sparse.csr_array(values)
    actual = NaiveBayesClassifier(ddof=0).fit(values[:30], LABELS[:30]).partial_fit(matrix[30:], LABELS[30:])
    assert_allclose(actual.predict_proba(matrix), GaussianNB(var_smoothing=0).fit(values, LABELS).predict_proba(values))


def test_importances_are_those_of_the_same_counts_as_columns():
    counts = RANDOM.poisson(np.outer(LABELS + 1, [0.02, 0, 0, 0]) + np.array([0.1, 0.3, 0, 0.2]))
    actual = NaiveBayesClassifier().fit(sparse.csr_array(counts), LABELS).feature_importances_
    assert_allclose(actual, NaiveBayesClassifier("multinomial").fit(counts, LABELS).feature_importances_)


@pytest.mark.parametrize(
    ("settings", "matrix", "message"),
    [
        ({}, -MATRIX, "Negative values"),
        ({}, MATRIX * np.inf, "infinity"),
        ({"kinds": "gaussian"}, MATRIX, "multinomial, complement or bernoulli"),
        ({"kinds": sqlnb.Multinomial(ngrams=2)}, MATRIX, "'ngrams' applies only to text"),
        ({"kinds": {0: "multinomial"}}, MATRIX, "one kind"),
        ({"tune": True}, MATRIX, "no tune"),
    ],
)
def test_invalid_input_is_named(settings, matrix, message):
    with pytest.raises(ValueError, match=message):
        NaiveBayesClassifier(**settings).fit(matrix, LABELS)
