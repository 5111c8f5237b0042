"""One self-contained HTML page about a model, drawn from aggregates that the database computes."""

from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlnb.errors import OptionError
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.sources import files
from sqlnb.sources.binding import get_schema_hints
from sqlnb.sources.dependencies import find_input_files
from sqlnb.sources.source import open_source
from sqlnb.spec.decisions import DecisionOptions
lazy from sqlnb.report.page import render_page


def write_report(
    snapshot: ModelSnapshot, name: str, path: Path, source: Any, drift: Any, decision: DecisionOptions
) -> None:
    if find_spec("matplotlib") is None:
        raise OptionError("The report is drawn with matplotlib: pip install '.[report]' in the checkout.")
    engine, hints = snapshot.engine, get_schema_hints(snapshot.spec)
    snapshot.spec.rules.resolve(snapshot.classes, decision)  # Invalid rules raise before any row is read.
    with files.open_output(path, find_input_files(engine, source, drift)) as sink, ExitStack() as temp_tables:
        # Opened just once, because standard input cannot be read again.
        rows = None if source is None else open_source(engine, source, temp_tables, hints)
        new_rows = (
            rows if drift is source else None if drift is None else open_source(engine, drift, temp_tables, hints)
        )
        sink.write(render_page(snapshot, name, rows, new_rows, snapshot.spec.rules.merge(decision)).encode())
