"""Warns of rows to score that are unlike those of training."""

from collections.abc import Sequence, Sized

from sqlnb.analysis.drift_query import SEVERE_PSI, compile_live_select, is_segment_term, list_drift_terms
from sqlnb.analysis.drift_screen import screen_terms
from sqlnb.engines import Relation
from sqlnb.errors import warn
from sqlnb.kinds import DATE_PARTS
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.sources.columns import Bindings
from sqlnb.sources.source import Source
from sqlnb.spec.model_spec import SEGMENT_KEY, Term
from sqlnb.training.profiling import HEAD_ROW_COUNT

SAMPLE_CELLS = 50_000
FEWEST_ROWS = 5
MAX_NAMED_COLUMNS = 20


def warn_of_drift(snapshot: ModelSnapshot, source: Source, bindings: Bindings) -> None:
    """Screens the first rows, so that the usual cost does not grow with the job. All rows confirm a finding."""
    if source.row_count is not None and source.row_count < FEWEST_ROWS:
        return
    terms = list_drift_terms(snapshot.spec)
    suspects = screen_terms(snapshot, source, get_sample_row_count(terms), bindings, terms)
    if suspects and (findings := _describe_drift(snapshot, source, bindings, suspects)):
        warn(f"Many values in {source.label} are unlike those of training: {'; '.join(findings[:MAX_NAMED_COLUMNS])}.")


def _describe_drift(snapshot: ModelSnapshot, rows: Relation, bindings: Bindings, terms: Sequence[Term]) -> list[str]:
    cells = snapshot.engine.dialect.macros("analysis/drift/training")
    columns = ("feature_id", "psi", "cause", "null_rate", "unseen_rate", "largest_shift")
    select = compile_live_select(snapshot, rows, bindings, terms, columns)
    results = {id_: figures for id_, psi, *figures in snapshot.engine.fetch(select) if (psi or 0) > SEVERE_PSI}
    drifted = [term for term in terms if term.id in results]
    # Rows of a few segments differ from all the training rows, although each may be like its own segment's.
    has_other_segments = any(is_segment_term(snapshot.spec, term) for term in drifted)
    findings = []
    for term in drifted:
        cause, null_rate, unseen_rate, largest_shift = results[term.id]
        name = bindings[term.name].name if term.name in bindings else term.name
        is_calendar_part, is_rise = term.column.operation in DATE_PARTS, " rose " in largest_shift
        if cause == cells.ROWS and is_rise:
            findings.append(f"{name!r} is {null_rate:.0%} missing")
        elif cause == cells.UNSEEN and is_rise:
            findings.append(f"{name!r} is {unseen_rate:.0%} not seen in training")
        elif not has_other_segments and not is_calendar_part:  # Every batch has its own dates.
            findings.append(f"in {name!r}, {largest_shift}")
    return findings


def warn_of_unknown_segments(snapshot: ModelSnapshot, rows: Relation, bindings: Bindings) -> None:
    """For an evaluation, which leaves out the rows that get no prediction."""
    engine, spec = snapshot.engine, snapshot.spec
    if not spec.segment or spec.pooling:
        return
    columns = bindings[SEGMENT_KEY], bindings[spec.target.name], bindings.get(spec.weight or "")
    unknown = engine.dialect.macros("sources/segments").select_unknown_rows(
        rows.sql, *columns, snapshot.tables["priors"]
    )
    if row_count := engine.count_rows(unknown):
        warn(
            f"{row_count:,} labelled rows are in an unknown segment of {spec.segment.name!r}, so they are not "
            "evaluated. With pooling= (--pooling) they would get the model of all rows."
        )


def get_sample_row_count(features: Sized) -> int:
    return min(HEAD_ROW_COUNT, max(SAMPLE_CELLS // len(features), 200))
