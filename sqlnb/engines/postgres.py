"""PostgreSQL, through psycopg 3 or 2.

Every statement is in a transaction or savepoint, so a failure does not abort the caller's transaction.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

lazy from psycopg.rows import tuple_row
lazy from psycopg2.extensions import cursor as psycopg2_cursor

from sqlnb.engines.dbapi import DbapiEngine
from sqlnb.engines.engine import BATCH_ROW_COUNT, Row
from sqlnb.errors import EngineError, OptionError
from sqlnb.sql.dialects import get_dialect
from sqlnb.sql.fragments import Sql, literal

CONFLICT_SQLSTATES = ("40001", "40P01", "55P03")  # serialization failure, deadlock, lock timeout
# Compiling a model's long expressions takes longer than running them, and a category's text needs every digit.
REQUIRED_SETTINGS = {"jit": "off", "extra_float_digits": "1"}


class PostgresEngine(DbapiEngine):
    has_write_locks = True
    _has_required_settings = False

    @property
    def _is_psycopg2(self) -> bool:
        return not hasattr(self.connection, "pgconn")

    def _create_cursor(self) -> Any:
        """It returns tuples, whatever the connection's default."""
        if self._is_psycopg2:
            return self.connection.cursor(cursor_factory=psycopg2_cursor)
        return self.connection.cursor(row_factory=tuple_row)

    def _get_canceller(self, cursor: Any) -> Callable[[], object] | None:
        return self.connection.cancel if self._is_psycopg2 else None

    def _is_conflict(self, error: Exception) -> bool:
        return getattr(error, "pgcode" if self._is_psycopg2 else "sqlstate", None) in CONFLICT_SQLSTATES

    @contextmanager
    def _enclose_statement(self) -> Iterator[None]:
        with self.transaction():
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._has_required_settings:
            with self._use_savepoint():
                yield
            return
        try:
            self._has_required_settings = True
            with self._join_transaction() if self._is_in_caller_transaction() else self._begin_transaction():
                yield
        finally:
            self._has_required_settings = False

    @contextmanager
    def _begin_transaction(self) -> Iterator[None]:
        with self._commit_or_roll_back("BEGIN" if self.connection.autocommit else None):
            # A stricter level would hide the commit of a writer that this one has waited for.
            self._run_unlogged(f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_format_settings(REQUIRED_SETTINGS)}")
            yield

    @contextmanager
    def _join_transaction(self) -> Iterator[None]:
        with self._use_savepoint():
            columns = ", ".join(f"current_setting('{name}')" for name in REQUIRED_SETTINGS)
            [values] = self._run_unlogged(f"SELECT {columns}")
            self._run_unlogged(_format_settings(REQUIRED_SETTINGS))
            yield
            self._run_unlogged(_format_settings(dict(zip(REQUIRED_SETTINGS, values, strict=True))))

    @contextmanager
    def lock_writes(self, parts: Sequence[str]) -> Iterator[None]:
        """An advisory lock needs no table and blocks no reader. It lasts until the outermost transaction ends."""
        with self.transaction():
            self.run(f"SELECT pg_advisory_xact_lock({self._compute_lock_key(parts)})")
            yield

    def fetch_batches(self, select: Sql) -> Iterator[list[Row]]:
        with self.transaction():
            self._run_unlogged(f"DECLARE sqlnb_rows NO SCROLL CURSOR FOR {self._prepare_select(select)}")
            while rows := self._run_unlogged(f"FETCH {BATCH_ROW_COUNT} FROM sqlnb_rows"):
                yield rows
            self._run_unlogged("CLOSE sqlnb_rows")


def _format_settings(settings: dict[str, str]) -> str:
    return "; ".join(f"SET LOCAL {name} = {literal(value)}" for name, value in settings.items())


def open_postgres_url(url: str) -> PostgresEngine:
    try:
        import psycopg
    except ImportError:
        raise OptionError("PostgreSQL needs the postgres extra: pip install '.[postgres]' in the checkout.") from None
    try:
        return PostgresEngine(psycopg.connect(url, autocommit=True), get_dialect("postgres"), is_private=True)
    except psycopg.Error as error:
        message = str(error)
    # A malformed URL is echoed in pieces, so every piece of the password goes. No cause is chained either.
    passwords = re.findall(r"://[^:]*:(.*)@", url, re.S) + re.findall(r"password=([^&]*)", url)
    pieces = {piece for text in passwords for form in (text, unquote(text)) for piece in re.split("[@/:?]", form)}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        message = message.replace(piece, "***")
    raise EngineError(f"Cannot connect to PostgreSQL: {message.strip()}")
