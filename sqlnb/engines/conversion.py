"""Results as pandas, Polars and Arrow data, without the rounding that the default conversions apply to wide numbers."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType
lazy import pandas as pd

from sqlnb.engines.records import MAX_EXACT_FLOAT
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import identifier

FLOAT_DIGITS = 15  # Any decimal with this many digits survives the conversion to a float and back.
_WIDE_INTEGERS = ("hugeint", "uhugeint", "bignum")


def read_pandas(relation: duckdb.DuckDBPyRelation) -> Any:
    """DuckDB gives decimals and 128-bit integers as floats. A column in which that loses a digit holds objects."""
    types, queries = relation.types, DUCKDB.macros("engines/wide_numbers")
    wide = [index for index, type_ in enumerate(types) if _can_exceed_float(type_)]
    if not wide:
        return relation.df()
    # The values that need it come in an additional column, so that the query runs once.
    columns = [queries.select_column(index + 1) for index in range(len(types))]
    scales = {index: _get_scale(types[index]) for index in wide}
    for index, scale in scales.items():
        if scale is None:
            columns.append(queries.select_object(index + 1))
            columns[index] = "NULL"
        else:
            columns.append(queries.select_if_rounded(index + 1, scale, FLOAT_DIGITS, MAX_EXACT_FLOAT))
            columns[index] = queries.select_float(index + 1)
    frame = relation.project(", ".join(f"{column} AS c{index}" for index, column in enumerate(columns))).df()
    for extra_index, (index, scale) in enumerate(scales.items(), len(types)):
        exact = frame.iloc[:, extra_index]
        if scale is None:
            frame.isetitem(index, _to_objects([box["value"] for box in exact]))
        elif exact.notna().any():
            # The shortest text of a float that was not rounded has the original digits.
            floats = frame.iloc[:, index].tolist()
            texts = [
                text if isinstance(text, str) else f"{Decimal(repr(x)):.{scale}f}"
                for text, x in zip(exact, floats, strict=True)
            ]
            parse = Decimal if types[index].id == "decimal" else int
            frame.isetitem(index, _to_objects([None if text == "NaN" else parse(text) for text in texts]))
    return frame.iloc[:, : len(types)].set_axis(relation.columns, axis="columns")


def cast_wide_integers(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Arrow and Parquet have no 128-bit integer. It becomes DECIMAL(38,0), or text if that is too narrow."""
    queries, types = DUCKDB.macros("engines/wide_numbers"), relation.types
    columns = {index: queries.select_column(index + 1) for index in range(len(types))}
    wide = [index for index, type_ in enumerate(types) if _replace_wide_integers(type_, "VARCHAR") != type_]
    if not wide:
        return relation
    decimals = {index: _replace_wide_integers(types[index], "DECIMAL(38,0)") for index in wide}
    tests = [
        f"bool_and(TRY_CAST({columns[i]} AS {decimals[i]})::VARCHAR IS NOT DISTINCT FROM {columns[i]}::VARCHAR)"
        for i in wide
    ]
    [fits] = relation.aggregate(", ".join(tests)).fetchall()
    for index, fits_decimal in zip(wide, fits, strict=True):
        type_ = _replace_wide_integers(types[index], "VARCHAR") if fits_decimal is False else decimals[index]
        columns[index] = f"CAST({columns[index]} AS {type_})"
    names = map(identifier, relation.columns)
    return relation.project(", ".join(f"{sql} AS {name}" for sql, name in zip(columns.values(), names, strict=True)))


def build_pandas(columns: Mapping[str, Sequence[Any]]) -> Any:
    return pd.DataFrame({name: build_pandas_column(values) for name, values in columns.items()})


def build_pandas_column(values: Sequence[Any]) -> Any:
    """pandas would infer floats for integers beside a None or a float, which rounds the large ones."""
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    types = set(map(type, values))
    if len(types) > 1 and any(isinstance(value, int) and abs(value) > MAX_EXACT_FLOAT for value in values):
        is_int64 = types == {int, type(None)} and all(abs(value) < 2**63 for value in values if value is not None)
        return pd.Series(values, dtype="Int64" if is_int64 else object)
    return pd.Series(values, dtype=object if len(types - {type(None), int}) > 1 else None)


def _to_objects(values: Sequence[Any]) -> Any:
    return pd.Series(values, dtype=object)


def _get_scale(type_: DuckDBPyType) -> int | None:
    """The number of decimal places, or None for a type that is not a plain number."""
    if type_.id == "decimal":
        return int(str(dict(type_.children)["scale"]))
    return 0 if type_.id in ("hugeint", "uhugeint") else None


def _can_exceed_float(type_: DuckDBPyType) -> bool:
    if type_.id == "decimal":
        return int(str(dict(type_.children)["precision"])) > FLOAT_DIGITS
    if type_.id in ("list", "array"):  # The fields of a struct or map are Python objects already.
        return _can_exceed_float(_get_children(type_)["child"])
    return type_.id in _WIDE_INTEGERS


def _get_children(type_: DuckDBPyType) -> dict[str, DuckDBPyType]:
    return {name: child for name, child in type_.children if isinstance(child, DuckDBPyType)}


def _replace_wide_integers(type_: DuckDBPyType, replacement: str) -> DuckDBPyType:
    if type_.id in _WIDE_INTEGERS:
        return DuckDBPyType(replacement)
    if type_.id not in ("list", "array", "struct", "map"):
        return type_
    children = _get_children(type_)
    replaced = {name: _replace_wide_integers(child, replacement) for name, child in children.items()}
    if replaced == children:
        return type_
    if type_.id == "struct":
        return duckdb.struct_type({**replaced})
    return duckdb.map_type(*replaced.values()) if type_.id == "map" else duckdb.list_type(replaced["child"])
