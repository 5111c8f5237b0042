"""Copies local rows into another engine, where the model is."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlnb.engines import DuckDBEngine, Engine
from sqlnb.engines.records import MAX_DECIMAL_DIGITS, MAX_EXACT_FLOAT
from sqlnb.errors import DataError
from sqlnb.spec.datatypes import get_logical_type
from sqlnb.sql.fragments import Sql, identifier

_PORTABLE_TYPES = {"integer": "BIGINT", "number": "DOUBLE", "boolean": "BOOLEAN"}
_WIDE_NUMBER = re.compile(r"U?HUGEINT|UBIGINT|DECIMAL\(\d+,(\d+)\)")


@dataclass(frozen=True)
class Upload:
    sql: Sql  # a relation with the columns, and the position of each row as `nb_position`
    types: Mapping[str, str]
    row_count: int
    originals: Mapping[str, Sequence[Any]]  # the columns that the engine would return in another type


def upload_rows(
    local: DuckDBEngine, relation: Sql, columns: Mapping[str, str], engine: Engine, temp_tables: ExitStack
) -> Upload:
    """`columns` maps the names in `relation` to DuckDB's types."""
    if list_columns := [name for name, type_ in columns.items() if get_logical_type(type_) == "list"]:
        raise DataError(
            f"Column {list_columns[0]!r} holds lists, which sqlnb cannot upload. Load the rows into a table first."
        )
    wide_numbers = {name: match for name, type_ in columns.items() if (match := _WIDE_NUMBER.fullmatch(type_))}
    stored_types = {
        n: "TEXT" if n in wide_numbers else _PORTABLE_TYPES.get(get_logical_type(t), "TEXT") for n, t in columns.items()
    }
    rows = local.fetch(local.dialect.statements.select_for_upload(stored_types, relation))
    values = {name: [row[index] for row in rows] for index, name in enumerate(columns)}
    types = dict(stored_types)
    for name, match in wide_numbers.items():
        is_integer = get_logical_type(columns[name]) == "integer"
        types[name] = _choose_number_type(values[name], int(match[1] or 0), is_integer)
        if parse := {"BIGINT": int, "DOUBLE": float}.get(types[name]):
            stored_types[name] = types[name]
            values[name] = [None if text is None else parse(text) for text in values[name]]

    aliases = {name: f"c{index}" for index, name in enumerate(columns)}
    table_columns = {aliases[name]: type_ for name, type_ in stored_types.items()} | {"row_index": "BIGINT"}
    table = engine.upload(table_columns, list(zip(*values.values(), range(len(rows)), strict=True)), temp_tables)
    # Without such casts the digits stay text, which each query converts.
    casts = {n: t for n, t in types.items() if t != stored_types[n]} if engine.dialect.has_decimal_casts else {}
    select = engine.dialect.statements.select_from_upload(
        table, aliases, casts, engine.dialect.fold_case("nb_position")
    )
    originals = _fetch_originals(local, relation, columns)
    return Upload(engine.dialect.statements.subquery(select), types, len(rows), originals)


def _choose_number_type(texts: Sequence[str | None], scale: int, is_integer: bool) -> str:
    """BIGINT or DOUBLE, which every engine has, unless that would lose a digit."""
    numbers = [Decimal(text) for text in texts if text is not None]
    if not is_integer and all(abs(n) <= MAX_EXACT_FLOAT and Decimal(repr(float(n))) == n for n in numbers):
        return "DOUBLE"
    if scale == 0 and all(abs(int(number)) < 2**63 for number in numbers):
        return "BIGINT"
    fits = all(number.adjusted() < MAX_DECIMAL_DIGITS - scale for number in numbers)
    return f"DECIMAL({MAX_DECIMAL_DIGITS},{scale})" if fits else "TEXT"


def _fetch_originals(local: DuckDBEngine, relation: Sql, columns: Mapping[str, str]) -> dict[str, Sequence[Any]]:
    # Text and small integers survive any engine. DuckDB needs pytz to return a time zone, so those stay text.
    lossless_types = r"VARCHAR|TEXT|ENUM.*|U?(TINYINT|SMALLINT|INTEGER)|BIGINT|.*TIME ZONE.*"
    if not (names := [name for name, type_ in columns.items() if not re.fullmatch(lossless_types, type_, re.S)]):
        return {}
    rows = local.fetch(local.dialect.statements.select(map(identifier, names), relation))
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}
