"""Measures a model on labelled rows."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from sqlnb.analysis.metrics import Evaluation
from sqlnb.analysis.outcomes import compute_metrics, compute_outcomes
from sqlnb.errors import OptionError
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.sources.binding import get_schema_hints
from sqlnb.sources.columns import bind_as_is
from sqlnb.sources.source import open_source
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.model_spec import SEGMENT_KEY
from sqlnb.spec.options import list_names
from sqlnb.workflows.predict import bind_scoring_columns


def evaluate_model(
    snapshot: ModelSnapshot, source: Any, decision: DecisionOptions, by: str | None = None, segments: Sequence[str] = ()
) -> Evaluation:
    """With the keys of some `segments` in place of `by`, the result's `by` has those, and None for all the others."""
    if not isinstance(by, str | int | None):
        raise OptionError(f"by must be the name of one column of the source, not a {type(by).__name__}.")
    engine = snapshot.engine
    with ExitStack() as temp_tables:
        rows = open_source(engine, source, temp_tables, get_schema_hints(snapshot.spec).with_required(list_names(by)))
        column = None if by is None else bind_as_is(rows, by)
        rules = snapshot.spec.rules.resolve(snapshot.classes, decision)
        bindings = bind_scoring_columns(snapshot, rows, labelled=True)
        if segments:
            key = bindings[SEGMENT_KEY]
            column = key.with_sql(engine.dialect.macros("report/segments").filter_keys(key.sql, segments))
        row_count = engine.count_rows(rows.sql)
        table = compute_outcomes(
            snapshot, replace(rows, row_count=row_count), bindings, rules, row_count, temp_tables, column
        )
        return compute_metrics(engine, snapshot.spec, [table], rules.top, column)
