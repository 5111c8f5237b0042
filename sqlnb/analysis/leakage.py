"""Detects target leakage."""

from collections.abc import Mapping, Sequence
from itertools import batched, pairwise

from sqlnb.analysis.drift import get_sample_row_count
from sqlnb.engines import Engine
from sqlnb.errors import warn
from sqlnb.parameters.statistics import TermSummary
from sqlnb.sources.columns import Bindings
from sqlnb.sources.source import Source
from sqlnb.spec.model_spec import ModelSpec, Term

MIN_ROW_COUNT = 30
MIN_MINORITY_ROW_COUNT = 15  # with fewer rows outside the largest class, ranges can be disjoint by chance


def warn_of_leaks(
    engine: Engine, source: Source, spec: ModelSpec, bindings: Bindings, summaries: Mapping[int, TermSummary]
) -> None:
    """Warns of a category that determines nearly every row's class, or a number whose class ranges are disjoint."""
    target = summaries[0]
    if target.non_null_count < MIN_ROW_COUNT or target.cells < 2:
        return

    def find_disjoint_terms(terms: Sequence[Term], limit: int | None) -> dict[Term, list[int]]:
        """The terms on which no two classes overlap, each with its classes' row counts."""
        disjoint = {}
        for batch in batched(terms, engine.dialect.unpivot_batch_size, strict=False):
            context = {"spec": spec, "source": source.sql, "bindings": bindings, "terms": batch, "limit": limit}
            rows = engine.fetch(engine.dialect.render("analysis/class_ranges", **context))
            by_class = [batched(numbers, 3, strict=True) for class_, *numbers in rows if class_ is not None]
            for term, *ranges in zip(batch, *by_class, strict=True):
                ranges = sorted((low, high, count) for low, high, count in ranges if count)
                if ranges and all(high < next_low for (_, high, _), (next_low, _, _) in pairwise(ranges)):
                    disjoint[term] = [count for _, _, count in ranges]
        return disjoint

    # An overlap in the first rows rules a term out, so only the other terms are read in full.
    numeric_terms = spec.get_terms_by_shape("normal")
    suspects = list(find_disjoint_terms(numeric_terms, get_sample_row_count(numeric_terms))) if numeric_terms else []
    leaks = {
        term.name
        for term, counts in find_disjoint_terms(suspects, None).items()
        if len(counts) == target.cells and sum(counts) - max(counts) >= MIN_MINORITY_ROW_COUNT
    }
    baseline_error_count = target.non_null_count - target.majority_count
    for term in spec.get_terms_by_shape("value"):
        summary = summaries.get(term.id, TermSummary())
        has_repeated_values = not term.components and 5 * summary.vocabulary <= summary.non_null_count
        if has_repeated_values and target.non_null_count - summary.majority_count <= 0.01 * baseline_error_count:
            leaks.add(term.name)
    for name in sorted(leaks):
        warn(
            f"Column {name!r} determines the target {spec.target.name!r}, which suggests leakage. "
            "If it is unavailable at prediction time, pass it in exclude= (--exclude)."
        )
