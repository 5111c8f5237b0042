"""A DuckDB file, attached to a private connection only while it is needed.

Opened directly, a file's stored macros would override built-ins such as `ln`, and its lock would be held.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from sqlnb.engines.compaction import compact_file
from sqlnb.engines.concurrency import get_shared_lock
from sqlnb.engines.duckdb_engine import DuckDBEngine
from sqlnb.engines.engine import Relation
from sqlnb.errors import ConcurrentWriteError, EngineError, Error, ModelNotFoundError, create_not_found_error
from sqlnb.sql.fragments import Sql, literal

LOCK_TIMEOUT_SECONDS = 3.0
STORAGE_VERSION = "v1.5.0"  # of a new file, so that clients with DuckDB 1.5 can open it


class DuckDBFileEngine(DuckDBEngine):
    catalog = "sqlnb_file"
    can_compact = can_create_schemas = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path.expanduser().absolute()
        self.label = str(path)
        self.stores_macros = True
        self._attached = False
        self._model_copy = ExitStack()

    @contextmanager
    def acquire_connection(self, access: Literal["memory", "read", "write"] = "read") -> Iterator[None]:
        with super().acquire_connection(access):
            if access == "memory" or self._attached or (access == "read" and not self.path.exists()):
                yield
                return
            with get_shared_lock(self.path.resolve()):  # A process can attach a file only once at a time.
                try:
                    self._attach(read_only=access == "read")
                    self._attached = True
                    yield
                    if access == "write":
                        self._finish_write()
                finally:
                    self._attached = self._compaction_requested = False
                    with suppress(Error):  # After a failure, that failure is the one to report.
                        self.run(f"DETACH DATABASE IF EXISTS {self.catalog}")

    def _finish_write(self) -> None:
        try:
            self.run(f"CHECKPOINT {self.catalog}")
        except Error as error:
            remedy = "run CHECKPOINT on the file in DuckDB, or make any other change with sqlnb"
            raise self._create_checkpoint_error(f"{self.label}.wal", error, remedy) from error
        if self._compaction_requested:
            try:
                compact_file(self, self.catalog, self.path)
            except (Error, OSError) as error:
                self._warn_of_unerased_data(error)

    def _get_inode(self) -> int | None:
        return self.path.stat().st_ino if self.path.exists() else None

    def _attach(self, *, read_only: bool) -> None:
        if not read_only:  # A checkpoint inside COMMIT would fail without telling whether the change is stored.
            self.run("SET checkpoint_threshold = '1000 TB'")
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:
            inode = self._get_inode()
            options = "TYPE duckdb" + ", READ_ONLY" * read_only
            if inode is None:  # The option would upgrade an existing file.
                options += f", STORAGE_VERSION '{STORAGE_VERSION}'"
            try:
                self.run(f"ATTACH {literal(str(self.path))} AS {self.catalog} ({options})")
                if inode in (None, self._get_inode()):
                    return
                # Another process replaced the file meanwhile, so the lock may be on the unlinked one.
                self.run(f"DETACH {self.catalog}")
            except Error as error:
                in_this_process = "file handle conflict" in str(error)
                if not in_this_process and "Could not set lock" not in str(error):
                    hint = " For SQLite, write sqlite:///PATH." * ("not a valid DuckDB" in str(error))
                    raise EngineError(f"Cannot open {self.label}: {error}{hint}") from error
                if time.monotonic() < deadline:
                    time.sleep(0.05)
                elif in_this_process:
                    raise ConcurrentWriteError(
                        f"{self.label} is open in this program. Pass that connection as db=."
                    ) from error
                else:
                    raise ConcurrentWriteError(
                        f"{self.label} is locked by another process. Close it there and try again. ({error})"
                    ) from error

    def require_file(self) -> None:
        if not self.path.exists():
            similar_paths = (str(Path(self.label).with_name(path.name)) for path in self.path.parent.glob("*db"))
            raise create_not_found_error("database file", self.label, similar_paths, error_type=ModelNotFoundError)

    def _resolve_schema(self, schema: Sequence[str]) -> Sequence[str]:
        """DuckDB's clients know the database by the file's name."""
        database = self.path.stem.lower()
        if schema and schema[0].lower() == database and (len(schema) == 2 or (schema[0],) not in self.list_schemas()):
            schema = schema[1:]
        return schema if len(schema) == 2 else (self.catalog, *(schema or ["main"]))

    def quote_table(self, *parts: str) -> Sql:
        return self.qualify_table(*parts)

    def create_schema(self, schema: Sequence[str]) -> None:
        super().create_schema(self._resolve_schema(schema))

    def open_query(self, text: str, temp_tables: ExitStack) -> Relation:
        """Materializes the query in a separate statement, so that the file's macros apply only to it."""
        if not self._attached:
            return super().open_query(text, temp_tables)
        with self.use_user_catalog():
            table = self.create_temp_table(
                self.dialect.statements.select_all(super().open_query(text, temp_tables).sql), temp_tables
            )
        return Relation(table, "the query", Sql("t.rowid"))

    @contextmanager
    def use_user_catalog(self) -> Iterator[None]:
        self.run(f"USE {self.catalog if self._attached else 'memory'}")
        try:
            yield
        finally:
            self.run("USE memory")

    def get_native_result(self, select: Sql, columns: Sequence[str]) -> Any:
        if self._attached:  # A lazy relation would have to keep the file locked.
            select = self.dialect.statements.select_all(self.create_temp_table(select, self._retained_tables))
        return super().get_native_result(select, columns)

    def copy_model_tables(self, tables: Mapping[str, Sql]) -> dict[str, Sql]:
        with ExitStack() as copies:
            select_all = self.dialect.statements.select_all
            copied_tables = {name: self.create_temp_table(select_all(table), copies) for name, table in tables.items()}
            self._model_copy.close()
            self._model_copy = copies.pop_all()
        return copied_tables
