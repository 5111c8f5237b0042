"""A scikit-learn estimator over the same SQL as `sqlnb.fit`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, Self

import sqlnb
from sqlnb.errors import DataError, Error, OptionError, format_values, require_number
from sqlnb.kinds import Binned, Kind, as_kind
from sqlnb.spec.options import FitOptions
from sqlnb.workflows import sparse
from sqlnb.workflows.save import connect_repository

try:
    import numpy as np
    import pandas as pd
    from scipy.sparse import csr_array, issparse
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_consistent_length, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("sqlnb.sklearn needs an extra: pip install '.[sklearn]' in the checkout.") from error

MIN_PROSE_WORD_COUNT = 5
MAX_DENSE_CELLS = 5_000_000  # of one batch, where a model of dense columns scores a sparse matrix


class InvalidInput(Error, ValueError):
    """sqlnb's error, as the type that scikit-learn's tools expect."""


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]  # scikit-learn is untyped
    """Naive Bayes for tables that mix numbers, categories, text and missing values.

    The parameters are those of `sqlnb.fit`. `kinds` maps columns, by name or position, to kinds, or is one
    kind for every column. After fitting, `model_` is the `sqlnb.Model`, with `sql`, `explain` and `report`.
    It calls columns that have no names `x0`, `x1` and so on.

    A sparse matrix holds counts, and takes one kind: multinomial (the default), complement or bernoulli.
    Its `model_` has one list feature, `features`, whose tokens are those names.
    `class_weight` is "balanced" or maps classes to factors of their rows' weights.
    """

    # An estimator that was pickled by an earlier release has neither attribute.
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    _is_sparse = False

    def __init__(
        self,
        kinds: Mapping[str | int, Kind | str] | Kind | str | None = None,
        *,
        alpha: float = 1.0,
        ddof: int = 1,
        var_smoothing: float = 0.0,
        priors: str | Mapping[Any, float] | None = None,
        tune: bool | Literal["sql"] = False,
        max_interactions: int | None = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    ) -> None:
        self.kinds = kinds
        self.alpha = alpha
        self.ddof = ddof
        self.var_smoothing = var_smoothing
        self.priors = priors
        self.tune = tune
        self.max_interactions = max_interactions
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new model. A `sample_weight` is the number of times that its row counts."""
        with _raise_as_value_errors():
            features, labels = self._validate_features(X, reset=True), _validate_labels(y)
            classes = unique_labels(labels)
            self._fit_model(features, labels, self._compute_weights(features, labels, classes, sample_weight))
        self.classes_ = classes
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Adds one batch. `classes` may name classes that have no rows yet: their probability is 0.

        A first batch may be untypical, so kinds follow its columns' dtypes, where `fit` looks at the values.
        """
        is_first = not self.__sklearn_is_fitted__()
        with _raise_as_value_errors():
            if self.class_weight == "balanced":
                raise OptionError("class_weight='balanced' would be computed from one batch. Give each class's weight.")
            features, labels = self._validate_features(X, reset=is_first), _validate_labels(y)
            known = [] if is_first else [self.classes_]
            all_classes = unique_labels(labels, *known, *([] if classes is None else [np.asarray(classes)]))
            weights = self._compute_weights(features, labels, all_classes, sample_weight)
            if is_first:
                self._fit_model(features, labels, weights, is_incremental=True)
            else:
                self._update_model(features, labels, weights)
        self.classes_ = all_classes
        return self

    def predict(self, X: Any) -> Any:
        predictions = self._score_rows(X, probabilities=False)
        if self.model_.spec.rules.min_confidence:
            raise InvalidInput("predict returns a class for every row, so model_ cannot have the rule min_confidence.")
        return self.classes_[pd.Index(self.classes_).get_indexer(predictions)]

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`."""
        probabilities = pd.DataFrame(self._score_rows(X, probabilities=True), columns=self.model_.classes)
        return probabilities.reindex(columns=self.classes_, fill_value=0.0).to_numpy(copy=True)

    @property
    def feature_importances_(self) -> Any:
        """Each column's share of the mutual information with the class or, after `tune=True`, of the effects."""
        check_is_fitted(self)
        if self._is_sparse:
            with self.model_._acquire_snapshot() as snapshot:
                importances = sparse.measure_columns(snapshot, self.n_features_in_)
        else:
            columns = {term.name: term.column.source_columns[0].name for term in self.model_.spec.terms}
            by_column = dict.fromkeys(self._get_column_names(), 0.0)
            for row in self.model_.inspect(top=0).features:
                by_column[columns[row.feature]] += row.bits if row.effect is None else row.effect
            importances = np.array(list(by_column.values()))
        return importances / (importances.sum() or 1)

    def predict_log_proba(self, X: Any) -> Any:
        """The log of `predict_proba`, so minus infinity where that is below 1e-300."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _compute_weights(self, features: Any, labels: Any, classes: Any, sample_weight: Any) -> Any:
        row_count = features.shape[0]
        weights = np.ones(row_count) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        if weights.shape != (row_count,):
            raise OptionError(f"sample_weight must have the shape ({row_count},), not {weights.shape}.")
        check_consistent_length(features, labels)
        if self.class_weight is not None:
            factors: Any = self.class_weight
            if isinstance(self.class_weight, Mapping):
                factors = {key: require_number("A class_weight", factor) for key, factor in self.class_weight.items()}
            elif self.class_weight != "balanced":
                raise OptionError(f"class_weight must be 'balanced' or a mapping, not {self.class_weight!r}.")
            with np.errstate(divide="ignore"):  # A class may have only rows of weight 0.
                by_class = compute_class_weight(factors, classes=classes, y=labels, sample_weight=weights)
            weights = weights * np.nan_to_num(by_class, posinf=0)[pd.Index(classes).get_indexer(labels)]
        if not weights.any():
            raise DataError("Every sample_weight is zero, so there is nothing to learn.")
        return weights

    def _fit_model(self, features: Any, labels: Any, weights: Any, *, is_incremental: bool = False) -> None:
        names = [] if issparse(features) else features.columns
        # There is always a weight column, because a later batch may bring weights.
        target, weight = _get_unused_name("label", names), _get_unused_name("sample_weight", names)
        rows = pd.DataFrame({target: labels, weight: weights})
        settings = {name: getattr(self, name) for name in ("alpha", "ddof", "var_smoothing", "priors")}
        if issparse(features):
            if self.tune or not isinstance(self.kinds, Kind | str | None):
                raise OptionError("A sparse matrix takes one kind for all of its columns in kinds, and no tune.")
            options, kind = FitOptions(target, weight=weight, **settings), as_kind(self.kinds or "multinomial")
            with connect_repository(None, "model", None) as repository:
                self.model_ = sqlnb.Model(repository, sparse.fit_matrix(repository, features, rows, options, kind))
        else:
            self.model_ = sqlnb.fit(
                pd.concat([features, rows], axis="columns"),
                target,
                kinds=self._resolve_incremental_kinds(features) if is_incremental else self._resolve_kinds(features),
                weight=weight,
                exact=target,
                tune=self.tune,
                max_interactions=self.max_interactions if self.tune else None,
                **settings,
            )
        self._is_sparse = issparse(features)

    def _update_model(self, features: Any, labels: Any, weights: Any) -> None:
        model = self.model_
        rows = pd.DataFrame({model.target: labels, model.spec.weight: weights})
        if self._is_sparse:
            with model._acquire_for_write() as snapshot:
                model._snapshot = sparse.add_matrix(model._repository, snapshot, features, rows)
        else:
            for index, frame in self._split_into_frames(features):
                model.update(pd.concat([frame, rows[index].reset_index(drop=True)], axis="columns"))

    def _score_rows(self, X: Any, *, probabilities: bool) -> Any:
        """The predicted classes, or a column of probabilities for each class of `model_`."""
        check_is_fitted(self)
        with _raise_as_value_errors():
            features, model = self._validate_features(X, reset=False), self.model_
            if not self._is_sparse:
                results = pd.concat(
                    model.predict(frame, keep=[], probabilities=probabilities).df()
                    for _, frame in self._split_into_frames(features)
                )
                return results.iloc[:, 2:].to_numpy() if probabilities else results.iloc[:, 0]
            with model._acquire_snapshot() as snapshot:
                if probabilities:
                    return sparse.compute_probabilities(snapshot, features)
                return pd.Index(model.classes)[sparse.predict_class_indexes(snapshot, features)]

    def _validate_features(self, X: Any, *, reset: bool) -> Any:
        """X as a DataFrame or, if it is sparse or the model was fitted on a sparse matrix, as a CSR array."""
        if not issparse(X) and (reset or not self._is_sparse):
            return self._to_frame(X, reset=reset)
        options = {
            "accept_sparse": "csr",
            "dtype": [np.float64, np.float32, np.int64],
            "ensure_all_finite": "allow-nan",
        }
        matrix = csr_array(validate_data(self, X, reset=reset, **options))
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if (reset or self._is_sparse) and (matrix.data < 0).any():
            raise DataError(
                "Negative values in data: a sparse matrix holds counts. Make it dense for Gaussian columns."
            )
        return matrix

    def _split_into_frames(self, features: Any) -> Iterator[tuple[slice, Any]]:
        """A model that was fitted on dense columns reads a sparse matrix in batches, each with its range of rows."""
        if not issparse(features):
            yield slice(None), features
            return
        step = max(1, MAX_DENSE_CELLS // features.shape[1])
        for start in range(0, features.shape[0], step):
            index = slice(start, start + step)
            yield index, pd.DataFrame(features[index].toarray(), columns=self._get_column_names())

    def _get_column_names(self) -> Any:
        return getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])

    def _to_frame(self, X: Any, *, reset: bool) -> Any:
        """X as a DataFrame with the model's names for its columns."""
        if isinstance(X, pd.DataFrame):
            frame = validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            # NumPy would turn the numbers of a mixed list into strings.
            array = np.array(X, dtype=object) if isinstance(X, list) else X
            frame = pd.DataFrame(validate_data(self, array, reset=reset, dtype=None, ensure_all_finite=False))
        frame = frame.set_axis(self._get_column_names(), axis="columns").reset_index(drop=True).infer_objects()
        untyped = [name for name, column in frame.items() if column.dtype == object and column.isna().all()]
        return frame.astype(dict.fromkeys(untyped, "string"))

    def _resolve_kinds(self, features: Any) -> dict[str, Kind]:
        if isinstance(self.kinds, Kind | str):
            return dict.fromkeys(features.columns, as_kind(self.kinds))
        if not isinstance(self.kinds, Mapping | None):
            raise OptionError(f"kinds must be a kind, or map columns to kinds, not {self.kinds!r}.")
        by_position: dict[object, str] = dict(enumerate(features.columns))
        return {by_position.get(key, str(key)): as_kind(kind) for key, kind in (self.kinds or {}).items()}

    def _resolve_incremental_kinds(self, features: Any) -> dict[str, Kind]:
        """Kinds that do not depend on the values of the first batch."""
        declared = self._resolve_kinds(features)
        if self.tune:
            raise OptionError("tune=True would tune the model on one batch. Call fit first, then partial_fit.")
        if without_edges := [
            name for name, kind in declared.items() if isinstance(kind, Binned) and kind.edges is None
        ]:
            raise OptionError(
                f"The bins of {format_values(without_edges)} would be computed from one batch. "
                "Give Binned(edges=...), or call fit first."
            )
        by_dtype = {name: _get_dtype_kind(column) for name, column in features.items()}
        return {name: as_kind(kind) for name, kind in by_dtype.items() if kind} | declared


def _get_dtype_kind(column: Any) -> str | None:
    """None for the columns that `sqlnb.fit` decides by type alone, such as lists and dates."""
    if column.dtype == "category" or pd.api.types.is_bool_dtype(column):
        return "categorical"
    if pd.api.types.is_numeric_dtype(column):
        return "gaussian"
    if pd.api.types.infer_dtype(column) != "string":
        return None
    word_counts = column.dropna().str.split().map(len)
    return "multinomial" if len(word_counts) and word_counts.mean() >= MIN_PROSE_WORD_COUNT else "categorical"


def _validate_labels(y: Any) -> Any:
    if y is None:
        raise OptionError("NaiveBayesClassifier requires y to be passed, but the target y is None.")
    labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    if pd.isna(labels).any() or any(isinstance(label, str) and not label.strip() for label in set(labels)):
        raise DataError("y has missing or blank labels. Leave those rows out.")
    check_classification_targets(labels)
    return labels


def _get_unused_name(name: str, columns: Iterable[str]) -> str:
    used_names = {column.lower() for column in columns}
    while name in used_names:
        name += "_"
    return name


@contextmanager
def _raise_as_value_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise InvalidInput(str(error)) from error
