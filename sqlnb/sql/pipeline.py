"""Composes a query from named stages, each of which is one SELECT."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql, bare_identifier


class Cte(NamedTuple):
    name: Sql
    select: Sql
    comment: Sql
    hint: Sql


class CtePipeline:
    """The CTEs of one query. A row stage reads `last_stage` as `r`, keeps its columns and adds some."""

    def __init__(self, dialect: Dialect) -> None:
        self._macros = dialect.macros("common/pipeline")
        self._ctes: list[Cte] = []
        self.last_stage = Sql()
        self.added_columns: list[Sql] = []

    def add_cte(self, name: str, select: Sql, comment: str = "", hint: str = "") -> None:
        """`comment` and `hint` are constants of the calling code, never a user's text."""
        self._ctes.append(Cte(bare_identifier(name), select, Sql(comment), Sql(hint)))

    def add_stage(self, name: str, select: Sql, columns: Iterable[str], comment: str = "", hint: str = "") -> None:
        """Adds a row stage whose `select` adds `columns`."""
        self.add_cte(name, select, comment, hint)
        self.last_stage = bare_identifier(name)
        self.added_columns += map(bare_identifier, columns)

    def add_projection(self, name: str, columns: Mapping[str, Sql], comment: str = "") -> None:
        """Adds a row stage that computes `columns`, unless there are none."""
        if columns:
            self.add_stage(name, self._macros.project(columns, self.last_stage), columns, comment)

    def get_column_pattern(self) -> str:
        """A short regular expression that matches the `added_columns`, with any slug or rank."""
        suffix = "(_.+|[0-9]+)"
        parts = [re.split(f"{suffix}$", column.removeprefix("nb_")) for column in self.added_columns]
        roles = "|".join(dict.fromkeys(role for role, *rest in parts if rest))
        return "|".join([f"nb_({roles}){suffix}", *(f"nb_{role}" for role, *rest in parts if not rest)])

    def compile_ctes(self) -> Sql:
        """The list that follows WITH."""
        ctes: Sql = self._macros.list_ctes(self._ctes)
        return ctes
