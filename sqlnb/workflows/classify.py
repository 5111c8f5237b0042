"""The steps of `sqlnb classify`, which trains a model that is never stored."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from sqlnb.engines import Engine
from sqlnb.errors import DataError
from sqlnb.parameters.snapshot import ModelSnapshot, create_temp_snapshot
from sqlnb.sources.binding import get_schema_hints, get_training_hints
from sqlnb.sources.columns import bind_as_is
from sqlnb.sources.source import Source, open_source
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.options import FitOptions
from sqlnb.workflows.fit import train_model


def prepare_classification(
    engine: Engine, train: Any, new: Any, options: FitOptions, temp_tables: ExitStack
) -> tuple[ModelSnapshot, Any]:
    """A temporary model of `train`, and the source to score: `new`, or else the unlabelled rows of `train`."""
    rows = open_source(engine, train, temp_tables, get_training_hints(options))
    spec, statistics = train_model(engine, rows, options, temp_tables)
    snapshot = create_temp_snapshot(engine, spec, statistics.table, temp_tables, statistics.corrections)
    snapshot = snapshot.with_summaries(statistics.summaries)
    if new is not None:
        return snapshot, new
    if rows.is_schemaless and str(getattr(train, "path", train)) != "-":
        # Read again with the model's hints, so that the excluded columns keep their original text.
        rows = open_source(engine, train, temp_tables, get_schema_hints(spec))
    return snapshot, _select_unlabelled_rows(engine, rows, spec)


def _select_unlabelled_rows(engine: Engine, rows: Source, spec: ModelSpec) -> Source:
    sql = engine.dialect.render("workflows/unlabelled", source=rows, target=bind_as_is(rows, spec.target.name))
    if not (row_count := engine.count_rows(sql)):
        raise DataError(
            f"Every row of {rows.label} has a label, so there is none to classify. "
            "Name the new rows too, or measure the model with: sqlnb evaluate --folds 5."
        )
    return replace(rows, sql=sql, position=None, row_count=row_count)
