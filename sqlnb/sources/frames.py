"""Converts pandas, Polars and Arrow data to types that DuckDB reads exactly, and finds what their schemas declare."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from sqlnb.engines.records import format_decimal, infer_type, to_python_value
from sqlnb.spec.datatypes import format_class


def find_object_columns(frame: Any) -> list[int]:
    """The indexes of the pandas columns that hold Python objects other than strings, and so have no declared type."""
    indexes = [index for index, dtype in enumerate(frame.dtypes) if pd.api.types.is_object_dtype(dtype)]
    return [index for index in indexes if pd.api.types.infer_dtype(frame.iloc[:, index]) != "string"]


def normalize_pandas(frame: Any, object_columns: Sequence[int]) -> Any:
    changed = {}
    for index, dtype in enumerate(frame.dtypes):
        values = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
        if isinstance(values, pd.IntervalDtype | pd.PeriodDtype):
            changed[index] = frame.iloc[:, index].astype("string")
        elif isinstance(dtype, pd.SparseDtype):
            changed[index] = frame.iloc[:, index].sparse.to_dense()
        elif index in object_columns:
            changed[index] = _unify_objects(frame.iloc[:, index])
    frame = frame.copy(deep=False)
    for index, column in changed.items():
        frame.isetitem(index, column)
    return frame


def _unify_objects(column: Any) -> Any:
    """Gives a column's values one Python type, where DuckDB would round or reject the mixture."""
    inferred_type = pd.api.types.infer_dtype(column.dropna())
    if inferred_type in ("mixed", "mixed-integer") and any(isinstance(value, str) for value in column):
        return column.map(format_class, na_action="ignore").astype("string")
    if inferred_type in ("mixed", "mixed-integer", "mixed-integer-float", "decimal"):
        values = list(map(to_python_value, column))
        is_nested = any(isinstance(value, list | tuple | dict) for value in values)
        type_ = "" if is_nested else infer_type(values)
        if type_ == "DOUBLE":
            return pd.Series([None if v is None else float(v) for v in values], column.index, dtype="Float64")
        if type_ in ("BIGINT", "HUGEINT"):  # booleans among integers
            return pd.Series([None if v is None else int(v) for v in values], column.index, dtype=object)
        if type_.startswith("DECIMAL"):
            decimals = [None if value is None else Decimal(format_decimal(value)) for value in values]
            return pd.Series(decimals, column.index, dtype=object)
    return column


def find_pandas_categories(frame: Any) -> set[str]:
    """The columns that the user marked as categories, which DuckDB may see as plain numbers."""
    return {
        str(name)
        for name, dtype in frame.dtypes.items()
        if dtype.name == "category"
        or (isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype))
    }


def normalize_polars(frame: Any) -> Any:
    return frame.lazy().cast({pl.Null: pl.String, pl.Int128: pl.Decimal(38, 0)}).collect()


def find_polars_categories(frame: Any) -> set[str]:
    return {name for name, dtype in frame.schema.items() if isinstance(dtype, pl.Enum | pl.Categorical)}


def find_arrow_categories(schema: Any) -> set[str]:
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def find_arrow_index_columns(schema: Any) -> set[str]:
    """The columns in which pandas stored its index. A RangeIndex has no column, and is described by a dict."""
    return {name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in schema.names}
