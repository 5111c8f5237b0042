"""The terms that tuning may give a column, and the axes on which boosting sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from sqlnb.kinds import Binned, Categorical, Kind, Multinomial, Tokens
from sqlnb.spec.model_spec import Term
from sqlnb.training.folds import sort_by_name
from sqlnb.tuning import basis
from sqlnb.tuning.basis import Array, Axis
from sqlnb.tuning.sample import Sample

ALPHA = 2.0  # pseudo-count of shrinkage toward the priors
TOKEN_ALPHA = 0.1
LARGE_SAMPLE_ROW_COUNT = 10_000
BIN_COUNT, LARGE_SAMPLE_BIN_COUNT = 64, 128
COARSE_BIN_COUNTS = (8, 32)  # the resolutions of a number in an interaction


@dataclass(frozen=True, eq=False)
class ColumnAxes:
    main: Axis
    trend: Axis  # the main axis with only a linear basis
    resolutions: tuple[Axis, ...]  # for interactions, the coarsest first


def generate_candidates(sample: Sample) -> list[Term]:
    """A term for each category and number, and up to two for each text."""
    options = [(term, kind) for term in sort_by_name(sample.plan.spec.terms) for kind in _generate_kinds(term, sample)]
    return [
        Term(id_, term.column, kind, reason="a number" if kind == "binned" else term.reason)
        for id_, (term, kind) in enumerate(options, 1)
    ]


def _generate_kinds(term: Term, sample: Sample) -> Iterator[Kind]:
    if term.kind == "categorical":
        yield Categorical(alpha=ALPHA, missing=True)
    elif isinstance(term.kind, Tokens) and term.shape == "tokens":
        # Each keeps the user's tokenizer and vocabulary limits.
        words = replace(Multinomial(**term.kind.options()), binary=True, normalize=True, alpha=TOKEN_ALPHA)
        is_text = term.column.type == "text"
        yield replace(words, ngrams=(words.sizes[0], max(words.sizes[-1], 2))) if is_text else words
        if is_text and not (words.pattern or words.stop_words or words.characters or words.ascii):
            yield replace(words, characters=True, ngrams=(3, 3))
    else:
        bin_count = LARGE_SAMPLE_BIN_COUNT if sample.labels.row_count > LARGE_SAMPLE_ROW_COUNT else BIN_COUNT
        yield Binned(edges=sample.compute_quantile_edges(term, bin_count), alpha=ALPHA, missing=True)


def create_column_axes(term: Term, cells: Array, level_count: int, term_ids: count[int]) -> ColumnAxes:
    """`cells` has each sampled row's cell of `term`, and `level_count` is how many of them occur in any row."""
    if not isinstance(term.kind, Binned):
        is_large = level_count > basis.MAX_DENSE_LEVELS
        levels, codes = np.unique(cells, return_inverse=True) if is_large else (np.arange(level_count), cells)
        axis = Axis(term, levels, codes, basis.create_category_basis(len(levels)))
        return ColumnAxes(axis, axis, () if is_large else (axis,))

    edges = term.edges
    levels = np.arange(max(level_count, len(edges) + 1))
    counts = np.bincount(cells, minlength=len(levels))
    has_indicators = len(cells) > LARGE_SAMPLE_ROW_COUNT
    main = Axis(term, levels, cells, basis.create_number_basis(edges, counts, has_indicators=has_indicators))
    resolutions = []
    for indexes in dict.fromkeys(_merge_bins(counts[: len(edges) + 1], size) for size in COARSE_BIN_COUNTS):
        kind = replace(term.kind, edges=tuple(edges[index] for index in indexes))
        coarse_term = term if kind == term.kind else replace(term, id=next(term_ids), kind=kind)
        coarse_levels = np.searchsorted([*indexes, len(edges)], levels)
        functions = basis.create_number_basis(kind.edges or (), np.bincount(coarse_levels, counts))
        resolutions.append(Axis(coarse_term, np.unique(coarse_levels), coarse_levels[cells], functions))
    return ColumnAxes(main, replace(main, basis=basis.create_trend_basis(edges, counts)), tuple(resolutions))


def _merge_bins(counts: Array, bin_count: int) -> tuple[int, ...]:
    """The indexes of the edges that leave at most `bin_count` bins of about equal size."""
    if len(counts) <= bin_count:
        return tuple(range(len(counts) - 1))
    masses = counts + 1e-9
    for _ in range(4):  # A bin too large to share has the mass of one, so that the others get the remaining bins.
        masses = np.minimum(masses, masses.sum() / bin_count)
    merged = np.floor(bin_count * (np.cumsum(masses) - masses / 2) / masses.sum())
    return tuple(np.flatnonzero(np.diff(merged)).tolist())
