"""The broad types of columns, and classes as text."""

import datetime
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

from sqlnb.errors import create_not_found_error

Type = Literal["integer", "number", "boolean", "text", "date", "time", "list", "other"]
NUMBERS = ("integer", "number")
# What text in a column of numbers may say in place of a value.
MISSING_WORDS = (
    *("na", "n/a", "n.a.", "nan", "null", "none", "<na>", "\\n", "?", ".", "-", "--", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"),
)

SQL_TYPE = re.compile(
    r"(U?(TINY|SMALL|BIG|HUGE)?INT|U?INTEGER|BOOLEAN|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)|TEXT|VARCHAR|UUID"
    r"|DATE|TIME|TIMESTAMP(_S|_MS|_NS| WITH TIME ZONE)?)(\[\])?"
)

TYPE_PATTERNS: dict[Type, str] = {
    "list": r".*\[\d*\]|array.*|list",
    "boolean": r"bool(ean)?|bit",
    "integer": r"u?(tiny|small|medium|big|huge)?int(eger|\d+)?|long|short|byte",
    "number": r"(float\d*|double|real|decimal\d*|(big)?numeric|number)(\W.*)?",
    "text": r"(n?(var)?char\w*|text|str|string|fixedstring|enum\d*|uuid|null|void|nothing)(\W.*)?",
    "date": r"date(32)?",
    "time": r"(time|datetime|interval).*",
}


class ClassLabel(NamedTuple):
    id: int  # from 1, in the order that settles ties
    text: str
    evidence: float = 0.0


def get_logical_type(sql_type_name: str) -> Type:
    """The broad type behind any engine's name for one."""
    name = re.sub(r'^"|^(lowcardinality\(|nullable\()+|\)+$', "", sql_type_name.lower())
    return next((type_ for type_, pattern in TYPE_PATTERNS.items() if re.fullmatch(pattern, name, re.S)), "other")


def get_temporal_type(sql_type_name: str) -> str | None:
    """`date`, `timestamp` or `interval`. None for any other type, including a time of day."""
    if (type_ := get_logical_type(sql_type_name)) != "time":
        return "date" if type_ == "date" else None
    name = sql_type_name.lower()
    return "interval" if "interval" in name else "timestamp" if re.search("timestamp|datetime", name) else None


def format_class(value: object) -> str:
    """A class that was given in Python, as the model's tables spell it."""
    if str(value) in ("True", "False") and not isinstance(value, str):
        return str(value).lower()
    if isinstance(value, Real | Decimal) and math.isfinite(value):
        return str(int(float(value)) if float(value).is_integer() and "." in str(value) else value)
    return str(value)


def parse_value(text: str, type_: Type) -> Any:
    """A class or a category, as the model's tables spell it, as a Python value."""
    if type_ in NUMBERS:
        return int(text) if type_ == "integer" else float(text)
    if type_ == "date":
        return datetime.date.fromisoformat(text)
    return text == "true" if type_ == "boolean" else text


def find_class(value: object, classes: Iterable[str]) -> str:
    """The class that a user means, exactly or else apart from case and padding."""
    text, known = format_class(value), list(classes)
    if text in known:
        return text
    if len(alike := [name for name in known if name.strip().lower() == text.strip().lower()]) == 1:
        return alike[0]
    raise create_not_found_error("class", text, known)
