"""Jinja to SQL. Only quoted names, typed literals and other templates' output can enter a template."""

import itertools
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.ext import Extension

from sqlnb.spec.datatypes import MISSING_WORDS
from sqlnb.spec.limits import LIMITS
from sqlnb.sql.fragments import (
    Sql,
    bare_identifier,
    create_slugs,
    identifier,
    join_sql,
    literal,
    literals,
    pack_columns,
    require_sql,
    sql_type,
)


def render(template: str, dialect: object = None, /, **context: object) -> Sql:
    """The `select` macro of `sql_templates/<template>.sql`, in DuckDB's SQL with placeholders where `dialect` differs.

    Templates that share a call site declare only the arguments that they use.
    """
    select = macros(template, dialect).select
    return Sql(select(**{name: value for name, value in context.items() if name in select.arguments}).strip())


def macros(template: str, dialect: object = None) -> Any:
    """The macros of a template, as functions that return `Sql`."""
    return _environment(dialect).get_template(f"{template}.sql").module


_FILTERS: dict[str, Callable[..., Any]] = {
    "identifier": identifier,
    "qualified": lambda parts: identifier(*parts),
    "literal": literal,
    "literals": literals,
    "bare_identifier": bare_identifier,
    "type": sql_type,
    "term_alias": lambda term: Sql(f"nb_{create_slugs([term.name])[0]}_{term.id}"),
    "commas": join_sql,
    "packed": lambda rows: pack_columns(zip(*rows, strict=True)),
    "apply": lambda items, function, *more: [function(item, *more) for item in items],
    "zip": lambda *lists: list(zip(*lists, strict=True)),
    "wrap": lambda text: re.findall(r".{1,140}(?:,|$)", text),  # a list of numbers, at its commas
    "numbered": lambda items: list(enumerate(items, 1)),
    "indexed_json": lambda keys, start: json.dumps(
        {key: index for index, key in enumerate(keys, start) if key is not None}, ensure_ascii=False
    ),
    "position": lambda items, item: items.index(item) + 1,
    "product": lambda *lists: list(itertools.product(*lists)),
}


class _KeepLineEnds(Extension):
    """`trim_blocks` is meant for tags on lines of their own. After SQL it would run two words together."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return re.sub(r"(?m)^((?:.*\S.*\{%|.*\{%-) end(?:if|for|call)) %\}$", r"\1 +%}", source)


@cache
def _environment(dialect: object) -> jinja2.Environment:
    package = Path(__file__).parents[1]
    directories = [package / "sql_templates", package.parent / "sql_templates"]  # in a wheel; in a checkout
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(directories),
        extensions=[_KeepLineEnds],
        finalize=require_sql,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_compiled_templates(),
    )
    env.concat = lambda pieces: Sql("".join(pieces))  # type: ignore[method-assign]  # what macros return
    env.filters.update(_FILTERS)
    env.globals.update(
        LIMITS=LIMITS,
        MISSING_WORDS=MISSING_WORDS,
        dialect=dialect,
        transform=lambda name: macros(f"transforms/{name}", dialect),
        distribution=lambda name: macros(f"distributions/{name}", dialect),
    )
    return env


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    """Compiling the templates would be most of a short command's time. A full disk only costs that time."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _compiled_templates() -> jinja2.BytecodeCache | None:
    with suppress(OSError, RuntimeError):  # Jinja finds no directory that only this user can write.
        return _OptionalCache(pattern=f"sqlnb-{Path(__file__).stat().st_mtime_ns}-%s")
    return None
