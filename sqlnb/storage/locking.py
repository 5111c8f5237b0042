"""Mutual exclusion on an engine without locks: only one writer can create a table of a given name."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlnb.engines import Engine
from sqlnb.errors import ConcurrentWriteError, EngineError
from sqlnb.sql.fragments import Sql

LOCK_SUFFIX = "_sqlnb_lock"
LOCK_EXPIRY_SECONDS = 3600  # A process that is killed cannot drop its lock table.


@contextmanager
def hold_lock_table(engine: Engine, parts: Sequence[str]) -> Iterator[None]:
    """Raises `ConcurrentWriteError` if another writer of `parts` is inside this block."""
    if engine.has_write_locks:
        yield
        return
    table = engine.quote_table(*parts[:-1], parts[-1] + engine.dialect.fold_case(LOCK_SUFFIX))
    if not (_try_create(engine, table) or (_drop_if_expired(engine, table) and _try_create(engine, table))):
        raise ConcurrentWriteError(
            f"Another writer holds the lock table {table}, so nothing was written. Repeat the call. "
            f"If that writer was killed, drop the table, or it expires after {LOCK_EXPIRY_SECONDS // 60} minutes."
        )
    try:
        yield
    finally:
        engine.drop_temp_table(table)


def _try_create(engine: Engine, table: Sql) -> bool:
    select = engine.dialect.select_constant_rows({"locked_at": "BIGINT"}, [(int(time.time()),)])
    try:
        engine.execute(engine.dialect.statements.create(table, select))
    except EngineError as error:
        if re.search(r"already", str(error), re.I):  # Drivers share no error code for an existing table.
            return False
        raise
    return True


def _drop_if_expired(engine: Engine, table: Sql) -> bool:
    with suppress(EngineError):  # Its holder has dropped it meanwhile.
        rows = engine.fetch(engine.dialect.statements.select([Sql("t.locked_at")], table))
        if rows and time.time() - rows[0][0] > LOCK_EXPIRY_SECONDS:
            engine.execute(engine.dialect.statements.drop(table))
            return True
    return False
