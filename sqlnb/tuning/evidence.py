"""The log likelihoods of parameters/likelihoods.sql, on the counts outside each sampled row's fold."""

from typing import Any

import numpy as np
from scipy import sparse

from sqlnb.spec.model_spec import Term
from sqlnb.tuning.basis import Array
from sqlnb.tuning.sample import Sample


def compute_held_out_evidence(sample: Sample, term: Term, row_cells: Any, counts: Any) -> Array:
    """By row and class. `row_cells` is sparse by sampled row and cell, and `counts` of all rows by cell and class."""
    labels = sample.labels
    evidence = np.zeros((labels.row_count, labels.class_count), np.float32)
    row_counts = labels.one_hot * (labels.weights * sample.mean_weight)[:, None]
    if sample.plan.groups:  # The rows outside the sample belong to the held-out groups too.
        counts = sparse.csr_array(row_cells.T @ row_counts)
    for fold in range(labels.fold_count):
        rows = np.flatnonzero(labels.folds == fold)
        cells = np.unique((in_fold := row_cells[rows]).indices)
        in_fold = in_fold[:, cells]
        table, is_known = compute_log_likelihoods(sample, term, counts, cells, in_fold.T @ row_counts[rows])
        evidence[rows] = in_fold @ table / np.sqrt(np.maximum(in_fold @ is_known, 1))[:, None]
    return evidence


def compute_log_likelihoods(
    sample: Sample, term: Term, counts: Any, cells: Array, held_out_counts: Array | float = 0
) -> tuple[Array, Array]:
    """By each of the `cells` and class, without the `held_out_counts`; and whether each cell still has rows."""
    shares, totals = np.exp(sample.labels.log_priors), np.zeros((len(cells), len(sample.classes)))
    totals[cells < counts.shape[0]] = counts[cells[cells < counts.shape[0]]].toarray()
    others = np.where(totals - held_out_counts > 1e-6 * totals, totals - held_out_counts, 0)
    is_known = others.any(axis=1)
    vocabulary = np.count_nonzero(counts.sum(axis=1)) - np.count_nonzero(totals.any(axis=1) & ~is_known)
    class_totals = np.maximum(counts.sum(axis=0, dtype=float) - (totals - others).sum(axis=0), 0)
    alphas = term.kind.options()["alpha"] * (shares if term.shape == "value" else 1)
    table = np.log((others + alphas) / (class_totals + alphas * max(vocabulary, 1))) * is_known[:, None]
    # Taking out what all classes share changes no probability, and leaves float32 its digits.
    return table - (table @ shares)[:, None], is_known
