"""Exceptions, the warning, and the argument checks that raise them."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path

# A warning raised inside a context manager of sqlnb's has contextlib's frames below the caller's.
_INTERNAL_PATH_PREFIXES = (f"{Path(__file__).parent}{os.sep}", contextlib.__file__)


class Error(Exception):
    """The root of every error that a user can cause."""


class OptionError(Error):
    """An argument is invalid, or names a column, class, table or file that does not exist."""


class DataError(Error):
    """The rows or a file cannot be used as they are."""


class ModelNotFoundError(Error):
    """The database holds no model of that name, or the database file does not exist."""


class CorruptModelError(Error):
    """A stored model's tables were changed or lost after it was written."""


class UnsupportedFormatError(Error):
    """A later release of sqlnb stored the model, in a format that this one cannot read."""


class DuplicateBatchError(Error):
    """The model holds that batch, or those rows, already."""


class ConcurrentWriteError(Error):
    """Another writer holds the lock or changed the model first. The call can be repeated."""


class EngineError(Error):
    """The database or the file system refused an operation."""


class DataWarning(UserWarning):
    """The operation succeeded, but the data may be wrong."""


def warn(message: str) -> None:
    """A `DataWarning` attributed to the innermost stack frame outside sqlnb."""
    warnings.warn(message, DataWarning, skip_file_prefixes=_INTERNAL_PATH_PREFIXES)


def create_not_found_error(
    noun: str, name: str, known_names: Iterable[str], location: str = "", error_type: type[Error] = OptionError
) -> Error:
    """An `error_type` for a `name` that does not exist, which suggests the closest of `known_names`."""
    by_lower_case = {known_name.lower(): known_name for known_name in known_names}
    message = f"There is no {noun} {name!r}{f' in {location}' if location else ''}."
    if closest := get_close_matches(name.lower(), by_lower_case, n=1):
        message += f" Did you mean {by_lower_case[closest[0]]!r}?"
    elif by_lower_case:
        message += f" Found: {format_values(by_lower_case.values())}."
    return error_type(message)


def format_values(values: Iterable[object], max_count: int = 12) -> str:
    texts = [repr(value) for value in values]
    return ", ".join(texts[:max_count]) + (f" and {len(texts) - max_count} more" if len(texts) > max_count else "")


def require_number(parameter: str, value: object, minimum: float = 0, maximum: float = 1e100) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not max(minimum, -1e308) <= float(value) <= maximum:
        raise OptionError(f"{parameter} must be a finite number{_format_bounds(minimum, maximum)}, not {value!r}.")
    return float(value)


def require_integer(parameter: str, value: object, minimum: int = 0, maximum: float = 1e100) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise OptionError(f"{parameter} must be a whole number{_format_bounds(minimum, maximum)}, not {value!r}.")
    return int(value)


def _format_bounds(minimum: float, maximum: float) -> str:
    if minimum == -math.inf:
        return ""
    return f" from {minimum} to {maximum}" if maximum < 1e100 else f" of at least {minimum}"
