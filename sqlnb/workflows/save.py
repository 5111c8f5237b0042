"""Stores a model: a newly trained one, a copy from another database, or one from a pickle."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from sqlnb.engines import Engine, Row, connect
from sqlnb.export.macros import compile_macros
from sqlnb.export.script import check_portable
from sqlnb.parameters.snapshot import ModelSnapshot, get_statistics_columns, upload_corrections
from sqlnb.parameters.statistics import Statistics, summarize_statistics
from sqlnb.sources.binding import get_training_hints
from sqlnb.sources.source import open_source
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.options import FitOptions
from sqlnb.storage.catalog import erase_deleted_data
from sqlnb.storage.history import Change
from sqlnb.storage.repository import ModelRepository
from sqlnb.workflows.fit import train_model


def create_repository(engine: Engine, name: str) -> ModelRepository:
    return ModelRepository(engine, name, compile_macros)


@contextmanager
def connect_repository(db: Any, name: str, dialect: str | None, *, create: bool = False) -> Iterator[ModelRepository]:
    """The repository of the model `name` in `db`. Its engine stays open, unless the block raises."""
    with ExitStack() as on_failure:
        yield create_repository(on_failure.enter_context(closing(connect(db, dialect, create=create))), name)
        on_failure.pop_all()


def fit_and_save(
    repository: ModelRepository, source: Any, options: FitOptions, *, overwrite: bool, keep_versions: int | None = None
) -> ModelSnapshot:
    engine, change = repository.engine, Change("fit", keep_versions)
    with engine.acquire_connection("memory"), ExitStack() as temp_tables:
        # Training takes only the read lock, so other readers of a file wait for the final write alone.
        with engine.acquire_connection("read"):
            repository.check_writable(None, replacing=overwrite)
            rows = open_source(engine, source, temp_tables, get_training_hints(options))
            spec, statistics = train_model(engine, rows, options, temp_tables)
        with engine.acquire_connection("write"):
            return _write_model(
                repository, replace(spec, fit_ids=(secrets.token_hex(6),)), statistics, change, overwrite
            )


def save_copy(repository: ModelRepository, snapshot: ModelSnapshot, *, overwrite: bool) -> ModelSnapshot:
    engine, spec = repository.engine, snapshot.spec
    check_portable(spec, engine.dialect)
    with engine.acquire_connection("write"), ExitStack() as temp_tables:
        repository.check_writable(spec, replacing=overwrite)
        return _write_model(repository, spec, snapshot.copy_inputs(engine, temp_tables), Change("save"), overwrite)


def restore_model(
    repository: ModelRepository, spec: ModelSpec, statistics_rows: Sequence[Row], correction_rows: Sequence[Row]
) -> ModelSnapshot:
    engine = repository.engine
    with engine.acquire_connection("write"), ExitStack() as temp_tables:
        table = engine.upload(get_statistics_columns(spec), statistics_rows, temp_tables)
        corrections = upload_corrections(engine, spec, correction_rows, temp_tables)
        statistics = summarize_statistics(engine, spec, table, corrections)
        return _write_model(repository, spec, statistics, Change("unpickle"), overwrite=False)


def _write_model(
    repository: ModelRepository, spec: ModelSpec, statistics: Statistics, change: Change, overwrite: bool
) -> ModelSnapshot:
    snapshot = repository.write(spec, statistics, change, replacing=overwrite)
    if overwrite:
        erase_deleted_data(repository.engine)
    return snapshot
