"""Measures two models on the same labelled rows."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from sqlnb.analysis.comparison import ComparedModel, Comparison, compute_comparison
from sqlnb.engines import Engine
from sqlnb.errors import OptionError, require_number
from sqlnb.export.script import check_portable
from sqlnb.parameters.snapshot import ModelSnapshot, create_temp_snapshot
from sqlnb.parameters.statistics import record_variants
from sqlnb.sources.binding import get_schema_hints
from sqlnb.sources.files import get_name_key
from sqlnb.sources.source import open_source
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.workflows.predict import bind_scoring_columns


def compare_models(
    baseline: ModelSnapshot,
    candidate: ModelSnapshot,
    labels: tuple[str, str],
    source: Any,
    confidence: float,
    decision: DecisionOptions,
) -> Comparison:
    """The query runs in the engine of `baseline`."""
    confidence = require_number("confidence", confidence, 0.5, 0.999999)
    if unsupported := decision.keys() & {"min_confidence", "top"}:
        raise OptionError(f"compare needs one prediction for every row, so it does not take {min(unsupported)}.")
    first_target, second_target = baseline.spec.target.name, candidate.spec.target.name
    if get_name_key(first_target) != get_name_key(second_target):
        raise OptionError(f"Cannot compare a model of {first_target!r} with a model of {second_target!r}.")
    first, second = get_schema_hints(baseline.spec), get_schema_hints(candidate.spec)
    text = first.text | second.text
    hints = replace(
        first, text=text, numbers=(first.numbers | second.numbers) - text, required=first.names | second.names
    )
    with ExitStack() as temp_tables:
        rows = open_source(baseline.engine, source, temp_tables, hints)
        rows = replace(rows, row_count=baseline.engine.count_rows(rows.sql))
        snapshots = baseline, _move_snapshot(candidate, baseline.engine, temp_tables)
        first_model, second_model = (
            ComparedModel(
                label,
                snapshot,
                bind_scoring_columns(snapshot, rows, labelled=True),
                snapshot.spec.rules.resolve(snapshot.classes, decision),
            )
            for label, snapshot in zip(labels, snapshots, strict=True)
        )
        return compute_comparison(first_model, second_model, rows, confidence, temp_tables)


def _move_snapshot(snapshot: ModelSnapshot, engine: Engine, temp_tables: ExitStack) -> ModelSnapshot:
    if snapshot.engine.connection is engine.connection:
        return snapshot
    check_portable(snapshot.spec, engine.dialect)
    statistics = snapshot.copy_inputs(engine, temp_tables)
    spec = record_variants(snapshot.spec, statistics)
    moved = create_temp_snapshot(engine, spec, statistics.table, temp_tables, statistics.corrections)
    return moved.with_summaries(statistics.summaries)
