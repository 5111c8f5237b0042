"""The tables and files that a source reads, which no output may replace."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from sqlnb.engines import Engine, lineage
from sqlnb.errors import Error, OptionError
from sqlnb.sources import files
from sqlnb.sources.source import Query, get_access_mode
from sqlnb.sql.fragments import Sql

LOG_SUFFIXES = (".wal", "-wal", "-journal")  # DuckDB's and SQLite's, which can hold committed rows


def reads_table(engine: Engine, source: Any, parts: Sequence[str]) -> bool:
    """Whether `source` reads the existing table `parts`. Raises `Error` if that cannot be determined."""
    with _bind_source(engine, source) as relation:
        if relation is not None:
            if engine.has_common_files(relation, engine.quote_table(*parts)):
                return True
            source_tables = lineage.find_tables(engine, relation)
        elif engine.may_share_database(source):
            source_tables = lineage.find_relation_tables(source)  # A cursor shares the connection's database.
        else:
            return False
    # The engine resolves the target's name too. A temporary table may hide the one in the default schema.
    targets = {engine.quote_table(*parts), *([engine.qualify_table(parts[0])] if len(parts) == 1 else [])}
    target_tables = [table for target in targets for table in lineage.find_tables(engine, target)]
    return any(lineage.is_same_table(one, other) for one in source_tables for other in target_tables)


def find_input_files(engine: Engine, *sources: Any) -> Iterator[Path]:
    """The files of the database and of `sources`. It is lazy, because only an output that exists needs them."""
    for source in sources:
        yield from _find_named_files(source)
    with engine.acquire_connection("read"):
        paths = [path for file in lineage.find_database_files(engine) for path in add_log_files(file)]
        for source in sources:
            try:
                with _bind_source(engine, source) as relation:
                    paths += lineage.find_files(engine, relation) if relation else []
                if relation is None and isinstance(source, duckdb.DuckDBPyRelation):
                    paths += lineage.find_relation_files(source)
            except Error as error:
                raise OptionError(
                    f"The output file exists, and sqlnb cannot determine whether the source reads it ({error}). "
                    "Write to a new file, or delete the existing one first."
                ) from error
    yield from paths


def add_log_files(database: Path) -> list[Path]:
    return [database, *(Path(f"{database}{suffix}") for suffix in LOG_SUFFIXES)]


def _find_named_files(source: Any) -> list[Path]:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and files.looks_like_file(source)):
        source = files.file(source)
    if not isinstance(source, files.File):
        return []
    return [Path("/dev/stdin")] if source.path == "-" else source.paths()


@contextmanager
def _bind_source(engine: Engine, source: Any) -> Iterator[Sql | None]:
    """`source` as a relation of `engine`, without reading it. None if its rows come from outside the engine."""
    with ExitStack() as temp_tables:
        relation = None
        if isinstance(source, Query):
            temp_tables.enter_context(engine.use_user_catalog())
            relation = engine.parse_query(source.text)
        elif isinstance(source, str) and get_access_mode(source) == "read" and (table := engine.find_table(source)):
            relation = table.sql
        else:
            relation = engine.register_relation(source, temp_tables)
        yield relation
