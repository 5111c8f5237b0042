"""A file's name, and the options that say how to read it."""

# Unlike pathlib, os.path and glob never raise for an invalid name.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH122, PTH207

import glob
import io
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from sqlnb.errors import DataError, OptionError, create_not_found_error

FORMATS = {
    **{name: name for name in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")},
    **{"tab": "tsv", "ndjson": "jsonl", "pq": "parquet", "xlsm": "xlsx", "xls": "xlsx", "ods": "xlsx"},
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd", ".zip": "zipfile"}
METADATA_FILES = ("_SUCCESS", "_metadata", "_common_metadata")


@dataclass(frozen=True)
class File:
    """A path, a glob or "-" for standard input, with reader options. Made by `file`."""

    path: str
    format: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] | None = None
    skip: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise create_not_found_error("format", self.format, FORMATS.values(), "format= (--input-format)")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '\r\n\0"'):
            raise OptionError(f"delimiter= (--delimiter) takes one character or 'tab', not {self.delimiter!r}.")
        if self.quote and (len(self.quote) > 1 or self.quote in f"\r\n\0 ,{self.delimiter or ''}"):
            raise OptionError(f"quote= (--quote) takes a quotation mark, or '' for none, not {self.quote!r}.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"decimal= (--decimal) takes '.' or ',', not {self.decimal!r}.")
        if self.skip is not None and (not isinstance(self.skip, int) or self.skip < 0):
            raise OptionError(f"skip= (--skip) takes a number of rows, not {self.skip!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise OptionError(
                f"encoding= (--encoding) takes a name such as 'cp1252' or 'utf-16', not {self.encoding!r}."
            ) from None

    def __str__(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def paths(self) -> list[Path]:
        """The matching files, sorted by name. Standard input has none."""
        if self.path == "-":
            return []
        if "://" in self.path:
            raise OptionError(f"{self} is a URL, and only local files are read. Download it first.")
        name = os.path.expanduser(self.path)
        path = Path(name)
        if os.path.isdir(name):
            return self._list_parquet_directory(path)
        if os.path.lexists(name):
            return [path]
        matches = map(Path, sorted(glob.glob(name, recursive=True)))
        if files := [match for match in matches if match.is_file() and match.name not in METADATA_FILES]:
            return files
        siblings = sorted(glob.glob("*", root_dir=path.parent))
        raise create_not_found_error("file", path.name, siblings, str(path.parent.absolute()))

    def get_subdirectories(self, member: str) -> tuple[str, ...]:
        """The directories between the one that `path` names and `member`, which is one of `paths()`."""
        root = Path(os.path.expanduser(self.path))
        if os.path.lexists(root):
            return Path(member).parent.parts[len(root.parts) :]
        literal_parts = list(takewhile(lambda part: glob.escape(part) == part, root.parts))
        return Path(member).parent.parts[len(literal_parts) :]

    @property
    def normalized_missing(self) -> list[str]:
        """The `missing` markers in the form in which values are compared with them."""
        return [unicodedata.normalize("NFC", marker).strip().lower() for marker in self.missing]

    def _list_parquet_directory(self, directory: Path) -> list[Path]:
        if os.path.isdir(directory / "_delta_log") or glob.glob("metadata/*.metadata.json", root_dir=directory):
            raise DataError(
                f"{self} is a Delta Lake or Iceberg table, whose Parquet files may hold deleted rows. "
                "Read it with sqlnb.query(...) (--query) and DuckDB's delta_scan or iceberg_scan."
            )
        members = sorted(_iterate_data_files(directory))
        if not members or not all(map(_is_parquet, members)):
            suffix = "parquet" if any(map(_is_parquet, members)) else "csv"
            raise OptionError(
                f"{self} is a directory, which is read only if its data files are all Parquet. "
                f"Name a file in it, or several with a pattern such as {str(directory / f'*.{suffix}')!r}."
            )
        return members


def file(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    header: bool | None = None,
    columns: Iterable[str] | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    missing: Iterable[str] = (),
    text: Iterable[str] = (),
    sheet: str | int | None = None,
) -> File:
    """A source that is a path, a glob, a Parquet directory or "-" for standard input. Omitted options are detected.

    `columns` names the columns of a file with no header, `skip` counts the rows above the table,
    `missing` lists values to read as NULL, and `text` lists columns to keep as text, in which NA is a value.
    """
    return File(
        os.fspath(path),
        format=format.lower() if format else None,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        quote=quote,
        header=header,
        columns=_to_strings(columns or ()) or None,
        skip=skip,
        encoding=encoding,
        decimal=decimal,
        missing=_to_strings(missing),
        text=_to_strings(text),
        sheet=sheet,
    )


def looks_like_file(text: str) -> bool:
    """Whether a source given as a string means a file rather than a table."""
    suffix = os.path.splitext(text)[1].lower()
    if text == "-" or suffix[1:] in FORMATS or suffix in (*COMPRESSIONS, ".txt"):
        return True
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        return os.sep in path or "/" in path or any(map(_is_parquet, _iterate_data_files(Path(path))))
    return os.path.exists(text)


def get_format(path: Path) -> str | None:
    """The format that a name's suffix states, under any compression."""
    uncompressed = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return FORMATS.get(uncompressed.suffix.lower()[1:])


def _iterate_data_files(directory: Path) -> Iterator[Path]:
    """The files of a known format below `directory`, without the hidden and metadata ones of Spark and Arrow."""
    for name in glob.iglob("**", root_dir=directory, recursive=True):  # which skips names that start with a dot
        is_metadata = any(part.startswith("_") and "=" not in part for part in Path(name).parts)
        path = directory / name
        if not is_metadata and os.path.isfile(path) and (get_format(path) or _is_parquet(path)):
            yield path


def _is_parquet(path: Path) -> bool:
    if path.suffix:
        return get_format(path) == "parquet"
    with suppress(OSError), path.open("rb") as stream:  # Hive's part files have no suffix.
        return stream.read(4) == b"PAR1"
    return False


def _to_strings(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))
