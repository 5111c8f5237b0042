"""Spreadsheets, read by calamine."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

lazy import python_calamine as calamine

from sqlnb.errors import DataError, OptionError, create_not_found_error, format_values, warn
from sqlnb.sources.files.layout import SAMPLE_ROWS, Row, find_layout, get_filled_positions
from sqlnb.sources.files.local_file import LocalFile
from sqlnb.sources.files.options import File
from sqlnb.sources.files.raw_relation import RawRelation, scan_rows, select_data_rows
from sqlnb.sources.files.schema_hints import SchemaHints, count_known_names

NATIVE_TYPES = {bool: "BOOLEAN", int: "NUMBER", float: "NUMBER", date: "DATE", datetime: "TIMESTAMP"}
MAX_CELLS = 100_000_000  # as calamine allows between the first and the last cell

Grid = list[list[object]]
CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0


def read_workbook(source: LocalFile, file: File, hints: SchemaHints) -> RawRelation:
    sample_size = (file.skip or 0) + SAMPLE_ROWS
    sheets = _load_sheets(source, file)
    samples = {name: list(map(_format_row, _read_grid(sheet, sample_size))) for name, sheet in sheets.items()}
    sheet_name = _choose_data_sheet(samples, hints.names, source)
    sample, sheet = samples[sheet_name], sheets[sheet_name]
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
        raise DataError(
            f"The sheet {sheet_name!r} of {source.name} extends to row {sheet.end[0] + 1:,} and column "
            f"{sheet.end[1] + 1:,}, which is over the limit of {MAX_CELLS:,} cells. "
            "Delete any cell outside the table, or save it as CSV."
        )
    grid = _read_grid(sheet)
    layout = find_layout(sample, map(_format_row, grid[sample_size:]), file, hints, source.name)
    for (top, left), (bottom, right) in _get_merged_ranges(sheet):
        if top >= layout.start:
            _fill_range(grid, ((top, left), (bottom, right)), layout.positions)

    numbered_rows = enumerate(map(_format_row, grid[layout.start :]), layout.start + 1)
    rows = list(select_data_rows(source, file, layout, numbered_rows))
    # A sheet stores a spacer row and a row of nulls alike. In a table of several columns, the first is more common.
    empty_lines = [line for line, row in rows if not any(map(str.strip, row))]
    if empty_lines and layout.width > 1 and file.skip is None:
        rows = [(line, row) for line, row in rows if any(map(str.strip, row))]
        warn(
            f"{source.name} has {len(empty_lines):,} empty row(s), first row {empty_lines[0]}, which were skipped. "
            f"If they are data, pass skip={layout.start - bool(layout.header)} (--skip)."
        )
    native_types = {
        name: {NATIVE_TYPES.get(type(grid[line - 1][position]), "VARCHAR") for line, row in rows if row[position]}
        for name, position in zip(layout.names, layout.positions, strict=True)
    }
    return replace(scan_rows(source, layout, sample, rows), native_types=native_types)


def _load_sheets(source: LocalFile, file: File) -> dict[str, calamine.CalamineSheet]:
    """The sheet that `file` names, or else every visible sheet."""
    try:
        with source.path.open("rb") as stream, calamine.CalamineWorkbook.from_filelike(stream) as workbook:
            names = [
                sheet.name for sheet in workbook.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
            if file.sheet is not None:
                names = [_find_sheet(str(file.sheet), workbook.sheet_names, source)]
            return {name: workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    except calamine.CalamineError as error:
        raise DataError(
            f"{source.name} is not a workbook that can be read ({error}). Save it again, without a password, "
            "or name its real format with format= (--input-format)."
        ) from None


def _read_grid(sheet: calamine.CalamineSheet, row_count: int | None = None) -> Grid:
    """The first `row_count` rows, or all."""
    grid = [list[object](row) for row in sheet.to_python(skip_empty_area=False, nrows=row_count, empty_as_none=True)]
    # Fill only downwards: a title that is merged across the table must not resemble its header.
    for (top, left), (bottom, _) in _get_merged_ranges(sheet):
        _fill_range(grid, ((top, left), (bottom, left)))
    return grid


def _get_merged_ranges(sheet: calamine.CalamineSheet) -> list[CellRange]:
    with suppress(calamine.MergedCellsNotSupported):  # ODS
        return sheet.merged_cell_ranges
    return []


def _fill_range(grid: Grid, cell_range: CellRange, columns: Sequence[int] | None = None) -> None:
    """Copies the first cell of `cell_range` to its other cells, within `grid` and `columns`."""
    (top, left), (bottom, right) = cell_range
    for row in grid[top : bottom + 1]:
        for column in range(left, min(right + 1, len(row))):
            if columns is None or column in columns:
                row[column] = grid[top][left]


def _find_sheet(name_or_number: str, names: list[str], source: LocalFile) -> str:
    choices = {str(number): name for number, name in enumerate(names, 1)} | {n.lower(): n for n in names}
    if name_or_number.lower() not in choices:
        raise create_not_found_error("sheet", name_or_number, names, source.name)
    return choices[name_or_number.lower()]


def _choose_data_sheet(samples: Mapping[str, Sequence[Row]], known_names: Set[str], source: LocalFile) -> str:
    """The sheet with the most known names, or else the only one that holds a table."""

    def score_sheet(rows: Sequence[Row]) -> tuple[int, bool, bool]:
        is_table = sum(len(get_filled_positions(row)) > 1 for row in rows) > 1
        return max((count_known_names(row, known_names) for row in rows), default=0), is_table, bool(rows)

    scores = {name: score_sheet(rows) for name, rows in samples.items()}
    best = [name for name in scores if scores[name] == max(scores.values())]
    if len(best) != 1:
        raise OptionError(f"{source.name} has the sheets {format_values(best)}. Choose one with sheet= (--sheet).")
    return best[0]


def _format_row(row: Sequence[object]) -> list[str]:
    return list(map(_format_cell, row))


def _format_cell(cell: object) -> str:
    """A cell as a CSV file would hold it. Spreadsheets store whole numbers as floats."""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    return "" if cell is None else str(cell)
