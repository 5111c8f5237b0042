"""SQL Server.

Comparisons ignore trailing spaces, so `exact` appends ␠ to the last one, as in redshift.py.
"""

import re

lazy import sqlglot
lazy from sqlglot import exp

from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.rewriting import (
    Generate,
    Node,
    create_raw_node,
    is_text_literal,
)
from sqlnb.sql.fragments import Sql


class TsqlDialect(Dialect):
    def parse_table_name(self, text: str) -> list[str]:
        """`db..t` omits the schema, which is then an empty part."""
        if match := re.fullmatch(r"(\w+|\[[^\]]+\])\.\.(\w+|\[[^\]]+\])", text):
            return [match[1].strip("[]"), "", match[2].strip("[]")]
        return super().parse_table_name(text)

    def escape_for_dbt(self, sql: str) -> str:
        """dbt-sqlserver wraps a model in a string without N, which loses characters outside the code page."""
        for token in reversed(sqlglot.tokenize(sql, self.name)):
            if token.token_type == sqlglot.TokenType.NATIONAL_STRING and not token.text.isascii():
                data = token.text.encode("utf-16-le")
                size = len(data) // 2 if len(data) <= 8000 else "MAX"
                sql = f"{sql[: token.start]}CAST(0x{data.hex()} AS NVARCHAR({size})){sql[token.end + 1 :]}"
        return sql


def use_national_text(node: Node, generate: Generate) -> Node | None:
    """Without N and NVARCHAR, SQL Server replaces characters outside its code page with question marks."""
    if is_text_literal(node):
        # A backslash before a line break is a line continuation, even inside a string.
        first, *rest = (exp.National(this=part) for part in re.split(r"(?<=\\)(?=\r?\n)", node.name))
        return exp.Paren(this=create_raw_node(" + ".join(map(generate, [first, *rest])))) if rest else first
    if isinstance(node, exp.DataType) and node.is_type("text"):
        return exp.DataType.build("NVARCHAR(MAX)", dialect="tsql")
    return None


def collate_values_columns(node: Node, generate: Generate) -> Node | None:
    """SQL Server cannot combine columns of two collations, so text in VALUES gets that of the categories."""
    if isinstance(node, exp.Cast) and node.is_type("nvarchar") and isinstance(node.parent, exp.Alias):
        source = node.parent_select and node.parent_select.args.get("from_")
        if source and isinstance(source.this, exp.Values):
            return exp.Collate(this=node.copy(), expression=exp.var("Latin1_General_100_BIN2"))
    return None


def remove_subquery_order(node: Node, generate: Generate) -> None:
    """SQL Server rejects an ORDER BY that cannot affect the result."""
    is_nested = isinstance(node.parent, exp.Subquery | exp.CTE | exp.Create)
    if isinstance(node, exp.Select) and is_nested and not node.args.get("limit"):
        node.set("order", None)


def create_if_missing(node: Node, generate: Generate) -> str | None:
    """sqlglot's form finds a table of that name in any schema, and loses characters outside the code page."""
    if not isinstance(node, exp.Create) or not node.args.pop("exists", None):
        return None
    name = generate(exp.National(this=generate(node.this.this)))
    return f"IF OBJECT_ID({name}) IS NULL\n{generate(node)}"


TSQL = TsqlDialect(
    "tsql",
    functions={
        "epoch_seconds": "DATEDIFF_BIG(SECOND, N'19700101', SWITCHOFFSET(CAST({0} AS DATETIMEOFFSET), 0))",
        "is_finite": "({0} IS NOT NULL)",  # FLOAT has no infinity and no NaN.
        "try_number": "TRY_CAST(NULLIF(TRIM({0}), N'') AS FLOAT)",
        # Style 3 keeps all of a FLOAT's digits. The sum makes a DECIMAL of MONEY, which would keep two.
        "fraction_text": "CONVERT(NVARCHAR(4000), {0} + 0.0, 3)",
        "exact": "REPLACE(REPLACE(({0} + NCHAR(31)) COLLATE Latin1_General_100_BIN2, "
        "N' ' + NCHAR(31), N' ␠'), NCHAR(31), N'')",
        "exact_key": "(CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2)",
        "unmarked": "REPLACE({0}, N' ␠', N' ')",
    },
    type_codes={2: "other", 3: "double", 4: "datetime", 5: "double"},  # pymssql's; pyodbc gives Python types
    binary_collation=Sql("Latin1_General_100_BIN2"),
    begin_sql="BEGIN TRANSACTION",
    transaction_test_sql="SELECT @@TRANCOUNT",
    max_name_parts=4,
    ignores_case=True,
    rewrite_rules=(use_national_text, collate_values_columns, remove_subquery_order, create_if_missing),
)
