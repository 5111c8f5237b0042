"""Buffers a large result in a temporary file, so that it needs neither much memory nor an open cursor."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from sqlnb.engines.duckdb_engine import DuckDBEngine
from sqlnb.engines.engine import Row
from sqlnb.engines.records import Records, infer_type, to_python_value
from sqlnb.errors import EngineError

MAX_BUFFER_BYTES = 8 << 20
DUCKDB_SETTINGS = "SET memory_limit = '512MB'; SET threads = 1"  # Beyond the limit, DuckDB spills to disk.


def spool_batches(batches: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """Consumes `batches` now, and returns an iterator over their copies."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(SpooledTemporaryFile(MAX_BUFFER_BYTES))
        for batch in batches:
            pickler = pickle.Pickler(file)
            pickler.dispatch_table = {memoryview: lambda view: (bytes, (view.tobytes(),))}
            try:
                pickler.dump(batch)
            except OSError as error:
                raise EngineError(f"Cannot buffer the result in the temporary directory: {error.strerror}.") from error
        on_failure.pop_all()
    return _read_batches(file)


def _read_batches(file: IO[bytes]) -> Iterator[list[Row]]:
    with file:
        size = file.tell()
        file.seek(0)
        while file.tell() < size:
            yield pickle.load(file)


@contextmanager
def load_into_duckdb(batches: Iterable[list[Row]], columns: Sequence[str]) -> Iterator[Any]:
    """`batches` as a relation of a temporary DuckDB. The column types are inferred from all of them."""
    samples: list[dict[str, list[Any]]] = [{} for _ in columns]  # per column, one batch of each inferred type

    def sample_types(batch: list[Row]) -> list[Row]:
        for by_type, column in zip(samples, zip(*batch, strict=True), strict=True):
            if values := [value for value in map(to_python_value, column) if value is not None]:
                by_type.setdefault(infer_type(values), values)
        return batch

    spooled = spool_batches(map(sample_types, batches))
    types = {name: _unify_types(by_type) for name, by_type in zip(columns, samples, strict=True)}
    with closing(DuckDBEngine()) as local, ExitStack() as temp_tables:
        statements = local.dialect.statements
        local.run(DUCKDB_SETTINGS)
        empty = Records.from_columns(dict.fromkeys(columns, ()), types)
        table = local.create_temp_table(statements.select_all(empty.sql), temp_tables)
        for batch in spooled:
            records = Records.from_columns(dict(zip(columns, zip(*batch, strict=True), strict=True)), types)
            local.execute(statements.insert(table, statements.select_all(records.sql)))
        with local.open_duckdb_relation(statements.select_all(table), columns) as relation:
            yield relation


def _unify_types(samples: dict[str, list[Any]]) -> str:
    type_ = infer_type(list(chain.from_iterable(samples.values())))
    # A batch that is no sample may have more integer digits than the samples.
    return type_.replace("DECIMAL(18,", "DECIMAL(38,") if len(samples) > 1 else type_
