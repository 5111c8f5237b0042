"""Detects the delimiter, quoting and padding of a delimited file.

Quoting and padding are decided from all rows, so that row order is irrelevant. DuckDB's sniffer reads a sample.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from itertools import islice
from mmap import mmap
from typing import Any

from sqlnb.sources.files.layout import HEADER_SEARCH_ROWS, SAMPLE_ROWS
from sqlnb.sources.files.local_file import LocalFile
from sqlnb.sources.files.options import File
from sqlnb.sources.files.schema_hints import count_known_names

DELIMITERS = "\t;|,"  # A tie goes to the earlier, as commas are also found in text and numbers.
NO_DELIMITER = "\x1f"

DelimiterScore = tuple[int, float]  # the number of known names in one row, and the share of rows of equal width

# Fields that R leaves unquoted: numbers, dates, logicals and NA.
R_UNQUOTED_VALUE = rb"[-+]?\d[-+\d.,:eETZ ]*?|NA|NaN|TRUE|FALSE|-?Inf|"


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    quote: str  # empty for no quoting
    backslash_escapes: bool = False  # a quote in a quoted field is \" and not ""
    spaces_around_quotes: bool = False

    def create_reader(self, lines: Iterable[str], **options: Any) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, quotechar=self.quote or None, quoting=quoting, **options)

    def matches(self, data: mmap, start: int, *, bare_quotes: bool = False, multiline: bool = True) -> bool:
        """Whether `data` parses from `start`. `bare_quotes` allows a quote within an unquoted field."""
        unquoted = self.unquoted_pattern if bare_quotes else _repeat_except(self.delimiter, self.quote, "\r", "\n")
        quoted = self.get_quoted_pattern(multiline=multiline)
        return self.matches_fields(data, start, self.space_pattern + quoted + self.space_pattern + b"|" + unquoted)

    def matches_fields(self, data: mmap, start: int, field_pattern: bytes) -> bool:
        return bool(re.compile(rb"(?:(?:%b)%b)*+\Z" % (field_pattern, self.terminator_pattern)).match(data, start))

    def get_quoted_pattern(self, *, multiline: bool = True) -> bytes:
        if not self.quote:
            return b"(?!)"
        quote, excluded = _escape(self.quote), [self.quote, *(() if multiline else ("\r", "\n", self.delimiter))]
        if self.backslash_escapes:
            text, escape = _repeat_except("\\", *excluded), rb"\\(?s:.)"
        else:
            text, escape = _repeat_except(*excluded), quote + quote
        return b"%b%b(?:%b%b)*+%b" % (quote, text, escape, text, quote)

    @property
    def unquoted_pattern(self) -> bytes:
        no_opening_quote = b"(?!%b%b)" % (self.space_pattern, _escape(self.quote)) if self.quote else b""
        return no_opening_quote + _repeat_except(self.delimiter, "\r", "\n")

    @property
    def space_pattern(self) -> bytes:
        return b" *+" if self.spaces_around_quotes and self.delimiter != " " else b""

    @property
    def field_pattern(self) -> bytes:
        """One field; group 1 is its quoted form without the spaces around it, and group 2 its unquoted form."""
        space = self.space_pattern
        return b"(?:%b(%b)%b|(%b))" % (space, self.get_quoted_pattern(), space, self.unquoted_pattern)

    @property
    def terminator_pattern(self) -> bytes:
        return rb"(?:%b|[\r\n]|\Z)" % _escape(self.delimiter)


def detect_dialect(source: LocalFile, file: File, known_names: Set[str]) -> CsvDialect:
    with source.open_text() as stream:
        declared = re.fullmatch(r'"?sep=(.)"?\s*', stream.readline())  # Excel's way to state the delimiter
    delimiter = file.delimiter or (declared[1] if declared else _detect_delimiter(source, file, known_names))
    quote = '"' if file.quote is None else file.quote
    may_be_unquoted = file.quote is None and delimiter in ("\t", NO_DELIMITER)
    data = source.map_bytes()
    start = find_line_start(data, file.skip or 0)
    dialect = _detect_quoting(data, start, delimiter, quote, may_be_unquoted=may_be_unquoted)
    # For a malformed file, the copy ends at the faulty field, and the strict parser then reports its line.
    return dialect or CsvDialect(delimiter, quote, spaces_around_quotes=True)


def _detect_delimiter(source: LocalFile, file: File, known_names: Set[str]) -> str:
    """The delimiter that shows the most known names, and then splits the most lines evenly."""

    def score_delimiters(line_count: int | None) -> dict[str, DelimiterScore]:
        scores = {}
        for delimiter in DELIMITERS:
            with source.open_text() as stream:
                lines = islice(islice(stream, file.skip, None), line_count)
                scores[delimiter] = _score_delimiter(lines, delimiter, file, known_names)
        return scores

    with source.open_text() as stream:
        first_line = list(islice(islice(stream, file.skip, None), 1))
    is_one_column = len(file.columns or ()) == 1 or count_known_names(first_line, known_names) > 0
    scores = score_delimiters(SAMPLE_ROWS)
    max_name_count = max(name_count for name_count, _ in scores.values())
    if is_one_column and not max_name_count:
        return NO_DELIMITER
    # The first lines decide only if one delimiter alone shows the header, or splits every one of them evenly.
    decisive = [
        delimiter
        for delimiter, (name_count, evenness) in scores.items()
        if name_count == max_name_count and (name_count or evenness > 1)
    ]
    if len(decisive) == 1:
        return decisive[0]
    scores = score_delimiters(None)
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best]) else NO_DELIMITER


def _score_delimiter(lines: Iterable[str], delimiter: str, file: File, known_names: Set[str]) -> DelimiterScore:
    quote = '"' if file.quote is None else file.quote
    if delimiter == "\t" and file.quote is None:
        # Tab-separated text may have unbalanced quotes, which must not join its lines.
        lines = (line.replace(quote, "") if "\t" in line and line.count(quote) % 2 else line for line in lines)
    reader = CsvDialect(delimiter, quote).create_reader(lines, skipinitialspace=True)
    widths: Counter[int] = Counter()
    row_count = title_count = name_count = first_width = 0
    for row in (row for row in reader if any(map(str.strip, row))):
        row_count += 1
        first_width = first_width or len(row)
        if len(row) > 1:
            widths[len(row)] += 1
            if row_count - title_count <= HEADER_SEARCH_ROWS:
                name_count = max(name_count, count_known_names(row, known_names))
        elif not widths:
            title_count += 1
    if not widths:
        return 0, 0
    count = max(widths.values())
    is_even = (count > 1 or not title_count) and widths.total() > 0.8 * (row_count - title_count)
    if not (name_count or is_even or widths.total() > row_count / 2):
        return 0, 0
    return name_count, (count + (widths[first_width] == count)) / row_count


def _detect_quoting(data: mmap, start: int, delimiter: str, quote: str, *, may_be_unquoted: bool) -> CsvDialect | None:
    """The first dialect under which `data` parses, or None. A malformed file may also pass, and fail when read.

    `may_be_unquoted` is for tab-separated text, which is often written with no quoting at all.
    """
    standard, quote_bytes = CsvDialect(delimiter, quote), quote.encode()
    if not quote or data.find(quote_bytes, start) < 0:
        return standard
    has_spaces = _contains(data, start, b" ") and (
        _contains(data, start, b" ", quote_bytes) or _contains(data, start, quote_bytes, b" ")
    )
    has_backslashes = _contains(data, start, b"\\", quote_bytes)
    if not (has_spaces or has_backslashes or may_be_unquoted):
        return standard
    # Doubled quotes come first, so that the backslash of "C:\" stays data.
    candidates = [
        replace(standard, backslash_escapes=backslash_escapes, spaces_around_quotes=spaces)
        for backslash_escapes in sorted({False, has_backslashes})
        for spaces in sorted({False, has_spaces})
    ]
    unquoted = CsvDialect(delimiter, "")
    if may_be_unquoted:
        if dialect := next(
            (candidate for candidate in candidates if candidate.matches(data, start, multiline=False)), None
        ):
            return dialect
        if _has_one_row_per_line(data, start, delimiter):
            return unquoted
    for bare_quotes in (False, True):
        for dialect in candidates:
            # Under bare_quotes, a space before an opening quote would otherwise make the quote part of the text.
            is_applicable = not bare_quotes or dialect.spaces_around_quotes == has_spaces
            if is_applicable and dialect.matches(data, start, bare_quotes=bare_quotes):
                return dialect
    return unquoted if may_be_unquoted else None


def is_padded(data: mmap, header_start: int, data_start: int, dialect: CsvDialect) -> bool:
    """Whether spaces are layout: one follows every delimiter, or they align the delimiters of all lines."""
    if dialect.delimiter == " ":
        return False
    delimiter, field = _escape(dialect.delimiter), dialect.field_pattern
    spaced_rows = rb"(?:%b(?:%b(?= |%b)%b)*+(?:[\r\n]|\Z))*+\Z" % (field, delimiter, dialect.terminator_pattern, field)
    separator = dialect.delimiter.encode()
    # The search is faster than the match, but also finds the delimiters within quoted fields.
    has_unspaced = re.compile(rb"%b(?! |%b)" % (delimiter, dialect.terminator_pattern)).search(data, data_start)
    if not has_unspaced or re.compile(spaced_rows).match(data, data_start):
        return _contains(data, data_start, separator + b" ")
    return _is_aligned(data, header_start, dialect.delimiter)


def has_field(data: mmap, start: int, dialect: CsvDialect, field: bytes) -> bool:
    """Whether `field` occurs between delimiters or line ends. It may also lie within a quoted field."""
    if data.find(field[:1], start) < 0:
        return False
    text, delimiter = re.escape(field), _escape(dialect.delimiter)
    preceded = b"|".join(b"(?<=%b%b)" % (before, text) for before in (rb"[\r\n]", delimiter, delimiter + b" "))
    return bool(re.compile(b"%b(?:%b) *+%b" % (text, preceded, dialect.terminator_pattern)).search(data, start))


def has_unquoted_na(data: mmap, start: int, dialect: CsvDialect) -> bool:
    other_field = b"(?! *NA *%b)%b" % (dialect.terminator_pattern, dialect.field_pattern)
    return has_field(data, start, dialect, b"NA") and not dialect.matches_fields(data, start, other_field)


def shows_r_quoting(data: mmap, start: int, dialect: CsvDialect) -> bool:
    """Whether `data` has an unquoted NA, and every unquoted field is a value that R writes without quotes."""
    field = b"%b(?:%b|%b)" % (dialect.space_pattern, dialect.get_quoted_pattern(), R_UNQUOTED_VALUE)
    return has_unquoted_na(data, start, dialect) and dialect.matches_fields(data, start, field)


def find_line_start(data: mmap, line_count: int) -> int:
    """The offset after the byte-order mark and `line_count` lines."""
    match = re.match(rb"(?:\xef\xbb\xbf)?(?:[^\r\n]*+(?:\r\n?|\n|\Z)){%d}+" % line_count, data)
    return match.end() if match else len(data)


def _is_aligned(data: mmap, start: int, delimiter: str) -> bool:
    widths, has_padding = None, False
    for match in re.compile(rb"[^\r\n]+").finditer(data, start):
        if not (line := match[0].decode(errors="replace")).strip():
            continue
        fields = line.split(delimiter)[:-1]
        if widths not in (None, widths := list(map(len, fields))) or not fields:
            return False
        has_padding = has_padding or any(field != field.strip(" ") for field in fields)
    return has_padding


def _has_one_row_per_line(data: mmap, start: int, delimiter: str) -> bool:
    lines = (match[0] for match in re.compile(rb"[^\r\n]+").finditer(data, start))
    counts = {line.count(delimiter.encode()) for line in lines if line.strip()}
    return len(counts) == 1 and counts != {0}


def _contains(data: mmap, start: int, first: bytes, rest: bytes = b"") -> bool:
    """Searches for `first` alone beforehand, since the search for a single byte is many times faster."""
    offset = data.find(first, start)
    return offset >= 0 and data.find(first + rest, offset) >= 0


def _escape(text: str) -> bytes:
    return re.escape(text.encode())


def _repeat_except(*characters: str) -> bytes:
    """A pattern for a run of UTF-8 text without any of `characters`."""
    escaped = [_escape(character) for character in characters]
    if all(map(str.isascii, characters)):
        return b"[^%b]*+" % b"".join(escaped)
    return b"(?:(?!%b)(?s:.))*+" % b"|".join(escaped)
