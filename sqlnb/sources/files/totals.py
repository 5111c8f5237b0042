"""Detects a spreadsheet's totals row, which must be neither trained on nor scored."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import duckdb

from sqlnb.errors import DataError, format_values
from sqlnb.sources.files.schema_hints import SchemaHints, get_name_key
from sqlnb.sql.fragments import Sql
from sqlnb.sql.templates import macros

TOTALS_LABEL = re.compile(r"(?i)\s*(grand )?(totals?|sum):?\s*")
TAIL_ROW_COUNT = 2  # The last row may be empty.
MIN_SUMMED_ROWS = 2


def check_no_totals_row(
    connection: duckdb.DuckDBPyConnection,
    table: Sql,
    names: Sequence[str],
    row_counts: Mapping[str, int],
    hints: SchemaHints,
) -> None:
    """Raises if a file ends with a row labelled Total or Sum, in which most numbers are their column's sum."""
    queries, offset = macros("sources/files/totals"), 0
    for source_name, row_count in row_counts.items():
        first_index = max(row_count - TAIL_ROW_COUNT, MIN_SUMMED_ROWS)
        sql = queries.select_rows(table, offset + first_index, max(row_count - first_index, 0))
        for index, row in enumerate(connection.execute(sql).fetchall(), first_index):
            cells = {name: cell for name, cell in zip(names, row, strict=True) if cell}
            label_column = next((name for name, cell in cells.items() if TOTALS_LABEL.fullmatch(cell)), None)
            numbers = [name for name, cell in cells.items() if re.search(r"\d", cell)]
            if not label_column or not numbers or get_name_key(label_column) in hints.verbatim:
                continue
            sql = queries.check_sums(table, offset, index, numbers, label_column, cells[label_column])
            [(same_label_count, *are_sums)] = connection.execute(sql).fetchall()
            sums = list(compress(numbers, are_sums))
            # A label that other rows have too is an ordinary value.
            if len(sums) >= len(numbers) / 2 and not same_label_count:
                raise DataError(
                    f"Data row {index + 1} of {source_name} is a totals row: it has {cells[label_column]!r} in "
                    f"column {label_column!r}, and the sum of the rows above in {format_values(sums, 4)}. "
                    f"Delete the row or, if it is data, list {label_column!r} in text= (--text)."
                )
        offset += row_count
