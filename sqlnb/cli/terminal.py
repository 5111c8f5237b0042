"""Data to standard output or a file; messages and progress to standard error."""

import functools
import json
import logging
import shutil
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click
lazy from rich import console, progress

from sqlnb.analysis.comparison import Comparison
from sqlnb.analysis.inspection import Inspection
from sqlnb.analysis.metrics import Evaluation
from sqlnb.cli.options import VERBOSE
from sqlnb.engines.engine import Engine, log
from sqlnb.errors import DataWarning
from sqlnb.formatting import Table, escape_controls
from sqlnb.result import Result
from sqlnb.sources import files

TERMINAL_ROW_COUNT = 40
PROGRESS_DELAY_SECONDS = 1.0


class ProgressHandler(logging.Handler):
    """A progress bar that appears after `PROGRESS_DELAY_SECONDS`. It gets the engine from the statement log."""

    def __init__(self) -> None:
        super().__init__()
        self._engine: Engine | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def emit(self, record: logging.LogRecord) -> None:
        engine = getattr(record, "engine", None)
        if engine and engine is not self._engine:
            self._engine = engine
            engine.track_progress()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join()

    def _draw(self) -> None:
        if self._done.wait(PROGRESS_DELAY_SECONDS):
            return
        columns = progress.TextColumn("Working"), progress.BarColumn(), progress.TaskProgressColumn()
        options: dict[str, Any] = {"transient": True, "redirect_stdout": False, "console": console.Console(stderr=True)}
        with progress.Progress(*columns, progress.TimeElapsedColumn(), **options) as bar:
            task = bar.add_task("", total=None)
            while not self._done.wait(0.1):
                fraction = self._engine.get_progress() if self._engine else None
                bar.tasks[task].total = None if fraction is None else 1.001  # never "finished": more may follow
                bar.update(task, completed=fraction or 0)


def command(*groups: Iterable[click.Option], name: str | None = None) -> Callable[[Callable[..., None]], click.Command]:
    """A command with these options, --verbose, a progress bar, and warnings as plain lines."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def run(verbose: bool | None, **arguments: Any) -> None:
            with _report_activity(verbose=bool(verbose)):
                function(**arguments)

        click_command = click.command(name)(run)
        click_command.params.extend(chain(*groups, VERBOSE))
        return click_command

    return decorate


@contextmanager
def _report_activity(*, verbose: bool) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: print_message(f"Warning: {escape_controls(str(message))}")
        if verbose or sys.stderr.isatty():
            handler = logging.StreamHandler() if verbose else ProgressHandler()
            log.setLevel(logging.DEBUG)
            log.addHandler(handler)
            stack.callback(log.removeHandler, handler)
            if isinstance(handler, ProgressHandler):
                handler.start()
                stack.callback(handler.stop)
        yield


def _clear_progress() -> None:
    for handler in log.handlers:
        if isinstance(handler, ProgressHandler):
            handler.stop()


def print_message(message: str) -> None:
    print(message, file=sys.stderr)  # The bar redirects sys.stderr, and draws itself again below.


def print_tables(tables: Iterable[Table], *, to_stderr: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if stream.isatty():
        tables = [table.fit_to_width(shutil.get_terminal_size().columns) for table in tables]
    text = "\n\n".join(map(str, tables))
    if not to_stderr:
        _clear_progress()
    print(text, file=stream)


def print_summary(summary: Comparison | Evaluation | Inspection, format: str | None) -> None:
    if format == "json":
        write_text(json.dumps(summary.to_dict(), ensure_ascii=False, default=str), None)
    else:
        print_tables(summary.tables())


def write_text(text: str, output: Path | None, inputs: Iterable[Path] = ()) -> None:
    _clear_progress()
    with files.open_output(output, inputs) as sink:
        sink.write(f"{text}\n".encode())


def write_rows(result: Result, inputs: Iterable[Path], output: Path | None = None, format: str | None = None) -> None:
    on_terminal = output is None and sys.stdout.isatty()
    if format is None and on_terminal:
        table = result.preview(TERMINAL_ROW_COUNT)
        print_tables([table])
        if table.note:
            print_message("For all the rows, write a file with -o, or pipe the output.")
    elif format == "table":
        write_text(str(result.preview(2**62)), output, inputs)
    elif format == "parquet" and on_terminal:
        raise click.UsageError("Parquet is not text. Write it to a file with -o.")
    else:
        if on_terminal:
            _clear_progress()
        with result.relation() as rows:
            files.write_relation(rows, output, format, inputs=inputs)
