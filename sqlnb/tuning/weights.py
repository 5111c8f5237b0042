"""Fits a weight per source of held-out evidence and a bias per class, which also calibrates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from sqlnb.tuning.basis import Array
from sqlnb.tuning.labels import Labels

MAX_ITERATIONS = 60


class Prior(NamedTuple):
    """A normal prior on a weight."""

    mean: float
    precision: float
    is_signed: bool = False  # the weight may be negative


BIAS_PRIOR = Prior(0, 3, is_signed=True)


def fit_weights(evidence: Array, priors: Sequence[Prior], labels: Labels) -> tuple[Array, Array]:
    """The weights and the biases of least penalized log loss. `evidence` is by source, class and row."""
    source_count, class_count, row_count = evidence.shape
    flat, row_weights = evidence.reshape(source_count, -1), labels.weights.astype(np.float32)
    means, precisions, is_signed = np.array([*priors, *[BIAS_PRIOR] * class_count]).T
    true_indexes = labels.classes, np.arange(row_count)
    # Steps are taken in units of each parameter's rough standard error, which speeds convergence.
    squares = np.r_[np.einsum("ij,ij->i", flat, flat), np.full(class_count, row_count)]
    scale = (0.3 / class_count * squares + precisions) ** -0.5

    def compute_objective(scaled: Array) -> tuple[float, Array]:
        values = scaled * scale
        scores = np.tensordot(values[:source_count].astype(np.float32), evidence, 1)
        scores += (labels.log_priors + values[source_count:]).astype(np.float32)[:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -60))  # Smaller results are slow, and negligible.
        totals = odds.sum(axis=0)
        residuals = odds / totals
        residuals[true_indexes] -= 1
        residuals *= row_weights
        gradient = np.r_[flat @ residuals.ravel(), residuals.sum(axis=1)] + precisions * (values - means)
        loss = labels.weights @ (np.log(totals) - scores[true_indexes])
        return loss + precisions @ (values - means) ** 2 / 2, gradient * scale

    bounds = [(None if is_free else 0, None) for is_free in is_signed]
    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-5, "maxcor": 20}
    values = (
        scale
        * minimize(compute_objective, means / scale, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    )
    return values[:source_count], values[source_count:]
