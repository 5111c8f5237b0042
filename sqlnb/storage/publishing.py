"""The two strategies that make a new revision of a model visible atomically."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import ClassVar, NamedTuple

from sqlnb.errors import Error, OptionError, warn
from sqlnb.parameters.schema import MANIFEST_ROLE, TABLES, add_segment_column
from sqlnb.sql.fragments import Sql
from sqlnb.storage.catalog import ModelCatalog
from sqlnb.storage.replacement import replace_rows


class Retention(NamedTuple):
    """What a write does to retain earlier versions."""

    suffixes: tuple[str, ...]  # of the tables that must stay
    copies: Mapping[str, Sql]  # the SELECT of each table to create, by its role with its suffix


class Publisher(ABC):
    """One write. Inside `replace_revision`, call `write_table` for each role, and then `publish_manifest`."""

    has_suffix: ClassVar[bool]  # Table names end in the revision.

    def __init__(self, catalog: ModelCatalog, suffix: str, retention: Retention, *, is_segmented: bool) -> None:
        self._retention = retention
        self._catalog, self._suffix, self._is_segmented = catalog, suffix, is_segmented
        self._engine, self._statements = catalog.engine, catalog.engine.dialect.statements
        self._old_roles = catalog.list_owned_roles(retention.suffixes) if catalog.is_owned(MANIFEST_ROLE) else []

    @abstractmethod
    def replace_revision(self, roles: Collection[str]) -> AbstractContextManager[None]:
        """Removes the previous revision, before or after the block that writes the tables of `roles`."""

    @abstractmethod
    def write_table(self, role: str, select: Sql) -> Sql: ...

    @abstractmethod
    def publish_manifest(self, select_row: Sql) -> None: ...

    def _copy_previous_revision(self, unpublished_tables: ExitStack) -> None:
        """Nothing reads the copies until the new manifest lists them."""
        for role, select in self._retention.copies.items():
            if self._catalog.is_owned(role):  # An interrupted write left it.
                self._catalog.drop(role)
            table = self._catalog.get_table(role)
            self._engine.execute(self._statements.create(table, select))
            if not self._engine.dialect.transactional or self.has_suffix:
                unpublished_tables.callback(self._engine.drop_temp_table, table)

    @contextmanager
    def _clean_up_after_publishing(self) -> Iterator[None]:
        """A failure is a warning, because an error would cause a retry, which would apply the change twice."""
        try:
            yield
        except Error as error:
            warn(f"The model is stored, but a table of its previous revision is out of date: {error}")


class InPlacePublisher(Publisher):
    """Replaces the rows of tables with fixed names in one transaction, so their grants, indexes and views stay."""

    has_suffix = False

    @contextmanager
    def replace_revision(self, roles: Collection[str]) -> Iterator[None]:
        engine, catalog, roles = self._engine, self._catalog, [MANIFEST_ROLE, *roles]
        obsolete_roles = [role for role in self._old_roles if role not in roles or catalog.is_view(role)]
        if "priors" in self._old_roles and catalog.is_segmented("priors") != self._is_segmented:
            if not engine.dialect.transactional:
                raise OptionError(
                    f"{engine.dialect.name} cannot atomically replace a model with segments by one without, or the "
                    "reverse. Drop the model first, or pass a different name= (--name)."
                )
            obsolete_roles = [role for role in self._old_roles if role != MANIFEST_ROLE]
        with ExitStack() as unpublished_tables:
            self._copy_previous_revision(unpublished_tables)
            while obsolete_roles and engine.dialect.transactional:  # A view may take a table's name, or the reverse.
                catalog.drop(obsolete_roles[-1])
                self._old_roles.remove(obsolete_roles.pop())
            for role in roles:  # Without transactional DDL, these statements must precede the transaction.
                table = catalog.get_table(role)
                if role in self._old_roles:
                    engine.widen_text_columns(table)
                    continue
                is_segmented = self._is_segmented and role != MANIFEST_ROLE
                columns = add_segment_column(TABLES[role].columns, is_segmented=is_segmented)
                engine.execute(self._statements.declare_table(table, columns))
                if not engine.dialect.transactional:
                    unpublished_tables.callback(engine.drop_temp_table, table)
            with engine.dml_transaction():
                yield
                unpublished_tables.pop_all()  # The commit may succeed even if it raises, so they must stay.
        for role in obsolete_roles:
            with self._clean_up_after_publishing():
                catalog.drop(role)

    def write_table(self, role: str, select: Sql) -> Sql:
        table = self._catalog.get_table(role)
        if role in self._old_roles:
            self._engine.execute(self._statements.delete_rows(table))
        self._engine.execute(self._statements.insert(table, select))
        return table

    def publish_manifest(self, select_row: Sql) -> None:
        self.write_table(MANIFEST_ROLE, select_row)


class ManifestRowPublisher(Publisher):
    """Creates tables under new names. Inserting the manifest row publishes them, so it needs no transaction."""

    has_suffix = True

    @contextmanager
    def replace_revision(self, roles: Collection[str]) -> Iterator[None]:
        with ExitStack() as self._unpublished_tables:
            self._copy_previous_revision(self._unpublished_tables)
            yield
        for role in self._old_roles:
            with self._clean_up_after_publishing():
                if role in roles:  # A script created it, and queries with stored=True read it.
                    table = self._catalog.get_table(role + self._suffix)
                    select, types = self._statements.select_all(table), self._engine.describe_table(table)
                    replace_rows(self._engine, self._catalog.get_parts(role), select, types)
                elif role != MANIFEST_ROLE:
                    self._catalog.drop(role)

    def write_table(self, role: str, select: Sql) -> Sql:
        table = self._catalog.get_table(role + self._suffix)
        self._unpublished_tables.callback(self._engine.drop_temp_table, table)
        self._engine.execute(self._statements.create(table, select))
        return table

    def publish_manifest(self, select_row: Sql) -> None:
        self._unpublished_tables.pop_all()  # The row may be stored even if the statement raises, so they must stay.
        write = self._statements.insert if MANIFEST_ROLE in self._old_roles else self._statements.create
        self._engine.execute(write(self._catalog.get_table(MANIFEST_ROLE), select_row))
