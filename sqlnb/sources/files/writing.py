"""Writes results to a file, atomically, or to standard output. Text is escaped against spreadsheet formulas."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import duckdb

from sqlnb.engines.conversion import cast_wide_integers
from sqlnb.errors import EngineError, OptionError
from sqlnb.sources.files.local_file import import_codec
from sqlnb.sources.files.options import COMPRESSIONS, get_format
from sqlnb.sql.templates import macros

OUTPUT_FORMATS = ("csv", "tsv", "json", "jsonl", "parquet")
FORMULA = r"\s*[-=+@]"
NOT_FORMULA = r"\s*([-=+@]+|[-+][$€£]?[0-9.,]+([eE][-+]?[0-9]+)?%?)\s*"  # bare signs, and signed numbers
CHUNK_SIZE = 1 << 20


def write_relation(
    relation: duckdb.DuckDBPyRelation, path: Path | None, format: str | None, *, inputs: Iterable[Path] = ()
) -> None:
    """Writes to `path`, or to standard output if it is None, but never over one of `inputs`."""
    format = format or (path and get_format(path)) or "csv"
    suffix = path.suffix.lower() if path else ""
    if format not in OUTPUT_FORMATS or suffix == ".zip":
        raise OptionError(f"Cannot write {path or format}. Choose one of the formats {', '.join(OUTPUT_FORMATS)}.")
    with (
        open_output(path, inputs) as raw,
        import_codec(suffix).open(raw, "wb") if suffix in COMPRESSIONS else nullcontext(raw) as sink,
    ):
        _stream_relation(relation, format, sink)


@contextmanager
def open_output(path: Path | None, inputs: Iterable[Path] = ()) -> Iterator[IO[bytes]]:
    """A stream to `path`, which appears only once the stream is complete, or to standard output."""
    try:
        if path and path.is_file() and any(other.exists() and path.samefile(other) for other in inputs):
            raise OptionError(f"{path} is also an input, and would be overwritten. Choose another name.")
        with _open_atomically(path) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EngineError(
            f"Cannot write {path or 'to standard output'}: {error.strerror}. "
            "Choose a file in a directory that exists, is writable and has free space."
        ) from None


@contextmanager
def _open_atomically(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None or path == Path("/dev/stdout"):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif (path.exists() and not path.is_file()) or str(path).startswith(("/dev/fd/", "/dev/std", "/proc/")):
        with path.open("ab") as device:
            yield device
    else:
        target = Path(os.path.realpath(path))  # A link stays a link.
        partial_path = target.with_name(f".sqlnb-{os.urandom(6).hex()}.partial")
        try:
            # The file is private until it has the mode of the one that it replaces.
            mode = 0o600 if target.exists() else 0o666
            with open(partial_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
                if target.exists():
                    target.open("ab").close()  # A rename would ignore that the file is read-only.
                    shutil.copymode(target, partial_path)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial_path.replace(target)
        finally:
            partial_path.unlink(missing_ok=True)


def _stream_relation(relation: duckdb.DuckDBPyRelation, format: str, sink: IO[bytes]) -> None:
    """DuckDB writes only to a path, and can neither append to it nor use bzip2 or xz, so it writes to a pipe."""
    if not Path("/dev/fd").is_dir():
        with TemporaryDirectory(prefix="sqlnb-") as temp_directory:
            _export_relation(relation, format, f"{temp_directory}/output")
            return _copy_output(Path(temp_directory, "output").open("rb"), format, sink)
    read_end, write_end = os.pipe()
    with ThreadPoolExecutor(1) as pool:
        copy_task = pool.submit(_copy_output, os.fdopen(read_end, "rb"), format, sink)
        try:
            with os.fdopen(write_end, "wb"):
                _export_relation(relation, format, f"/dev/fd/{write_end}")
        except duckdb.IOException:
            copy_task.result()  # If the sink failed, that is the cause.
            raise
        copy_task.result()


def _export_relation(relation: duckdb.DuckDBPyRelation, format: str, name: str) -> None:
    if format == "parquet":
        cast_wide_integers(relation).write_parquet(name, use_tmp_file=False)
        return
    queries, is_json = macros("sources/files/output"), format in ("json", "jsonl")
    names = relation.columns if is_json else map(_escape_formula, relation.columns)
    columns = zip(names, (type.id for type in relation.types), strict=True)
    projection = queries.to_json(columns) if is_json else queries.escape_formulas(columns, FORMULA, NOT_FORMULA)
    separator = {"csv": ",", "tsv": "\t"}.get(format, "\x1f")
    relation.project(str(projection)).write_csv(
        name, sep=separator, header=not is_json, quotechar="" if is_json else '"', use_tmp_file=False
    )


def _copy_output(source: IO[bytes], format: str, sink: IO[bytes]) -> None:
    with source:
        if format != "json":
            return shutil.copyfileobj(source, sink, CHUNK_SIZE)
        sink.write(b"[")
        separator = b"\n"
        while records := source.readlines(CHUNK_SIZE):
            sink.write(separator + b",\n".join(record.rstrip() for record in records))
            separator = b",\n"
        sink.write(b"\n]\n")


def _escape_formula(name: str) -> str:
    return f"'{name}" if re.match(FORMULA, name) and not re.fullmatch(NOT_FORMULA, name) else name
