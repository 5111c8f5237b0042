"""JSON and JSON Lines, read by DuckDB."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from sqlnb.errors import DataError
from sqlnb.sources.files.local_file import LocalFile, get_duckdb_glob
from sqlnb.sources.files.raw_relation import RawRelation
from sqlnb.sources.files.schema_hints import SchemaHints, clean_names
from sqlnb.sql.fragments import Sql
from sqlnb.sql.templates import macros

# Maps the scalar type names of json_structure to those of RawRelation.native_types.
NUMBER_TYPES = ("BIGINT", "UBIGINT", "DOUBLE", "HUGEINT")
SCALAR_TYPES = {"VARCHAR": "VARCHAR", "BOOLEAN": "BOOLEAN"} | dict.fromkeys(NUMBER_TYPES, "NUMBER")
EMPTY_OBJECT_STRUCTURE = '"JSON"'
LIST_TYPES = {"VARCHAR": "VARCHAR[]", "NULL": "NULL[]"}
LONG_FRACTION = re.compile(rb"\.(?:\d{17}|(?<=\d{3}\.)\d{15}|(?<=\d{6}\.)\d{9}|(?<=\d{9}\.)\d)")
STRING_OR_FRACTION_MEMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|:\s*(-?\d+\.\d+(?:[eE][-+]?\d+)?)')


def read_json(connection: duckdb.DuckDBPyConnection, source: LocalFile, hints: SchemaHints) -> RawRelation:
    source = source.to_utf8(force_copy=True)  # which validates the encoding and removes a byte-order mark
    with source.open_text() as stream:
        is_array = stream.read(4096).lstrip().startswith("[")
    queries = macros("sources/files/json")
    remedy = "It should hold an array of objects, or one object a line."
    try:
        # On a separate cursor, a failure does not abort the caller's transaction.
        with connection.cursor() as cursor:
            rows = cursor.execute(queries.select_structures(get_duckdb_glob(source.path), is_array)).fetchall()
    except duckdb.InvalidInputException as error:
        cause = str(error).splitlines()[0].split(f'{source.path.name}"')[-1].strip(",. ")
        raise DataError(f"{source.name} is not valid JSON ({cause}). {remedy}") from None
    structures: list[Any] = [{} if text == EMPTY_OBJECT_STRUCTURE else json.loads(text) for text, _ in rows]
    if not any(structures) or not all(isinstance(structure, dict) for structure in structures):
        raise DataError(f"{source.name} is not a table of records. {remedy}")

    keys = list({key: None for structure in structures for key in structure})
    # Keys that differ only in case get their suffixes in sorted order, which no order of records changes.
    sorted_keys = sorted(keys, reverse=True)
    names = dict(zip(sorted_keys, clean_names(sorted_keys), strict=True))
    hints.check_unambiguous(sorted_keys, list(names.values()), source.name)
    for _, record_keys in rows:
        if len(set(record_keys)) < len(record_keys):
            hints.check_unambiguous(record_keys, clean_names(record_keys), source.name)
    native_types: dict[str, set[str]] = defaultdict(set)
    for structure in structures:
        for key, value in structure.items():
            if value != "NULL":
                native_types[names[key]].add(_get_native_type(value))
    if any("NUMBER" in types and not hints.is_used(name) for name, types in native_types.items()):
        source = _quote_long_fractions(source)

    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    return RawRelation(
        queries.scan(get_duckdb_glob(source.path), is_array, pointers),
        {names[key]: Sql(f"fields[{position}]") for position, key in enumerate(keys, 1)},
        native_types=dict(native_types),
    )


def _get_native_type(structure: object) -> str:
    if isinstance(structure, list):
        return LIST_TYPES.get(str(structure[0]), "JSON[]")
    return SCALAR_TYPES.get(str(structure), "JSON")


def _quote_long_fractions(source: LocalFile) -> LocalFile:
    """A copy in which a fraction that DuckDB's JSON parser would round to a double is a string."""
    data = source.map_bytes()
    if not LONG_FRACTION.search(data):
        return source
    with source.create_temp_file() as copy:
        offset = 0
        for match in STRING_OR_FRACTION_MEMBER.finditer(data):
            if (number := match[1]) and Decimal(number.decode()) != Decimal(repr(float(number))):
                copy.write(b'%b"%b"' % (data[offset : match.start(1)], number))
                offset = match.end()
        copy.write(data[offset:])
    return replace(source, path=Path(copy.name))
