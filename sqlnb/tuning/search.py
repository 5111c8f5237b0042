"""The steps of tuning: select and boost tables, correct the tokens, and weight both against the counts' evidence."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from scipy import sparse

from sqlnb.engines import Engine, Relation
from sqlnb.errors import OptionError
from sqlnb.kinds import Interaction
from sqlnb.parameters.statistics import Statistics
from sqlnb.spec.limits import MAX_TUNED_FEATURES
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.training.counting import TrainingPlan, add_date_differences
from sqlnb.training.statistics import compute_statistics, validate_statistics
from sqlnb.tuning.basis import Array, Axes, count_cells, find_cells
from sqlnb.tuning.boosting import Booster
from sqlnb.tuning.candidates import ALPHA, create_column_axes, generate_candidates
from sqlnb.tuning.evidence import compute_held_out_evidence, compute_log_likelihoods
from sqlnb.tuning.labels import Residuals, reduce_classes
from sqlnb.tuning.sample import MIN_ROWS, CountedTerms, Sample
from sqlnb.tuning.selection import MIN_Z_BESIDE_OTHERS, TableSelection
from sqlnb.tuning.tokens import fit_token_corrections
from sqlnb.tuning.triples import compute_pair_transfers
from sqlnb.tuning.weights import Prior, fit_weights

TERMS_PER_COLUMN = 3
# The precisions of the first two are divided by the class count.
COUNTS_PRIOR, BOOSTING_PRIOR, TEXT_PRIOR = Prior(0, 60), Prior(0.7, 30), Prior(0, 3)


@dataclass(frozen=True)
class Corrections:
    """Fitted tables that share one weight."""

    tables: Sequence[tuple[Term, Array, Array]]  # a term, some of its cells, and an array by those cells and class
    evidence: Array  # held out, by row and class
    prior: Prior


@dataclass(frozen=True)
class Fit:
    """Terms, the cells that the sampled rows have in each, and their corrections."""

    row_cells: Mapping[Term, Any]
    corrections: Sequence[Corrections] = ()
    interactions: Mapping[Term, Axes] = field(default_factory=dict)


def tune_spec(
    engine: Engine, source: Relation, plan: TrainingPlan, temp_tables: ExitStack
) -> tuple[ModelSpec, Statistics]:
    if len(plan.spec.terms) > MAX_TUNED_FEATURES:
        raise OptionError(f"Tuning takes at most {MAX_TUNED_FEATURES:,} features. Choose some with features=.")
    with ExitStack() as sample_tables:
        searched = add_date_differences(engine, plan)
        column_count = len(searched.spec.terms)
        term_count = TERMS_PER_COLUMN * column_count + min(plan.spec.max_interactions, column_count**2)
        sample = Sample(engine, source, searched, term_count, sample_tables)
        if len(sample.classes) > 1 and sample.labels.row_count >= MIN_ROWS:
            candidates = CountedTerms(sample, generate_candidates(sample), sample_tables)
            return _weight_terms(sample, _fit_terms(sample, candidates), temp_tables)
    note = f"Tuning needs {MIN_ROWS} rows and two classes, so this is the textbook model."
    statistics = compute_statistics(engine, plan.spec, source, plan.bindings, temp_tables, plan.hints)
    return validate_statistics(engine, replace(plan.spec, tuning=note), statistics), statistics


def _fit_terms(sample: Sample, candidates: CountedTerms) -> Fit:
    cells_by_id, residuals = candidates.fetch_row_cells(), Residuals(sample.labels)
    row_cells = {term: cells_by_id[term.id] for term in candidates.spec.terms if term.id in cells_by_id}
    # The counts cover all rows, so they can confirm a column that is too weak for the sample alone.
    confirmed = set()
    for term, cells in row_cells.items():
        evidence = compute_held_out_evidence(sample, term, cells, candidates.counts[term.id])
        if residuals.test_step(reduce_classes(evidence)).z_score > MIN_Z_BESIDE_OTHERS:
            confirmed.add(term.name)
    value_cells = {term: cells for term, cells in row_cells.items() if term.shape == "value"}
    token_cells = {term: cells for term, cells in row_cells.items() if term.shape != "value" and term.name in confirmed}
    tables = _fit_tables(sample, value_cells, confirmed, count(len(candidates.spec.terms) + 1))
    texts = _fit_texts(sample, token_cells)
    # A model needs a term, even if it has no effect.
    kept = {**tables.row_cells, **texts.row_cells} or {candidates.spec.terms[0]: None}
    return Fit(kept, [*tables.corrections, *texts.corrections], tables.interactions)


def _fit_tables(sample: Sample, row_cells: Mapping[Term, Any], confirmed: set[str], term_ids: count[int]) -> Fit:
    columns = [create_column_axes(term, cells.indices, cells.shape[1], term_ids) for term, cells in row_cells.items()]
    booster = Booster(sample.labels)
    selection = TableSelection(booster, columns, [column for column in columns if column.main.term.name in confirmed])
    selection.fit_columns()
    selection.fit_interactions(sample.plan.spec.max_interactions, len(sample.classes))

    terms: dict[Axes, Term] = {
        (axis,): axis.term for column in selection.columns for axis in (column.main, column.trend, *column.resolutions)
    }
    for axes in selection.interactions.values():
        parts, kind = tuple(axis.term for axis in axes), Interaction(alpha=ALPHA)
        terms[axes] = Term(next(term_ids), parts[0].column, kind, components=parts, reason="they act together")
    tables = [(terms[axes], _list_cells(axes), table) for axes, table in booster.steps]
    prior = BOOSTING_PRIOR._replace(precision=BOOSTING_PRIOR.precision / len(sample.classes))
    return Fit(
        {term: _create_row_cells(axes) for axes, term in terms.items()},
        [Corrections(tables, booster.evidence, prior)],
        {terms[axes]: axes for axes in selection.interactions.values()},
    )


def _list_cells(axes: Axes) -> Array:
    return axes[0].levels if len(axes) == 1 else np.arange(count_cells(axes))


def _create_row_cells(axes: Axes) -> Any:
    cells = _list_cells(axes)[find_cells(axes)]
    return sparse.csr_array((np.ones(len(cells), np.float32), cells, np.arange(len(cells) + 1)))


def _fit_texts(sample: Sample, row_cells: Mapping[Term, Any]) -> Fit:
    if not row_cells:
        return Fit({})
    tokens = {term: np.unique(cells.indices) for term, cells in row_cells.items()}
    fitted, evidence = fit_token_corrections([row_cells[term][:, tokens[term]] for term in tokens], sample.labels)
    tables = [(term, tokens[term], table) for term, table in zip(tokens, fitted, strict=True)]
    return Fit(row_cells, [Corrections(tables, evidence, TEXT_PRIOR)])


def _weight_terms(sample: Sample, fit: Fit, temp_tables: ExitStack) -> tuple[ModelSpec, Statistics]:
    terms = sorted(fit.row_cells, key=lambda term: term.id)
    counted = CountedTerms(sample, terms, temp_tables)
    priors = [*(_get_prior(term, terms, len(sample.classes)) for term in terms), *(c.prior for c in fit.corrections)]
    evidence = np.zeros((len(priors), len(sample.classes), sample.labels.row_count), np.float32)
    for index, term in enumerate(terms):
        if (cells := fit.row_cells[term]) is not None:
            evidence[index] = compute_held_out_evidence(sample, term, cells, counted.counts[term.id]).T
    for index, corrections in enumerate(fit.corrections, len(terms)):
        evidence[index] = corrections.evidence.T
    weights, biases = fit_weights(evidence, priors, sample.labels)

    term_weights = dict(zip(terms, weights.tolist(), strict=False))
    tables = _sum_corrections(fit.corrections, weights[len(terms) :])
    whole_tables = {}
    for term in fit.interactions:
        cells, table = tables[term]
        log_likelihoods, _ = compute_log_likelihoods(sample, term, counted.counts[term.id], cells)
        whole_tables[term] = table + term_weights[term] * log_likelihoods
    for term, transfer in compute_pair_transfers(fit.interactions, whole_tables):
        tables[term] = tables[term][0], tables[term][1] + transfer
    statistics = replace(counted.statistics, corrections=counted.store_corrections(tables, temp_tables))
    return _finalize_spec(replace(counted.spec, terms=_apply_weights(term_weights)), sample, biases), statistics


def _sum_corrections(groups: Sequence[Corrections], weights: Array) -> dict[Term, tuple[Array, Array]]:
    tables: dict[Term, tuple[Array, Array]] = {}
    for corrections, weight in zip(groups, weights, strict=True):
        for term, cells, table in corrections.tables:
            tables[term] = cells, weight * table + tables.get(term, (cells, 0))[1]
    return tables


def _get_prior(term: Term, terms: Sequence[Term], class_count: int) -> Prior:
    if term.shape == "tokens":
        return TEXT_PRIOR
    # An interaction's counts repeat those of its parts, whose weights may therefore be negative.
    is_repeated = any({*term.column_names} < {*other.column_names} for other in terms if other.components)
    return Prior(COUNTS_PRIOR.mean, COUNTS_PRIOR.precision / class_count, is_repeated)


def _apply_weights(weights: Mapping[Term, float]) -> tuple[Term, ...]:
    weighted: dict[Term, Term] = {}
    for term, weight in weights.items():
        weighted[term] = replace(term, weight=weight, components=tuple(weighted[part] for part in term.components))
    return tuple(weighted.values())


def _finalize_spec(spec: ModelSpec, sample: Sample, biases: Array) -> ModelSpec:
    """The biases were fitted to the rows' own shares, so priors that the user gave still shift the result."""
    textbook, used = sample.plan.spec, {term.name for term in spec.terms if not term.components}
    dropped = [(term.name, "not confirmed by held-out rows") for term in textbook.terms if term.name not in used]
    is_implied = len(textbook.get_terms_by_kind("complement")) == len(textbook.terms) and textbook.priors == "uniform"
    return replace(
        spec,
        priors=None if is_implied else textbook.priors,
        biases=tuple(zip(sample.classes, map(float, biases), strict=True)),
        excluded_columns=textbook.excluded_columns + tuple(dropped),
        tuning=f"Tuned on {sample.labels.row_count:,} rows. A missing value is evidence too.",
    )
