"""ClickHouse."""

lazy from sqlglot import exp

from sqlnb.sql.dialects.base import SIMPLE_CASE, Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node, format_rows
from sqlnb.sql.fragments import Sql

MAX_UNION_BRANCHES = 100


class ClickHouseDialect(Dialect):
    def get_current_schema(self) -> Sql:
        return self.verbatim("currentDatabase()")


def alias_joined_columns(node: Node, generate: Generate) -> Node | None:
    """After a join, ClickHouse may name the output column of `t.x` by its qualified name."""
    is_joined = isinstance(node.parent, exp.Select) and node.parent.args.get("joins")
    if is_joined and isinstance(node, exp.Column) and not node.is_star and node.arg_key == "expressions":
        return exp.Alias(this=node.copy(), alias=node.this.copy())
    return None


def unbound_lead_frames(node: Node, generate: Generate) -> None:
    """sqlglot turns LEAD into leadInFrame, whose default frame ends at the current row."""
    if isinstance(node, exp.Window) and isinstance(node.this, exp.Lead):
        bounds = {"start": "UNBOUNDED", "start_side": "PRECEDING", "end": "UNBOUNDED", "end_side": "FOLLOWING"}
        node.set("spec", exp.WindowSpec(kind="ROWS", **bounds))


def unnest_large_values(node: Node, generate: Generate) -> str | None:
    """sqlglot writes VALUES as a UNION ALL, and 1,000 branches exceed ClickHouse's limit on plan optimizations."""
    if not isinstance(node, exp.Values) or not node.alias or len(node.expressions) <= MAX_UNION_BRANCHES:
        return None
    columns = ", ".join(
        f"tupleElement(nb_tuple, {index}) AS {name}" for index, name in enumerate(node.alias_column_names, 1)
    )
    rows = format_rows(node, generate, "tuple" if len(node.alias_column_names) == 1 else "")
    return f"(SELECT {columns} FROM (SELECT arrayJoin([{rows}]) AS nb_tuple)) AS {node.alias}"


def add_table_engine(node: Node, generate: Generate) -> None:
    if isinstance(node, exp.Create):
        node.set("this", exp.Var(this=f"{generate(node.this)} ENGINE = MergeTree ORDER BY tuple()"))


CLICKHOUSE = ClickHouseDialect(
    "clickhouse",
    functions={
        "epoch_seconds": "toUnixTimestamp64Milli(toDateTime64({0}, 3, 'UTC')) / 1000",
        "try_number": "toFloat64OrNull(trimBoth({0}))",
        "narrow_single": "if({0} = toFloat32({0}), toFloat64(toString(toFloat32({0}))), {0})",
        "lower": f"lowerUTF8({SIMPLE_CASE})",
        "trim": r"trimBoth({0}, ' \t\n\r')",
        "compose": "normalizeUTF8NFC({0})",
        "raise_error": "toInt32(assumeNotNull({0}))",  # A failed cast of a Nullable gives NULL.
        "find_matches": "extractAll(ifNull({0}, ''), concat('(', {1}, ')'))",
        "join_list": "arrayStringConcat({0}, char(31))",
        "split_list": "splitByChar('\\x1f', ifNull({0}, ''))",
        "items": "ARRAY JOIN {0} AS nb_item, arrayEnumerate({0}) AS nb_position",
        "item": "toNullable(nb_item)",
        "item_index": "nb_position",
        "raise_if": "throwIf({0}, {1})",
    },
    catalog_template="engines/clickhouse_catalog",
    has_row_deletes=False,
    merge_method="delete",
    max_statement_bytes=256 << 10,
    max_terms=600,
    has_star_exclude=True,
    rewrite_rules=(unnest_large_values, alias_joined_columns, unbound_lead_frames, add_table_engine),
    # By default a LEFT JOIN fills with 0, SUM of nothing is 0, and an alias hides the column of its name.
    # A model that a script trained is nested subqueries, which can exceed the default limit on optimizations.
    select_suffix="SETTINGS join_use_nulls = 1, aggregate_functions_null_for_empty = 1, "
    "prefer_column_name_to_alias = 1, precise_float_parsing = 1, query_plan_max_optimizations_to_apply = 1000000",
)
