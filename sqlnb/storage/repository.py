"""Loads, writes and drops a stored model: its tables, its manifest and, in DuckDB, its macros."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from sqlnb.engines import Engine
from sqlnb.errors import (
    ConcurrentWriteError,
    CorruptModelError,
    EngineError,
    Error,
    ModelNotFoundError,
    OptionError,
    create_not_found_error,
    require_integer,
    warn,
)
from sqlnb.parameters.schema import MACRO_ROLES, MANIFEST_ROLE, VIEW_MARKER
from sqlnb.parameters.snapshot import ModelSnapshot, derive_tables
from sqlnb.parameters.statistics import Statistics, count_likelihoods, record_variants
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.sql.fragments import Sql, identifier
from sqlnb.storage import sql_models
from sqlnb.storage.catalog import ModelCatalog, find_models
from sqlnb.storage.history import Change, History
from sqlnb.storage.locking import hold_lock_table
from sqlnb.storage.manifest import ModelManifest, create_corruption_error, read_manifests
from sqlnb.storage.naming import ModelName
from sqlnb.storage.publishing import InPlacePublisher, ManifestRowPublisher, Publisher
from sqlnb.storage.retention import find_version, merge_histories, plan_retention
from sqlnb.storage.rules import check_rules, inherit_rules

MacroCompiler = Callable[[ModelSnapshot, Mapping[str, Sql]], Mapping[str, Sql]]


class ModelRepository:
    """The model `name` in an engine. The caller acquires the engine's connection."""

    def __init__(self, engine: Engine, name: str, compile_macros: MacroCompiler) -> None:
        self._parsed_name = ModelName.parse(name, engine.dialect)
        self.engine, self.name, self._compile_macros = engine, name, compile_macros
        self._statements = engine.dialect.statements
        self._pinned_version: int | None = None
        self._loaded_revision = ""  # the current one at the last `load`
        # A model in private memory needs no checksum, and with suffixed names its queries need no revision guard.
        self._is_private = not (engine.is_shared or engine.stores_macros)
        self._publisher_type: type[Publisher] = (
            InPlacePublisher if engine.dialect.has_dml_transactions and not self._is_private else ManifestRowPublisher
        )

    @cached_property
    def _model_name(self) -> ModelName:
        """A model of the default schema whose prefix is the whole of `name`, dots included, takes precedence."""
        literal_name, parsed_name = ModelName((), self.name), self._parsed_name
        if self._is_private or parsed_name == ModelName((), self.engine.dialect.fold_case(self.name)):
            return literal_name
        with suppress(EngineError):  # The connection has no default schema.
            if ModelCatalog(self.engine, literal_name).is_owned(MANIFEST_ROLE):
                return literal_name
        self.engine.scratch_schema = parsed_name.schema
        return parsed_name

    def load(self, version: int | None = None) -> ModelSnapshot:
        """The current version. After a call with `version`, the repository stays at that one, and is read-only."""
        if version is not None:
            self._pinned_version = require_integer("version", version, 1)
        while True:
            catalog = ModelCatalog(self.engine, self._model_name)
            if table := catalog.find_model_table():
                if self._pinned_version not in (None, 1):
                    raise ModelNotFoundError(f"The model {self.name!r} is a table that SQL made, so it is version 1.")
                return self._copy_tables(sql_models.read_model_table(self.engine, table))
            current = self._require_current_manifest(catalog)
            try:
                manifest = find_version(catalog, current, self._pinned_version or current.history.version)
                snapshot = self._pin_snapshot(self._load_revision(catalog, manifest), manifest)
            except CorruptModelError, EngineError:
                # A writer may have published a revision between these statements.
                revision = self._read_revision()
                if revision is None or (revision == current.revision and self._has_same_tables(catalog)):
                    raise
            else:
                self._loaded_revision = current.revision
                return snapshot

    def read_version(self, version: int) -> ModelSnapshot:
        """A snapshot of the stored tables of `version`, for use under the write lock."""
        catalog, version = ModelCatalog(self.engine, self._model_name), require_integer("version", version, 1)
        return self._load_revision(catalog, find_version(catalog, self._require_current_manifest(catalog), version))

    def read_history(self) -> History:
        catalog = ModelCatalog(self.engine, self._model_name)
        return merge_histories([] if catalog.find_model_table() else read_manifests(self._require_manifest(catalog)))

    def _load_revision(self, catalog: ModelCatalog, manifest: ModelManifest) -> ModelSnapshot:
        spec, suffix = manifest.parse_spec(catalog), manifest.suffix
        roles = [role for role in spec.tables if not catalog.is_view(role + suffix)]
        if suffix and self.engine.stores_views and "likelihoods" + suffix not in catalog.names:
            roles = [role for role in roles if role != "likelihoods"]  # A view is not retained.
        if missing := [role + suffix for role in roles if not catalog.is_owned(role + suffix)]:
            raise create_corruption_error(catalog, f"table {self.name}_{missing[0]} is missing or has other columns")
        tables = {role: catalog.get_table(role + suffix) for role in roles}
        if not (self._is_private or manifest.matches_checksum(self.engine, tables)):
            raise create_corruption_error(catalog, "its tables do not match their checksum")
        snapshot = ModelSnapshot(self.engine, spec, tables, manifest.revision, version=manifest.history.version)
        inputs = {role: self._get_table(role) for role in sql_models.list_script_roles(spec)}
        return sql_models.complete_script_model(snapshot, inputs) if inputs else snapshot

    def _has_same_tables(self, catalog: ModelCatalog) -> bool:
        return ModelCatalog(self.engine, self._model_name).names == catalog.names

    def _read_revision(self) -> str | None:
        select = self.engine.dialect.macros("storage/manifest").select_revision(self._get_table(MANIFEST_ROLE))
        with suppress(Error, IndexError):
            return str(self.engine.fetch(select)[0][0])
        return None

    def refresh_snapshot(self, snapshot: ModelSnapshot) -> ModelSnapshot:
        """`snapshot` if it is the stored revision, or else the stored revision. A write moves a pinned version."""
        if self._read_revision() == (self._loaded_revision if self._pinned_version else snapshot.revision):
            return snapshot
        table = snapshot.is_read_only and ModelCatalog(self.engine, self._model_name).find_model_table()
        if table and sql_models.fetch_revision(self.engine, table) == snapshot.revision:
            return snapshot
        stored = self.load()
        if self._pinned_version and stored.revision != snapshot.revision:
            self._loaded_revision = ""
            raise ModelNotFoundError(f"Version {snapshot.version} of the model {self.name!r} was replaced.")
        self.engine.evict_revision(snapshot.revision)
        return stored

    @contextmanager
    def lock_snapshot(self, snapshot: ModelSnapshot) -> Iterator[ModelSnapshot]:
        """The stored revision, which other writers cannot replace during the block if the engine has locks."""
        if self._pinned_version:
            raise OptionError(
                f"This is version {self._pinned_version} of the model {self.name!r}, which is read-only. Load the "
                f"model without version= to change it, and call rollback({self._pinned_version}) to continue from here."
            )
        self.engine.check_can_write()
        with self.engine.lock_writes(self._get_parts(MANIFEST_ROLE)):
            if (stored := self.refresh_snapshot(snapshot)).is_read_only:
                raise OptionError(
                    f"The model {self.name!r} was trained by SQL that still reads its tables. "
                    "Train it there again, or change a copy made with save (sqlnb save)."
                )
            yield stored

    @contextmanager
    def detect_lost_race(self, base: ModelSnapshot) -> Iterator[None]:
        """For a block that reads `base` before a write. Without locks, another writer may drop its tables."""
        try:
            yield
        except EngineError as error:
            if self._read_revision() not in (None, base.revision):
                raise self._create_lost_race_error() from error
            raise

    def check_writable(self, spec: ModelSpec | None, *, replacing: bool) -> tuple[ModelCatalog, ModelManifest | None]:
        """Raises `OptionError` if a write would overwrite a foreign object, or a model without `replacing`."""
        self.engine.check_can_write()
        catalog = ModelCatalog(self.engine, self._model_name)
        if not catalog.entries and not self.engine.can_create_schemas:
            self._check_schema_exists()
        exists = catalog.is_owned(MANIFEST_ROLE)
        if exists and not replacing:
            raise OptionError(
                f"There is already a model {self.name!r} in {self.engine.label}. "
                "Pass replace=True (--replace), or a different name= (--name)."
            )
        for role in [MANIFEST_ROLE, *(spec.tables if spec else ())]:
            if role in catalog.names and not (exists and catalog.is_owned(role)):
                raise self._create_name_conflict_error("table", catalog.names[role])
        if not exists and self.engine.stores_macros and self.engine.has_foreign_macro(self._get_table("predict")):
            raise self._create_name_conflict_error("macro", self._get_parts("predict")[-1])
        return catalog, next(reversed(read_manifests(catalog)), None) if exists else None

    def write(
        self, spec: ModelSpec, statistics: Statistics, change: Change, *, replacing: bool | ModelSnapshot
    ) -> ModelSnapshot:
        """If `replacing` is a snapshot and no longer the stored revision, raises `ConcurrentWriteError`."""
        engine, spec = self.engine, record_variants(spec, statistics)
        is_large = count_likelihoods(statistics.summaries, spec.terms) > LIMITS.max_stored_likelihoods
        view_roles = ["likelihoods"] if engine.stores_views and is_large and not spec.segment else []
        with self._lock_model():
            if engine.can_create_schemas and engine.lacks_schema(self._model_name.schema):
                engine.create_schema(self._model_name.schema)
            catalog, previous = self.check_writable(spec, replacing=bool(replacing))
            if isinstance(replacing, ModelSnapshot) and (previous is None or previous.revision != replacing.revision):
                raise self._create_lost_race_error()
            previous_spec = None
            with suppress(CorruptModelError):
                previous_spec = previous.parse_spec(catalog) if previous else None
            spec, warning = inherit_rules(spec, previous_spec, change.operation)
            check_rules(engine, spec, statistics.table)
            has_suffix = self._publisher_type.has_suffix
            history, retention = plan_retention(
                catalog, previous, previous_spec, change, statistics.summaries[0], appends_manifest=has_suffix
            )
            # An unreadable manifest row may remain, so the new serial number must exceed the row count.
            serial_number = previous.serial_number if previous else self._count_manifest_rows(catalog)
            manifest = ModelManifest.create(spec, serial_number + 1, history, has_suffix=has_suffix)
            publisher = self._publisher_type(catalog, manifest.suffix, retention, is_segmented=bool(spec.segment))
            with publisher.replace_revision([role for role in spec.tables if role not in view_roles]):
                counts = publisher.write_table("statistics", self._statements.select_all(statistics.table))
                tables = derive_tables(
                    engine.dialect, spec, counts, publisher.write_table, view_roles, statistics.corrections
                )
                snapshot = ModelSnapshot(engine, spec, tables, manifest.revision, version=history.version)
                snapshot = snapshot.with_summaries(statistics.summaries)
                if engine.stores_macros:
                    self._create_macros_and_views(snapshot, view_roles)
                publisher.publish_manifest(manifest.select_row(engine.dialect, {} if self._is_private else tables))
        if previous:
            engine.evict_revision(previous.revision)
        if warning:
            warn(warning)
        return self._pin_snapshot(snapshot, manifest)

    @contextmanager
    def _lock_model(self) -> Iterator[None]:
        engine, parts = self.engine, self._get_parts(MANIFEST_ROLE)
        with engine.lock_writes(parts), hold_lock_table(engine, parts), engine.transaction():
            yield

    def _check_schema_exists(self) -> None:
        if self.engine.lacks_schema(schema := self._model_name.schema):
            raise OptionError(
                f"There is no schema {'.'.join(schema)!r} in {self.engine.label} for the model {self.name!r}. "
                f"Create it, or pass another name= (--name). To keep a dot in a name, quote it: '\"{self.name}\"'."
            )

    def drop(self) -> None:
        self._read_existing_catalog()  # A lock table cannot be created in a missing schema.
        with self._lock_model():
            catalog = self._read_existing_catalog()
            read_manifests(catalog)  # It rejects a newer format.
            for role in catalog.list_owned_roles():
                catalog.drop(role)
            self._write_macros({})

    def _write_macros(self, definitions: Mapping[str, Sql]) -> None:
        """Drops the roles without a definition. A user's macro keeps its name, unless that is the model's `predict`."""
        for role in MACRO_ROLES if self.engine.stores_macros else ():
            macro = self._get_table(role)
            if role == "predict" or not self.engine.has_foreign_macro(macro):
                body, statements = definitions.get(role), self._statements
                self.engine.execute(statements.create_macro(macro, body) if body else statements.drop_macro(macro))

    def _create_macros_and_views(self, snapshot: ModelSnapshot, view_roles: Sequence[str]) -> None:
        """They are for SQL clients: sqlnb itself never reads them."""
        roles = [MANIFEST_ROLE, "predict", *snapshot.tables]
        self._write_macros(self._compile_macros(snapshot, {r: identifier(*self._get_parts(r)[-2:]) for r in roles}))
        # Unqualified, because the database's name changes with the file's.
        tables = {role: identifier(self._get_parts(role)[-1]) for role in snapshot.tables}
        for role in view_roles:
            select = self.engine.dialect.render(f"parameters/{role}", spec=snapshot.spec, **tables)
            self.engine.execute(self._statements.create_view(self._get_table(role), select, VIEW_MARKER))

    def _pin_snapshot(self, snapshot: ModelSnapshot, manifest: ModelManifest) -> ModelSnapshot:
        """`snapshot`, on relations that cannot silently return another revision's rows."""
        tables = self.engine.copy_model_tables(snapshot.tables)
        if tables == snapshot.tables and not (self._publisher_type.has_suffix or manifest.suffix):
            guard = self.engine.dialect.macros("storage/manifest").guard_revision
            manifest_table = self._get_table(MANIFEST_ROLE)
            tables = {role: guard(table, manifest_table, snapshot.revision) for role, table in tables.items()}
        return snapshot.with_tables(tables)

    def _copy_tables(self, snapshot: ModelSnapshot) -> ModelSnapshot:
        return snapshot.with_tables(self.engine.copy_model_tables(snapshot.tables))

    def _read_existing_catalog(self) -> ModelCatalog:
        catalog = ModelCatalog(self.engine, self._model_name)
        if catalog.find_model_table():
            raise OptionError(f"The model {self.name!r} is a table that your SQL made. Remove it with DROP TABLE.")
        return self._require_manifest(catalog)

    def _require_manifest(self, catalog: ModelCatalog) -> ModelCatalog:
        if not catalog.is_owned(MANIFEST_ROLE):
            others = find_models(self.engine, self._model_name.schema, catalog.entries)
            known_names = [other.model_name.format(self.engine.dialect) for other in others]
            raise create_not_found_error("model", self.name, known_names, self.engine.label, ModelNotFoundError)
        return catalog

    def _require_current_manifest(self, catalog: ModelCatalog) -> ModelManifest:
        if not (manifests := read_manifests(self._require_manifest(catalog))):
            raise create_corruption_error(catalog, "its manifest cannot be read")
        return manifests[-1]

    def _count_manifest_rows(self, catalog: ModelCatalog) -> int:
        return self.engine.count_rows(catalog.get_table(MANIFEST_ROLE)) if catalog.is_owned(MANIFEST_ROLE) else 0

    def _get_parts(self, role: str) -> Sequence[str]:
        return self._model_name.get_parts(role, self.engine.dialect)

    def _get_table(self, role: str) -> Sql:
        return self.engine.qualify_table(*self._get_parts(role))

    def _create_lost_race_error(self) -> ConcurrentWriteError:
        return ConcurrentWriteError(
            f"Another writer changed the model {self.name!r} first, so nothing was written. Repeat the call."
        )

    def _create_name_conflict_error(self, noun: str, name: str) -> OptionError:
        return OptionError(
            f"Cannot create model {self.name!r} in {self.engine.label}: {noun} {name!r} exists and is not part of "
            "a model. Pass a different name= (--name)."
        )
