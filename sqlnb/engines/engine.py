"""The interface of an engine. Only engines run SQL."""

import hashlib
import logging
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

lazy import numpy as np

from sqlnb.engines.concurrency import get_shared_lock
from sqlnb.errors import EngineError, Error, OptionError, warn
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql, identifier
from sqlnb.sql.transpiler import transpile

log = logging.getLogger("sqlnb")

TEMP_TABLE_PREFIX = "sqlnb_scratch_"
BATCH_ROW_COUNT = 5_000  # of `fetch_batches`

Row = tuple[Any, ...]
Form = Literal["rows", "pandas", "polars", "arrow", "numpy", "native"]


def generate_temp_name() -> str:
    return TEMP_TABLE_PREFIX + secrets.token_hex(6)


@dataclass(frozen=True)
class Relation:
    """A table expression, and what is known about its rows."""

    sql: Sql
    label: str = "the input"
    position: Sql | None = None  # an expression over the alias `t` that sorts the rows into their order
    is_rescannable: bool = True  # scanning it once per column costs no more than scanning it once
    row_count: int | None = None  # roughly, if known without a scan
    is_dictionary_encoded: bool = False  # as the text of a DuckDB or Parquet file usually is


class TableEntry(NamedTuple):
    is_plain: bool = True  # It is no view and has no generated column, so reading it runs no stored SQL.
    definition: str = ""  # the CREATE statement, if the catalog query returns it


class Engine(ABC):
    dialect: Dialect
    label: str
    stores_macros = False
    stores_views = False  # The likelihoods of a large model may be a view.
    can_prepare = False  # `get_prepared_statement` may return a name.
    preserves_types = False  # Its results have types as exact as Arrow's.
    can_compact = False  # It opened its database file by path, and `request_compaction` rewrites that file.
    is_shared = True  # Other writers can change the tables that a model reads.
    can_create_schemas = False  # It opened its database by path, so no other client is at hand to do that.
    scratch_schema: Sequence[str] = ()  # for the tables that stand in for temporary ones, if the engine has none
    has_write_locks = False  # `lock_writes` excludes other writers.

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.release_connection: Callable[[], object] = lambda: None  # called by `close`
        self._lock = get_shared_lock(id(connection))  # Several models may use one connection.
        self._deferred_cleanups: list[ExitStack] = []
        self._retained_tables = ExitStack()
        self._closed = False
        self._compaction_requested = False

    @abstractmethod
    def _run(self, statement: str, *, fetch: bool) -> list[Row]:
        """Runs the engine's own SQL, and raises `EngineError` or `ConcurrentWriteError` if it fails."""

    @abstractmethod
    def describe(self, relation: Sql) -> dict[str, str]:
        """The engine's name for the type of each column."""

    def describe_table(self, table: Sql) -> dict[str, str]:
        """The declared type of each column. It is empty for a column that stores any value unchanged."""
        return self.describe(table)

    def widen_text_columns(self, table: Sql) -> None:  # noqa: B027 - optional
        """Removes the length limits of text columns, where CREATE TABLE AS infers them."""

    def transaction(self) -> AbstractContextManager[None]:
        """Makes the block atomic, where the engine can. It joins a transaction that the caller has open."""
        return nullcontext()

    def dml_transaction(self) -> AbstractContextManager[None]:
        """As `transaction`, for a block without DDL, which more engines can make atomic."""
        return self.transaction()

    def lock_writes(self, parts: Sequence[str]) -> AbstractContextManager[object]:
        """Waits for other sqlnb writers of the table `parts`, which need not exist, and blocks them. Reentrant."""
        return nullcontext()

    def _compute_lock_key(self, parts: Sequence[str]) -> int:
        name = ".".join([*(parts[:-1] or self.get_default_schema())[-1:], parts[-1]]).lower()
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])

    def check_can_write(self) -> None:  # noqa: B027 - optional
        """Raises `OptionError` if a write would end the caller's transaction."""

    @abstractmethod
    def fetch_batches(self, select: Sql) -> Iterator[list[Row]]:
        """The rows of `select`, in bounded memory. The connection is busy until the iterator ends."""

    @abstractmethod
    def read(self, select: Sql, form: Form, columns: Sequence[str]) -> Any:
        """The result of `select` in `form`."""

    def prepare_read(self, select: Sql, row_count: int | None, temp_tables: ExitStack) -> Sql:
        """A query of the same rows that `read` converts to a DataFrame or Arrow sooner. `row_count` is an estimate."""
        return select

    @abstractmethod
    def open_duckdb_relation(self, select: Sql, columns: Sequence[str]) -> AbstractContextManager[Any]:
        """The result of a query as a DuckDB relation, for writing to a file."""

    def get_native_result(self, select: Sql, columns: Sequence[str]) -> Any:
        """The engine's lazy form of `select`, which stays valid after `acquire_connection` ends."""
        return self.read(select, "native", columns)

    @abstractmethod
    def find_table(self, name: str) -> Relation | None:
        """The table or view that a user named."""

    @abstractmethod
    def list_tables(self, schema: Sequence[str] = ()) -> dict[str, TableEntry]:
        """The tables and views of `schema`, by name. An empty `schema` is the default one, here and below."""

    @abstractmethod
    def list_schemas(self) -> list[tuple[str, ...]]:
        """The user's schemas, each with the qualifiers that it needs. Empty if the engine cannot list them."""

    @abstractmethod
    def get_default_schema(self) -> tuple[str, ...]:
        """As `list_schemas` gives it. Empty if it is unknown."""

    def list_columns(self, table: Sql, entry: TableEntry) -> list[str]:
        """The column names of a plain table of `list_tables`."""
        return list(self.describe(table))

    def list_other_objects(self) -> list[Row]:
        """The schema and name of each object that is no table or view, and that compaction could affect."""
        return []

    def lacks_schema(self, schema: Sequence[str]) -> bool:
        """True only if the schema is known not to exist."""
        names = {parts[-1].lower() for parts in self.list_schemas()} if len(schema) == 1 else set()
        return bool(names) and schema[0].lower() not in names

    def create_schema(self, schema: Sequence[str]) -> None:
        self.run(f"CREATE SCHEMA {identifier(*schema)}")

    def open_query(self, text: str, temp_tables: ExitStack) -> Relation:
        """The result of a SELECT that a user wrote."""
        return Relation(self.parse_query(text), "the query", is_rescannable=False)

    def parse_query(self, text: str) -> Sql:
        """A user's SELECT as a subquery."""
        select = re.sub(r";[\s;]*(--[^\n']*\s*)*\Z", "", text)
        return self.dialect.verbatim(f"(\n{select}\n)")

    def use_user_catalog(self) -> AbstractContextManager[None]:
        """Inside it, unqualified names resolve as they do in a user's query."""
        return nullcontext()

    def quote_table(self, *parts: str) -> Sql:
        return identifier(*parts)

    def qualify_table(self, *parts: str) -> Sql:
        """The table `parts`, even if a temporary one has the same name."""
        return self.quote_table(*parts)

    def has_foreign_macro(self, macro: Sql) -> bool:
        return False

    def run(self, statement: str, *, fetch: bool = False) -> list[Row]:
        log.debug("%s;", statement, extra={"engine": self})
        return self._run(statement, fetch=fetch)

    def transpile(self, statement: Sql) -> str:
        return transpile(statement, self.dialect)

    def _prepare_select(self, select: Sql) -> str:
        """Transpiles and logs a statement that does not pass through `run`."""
        statement = self.transpile(select)
        log.debug("%s;", statement, extra={"engine": self})
        return statement

    def fetch_arrays(self, select: Sql) -> list[Any]:
        """A NumPy array per column of a numeric result. Without rows, the list may be empty."""
        return list(np.array(self.fetch(select), float).T)

    def fetch(self, select: Sql) -> list[Row]:
        return self.run(self.transpile(select), fetch=True)

    def execute(self, statement: Sql) -> None:
        self.run(self.transpile(statement))

    def count_rows(self, relation: Sql) -> int:
        return int(self.fetch(self.dialect.statements.count(relation))[0][0])

    def allocate_temp_name(self, temp_tables: ExitStack, schema: Sequence[str] = ()) -> Sql:
        """A name for a temporary table, which is dropped when `temp_tables` closes."""
        schema = () if self.dialect.transactional else schema or self.scratch_schema
        table = identifier(*schema, self.dialect.fold_case(generate_temp_name()))
        temp_tables.callback(self.drop_temp_table, table)
        return table

    def create_temp_table(self, select: Sql, temp_tables: ExitStack, schema: Sequence[str] = ()) -> Sql:
        table = self.allocate_temp_name(temp_tables, schema)
        self.execute(self.dialect.statements.create(table, select, temporary=self.dialect.transactional))
        return table

    def upload(self, columns: Mapping[str, str], rows: Sequence[Row], temp_tables: ExitStack) -> Sql:
        """A temporary table of `rows`. `columns` maps plain names to SQL types."""
        first, *rest = self.dialect.batch_constant_rows(columns, rows)
        table = self.create_temp_table(first, temp_tables)
        if rest:
            self.widen_text_columns(table)
        for batch in rest:
            self.execute(self.dialect.statements.insert(table, batch))
        return table

    def import_table(self, source: Engine, table: Sql, columns: Mapping[str, str], temp_tables: ExitStack) -> Sql:
        """A table of this engine with the rows of `table` in `source`."""
        return self.upload(columns, source.fetch(source.dialect.statements.select_all(table)), temp_tables)

    def register_relation(self, relation: object, temp_tables: ExitStack) -> Sql | None:
        """A view of `relation`, if that is a DuckDB relation or Spark DataFrame of this connection."""
        return None

    def may_share_database(self, relation: object) -> bool:
        """Whether `relation` may belong to another cursor of this connection's database."""
        return False

    def has_common_files(self, one: Sql, other: Sql) -> bool:
        """Whether two relations read a common file, as a Spark table and a DataFrame over its directory do."""
        return False

    def get_cached_table(self, revision: str, select: Callable[[], Sql]) -> Sql:
        """The result of `select` for a revision of the model. By default it is a subquery, and nothing is cached."""
        subquery: Sql = self.dialect.statements.subquery(select())
        return subquery

    def get_prepared_statement(self, key: Hashable, select: Callable[[], Sql]) -> Sql | None:
        """The name of a prepared statement of `select`, from the second call with the same `key` on."""
        return None

    def drop_temp_table(self, table: Sql) -> None:
        # In an aborted transaction the drop fails too, and the rollback removes the table.
        with suppress(Error):
            self.execute(self.dialect.statements.drop(table))

    def copy_model_tables(self, tables: Mapping[str, Sql]) -> dict[str, Sql]:
        """A model's tables, copied if necessary so that `memory` access suffices to read them."""
        return dict(tables)

    def evict_revision(self, revision: str) -> None:  # noqa: B027 - optional
        """Frees the cached tables and prepared statements of a replaced revision."""

    def request_compaction(self) -> None:
        """Removes deleted data from the database file when the current `acquire_connection("write")` block ends."""
        self._compaction_requested = self.can_compact

    def _create_checkpoint_error(self, log_name: str, cause: Error, remedy: str) -> EngineError:
        return EngineError(
            f"The change is committed to {log_name}, but could not be written into {self.label} ({cause}). "
            "It is in effect while the two files stay together, so do not repeat an update, forget, merge or "
            f"append, and do not move or copy the database file alone. Free some space, then {remedy}."
        )

    def _warn_of_unerased_data(self, cause: Exception) -> None:
        """It is a warning, because an error would cause a retry, which would apply the change twice."""
        warn(
            f"The change is stored, but deleted values may remain in the free blocks of {self.label}: {cause}. "
            "To erase them, copy each model to a new file with save, and delete this file."
        )

    def defer_cleanup(self, temp_tables: ExitStack) -> None:
        """Closes `temp_tables` at the next use. A finaliser must not run SQL on a connection that may be busy."""
        self._deferred_cleanups.append(temp_tables)

    def retain_temp_tables(self, temp_tables: ExitStack) -> None:
        """Keeps the tables of `temp_tables` until the engine closes."""
        self._retained_tables.enter_context(temp_tables.pop_all())

    @contextmanager
    def acquire_connection(self, access: Literal["memory", "read", "write"] = "read") -> Iterator[None]:
        """Locks the engine for one operation. `access` is what the operation needs of a database file."""
        with self._lock:
            if self._closed:
                raise OptionError("This model is closed. Load it again with sqlnb.load().")
            self._begin_operation()
            while self._deferred_cleanups:
                self._deferred_cleanups.pop().close()
            yield

    def _begin_operation(self) -> None:  # noqa: B027 - optional
        """Discards cached connection state, which the caller may have changed since the last operation."""

    def close(self) -> None:
        """Drops the temporary tables. A connection that the caller opened stays open."""
        with self._lock:
            self._begin_operation()
            for temp_tables in (*self._deferred_cleanups, self._retained_tables):
                temp_tables.close()
            self._closed = True
            self.release_connection()

    def track_progress(self) -> None:  # noqa: B027 - optional
        """Enables `get_progress`, which slows queries slightly."""

    def get_progress(self) -> float | None:
        """The completed fraction of the running query, if the engine reports it. Thread-safe."""
        return None
