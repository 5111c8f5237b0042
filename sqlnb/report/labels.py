"""Formats numbers and users' text for the report's labels."""

import math
import re

from rich.cells import cell_len, set_cell_size

from sqlnb.formatting import escape_controls
from sqlnb.spec.model_spec import Term

DECISIVE_LOG_FACTOR = 1e5  # a log factor this large means that a class was ruled out
_BIN_LABEL = re.compile(r"<= (?P<top>\S+)|> (?P<bottom>\S+)|\((?P<low>\S+), (?P<high>\S+)\]")


def truncate_text(text: object, max_width: int = 28) -> str:
    """Without the middle, because names and numbers often differ only at their ends."""
    escaped = escape_controls(str(text)) or "(blank)"
    if cell_len(escaped) <= max_width:
        return escaped
    tail = set_cell_size(escaped[::-1], max_width // 3)[::-1]
    return f"{set_cell_size(escaped, max_width - 1 - max_width // 3).rstrip()}…{tail.lstrip()}"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def format_value(term: Term, value: str) -> str:
    """One of a feature's values, with bins as plain ranges."""
    return " & ".join(text for _, text in _split_by_column(term, value))


def format_condition(term: Term, value: str) -> str:
    """A feature and its value, as in `month = 7, hour > 16`."""
    if term.shape == "tokens":
        return f"{truncate_text(term.name, 18)}: {truncate_text(value)}"
    return ", ".join(
        f"{truncate_text(name, 24)} {'' if text.startswith(('≤ ', '> ')) else '= '}{truncate_text(text)}"
        for name, text in _split_by_column(term, value)
    )


def _split_by_column(term: Term, value: str) -> list[tuple[str, str]]:
    pieces = value.split(" & ")
    # An interaction cannot be split if one of its values has an ampersand of its own.
    pairs = zip(term.components, pieces, strict=True) if len(pieces) == len(term.components) else [(term, value)]
    return [(part.name, _format_component(part, piece)) for part, piece in pairs]


def _format_component(term: Term, value: str) -> str:
    if term.shape in ("normal", "count"):
        return _format_digits(float(value), 6)
    is_number = term.kind == "binned" or (not term.components and term.column.type in ("integer", "number"))
    if not is_number or not (match := _BIN_LABEL.fullmatch(value)):
        # A tuned model's waterfall has the number itself.
        return _format_digits(float(value), 6) if term.reads_number and value[-1].isdigit() else value
    if not match["low"]:
        return f"{'≤' if match['top'] else '>'} {_format_digits(float(match['top'] or match['bottom']), 4)}"
    low, high = float(match["low"]), float(match["high"])
    if term.column.type == "integer" and (first := math.floor(low) + 1) <= (last := math.floor(high)):
        return str(last) if first == last else f"{first} to {last}"
    digits = next(n for n in range(4, 18) if _format_digits(low, n) != _format_digits(high, n))
    return f"{_format_digits(low, digits)} to {_format_digits(high, digits)}"


def _format_digits(value: float, digits: int) -> str:
    """The integer part is never rounded away."""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def format_percent(share: float) -> str:
    """Never rounded to 0% or 100%."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def format_factor(log: float) -> str:
    """A natural log as a number to multiply or divide by."""
    if abs(log) >= DECISIVE_LOG_FACTOR:
        return "decisive"
    return ("÷" if log < -0.005 else "×") + _format_magnitude(log)


def format_odds(log: float) -> str:
    if abs(log) >= DECISIVE_LOG_FACTOR:
        return "certain" if log > 0 else "ruled out"
    return f"{_format_magnitude(log)} : 1" if log >= 0 else f"1 : {_format_magnitude(log)}"


def _format_magnitude(log: float) -> str:
    digits = abs(log) / math.log(10)
    if digits >= 4.5:
        return "10" + f"{digits:.0f}".translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{10**digits:,.0f}" if digits >= 1 else f"{10**digits:.{2 if digits > 0.1 else 3}g}"
