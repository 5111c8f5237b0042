"""A lookup that DuckDB can do without a join, which is quicker and keeps the rows in order."""

import re
from collections.abc import Sequence
from copy import copy
from functools import cached_property

from sqlnb.engines import Row

MISSING = "(missing)"


class ArrayLookup:
    """From rows of a value, its key, its spelling if it shares that key, and what it adds to each class.

    Its lists start with zeros, for unseen values.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        numbers = {number: row for row in rows if (number := _parse_integer(row[0])) is not None}
        run = range(min(numbers, default=0), max(numbers, default=0) + 1)
        self.integer_range = run if len(run) == len(numbers) == len(rows) else None  # consecutive values
        ordered_rows = [numbers[number] for number in run] if self.integer_range else rows
        self.values, keys, spellings, *self._columns = zip(*ordered_rows, strict=True)
        self.has_shared_keys = any(spellings)
        # No key starts with a space.
        self.keys = [f" {spelling}" if spelling else key for key, spelling in zip(keys, spellings, strict=True)]

    @cached_property
    def unescaped(self) -> ArrayLookup:
        """For text that transforms/category.sql has not escaped. A blank, which is missing too, replaces the marker."""

        def unescape(text: str) -> str:
            return " " if text == MISSING else re.sub(r'"(.*\(missing\).*)"', r"\1", text, flags=re.I | re.S)

        lookup = copy(self)
        lookup.values = tuple(map(unescape, self.values))
        lookup.keys = [unescape(key) if key[:1] == " " else unescape(key).rstrip(".") for key in self.keys]
        return lookup

    @cached_property
    def by_class(self) -> list[str]:
        """For each class, the text of a list of numbers."""
        return [str([0, *column]) for column in self._columns]

    @cached_property
    def by_value(self) -> str:
        """The text of one list, of a struct for each value."""
        rows = [[0] * len(self._columns), *zip(*self._columns, strict=True)]
        return "[" + ",".join(f"({','.join(map(repr, row))})" for row in rows) + "]"


def _parse_integer(value: str) -> int | None:
    return int(value) if re.fullmatch(r"-?[0-9]{1,15}", value) else {"false": 0, "true": 1}.get(value)
