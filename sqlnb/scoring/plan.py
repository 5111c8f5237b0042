"""Chooses how a query scores rows. Nothing here reads a database or writes SQL."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from sqlnb.spec.limits import LIMITS, PlannerLimits
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.dialects import Dialect


@dataclass(frozen=True)
class ScoringPlan:
    """The wide layout has a column per class and is faster. The long one has a row per class and stays small."""

    layout: Literal["wide", "long"] = "long"
    array_terms: tuple[Term, ...] = ()  # looked up in a constant array; the other lookup terms are joined


def plan_scoring(
    spec: ModelSpec,
    class_count: int,
    dialect: Dialect,
    row_count: int | None = None,
    get_vocabulary_sizes: Callable[[], Mapping[int, int]] = dict,
    limits: PlannerLimits = LIMITS,
) -> ScoringPlan:
    """`get_vocabulary_sizes` covers the terms that may be inlined as arrays. It is called only if the plan needs it."""
    if spec.partition_keys:  # The wide layout has one partition's parameters as its constants.
        return ScoringPlan()
    if len(spec.scored_terms) * class_count > limits.max_wide_expressions:
        return ScoringPlan()
    # DuckDB has no limit of its own, but only a row count can show that a slow plan will be repaid.
    is_limited = row_count is None or not dialect.is_native
    if is_limited and _estimate_planning_cost(spec, class_count, limits) > dialect.max_terms:
        return ScoringPlan()
    if 3 * len(spec.scored_terms) + 5 * class_count > dialect.max_columns:  # Each is a column of that many stages.
        return ScoringPlan()
    if row_count is not None and _is_long_faster(spec, class_count, row_count, limits):
        return ScoringPlan()
    arrays = (
        _select_array_terms(spec, class_count, dialect, get_vocabulary_sizes(), limits) if dialect.has_arrays else ()
    )
    return ScoringPlan("wide", arrays) if len(spec.lookup_terms) - len(arrays) <= dialect.max_joins else ScoringPlan()


def should_join_segments_wide(
    spec: ModelSpec, class_count: int, dialect: Dialect, row_count: int | None, limits: PlannerLimits = LIMITS
) -> bool:
    """Whether scoring/wide/segments.sql can score `spec`, and is faster than the long layout for `row_count`."""
    if not spec.segment or spec.can_rule_out or spec.get_terms_by_shape("tokens"):
        return False
    plan = plan_scoring(spec.with_segments(()), class_count, dialect, row_count, limits=limits)
    column_count = len(spec.numeric_terms) * (4 + 4 * class_count) + class_count
    return plan.layout == "wide" and len(spec.scored_terms) < dialect.max_joins and column_count < dialect.max_columns


def should_score_partitions_together(
    spec: ModelSpec,
    row_counts: Collection[int],
    class_count: int,
    likelihood_count: int,
    limits: PlannerLimits = LIMITS,
) -> bool:
    """Whether one long query over partitions of `row_counts` is faster than a query for each."""
    return (
        _is_long_faster(spec, class_count, max(row_counts), limits)
        and len(row_counts) * likelihood_count <= limits.max_partitioned_likelihoods
    )


def _is_long_faster(spec: ModelSpec, class_count: int, row_count: int, limits: PlannerLimits) -> bool:
    """Whether the long layout scores `row_count` rows before a wide query would be planned."""
    token_count = limits.typical_document_length * len(spec.get_terms_by_shape("tokens"))
    cell_count = row_count * class_count * (len(spec.scored_terms) + token_count + limits.ranking_cells)
    planning_cost = _estimate_planning_cost(spec, class_count, limits)
    return cell_count < limits.wide_layout_min_cells * max(1, planning_cost / limits.wide_layout_expressions)


def _estimate_planning_cost(spec: ModelSpec, class_count: int, limits: PlannerLimits) -> int:
    """In expressions of a model with few classes."""
    return len(spec.scored_terms) * (class_count + class_count**2 // limits.quadratic_class_count)


def _select_array_terms(
    spec: ModelSpec, class_count: int, dialect: Dialect, vocabulary_sizes: Mapping[int, int], limits: PlannerLimits
) -> tuple[Term, ...]:
    """The terms with small vocabularies, and as many of the others as exceed the dialect's join limit."""
    sizes = {
        term: vocabulary_sizes[term.id] * class_count
        for term in spec.scored_terms
        if term.shape == "value" and vocabulary_sizes.get(term.id)
    }
    excess_join_count = len(spec.lookup_terms) - dialect.max_joins
    # A tuned model computes an interaction's index from those of its columns, which is far faster than a join.
    indexed_terms = [term for term in spec.effect_terms if term.kind != "categorical"]
    terms = [
        term
        for index, term in enumerate(sorted(sizes, key=sizes.__getitem__))
        if sizes[term] <= limits.max_array_size or index < excess_join_count or term in indexed_terms
    ]
    totals = accumulate(sizes[term] for term in terms)
    return tuple(term for term, total in zip(terms, totals, strict=True) if total <= limits.max_total_array_size)


def select_polynomial_terms(spec: ModelSpec, stable_ids: Collection[int], limits: PlannerLimits = LIMITS) -> list[Term]:
    """The numeric terms to evaluate in expanded form, which halves the operations but is not always stable."""
    terms = [
        term
        for term in spec.numeric_terms
        if term.id in stable_ids and term.shape != "tokens" and "max_deviations" not in term.kind.options()
    ]
    return terms if len(terms) >= limits.min_polynomial_terms else []
