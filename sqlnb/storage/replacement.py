"""Replaces the rows of a table, and keeps its grants, indexes and views."""

from collections.abc import Mapping, Sequence

from sqlnb.engines import Engine
from sqlnb.errors import EngineError, OptionError, format_values
from sqlnb.spec.datatypes import get_logical_type
from sqlnb.sql.fragments import Sql


def replace_rows(engine: Engine, parts: Sequence[str], select: Sql, types: Mapping[str, str]) -> None:
    """Fills the table `parts` from `select`, whose columns have `types`. `select` must not read that table.

    The table is recreated only if its columns differ and nothing depends on it. `OptionError` precedes any change.
    """
    dialect, table, name = engine.dialect, engine.qualify_table(*parts), ".".join(parts)
    old_types = engine.describe_table(table)
    dependents = _list_dependents(engine, table, removes_columns=not old_types.keys() <= types.keys())
    if foreign_keys := [label for kind, label in dependents if kind == "foreign key"]:
        raise OptionError(
            f"Cannot replace {name!r}: deleting its rows could cascade through {foreign_keys[0]}. "
            "Use if_exists='merge' (--if-exists merge)."
        )
    difference = _describe_difference(old_types, types)
    if list(old_types.items()) == list(types.items()) or (dependents and not difference):
        with engine.dml_transaction():
            if _try_delete_rows(engine, table):
                engine.execute(dialect.statements.insert(table, select, list(_align_names(types, old_types))))
                return
        difference = "the engine cannot delete its rows"
    if dependents:
        labels = "; ".join(sorted(label for _, label in dependents))
        raise OptionError(
            f"Cannot replace {name!r} in place, because {difference}. Dropping it would lose or break: "
            f"{labels}. Alter or drop the table yourself, or write to another."
        )
    engine.execute(dialect.statements.drop(table))
    engine.execute(dialect.statements.create(table, select))


def _list_dependents(engine: Engine, table: Sql, *, removes_columns: bool) -> list[tuple[str, str]]:
    """The kind and description of each. A view that finds its table by name survives if its columns do."""
    if not engine.dialect.has_table_dependents:
        return []
    if not (select := engine.dialect.catalog.select_dependents(engine.dialect.parse_table_name(table))):
        return [("unknown", f"any grants, indexes and views, which sqlnb cannot list on {engine.dialect.name}")]
    return [
        (kind, f"{kind} {name}".strip()) for kind, name in engine.fetch(select) if kind != "view" or removes_columns
    ]


def _align_names(names: Mapping[str, str], old_names: Mapping[str, str]) -> dict[str, str]:
    """`names` with each key spelled as in `old_names`, where they differ only in case."""
    spellings = {name.lower(): name for name in old_names}
    return {name if name in old_names else spellings.get(name.lower(), name): value for name, value in names.items()}


def _describe_difference(old_types: Mapping[str, str], new_types: Mapping[str, str]) -> str | None:
    """Why columns of `old_types` cannot hold rows of `new_types`, if they cannot."""
    new_types = _align_names(new_types, old_types)
    if added := [name for name in new_types if name not in old_types]:
        return f"it has no column {format_values(added)}"
    if removed := [name for name in old_types if name not in new_types]:
        return f"the result has no column {format_values(removed)}"
    for name, new_type in new_types.items():
        old, new = get_logical_type(old_types[name]), get_logical_type(new_type)
        if old_types[name] and new_type and old != new and (old, new) != ("number", "integer"):
            return f"its column {name!r} has the type {old_types[name]}, and the result's has {new_type}"
    return None


def _try_delete_rows(engine: Engine, table: Sql) -> bool:
    try:
        engine.execute(engine.dialect.statements.delete_rows(table))
    except EngineError:
        if engine.dialect.has_row_deletes:
            raise
        return False  # It depends on the table's format.
    return True
