"""The statements with which a script replaces a table only if it is sqlnb's, which is decided by its column names.

Some clients continue after an error, so where the engine allows it each change repeats the check.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

lazy import sqlglot
lazy from sqlglot.optimizer.qualify import qualify

from sqlnb.export import query as export_query
from sqlnb.parameters.schema import MANIFEST_ROLE, TABLES, add_segment_column
from sqlnb.spec.model_spec import SEGMENT_KEY
from sqlnb.sql.dialects import DUCKDB, Dialect
from sqlnb.sql.fragments import Sql
from sqlnb.sql.transpiler import transpile

# By role without its number: the columns that a table has if an earlier script or `fit` created it.
KNOWN_COLUMNS = {role: table.columns for role, table in TABLES.items()}
REMEDY = "Use a different model name."


@dataclass(frozen=True)
class ScriptTable:
    sql: Sql
    column_sets: Sequence[Sequence[str]]  # A table with exactly one of these sets is sqlnb's.
    other_layout: Sequence[str] = ()  # its columns with the segment key if it has none, or the reverse

    @property
    def parts(self) -> list[str]:
        return DUCKDB.parse_table_name(self.sql)

    @property
    def has_edge_columns(self) -> bool:
        """Whether the columns are `edge_<feature>_<bin>`, which vary with the features."""
        return all(re.fullmatch(r"edge_\d+_\d+", name) for name in self.column_sets[0])


def describe_tables(dialect: Dialect, steps: Mapping[str, tuple[Sql, Sql]]) -> dict[str, ScriptTable]:
    """The table of each role. `steps` maps the role to the table's name and SELECT."""
    tables: dict[str, ScriptTable] = {}
    for role, (table, select) in steps.items():
        query = sqlglot.parse_one(select, read="duckdb")
        if query.is_star:
            schema = {t.parts[-1]: dict.fromkeys(t.column_sets[0], "unknown") for t in tables.values()}
            query = qualify(query, dialect="duckdb", schema={**schema}, validate_qualify_columns=False)
        assert isinstance(query, sqlglot.exp.Query) and not query.is_star, f"The columns of {role} are unknown."
        column_sets = [[name.lower() for name in query.named_selects]]
        other_layout: list[str] = []
        if known := KNOWN_COLUMNS.get(re.sub(r"_\d+$", "", role)):
            is_segmented = SEGMENT_KEY in column_sets[0]
            layout, other = (list(add_segment_column(known, is_segmented=s)) for s in (is_segmented, not is_segmented))
            column_sets += [layout] * (layout not in column_sets)
            if role != MANIFEST_ROLE and dialect.has_row_deletes:  # The table stays, and the rows would not fit it.
                other_layout = other
            elif role != MANIFEST_ROLE:
                column_sets.append(other)
        tables[role] = ScriptTable(table, column_sets, other_layout)
    return tables


def format_checks(dialect: Dialect, table: ScriptTable, *, checks_layout: bool = False) -> list[str]:
    """Statements that raise if `table` exists and is not sqlnb's, or has its `other_layout`."""
    macros, name = dialect.macros("export/ownership"), table.parts[-1]
    checks = [macros.check_table(table, f"The table {name} was not created by sqlnb. {REMEDY}")]
    if checks_layout and table.other_layout:
        message = (
            f"{name} belongs to a model {'with' if SEGMENT_KEY in table.other_layout else 'without'} segments, which "
            "this script cannot replace. First remove that model with sqlnb drop, or give this model another name."
        )
        checks.insert(0, macros.check_layout(table, message))
    if not dialect.has_column_catalog:
        checks.insert(0, macros.create_placeholder(table))
    if dialect.is_native and name.endswith("_likelihoods"):
        message = (
            f"{name} is a view, which a script cannot replace with a table. If it belongs to a large model, "
            "first remove that model with sqlnb drop. Otherwise give this model another name."
        )
        checks.append(macros.check_not_view(dialect.catalog.match_qualified_name("view_name", table.parts), message))
    return [export_query.format_statement(check, dialect) for check in checks]


def format_drop(dialect: Dialect, table: ScriptTable) -> list[str]:
    """Statements that drop `table`. Where the dialect allows it, they keep a foreign table even after an error."""
    drop = export_query.format_statement(dialect.statements.drop(table.sql), dialect)
    if dialect.is_native:
        return [_join_on_one_line(format_checks(dialect, table)[0], drop)]
    return dialect.guard_drop(drop, transpile(dialect.macros("export/ownership").select_is_foreign(table), dialect))


def format_declaration(dialect: Dialect, table: ScriptTable, columns: Mapping[str, str]) -> list[str]:
    """Statements after which `table` exists with `columns`, unless it is foreign."""
    statements = [export_query.format_statement(dialect.statements.declare_table(table.sql, columns, True), dialect)]
    if not table.has_edge_columns:
        return statements
    is_kept = transpile(dialect.macros("export/ownership").select_is_current_or_foreign(table), dialect)
    return dialect.guard_drop(transpile(dialect.statements.drop(table.sql), dialect), is_kept) + statements


def format_delete(dialect: Dialect, table: ScriptTable, *prerequisites: ScriptTable) -> str:
    """It deletes nothing if `table` or one of the `prerequisites` has other columns than the script's."""
    condition = dialect.macros("export/ownership").is_owned([table, *prerequisites]) if dialect.guards_scripts else None
    return export_query.format_statement(dialect.statements.delete_rows(table.sql, condition), dialect)


def format_insert(dialect: Dialect, table: ScriptTable, select: Sql, *prerequisites: ScriptTable) -> str:
    if dialect.guards_scripts:
        select = dialect.macros("export/ownership").select_if_owned([table, *prerequisites], select)
    return export_query.format_statement(dialect.statements.insert(table.sql, select), dialect)


def format_macro_check(dialect: Dialect, macro: Sql) -> str:
    """A DuckDB statement that raises if `macro` exists and is not sqlnb's."""
    parts = dialect.parse_table_name(macro)
    message = f"The macro {parts[-1]} was not created by sqlnb. {REMEDY}"
    check = dialect.macros("export/ownership").check_macro(
        dialect.catalog.match_qualified_name("function_name", parts), message
    )
    return export_query.format_statement(check, dialect)


def format_macro_drop(dialect: Dialect, macro: Sql) -> str:
    return _join_on_one_line(format_macro_check(dialect, macro), dialect.statements.drop_macro(macro))


def _join_on_one_line(check: str, drop: str) -> str:
    """DuckDB's clients run such a pair as one request, which ends at its first error."""
    return f"{check}; {drop}"
