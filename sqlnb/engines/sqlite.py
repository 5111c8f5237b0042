"""SQLite, through the standard library's driver."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal
from unicodedata import normalize
lazy import sqlite3

from sqlnb.engines.dbapi import DbapiEngine
from sqlnb.engines.engine import Relation, TableEntry
from sqlnb.engines.records import check_distinct_names
from sqlnb.errors import ConcurrentWriteError, EngineError, Error, ModelNotFoundError
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.dialects.base import SIMPLE_CASE
from sqlnb.sql.dialects.sqlite import SQLITE
from sqlnb.sql.fragments import Sql, identifier

CONFLICT_ERROR_CODES = (5, 6)  # SQLITE_BUSY, SQLITE_LOCKED
INTERRUPT_ERROR_CODE = 9
LOCK_TIMEOUT_SECONDS = 600  # of a file that sqlnb opened; a connection has its own timeout
SIGNAL_CHECK_INSTRUCTIONS = 100_000
# SQLite's own text functions know only ASCII, but a live connection can call Python's.
_SQLITE_WITH_UNICODE = replace(
    SQLITE, functions={**SQLITE.functions, "lower": f"sqlnb_lower({SIMPLE_CASE})", "compose": "sqlnb_compose({0})"}
)
_AFFINITIES = {"INT": "integer", "CHAR|CLOB|TEXT": "text", "REAL|FLOA|DOUB": "double"}  # in order of precedence


class SqliteEngine(DbapiEngine):
    has_write_locks = True

    def __init__(self, connection: Any, dialect: Dialect = SQLITE, *, is_private: bool = False) -> None:
        super().__init__(connection, _SQLITE_WITH_UNICODE, is_private=is_private)
        self.can_compact = is_private
        for name, function in {"sqlnb_lower": str.lower, "sqlnb_compose": partial(normalize, "NFC")}.items():
            with suppress(connection.OperationalError):  # It is defined already, and a statement is active.
                connection.create_function(name, 1, lambda text, f=function: text and f(text), deterministic=True)
        if is_private:
            self._run_unlogged("PRAGMA secure_delete = ON")  # Zeroes the rows and pages that sqlnb deletes.

    def _create_cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor

    def _is_conflict(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in CONFLICT_ERROR_CODES

    @contextmanager
    def _open_cursor(self, statement: str) -> Iterator[Any]:
        """Python runs signal handlers only between its own instructions, which the progress handler provides."""
        # Interrupting a write rolls back the whole transaction, so in the caller's it runs to its end.
        is_cancellable = not self._in_caller_transaction or statement.startswith(("SELECT", "WITH"))
        with self._translate_errors():
            self.connection.set_progress_handler((lambda: False) if is_cancellable else None, SIGNAL_CHECK_INSTRUCTIONS)
        try:
            with super()._open_cursor(statement) as cursor:
                yield cursor
        except EngineError as error:
            if getattr(error.__cause__, "sqlite_errorcode", 0) == INTERRUPT_ERROR_CODE:
                raise KeyboardInterrupt from None  # The driver discards the handler's exception.
            raise
        finally:
            self.connection.set_progress_handler(None, 0)

    @contextmanager
    def _enclose_statement(self) -> Iterator[None]:
        if self._is_in_caller_transaction() and not self.connection.in_transaction:
            self._run_unlogged("BEGIN")  # The driver would defer it until an INSERT, after sqlnb's DDL.
        with super()._enclose_statement():
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._enclose_statement(), self._use_savepoint():  # The outermost savepoint is a transaction.
            yield

    @contextmanager
    def lock_writes(self, parts: Sequence[str]) -> Iterator[None]:
        """SQLite waits for the write lock only if the transaction has not read yet."""
        with ExitStack() as stack:
            deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS * self.is_private
            while not (self.connection.in_transaction or self._is_in_caller_transaction()):
                try:
                    stack.enter_context(self._commit_or_roll_back("BEGIN IMMEDIATE"))
                except ConcurrentWriteError:
                    if time.monotonic() >= deadline:
                        raise
            with self.transaction():
                yield

    @contextmanager
    def acquire_connection(self, access: Literal["memory", "read", "write"] = "read") -> Iterator[None]:
        with super().acquire_connection(access):
            yield
            if access == "write" and self.is_private:
                self._finish_write()

    def _finish_write(self) -> None:
        compacts, self._compaction_requested = self._compaction_requested, False
        if compacts:
            try:
                self.run("VACUUM")
            except Error as error:
                self._warn_of_unerased_data(error)
        # In WAL mode, closing the connection would ignore a failed checkpoint. PASSIVE does not wait for readers.
        try:
            [(is_busy, *_)] = self.run(f"PRAGMA wal_checkpoint({'TRUNCATE' if compacts else 'PASSIVE'})", fetch=True)
        except Error as error:
            raise self._create_checkpoint_error("the -wal file", error, "open the file again") from error
        if compacts and is_busy:
            self._warn_of_unerased_data(EngineError("another connection is reading it"))

    def open_query(self, text: str, temp_tables: ExitStack) -> Relation:
        relation = super().open_query(text, temp_tables)
        # A subquery's second column of a name gets a suffix, as in `Class:1`.
        names = [re.sub(r":\d+$", "", name) for name in super().describe(relation.sql)]
        check_distinct_names(names, relation.label)
        return relation

    def get_default_schema(self) -> tuple[str, ...]:
        return ("main",)

    def list_columns(self, table: Sql, entry: TableEntry) -> list[str]:
        return list(super().describe(table))  # without the scan for types

    def describe(self, relation: Sql) -> dict[str, str]:
        """A column has no type of its own here, so it gets the widest among its values."""
        names = list(super().describe(relation))
        widest = self.fetch(self.dialect.statements.select_widest_types(names, relation))[0]
        return dict(zip(names, (type_ or "text" for type_ in widest), strict=True))

    def describe_table(self, table: Sql) -> dict[str, str]:
        *schema, name = self.dialect.parse_table_name(table)
        pragma = "".join(f"{identifier(part)}." for part in schema) + f"table_info({identifier(name)})"
        return {
            column: next((type_ for pattern, type_ in _AFFINITIES.items() if re.search(pattern, declared, re.I)), "")
            for _, column, declared, *_ in self.run(f"PRAGMA {pragma}", fetch=True)
        }


def open_sqlite_file(path: Path, *, create: bool) -> SqliteEngine:
    try:
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise (EngineError if create or path.exists() else ModelNotFoundError)(
            f"Cannot open {path}: {error}."
        ) from error
    return SqliteEngine(connection, is_private=True)
