"""Any DB-API connection.

Outside a transaction of the caller's, each statement is committed or rolled back, so none stays open. Inside one, this
engine only reads: DDL would commit it. The engines with savepoints override that.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from sqlnb.engines.concurrency import run_cancellably
from sqlnb.engines.engine import BATCH_ROW_COUNT, Row
from sqlnb.engines.server import ServerEngine
from sqlnb.errors import ConcurrentWriteError, EngineError, Error, OptionError, warn
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql

REVISION_GUARD_MESSAGE = "The model changed after this query was made. Call predict again."  # See storage/manifest.sql.


class DbapiEngine(ServerEngine):
    def __init__(self, connection: Any, dialect: Dialect, *, is_private: bool = False) -> None:
        super().__init__(connection)
        self.dialect, self.is_private = dialect, is_private
        self.label = f"the {dialect.name} database"
        if is_private:
            self.release_connection = connection.close
        # Whether a layer above the driver has begun a transaction, which the server may not have seen yet.
        self.is_transaction_pending: Callable[[], bool] = lambda: False
        self._in_own_transaction = False
        self._in_caller_transaction: bool | None = None  # None until it is detected for the current operation
        self._undropped_tables: list[Sql] = []

    # What differs between drivers.

    def _create_cursor(self) -> Any:
        return self.connection.cursor()

    def _get_canceller(self, cursor: Any) -> Callable[[], object] | None:
        """The function that cancels the cursor's statement from another thread. None if the driver handles Ctrl-C."""
        return getattr(cursor, "cancel", None)

    def _execute_on(self, cursor: Any, statement: str) -> None:
        cursor.execute(statement)

    def _get_column_types(self, cursor: Any) -> dict[str, str]:
        return {column[0]: self.dialect.get_type_name(column) for column in cursor.description}

    def _is_conflict(self, error: Exception) -> bool:
        return False

    def _detect_transaction(self) -> bool:
        if self.dialect.transaction_test_sql:
            return bool(self._run_unlogged(self.dialect.transaction_test_sql)[0][0])
        return bool(
            getattr(self.connection, "in_transaction", False)  # redshift_connector
            or getattr(getattr(self.connection, "info", None), "transaction_status", 0)  # psycopg
            or hasattr(getattr(self.connection, "transaction", None), "id")  # trino
        )

    # Statements.

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # Drivers share no base class.
            message = str(error).split("LINE ")[0].strip()[:2000]
            if f"{REVISION_GUARD_MESSAGE} Now" in message:
                raise ConcurrentWriteError(REVISION_GUARD_MESSAGE) from error
            if re.search("too many columns|target lists can have at most", message, re.I):
                message += ". Keep fewer of the source's columns with keep= (--keep), or use fewer features."
            error_type = ConcurrentWriteError if self._is_conflict(error) else EngineError
            raise error_type(f"{self.dialect.name}: {message}") from error

    def _cancel_statement(self, cursor: Any) -> None:
        if cancel := self._get_canceller(cursor):
            with suppress(Exception):  # It has ended already.
                cancel()

    def _call_driver[T](self, cursor: Any, function: Callable[[], T]) -> T:
        if self._get_canceller(cursor) is None:
            return function()
        return run_cancellably(function, partial(self._cancel_statement, cursor))

    @contextmanager
    def _open_cursor(self, statement: str) -> Iterator[Any]:
        with self._translate_errors():
            cursor = self._create_cursor()
            try:
                self._call_driver(cursor, partial(self._execute_on, cursor, statement))
                yield cursor
            except KeyboardInterrupt, GeneratorExit:  # Closing an unbuffered cursor reads its remaining rows.
                self._cancel_statement(cursor)
                raise
            finally:
                with suppress(Exception):  # It reports the cancellation.
                    cursor.close()

    def _read_cursor(self, cursor: Any, row_count: int | None = None) -> list[Row]:
        fetch = partial(cursor.fetchmany, row_count) if row_count else cursor.fetchall
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in self._call_driver(cursor, fetch)]

    def _run_unlogged(self, statement: str) -> list[Row]:
        with self._open_cursor(statement) as cursor:
            # Some drivers run a statement only as its result is read.
            return self._read_cursor(cursor) if cursor.description else []

    def _run(self, statement: str, *, fetch: bool) -> list[Row]:
        if not fetch:
            self.check_can_write()
        with self._enclose_statement():
            return self._run_unlogged(statement)

    def fetch_batches(self, select: Sql) -> Iterator[list[Row]]:
        with self._enclose_statement(), self._open_cursor(self._prepare_select(select)) as cursor:
            while rows := self._read_cursor(cursor, BATCH_ROW_COUNT):
                yield rows

    def describe(self, relation: Sql) -> dict[str, str]:
        select = self.transpile(self.dialect.statements.select_all(relation, 0))
        with self._enclose_statement(), self._open_cursor(select) as cursor:
            types = self._get_column_types(cursor)
            self._read_cursor(cursor)
            return types

    # Transactions.

    def _is_in_caller_transaction(self) -> bool:
        # With savepoints, another model's engine may begin a transaction on this connection during an operation.
        if self._in_caller_transaction is None or (self.dialect.transactional and not self._in_own_transaction):
            self._in_caller_transaction = self.is_transaction_pending() or self._detect_transaction()
        return self._in_caller_transaction

    def _is_read_only(self) -> bool:
        return not self.dialect.transactional and self._is_in_caller_transaction()

    def _create_open_transaction_error(self, consequence: str) -> OptionError:
        return OptionError(
            f"The connection has an open transaction, {consequence}. Nothing was changed. "
            "Commit or roll back first, or connect with autocommit."
        )

    def check_can_write(self) -> None:
        if self._is_read_only():
            raise self._create_open_transaction_error(f"which sqlnb cannot write in on {self.dialect.name}")

    @contextmanager
    def _enclose_statement(self) -> Iterator[None]:
        """Ends the transaction that a statement may begin implicitly."""
        if self._in_own_transaction or self._is_in_caller_transaction():
            if self.dialect.errors_abort_transaction and not self._in_own_transaction:
                raise self._create_open_transaction_error(f"which any failed query would abort on {self.dialect.name}")
            yield
        else:
            with self._commit_or_roll_back():
                yield

    @contextmanager
    def _commit_or_roll_back(self, begin_sql: str | None = None) -> Iterator[None]:
        """A transaction of sqlnb's. With autocommit, some drivers do not end one that `begin_sql` began."""
        try:
            self._in_own_transaction = True
            if begin_sql:
                self._run_unlogged(begin_sql)
            yield
            if begin_sql:
                self._run_unlogged("COMMIT")
            else:
                with self._translate_errors():
                    self.connection.commit()
        except BaseException:
            with suppress(Exception):
                self._run_unlogged("ROLLBACK") if begin_sql else self.connection.rollback()
            raise
        finally:
            self._in_own_transaction = False

    @contextmanager
    def dml_transaction(self) -> Iterator[None]:
        if self.dialect.begin_sql:
            self.check_can_write()
            # The outer block ends the transaction that a driver without autocommit has begun implicitly.
            with self._commit_or_roll_back(), self._commit_or_roll_back(self.dialect.begin_sql):
                yield
        else:
            with self.transaction():
                yield

    @contextmanager
    def _use_savepoint(self) -> Iterator[None]:
        self._run_unlogged("SAVEPOINT sqlnb")
        try:
            yield
            self._run_unlogged("RELEASE SAVEPOINT sqlnb")
        except BaseException:
            with suppress(Error):
                self._run_unlogged("ROLLBACK TO SAVEPOINT sqlnb")
                self._run_unlogged("RELEASE SAVEPOINT sqlnb")
            raise

    # Temporary tables. In a transaction that DDL would commit, subqueries replace them.

    def create_temp_table(self, select: Sql, temp_tables: ExitStack, schema: Sequence[str] = ()) -> Sql:
        if self._is_read_only():
            return self.dialect.verbatim(f"(\n{self.transpile(select)}\n)")
        return super().create_temp_table(select, temp_tables, schema)

    def upload(self, columns: Mapping[str, str], rows: Sequence[Row], temp_tables: ExitStack) -> Sql:
        if self._is_read_only():
            return self.create_temp_table(self.dialect.select_constant_rows(columns, rows), temp_tables)
        return super().upload(columns, rows, temp_tables)

    def drop_temp_table(self, table: Sql) -> None:
        with suppress(Error):
            if self._is_read_only():
                self._undropped_tables.append(table)
            else:
                super().drop_temp_table(table)

    def _begin_operation(self) -> None:
        if not self._in_own_transaction:
            self._in_caller_transaction = None
            tables, self._undropped_tables = self._undropped_tables, []
            for table in tables:
                self.drop_temp_table(table)

    def close(self) -> None:
        super().close()
        if tables := ", ".join(self._undropped_tables):
            self._undropped_tables.clear()
            warn(f"Dropping the scratch tables {tables} would commit the open transaction. Drop them after it ends.")


class BigQueryEngine(DbapiEngine):
    """google-cloud-bigquery's DB-API."""

    def _execute_on(self, cursor: Any, statement: str) -> None:
        cursor.execute(statement.replace("%", "%%"))  # It unescapes these even without parameters.

    def _get_column_types(self, cursor: Any) -> dict[str, str]:
        """`description` omits that a column is an array. `query_job` is None for a query that ran without a job."""
        fields = getattr(getattr(cursor, "_query_rows", None), "schema", ())
        return super()._get_column_types(cursor) | {field.name: "array" for field in fields if field.mode == "REPEATED"}
