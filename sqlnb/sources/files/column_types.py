"""Infers which text columns hold numbers or dates, from the shapes of all their values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import compress
from typing import Any

import duckdb

from sqlnb.engines.records import MAX_DECIMAL_DIGITS
from sqlnb.errors import DataError
from sqlnb.sources.files.options import File
from sqlnb.sources.files.schema_hints import SchemaHints, get_name_key
from sqlnb.spec.datatypes import MISSING_WORDS
from sqlnb.sql.fragments import Sql
from sqlnb.sql.templates import macros

LABEL_MISSING_WORDS = tuple(word for word in MISSING_WORDS if word != "none")  # 'none' could be a class

# The shapes of sources/files/expressions.sql, by the decimal mark under which they hold.
FRACTION_SHAPES = {".": {"1.5", "1.234", "1e3"}, ",": {"1,5", "1,234", "1e3"}}
INTEGER_SHAPES = {".": {"1", "007", "long", "1,234", "1,234,567"}, ",": {"1", "007", "long", "1.234", "1.234.567"}}
UNAMBIGUOUS_SHAPES = {".": {"1.5", "1,234,567"}, ",": {"1,5", "1.234.567"}}

# A type is guessed if every sampled value matches its pattern.
CANONICAL_PATTERNS = {
    "BIGINT": re.compile(r"-?[1-9]\d{0,18}|0"),
    "DOUBLE": re.compile(r"-?(0|[1-9]\d{0,13})(\.\d+)?([eE][-+]?\d+)?"),
    "DATE": re.compile(r"\d{4}-\d\d-\d\d"),
    "TIMESTAMP": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"),
}
ROUND_TRIP_TYPES = ("BIGINT", "DATE")  # which print a canonical value exactly as it was written
MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
OPEN_ENDED = re.compile(r"(?i)\d+ ?(\+|plus|(or )?more)")  # the top level of a scale, not a typing error

ShapeCounts = Counter[str]


@dataclass(frozen=True)
class Conversion:
    type: str
    decimal: str = "."
    day_first: bool = False
    is_exact: bool = False  # a plain cast, with no missing markers


def get_number_markers(name: str, hints: SchemaHints) -> tuple[str, ...]:
    """The built-in markers that are null in the column `name`, if it holds numbers or dates."""
    if not hints.is_used(name):
        return ()
    return LABEL_MISSING_WORDS if get_name_key(name) in hints.labels else MISSING_WORDS


def guess_types(
    sample: Sequence[Mapping[str, str]], file: File, hints: SchemaHints, *, has_native_types: bool
) -> dict[str, str]:
    """The types that the first rows suggest. Loading checks every value, so a guess affects only the speed."""
    guesses = {}
    for name in sample[0] if sample and not file.missing and file.decimal != "," else ():
        is_used, key = hints.is_used(name), get_name_key(name)
        if has_native_types and not is_used:
            continue
        values = {row[name].strip().lower() for row in sample} - {"", *get_number_markers(name, hints)}
        matching = (type for type, pattern in CANONICAL_PATTERNS.items() if all(map(pattern.fullmatch, values)))
        if not values or not (type := next(matching, None)):
            continue
        if type == "DOUBLE" and all("." not in value or MAYBE_THOUSANDS.fullmatch(value) for value in values):
            continue
        is_contradicted = key in hints.text or (type not in ("BIGINT", "DOUBLE") and key in hints.numbers)
        if not is_contradicted and (type in ROUND_TRIP_TYPES or (is_used and key not in hints.labels)):
            guesses[name] = type
    return guesses


@dataclass(frozen=True)
class ColumnTypeResolver:
    connection: duckdb.DuckDBPyConnection
    table: Sql
    file: File
    hints: SchemaHints
    row_counts: Mapping[str, int]  # of each file, in the table's order
    delimiters: Set[str]  # of all the files
    native_types: Mapping[str, Set[str]] | None  # by column, for a format that declares types

    @property
    def number_markers(self) -> list[str]:
        return [*MISSING_WORDS, *self.file.normalized_missing]

    def resolve_types(self, text_columns: Sequence[str], *, has_decimal_points: bool) -> dict[str, Conversion]:
        """Conversions for those of `text_columns` that the model uses and that hold numbers or dates.

        `has_decimal_points` says that a column which is already typed proves the decimal mark to be a point.
        """
        untyped = [name for name in text_columns if get_name_key(name) not in self.hints.text]
        shapes = self._count_shapes([name for name in untyped if self.hints.is_used(name)])
        marks_by_column = {name: _infer_decimal_mark(counts) for name, counts in shapes.items()}
        marks = {*marks_by_column.values(), "." if has_decimal_points else None}
        if any(counts.keys() & {"1,234", "1.234"} and not marks_by_column[name] for name, counts in shapes.items()):
            unused = [name for name in untyped if not self.hints.is_used(name)]
            marks.update(map(_infer_decimal_mark, self._count_shapes(unused).values()))
        marks.discard(None)
        has_decimal_commas = ";" in self.delimiters or (self.native_types is not None and "," in marks)
        ambiguous_shapes = {"1,234", "1.234"} if has_decimal_commas else {"1,234"}
        # One column's mark applies to the others, but a comma only where it is not also the delimiter.
        file_mark = marks.pop() if len(marks) == 1 and marks.isdisjoint(self.delimiters) else None
        conversions = {}
        for name, counts in shapes.items():
            conversion = None if get_name_key(name) in self.hints.numbers else _resolve_date(counts)
            mark = self.file.decimal or marks_by_column[name] or file_mark
            if self.native_types and self.native_types[name] == {"NUMBER"}:
                mark = "."  # These are stored numbers, which the reader itself printed.
            if conversion := conversion or self._resolve_number(name, counts, mark, ambiguous_shapes):
                conversions[name] = conversion
                if get_name_key(name) in self.hints.labels:
                    self._check_labels(name)
        return conversions

    def resolve_unused_types(self, names: Sequence[str], sample: Sequence[Mapping[str, str]]) -> dict[str, Conversion]:
        """Conversions that preserve every value of the text columns `names`, which the model does not use."""
        if self.native_types is not None:
            types = {name: self._resolve_native_type(name, self.native_types[name]) for name in names}
        else:
            # One sampled value of another form rules a type out, which spares most text columns the scan.
            candidates = [
                (name, type)
                for name in names
                for type in ROUND_TRIP_TYPES
                if all(CANONICAL_PATTERNS[type].fullmatch(value) for row in sample if (value := row[name].strip()))
            ]
            types = dict(compress(candidates, self._query("check_round_trips", candidates)[0])) if candidates else {}
        return {name: Conversion(type, is_exact=True) for name, type in types.items() if type != "VARCHAR"}

    def find_columns_containing(self, value: str, text_columns: Sequence[str]) -> list[str]:
        return list(compress(text_columns, self._query("contain_value", text_columns, value)[0]))

    def has_number_column(self, text_columns: Sequence[str], conversions: Mapping[str, Conversion]) -> bool:
        """Whether one of `text_columns` holds only numbers and missing markers, even if it stays text."""
        if any(conversions[name].type in ("BIGINT", "DOUBLE") for name in conversions.keys() & text_columns):
            return True
        number_shapes = [(FRACTION_SHAPES[mark] | INTEGER_SHAPES[mark]) - {"007"} for mark in UNAMBIGUOUS_SHAPES]
        shapes = self._count_shapes(list(text_columns)).values()
        return any(counts and counts.keys() <= valid for counts in shapes for valid in number_shapes)

    def _count_shapes(self, names: list[str]) -> dict[str, ShapeCounts]:
        if not names:
            return {}
        [are_candidates] = self._query("find_numeric_candidates", names)
        shapes: dict[str, ShapeCounts] = {
            name: Counter()
            for name, is_candidate in zip(names, are_candidates, strict=True)
            if is_candidate or get_name_key(name) in self.hints.numbers
        }
        candidates = list(shapes)
        rows = self._query("count_shapes", candidates, self.number_markers) if candidates else []
        for position, shape, count in rows:
            if shape != "missing":
                shapes[candidates[position]][shape] += count
        return shapes

    def _resolve_number(
        self, name: str, shapes: ShapeCounts, mark: str | None, ambiguous_shapes: Set[str]
    ) -> Conversion | None:
        is_declared = get_name_key(name) in self.hints.numbers
        decimal = mark or "."
        valid = FRACTION_SHAPES[decimal] | INTEGER_SHAPES[decimal]
        number_count, fraction_count = _sum_counts(shapes, valid), _sum_counts(shapes, FRACTION_SHAPES[decimal])
        are_codes = shapes["007"] > fraction_count or 0 < fraction_count < shapes["long"]
        if not is_declared and (are_codes or not shapes.keys() - {"word"}):
            return None
        if invalid_shapes := shapes.keys() - valid:
            self._check_invalid_values(name, shapes, invalid_shapes, number_count, fraction_count)
            return None
        if not mark and (ambiguous := shapes.keys() & ambiguous_shapes):
            value, row, *_ = self._query("find_invalid_value", name, ambiguous, self.number_markers)[0]
            raise DataError(
                f"Column {name!r} has {value!r} in {self._describe_row(row)}, which may be thousands or a fraction. "
                "Give the decimal mark, '.' or ',', with decimal= (--decimal)."
            )
        return Conversion("BIGINT" if number_count and not fraction_count and not shapes["007"] else "DOUBLE", decimal)

    def _check_invalid_values(
        self, name: str, shapes: ShapeCounts, invalid_shapes: Set[str], number_count: int, fraction_count: int
    ) -> None:
        """Raises, unless the column is a real mix of numbers and words, such as 2, 3, 4 and 5more."""
        is_declared = get_name_key(name) in self.hints.numbers
        invalid_count = _sum_counts(shapes, invalid_shapes)
        are_all_numbers = invalid_shapes <= {"unit"} | UNAMBIGUOUS_SHAPES["."] | UNAMBIGUOUS_SHAPES[","]
        if not (is_declared or number_count > 1 or are_all_numbers):
            return
        [(value, row, distinct_invalid, distinct_numbers, unit_count, has_fraction)] = self._query(
            "find_invalid_value", name, invalid_shapes, self.number_markers
        )
        is_single = invalid_count == 1 < number_count and not OPEN_ENDED.fullmatch(value)
        are_rare = is_single or invalid_count <= number_count / 50 or invalid_count < fraction_count
        are_few_words = distinct_numbers > 10 and distinct_invalid <= max(3, distinct_numbers / 10)
        are_measures = invalid_shapes == {"unit"} and unit_count == 1 and (distinct_invalid > 10 or has_fraction)
        have_another_mark = are_all_numbers and "unit" not in invalid_shapes
        if is_declared or are_rare or are_few_words or are_measures or have_another_mark:
            others = f" ({invalid_count:,} such values in all)" if invalid_count > 1 else ""
            remedy = "check decimal= (--decimal)" if have_another_mark else "list it in missing= (--missing)"
            raise DataError(
                f"Column {name!r} holds numbers, but {self._describe_row(row)} has {value[:60]!r}{others}. "
                f"Correct it, or {remedy}{'' if is_declared else ', or list the column in text= (--text)'}."
            )

    def _check_labels(self, name: str) -> None:
        may_be_a_class = "none" not in self.file.normalized_missing
        for first, last in self._query("find_ambiguous_labels", name, may_be_a_class):
            ambiguity = (
                f"{first!r} among numbers, which may be a class or no label. List it in missing= (--missing)"
                if first.lower() == "none"
                else f"both {first!r} and {last!r}, which may be one class or two. Spell them the same"
            )
            raise DataError(
                f"Column {name!r} has {ambiguity}, or to keep each as a class, list the column in text= (--text)."
            )

    def _describe_row(self, row: int) -> str:
        for name, count in self.row_counts.items():
            if row <= count:
                return f"data row {row} of {name}"
            row -= count
        raise AssertionError(row)

    def _resolve_native_type(self, name: str, types: Set[str]) -> str:
        if not types or "VARCHAR" in types:
            return "VARCHAR"
        if types == {"NUMBER"}:
            [(is_bigint, is_double, is_positional, integer_digits, scale)] = self._query("measure_precision", name)
            if is_bigint or is_double:
                return "BIGINT" if is_bigint else "DOUBLE"
            fits_decimal = is_positional and integer_digits + scale <= MAX_DECIMAL_DIGITS
            return f"DECIMAL({MAX_DECIMAL_DIGITS}, {scale})" if fits_decimal else "VARCHAR"
        if types in ({"BOOLEAN"}, {"DATE"}):
            return next(iter(types))
        if types <= {"DATE", "TIMESTAMP"}:
            return "TIMESTAMP"
        if types <= {"VARCHAR[]", "NULL[]"}:
            return "VARCHAR[]"
        return "JSON" if any(type == "JSON" or type.endswith("[]") for type in types) else "VARCHAR"

    def _query(self, macro_name: str, *arguments: object) -> list[tuple[Any, ...]]:
        sql = getattr(macros("sources/files/column_types"), macro_name)(self.table, *arguments)
        return self.connection.execute(sql).fetchall()


def _infer_decimal_mark(shapes: ShapeCounts) -> str | None:
    """The decimal mark that most of a column's values need, if it is mostly numbers."""
    mark = max(UNAMBIGUOUS_SHAPES, key=lambda mark: _sum_counts(shapes, UNAMBIGUOUS_SHAPES[mark]))
    are_numbers = _sum_counts(shapes, FRACTION_SHAPES[mark] | INTEGER_SHAPES[mark]) >= shapes.total() / 2
    return mark if are_numbers and _sum_counts(shapes, UNAMBIGUOUS_SHAPES[mark]) else None


def _resolve_date(shapes: ShapeCounts) -> Conversion | None:
    """Dates that could have either the day or the month first stay text."""
    present = set(shapes)
    if present and present <= {"date", "timestamp"}:
        return Conversion("TIMESTAMP" if "timestamp" in present else "DATE")
    if present - {"1/1/2000"} in ({"31/1/2000"}, {"1/31/2000"}):
        return Conversion("DATE", day_first="31/1/2000" in present)
    return None


def _sum_counts(shapes: ShapeCounts, selected: Set[str]) -> int:
    return sum(shapes[shape] for shape in selected)
