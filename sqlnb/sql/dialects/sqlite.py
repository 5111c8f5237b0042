"""SQLite."""

lazy from sqlglot import exp

from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node, format_rows


class SqliteDialect(Dialect):
    def guard_drop(self, drop: str, is_foreign: str) -> list[str]:
        """SQLite has no conditional DDL, but a violated constraint can roll the drop back."""
        return [
            "SAVEPOINT sqlnb_drop",
            "CREATE TEMP TABLE sqlnb_drop (is_foreign, is_dropped, CHECK (NOT (is_foreign AND is_dropped)))",
            f"INSERT INTO temp.sqlnb_drop VALUES (({is_foreign}), 0)",
            drop,
            "UPDATE OR ROLLBACK temp.sqlnb_drop SET is_dropped = 1",
            "DROP TABLE temp.sqlnb_drop",
            "RELEASE sqlnb_drop",
        ]


def alias_values_columns(node: Node, generate: Generate) -> str | None:
    """SQLite names the columns of VALUES column1, column2 and so on, and accepts no column list."""
    if not isinstance(node, exp.Values):
        return None
    columns = ", ".join(f"column{number} AS {name}" for number, name in enumerate(node.alias_column_names, 1))
    return f"(SELECT {columns} FROM (VALUES\n{format_rows(node, generate)})) AS {node.alias}"


def rename_greatest_and_least(node: Node, generate: Generate) -> str | None:
    if not isinstance(node, exp.Greatest | exp.Least):
        return None
    arguments = ", ".join(map(generate, [node.this, *node.expressions]))
    return f"{'MAX' if isinstance(node, exp.Greatest) else 'MIN'}({arguments})"


def avoid_floor(node: Node, generate: Generate) -> str | None:
    """SQLAlchemy replaces FLOOR with a function that raises an error for NULL."""
    return f"(-CEIL(-({generate(node.this)})))" if isinstance(node, exp.Floor) else None


SQLITE = SqliteDialect(
    "sqlite",
    functions={
        # Comparing with a number converts text only if all of it is a number.
        "try_number": "CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) END",
        "fraction_text": "CASE WHEN TYPEOF({0}) <> 'real' OR CAST(CAST({0} AS TEXT) AS REAL) = {0} "
        "THEN CAST({0} AS TEXT) ELSE PRINTF('%!.17g', {0}) END",
        "to_date": "DATE({0})",
        "exact": "({0} COLLATE BINARY)",
        "trim": "TRIM({0}, CHAR(32, 9, 10, 13))",
        "raise_error": "JSON_EXTRACT('0', {0})",
        "is_text": "(TYPEOF({0}) = 'text')",
        "raise_if": "JSON_TYPE('{{}}', CASE WHEN {0} THEN {1} END)",
    },
    guards_scripts=True,
    catalog_template="engines/sqlite_catalog",
    ignores_case=True,
    max_name_bytes=10_000,
    transactional=True,
    materializes=True,
    has_cte_hints=True,
    fence_clause="limit",
    rewrite_rules=(alias_values_columns, rename_greatest_and_least, avoid_floor),
    has_decimal_casts=False,
)
