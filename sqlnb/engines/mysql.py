"""MySQL. With PyMySQL, results are streamed and Ctrl-C cancels a statement."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

lazy import pymysql

from sqlnb.engines.dbapi import DbapiEngine
from sqlnb.errors import ConcurrentWriteError, EngineError, Error
from sqlnb.sql.dialects.mysql import TEXT_COLUMN_TYPE, add_primary_key
from sqlnb.sql.fragments import Sql, identifier
from sqlnb.sql.transpiler import transpile

CONFLICT_ERROR_CODES = (1205, 1213, 3058)  # lock wait timeout, deadlock, deadlock of named locks
TRANSACTION_IN_PROGRESS = 1568


class MysqlEngine(DbapiEngine):
    has_write_locks = True

    @property
    def _is_pymysql(self) -> bool:
        return any(base.__module__ == "pymysql.connections" for base in type(self.connection).__mro__)

    def _create_cursor(self) -> Any:
        return self.connection.cursor(pymysql.cursors.SSCursor) if self._is_pymysql else self.connection.cursor()

    def _get_canceller(self, cursor: Any) -> Callable[[], object] | None:
        return self._kill_query if self._is_pymysql else None

    def _kill_query(self) -> None:
        """The protocol can cancel a statement only from a second connection."""
        options = {name: getattr(self.connection, name) for name in ("host", "port", "unix_socket", "user", "password")}
        with closing(pymysql.connect(**options, ssl=getattr(self.connection, "ctx", None))) as other:
            other.cursor().execute(f"KILL QUERY {self.connection.thread_id():d}")

    def _is_conflict(self, error: Exception) -> bool:
        return _get_error_code(error) in CONFLICT_ERROR_CODES

    def _detect_transaction(self) -> bool:
        """The server rejects this statement inside a transaction. PyMySQL's own status is stale after a SELECT."""
        try:
            self._run_unlogged("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        except EngineError as error:
            if _get_error_code(error.__cause__) == TRANSACTION_IN_PROGRESS:
                return True
            raise
        self._run_unlogged("COMMIT")  # Discards that level.
        return False

    @cached_property
    def _requires_primary_key(self) -> bool:
        return any(value == "ON" for _, value in self._run_unlogged("SHOW VARIABLES LIKE 'sql_require_primary_key'"))

    def transpile(self, statement: Sql) -> str:
        """A table gets the invisible primary key only if the server requires one, since it prevents adding another."""
        if statement.startswith("CREATE") and not self._requires_primary_key:
            rules = tuple(rule for rule in self.dialect.rewrite_rules if rule is not add_primary_key)
            return transpile(statement, replace(self.dialect, rewrite_rules=rules))
        return super().transpile(statement)

    @contextmanager
    def lock_writes(self, parts: Sequence[str]) -> Iterator[None]:
        self.check_can_write()
        name = f"'sqlnb_{self._compute_lock_key(parts)}'"
        try:
            if self.run(f"SELECT GET_LOCK({name}, @@lock_wait_timeout)", fetch=True) != [(1,)]:
                raise ConcurrentWriteError(f"Another writer held the lock of {parts[-1]!r} beyond lock_wait_timeout.")
            yield
        finally:
            with suppress(Error):
                self.run(f"SELECT RELEASE_LOCK({name})", fetch=True)

    def widen_text_columns(self, table: Sql) -> None:
        """CREATE TABLE AS sizes a VARCHAR for the values that it was given."""
        names = [name for name, type_ in self.describe(table).items() if type_.startswith("varchar")]
        if changes := [f"MODIFY {self.transpile(identifier(name))} {TEXT_COLUMN_TYPE}" for name in names]:
            self.run(f"ALTER TABLE {self.transpile(table)} {', '.join(changes)}")


def _get_error_code(error: BaseException | None) -> object:
    return error.args[0] if error and error.args else None
