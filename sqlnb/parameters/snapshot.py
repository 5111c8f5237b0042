"""One state of a model: its description and its tables. It never changes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

from sqlnb.engines import Engine, Row
from sqlnb.parameters.array_lookup import ArrayLookup
from sqlnb.parameters.schema import CORRECTIONS_COLUMNS, STATISTICS_COLUMNS, add_segment_column
from sqlnb.parameters.statistics import Statistics, TermSummary, summarize_statistics
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql


class Coefficients(NamedTuple):
    feature_id: int
    class_id: int
    baseline: float
    slope: float
    curvature: float
    mean: float
    max_penalty: float
    low: float
    high: float
    centre: float
    constant: float
    gradient: float
    quadratic: float
    is_stable: float

    @property
    def power_coefficients(self) -> list[float]:
        return [self.gradient, self.quadratic]


@dataclass(frozen=True, eq=False)
class ModelSnapshot:
    engine: Engine
    spec: ModelSpec
    tables: Mapping[str, Sql]  # A large model in DuckDB has no likelihoods here.
    revision: str = ""
    is_read_only: bool = False  # SQL outside sqlnb writes its tables.
    version: int = 1

    @property
    def relations(self) -> Any:
        return self.engine.dialect.macros("scoring/parameters")

    def get_all_tables(self) -> Mapping[str, Sql]:
        """With the likelihoods, which a large model derives when they are needed."""
        if self.tables.keys() >= set(self.spec.tables):
            return self.tables
        select = partial(self.engine.dialect.render, "parameters/likelihoods", spec=self.spec, **self.tables)
        return {**self.tables, "likelihoods": self.engine.get_cached_table(self.revision, select)}

    @cached_property
    def classes(self) -> list[ClassLabel]:
        """The classes of all partitions, any one of which gives the `evidence`."""
        rows = self.engine.fetch(self.relations.classes(self.tables))
        return sorted({row[0]: ClassLabel(*row) for row in rows}.values())

    @cached_property
    def coefficients(self) -> dict[int, list[Coefficients]]:
        """For each numeric feature, in the order of the classes."""
        by_feature: dict[int, list[Coefficients]] = {}
        rows = self.engine.fetch(self.relations.polynomials(self.tables, self.spec)) if self.spec.numeric_terms else []
        for feature_id, class_id, *numbers in sorted(rows):
            by_feature.setdefault(feature_id, []).append(Coefficients(feature_id, class_id, *map(float, numbers)))
        return by_feature

    @property
    def is_relative(self) -> bool:
        """Can lookups be taken against the first class? Not if it may be ruled out, by a log of 0."""
        return len(self.classes) > 1 and not self.spec.can_rule_out

    def get_vocabulary_sizes(self) -> dict[int, int]:
        sizes = {term_id: summary.vocabulary for term_id, summary in self.summaries.items()}
        return sizes | {
            t.id: prod(sizes[part.id] for part in t.components) for t in self.spec.effect_terms if t.components
        }

    def get_arrays(self, terms: tuple[Term, ...]) -> dict[int, ArrayLookup]:
        """The lookups of `terms` as arrays. A term is left out if a value has a NUL, which no literal can hold."""
        if terms and terms not in self._arrays:
            select = self.relations.lookups(self.tables, self.spec, terms, self.classes, self.is_relative, keyed=True)
            by_term = groupby(sorted(self.engine.fetch(select), key=itemgetter(0, 1, 2)), itemgetter(0))
            arrays = {term_id: ArrayLookup([row[2:] for row in rows]) for term_id, rows in by_term}
            self._arrays[terms] = {id_: array for id_, array in arrays.items() if "\0" not in "".join(array.values)}
        return self._arrays.get(terms, {})

    @cached_property
    def _arrays(self) -> dict[tuple[Term, ...], dict[int, ArrayLookup]]:
        return {}

    @cached_property
    def summaries(self) -> Mapping[int, TermSummary]:
        return summarize_statistics(self.engine, self.spec, self.tables["statistics"]).summaries

    def with_summaries(self, summaries: Mapping[int, TermSummary]) -> ModelSnapshot:
        """Spares computing `summaries` again."""
        vars(self)["summaries"] = summaries
        return self

    def with_tables(self, tables: Mapping[str, Sql]) -> ModelSnapshot:
        """The same state in other tables, with all that is known of it so far."""
        moved = copy(self)
        vars(moved)["tables"] = tables
        return moved

    def sum_segments(self) -> ModelSnapshot:
        """The model of all rows together. Its tables are subqueries."""
        if not self.spec.segment:
            return self
        dialect, spec = self.engine.dialect, self.spec.with_segments(())
        statistics = dialect.macros("parameters/pooling").sum_segments(self.tables["statistics"], spec)
        tables = derive_tables(dialect, spec, statistics, lambda _, select: dialect.statements.subquery(select))
        return ModelSnapshot(self.engine, spec, tables).with_summaries(self.summaries)

    def fetch_statistics(self) -> list[Row]:
        return self.engine.fetch(self.engine.dialect.statements.select_all(self.tables["statistics"]))

    def fetch_corrections(self) -> list[Row]:
        table = self.tables.get("corrections")
        return self.engine.fetch(self.engine.dialect.statements.select_all(table)) if table else []

    def copy_inputs(self, engine: Engine, temp_tables: ExitStack) -> Statistics:
        """What a write needs to store this state again, as working tables of any engine."""
        tables = self.copy_statistics(engine, temp_tables), self.copy_corrections(engine, temp_tables)
        return summarize_statistics(engine, self.spec, *tables)

    def copy_corrections(self, engine: Engine, temp_tables: ExitStack) -> Sql | None:
        """The corrections, if it has any, as a working table of any engine."""
        if not (table := self.tables.get("corrections")):
            return None
        imported = engine.import_table(self.engine, table, CORRECTIONS_COLUMNS, temp_tables)
        return engine.create_temp_table(engine.dialect.statements.select_all(imported), temp_tables)

    def copy_statistics(
        self, engine: Engine, temp_tables: ExitStack, renumbered: Mapping[int, int] | None = None
    ) -> Sql:
        """The statistics as a working table of any engine."""
        table = engine.import_table(
            self.engine, self.tables["statistics"], get_statistics_columns(self.spec), temp_tables
        )
        moved = engine.dialect.render(
            "parameters/import_statistics", spec=self.spec, statistics=table, renumbered=renumbered
        )
        return engine.create_temp_table(moved, temp_tables)


def get_statistics_columns(spec: ModelSpec) -> dict[str, str]:
    return add_segment_column(STATISTICS_COLUMNS, is_segmented=bool(spec.segment))


def derive_tables(
    dialect: Dialect,
    spec: ModelSpec,
    statistics: Sql,
    create_table: Callable[[str, Sql], Sql],
    without: Collection[str] = (),
    corrections: Sql | None = None,
) -> dict[str, Sql]:
    """A model's tables, from its statistics. `create_table` takes a table's role and query, and gives the table."""
    tables = {"statistics": statistics}
    for role in spec.tables[1:]:
        if role not in without:
            inputs = {"corrections": corrections} | tables
            tables[role] = create_table(role, dialect.render(f"parameters/{role}", spec=spec, **inputs))
    return tables


def create_temp_snapshot(
    engine: Engine, spec: ModelSpec, statistics: Sql, temp_tables: ExitStack, corrections: Sql | None = None
) -> ModelSnapshot:
    """A model in working tables."""

    def create_table(_role: str, select: Sql) -> Sql:
        return engine.create_temp_table(select, temp_tables)

    return ModelSnapshot(engine, spec, derive_tables(engine.dialect, spec, statistics, create_table, (), corrections))


def upload_corrections(engine: Engine, spec: ModelSpec, rows: Sequence[Row], temp_tables: ExitStack) -> Sql | None:
    return engine.upload(CORRECTIONS_COLUMNS, rows, temp_tables) if spec.has_corrections else None
