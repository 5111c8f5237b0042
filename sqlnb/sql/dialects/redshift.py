"""Amazon Redshift.

Comparisons ignore trailing spaces, so `exact` appends ␠ to the last one. It marks the end of the text with
the character 31, because a CASE would repeat its argument three times.
"""

lazy from sqlglot import exp

from sqlnb.errors import DataError, OptionError
from sqlnb.kinds import Tokens
from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.postgres import POSTGRES
from sqlnb.sql.dialects.rewriting import Generate, Node, cast_float_literals, is_text_literal
from sqlnb.sql.fragments import Sql

MAX_TEXT_BYTES = 65_535
MAX_VALUES_ROWS = 3_000  # Redshift documents no limit. PostgreSQL's related parser overflows its stack at 9,000.


class RedshiftDialect(Dialect):
    def get_token_pattern(self, kind: Tokens) -> str:
        """The pattern of the separators: Redshift can split text, but has no function that lists matches."""
        if kind.characters or not kind.ascii:
            raise OptionError(
                "redshift can split text only into ASCII words. Train with the ASCII tokeniser: "
                "Multinomial(ascii=True), or --kind COLUMN=multinomial:ascii."
            )
        return "[^a-z0-9_]+"


def reject_long_literals(node: Node, generate: Generate) -> None:
    """Redshift's casts silently truncate longer text."""
    if is_text_literal(node) and len(node.name.encode()) > MAX_TEXT_BYTES:
        raise DataError(
            f"redshift holds at most {MAX_TEXT_BYTES:,} bytes of text, but the model has more in {node.name[:40]!r}... "
            "Shorten that value or, if it is the model's spec, use fewer features or stop words."
        )


def reject_long_values(node: Node, generate: Generate) -> None:
    if isinstance(node, exp.Values) and len(node.expressions) > MAX_VALUES_ROWS:
        raise OptionError(
            f"This SQL would have a table of over {MAX_VALUES_ROWS:,} constant rows, each a UNION branch on redshift. "
            "Keep the model in stored tables there: run model.script() (sqlnb sql --script) once, "
            "then score with stored=True (--stored)."
        )


def cast_first_values_row(node: Node, generate: Generate) -> Node | None:
    """Redshift cannot cast a subquery's column that holds only an untyped string literal."""
    if is_text_literal(node) and isinstance(row := node.parent, exp.Tuple) and row.index == 0:
        return exp.cast(node, "TEXT")
    return None


def move_exclude_clause(node: Node, generate: Generate) -> None:
    """Redshift's EXCLUDE follows the whole select list, not the star."""
    if isinstance(node, exp.Star) and (names := node.args.pop("except_", None)):
        assert node.parent_select is not None
        node.parent_select.set("exclude", names)


REDSHIFT = RedshiftDialect(
    "redshift",
    functions={
        "epoch_seconds": "EXTRACT(EPOCH FROM {0})",
        "try_number": POSTGRES.functions["try_number"],
        "exact": "COLLATE(REPLACE(REPLACE({0} || CHR(31), ' ' || CHR(31), ' ␠'), CHR(31), ''), 'case_sensitive')",
        "unmarked": "REPLACE({0}, ' ␠', ' ')",
        "find_matches": "SPLIT_TO_ARRAY(REGEXP_REPLACE({0}, {1}, ','), ',')",
        "items": "{0} AS nb_item AT nb_position",
        "item": "CASE WHEN LENGTH(CAST(nb_item AS VARCHAR(MAX))) > 1 THEN CAST(nb_item AS VARCHAR(MAX)) END",
        "item_index": "nb_position",
    },
    type_codes={**POSTGRES.type_codes, 4000: "other"},
    binary_collation=Sql("case_sensitive"),
    begin_sql="BEGIN",
    errors_abort_transaction=True,
    regex_mode="ascii",
    fold_case=str.lower,
    ignores_case=True,
    max_name_bytes=127,
    casts_boolean_to_text=False,
    max_statement_bytes=16_000_000,
    max_values_rows=MAX_VALUES_ROWS,
    has_star_exclude=True,
    rewrite_rules=(
        cast_float_literals,
        reject_long_literals,
        reject_long_values,
        cast_first_values_row,
        move_exclude_clause,
    ),
)
