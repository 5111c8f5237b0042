"""The output of every text reader: a relation of untyped text columns."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from sqlnb.errors import DataError, warn
from sqlnb.sources.files.layout import NUMBER, Row, TableLayout
from sqlnb.sources.files.local_file import LocalFile, get_duckdb_glob
from sqlnb.sources.files.options import File
from sqlnb.sql.fragments import Sql
from sqlnb.sql.templates import macros

SAMPLE_SIZE = 50
LARGE_FILE_BYTES = 64_000_000

NumberedRow = tuple[int, Row]  # the number of the line that the row ends on, and the row


@dataclass(frozen=True)
class RawRelation:
    relation: Sql
    columns: Mapping[str, Sql]  # by column name, an expression over the relation
    sample: Sequence[Mapping[str, str]] = ()  # the first rows; a hint that never changes the result
    index_column: str | None = None
    delimiter: str = ","
    # By column name, the types that the format declares for its non-null values. None if it declares none.
    native_types: Mapping[str, Set[str]] | None = None
    # For a relation that may raise when scanned: reads the same rows in Python, whose errors name the cause.
    read_validated: Callable[[], RawRelation] | None = None
    shows_r_quoting: Callable[[], bool] = bool  # whether strings are quoted and NA is not
    quoted_na_columns: Set[str] | None = None  # set if the reader has made unquoted NA null


def scan_csv(
    path: Path, layout: TableLayout, sample: Sequence[Row], trim: bool, delimiter: str, quote: str, **options: int
) -> RawRelation:
    """A CSV file as DuckDB reads it with auto-detection off."""
    positions = dict(zip(layout.names, layout.positions, strict=True))
    rows = [row for row in sample[layout.start :] if len(row) >= layout.width][:SAMPLE_SIZE]
    glob, is_large = get_duckdb_glob(path), path.stat().st_size > LARGE_FILE_BYTES
    return RawRelation(
        macros("sources/files/csv").scan(glob, layout.width, trim, delimiter, quote, is_large, **options),
        {name: Sql(f"c{position}") for name, position in positions.items()},
        [{name: row[position] for name, position in positions.items()} for row in rows],
        layout.index_column,
    )


def scan_rows(
    source: LocalFile, layout: TableLayout, sample: Sequence[Row], rows: Iterable[NumberedRow], *, trim: bool = False
) -> RawRelation:
    """Passes `rows` to DuckDB through a temporary CSV file in the standard dialect."""
    max_length = 0
    with source.create_temp_file("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for _, row in rows:
            max_length = max(max_length, writer.writerow(row))
    return scan_csv(Path(copy.name), layout, sample, trim, ",", '"', max_line_size=4 * max_length)


def select_data_rows(
    source: LocalFile, file: File, layout: TableLayout, rows: Iterable[NumberedRow]
) -> Iterator[NumberedRow]:
    """The rows below the header, cut to the table's width, without blank lines and repeated headers.

    A row of empty fields is data. Two or more at the end are what a spreadsheet exports for formatted cells.
    """
    width = layout.width
    unnamed = set(range(width)) - set(layout.positions)
    header = get_repeatable_header(layout)
    repeated_header_lines: list[int] = []
    empty_rows: list[NumberedRow] = []
    for line, row in rows:
        if not any(map(str.strip, row)):
            if len(row) >= width or width == 1:
                empty_rows.append((line, row[:width] or [""]))
            continue
        if len(row) < width or "".join([*row[width:], *(row[position] for position in unnamed)]).strip():
            raise DataError(
                f"Line {line} of {source.name} does not fit the table's {len(layout.names)} columns: "
                f"{' | '.join(row)[:80]!r}. Correct or remove it, or set delimiter= (--delimiter), "
                "quote= (--quote) or skip= (--skip)."
            )
        if header and header[-1] in row[width - 1] and list(map(_strip_header_cell, row[:width])) == header:
            repeated_header_lines.append(line)
            continue
        yield from empty_rows
        empty_rows.clear()
        yield line, row[:width]
    if len(empty_rows) == 1 or file.skip is not None:
        yield from empty_rows
    elif empty_rows:
        warn(
            f"{source.name} ends with {len(empty_rows):,} empty rows, which were skipped. If they are data, "
            f"pass skip={layout.start - bool(layout.header)} (--skip)."
        )
    if repeated_header_lines:
        warn(
            f"{source.name} repeats its header in {len(repeated_header_lines):,} row(s), first in line "
            f"{repeated_header_lines[0]}, which were skipped. If they are data, pass header=False (--no-header), "
            f"skip={layout.start} (--skip) and columns= (--columns)."
        )


def get_repeatable_header(layout: TableLayout) -> list[str]:
    """The header's cells, or none if a data row could plausibly equal them: one column, or only numbers."""
    header = [_strip_header_cell(cell) for cell in layout.header[: layout.width]]
    is_distinctive = len(header) > 1 and any(cell and not NUMBER.fullmatch(cell) for cell in header)
    return header if is_distinctive else []


def _strip_header_cell(cell: str) -> str:
    return cell.lstrip("\ufeff").strip()
