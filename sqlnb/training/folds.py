"""Assigns labelled rows to folds, and computes the statistics of the rows outside each fold."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import batched, combinations, permutations

from sqlnb.engines import Engine, Relation
from sqlnb.errors import DataError
from sqlnb.sources.columns import Bindings, ColumnBinding, list_source_columns
from sqlnb.sources.files import get_name_key
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.fragments import Sql
from sqlnb.training.plan import CountingHints
from sqlnb.training.statistics import build_statistics_query, combine_statistics, compute_statistics

FOLD_KEY = "nb_fold"


@dataclass(frozen=True)
class Folds:
    """A table of labelled rows with the column `FOLD_KEY`."""

    engine: Engine
    table: Sql
    sizes: dict[int, int]  # row counts by fold
    is_ordered: bool = False  # The folds are periods, and each is tested on a model of the earlier ones alone.

    @property
    def test_folds(self) -> list[int]:
        return list(self.sizes)[self.is_ordered :]

    @property
    def rows(self) -> Relation:
        return Relation(self.table, row_count=sum(self.sizes.values()))

    def select_folds(self, folds: Sequence[int]) -> Relation:
        rows = self.engine.dialect.statements.filter_folds(self.table, folds)
        return Relation(rows, row_count=sum(self.sizes[fold] for fold in folds))

    def select_training_rows(self, fold: int) -> Relation:
        folds = [other for other in self.sizes if other < fold or (other > fold and not self.is_ordered)]
        return self.select_folds(folds)


def sort_by_name(terms: Iterable[Term]) -> list[Term]:
    """An order that does not depend on the order of the source's columns."""
    return sorted(terms, key=lambda term: (get_name_key(term.name), term.name))


def create_folds(
    engine: Engine,
    spec: ModelSpec,
    source: Relation,
    bindings: Bindings,
    folds: int | ColumnBinding,
    temp_tables: ExitStack,
    share: float = 1,
    groups: ColumnBinding | None = None,
) -> Folds:
    """Splits a `share` of the rows into a number of stratified `folds`, or by the values of the column `folds`.

    A number of folds keeps the rows with one value of `groups` together.
    The result is materialized, since an engine may break ties differently each time that it runs the query.
    """
    names = list_column_names(bindings, groups)
    select = engine.dialect.render(
        "training/folds",
        spec=spec,
        source=source,
        bindings=bindings,
        terms=sort_by_name({term.column.name: term for term in spec.terms if not term.components}.values()),
        fold_count=folds if isinstance(folds, int) else None,
        fold_column=folds if isinstance(folds, ColumnBinding) else None,
        share=share,
        names=names,
    )
    if groups is None or not isinstance(folds, int):
        return _materialize_folds(engine, select, temp_tables)
    select = engine.dialect.macros("training/structured_folds").assign_groups(
        engine.dialect.statements.subquery(select), names, bindings[spec.target.name], groups, folds
    )
    assignment = _materialize_folds(engine, select, temp_tables)
    if len(assignment.sizes) < 2:
        raise DataError(f"The training rows have one value of {groups.name!r}, and groups= needs at least two.")
    return assignment


def create_periods(
    engine: Engine,
    spec: ModelSpec,
    source: Relation,
    bindings: Bindings,
    time: ColumnBinding,
    period_count: int,
    temp_tables: ExitStack,
    groups: ColumnBinding | None = None,
) -> Folds:
    """Splits the rows into at most `period_count` consecutive ranges of `time`. It keeps the column `groups`."""
    target, weight = bindings[spec.target.name], bindings.get(spec.weight or "")
    select = engine.dialect.macros("training/structured_folds").assign_periods(
        source.sql, list_column_names(bindings, time, groups), target, weight, time, period_count
    )
    return replace(_materialize_folds(engine, select, temp_tables), is_ordered=True)


def fetch_period_labels(periods: Folds, time: ColumnBinding) -> dict[int, str]:
    """By fold, its first and last time."""
    select = periods.engine.dialect.macros("training/structured_folds").select_period_bounds(periods.table, time)
    return {int(fold): " to ".join(dict.fromkeys(bounds)) for fold, *bounds in periods.engine.fetch(select)}


def list_column_names(bindings: Bindings, *others: ColumnBinding | None) -> list[str]:
    return [column.name for column in list_source_columns([*bindings.values(), *filter(None, others)])]


def _materialize_folds(engine: Engine, select: Sql, temp_tables: ExitStack) -> Folds:
    table = engine.create_temp_table(select, temp_tables)
    sizes = engine.fetch(engine.dialect.statements.count_fold_rows(table))
    return Folds(engine, table, {int(fold): int(size) for fold, size in sorted(sizes)})


def compute_held_out_statistics(
    engine: Engine,
    spec: ModelSpec,
    folds: Folds,
    bindings: Bindings,
    temp_tables: ExitStack,
    hints: CountingHints | None = None,
    total: Sql | None = None,
) -> Sql:
    """A table partitioned by `FOLD_KEY`, in which each partition has the statistics of that fold's training rows.

    `spec` lacks that key. `total` is the statistics of a superset of the folds' rows, and each fold is subtracted
    from it, which loses digits if that fold holds an extreme outlier. Without `total`, statistics are only added.
    """
    spec = replace(spec, partition_keys=(FOLD_KEY, *spec.partition_keys))
    list_pairs = combinations if folds.is_ordered else permutations

    def copy_partitions(table: Sql, pairs: Sequence[tuple[int, int]], *, is_partitioned: bool = True) -> Sql:
        context = {"spec": spec, "statistics": table, "pairs": pairs, "is_partitioned": is_partitioned}
        return engine.dialect.render("training/copy_partitions", **context)

    def sum_other_partitions(table: Sql, keys: Sequence[int]) -> Sql:
        """Adds the other partitions of each block and, recursively, the other blocks. The work is linear in `keys`."""
        blocks = list(batched(keys, LIMITS.fold_block_size, strict=False))
        parts = [(1, copy_partitions(table, [pair for block in blocks for pair in list_pairs(block, 2)]))]
        if len(blocks) > 1:
            to_block = [(key, index) for index, block in enumerate(blocks) for key in block]
            by_block = combine_statistics(engine, spec, [(1, copy_partitions(table, to_block))], temp_tables)
            other_blocks = sum_other_partitions(by_block, range(len(blocks)))
            parts.append((1, copy_partitions(other_blocks, [(index, key) for key, index in to_block])))
        return combine_statistics(engine, spec, parts, temp_tables)

    if hints is None:  # No shifts are planned, so no summary is needed to check them.
        select = build_statistics_query(engine.dialect, spec, folds.rows, bindings)
        by_fold = engine.create_temp_table(select, temp_tables)
    else:
        by_fold = compute_statistics(engine, spec, folds.rows, bindings, temp_tables, hints).table
    if total is None:
        return sum_other_partitions(by_fold, list(folds.sizes))
    totals = copy_partitions(total, [(0, fold) for fold in folds.sizes], is_partitioned=False)
    return combine_statistics(engine, spec, [(1, totals), (-1, by_fold)], temp_tables)
