"""A table of statistics, and its summary."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from sqlnb.engines import Engine
from sqlnb.spec.limits import MAX_LIKELIHOODS
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.fragments import Sql


@dataclass(frozen=True)
class TermSummary:
    """Aggregates of one term's statistics. See parameters/summary.sql."""

    vocabulary: int = 0  # distinct values
    cells: int = 0  # pairs of value and class; for the target, classes
    non_null_count: int = 0
    singleton_count: int = 0  # values that occur once
    majority_count: int = 0  # rows in the most frequent class of their value
    has_overflow: int = 0
    has_negative_counts: int = 0
    has_precision_loss: int = 0
    has_poor_shift: int = 0
    missing_count: int = 0
    variant_count: int = 0  # values that are blank or another value's spelling
    has_formatted_text: int = 0  # a category may be a number, a date, an email address or blank


@dataclass(frozen=True)
class Statistics:
    table: Sql
    summaries: Mapping[int, TermSummary]  # by term id; 0 is the target
    corrections: Sql | None = None  # of a tuned model, which cannot be derived from the counts


def count_likelihoods(summaries: Mapping[int, TermSummary], terms: Iterable[Term]) -> int:
    """The number of likelihoods of `terms`: their distinct values times the classes."""
    limits = {term.id: getattr(term.kind, "max_vocabulary", None) or MAX_LIKELIHOODS + 1 for term in terms}
    return sum(min(summary.vocabulary, limits.get(id_, 0)) for id_, summary in summaries.items()) * summaries[0].cells


def count_segments(engine: Engine, statistics: Sql) -> int:
    return engine.count_rows(engine.dialect.macros("sources/segments").select_segments(statistics))


def summarize_statistics(engine: Engine, spec: ModelSpec, table: Sql, corrections: Sql | None = None) -> Statistics:
    rows = engine.fetch(engine.dialect.render("parameters/summary", spec=spec, statistics=table))
    return Statistics(table, {int(id_): TermSummary(*map(int, numbers)) for id_, *numbers in rows}, corrections)


def record_variants(spec: ModelSpec, statistics: Statistics) -> ModelSpec:
    term_ids = {id_ for id_, summary in statistics.summaries.items() if id_ and summary.variant_count}
    if spec.has_corrections:  # Its interactions also have the combinations that no row had.
        term_ids |= {term.id for term in spec.terms if any(part.id in term_ids for part in term.components)}
    return replace(spec, variant_feature_ids=tuple(sorted(term_ids)))
