"""Columns of Python values as a DuckDB relation. Each column's type is decided from all of its values."""

import datetime
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

from sqlnb.errors import DataError
from sqlnb.spec.datatypes import format_class
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql, pack_columns

MAX_EXACT_FLOAT = 2**53  # Up to here a float holds every integer.
MAX_DECIMAL_DIGITS = 38

_TYPES: dict[str, Any] = {
    "TEXT": str,
    "BOOLEAN": bool,
    "BIGINT": Integral,
    "DOUBLE": Real | Decimal,
    "TIMESTAMP": datetime.date,
    "BLOB": bytes | bytearray | memoryview,
    "JSON": Mapping,
    "LIST": list | tuple,
}
# How a value is written so that DuckDB casts it to the type, where `str` does not do.
_FORMATTERS: dict[str, Callable[[Any], object]] = {
    "TEXT": lambda value: value if isinstance(value, str) else format_class(value),  # 1, 1.0 and '1' are one value.
    "BIGINT": int,
    "HUGEINT": int,
    "DOUBLE": float,
    "BLOB": lambda value: "".join(f"\\x{byte:02x}" for byte in bytes(value)),
    "JSON": lambda value: json.dumps(_stringify_keys(value), ensure_ascii=False, default=str),
}
# The Python type in which DuckDB returns each of these.
_RETURNED_TYPES = {
    "TEXT": str,
    "BOOLEAN": bool,
    "BIGINT": int,
    "DOUBLE": float,
    "DATE": datetime.date,
    "TIMESTAMP": datetime.datetime,
}


@dataclass(frozen=True)
class Records:
    types: Mapping[str, str]  # by the column's name
    lists: Sequence[Sql]  # each column's values, as one literal
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @property
    def originals(self) -> dict[str, Sequence[Any]]:
        """The columns that SQL would return altered."""
        return {name: v for name, v in self.values.items() if not _is_returned_intact(v, self.types[name])}

    @classmethod
    def from_columns(cls, columns: Mapping[str, Sequence[Any]], types: Mapping[str, str] | None = None) -> Records:
        check_distinct_names(columns, "the rows")
        values = {name: list(map(to_python_value, column)) for name, column in columns.items()}
        types = types or {name: infer_type(column) for name, column in values.items()}
        lists = pack_columns(_format_values(column, types[name]) for name, column in values.items())
        return cls(types, lists, values)

    @property
    def sql(self) -> Sql:
        # A direct cast to a list of JSON would take each item for a JSON string.
        lists = [
            Sql(f"CAST({text} AS {type_.replace('JSON', 'TEXT')}[])") if type_.startswith("JSON") else text
            for text, type_ in zip(self.lists, self.types.values(), strict=True)
        ]
        relation: Sql = DUCKDB.statements.unpack_lists({n: Sql(type_) for n, type_ in self.types.items()}, lists)
        return relation

    @property
    def sql_with_parameters(self) -> Sql:
        """The same relation for a prepared statement, whose arguments are the `lists`."""
        return _get_parameterized_sql(tuple(self.types.items()))


def check_distinct_names(names: Iterable[object], label: str) -> None:
    """Raises `DataError` for two names that differ only in ASCII case: a case-insensitive engine would rename one."""
    by_lower_case: dict[bytes, str] = {}
    for name in map(str, names):
        if (other := by_lower_case.setdefault(name.encode(errors="replace").lower(), name)) != name:
            raise DataError(
                f"The columns {other!r} and {name!r} of {label} differ only in case, "
                "and would be taken for one column. Rename one."
            )


def to_python_value(value: Any) -> Any:
    """A NumPy value as a built-in one, and any marker of a missing value as None."""
    if hasattr(value, "tolist") and not isinstance(value, memoryview):
        value = value.tolist()
    is_nan = (isinstance(value, float) and math.isnan(value)) or (isinstance(value, Decimal) and value.is_nan())
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value


def infer_type(values: Collection[Any]) -> str:
    """The DuckDB type that holds all of `values`."""
    non_null = [value for value in values if value is not None]
    types = set(map(type, non_null))
    name = next((name for name, base in _TYPES.items() if all(issubclass(t, base) for t in types)), "TEXT")
    if name == "BIGINT" and (largest := max(map(abs, non_null))) >= 2**63:
        return "HUGEINT" if largest < 2**127 else "TEXT"
    if name == "DOUBLE" and not all(map(_is_exact_float, non_null)):
        return _find_decimal_type(non_null) or name
    if name == "TIMESTAMP" and not any(issubclass(t, datetime.datetime) for t in types):
        return "DATE"
    if name == "TIMESTAMP" and any(getattr(value, "tzinfo", None) for value in non_null):
        return "TIMESTAMP WITH TIME ZONE"
    if name == "LIST":
        return infer_type([item for value in non_null for item in value]) + "[]"
    return name


def _is_exact_float(number: Any) -> bool:
    return isinstance(number, float) or (isinstance(number, int) and abs(number) <= MAX_EXACT_FLOAT)


def _find_decimal_type(numbers: Sequence[Any]) -> str | None:
    """None if no DECIMAL holds every digit of `numbers`."""
    if not all(isinstance(number, int | float | Decimal) and math.isfinite(number) for number in numbers):
        return None
    decimals = list(map(_to_decimal, numbers))
    scale = max(0, *(-int(decimal.as_tuple().exponent) for decimal in decimals))
    digits = scale + max(0, *(decimal.adjusted() + 1 for decimal in decimals))
    # Two precisions only, so that calls with other values can share a prepared statement.
    return next(
        (f"DECIMAL({precision},{scale})" for precision in (18, MAX_DECIMAL_DIGITS) if digits <= precision), None
    )


def format_decimal(number: float | Decimal) -> str:
    """Every digit of `number`, without an exponent."""
    return f"{_to_decimal(number):f}"


def _to_decimal(number: float | Decimal) -> Decimal:
    return Decimal(str(number) if isinstance(number, float) else number)


def _format_values(values: Iterable[Any], type_: str) -> list[Any]:
    if type_.endswith("[]"):
        return [None if value is None else _format_values(value, type_[:-2]) for value in values]
    if type_.startswith("DECIMAL"):
        return [None if value is None else format_decimal(value) for value in values]
    formatter = _FORMATTERS.get(type_, str)
    return [None if value is None else formatter(value) for value in values]


def _stringify_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _stringify_keys(item) for key, item in value.items()}
    return list(map(_stringify_keys, value)) if isinstance(value, list | tuple) else to_python_value(value)


def _is_returned_intact(values: Iterable[Any], type_: str) -> bool:
    non_null = [value for value in values if value is not None]
    if type_.endswith("[]"):
        return _is_returned_intact((item for value in non_null for item in value), type_[:-2])
    if type_ == "DOUBLE":
        return all(map(_is_exact_float, non_null))
    return set(map(type, non_null)) <= {_RETURNED_TYPES.get(type_)}


@lru_cache(64)
def _get_parameterized_sql(types: tuple[tuple[str, str], ...]) -> Sql:
    return Records(dict(types), [Sql(f"CAST(${number} AS TEXT)") for number in range(1, len(types) + 1)]).sql
