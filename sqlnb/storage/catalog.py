"""Identifies the tables of a model. No other table in the database is read, replaced or dropped."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from sqlnb.engines import Engine, TableEntry
from sqlnb.errors import EngineError
from sqlnb.parameters.schema import (
    ACCEPTED_VIEW_MARKERS,
    FORMAT_COLUMN,
    MACRO_ROLES,
    MANIFEST_ROLE,
    MODEL_TABLE_MARKER,
    TABLES,
)
from sqlnb.spec.model_spec import SEGMENT_KEY
from sqlnb.sql.fragments import Sql
from sqlnb.storage.naming import ModelName


class ModelCatalog:
    """One read of the tables whose names match a model's. A role here includes any revision suffix."""

    def __init__(self, engine: Engine, model_name: ModelName, entries: Mapping[str, TableEntry] | None = None) -> None:
        pattern = re.compile(rf"{re.escape(model_name.prefix)}_(({'|'.join(TABLES)})(_[0-9a-f]{{12}})?)", re.I)
        self.engine, self.model_name = engine, model_name
        self.entries = engine.list_tables(model_name.schema) if entries is None else entries
        self.names = {match[1].lower(): name for name in self.entries if (match := pattern.fullmatch(name))}
        self._columns: dict[str, list[str]] = {}

    @property
    def name(self) -> str:
        return self.model_name.format(self.engine.dialect)

    def get_parts(self, role: str) -> Sequence[str]:
        """The table's name as it is spelled, or as it would be created."""
        if role in self.names:
            return *self.model_name.schema, self.names[role]
        return self.model_name.get_parts(role, self.engine.dialect)

    def get_table(self, role: str) -> Sql:
        return self.engine.qualify_table(*self.get_parts(role))

    def get_columns(self, role: str) -> list[str]:
        if role not in self._columns:
            columns = self.engine.list_columns(self.get_table(role), self.entries[self.names[role]])
            self._columns[role] = list(map(str.lower, columns))
        return self._columns[role]

    def is_view(self, role: str) -> bool:
        """Whether `role` is the view of a large model's likelihoods. Only its definition is read: it could run code."""
        if role != "likelihoods" or role not in self.names:
            return False
        entry = self.entries[self.names[role]]
        return entry.definition.startswith("CREATE VIEW") and any(m in entry.definition for m in ACCEPTED_VIEW_MARKERS)

    def is_segmented(self, role: str) -> bool:
        return self.get_columns(role)[:1] == [SEGMENT_KEY]

    def is_owned(self, role: str) -> bool:
        """Whether `role` exists and was created by sqlnb."""
        if role not in self.names or not self.entries[self.names[role]].is_plain:
            return self.is_view(role)
        if role == MANIFEST_ROLE:
            return FORMAT_COLUMN in self.get_columns(role)
        return self.get_columns(role)[self.is_segmented(role) :] == list(TABLES[role.split("_")[0]].columns)

    def find_model_table(self) -> Sql | None:
        """The table of `nb_fit` or dbt with the model's own name, unless a stored model has that name too."""
        for name, entry in () if self.is_owned(MANIFEST_ROLE) else self.entries.items():
            if name.lower() == self.model_name.prefix.lower() and entry.is_plain:
                table = self.engine.qualify_table(*self.model_name.schema, name)
                if MODEL_TABLE_MARKER in self.engine.list_columns(table, entry):
                    return table
        return None

    def list_owned_roles(self, excluded_suffixes: tuple[str, ...] = ()) -> list[str]:
        """The manifest is last, so that an interrupted drop can be repeated."""
        roles = [role for role in self.names if not role.endswith(excluded_suffixes)]
        return sorted(filter(self.is_owned, roles), key=lambda role: role == MANIFEST_ROLE)

    def drop(self, role: str) -> None:
        statements = self.engine.dialect.statements
        self.engine.execute((statements.drop_view if self.is_view(role) else statements.drop)(self.get_table(role)))


def find_models(engine: Engine, schema: Sequence[str], entries: Mapping[str, TableEntry]) -> Iterator[ModelCatalog]:
    """The models among `entries`, the tables of `schema`. One that the user may not read is left out."""
    for name in sorted(entries):
        if name.lower().endswith(f"_{MANIFEST_ROLE}"):
            catalog = ModelCatalog(engine, ModelName(tuple(schema), name.rpartition("_")[0]), entries)
            with suppress(EngineError):
                if catalog.is_owned(MANIFEST_ROLE):
                    yield catalog


def list_catalogs(engine: Engine, schema: str | None) -> list[ModelCatalog]:
    """A catalog for each model. Without `schema`, those of the default schema come first and are unqualified."""

    def list_schema(parts: Sequence[str]) -> list[ModelCatalog]:
        entries = engine.list_tables(parts)
        # Without definitions in the catalog, finding model tables would take a statement for every table.
        marked = [name for name, entry in entries.items() if entry.is_plain and MODEL_TABLE_MARKER in entry.definition]
        tables = [ModelCatalog(engine, ModelName(tuple(parts), name), entries) for name in marked]
        by_name = {catalog.name: catalog for catalog in [*tables, *find_models(engine, parts, entries)]}
        return [by_name[name] for name in sorted(by_name)]

    if schema is not None:
        return list_schema(engine.dialect.parse_table_name(schema))
    catalogs = list_schema(())
    for parts in sorted(set(engine.list_schemas()) - {engine.get_default_schema()}):
        with suppress(EngineError):  # The user may not list this schema.
            catalogs += list_schema(parts)
    return catalogs


def erase_deleted_data(engine: Engine) -> None:
    """Requests compaction of the database file, if every object in it belongs to a model."""
    if not engine.can_compact:
        return
    macros = set()
    for schema in engine.list_schemas():
        entries = engine.list_tables(schema)
        catalogs = list(find_models(engine, schema, entries))
        if {catalog.names[role] for catalog in catalogs for role in catalog.list_owned_roles()} != set(entries):
            return
        macros |= {(*schema, f"{c.model_name.prefix}_{role}") for c in catalogs for role in MACRO_ROLES}
    if set(engine.list_other_objects()) <= macros:
        engine.request_compaction()


def is_model_table(engine: Engine, table: Sql) -> bool:
    columns = [name.lower() for name in engine.describe_table(table) if name.lower() != SEGMENT_KEY]
    return any(columns == list(schema.columns) for schema in TABLES.values())
