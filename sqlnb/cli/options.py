"""The options that commands share, and the parsers that convert their text to the API's arguments."""

import csv
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from sqlnb.errors import Error
from sqlnb.kinds import KINDS, Kind, as_kind
from sqlnb.sources import files
from sqlnb.sources.source import query
from sqlnb.sql.dialects import DIALECTS

Options = dict[str, Any]
DEFAULT_DB = "sqlnb.duckdb"


def pop_values(arguments: Options, *groups: Iterable[click.Option]) -> Options:
    """Removes `groups` from `arguments`, and returns those that were set. The API has the defaults."""
    values = {str(option.name): arguments.pop(str(option.name)) for group in groups for option in group}
    if values.pop("tune_sql", None):
        values["tune"] = "sql"
    return {name: value for name, value in values.items() if value is not None}


def create_option(
    declaration: str, help: str, parse: Callable[[Any], Any] | None = None, **settings: Any
) -> click.Option:
    def convert(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        if value is None or value == ():
            return None
        try:
            return parse(value) if parse else value
        except (Error, ValueError) as error:
            raise click.BadParameter(str(error)) from error

    return click.Option(declaration.split(), help=help, callback=convert, **settings)


def create_flag(declaration: str, help: str) -> click.Option:
    return create_option(declaration, help, is_flag=True, default=None)


def create_list_option(declaration: str, help: str, metavar: str = "COLUMNS") -> click.Option:
    return create_option(declaration, help, _parse_list, multiple=True, metavar=metavar)


def create_mapping_option(declaration: str, help: str, metavar: str) -> click.Option:
    return create_option(declaration, help, partial(_parse_pairs, split=False), multiple=True, metavar=metavar)


def _parse_list(texts: tuple[str, ...]) -> list[str]:
    """Repeated or separated by commas; an item with a comma in it takes double quotes."""
    return [item for row in csv.reader(texts, skipinitialspace=True) for item in row]


def _parse_pairs(texts: tuple[str, ...], convert: Callable[[str], Any] = str, *, split: bool = True) -> dict[str, Any]:
    pairs = [text.rpartition("=") for text in (_parse_list(texts) if split else texts)]
    if malformed := [value for name, _, value in pairs if not name]:
        raise ValueError(f"write NAME=VALUE, not {malformed[0]!r}")
    return {name: convert(value) for name, _, value in pairs}


def _parse_kinds(texts: tuple[str, ...]) -> dict[str, Kind]:
    kinds = {}
    for text in texts:
        if not (match := re.fullmatch(rf"(.+?)=({'|'.join(KINDS)}):(.*)|(.+)=(\w+)", text, re.S)):
            raise ValueError(f"write COLUMN=KIND or COLUMN=KIND:OPTION=VALUE, not {text!r}")
        settings, _, pattern = (match[3] or "").partition("pattern=")  # last, since it may hold commas
        parts = [item.partition("=") for item in settings.split(",") if item]
        options = {name.replace("-", "_"): _parse_value(value) if equals else True for name, equals, value in parts}
        if isinstance(words := options.get("stop_words"), str) and words != "english":
            options["stop_words"] = [words]
        kinds[match[1] or match[4]] = as_kind(match[2] or match[5], options | ({"pattern": pattern} if pattern else {}))
    return kinds


def _parse_value(text: str) -> Any:
    if "+" in text:
        return [_parse_value(item) for item in text.split("+")]
    with suppress(ValueError):
        return json.loads(text)
    return text


def _parse_priors(text: str) -> str | dict[str, float]:
    return _parse_pairs((text,), float) if "=" in text else text


def _parse_costs(texts: tuple[str, ...]) -> dict[Any, float]:
    return {tuple(key.split("->", 1)) if "->" in key else key: cost for key, cost in _parse_pairs(texts, float).items()}


VERBOSE = [create_flag("--verbose -v", "Log each SQL statement.")]
DB = create_option(
    "--db",
    f"A DuckDB file, or a postgresql:// or sqlite:// URL. [default: $SQLNB_DB, then {DEFAULT_DB}]",
    lambda text: text or DEFAULT_DB,
    envvar="SQLNB_DB",
    default=DEFAULT_DB,
)
NAME = create_option("--name", "The model's name.", default="model", show_default=True)
MODEL = [DB, NAME]
VERSION = [create_option("--version", "Use this retained version. [default: the current one]", type=int)]
DIALECT = [create_option("--dialect", f"One of {', '.join(DIALECTS)}. [default: duckdb]", metavar="NAME")]
TYPES = [create_mapping_option("--types --type types", "A column's SQL type in the target database.", "COLUMN=TYPE")]
REPLACE = [create_flag("--replace", "Overwrite a model of the same name.")]
QUERY = [create_option("--query", "Read the rows from this SELECT.", metavar="SQL")]
READER = [
    create_option("--input-format", "csv, tsv, json, jsonl, parquet or xlsx. [default: detected]", metavar="FORMAT"),
    create_option("--delimiter", "A file's field delimiter.", metavar="CHAR"),
    create_option("--quote", "A file's quotation mark, or '' for none.", metavar="CHAR"),
    create_option("--header/--no-header", "Whether a file has a header row.", default=None),
    create_list_option("--columns", "Names for the columns of a file with no header.", "NAMES"),
    create_option("--skip", "Rows above a file's table.", type=int),
    create_option("--encoding", "A file's encoding, such as cp1252.", metavar="NAME"),
    create_option("--decimal", "A file's decimal mark.", metavar=".|,"),
    create_list_option("--missing", "Words or numbers to read as NULL.", "WORDS"),
    create_list_option("--text", "Columns of a file to keep as text."),
    create_option("--sheet", "A workbook's sheet.", metavar="NAME"),
]
SETTINGS = [
    create_option(
        "--kind kinds",
        f"How to model a column: {', '.join(KINDS)}. Options follow a colon, "
        "as in body=multinomial:ngrams=2,min_count=3.",
        _parse_kinds,
        multiple=True,
        metavar="COLUMN=KIND",
    ),
    create_option("--alpha", "The count that smoothing adds. [default: 1]", type=float),
    create_option("--ddof", "A variance divides by n - DDOF. [default: 1]", type=int),
    create_option("--var-smoothing", "Add this share of a column's variance to each class's.", type=float),
    create_option("--priors", "uniform, or CLASS=SHARE,...", _parse_priors),
    create_option("--weight", "A column of row weights: the number of times that each row counts.", metavar="COLUMN"),
    create_list_option("--exact", "Compare the text of these columns exactly as written."),
    create_list_option(
        "--by", "Segment the rows by these columns: a model, or for evaluate the metrics, for each value."
    ),
    create_option("--pooling", "Shrink each segment toward the model of all rows, by this many rows.", type=float),
]
TUNE_SQL = create_flag("--tune-sql", "Learn bins and weights in SQL alone.")
FIT = [
    create_list_option("--features", "Use only these columns."),
    create_list_option("--exclude", "Do not use these columns."),
    *SETTINGS,
    create_flag("--tune", "Choose bins, interactions, weights and calibration from the rows."),
    TUNE_SQL,
    create_option("--max-interactions", "The most interactions that --tune adds. [default: 25]", type=int),
    create_option("--groups", "Keep the rows with one value of this column in one fold.", metavar="COLUMN"),
]
RULES = [
    create_option(
        "--threshold",
        "With two classes, predict the last (or CLASS) above this probability.",
        lambda text: _parse_pairs((text,), float, split=False) if "=" in text else float(text),
        metavar="[CLASS=]P",
    ),
    create_option(
        "--costs",
        "The cost of a mistake, where it is not 1.",
        _parse_costs,
        multiple=True,
        metavar="ACTUAL[->PREDICTED]=COST",
    ),
    create_option("--min-confidence", "Give no prediction below this confidence.", type=float),
]
DECISION = [*RULES, create_option("--top", "Give this many classes per row.", type=int)]
KEEP = create_list_option("--keep", "The input columns to keep.")
COLUMNS = [
    KEEP,
    create_option("--reasons", "Add this many features that most favoured each prediction.", type=int),
    create_option("--reasons-for", "Give reasons and contributions for this class instead.", metavar="CLASS"),
    create_flag("--contributions", "Add a column per feature with what it adds to the log odds."),
    create_option("--prefix", "Put this before the name of each new column."),
    *DECISION,
]
PREDICT = [create_flag("--probabilities", "Add a column p_<class> for each class."), *COLUMNS]
SUMMARY_FORMAT = create_option("--format", "[default: table]", type=click.Choice(["table", "json"]))
OUTPUT = create_option("--output -o", "Write to this file.", type=click.Path(dir_okay=False, path_type=Path))
WRITER = [
    OUTPUT,
    create_option(
        "--format",
        "[default: by the file's suffix; a table on a terminal; CSV in a pipe]",
        type=click.Choice(["table", "csv", "tsv", "json", "jsonl", "parquet"]),
    ),
]


class SourceParser:
    """Converts a command's SOURCE arguments, --query and reader options to the API's sources."""

    def __init__(self, arguments: Options) -> None:
        self._query = arguments.pop("query", None)
        self._file_options = pop_values(arguments, READER)
        if "input_format" in self._file_options:
            self._file_options["format"] = self._file_options.pop("input_format")
        self._needs_database = self._has_read_stdin = False

    def parse_main(self, text: str | None, *, required: bool = True) -> Any:
        """The source `text`, or else --query."""
        if self._query is None and (text is not None or not required):
            return self.parse(text)
        if self._query is None or text is not None:
            raise click.UsageError("Give either a SOURCE (a table, a file or -) or --query.")
        self._needs_database = True
        return query(self._query)

    def parse(self, text: str | None) -> Any:
        if text is None:
            return None
        if text == "-" and self._has_read_stdin:
            raise click.UsageError("Standard input can be read only once.")
        self._has_read_stdin |= text == "-"
        if (files.looks_like_file(text) or set(text) & set("/*")) and (self._file_options or not text.isidentifier()):
            return files.file(text, **self._file_options)
        self._needs_database = True
        return text

    def get_database(self, db: str) -> str | None:
        """`db`, if a source reads it. For the commands that store nothing, the default file need not exist."""
        is_default = click.get_current_context().get_parameter_source("db") is click.core.ParameterSource.DEFAULT
        return db if self._needs_database and (not is_default or Path(db).exists()) else None
