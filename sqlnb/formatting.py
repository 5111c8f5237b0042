"""Tables as text and as HTML. Values are escaped, never interpreted."""

import html
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, repeat

lazy from rich.cells import cell_len

MAX_CELL_LENGTH = 60


def format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"
    text = escape_controls(str(value))
    return text if len(text) <= MAX_CELL_LENGTH else text[: MAX_CELL_LENGTH - 3] + "..."


def escape_controls(text: str) -> str:
    """Control characters could move a terminal's cursor, so they are escaped."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    note: str = ""

    def fit_to_width(self, width: int) -> Table:
        """Without the columns that do not fit. The first stays, and then the last, where predictions are."""
        widths = [max(map(len, cells)) + 2 for cells, _ in self._format_columns()]
        kept = list(range(len(widths)))
        while len(kept) > 2 and sum(widths[index] for index in kept) > width + 2:
            del kept[1]
        if len(kept) == len(widths):
            return self
        columns, *rows = ([row[index] for index in kept] for row in (self.columns, *self.rows))
        note = f"{len(widths) - len(kept)} more columns do not fit. {self.note}".strip()
        return Table(list(map(str, columns)), rows, self.title, note)

    def __str__(self) -> str:
        # rich.table takes 20 times as long per row, and its import would slow every command.
        columns = []
        for cells, alignment in self._format_columns():
            width = max(map(cell_len, cells))
            pad = str.rjust if alignment == "right" else str.ljust
            cells.insert(1, "-" * width)
            columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join(filter(None, [escape_controls(self.title), *lines, escape_controls(self.note)]))

    def html(self) -> str:
        columns = []
        for cells, alignment in self._format_columns():
            tagged = zip(chain(["th"], repeat("td")), map(html.escape, cells), strict=False)
            columns.append([f'<{tag} style="text-align:{alignment}">{text}</{tag}>' for tag, text in tagged])
        head, *body = [f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True)] or [""]
        title = f"<p><strong>{html.escape(self.title)}</strong></p>" if self.title else ""
        note = f"<p>{html.escape(self.note)}</p>" if self.note else ""
        table = f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        # The class keeps a notebook from typesetting text between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}{table}{note}</div>'

    def _format_columns(self) -> Iterator[tuple[list[str], str]]:
        """Each column's cells, the header first, and its alignment. Among fractions, 0 and 1 get decimals too."""
        for name, *values in zip(self.columns, *self.rows, strict=True):
            types = {type(value) for value in values if value is not None}
            is_numeric = types and bool not in types and all(issubclass(t, int | float | Decimal) for t in types)
            has_fractions = any(isinstance(value, float) and value % 1 > 0 for value in values)
            cells = [
                f"{value:.4f}" if has_fractions and isinstance(value, float) and value in (0, 1) else format_cell(value)
                for value in values
            ]
            yield [format_cell(name), *cells], "right" if is_numeric else "left"


class TableReprMixin:
    """Implements `repr` and a notebook's HTML from `tables`."""

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.tables()))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables())
