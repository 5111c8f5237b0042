"""Spark SQL."""

from itertools import islice

lazy from sqlglot import exp

from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node, is_text_literal

SMALL_QUERY_NODE_COUNT = 1_000


def escape_variable_substitution(node: Node, generate: Generate) -> str | None:
    """Spark substitutes ${name} before parsing. An identifier has no escapes, so an empty variable splits the token."""
    if is_text_literal(node) and "${" in node.name:
        return generate(node).replace("${", "\\u0024{")
    if isinstance(node, exp.Identifier) and "${" in node.name:
        node.set("this", node.name.replace("${", "$${sqlnb_nothing}{"))
    return None


def replace_fence_with_coalesce(node: Node, generate: Generate) -> None:
    """Spark compiles a stage into one method, and the JVM interprets any of over 8,000 bytes, five times slower.

    Coalescing to more partitions than there are moves no rows, but ends the method.
    """
    if isinstance(node, exp.Select) and (limit := node.args.get("limit")) and limit.expression.name == str(2**63 - 1):
        node.set("limit", None)
        if next(islice(node.root().walk(), SMALL_QUERY_NODE_COUNT, None), None):
            node.set("hint", exp.Hint(expressions=[exp.var("COALESCE(1000000000)")]))


SPARK = Dialect(
    "spark",
    functions={
        "epoch_seconds": "IF(TYPEOF({0}) = 'timestamp', UNIX_SECONDS(CAST({0} AS TIMESTAMP)), "
        "TIMESTAMPDIFF(SECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', CAST({0} AS TIMESTAMP_NTZ)))",
        "interval_seconds": "CAST(CAST({0} AS INTERVAL SECOND) AS DECIMAL(38, 6))",
        "narrow_single": "IF({0} = FLOAT({0}), DOUBLE(STRING(FLOAT({0}))), {0})",
        "trim": r"BTRIM({0}, ' \t\n\r')",
        "read_map": "TRY_ELEMENT_AT(FROM_JSON({0}, 'MAP<STRING, INT>'), {1})",
        "read_array": "ELEMENT_AT(FROM_JSON(TRANSLATE({0}, '{{}}', '[]'), 'ARRAY<DOUBLE>'), CAST({1} AS INT))",
        "row_id": "MONOTONICALLY_INCREASING_ID()",
        "find_matches": "REGEXP_EXTRACT_ALL({0}, {1}, 0)",
        "join_list": "ARRAY_JOIN(CAST({0} AS ARRAY<STRING>), CHR(31))",
        "split_list": "SPLIT({0}, CHR(31))",
        "items": "CROSS JOIN LATERAL POSEXPLODE({0}) AS e (item_index, token)",
        "item": "e.token",
        "item_index": "e.item_index",
        "raise_if": "RAISE_ERROR(CASE WHEN {0} THEN {1} END)",
        "show_tables": "SHOW TABLES IN {0}",
    },
    catalog_template="engines/spark_catalog",
    has_row_deletes=False,
    has_table_dependents=False,
    merge_method="merge",
    ignores_case=True,
    max_terms=600,
    has_star_exclude=True,
    fence_clause="limit",
    rewrite_rules=(escape_variable_substitution, replace_fence_with_coalesce),
    has_column_catalog=False,
)
