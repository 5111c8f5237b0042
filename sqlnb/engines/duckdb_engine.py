"""DuckDB, on the caller's connection or on one of sqlnb's own."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import duckdb
lazy import numpy as np

from sqlnb.engines.concurrency import get_shared_lock, run_cancellably
from sqlnb.engines.conversion import cast_wide_integers, read_pandas
from sqlnb.engines.engine import BATCH_ROW_COUNT, Engine, Form, Relation, Row, TableEntry, generate_temp_name, log
from sqlnb.engines.records import check_distinct_names
from sqlnb.errors import ConcurrentWriteError, EngineError, Error, OptionError
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql, identifier, literal

MAX_PREPARED_STATEMENTS = 32
COPIED_ROWS_PER_CHARACTER = 2  # Copying this many rows takes as long as planning a character of SQL.
# A definition whose columns have only a name and a type of one word, as a model's tables do.
_SIMPLE_TABLE = re.compile(r'CREATE TABLE [^(]+\(((?:(?:\w+|"\w+") \w+(?: COLLATE "?\w+"?)?(?:, |(?=\))))+)\);')
_READERS: dict[str, Callable[[duckdb.DuckDBPyRelation], Any]] = {
    "pandas": read_pandas,
    "polars": lambda relation: cast_wide_integers(relation).pl(),
    "arrow": lambda relation: cast_wide_integers(relation).to_arrow_table(),
    "numpy": lambda relation: relation.fetchnumpy(),
}
_REQUIRED_SETTINGS = {"preserve_insertion_order": "TRUE", "default_order": "ASC"}


class DuckDBEngine(Engine):
    connection: duckdb.DuckDBPyConnection
    dialect = DUCKDB
    stores_views = preserves_types = has_write_locks = True
    catalog: str | None = None  # where the user's tables are, if not in the connection's default database

    def __init__(self, connection: duckdb.DuckDBPyConnection | None = None) -> None:
        self.is_private = self.can_prepare = connection is None
        self.stores_macros = self.is_shared = not self.is_private
        self.label = "memory (to use a database, pass db=)" if self.is_private else "the database"
        self._remove_spill_directory: Callable[[], None] | None = None
        if connection is None:
            connection, self._remove_spill_directory = _connect()
        super().__init__(connection)
        self._has_required_settings = False
        self._in_transaction = False
        self._cached_tables: dict[str, Sql] = {}
        self._prepared_statements: dict[Hashable, Sql | None] = {}

    @contextmanager
    def acquire_connection(self, access: Literal["memory", "read", "write"] = "read") -> Iterator[None]:
        with super().acquire_connection(access), ExitStack() as restore:
            if self.is_shared and not self._has_required_settings:
                self._apply_required_settings(restore)
            yield

    def _apply_required_settings(self, restore: ExitStack) -> None:
        """Sets `_REQUIRED_SETTINGS`, which row order depends on, until `restore` closes. Detects a transaction."""
        self._has_required_settings = True
        restore.callback(setattr, self, "_has_required_settings", False)
        settings = ", ".join(f"current_setting('{name}')::TEXT" for name in _REQUIRED_SETTINGS)
        [(*values, transaction_id)] = self._fetch_state(f"SELECT {settings}, txid_current()")
        if self._fetch_state("SELECT txid_current()") == [(transaction_id,)]:
            self._in_transaction = True
            restore.callback(setattr, self, "_in_transaction", False)
        for (name, required), value in zip(_REQUIRED_SETTINGS.items(), values, strict=True):
            if not value.upper().startswith(required):
                self.run(f"SET {name} = '{required}'")
                restore.callback(self.run, f"SET {name} = {literal(value)}")

    @contextmanager
    def override_setting(self, name: str, value: str) -> Iterator[None]:
        """Changes a setting for this connection alone, until the block ends."""
        read_setting = f"SELECT current_setting('{name}')::TEXT"
        [(original,)] = self._fetch_state(read_setting)
        self.run(f"SET SESSION {name} = {literal(value)}")
        try:
            yield
        finally:
            with suppress(Error):  # The error that aborted a transaction is the one to report.
                self.run(f"RESET SESSION {name}")
                if self._fetch_state(read_setting) != [(original,)]:
                    self.run(f"SET SESSION {name} = {literal(original)}")

    def _fetch_state(self, select: str) -> list[Row]:
        """Reads connection state, without a worker thread or a log record."""
        with translate_errors():
            return self.connection.sql(select).fetchall()

    def _run(self, statement: str, *, fetch: bool) -> list[Row]:
        # Only execute() plans a query just once, but a binder error in it aborts a transaction.
        execute = self.connection.execute if self.is_private or not self.in_transaction() else self.connection.sql

        def fetch_rows() -> list[Row]:
            result = execute(statement)
            return [] if result is None else result.fetchall()

        rows: list[Row] = self._run_interruptibly(fetch_rows)
        return rows if fetch else []

    def _run_interruptibly(self, function: Callable[[], Any]) -> Any:
        """Calls `function` in a worker thread, because DuckDB checks for Ctrl-C only rarely."""
        with translate_errors():
            return run_cancellably(function, self.connection.interrupt)

    def fetch_batches(self, select: Sql) -> Iterator[list[Row]]:
        self._create_relation(select)  # A relation has no fetchmany, but reports a binder error harmlessly.
        result = self._run_interruptibly(partial(self.connection.execute, select))
        while rows := self._run_interruptibly(partial(result.fetchmany, BATCH_ROW_COUNT)):
            yield rows

    def _create_relation(self, select: Sql) -> duckdb.DuckDBPyRelation:
        log.debug("%s;", select, extra={"engine": self})
        with translate_errors():
            return self.connection.sql(select)

    def describe(self, relation: Sql) -> dict[str, str]:
        bound = self._create_relation(self.dialect.statements.select_all(relation))
        return dict(zip(bound.columns, map(str, bound.types), strict=True))

    def read(self, select: Sql, form: Form, columns: Sequence[str]) -> Any:
        if form == "rows":
            return self.fetch(select)
        if form == "native":
            return self._create_relation(select)
        return self._run_interruptibly(partial(_READERS[form], self._create_relation(select)))

    def prepare_read(self, select: Sql, row_count: int | None, temp_tables: ExitStack) -> Sql:
        """A relation is planned twice, which costs more than a copy of its rows if they are few."""
        if select.startswith("EXECUTE") or row_count is None or row_count > COPIED_ROWS_PER_CHARACTER * len(select):
            return select
        return Sql(self.dialect.statements.select_all(self.create_temp_table(select, temp_tables)))

    @contextmanager
    def open_duckdb_relation(self, select: Sql, columns: Sequence[str]) -> Iterator[duckdb.DuckDBPyRelation]:
        with translate_errors():
            yield self._create_relation(select)

    def in_transaction(self) -> bool:
        return self._in_transaction

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.in_transaction():
            yield
            return
        try:
            self._in_transaction = True
            self.run("BEGIN")
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(Error):  # A commit that failed has rolled back already.
                self.run("ROLLBACK")
            raise
        finally:
            self._in_transaction = False

    def lock_writes(self, parts: Sequence[str]) -> AbstractContextManager[object]:
        """All writers of a database are in one process. DuckDB itself would abort all but the first."""
        return get_shared_lock(parts[-1].lower()) if self.is_shared else super().lock_writes(parts)

    def list_tables(self, schema: Sequence[str] = ()) -> dict[str, TableEntry]:
        rows = self.fetch(self.dialect.catalog.list_tables(*self._resolve_schema(schema)))
        return {name: TableEntry(*entry) for name, *entry in rows}

    def list_schemas(self) -> list[tuple[str, ...]]:
        database = self._schema[0]
        return [
            row[1:] if row[0] == database else row
            for row in self._fetch_state(self.dialect.catalog.list_schemas())
            if row[0] == database or not self.catalog
        ]

    def get_default_schema(self) -> tuple[str, ...]:
        return self._schema[1:]

    def _resolve_schema(self, schema: Sequence[str]) -> Sequence[str]:
        """The database and the schema. A single qualifier may be either."""
        if len(schema) != 1:
            return schema or self._schema
        known = {tuple(part.lower() for part in parts) for parts in self.list_schemas()}
        name = schema[0].lower()
        is_database = (name,) not in known and ((name, "main") in known or name == self._schema[0].lower())
        return (schema[0], "main") if is_database else (self._schema[0], schema[0])

    def list_columns(self, table: Sql, entry: TableEntry) -> list[str]:
        # duckdb_columns() is no alternative: it binds every view, which can run a table function.
        if match := _SIMPLE_TABLE.fullmatch(entry.definition):
            return [column.split()[0].strip('"') for column in match[1].split(", ")]
        return super().list_columns(table, entry)

    def list_other_objects(self) -> list[Row]:
        return self.fetch(self.dialect.catalog.list_other_objects(self._schema[0]))

    def lacks_schema(self, schema: Sequence[str]) -> bool:
        return bool(schema) and not self.fetch(self.dialect.catalog.find_schema(*self._resolve_schema(schema)))

    def find_table(self, name: str) -> Relation | None:
        # Asking the catalog first keeps DuckDB from taking the name for a file or a Python variable.
        for parts in dict.fromkeys([(name,), tuple(self.dialect.parse_table_name(name))]):
            if matches := self.fetch(self.dialect.catalog.find_table(parts[-1])):
                if len(parts) > 1 and not self._can_bind(self.quote_table(*parts)):
                    return None
                is_table = all(is_plain for is_plain, *_ in matches)
                position = Sql("t.rowid") if is_table else None
                _, row_count, is_in_file = matches[0]
                return Relation(
                    self.quote_table(*parts), repr(name), position, is_table, row_count, is_table and is_in_file
                )
        return None

    @cached_property
    def _schema(self) -> Row:
        if self.catalog:
            return self.catalog, "main"
        return self._fetch_state("SELECT current_database(), current_schema()")[0]

    def qualify_table(self, *parts: str) -> Sql:
        return identifier(*self._resolve_schema(parts[:-1]), parts[-1])

    def has_foreign_macro(self, macro: Sql) -> bool:
        # Listing DuckDB's functions takes far longer than a wrong call, whose error names the parameters.
        try:
            self.connection.sql(f"FROM {macro}()")
        except duckdb.Error as error:
            return not isinstance(error, duckdb.CatalogException) and not re.search(
                r"does not exist|\(nb_table\b", str(error)
            )
        return True

    def _can_bind(self, relation: str) -> bool:
        try:
            self.connection.sql(f"FROM {relation}")
        except duckdb.Error as error:
            return not isinstance(error, duckdb.CatalogException) and "does not exist" not in str(error)
        return True

    def get_cached_table(self, revision: str, select: Callable[[], Sql]) -> Sql:
        if not self.is_private:  # The caller's rollback could drop the table.
            return super().get_cached_table(revision, select)
        if revision not in self._cached_tables:
            self._cached_tables[revision] = self.create_temp_table(select(), self._retained_tables)
        return self._cached_tables[revision]

    def evict_revision(self, revision: str) -> None:
        if revision in self._cached_tables:
            self.drop_temp_table(self._cached_tables.pop(revision))
        while self._prepared_statements:
            if name := self._prepared_statements.popitem()[1]:
                with suppress(Error):
                    self.run(f"DEALLOCATE {name}")

    def get_prepared_statement(self, key: Hashable, select: Callable[[], Sql]) -> Sql | None:
        names = self._prepared_statements
        if key not in names:
            if len(names) < MAX_PREPARED_STATEMENTS:
                names[key] = None
        elif names[key] is None:
            name = identifier(generate_temp_name())
            self.run(f"PREPARE {name} AS {select()}")
            names[key] = name
        return names.get(key)

    def fetch_arrays(self, select: Sql) -> list[Any]:
        return [np.asarray(column) for column in self.read(select, "numpy", ()).values()]

    def import_table(self, source: Engine, table: Sql, columns: Mapping[str, str], temp_tables: ExitStack) -> Sql:
        if not isinstance(source, DuckDBEngine):
            return super().import_table(source, table, columns, temp_tables)
        if source.connection is self.connection:
            return table
        return self.import_arrow_stream(source._create_relation(self.dialect.statements.select_all(table)), temp_tables)

    def may_share_database(self, relation: object) -> bool:
        return self.is_shared and isinstance(relation, duckdb.DuckDBPyRelation)

    def register(self, data: object, temp_tables: ExitStack) -> Sql:
        """A name under which the connection can read a Python object."""
        name = generate_temp_name()
        with translate_errors():
            self.connection.register(name, data)
        temp_tables.callback(self._unregister, name)
        return identifier(name)

    def register_relation(self, relation: object, temp_tables: ExitStack) -> Sql | None:
        if self.may_share_database(relation):
            with suppress(Error):  # It belongs to another connection.
                return self.register(relation, temp_tables)
        return None

    def _unregister(self, name: str) -> None:
        with suppress(duckdb.Error):
            self.connection.unregister(name)

    def import_arrow_stream(self, stream: Any, temp_tables: ExitStack) -> Sql:
        """A temporary table of an object with an Arrow stream, which may be readable only once."""

        class Stream:  # Hides the object's type, so that DuckDB needs no library to read it.
            def __arrow_c_stream__(self, requested_schema: object = None) -> object:
                return stream.__arrow_c_stream__()

        with ExitStack() as registered:
            return self.create_temp_table(
                self.dialect.statements.select_all(self.register(Stream(), registered)), temp_tables
            )

    def open_query(self, text: str, temp_tables: ExitStack) -> Relation:
        relation = super().open_query(text, temp_tables)
        # As a subquery, it would have the second of two such columns renamed.
        check_distinct_names(self._create_relation(relation.sql).columns, relation.label)
        return relation

    def parse_query(self, text: str) -> Sql:
        with translate_errors():
            statements = duckdb.extract_statements(text, connection=self.connection)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise OptionError("A query must be one SELECT statement.")
        return super().parse_query(statements[0].query)

    def close(self) -> None:
        super().close()
        if self._remove_spill_directory:
            self.connection.close()
            self._remove_spill_directory()

    def track_progress(self) -> None:
        if self.is_private:
            self._run("SET enable_progress_bar = true; SET enable_progress_bar_print = false", fetch=False)

    def get_progress(self) -> float | None:
        try:
            percent = self.connection.query_progress()
        except duckdb.Error:  # closed meanwhile
            return None
        return percent / 100 if percent > 0 else None


@contextmanager
def open_local_engine(engine: Engine) -> Iterator[DuckDBEngine]:
    """An engine that can read files and Python objects: `engine` itself if it can, or else a temporary one."""
    if isinstance(engine, DuckDBEngine):
        yield engine
    else:
        with closing(DuckDBEngine()) as local:
            yield local


def _connect() -> tuple[duckdb.DuckDBPyConnection, Callable[[], None]]:
    """A private connection, and the function that removes its spill directory."""
    # DuckDB creates its directory and files readable by all, so they go inside one with mode 0700.
    directory = Path(tempfile.mkdtemp(prefix="sqlnb-"))
    spill_path = str(directory / "spill")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": spill_path})
    return connection, weakref.finalize(connection, _remove_directory, directory, os.getpid())


def _remove_directory(directory: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child inherits the finalizer.
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raises DuckDB's errors as sqlnb's, without their echo of the generated SQL."""
    try:
        yield
    except (duckdb.Error, RuntimeError) as error:
        if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        if isinstance(error, RuntimeError):
            raise
        message = str(error).split("\n\nLINE ")[0].removeprefix("Invalid Input Error: ").replace("sqlnb_file.", "")
        is_conflict = isinstance(error, duckdb.TransactionException) and "conflict" in message.lower()
        raise (ConcurrentWriteError if is_conflict else EngineError)(message) from error
