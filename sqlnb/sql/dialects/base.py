"""The functions, limits and capabilities of an SQL dialect. Templates read it as `dialect`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

from sqlnb.errors import OptionError
from sqlnb.kinds import Tokens
from sqlnb.sql.dialects import patterns
from sqlnb.sql.dialects.rewriting import RewriteRule
from sqlnb.sql.fragments import Sql, format_sql, identifier, join_sql, literal, require_sql
from sqlnb.sql.templates import macros, render

SIMPLE_CASE = "REPLACE(REPLACE({0}, 'İ', 'i'), 'Σ', 'σ')"  # the two letters that engines lowercase differently
NUMBER_PATTERN = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)? *$"

# The functions that templates call, in SQL that sqlglot transpiles correctly. `Dialect.functions` overrides them
# in the engine's own SQL, and may add those without a default: is_text, find_matches, item_index, and join_list
# and split_list, which convert between a list and its items separated by the character 31.
# With `read_map` and `read_array`, which index the text of a JSON object and of {1,2,3}, a lookup needs no join.
# `epoch_seconds` reads a date or timestamp in UTC, whatever the session's time zone. Without it, dates are text.
PORTABLE = {
    "is_finite": "({0} BETWEEN -1.7976931348623157e308 AND 1.7976931348623157e308)",
    "try_number": "TRY_CAST({0} AS DOUBLE)",
    "try_boolean": "CASE WHEN LOWER(TRIM({0})) IN ('true', 't', 'yes', 'y', '1', '1.0') THEN 1e0 "
    "WHEN LOWER(TRIM({0})) IN ('false', 'f', 'no', 'n', '0', '0.0') THEN 0e0 END",
    "count_nonzero": "COUNT(NULLIF({0}, 0))",
    "to_integer": "CAST({0} AS BIGINT)",
    "to_date": "CAST({0} AS DATE)",
    "fraction_text": "CAST({0} AS TEXT)",  # with every digit
    "narrow_single": "{0}",  # a DOUBLE that is exactly a FLOAT as that FLOAT's shortest decimal, and any other as it is
    "unindexed": "{0}",  # an integer join key, for which the planner must not build an index
    "exact": "{0}",  # text with a binary collation
    "exact_key": "{0}",  # text or bytes for a comparison, where the default collation ignores case
    "unmarked": "{0}",  # without the suffix that `exact` may append
    "trim": "TRIM({0})",  # of white space
    "compose": "{0}",  # Unicode form NFC
    "text_hash": "LENGTH({0})",  # a small hash of the text, for the checksum
    "row_id": "ROW_NUMBER() OVER ()",
    "raise_error": "CAST({0} AS INT)",  # raises an error that quotes the text
    "raise_if": "CAST(CASE WHEN {0} THEN {1} END AS INT)",  # the same, given a condition and a constant message
    "lower": f"LOWER({SIMPLE_CASE})",
    "items": "",  # the join that returns a row per item of a list
    "item": "UNNEST({0})",
}
_UNSUPPORTED_FUNCTION_HINTS = {
    "interval_seconds": "read intervals. Convert the column to a number of days first",
    "find_matches": "split text into tokens. Count the tokens into numeric columns first, or use another engine",
    "item_index": "number the tokens of a text, which n-grams need. Use ngrams=1, or another engine",
    **dict.fromkeys(
        ("join_list", "split_list"),
        "read list columns. Turn the list into numeric columns first, or use another engine",
    ),
}
_PLAIN_NAME = r"[A-Za-z_][A-Za-z0-9_$]*"
_NAME_PART = r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^."`]+)'


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    functions: Mapping[str, str] = field(default_factory=dict)
    catalog_template: str = "engines/information_schema"
    type_codes: Mapping[object, str] = field(default_factory=dict)  # of the driver's cursor.description
    regex_mode: Literal["unicode", "unicode_classes", "ranges", "ascii"] = "unicode"
    zoned_type_name: str | None = None  # the type that `zoned_epoch_seconds` reads, where `epoch_seconds` cannot
    # Names.
    fold_case: Callable[[str], str] = str  # the case folding of an unquoted name
    ignores_case: bool = False  # even of a quoted name
    ignores_column_case: bool = False  # although table names are case-sensitive
    max_name_bytes: int = 128  # bytes
    max_name_parts: int = 3
    plain_names_only: bool = False  # A new column's name takes only letters, digits and underscores.
    # Limits.
    max_statement_bytes: int = 256 << 20  # of a statement
    max_values_rows: int | None = None  # of one VALUES
    max_joins: int = 40
    max_columns: int = 1_600  # of a SELECT
    max_terms: int = 1_500  # features times classes, in the wide layout
    unpivot_batch_size: int = 100  # features that one SELECT unpivots
    # Capabilities.
    rejects_underflow: bool = False  # a product that rounds to zero is an error
    materializes: bool = False  # a CTE that is read twice is run once
    has_cte_hints: bool = False  # AS [NOT] MATERIALIZED
    has_row_values: bool = False  # a table's row can be one column, and be expanded again
    has_columns_expression: bool = False  # COLUMNS([...]) repeats an expression for each column
    has_star_exclude: bool = False  # SELECT * EXCLUDE
    zips_lists: bool = False  # several UNNESTs in a select list run side by side
    is_native: bool = False  # the templates are written in it, so its SQL is not transpiled
    has_typeof: bool = False  # a query can test a column's type and name as it runs, by DuckDB's type names
    has_hash: bool = False
    has_lists: bool = False  # list literals, list_position and casts from text to a list or an ENUM
    has_string_split: bool = False
    has_fast_regex: bool = False  # so text can be screened by a regular expression before slower functions
    has_typed_keys: bool = False  # numbers and booleans group and match faster than their text
    preserves_order: bool = False  # a query without a join returns rows in the order of its input
    casts_boolean_to_text: bool = True
    underestimates_unnest: bool = False
    # The optimization fence that stops a subquery from being inlined. PostgreSQL runs no LIMIT in parallel.
    fence_clause: Literal["limit", "offset"] | None = None
    has_macros: bool = False  # table macros
    has_column_catalog: bool = True  # `select_column_names` also works for a missing table
    has_decimal_casts: bool = True  # CAST(x AS DECIMAL(precision, scale))
    binary_collation: Sql | None = None  # for a column definition
    # Writes.
    transactional: bool = False  # DDL can be rolled back, and there are temporary tables
    begin_sql: str | None = None  # begins a transaction, where only DML can be rolled back
    transaction_test_sql: str | None = None  # returns a true value inside a transaction
    errors_abort_transaction: bool = False  # even those of a SELECT, and there are no savepoints
    has_row_deletes: bool = True  # DELETE works on any table
    has_table_dependents: bool = True  # a table can have grants, indexes or constraints
    guards_scripts: bool = False  # a statement can test the catalog, and `guard_drop` works
    binds_views: bool = False  # a view prevents dropping a table that it reads
    merge_method: Literal["update", "delete", "merge"] = "update"  # the first two are followed by an INSERT
    # Corrections of sqlglot's output.
    rewrite_rules: tuple[RewriteRule, ...] = ()
    select_suffix: str = ""  # appended to each statement that contains a SELECT

    def render(self, template: str, /, **context: object) -> Sql:
        return render(template, self, **context)

    def macros(self, template: str) -> Any:
        return macros(template, self)

    @property
    def has_arrays(self) -> bool:
        return self.has_lists or "read_array" in self.functions

    @property
    def statements(self) -> Any:
        return self.macros("common/statements")

    @cached_property
    def catalog(self) -> Any:
        """The macros of engines/information_schema.sql, and those of `catalog_template` over them."""
        default, own = self.macros(Dialect.catalog_template), self.macros(self.catalog_template)
        return SimpleNamespace(**vars(default) | vars(own))

    @property
    def has_dml_transactions(self) -> bool:
        return self.transactional or bool(self.begin_sql)

    def select_constant_rows(self, columns: Mapping[str, str], rows: Sequence[tuple[Any, ...]]) -> Sql:
        select: Sql = self.macros("common/query_macros").constants(columns, rows)
        return select

    def batch_constant_rows(self, columns: Mapping[str, str], rows: Sequence[tuple[Any, ...]]) -> list[Sql]:
        """SELECTs that together return `rows`."""
        return [self.select_constant_rows(columns, batch) for batch in self.batch_rows(rows)]

    def batch_rows(self, rows: Sequence[tuple[Any, ...]]) -> list[list[tuple[Any, ...]]]:
        """At least one batch, each of which is well under `max_statement_bytes` as literals."""
        batches: list[list[tuple[Any, ...]]] = [[]]
        # A typed NULL is up to 8 times as long as its repr.
        size, max_size = 0, min(self.max_statement_bytes // 8, 1 << 20 if self.is_native else 1 << 17)
        for row in rows:
            row_size = len(repr(row).encode())
            size += row_size
            if (size > max_size or len(batches[-1]) == self.max_values_rows) and batches[-1]:
                batches.append([])
                size = row_size
            batches[-1].append(row)
        return batches

    def call(self, function: str, *arguments: Sql) -> Sql:
        """One of the `functions`: DuckDB's SQL for it, or a placeholder that the transpiler expands."""
        if function in self.functions and not self.is_native:
            return Sql(f"NB_NATIVE({join_sql([literal(function), *arguments])})")
        if (pattern := self.functions.get(function, PORTABLE.get(function))) is None:
            raise OptionError(f"{self.name} cannot {_UNSUPPORTED_FUNCTION_HINTS[function]}.")
        return Sql(pattern.format(*map(require_sql, arguments)))

    def join(self, function: str, *arguments: Sql) -> Sql:
        """As `call`, for a function that is a whole JOIN clause."""
        call = self.call(function, *arguments)
        return Sql(f"CROSS JOIN {call}") if call else call

    def verbatim(self, native_sql: str) -> Sql:
        """A relation that the user wrote in this dialect, which the transpiler copies unchanged."""
        return Sql(native_sql if self.is_native else f"NB_VERBATIM({literal(native_sql)})")

    def get_cte_hint(self, is_inlined: bool) -> Sql:
        """The hint that makes a CTE run at each use, or else once."""
        return Sql(("NOT MATERIALIZED" if is_inlined else "MATERIALIZED") if self.has_cte_hints else "")

    def get_token_pattern(self, kind: Tokens) -> str:
        return patterns.get_token_pattern(kind, self.name, self.regex_mode)

    def fold_column_name(self, name: str) -> str:
        """The likely spelling in this dialect of a column name from another engine."""
        return name.upper() if self.fold_case is str.upper and re.fullmatch(_PLAIN_NAME, name) else name

    def fold_output_name(self, name: str) -> str:
        """`name` as a valid name for a new column, with 5 bytes left for a suffix."""
        if self.plain_names_only:
            name = re.sub(r"[^A-Za-z0-9_]", "_", name)
        return self.fold_column_name(name.encode()[: self.max_name_bytes - 5].decode(errors="ignore").rstrip())

    def parse_table_name(self, text: str) -> list[str]:
        """The parts of `schema.table`, unquoted and case-folded as the engine would."""
        if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", text):
            return [text]
        parts: list[str] = []
        for quoted, backticked, bracketed, bare in re.findall(_NAME_PART, text):
            if backticked:
                parts += self.split_backquoted(backticked)
            elif re.fullmatch(_PLAIN_NAME, bare):
                parts.append(self.fold_case(bare))
            else:
                parts.append(quoted.replace('""', '"') or bracketed or bare)
        return parts if len(parts) <= self.max_name_parts else [text]

    # A dialect overrides the following methods where its catalog or driver differs.

    def split_backquoted(self, name: str) -> list[str]:
        return [name]

    def get_type_name(self, description: Sequence[Any]) -> str:
        """The type of a column, from its entry in a DB-API `cursor.description`."""
        if isinstance(code := description[1], int):
            return self.type_codes.get(code, "text")  # An unlisted code is an enum or a domain.
        return str(getattr(code, "__name__", code))

    def get_current_schema(self) -> Sql | None:
        return Sql("CURRENT_SCHEMA()")

    def get_information_schema(self, schema: Sequence[str]) -> Sql:
        """The INFORMATION_SCHEMA that lists the tables of `schema`."""
        return format_sql(t"{identifier(schema[0])}.INFORMATION_SCHEMA") if schema[:-1] else Sql("INFORMATION_SCHEMA")

    def escape_for_dbt(self, sql: str) -> str:
        """Transpiled `sql` in a form that dbt's adapter passes on unchanged."""
        return sql

    def guard_drop(self, drop: str, is_foreign: str) -> list[str]:
        """Statements that run `drop` only if the query `is_foreign` returns 0. Both are already transpiled."""
        return [drop]
