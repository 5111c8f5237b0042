"""Evaluates the rules of training/default_kinds.sql for one column at a time.

They run in an in-memory SQLite, which takes microseconds where a statement in the user's engine can take seconds.
"""

import atexit
import re
import sqlite3
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

from sqlnb.kinds import KINDS_BY_RULE, Kind
from sqlnb.spec.model_spec import Column
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql
from sqlnb.training.profiling import Profile

_lock = threading.Lock()


class Default(NamedTuple):
    kind: Kind | None  # None to exclude the column
    reason: str


def get_default_kind(column: Column, profile: Profile, *, is_requested: bool) -> Default:
    kind, reason = _evaluate("p.kind, p.reason", column, profile, is_requested=is_requested)
    return Default(KINDS_BY_RULE.get(kind), reason)


def depends_on_all_numbers(column: Column, first_rows: Profile) -> bool:
    return bool(_evaluate(_get_macros().depends_on_all_numbers(), column, first_rows)[0])


def may_hold_names(column: Column) -> bool:
    return bool(_evaluate(_get_macros().may_hold_names(), column, Profile())[0])


def get_token_exclusion_reason(column: Column, tokens: Profile, row_count: int, z_score: float | None) -> str | None:
    [reason] = _evaluate(_get_macros().token_exclusion(), column, tokens, row_count=row_count, z_score=z_score)
    return str(reason) if reason else None


def _evaluate(expressions: str, column: Column, profile: Profile, **values: object) -> Any:
    row = dict.fromkeys(["is_requested", "row_count", "z_score"]) | {"feature": column.name, "type": column.type}
    with _lock:
        statement = f"SELECT {expressions} FROM ({_select_kinds()}) AS p"
        return _connect().execute(statement, row | vars(profile) | values).fetchall()[0]


def _get_macros() -> Any:
    return DUCKDB.macros("training/default_kinds")


@cache
def _select_kinds() -> Sql:
    names = ["feature", "type", "is_requested", "row_count", "z_score", *vars(Profile())]
    row = Sql("SELECT " + ", ".join(f":{name} AS {name}" for name in names))
    return Sql(_get_macros().select_kinds(_get_macros().select_name_flags(row)))


@cache
def _connect() -> sqlite3.Connection:
    """One connection serves every fit, since preparing the rules takes far longer than evaluating them."""
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    atexit.register(connection.close)
    connection.create_function("regexp_matches", 2, lru_cache(lambda text, pattern: bool(re.search(pattern, text))))
    connection.create_function("regexp_replace", 4, lru_cache(lambda text, old, new, _: re.sub(old, new, text)))
    return connection
