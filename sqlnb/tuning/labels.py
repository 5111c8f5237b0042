"""The classes of the sampled rows, and the test of whether a change of their scores is more than chance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqlnb.tuning.basis import Array


@dataclass(frozen=True)
class Labels:
    classes: Array  # by row, an index into `log_priors`
    weights: Array  # by row, with a mean of 1
    folds: Array  # by row
    log_priors: Array

    @property
    def row_count(self) -> int:
        return len(self.classes)

    @property
    def class_count(self) -> int:
        return len(self.log_priors)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def one_hot(self) -> Array:
        return (self.classes[:, None] == np.arange(self.class_count)).astype(np.float32)


class Significance(NamedTuple):
    z_score: float
    gain: float  # twice the decrease of the summed log loss


class Residuals:
    """The derivatives of the log likelihood by row and output, given the held-out `evidence` by row and class."""

    def __init__(self, labels: Labels, evidence: Array | float = 0) -> None:
        scores = (np.zeros((labels.row_count, 1)) + labels.log_priors + evidence).astype(np.float32)
        self._probabilities = compute_probabilities(reduce_classes(scores))
        self._weights = labels.weights.astype(np.float32)
        targets = labels.one_hot[:, -self._probabilities.shape[1] :]
        self.hessians = self._probabilities * (1 - self._probabilities) * self._weights[:, None]
        self.gradients = (targets - self._probabilities) * self._weights[:, None]
        # Without this, any table would gain by correcting the intercept.
        self.gradients -= self.hessians * self.gradients.sum(axis=0) / self.hessians.sum(axis=0)

    def test_step(self, step: Array) -> Significance:
        """A score test of adding `step`, by row and output. No row's own label may have influenced its step."""
        slopes, weighted = np.einsum("ij,ij->i", step, self.gradients), step * self._probabilities
        variances = np.einsum("ij,ij->i", step, weighted) - np.einsum("ij->i", weighted) ** 2
        slope = max(float(slopes.sum()), 0)
        # The observed variance alone is near 0 where the classes are already separated.
        variance = max(float(slopes @ slopes + self._weights**2 @ variances) / 2, 1e-9)
        # Every two rows of different folds count twice, since each is in the other's step.
        return Significance(slope / (2 * variance) ** 0.5, slope**2 / max(float(self._weights @ variances), 1e-9))


def reduce_classes(scores: Array) -> Array:
    """From a column per class to one per output. Two classes have one output, the log odds of the second."""
    return np.diff(scores) if scores.shape[1] == 2 else scores


def expand_outputs(scores: Array) -> Array:
    """The inverse of `reduce_classes`."""
    return np.c_[-scores, scores] / 2 if scores.shape[1] == 1 else scores


def compute_probabilities(scores: Array) -> Array:
    """The second axis of `scores` is the outputs."""
    if scores.shape[1] == 1:
        return np.asarray(1 / (1 + np.exp(-np.clip(scores, -15, 15))))
    by_output = scores.swapaxes(0, 1).copy()  # NumPy reduces an outer axis several times faster.
    by_output -= by_output.max(axis=0)
    odds = np.exp(np.maximum(by_output, -20, out=by_output), out=by_output)
    odds /= odds.sum(axis=0)
    return np.ascontiguousarray(odds.swapaxes(0, 1))
