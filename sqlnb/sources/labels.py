"""Merges the labels that are one class, and rejects a target that is not a set of classes."""

from dataclasses import replace

from sqlnb.engines import Engine
from sqlnb.errors import DataError, warn
from sqlnb.sources.columns import ColumnBinding
from sqlnb.spec.limits import MAX_CLASSES
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.sql.fragments import Sql


def merge_labels(
    engine: Engine, target: ColumnBinding, counts: Sql, known_statistics: Sql | None, *, is_strict: bool
) -> ColumnBinding:
    """`target` with an alias for each label in `counts` that is a variant of another. See sources/labels.sql."""
    select = engine.dialect.macros("sources/labels").canonical_labels(counts, known_statistics, target.name)
    aliases = {}
    for label, canonical, other_case, problem in sorted(engine.fetch(select)):
        if is_strict and problem:
            raise DataError(problem)
        if is_strict and other_case:
            warn(
                f"The rare label {label!r} in {target.name!r} was merged with {other_case!r}. "
                "To keep both, list the column in exact= (--exact)."
            )
        if label != canonical:
            aliases[label] = canonical
    aliases |= {spelling: aliases.get(known, known) for spelling, known in target.aliases}
    return replace(target, aliases=tuple(aliases.items()))


def validate_target(engine: Engine, spec: ModelSpec, statistics: Sql) -> None:
    [(problem,)] = engine.fetch(engine.dialect.macros("training/problems").of_target(statistics, spec, MAX_CLASSES))
    if problem != "none":
        raise DataError(problem)
