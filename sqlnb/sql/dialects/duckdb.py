"""DuckDB, the dialect in which the templates are written."""

lazy from sqlglot import exp

from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node
from sqlnb.sql.fragments import Sql


def shorten_cast(node: Node, generate: Generate) -> str | None:
    is_short = type(node) is exp.Cast and isinstance(node.this, exp.Column | exp.Columns | exp.TryCast)
    return f"{generate(node.this)}::{generate(node.args['to'])}" if is_short else None


DUCKDB = Dialect(
    "duckdb",
    functions={
        "epoch_seconds": "CASE WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE' THEN epoch(TRY_CAST({0} AS TIMESTAMPTZ)) "
        "ELSE epoch(TRY_CAST({0} AS TIMESTAMP)) END",
        "interval_seconds": "epoch(TRY_CAST({0} AS INTERVAL))",
        "is_finite": "isfinite({0})",
        "try_boolean": "CAST(TRY_CAST(TRIM({0}) AS BOOLEAN) AS DOUBLE)",
        "count_nonzero": "count_if({0} <> 0)",
        # A FLOAT's 0.1 and a DOUBLE's are one category.
        "fraction_text": "CASE WHEN {0} = TRY_CAST({0} AS FLOAT) THEN CAST(CAST({0} AS FLOAT) AS TEXT) "
        "ELSE CAST({0} AS TEXT) END",
        "exact": '({0} COLLATE "binary")',
        "text_hash": "(strlen({0}) + 3 * unicode({0}) + 5 * unicode(right({0}, 1)))",
        "raise_error": "error({0})",
        "lower": "lower({0})",
        "compose": "nfc_normalize({0})",
        "is_text": "regexp_matches(typeof({0}), '^(VARCHAR|ENUM)')",
        "find_matches": "regexp_extract_all({0}, {1})",
        "join_list": "COALESCE(array_to_string({0}, chr(31)), CASE WHEN {0} IS NOT NULL THEN '' END)",
        "split_list": "string_split({0}, chr(31))",
        "item_index": "generate_subscripts({0}, 1)",
        "raise_if": "error(CASE WHEN {0} THEN {1} END)",
    },
    guards_scripts=True,
    catalog_template="engines/duckdb_catalog",
    binary_collation=Sql('"binary"'),
    ignores_case=True,
    max_name_bytes=10_000,
    max_statement_bytes=1 << 30,
    max_joins=64,
    max_columns=1_000_000,
    max_terms=6_000,
    unpivot_batch_size=400,
    is_native=True,
    has_typeof=True,
    has_hash=True,
    has_lists=True,
    has_string_split=True,
    has_fast_regex=True,
    has_typed_keys=True,
    preserves_order=True,
    underestimates_unnest=True,
    transactional=True,
    materializes=True,
    has_cte_hints=True,
    has_columns_expression=True,
    has_star_exclude=True,
    zips_lists=True,
    has_macros=True,
    rewrite_rules=(shorten_cast,),
)
