"""CSV and TSV. DuckDB reads a regular file directly; Python's csv module validates and filters any other first."""

import csv
import re
from collections.abc import Generator, Iterator, Set
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from mmap import mmap
from pathlib import Path
from typing import IO

from sqlnb.errors import DataError
from sqlnb.sources.files import csv_dialect
from sqlnb.sources.files.csv_dialect import CsvDialect, find_line_start
from sqlnb.sources.files.layout import SAMPLE_ROWS, Row, TableLayout, find_layout
from sqlnb.sources.files.local_file import LocalFile
from sqlnb.sources.files.options import File
from sqlnb.sources.files.raw_relation import (
    NumberedRow,
    RawRelation,
    get_repeatable_header,
    scan_csv,
    scan_rows,
    select_data_rows,
)
from sqlnb.sources.files.schema_hints import SchemaHints

MAX_FIELD_SIZE = 2**31 - 1
TAIL_SIZE = 2**16  # bytes at the end of a file that are searched for empty rows


def read_csv(source: LocalFile, file: File, hints: SchemaHints) -> RawRelation:
    csv.field_size_limit(MAX_FIELD_SIZE)
    source = source.to_utf8()
    dialect = csv_dialect.detect_dialect(source, file, hints.names)
    layout, sample, header_line, data_line = _detect_layout(source, file, hints, dialect)

    data = source.map_bytes()
    start = find_line_start(data, data_line)
    trim = csv_dialect.is_padded(data, find_line_start(data, header_line), start, dialect)
    quote = dialect.quote.encode()
    has_quotes = bool(quote) and data.find(quote, start) >= 0
    has_quoted_na = has_quotes and csv_dialect.has_field(data, start, dialect, quote + b"NA" + quote)
    has_both_na_forms = has_quoted_na and csv_dialect.has_unquoted_na(data, start, dialect)
    is_regular = (
        dialect.delimiter != " "
        and len(layout.positions) == layout.width
        and data_line == layout.start  # DuckDB's skip= is ambiguous for a row of several lines.
        and not _may_have_non_data_rows(data, start, dialect, layout)
    )
    standard, quoted_na_columns = source, None
    # A CSV parser does not tell which fields were quoted, so what depends on that is resolved in a copy.
    if dialect.backslash_escapes or dialect.spaces_around_quotes or has_both_na_forms or (trim and has_quotes):
        names = dict(zip(layout.positions, layout.names, strict=True))
        nullable = {index for index in names if has_both_na_forms and hints.applies_na_convention(names[index])}
        with source.create_temp_file() as copy:
            copy.write(data[:start])
            quoted_na = _write_standard_csv(data, start, dialect, copy, strip_padding=trim, null_na_positions=nullable)
        standard, trim = replace(source, path=Path(copy.name)), False
        if has_both_na_forms:
            quoted_na_columns = {names[position] for position in quoted_na & names.keys()}
        is_regular &= not dialect.backslash_escapes or b"\\" not in data[:start]

    add_details = partial(
        replace,
        delimiter=dialect.delimiter,
        shows_r_quoting=lambda: has_quotes and csv_dialect.shows_r_quoting(source.map_bytes(), start, dialect),
        quoted_na_columns=quoted_na_columns,
    )
    plain = CsvDialect(dialect.delimiter, dialect.quote)

    @cache
    def read_validated() -> RawRelation:
        with closing(_parse_rows(standard, plain, data_line, strict=True)) as rows:
            data_rows = select_data_rows(source, file, layout, rows)
            return add_details(scan_rows(source, layout, sample, data_rows, trim=trim))

    if not is_regular:
        return read_validated()
    scan = scan_csv(standard.path, layout, sample, trim, plain.delimiter, plain.quote, skip=data_line)
    return add_details(scan, read_validated=read_validated)


def _detect_layout(
    source: LocalFile, file: File, hints: SchemaHints, dialect: CsvDialect
) -> tuple[TableLayout, list[Row], int, int]:
    """The layout, the first rows, and the numbers of lines above the header and above the data."""
    skip = file.skip or 0
    with closing(_parse_rows(source, dialect, skip, strict=False)) as rows:
        first_rows: list[NumberedRow] = [(line, []) for line in range(1, skip + 1)]
        first_rows += islice(rows, SAMPLE_ROWS)
        sample = [row for _, row in first_rows]
        with source.open_text() as stream:
            # With commas, an extra field in every row may also be a decimal comma. R quotes its header by default.
            may_have_row_names = dialect.delimiter != "," or stream.read(1) == dialect.quote
        remaining_rows = (row for _, row in rows)
        layout = find_layout(sample, remaining_rows, file, hints, source.name, row_names=may_have_row_names)
    end_lines = [0, *(line for line, _ in first_rows)]
    return layout, sample, end_lines[layout.start - bool(layout.header)], end_lines[layout.start]


def _write_standard_csv(
    data: mmap, start: int, dialect: CsvDialect, output: IO[bytes], *, strip_padding: bool, null_na_positions: Set[int]
) -> set[int]:
    """Copies `data` with doubled quotes and no spaces around quotes, and returns the positions that hold a quoted NA.

    An unquoted NA in the columns at `null_na_positions` becomes an empty field.
    """
    quote, delimiter = dialect.quote.encode(), dialect.delimiter.encode()
    escape = re.compile(rb"\\(\\|%b)" % re.escape(quote))
    field = re.compile(b"%b(%b)" % (dialect.field_pattern, dialect.terminator_pattern))
    quoted_na_positions, position = set(), 0
    while start < len(data) and (match := field.match(data, start)):
        quoted, text, terminator = match.groups()
        if quoted:
            text = quoted
            if dialect.backslash_escapes:
                text = escape.sub(lambda escaped: quote * 2 if escaped[1] == quote else escaped[1], text)
            if text == quote + b"NA" + quote:
                quoted_na_positions.add(position)
        elif text.strip(b" ") == b"NA" and position in null_na_positions:
            text = quote * 2
        elif strip_padding:
            text = text.strip(b" ")
        output.write(text + terminator)
        is_repeated_space = terminator == b" " and not text
        start, position = match.end(), position + (not is_repeated_space) if terminator == delimiter else 0
    output.write(data[start:])  # a malformed remainder, which the CSV parser reports with its line
    return quoted_na_positions


def _may_have_non_data_rows(data: mmap, start: int, dialect: CsvDialect, layout: TableLayout) -> bool:
    """Whether `select_data_rows` could skip more than blank lines. It may be wrong only by returning True."""
    delimiter, quote = dialect.delimiter.encode(), dialect.quote.encode()
    tail = data[max(start, len(data) - TAIL_SIZE) :]
    filler = tail[len(tail.rstrip(b" \t\r\n" + delimiter + quote)) :].splitlines()[1:]
    if sum(layout.width == 1 or delimiter in line for line in filler) > 1:
        return True
    separator = b"[ %b]*%b[ %b]*" % (re.escape(quote), re.escape(delimiter), re.escape(quote))
    names = [re.escape(name.encode().replace(quote, quote * 2)) for name in get_repeatable_header(layout)]
    header = separator.join(names if names[:1] != [b""] else names[1:])
    return bool(header and re.compile(header).search(data, start))


def _parse_rows(source: LocalFile, dialect: CsvDialect, skip: int, *, strict: bool) -> Generator[NumberedRow]:
    """The rows below `skip` lines. Unless `strict`, they only approximate the file, to locate its header."""
    with source.open_text() as stream:
        lines: Iterator[str] = islice(stream, skip, None)
        if dialect.backslash_escapes:
            escape = re.compile(rf"\\(\\|{re.escape(dialect.quote)})")
            lines = (escape.sub(lambda escaped: "\\" if escaped[1] == "\\" else escaped[1] * 2, text) for text in lines)
        reader = dialect.create_reader(lines, skipinitialspace=dialect.delimiter == " " or not strict, strict=strict)
        line = skip
        try:
            for row in reader:
                line = skip + reader.line_num
                yield line, [] if line == 1 and row[:1] in (["sep="], [f"sep={dialect.delimiter}"]) else row
        except csv.Error:
            raise DataError(
                f"Line {line + 1} of {source.name} has a quotation mark that is not closed at the end of "
                "its field. Correct it, or pass quote='' (--quote '') if such marks are part of the text."
            ) from None
