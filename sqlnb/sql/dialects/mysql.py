"""MySQL."""

from collections.abc import Sequence
from typing import Any

lazy from sqlglot import exp

from sqlnb.sql.dialects.base import NUMBER_PATTERN, SIMPLE_CASE, Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node, format_rows, is_text_literal
from sqlnb.sql.fragments import Sql

BINARY_COLLATION = Sql("utf8mb4_0900_bin")
TEXT_COLUMN_TYPE = f"LONGTEXT COLLATE {BINARY_COLLATION}"


class MysqlDialect(Dialect):
    def get_type_name(self, description: Sequence[Any]) -> str:
        """With the size, since replacing a table in place must not round or truncate."""
        name, (size, _, scale) = super().get_type_name(description), description[3:6]
        if name == "bit":
            return "boolean" if size == 1 else "other"
        return f"{name}({size},{scale})" if name in ("varchar", "char", "decimal") else name

    def guard_drop(self, drop: str, is_foreign: str) -> list[str]:
        return [
            f"SET @sqlnb_drop = IF(({is_foreign}) = 0, {exp.Literal.string(drop).sql(self.name)}, 'DO 0')",
            "PREPARE sqlnb_drop FROM @sqlnb_drop",
            "EXECUTE sqlnb_drop",
        ]


def use_row_constructors(node: Node, generate: Generate) -> str | None:
    """sqlglot would generate a UNION branch per row, and thousands of them overflow MySQL's stack."""
    if not isinstance(node, exp.Values):
        return None
    return f"(VALUES\n{format_rows(node, generate, 'ROW')}) AS {node.alias} ({', '.join(node.alias_column_names)})"


def encode_backslashes(node: Node, generate: Generate) -> str | None:
    """An escape sequence means something else under NO_BACKSLASH_ESCAPES. These forms do not."""
    if not is_text_literal(node) or "\\" not in generate(node):
        return None
    parts = [generate(exp.Literal.string(part)) for part in node.name.split("\\")]
    if any("\\" in part for part in parts):  # a control character
        return f"_utf8mb4 X'{node.name.encode().hex()}'"
    return f"CONCAT({r", LEFT('\\', 1), ".join(parts)})"


def use_long_text(node: Node, generate: Generate) -> None:
    """TEXT holds only 64 KiB."""
    if isinstance(node, exp.ColumnDef) and node.kind and node.kind.is_type("text"):
        node.set("kind", exp.DataType.build("LONGTEXT", dialect="mysql"))


def add_primary_key(node: Node, generate: Generate) -> None:
    """A server with sql_require_primary_key rejects a table without one."""
    if isinstance(node, exp.Create) and node.kind == "TABLE":
        table = node.this if isinstance(node.this, exp.Schema) else exp.Schema(this=node.this)
        table.append("expressions", exp.var("sqlnb_row_id BIGINT INVISIBLE AUTO_INCREMENT PRIMARY KEY"))
        node.set("this", table)


MYSQL = MysqlDialect(
    "mysql",
    functions={
        "epoch_seconds": "TIMESTAMPDIFF(SECOND, '1970-01-01', {0})",
        "zoned_epoch_seconds": "UNIX_TIMESTAMP({0})",
        "try_number": f"CASE WHEN {{0}} REGEXP '{NUMBER_PATTERN}' THEN CAST({{0}} AS DOUBLE) END",
        # A FLOAT's text has 6 digits, which may be those of another FLOAT.
        "narrow_single": "IF(CAST(CAST(CAST({0} AS FLOAT) AS CHAR) AS FLOAT) = {0}, "
        "CAST(CAST(CAST({0} AS FLOAT) AS CHAR) AS DOUBLE), {0})",
        # It cannot index long text, and would prefer an index on this key alone to a hash join on both.
        "unindexed": "({0} + 0)",
        "exact": "(CONVERT({0} USING utf8mb4) COLLATE utf8mb4_0900_bin)",
        "exact_key": "IF(CHARSET({0}) = 'binary', CAST({0} AS BINARY), CAST(CONVERT({0} USING utf8mb4) AS BINARY))",
        "lower": f"LOWER({SIMPLE_CASE})",
        "trim": "REGEXP_REPLACE({0}, '^[[:space:]]+|[[:space:]]+$', '')",
        "raise_error": "LENGTH(UUID_TO_BIN({0}))",  # A failed cast only warns.
        "is_text": "(CHARSET({0}) <> 'binary')",
        # Each token is kept and each other character dropped, with a separator after either.
        # The hexadecimal literal is that separator's JSON escape.
        "find_matches": "CONCAT('[', REPLACE(JSON_QUOTE(REGEXP_REPLACE({0}, CONCAT('(', {1}, ')|(?s:.)'), "
        "CONCAT('$1', CHAR(31 USING utf8mb4)))), _utf8mb4 X'5c7530303166', '\",\"'), ']')",
        "items": "CROSS JOIN JSON_TABLE({0}, '$[*]' COLUMNS (item_index FOR ORDINALITY, "
        "token VARCHAR(1000) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$')) AS e",
        "item": "e.token",
        "item_index": "e.item_index",
        "raise_if": "UUID_TO_BIN(CASE WHEN {0} THEN {1} END)",
    },
    guards_scripts=True,
    catalog_template="engines/mysql_catalog",
    type_codes={
        **{1: "tinyint", 2: "smallint", 9: "mediumint", 3: "int", 8: "bigint", 13: "smallint", 16: "bit"},
        **{0: "decimal", 246: "decimal", 4: "float", 5: "double", 253: "varchar", 254: "char"},
        **{10: "date", 11: "time", 12: "datetime", 7: "timestamp", 245: "json", 255: "geometry"},
    },
    binary_collation=BINARY_COLLATION,
    begin_sql="START TRANSACTION",
    zoned_type_name="timestamp",
    regex_mode="unicode_classes",
    max_name_bytes=64,
    max_statement_bytes=64 << 20,
    materializes=True,
    fence_clause="limit",
    rewrite_rules=(use_row_constructors, encode_backslashes, use_long_text, add_primary_key),
)
