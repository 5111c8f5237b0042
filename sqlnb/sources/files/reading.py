"""Reads a file of any format as a relation with typed columns."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from sqlnb.errors import DataError, EngineError, OptionError, create_not_found_error, format_values
from sqlnb.sources.files.column_types import ColumnTypeResolver, Conversion, get_number_markers, guess_types
from sqlnb.sources.files.csv_reader import read_csv
from sqlnb.sources.files.json_reader import read_json
from sqlnb.sources.files.local_file import LocalFile, create_local_file
from sqlnb.sources.files.options import File
from sqlnb.sources.files.parquet_reader import read_parquet
from sqlnb.sources.files.raw_relation import RawRelation
from sqlnb.sources.files.schema_hints import SchemaHints, get_name_key
from sqlnb.sources.files.totals import check_no_totals_row
from sqlnb.sources.files.workbook_reader import read_workbook
from sqlnb.sql.fragments import Sql, identifier, literal
from sqlnb.sql.templates import macros

Connection = duckdb.DuckDBPyConnection

# Whether DuckDB reads a CSV directly, and whether the guessed types are used; fastest first.
# All but the last may raise, which would abort a caller's transaction. All give the same table.
ATTEMPTS = ((True, True), (True, False), (False, False))
ATTEMPT_ERRORS = (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.Error)
NA_FLAG = " has_na"  # a temporary column; no name from a file starts with a space


@dataclass(frozen=True)
class FileRelation:
    relation: Sql  # usable after FROM
    is_table: bool  # the temporary table was created, with its rows in the file's order
    is_schemaless: bool  # the format has no schema, so the case of a value may vary
    missing_markers: Mapping[str, tuple[str, ...]]  # by column name
    index_columns: tuple[str, ...] = ()  # a first column with a blank name in the header


def read_file(connection: Connection, file: File, table: Sql, hints: SchemaHints, *, may_fail: bool) -> FileRelation:
    """Loads `file` into the temporary `table`. Parquet is read in place instead, where possible.

    Unless a statement `may_fail`, which would abort a transaction, only the last of `ATTEMPTS` is made.
    """
    hints = hints.with_text(file.text)
    try:
        with TemporaryDirectory(prefix="sqlnb-") as temp_directory:
            paths: Sequence[Path | None] = file.paths()
            sources = [create_local_file(file, path, Path(temp_directory)) for path in paths or [None]]
            if len({source.format == "parquet" for source in sources}) > 1:
                raise OptionError(f"{file} matches both Parquet and other files. Narrow the pattern.")
            if sources[0].format != "parquet":
                return _load_table(connection, file, sources, table, hints, may_fail=may_fail)
            relation, names = read_parquet(connection, file, sources, table, hints)
            markers = dict.fromkeys(names if file.missing else (), file.missing)
            return FileRelation(relation, is_table=relation == table, is_schemaless=False, missing_markers=markers)
    except BaseException as error:
        with suppress(duckdb.Error):
            connection.execute(f"DROP TABLE IF EXISTS temp.{table}")
        if isinstance(error, OSError | duckdb.IOException | duckdb.PermissionException):
            raise EngineError(f"Cannot read {file}: {str(error).splitlines()[0]}") from None
        raise


def _load_table(
    connection: Connection, file: File, sources: list[LocalFile], table: Sql, hints: SchemaHints, *, may_fail: bool
) -> FileRelation:
    """Takes one pass if the first rows predict the types. Otherwise it loads text, and then converts it."""
    parts = {source.name: _read_raw_relation(connection, source, file, hints) for source in sources}
    declared_types = _merge_columns(parts, file, may_differ=sources[0].format in ("json", "jsonl"))
    text_types = {
        name: "VARCHAR[]" if hints.is_used(name) and any(type.endswith("[]") for type in declared) else "VARCHAR"
        for name, declared in declared_types.items()
    }
    native_types = None if all(part.native_types is None for part in parts.values()) else declared_types
    sample = parts[sources[0].name].sample
    guesses = guess_types(sample, file, hints, has_native_types=native_types is not None)
    for is_direct, uses_guesses in ATTEMPTS if may_fail else ATTEMPTS[-1:]:
        if not is_direct:
            parts = {name: part.read_validated() if part.read_validated else part for name, part in parts.items()}
        types = text_types | guesses if uses_guesses else text_types
        try:
            row_counts = _insert_rows(connection, table, parts, types, hints)
            break
        except duckdb.Error as error:
            if not is_direct or type(error) not in ATTEMPT_ERRORS:
                raise
    [(has_na_in_numbers,)] = connection.execute(f"SELECT bool_or({identifier(NA_FLAG)}) FROM {table}").fetchall()
    connection.execute(f"ALTER TABLE {table} DROP COLUMN {identifier(NA_FLAG)}")
    check_no_totals_row(connection, table, list(types), row_counts, hints)

    text_columns = [name for name in types if types[name] == "VARCHAR"]
    delimiters = {part.delimiter for part in parts.values()}
    resolver = ColumnTypeResolver(connection, table, file, hints, row_counts, delimiters, native_types)
    conversions = resolver.resolve_types(text_columns, has_decimal_points="DOUBLE" in types.values())
    null_na_columns = _apply_na_convention(resolver, parts.values(), text_columns, conversions, has_na_in_numbers)
    markers = dict.fromkeys(types if file.missing else (), file.missing)
    if "NA" not in file.missing:
        markers |= dict.fromkeys(null_na_columns, (*file.missing, "NA"))
    if file.missing:
        conversions = {name: Conversion("VARCHAR") for name in text_columns if hints.is_used(name)} | conversions
    unused = [name for name in text_columns if not hints.is_used(name) and get_name_key(name) not in hints.text]
    conversions |= resolver.resolve_unused_types(unused, sample)
    if conversions:
        columns = [(name, conversions.get(name), identifier("source", name)) for name in types]
        sql = macros("sources/files/load").convert(table, columns, resolver.number_markers, file.normalized_missing)
        connection.execute(sql)
    index_columns = tuple(name for name in types if any(name == part.index_column for part in parts.values()))
    return FileRelation(table, is_table=True, is_schemaless=True, missing_markers=markers, index_columns=index_columns)


def _apply_na_convention(
    resolver: ColumnTypeResolver,
    parts: Collection[RawRelation],
    text_columns: Sequence[str],
    conversions: Mapping[str, Conversion],
    has_na_in_numbers: bool | None,
) -> list[str]:
    """Sets NA to NULL in text columns, if the file follows R's convention, and returns those columns.

    `has_na_in_numbers` covers the columns that were loaded as numbers, and so are not among `text_columns`.
    """
    hints = resolver.hints
    quoted_na = [part.quoted_na_columns for part in parts if part.quoted_na_columns is not None]
    quoted_na_keys = {get_name_key(name) for names in quoted_na for name in names}
    candidates = [
        name
        for name in text_columns
        if name not in conversions and hints.applies_na_convention(name) and get_name_key(name) not in quoted_na_keys
    ]
    if not candidates:
        return []
    columns_with_na = resolver.find_columns_containing("NA", text_columns)
    # A column is not evidence if text= or a fitted model, which expects no new labels, declares it as text.
    declared_text = hints.verbatim if hints.labels else hints.text
    evidence = [name for name in columns_with_na if get_name_key(name) not in declared_text]
    has_convention = has_na_in_numbers or quoted_na or resolver.has_number_column(evidence, conversions)
    if not (has_convention or any(part.shows_r_quoting() for part in parts)):
        return []
    for name in (name for name in candidates if name in columns_with_na):
        resolver.connection.execute(macros("sources/files/load").set_null(resolver.table, name, "NA"))
    return candidates


def _read_raw_relation(connection: Connection, source: LocalFile, file: File, hints: SchemaHints) -> RawRelation:
    if source.format in ("json", "jsonl"):
        return read_json(connection, source, hints)
    if source.format == "xlsx":
        return read_workbook(source, file, hints)
    return read_csv(source, file, hints)


def _merge_columns(parts: Mapping[str, RawRelation], file: File, *, may_differ: bool) -> dict[str, set[str]]:
    """The declared types of each column of any file, under the first spelling of its name. CSV counts as text."""
    merged: dict[str, set[str]] = {}
    for source, part in parts.items():
        spellings = {get_name_key(name): name for name in merged}
        if merged and not may_differ and (difference := spellings.keys() ^ set(map(get_name_key, part.columns))):
            raise DataError(
                f"{next(iter(parts))} and {source} differ in the columns {format_values(sorted(difference))}. "
                "Narrow the pattern to the files of one table."
            )
        for name in part.columns:
            types = {"VARCHAR"} if part.native_types is None else part.native_types.get(name, set())
            merged.setdefault(name if name in merged else spellings.get(get_name_key(name), name), set()).update(types)
    for name in file.text:
        if get_name_key(name) not in map(get_name_key, merged):
            raise create_not_found_error("column", name, merged, f"{file} to keep as text= (--text)")
    return merged


def _insert_rows(
    connection: Connection, table: Sql, parts: Mapping[str, RawRelation], types: Mapping[str, str], hints: SchemaHints
) -> dict[str, int]:
    """Creates `table`, and returns the number of rows from each file."""
    # Text needs no expression. A typed column has its type and the markers that are null in it.
    casts = {name: type != "VARCHAR" and (type, get_number_markers(name, hints)) for name, type in types.items()}
    # An NA among numbers matters only to the text columns.
    number_columns = [name for name in types if types[name] in ("BIGINT", "DOUBLE") and "VARCHAR" in types.values()]
    row_counts: dict[str, int] = {}
    for source, part in parts.items():
        by_key = {get_name_key(name): value for name, value in part.columns.items()}
        values = {name: part.columns.get(name) or by_key.get(get_name_key(name), literal(None)) for name in types}
        columns = [(name, casts[name], Sql(f"CAST({value} AS VARCHAR)")) for name, value in values.items()]
        numbers = [values[name] for name in number_columns]
        sql = macros("sources/files/load").load(table, part.relation, columns, numbers, NA_FLAG, not row_counts)
        [(row_counts[source],)] = connection.execute(sql).fetchall()
    return row_counts
