"""A column of a source, and how SQL reads it."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite

from sqlnb.sources.source import Source
from sqlnb.spec.datatypes import NUMBERS, Type, get_temporal_type
from sqlnb.spec.model_spec import Column, Matching
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql, identifier

MAX_CODE_LENGTH = 2


@dataclass(frozen=True)
class ColumnBinding:
    """A column of the relation `t`. See common/conversions.sql."""

    name: str
    training_type: Type
    source_type: Type | None  # None if not known until the query runs
    matching: Matching = "exact"
    missing_markers: tuple[str, ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()  # (as written, as the model knows it)
    is_schemaless: bool = False
    is_single_precision: bool = False
    is_empty: bool = False
    accepts_fractions: bool = True  # False if a runtime check rejects a column of such a type
    read_as: Sql | None = None  # where the column is now, if no longer in `t`
    type_name: str = ""  # the engine's, in lower case and without a precision
    operation: str | None = None  # of a derived column, which `read_as` computes from the `inputs`
    inputs: tuple[ColumnBinding, ...] = ()

    @property
    def sql(self) -> Sql:
        return self.read_as or Sql("CAST(NULL AS TEXT)" if self.is_empty else f"t.{identifier(self.name)}")

    @property
    def source_columns(self) -> tuple[ColumnBinding, ...]:
        return self.inputs or (self,)

    @property
    def temporal_type(self) -> str | None:
        return get_temporal_type(self.type_name)

    @property
    def is_whole(self) -> bool:
        return self.source_type == "integer" and self.training_type in NUMBERS and not self.marker_numbers

    @property
    def is_numeric(self) -> bool:
        return {self.source_type, self.training_type} <= {*NUMBERS, "boolean"} and not self.marker_numbers

    @property
    def is_normalized(self) -> bool:
        return self.training_type == "text" and self.matching == "normalized"

    @property
    def is_cleaned(self) -> bool:
        """Whether each value is trimmed and composed as it is read, as format 1 requires of a file."""
        return self.training_type == "text" and self.matching == "exact_in_tables" and self.is_schemaless

    @property
    def is_escaped(self) -> bool:
        """Whether text that resembles a marker or separator of sqlnb's is kept apart from it."""
        return self.training_type == "text" and self.matching != "exact_in_tables"

    @property
    def marker_codes(self) -> list[str]:
        return [marker for marker in self.missing_markers if len(marker) <= MAX_CODE_LENGTH]

    @property
    def marker_words(self) -> list[str]:
        return [marker.lower() for marker in self.missing_markers if len(marker) > MAX_CODE_LENGTH]

    @property
    def marker_numbers(self) -> list[float]:
        numbers = []
        for marker in self.missing_markers:
            with suppress(ValueError):
                numbers.append(float(marker))
        return list(filter(isfinite, numbers))

    def with_sql(self, column: Sql) -> ColumnBinding:
        return replace(self, read_as=column)

    def as_converted(self, number: Sql) -> ColumnBinding:
        """The column after its conversion to the DOUBLE `number`."""
        return ColumnBinding(self.name, "number", "number", read_as=number)


Bindings = dict[str, ColumnBinding]  # by the column's name in training


def bind_column(source: Source, column: Column) -> ColumnBinding:
    name = source.find_column(column.name)
    return ColumnBinding(
        name,
        column.type,
        source.get_column_type(name),
        column.matching,
        column.missing_markers,
        is_schemaless=source.is_schemaless,
        type_name=normalize_type_name(source.columns[name]),
        is_single_precision=source.columns[name] == "FLOAT",
    )


def normalize_type_name(type_name: str) -> str:
    return re.sub(r"\(\d+\)", "", type_name.lower())


def bind_derived(dialect: Dialect, column: Column, bind: Callable[[Column], ColumnBinding]) -> ColumnBinding:
    """The binding of `column`, which may be derived. `bind` gives that of a column of the source."""
    if not (inputs := tuple(map(bind, column.inputs))):
        return bind(column)
    sql = dialect.macros("sources/segments" if column.operation == "segment" else "sources/dates").derive(
        column.operation, inputs
    )
    return ColumnBinding(column.name, column.type, column.type, read_as=sql, operation=column.operation, inputs=inputs)


def list_source_columns(columns: Iterable[ColumnBinding]) -> list[ColumnBinding]:
    """The distinct columns of the source that `columns` read."""
    return list({part.name: part for column in columns for part in column.source_columns}.values())


def bind_as_is(source: Source, name: str) -> ColumnBinding:
    """A column that is read as the type it has."""
    return bind_column(source, Column(name, source.get_column_type(source.find_column(name)), "exact"))
