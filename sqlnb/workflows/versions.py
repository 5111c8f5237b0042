"""Lists a model's versions, and publishes a retained one again."""

from contextlib import ExitStack
from datetime import datetime

from sqlnb.engines import DuckDBEngine
from sqlnb.engines.records import Records
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.result import Result, Select
from sqlnb.storage.history import Change, History
from sqlnb.storage.repository import ModelRepository

VERSION_COLUMNS = {
    "version": "BIGINT",
    "time": "TIMESTAMP",
    "operation": "TEXT",
    "rows": "BIGINT",
    "sqlnb_version": "TEXT",
    "status": "TEXT",
    "restored_version": "BIGINT",
}


def create_version_result(history: History) -> Result:
    """The rows are in memory, so they have the same types on every engine."""
    statuses = dict.fromkeys(history.retained, "retained") | {history.version: "current"}
    rows = [
        (
            entry.version,
            entry.time and datetime.fromisoformat(entry.time).replace(tzinfo=None),
            entry.operation,
            entry.row_count,
            entry.sqlnb_version,
            statuses.get(entry.version, "discarded"),
            entry.restored_version,
        )
        for entry in history.log
    ]
    engine, columns = DuckDBEngine(), dict(zip(VERSION_COLUMNS, zip(*rows, strict=True), strict=True))
    select = engine.dialect.statements.select_all(Records.from_columns(columns, VERSION_COLUMNS).sql)
    return Result(engine, lambda: Select(select, list(VERSION_COLUMNS)))


def restore_version(repository: ModelRepository, base: ModelSnapshot, version: int) -> ModelSnapshot:
    """Stores the state of `version` in place of `base`, as a new version."""
    with ExitStack() as temp_tables:
        with repository.detect_lost_race(base):
            restored = repository.read_version(version)
            statistics = restored.copy_inputs(repository.engine, temp_tables)
        change = Change("rollback", restored_version=restored.version)
        return repository.write(restored.spec, statistics, change, replacing=base)
