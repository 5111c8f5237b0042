"""What every engine other than DuckDB shares."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from typing import Any

from sqlnb.engines.conversion import build_pandas
from sqlnb.engines.engine import Engine, Form, Relation, TableEntry
from sqlnb.engines.spooling import load_into_duckdb
from sqlnb.errors import EngineError
from sqlnb.sql.fragments import Sql, identifier

# Drivers share no error code for a missing table or schema.
_MISSING_OBJECT = re.compile(r"exist|not.found|no such|unknown|invalid object", re.I)


class ServerEngine(Engine):
    def list_tables(self, schema: Sequence[str] = ()) -> dict[str, TableEntry]:
        try:
            rows = self.fetch(self.dialect.catalog.select_table_names(schema))
        except EngineError as error:
            if schema and _MISSING_OBJECT.search(str(error)):
                return {}
            raise
        # SHOW TABLES has three columns, and does not tell a table from a view.
        return {row[-2]: TableEntry(len(row) == 3 or bool(row[1])) for row in rows}

    def list_schemas(self) -> list[tuple[str, ...]]:
        with suppress(EngineError):  # It can need a privilege on the whole catalog.
            return self.fetch(self.dialect.catalog.select_schema_names())
        return []

    def get_default_schema(self) -> tuple[str, ...]:
        if not (function := self.dialect.get_current_schema()):
            return ()
        return tuple(filter(None, self.fetch(self.dialect.statements.select_value(function))[0]))

    def find_table(self, name: str) -> Relation | None:
        exact, folded = identifier(name), identifier(*self.dialect.parse_table_name(name))
        with suppress(EngineError):  # The connection has no default schema.
            if name in self.list_tables():
                return Relation(exact, repr(name))
        try:
            self.describe(folded)
        except EngineError as error:
            if _MISSING_OBJECT.search(str(error)):
                return None
            raise
        return Relation(folded, repr(name))

    def read(self, select: Sql, form: Form, columns: Sequence[str]) -> Any:
        rows = self.fetch(select)
        if form in ("rows", "native"):
            return rows
        data = {name: [row[index] for row in rows] for index, name in enumerate(columns)}
        if form == "pandas":
            return build_pandas(data)
        return import_module("pyarrow").table(data) if form == "arrow" else import_module(form).DataFrame(data)

    def open_duckdb_relation(self, select: Sql, columns: Sequence[str]) -> AbstractContextManager[Any]:
        return load_into_duckdb(self.fetch_batches(select), columns)
