"""The row of `<name>_model` that describes one revision of a stored model."""

import hashlib
import json
import math
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from sqlnb.engines import Engine
from sqlnb.errors import CorruptModelError, EngineError, Error, UnsupportedFormatError
from sqlnb.parameters.schema import FORMAT_COLUMN, MANIFEST_ROLE, TABLES
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.serialization import FORMAT, deserialize_spec, serialize_spec
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql
from sqlnb.storage.catalog import ModelCatalog
from sqlnb.storage.history import History

_PARSE_ERRORS = (Error, ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class ModelManifest:
    """Its fields are in the order of the table's columns."""

    format: int
    serial_number: int
    revision: str
    suffix: str  # of the tables' names
    spec_json: str
    spec_digest: str
    checksum: float = 0.0

    @classmethod
    def create(
        cls, spec: ModelSpec, serial_number: int = 1, history: History | None = None, *, has_suffix: bool = False
    ) -> ModelManifest:
        text = serialize_spec(spec, **({"history": history.serialize()} if history else {}))
        revision = secrets.token_hex(6)
        return cls(FORMAT, serial_number, revision, f"_{revision}" if has_suffix else "", text, compute_digest(text))

    @property
    def is_well_formed(self) -> bool:
        types = type(self.serial_number), type(self.revision), type(self.suffix)
        return self.format in range(1, FORMAT + 1) and types == (int, str, str)

    @cached_property
    def _document(self) -> Any:
        return json.loads(self.spec_json)

    @cached_property
    def history(self) -> History:
        """Without one that can be read, the model is version 1."""
        with suppress(*_PARSE_ERRORS):
            return History.deserialize(self._document["history"])
        return History()

    def parse_spec(self, catalog: ModelCatalog) -> ModelSpec:
        with suppress(*_PARSE_ERRORS):
            if compute_digest(self.spec_json) == self.spec_digest:
                return deserialize_spec(self.spec_json)
        raise create_corruption_error(catalog, "its spec is invalid or does not match its digest")

    def select_row(self, dialect: Dialect, tables: Mapping[str, Sql]) -> Sql:
        """A SELECT of this manifest, with the checksum of `tables`."""
        *names, checksum_name = TABLES[MANIFEST_ROLE].columns
        values = dict(zip(names, astuple(self), strict=False))
        select: Sql = dialect.macros("storage/manifest").select_row(
            values, checksum_name, tables, TABLES, "by" in self._document
        )
        return select

    def select_repeatable_row(self, dialect: Dialect, tables: Mapping[str, Sql]) -> Sql:
        """For SQL that runs again on new rows: its revision is the checksum."""
        row, macros = replace(self, revision="").select_row(dialect, tables), dialect.macros("storage/manifest")
        select: Sql = macros.derive_revision(row, TABLES[MANIFEST_ROLE].columns)
        return select

    def matches_checksum(self, engine: Engine, tables: Mapping[str, Sql]) -> bool:
        try:
            macros = engine.dialect.macros("storage/manifest")
            [(checksum,)] = engine.fetch(macros.select_checksum(tables, TABLES, "by" in self._document))
            return math.isclose(checksum, self.checksum, rel_tol=1e-11, abs_tol=1e-8)
        except EngineError, TypeError:
            return False


def read_manifests(catalog: ModelCatalog, role: str = MANIFEST_ROLE) -> list[ModelManifest]:
    """The rows, the newest last. There are none if that one is malformed."""
    rows = catalog.engine.fetch(catalog.engine.dialect.statements.select_all(catalog.get_table(role)))
    index = catalog.get_columns(role).index(FORMAT_COLUMN)
    if newer_formats := [row[index] for row in rows if isinstance(row[index], int) and row[index] > FORMAT]:
        raise UnsupportedFormatError(
            f"The model {catalog.name!r} is stored in format {max(newer_formats)}, "
            f"which is newer than this sqlnb's ({FORMAT}). Upgrade sqlnb."
        )
    with suppress(TypeError, IndexError):
        manifests = sorted((ModelManifest(*row) for row in rows), key=lambda manifest: manifest.serial_number)
        return manifests if manifests[-1].is_well_formed else []
    return []


def create_corruption_error(catalog: ModelCatalog, cause: str) -> CorruptModelError:
    return CorruptModelError(
        f"The model {catalog.name!r} in {catalog.engine.label} is corrupt: {cause}. "
        "Restore it from a backup, or fit it again with replace=True (--replace)."
    )


def compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
