"""Turns a path or a stream into an uncompressed file, which the readers scan several times and map into memory."""

import glob
import importlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from sqlnb.errors import DataError, OptionError
from sqlnb.sources.files.options import COMPRESSIONS, FORMATS, File, get_format

FORMAT_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
COMPRESSION_SIGNATURES = {b"\x1f\x8b": ".gz", b"BZh": ".bz2", b"\xfd7zXZ": ".xz", b"\x28\xb5\x2f\xfd": ".zst"}


@dataclass(frozen=True)
class LocalFile:
    name: str  # for error messages
    path: Path
    format: str
    encoding: str
    temp_directory: Path  # exists until the file is loaded

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        try:
            with self.path.open(encoding=self.encoding, newline="") as stream:
                if stream.read(1) != "\ufeff":
                    stream.seek(0)
                yield stream
        except UnicodeError:
            raise DataError(
                f"{self.name} is not {self.encoding} text. Name its encoding with encoding= (--encoding): "
                "'cp1252' for a file saved by Excel or Windows in Western Europe or the Americas."
            ) from None

    def map_bytes(self) -> mmap:
        """The map is released with its last reference: close() raises while a regex scanner holds the buffer."""
        with self.path.open("rb") as stream:
            return mmap(stream.fileno(), 0, access=ACCESS_READ)

    def create_temp_file(self, mode: str = "wb", **options: Any) -> IO[Any]:
        return NamedTemporaryFile(mode, dir=self.temp_directory, delete=False, **options)

    def to_utf8(self, *, force_copy: bool = False) -> LocalFile:
        """This file if it is UTF-8, or else a transcoded copy without a byte-order mark."""
        if self.encoding in ("utf-8", "utf-8-sig") and not force_copy:
            return self
        with self.open_text() as stream, self.create_temp_file("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(stream, copy)
            if not copy.tell():
                raise DataError(f"{self.name} is empty. Save or export it again.")
        return replace(self, path=Path(copy.name), encoding="utf-8")


def create_local_file(file: File, path: Path | None, temp_directory: Path) -> LocalFile:
    """One of a source's files, or standard input if `path` is None."""
    name = str(path or file)
    if path is None and (sys.stdin is None or sys.stdin.isatty()):
        raise OptionError("Nothing is piped to standard input. Pipe a file in, or name one instead of '-'.")
    local_path = path or _spool(sys.stdin.buffer, temp_directory)
    if not local_path.is_file():
        with local_path.open("rb") as pipe:
            local_path = _spool(pipe, temp_directory)
    is_zip = path is not None and path.suffix.lower() == ".zip"
    if compression := ".zip" if is_zip else _match_signature(_read_start(local_path), COMPRESSION_SIGNATURES):
        local_path = _decompress(local_path, compression, name, temp_directory)
    start = _read_start(local_path)
    if not start:
        raise DataError(f"{name} is empty. Save or export it again.")
    encoding = file.encoding or json.detect_encoding(start)  # UTF-8, unless marked as UTF-16 or UTF-32
    starts_like_json = "".join(start.decode(encoding, "ignore").split()).startswith(('{"', "[{"))
    declared_format = (
        FORMATS.get(file.format or "") or _match_signature(start, FORMAT_SIGNATURES) or get_format(Path(name))
    )
    return LocalFile(
        name, local_path, declared_format or ("json" if starts_like_json else "csv"), encoding, temp_directory
    )


def import_codec(suffix: str) -> Any:
    """The standard library module for the compression that `suffix` names."""
    return importlib.import_module(COMPRESSIONS[suffix])


def get_duckdb_path(path: Path) -> str:
    """The absolute path as DuckDB spells it: in UTF-8, in any locale."""
    return os.fsencode(path.absolute()).decode(errors="replace")


def get_duckdb_glob(path: Path) -> str:
    """A glob that matches only `path`, since DuckDB expands every file name."""
    return glob.escape(get_duckdb_path(path))


def _decompress(path: Path, suffix: str, name: str, temp_directory: Path) -> Path:
    module = import_codec(suffix)
    try:
        if suffix != ".zip":
            with module.open(path) as stream:
                return _spool(stream, temp_directory)
        with module.ZipFile(path) as archive:
            members = [
                member for member in archive.namelist() if not member.endswith("/") and "__MACOSX/" not in member
            ]
            if len(members) != 1:
                raise ValueError(f"it holds {len(members)} files, not one")
            with archive.open(members[0]) as stream:
                return _spool(stream, temp_directory)
    except Exception as error:  # Each codec has errors of its own.
        raise DataError(f"{name} cannot be unpacked: {error}. Decompress it first, or get a new copy.") from None


def _spool(stream: IO[bytes], temp_directory: Path) -> Path:
    with NamedTemporaryFile(dir=temp_directory, delete=False) as copy:
        shutil.copyfileobj(stream, copy)
    return Path(copy.name)


def _read_start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(256)


def _match_signature(start: bytes, signatures: dict[bytes, str]) -> str | None:
    return next((value for signature, value in signatures.items() if start.startswith(signature)), None)
