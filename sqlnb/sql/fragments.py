"""SQL text as a type, and the only functions that create it from other text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from string.templatelib import Template

from sqlnb.errors import DataError
from sqlnb.spec.datatypes import SQL_TYPE

MAX_SLUG_LENGTH = 20  # Two slugs and a role stay within PostgreSQL's 63 bytes.


class Sql(str):
    """Text known to be SQL. Any string operation on it gives a plain `str`, which templates refuse."""

    __slots__ = ()


def format_sql(template: Template) -> Sql:
    """A t-string as SQL. As in a Jinja template, each interpolated value must be `Sql` or a number."""
    return Sql("".join(part if isinstance(part, str) else require_sql(part.value) for part in template))


def identifier(*parts: str) -> Sql:
    """A quoted, possibly qualified name."""
    return Sql(".".join('"' + _reject_nul(part).replace('"', '""') + '"' for part in parts))


def literal(value: str | float | None) -> Sql:
    """A typed constant. A negative number starts with a space, so that a preceding minus starts no comment."""
    if value is None:
        return Sql("NULL")
    if isinstance(value, str):
        return Sql("'" + _reject_nul(value).replace("'", "''") + "'")
    if isinstance(value, bool):
        return Sql("TRUE" if value else "FALSE")
    if not math.isfinite(value):
        raise DataError(f"{value} cannot be written in SQL: only finite numbers can.")
    digits = str(int(value)) if isinstance(value, int) else repr(float(value))
    if isinstance(value, float) and "e" not in digits:
        digits += "e0"  # Without an exponent, engines read a DECIMAL and drop digits.
    return Sql(" " + digits if digits.startswith("-") else digits)


def bare_identifier(text: str) -> Sql:
    """An unquoted internal name, which each engine case-folds by its own rules."""
    if not re.fullmatch(r"([a-z]\.)?[a-z][a-z0-9_]*", text):
        raise ValueError(f"{text!r} is not a plain name")
    return Sql(text)


def create_slugs(names: Iterable[str]) -> list[str]:
    """Distinct strings of lowercase ASCII letters, digits and single underscores, which need no quotes."""
    slugs: dict[str, None] = {}
    for index, name in enumerate(names, 1):
        ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        slug = re.sub(r"[^a-z0-9]+", "_", ascii_name)[:MAX_SLUG_LENGTH].strip("_") or str(index)
        while slug in slugs:
            slug = f"{slug}_{index}"
        slugs[slug] = None
    return list(slugs)


def sql_type(text: str) -> Sql:
    if not SQL_TYPE.fullmatch(text):
        raise ValueError(f"{text!r} is not a known SQL type")
    return Sql(text)


def join_sql(items: Iterable[object], separator: str = ", ") -> Sql:
    return Sql(separator.join(require_sql(item).strip(" ") for item in items))


def literals(texts: Iterable[str]) -> Sql:
    return Sql(", ".join(map(literal, texts)))


def pack_columns(columns: Iterable[Sequence[object]]) -> list[Sql]:
    """Each column as a literal of the text of a DuckDB list."""

    def format_item(value: object) -> str:
        if isinstance(value, list | tuple):
            return "[" + ",".join(map(format_item, value)) + "]"
        if value is None:
            return "NULL"
        return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'

    def format_column(column: Sequence[object]) -> str:
        return str(list(column)) if set(map(type, column)) <= {int, float} else format_item(column)

    return [literal(format_column(column)) for column in columns]


def require_sql(value: object) -> Sql:
    if isinstance(value, Sql):
        return value
    if isinstance(value, int | float):
        return literal(value)
    raise TypeError(f"Only SQL and numbers can enter a template, not {value!r}: use |identifier or |literal.")


def _reject_nul(text: str) -> str:
    if "\0" in text:
        raise DataError(f"{text!r} holds a NUL character, which SQL text cannot. Remove it from the data.")
    return text
