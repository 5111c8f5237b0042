"""Changes to a stored model: update, forget, merge and new rules. The caller holds the write connection."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from sqlnb.errors import DuplicateBatchError, format_values, warn
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import Statistics
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.stored_rules import StoredRules
from sqlnb.storage.catalog import erase_deleted_data
from sqlnb.storage.history import Change
from sqlnb.storage.repository import ModelRepository
from sqlnb.training import deltas


def update_model(
    repository: ModelRepository, base: ModelSnapshot, changes: Sequence[tuple[int, Any]], batch: str | None
) -> ModelSnapshot:
    """Stores `base` with each (sign, source) of `changes` added or subtracted, as one revision."""
    spec, batches = base.spec, () if batch is None else (str(batch),)
    if batch is not None and str(batch) in spec.batches:
        raise DuplicateBatchError(f"The model already has the batch {str(batch)!r}, so nothing was changed.")
    with ExitStack() as temp_tables:
        with repository.detect_lost_race(base):
            signed_tables = []
            for sign, source in changes:
                table, spec = deltas.compute_delta_statistics(base, spec, source, temp_tables, is_added=sign > 0)
                signed_tables.append((sign, table))
            spec = replace(spec, batches=spec.batches + batches)
            spec, statistics = deltas.apply_deltas(base, spec, signed_tables, temp_tables)
            forgets_rows = any(sign < 0 and base.engine.count_rows(table) for sign, table in signed_tables)
        change = Change("update" if any(sign > 0 for sign, _ in changes) else "forget", forgets_rows=forgets_rows)
        snapshot = _write_change(repository, base, spec, statistics, change)
        if change.forgets_rows:
            erase_deleted_data(repository.engine)
    return snapshot


def merge_models(repository: ModelRepository, base: ModelSnapshot, other: ModelSnapshot) -> ModelSnapshot:
    """Stores the sum of the statistics of `base` and `other` in place of `base`."""
    with ExitStack() as temp_tables:
        table = other.copy_statistics(repository.engine, temp_tables, deltas.map_term_ids(base.spec, other.spec))
        spec = replace(
            base.spec,
            batches=base.spec.batches + other.spec.batches,
            fit_ids=base.spec.fit_ids + other.spec.fit_ids,
            target_type=base.spec.target_type if base.spec.target_type == other.spec.target_type else None,
        )
        with repository.detect_lost_race(base):
            table = deltas.relabel_statistics(base, table)
            spec, statistics = deltas.apply_deltas(base, spec, [(1, table)], temp_tables, other)
        return _write_change(repository, base, spec, statistics, Change("merge"))


def store_rules(repository: ModelRepository, base: ModelSnapshot, decision: DecisionOptions) -> ModelSnapshot:
    """Stores `base` with `decision` in place of its rules."""
    spec = replace(base.spec, rules=StoredRules.from_options(base.classes, decision))
    with ExitStack() as temp_tables:
        with repository.detect_lost_race(base):
            statistics = base.copy_inputs(repository.engine, temp_tables)
        return repository.write(spec, statistics, Change("set_rules"), replacing=base)


def _write_change(
    repository: ModelRepository, base: ModelSnapshot, spec: ModelSpec, statistics: Statistics, change: Change
) -> ModelSnapshot:
    known_classes = {class_.text for class_ in base.classes} if spec.rules.costs else None
    snapshot = repository.write(spec, statistics, change, replacing=base)
    if known_classes and (added := [class_.text for class_ in snapshot.classes if class_.text not in known_classes]):
        warn(
            f"The stored costs do not list the new class {format_values(added)}, so misclassifying it costs 1. "
            "Change that with set_rules (sqlnb rules)."
        )
    return snapshot
