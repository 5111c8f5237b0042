"""PostgreSQL."""

from collections.abc import Sequence
from typing import Any

lazy from sqlglot import exp

from sqlnb.sql.dialects.base import NUMBER_PATTERN, SIMPLE_CASE, Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node
from sqlnb.sql.fragments import Sql, literal


class PostgresDialect(Dialect):
    def get_type_name(self, description: Sequence[Any]) -> str:
        """With a numeric's precision and scale, since replacing a table in place must not round."""
        name, (precision, scale) = super().get_type_name(description), description[4:6]
        return f"{name}({precision},{scale})" if name == "numeric" and precision else name

    def guard_drop(self, drop: str, is_foreign: str) -> list[str]:
        return [f"DO {literal(f'BEGIN IF ({is_foreign}) = 0 THEN {drop}; END IF; END')}"]


def preserve_unnest(node: Node, generate: Generate) -> str | None:
    """PostgreSQL zips the UNNESTs of a select list as DuckDB does; sqlglot would turn them into joins."""
    return f"UNNEST({generate(node.this)})" if isinstance(node, exp.Explode) else None


POSTGRES = PostgresDialect(
    "postgres",
    functions={
        "epoch_seconds": "CASE WHEN ISFINITE({0}) THEN EXTRACT(EPOCH FROM {0}) END",
        "interval_seconds": "EXTRACT(EPOCH FROM CAST({0} AS INTERVAL))",
        "try_number": f"CASE WHEN {{0}} ~ '{NUMBER_PATTERN}' THEN CAST({{0}} AS DOUBLE PRECISION) END",
        "narrow_single": "CASE WHEN ABS({0}) < 1e-37 THEN {0} WHEN {0} <> CAST({0} AS REAL) THEN {0} "
        "ELSE CAST(CAST(CAST({0} AS REAL) AS TEXT) AS DOUBLE PRECISION) END",
        "exact": '({0} COLLATE "C")',
        "lower": f'LOWER({SIMPLE_CASE} COLLATE "und-x-icu")',
        "is_ascii": "OCTET_LENGTH({0}) = LENGTH({0})",
        "trim": r"BTRIM({0}, E' \t\n\r')",
        "read_map": "CAST(CAST({0} AS JSONB) ->> {1} AS INT)",
        "read_array": "(CAST({0} AS DOUBLE PRECISION[]))[{1}]",
        "pack_row": "COALESCE(t.*)",  # A bare t would be a column of that name, if there is one.
        "unpack_row": "({0}).*",
        "compose": "NORMALIZE({0})",
        "find_matches": "ARRAY(SELECT m[1] FROM REGEXP_MATCHES({0}, '(' || {1} || ')', 'g') AS m)",
        "join_list": "ARRAY_TO_STRING({0}, CHR(31))",
        "split_list": "STRING_TO_ARRAY({0}, CHR(31))",
        "item": "UNNEST({0})",
        "item_index": "GENERATE_SUBSCRIPTS({0}, 1)",
    },
    catalog_template="engines/postgres_catalog",
    type_codes={
        **{16: "boolean", 21: "smallint", 23: "integer", 20: "bigint", 700: "real", 701: "double", 1700: "numeric"},
        **{1042: "char", 1043: "varchar", 2950: "uuid", 17: "bytea", 114: "json", 3802: "jsonb"},
        **{1082: "date", 1083: "time", 1266: "timetz", 1114: "timestamp", 1184: "timestamptz", 1186: "interval"},
        **{1000: "boolean[]", 1005: "smallint[]", 1007: "integer[]", 1016: "bigint[]", 1182: "date[]"},
        **{1021: "real[]", 1022: "double[]", 1231: "numeric[]"},
        **{1009: "text[]", 1014: "char[]", 1015: "varchar[]", 2951: "uuid[]"},
    },
    binary_collation=Sql('"C"'),
    guards_scripts=True,
    rejects_underflow=True,
    binds_views=True,
    regex_mode="ranges",
    fold_case=str.lower,
    max_name_bytes=63,
    transactional=True,
    materializes=True,
    has_cte_hints=True,
    has_row_values=True,
    zips_lists=True,
    fence_clause="offset",
    rewrite_rules=(preserve_unnest,),
)
