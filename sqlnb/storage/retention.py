"""A retained version is a set of the model's tables, and a manifest of one row, whose names end in one suffix."""

import secrets
from dataclasses import replace

from sqlnb.errors import ModelNotFoundError, format_values
from sqlnb.parameters.schema import MANIFEST_ROLE
from sqlnb.parameters.statistics import TermSummary
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.storage.catalog import ModelCatalog
from sqlnb.storage.history import Change, History
from sqlnb.storage.manifest import ModelManifest, create_corruption_error, read_manifests
from sqlnb.storage.publishing import Retention
from sqlnb.storage.sql_models import list_script_roles


def plan_retention(
    catalog: ModelCatalog,
    previous: ModelManifest | None,
    previous_spec: ModelSpec | None,
    change: Change,
    target: TermSummary,
    *,
    appends_manifest: bool,
) -> tuple[History, Retention]:
    """The history after `change`, and the tables that it needs. `previous_spec` is None if it is corrupt."""
    history = previous.history if previous else History(log=())
    can_retain = previous and previous_spec and not list_script_roles(previous_spec)
    suffix = (previous.suffix or f"_{secrets.token_hex(6)}") if previous and can_retain else None
    history = history.append(change, target.non_null_count, target.cells, suffix, is_incremental=appends_manifest)
    copies = {}
    if previous and previous_spec and suffix and suffix in history.retained.values():
        dialect, manifest_table = catalog.engine.dialect, catalog.get_table(MANIFEST_ROLE)
        copies[MANIFEST_ROLE + suffix] = dialect.macros("storage/manifest").select_by_revision(
            manifest_table, previous.revision
        )
        for role in () if previous.suffix else previous_spec.tables:
            if catalog.is_owned(role) and not catalog.is_view(role):
                copies[role + suffix] = dialect.statements.select_all(catalog.get_table(role))
    return history, Retention(tuple(history.retained.values()), copies)


def find_version(catalog: ModelCatalog, current: ModelManifest, version: int) -> ModelManifest:
    """The manifest of `version`, with the suffix that its tables have now."""
    history = current.history
    if version == history.version:
        return current
    if (suffix := history.retained.get(version)) is None:
        reason = ""
        if version < history.version:
            reason = (
                f" It retains {history.keep_versions} earlier versions, as set by keep_versions= (--keep-versions)."
            )
            reason += " A forget deletes all of them." * bool(history.keep_versions)
        raise ModelNotFoundError(
            f"The model {catalog.name!r} has no stored version {version}. "
            f"It has: {format_values([*history.retained, history.version])}.{reason}"
        )
    role = MANIFEST_ROLE + suffix
    if not (catalog.is_owned(role) and (manifests := read_manifests(catalog, role))):
        raise create_corruption_error(catalog, f"the manifest of version {version} cannot be read")
    return replace(manifests[-1], suffix=suffix)


def merge_histories(manifests: list[ModelManifest]) -> History:
    """The newest history, with the log entries of the earlier manifest rows."""
    history = manifests[-1].history if manifests else History()
    entries = {entry.version: entry for manifest in manifests for entry in manifest.history.log}
    return replace(history, log=tuple(entries[v] for v in sorted(entries) if v <= history.version) or history.log)
