"""The basis functions from which boosting builds a table: thresholds, trends and indicators, and their products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from sqlnb.spec.model_spec import Term

Array = NDArray[Any]

THRESHOLD_WIDTH = 0.03  # of a logistic threshold, as a share of the bins
MAX_DENSE_LEVELS = 300


@dataclass(frozen=True, eq=False)
class Axis:
    """One column at one resolution."""

    term: Term
    levels: Array  # the cells of the term that the axis has; of a large vocabulary, only the sampled ones
    codes: Array  # by row, an index into `levels`
    basis: Any  # by basis function and level; may be sparse

    @cached_property
    def squared_basis(self) -> Any:
        return self.basis * self.basis


Axes = tuple[Axis, ...]  # of one table


def count_cells(axes: Axes) -> int:
    return math.prod(len(axis.levels) for axis in axes)


def find_cells(axes: Axes) -> Array:
    """Each row's cell. The last axis varies fastest, as in parameters/cells.sql."""
    cells = axes[0].codes
    for axis in axes[1:]:
        cells = cells * len(axis.levels) + axis.codes
    return cells


def project_cells(axes: Axes, cell_sums: Array, *, squared: bool = False) -> Array:
    """From an array by cell and output to one by output and basis function."""
    output_count = cell_sums.shape[1]
    for axis in axes:
        cell_sums = cell_sums.reshape(len(axis.levels), -1).T @ (axis.squared_basis if squared else axis.basis).T
    return cell_sums.reshape(output_count, -1)


def expand_coefficients(axes: Axes, coefficients: Array) -> Array:
    """The transpose of `project_cells`."""
    output_count = len(coefficients)
    for axis in reversed(axes):
        coefficients = axis.basis.T @ coefficients.reshape(-1, axis.basis.shape[0]).T
    return coefficients.reshape(-1, output_count)


def create_category_basis(level_count: int) -> Any:
    """An indicator of each level and, unless there are very many, of all the other levels."""
    if level_count > MAX_DENSE_LEVELS:
        return sparse.eye_array(level_count, dtype=np.float32, format="csr")
    indicators = np.eye(level_count, dtype=np.float32)
    return np.r_[indicators, 1 - indicators] if level_count > 2 else indicators


def create_trend_basis(edges: Sequence[float], counts: Array) -> Array:
    """The standardized midpoints of the bins, and a constant. A last extra item of `counts` is the missing level."""
    bin_counts = counts[: len(edges) + 1] + 1e-9
    bounds = np.array(edges) / (max(map(abs, edges), default=0) or 1)
    midpoints = (
        np.convolve(np.pad(bounds, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
        if edges[1:]
        else np.arange(len(bin_counts))
    )
    deviations = midpoints - np.average(midpoints, weights=bin_counts)
    trend = np.clip(deviations / (np.sqrt(np.average(deviations**2, weights=bin_counts)) or 1), -3, 3)
    functions = np.array([(trend - np.average(trend, weights=bin_counts)) / 2, np.ones(len(trend))])
    return _append_missing_level(functions, len(counts))


def create_number_basis(edges: Sequence[float], counts: Array, *, has_indicators: bool = False) -> Array:
    """The trend, a smooth step up and down at each edge and, if `has_indicators`, an indicator of each bin."""
    bin_count = len(edges) + 1
    distances = (np.arange(bin_count) + 0.5 - np.arange(1, bin_count)[:, None]) / bin_count
    above = expit(distances / THRESHOLD_WIDTH).round(3)
    functions = np.concatenate([above, 1 - above, np.eye(bin_count)[1 : -1 if has_indicators else 0]])
    return np.concatenate([create_trend_basis(edges, counts)[:1], _append_missing_level(functions, len(counts))])


def _append_missing_level(functions: Array, level_count: int) -> Array:
    basis = np.pad(functions, (0, level_count - functions.shape[1])).astype(np.float32)
    basis[len(functions) :, -1] = 1
    return basis
