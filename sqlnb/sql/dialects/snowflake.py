"""Snowflake."""

import re
from collections.abc import Sequence
from typing import Any

lazy from sqlglot import exp

from sqlnb.errors import OptionError
from sqlnb.kinds import Tokens
from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.rewriting import (
    Generate,
    Node,
    cast_float_literals,
)
from sqlnb.sql.fragments import Sql


class SnowflakeDialect(Dialect):
    def get_token_pattern(self, kind: Tokens) -> str:
        pattern = super().get_token_pattern(kind)
        operators = re.sub(r"\\.|\[[^\]]+\]", "x", pattern)
        if match := re.search(r"[(*+?}]\?", operators):
            raise OptionError(
                f"{match[0]} is not in snowflake's POSIX regular expressions. "
                "Write the token pattern with plain groups and greedy repeats."
            )
        return pattern

    def get_type_name(self, description: Sequence[Any]) -> str:
        is_integer = description[1] == 0 and description[5] == 0  # NUMBER with a scale of 0
        return "integer" if is_integer else super().get_type_name(description)


def cast_dividends(node: Node, generate: Generate) -> None:
    """Snowflake rounds a quotient of integers to six decimals."""
    if isinstance(node, exp.Div) and not node.right.is_type("double"):
        node.set("this", exp.cast(node.left, "DOUBLE", copy=False))


SNOWFLAKE = SnowflakeDialect(
    "snowflake",
    functions={
        "epoch_seconds": "DATE_PART(EPOCH_SECOND, {0})",
        "try_number": "TRY_TO_DOUBLE({0})",
        "exact": "COLLATE({0}, '')",
        "trim": r"TRIM({0}, ' \t\n\r')",
        "row_id": "ROW_NUMBER() OVER (ORDER BY SEQ8())",
        "find_matches": "REGEXP_SUBSTR_ALL({0}, {1})",
        "join_list": "ARRAY_TO_STRING({0}, CHR(31))",
        "split_list": "SPLIT({0}, CHR(31))",
        "items": "LATERAL FLATTEN(INPUT => {0}) AS e",
        "item": "CAST(e.value AS VARCHAR)",
        "item_index": "e.index",
    },
    type_codes={
        **dict.fromkeys([0, 1], "double"),
        **dict.fromkeys([4, 6, 7, 8], "timestamp"),
        12: "time",
        **dict.fromkeys([5, 9, 11], "other"),
        3: "date",
        10: "array",
        13: "boolean",
    },
    binary_collation=Sql("''"),
    begin_sql="BEGIN",
    transaction_test_sql="SELECT CURRENT_TRANSACTION()",
    regex_mode="ascii",
    fold_case=str.upper,
    max_name_bytes=255,
    max_statement_bytes=1_000_000,
    has_star_exclude=True,
    rewrite_rules=(cast_float_literals, cast_dividends),
)
