"""Finds the header, the column names and the first data row among a file's first rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import chain

from sqlnb.errors import DataError, OptionError, format_values
from sqlnb.sources.files.options import File
from sqlnb.sources.files.schema_hints import SchemaHints, clean_names, count_known_names, get_name_key, normalize_name

SAMPLE_ROWS = 200
HEADER_SEARCH_ROWS = 30
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")

Row = Sequence[str]


@dataclass(frozen=True)
class TableLayout:
    names: list[str]
    positions: list[int]  # of the named columns in a row; any others are empty
    start: int  # the number of rows above the first row of data
    header: Row  # as written; empty if there is none
    index_column: str | None  # the first column, if its header cell is blank

    @property
    def width(self) -> int:
        return self.positions[-1] + 1


def get_filled_positions(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if cell.strip()]


def find_layout(
    sample: Sequence[Row],
    remaining_rows: Iterable[Row],
    file: File,
    hints: SchemaHints,
    name: str,
    *,
    row_names: bool = False,
) -> TableLayout:
    """The layout of a table, from its first rows and the column names in `hints`.

    `remaining_rows` are read only if a column has neither a name nor a value in `sample`. With `row_names`,
    a header that is one field shorter than the rows is R's write.table layout.
    """
    skip, known_names = file.skip or 0, hints.names
    rows = {index: row for index, row in enumerate(sample) if index >= skip and get_filled_positions(row)}
    if not rows:
        raise DataError(f"{name} has no rows. " + ("Lower skip= (--skip)." if file.skip else "Export it again."))
    has_header = file.header if file.header is not None else not file.columns
    if file.skip is not None:
        top = min(rows)
    elif has_header:
        top = _find_header_index(rows, known_names)
    else:
        [(modal_width, _)] = Counter(map(len, rows.values())).most_common(1)
        top = next(index for index, row in rows.items() if len(row) > 1 or modal_width == 1)
    first, *below = (row for index, row in rows.items() if index >= top)
    if row_names and has_header and not file.columns and {len(row) for row in below} == {len(first) + 1}:
        remaining_rows = list(remaining_rows)
        if first[0].strip() and any(row[-1].strip() for row in chain(below, remaining_rows) if len(row) > len(first)):
            first = ["", *first]
    used = _find_used_positions(chain([first], below, remaining_rows), len(first))

    if file.columns:
        positions = used if len(used) == len(file.columns) else list(range(len(file.columns)))
        if not used[-1] <= positions[-1] < len(first):
            raise OptionError(f"{name} has {len(used)} columns, but columns= (--columns) names {len(positions)}.")
        file_names, names = list(file.columns), clean_names(file.columns)
        if file.header is None:
            has_header = count_known_names(first, set(map(get_name_key, names))) == len(names)
    else:
        if file.header is None and not count_known_names(first, known_names) and _is_data_row(first, below):
            raise DataError(
                f"{name} seems to have no header: it starts with {format_values((c[:30] for c in first), 4)}. "
                "Name its columns with columns= (--columns), or pass header=True (--header) if that is one."
            )
        header = first if has_header else [""] * len(first)
        positions = used if has_header else list(range(used[-1] + 1))
        all_names = clean_names(header)
        file_names, names = (
            [header[position] for position in positions],
            [all_names[position] for position in positions],
        )
    hints.check_unambiguous(file_names, names, name)
    index_column = names[0] if has_header and not normalize_name(file_names[0]) else None
    if has_header:
        return TableLayout(names, positions, top + 1, first, index_column)
    # Without a header, rows of empty fields above the first value are data too.
    while top > skip and (len(sample[top - 1]) == len(first) or len(first) == 1) and top - 1 not in rows:
        top -= 1
    return TableLayout(names, positions, top, (), index_column)


def _find_used_positions(rows: Iterable[Row], width: int) -> list[int]:
    """The positions below `width` at which some row has a value."""
    unused = set(range(width))
    for row in rows:
        unused = {position for position in unused if position >= len(row) or not row[position].strip()}
        if not unused:
            break
    return [position for position in range(width) if position not in unused]


def _find_header_index(rows: dict[int, Row], known_names: Set[str]) -> int:
    """The header's index in `rows`. Titles, notes and group names fill fewer cells than the header below them."""
    filled_counts = {index: len(get_filled_positions(row)) for index, row in rows.items()}
    max_filled_count = max(filled_counts.values())
    # A header may lack the name of a row index, and still be complete.
    first_index, first_row = next(iter(rows.items()))
    is_complete = (
        len(first_row) == filled_counts[first_index] + (not first_row[0].strip())
        and filled_counts[first_index] >= max_filled_count - 1
    )
    name_counts = {index: count_known_names(rows[index], known_names) for index in list(rows)[:HEADER_SEARCH_ROWS]}
    if is_complete and len(first_row) > 1 and name_counts[first_index] == max(name_counts.values()) > 0:
        return first_index

    def is_above_numbers(index: int) -> bool:
        return not _find_numbers(rows[index]) and bool(_find_number_columns([rows[i] for i in rows if i > index]))

    top, *later = (index for index in rows if filled_counts[index] > max_filled_count / 2)
    if later and filled_counts[top] < filled_counts[later[0]] and is_above_numbers(later[0]):
        top = later[0]
    best = max(name_counts, key=lambda index: (name_counts[index], filled_counts[index]))
    gain = name_counts[best] - count_known_names(rows[top], known_names)
    if gain != 1:
        return best if gain else top
    # A single known name could also be a title, or a value.
    if best < top:
        return best if filled_counts[best] > 1 else top
    return (
        best if filled_counts[best] >= filled_counts[top] and (is_above_numbers(best) or best - 1 not in rows) else top
    )


def _is_data_row(first: Row, below: Sequence[Row]) -> bool:
    if number_columns := _find_number_columns(below or [first]):
        return number_columns & set(get_filled_positions(first)) <= _find_numbers(first) and bool(_find_numbers(first))
    others = [row for row in below if row != first]
    return any(
        row[position : position + 1] == first[position : position + 1]
        for row in others
        for position in get_filled_positions(first)
    )


def _find_numbers(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if NUMBER.fullmatch(cell.strip())}


def _find_number_columns(rows: Sequence[Row]) -> set[int]:
    counts = Counter(position for row in rows[:HEADER_SEARCH_ROWS] for position in _find_numbers(row))
    return {position for position, count in counts.items() if count > len(rows[:HEADER_SEARCH_ROWS]) / 2}
