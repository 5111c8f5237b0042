"""Delivers the scoring query of a source: as a lazy `Result`, or written to a table."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache
from typing import Any

from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.result import Result, Select
from sqlnb.sources.binding import get_schema_hints
from sqlnb.sources.source import Source, open_source
from sqlnb.spec.options import Names, list_names
from sqlnb.storage.output_table import TableOptions, write_table

type QueryCompiler = Callable[[ModelSnapshot, Source], Select]


def create_lazy_result(
    snapshot: ModelSnapshot,
    acquire_snapshot: Callable[[], AbstractContextManager[ModelSnapshot]],
    source: Any,
    compile_query: QueryCompiler,
    *,
    keep: Names | None,
    is_row_aligned: bool,
) -> Result:
    """A result whose query is compiled again whenever `acquire_snapshot` gives a new snapshot.

    If it `is_row_aligned` with `source`, it takes the source's index and the original values of the `keep` columns.
    """
    engine = snapshot.engine
    with ExitStack() as temp_tables:
        rows = open_source(engine, source, temp_tables, get_schema_hints(snapshot.spec))
        get_query = lru_cache(1)(lambda current: compile_query(current, rows))
        get_query(snapshot)  # Invalid arguments raise now, not when the result is read.

        def get_current_query() -> Select:
            with acquire_snapshot() as current:
                return get_query(current)

        index, originals, row_count = None, {}, rows.row_count if is_row_aligned else None
        if is_row_aligned and not isinstance(source, Source):  # The caller may have filtered a `Source`.
            kept = rows.columns if keep is None else set(map(rows.find_column, list_names(keep)))
            index, originals = rows.index, {name: values for name, values in rows.originals.items() if name in kept}
        return Result(
            engine,
            get_current_query,
            access=rows.access,
            temp_tables=temp_tables,
            index=index,
            originals=originals,
            row_count=row_count,
        )


def write_result_table(
    snapshot: ModelSnapshot, source: Any, compile_query: QueryCompiler, options: TableOptions
) -> Result:
    """Writes the query's rows to a table, and returns a result that reads that table."""
    engine = snapshot.engine
    engine.check_can_write()
    with ExitStack() as temp_tables:
        rows = open_source(engine, source, temp_tables, get_schema_hints(snapshot.spec))
        table = write_table(engine, options, compile_query(snapshot, rows).expand(), source, rows)
        select = Select(engine.dialect.statements.select_all(table), list(engine.describe_table(table)))
    return Result(engine, lambda: select, access="read")
