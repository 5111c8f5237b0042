"""Corrections of the tokens' evidence: a linear support vector machine per class, on TF-IDF features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sqlnb.tuning.basis import Array
from sqlnb.tuning.labels import Labels

L2_PENALTY = 0.5
ITERATIONS = 15


def fit_token_corrections(documents: Sequence[Any], labels: Labels) -> tuple[list[Array], Array]:
    """For each of the `documents`, sparse by row and token, a table by token and class; and the held-out evidence."""
    scales = [_compute_idf(matrix) / np.float32(len(documents) ** 0.5) for matrix in documents]
    normalized = [sparse.diags_array(np.maximum(matrix.sum(axis=1), 1) ** -0.5) @ matrix for matrix in documents]
    scale = np.concatenate(scales)
    features, targets = sparse.hstack(normalized, "csr") @ sparse.diags_array(scale), labels.one_hot
    evidence, mean = np.zeros_like(targets), np.zeros((len(scale), labels.class_count), np.float32)
    for fold in range(labels.fold_count):
        is_training = labels.folds != fold
        table = _fit_svm(features[is_training], targets[is_training], labels.weights[is_training].astype(np.float32))
        evidence[~is_training] = features[~is_training] @ table
        mean += table / labels.fold_count
    return np.split(mean * scale[:, None], np.cumsum(list(map(len, scales)))[:-1]), evidence


def _compute_idf(documents: Any) -> Array:
    """Scaled to a mean square of 1 over the occurrences."""
    frequencies = documents.sum(axis=0)
    idf = np.log(documents.shape[0] / frequencies) + 1
    return np.asarray(idf / np.sqrt(np.average(idf**2, weights=frequencies)), np.float32)


def _fit_svm(features: Any, targets: Array, weights: Array) -> Array:
    """Minimizes the squared hinge loss by preconditioned conjugate gradients.

    A token gets a coefficient only in the classes in which it occurs, so the result is as sparse as the statistics.
    """
    transposed, signs, weights = features.T.tocsr(), 2 * targets - 1, weights[:, None]
    preconditioner = (transposed @ targets > 0) / (0.1 * transposed.power(2) @ weights + L2_PENALTY)
    scores = np.tile(signs.mean(axis=0), (len(signs), 1))
    table, direction, previous_gradient = np.zeros((3, *preconditioner.shape), np.float32)
    previous_norm = np.inf
    for _ in range(ITERATIONS):
        gradient = transposed @ (np.maximum(1 - signs * scores, 0) * signs * weights) - L2_PENALTY * table
        step = gradient * preconditioner
        if (norm := float(np.vdot(gradient, step))) < 1e-9:
            break
        direction = step + max(norm - float(np.vdot(previous_gradient, step)), 0) / previous_norm * direction
        previous_gradient, previous_norm, score_direction = gradient, norm, features @ direction
        step_size, square, overlap = 0.0, np.vdot(direction, direction), np.vdot(table, direction)
        for _ in range(2):  # Newton's method along the direction
            violations = np.maximum(1 - signs * (scores + step_size * score_direction), 0) * weights
            slope = np.vdot(violations * signs, score_direction) - L2_PENALTY * (overlap + step_size * square)
            step_size += slope / (np.vdot((violations > 0) * weights, score_direction**2) + L2_PENALTY * square)
        table += step_size * direction
        scores += step_size * score_direction
    return np.asarray(table)
