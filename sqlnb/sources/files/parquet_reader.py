"""Parquet files and directories. They are read in place unless a column has to be added or changed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from urllib.parse import unquote

import duckdb

from sqlnb.errors import DataError
from sqlnb.sources.files.local_file import LocalFile, get_duckdb_glob, get_duckdb_path
from sqlnb.sources.files.options import File
from sqlnb.sources.files.schema_hints import SchemaHints, get_name_key
from sqlnb.sql.fragments import Sql
from sqlnb.sql.templates import macros

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
PARTITION_PARSERS: dict[str, Callable[[str], object]] = {"BIGINT": int, "DOUBLE": float, "DATE": date.fromisoformat}


def read_parquet(
    connection: duckdb.DuckDBPyConnection, file: File, sources: Sequence[LocalFile], table: Sql, hints: SchemaHints
) -> tuple[Sql, list[str]]:
    """The relation, which is `table` if the rows had to be copied, and its column names."""
    patterns = [get_duckdb_glob(source.path) for source in sources]
    queries = macros("sources/files/parquet")
    relation = queries.scan(patterns)
    try:
        with connection.cursor() as cursor:
            types = {name: type for name, type, *_ in cursor.execute(f"DESCRIBE FROM {relation}").fetchall()}
            schema = cursor.execute(queries.select_schema(patterns)).fetchall()
    except duckdb.Error as error:
        raise DataError(
            f"{file} cannot be read as Parquet ({str(error).splitlines()[0]}). "
            "Get a new copy, or name its real format with format= (--input-format)."
        ) from None
    file_columns = list(_parse_column_names(schema))
    for source, names in zip(sources, file_columns, strict=True):
        hints.check_unambiguous(names, _deduplicate_names(names), source.name)

    # By key, a value for each file. It is None where the file has that column itself.
    partitions: dict[str, list[str | None]] = defaultdict(lambda: [None] * len(sources))
    spellings = {name.lower(): name for name in types}
    for index, (source, names) in enumerate(zip(sources, file_columns, strict=True)):
        for directory in file.get_subdirectories(source.name):
            key, separator, value = map(unquote, directory.partition("="))
            if key and separator and key.lower() not in map(str.lower, names):
                name = spellings.setdefault(key.lower(), key)
                partitions[name][index] = None if value == NULL_PARTITION else value
    partition_types = {
        name: "VARCHAR" if get_name_key(name) in hints.text else _infer_partition_type(values)
        for name, values in partitions.items()
        if name not in types
    }
    all_types = types | partition_types
    nullable = [name for name in all_types if file.missing and hints.is_used(name)]
    if not partitions and not nullable and all(source.path.parent != source.temp_directory for source in sources):
        return relation, list(types)
    paths, markers = [get_duckdb_path(source.path) for source in sources], file.normalized_missing
    partitioned = queries.scan_partitions(patterns, paths, all_types, partitions, partition_types)
    connection.execute(queries.create_table(table, partitioned, all_types, nullable, markers))
    return table, list(all_types)


def _parse_column_names(schema: Sequence[tuple[str, int | None]]) -> Iterator[list[str]]:
    """Each file's top-level names, from its schema tree as (name, child count) in depth-first order."""
    nodes = iter(schema)
    for _, column_count in nodes:
        names = []
        for _ in range(column_count or 0):
            name, child_count = next(nodes)
            names.append(name)
            descendant_count = child_count or 0
            while descendant_count:
                descendant_count += (next(nodes)[1] or 0) - 1
        yield names


def _deduplicate_names(names: Sequence[str]) -> list[str]:
    """The names that DuckDB gives: a repeat gets _1, _2 and so on."""
    lower_names = [name.lower() for name in names]
    if len(set(lower_names)) == len(names):
        return list(names)
    counts = (lower_names[:index].count(name) for index, name in enumerate(lower_names))
    return [f"{name}_{count}" if count else name for name, count in zip(names, counts, strict=True)]


def _infer_partition_type(values: Sequence[str | None]) -> str:
    """The first type that prints every value as it is spelled, so that 01234 stays text."""
    texts = {value for value in values if value is not None}
    if texts and texts <= {"true", "false"}:
        return "BOOLEAN"
    for type, parse in PARTITION_PARSERS.items():
        with suppress(ValueError):
            if texts and all(str(parse(text)) == text and (parse is not int or len(text) < 19) for text in texts):
                return type
    return "VARCHAR"
