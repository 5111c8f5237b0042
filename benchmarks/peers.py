"""The quickest ways found to do each job with scikit-learn, starting from an Arrow table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB


class NaiveBayes:
    """CategoricalNB plus GaussianNB; BernoulliNB for flags; or CountVectorizer with MultinomialNB."""

    def __init__(self, columns):
        self.columns = columns

    def fit(self, table):
        return self.fit_arrays(*self.encode(table, learning=True), self.labels(table, learning=True))

    def predict(self, table):
        return self.decide(table["id"], self.probabilities(*self.encode(table)))

    def labels(self, table, learning=False):
        if learning:
            self.classes = pc.unique(table["y"]).sort()
        return pc.index_in(table["y"], self.classes).to_numpy()

    def encode(self, table, learning=False):
        if self.columns.text:
            documents = table[self.columns.text].to_pylist()
            if learning:
                self.vectorizer = CountVectorizer()
                return (self.vectorizer.fit_transform(documents),)
            return (self.vectorizer.transform(documents),)
        if self.columns.flags:
            return (np.array([table[name].to_numpy() for name in self.columns.flags], np.float64).T,)
        # Both estimators work a column at a time on categories, so each column is kept contiguous.
        codes = np.empty((len(table), len(self.columns.categories)), np.int64, order="F")
        if learning:
            self.dictionaries = {}
        for place, name in enumerate(self.columns.categories):
            if learning:
                encoded = table[name].dictionary_encode().combine_chunks()
                self.dictionaries[name], codes[:, place] = encoded.dictionary, encoded.indices
            else:
                codes[:, place] = pc.index_in(table[name], self.dictionaries[name])
        numbers = np.empty((len(table), len(self.columns.numbers)), order="F")
        for place, name in enumerate(self.columns.numbers):
            numbers[:, place] = table[name].to_numpy()
        return codes, numbers

    def fit_arrays(self, *arrays):
        *inputs, y = arrays
        estimators = [MultinomialNB()] if self.columns.text else [CategoricalNB(), GaussianNB(var_smoothing=0)]
        estimators = [BernoulliNB(binarize=None)] if self.columns.flags else estimators
        self.estimators = [estimator.fit(x, y) for estimator, x in zip(estimators, inputs, strict=True)]
        return self

    def probabilities(self, *inputs):
        first, *others = (e.predict_joint_log_proba(x) for e, x in zip(self.estimators, inputs, strict=True))
        for other in others:
            first += other
            first -= self.estimators[0].class_log_prior_
        first -= first.max(axis=1, keepdims=True)
        np.exp(first, out=first)
        first /= first.sum(axis=1, keepdims=True)
        return first

    def decide(self, ids, probabilities):
        best = probabilities.argmax(axis=1)
        confidence = probabilities[np.arange(len(best)), best]
        return pa.table({"id": ids, "prediction": self.classes.take(best), "confidence": confidence})

    def evaluate(self, table):
        y, probabilities = self.labels(table), self.probabilities(*self.encode(table))
        predicted = probabilities.argmax(axis=1)
        metrics.confusion_matrix(y, predicted)
        metrics.precision_recall_fscore_support(y, predicted)
        return metrics.log_loss(y, probabilities), metrics.roc_auc_score(y, probabilities, multi_class="ovr")

    def cross_validate(self, table, folds):
        inputs, y = self.encode(table, learning=True), self.labels(table, learning=True)
        right, fold_of_row = 0, np.arange(len(y)) % folds
        for fold in range(folds):
            test = fold_of_row == fold
            self.fit_arrays(*(x[~test] for x in inputs), y[~test])
            right += (self.probabilities(*(x[test] for x in inputs)).argmax(axis=1) == y[test]).sum()
        return right / len(y)


class Boosting(NaiveBayes):
    def fit_arrays(self, codes, numbers, y):
        from sklearn.ensemble import HistGradientBoostingClassifier

        # It takes a column as categorical only up to 255 values.
        categorical = [place for place, values in enumerate(self.dictionaries.values()) if len(values) <= 255]
        self.estimator = HistGradientBoostingClassifier(categorical_features=categorical, random_state=0)
        self.estimator.fit(np.hstack([codes, numbers]), y)
        return self

    def probabilities(self, codes, numbers):
        return self.estimator.predict_proba(np.hstack([codes, numbers]))


class Onnx(NaiveBayes):
    """ONNX Runtime for the Gaussian half, the only one of the two that skl2onnx converts at this size."""

    def convert(self, fitted):
        import onnxruntime
        from skl2onnx import to_onnx

        vars(self).update(vars(fitted))
        example = np.zeros((1, len(self.columns.numbers)), np.float32)
        graph = to_onnx(self.estimators[1], example, options={"zipmap": False})
        self.session = onnxruntime.InferenceSession(graph.SerializeToString())
        return self

    def predict(self, table):
        numbers = np.column_stack([table[name].to_numpy().astype(np.float32) for name in self.columns.numbers])
        # Batches that fit in the cache are quicker than one large run.
        batches = [self.session.run(None, {"X": numbers[at : at + 20_000]})[1] for at in range(0, len(numbers), 20_000)]
        return self.decide(table["id"], np.concatenate(batches))
