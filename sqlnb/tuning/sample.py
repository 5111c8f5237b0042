"""All that tuning reads from the database: a bounded sample row by row, and the counts of all rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sqlnb.engines import Engine, Relation
from sqlnb.kinds import Binned
from sqlnb.parameters.snapshot import create_temp_snapshot
from sqlnb.scoring.compiler import build_events
from sqlnb.scoring.parameter_sources import TableParameters
from sqlnb.scoring.query import ScoringQuery
from sqlnb.spec.model_spec import Term
from sqlnb.sql.fragments import Sql
from sqlnb.training import statistics as training_statistics
from sqlnb.training.counting import TrainingPlan
from sqlnb.training.folds import create_folds
from sqlnb.tuning.basis import Array
from sqlnb.tuning.labels import Labels

FOLD_COUNT = 5
MIN_ROWS, MAX_ROWS = 50, 100_000
MAX_CELLS = 40_000_000  # rows times classes times terms
CHARACTERS_PER_TERM = 4  # A text of this length costs as much as one term.
SAMPLE_INDEX = Sql("t.nb_sample_index")
FITTED_COLUMNS = {"feature_id": "INT", "cell": "INT", "class_id": "INT", "correction": "DOUBLE"}


class Sample:
    def __init__(
        self, engine: Engine, source: Relation, plan: TrainingPlan, term_count: int, temp_tables: ExitStack
    ) -> None:
        self.engine, self.source, self.plan = engine, source, plan
        spec, bindings = plan.spec, plan.bindings
        # A spec with no terms gives only the classes, with their shares of the rows as priors.
        class_spec = replace(spec, terms=(), priors=None, variant_feature_ids=())
        statistics = training_statistics.compute_statistics(engine, class_spec, source, bindings, temp_tables)
        classes = create_temp_snapshot(engine, class_spec, statistics.table, temp_tables)
        self.classes, self.priors = [class_.text for class_ in classes.classes], classes.tables["priors"]
        cells_per_row = (term_count + self._fetch_text_length() / CHARACTERS_PER_TERM) * len(self.classes)
        size = max(min(MAX_ROWS, MAX_CELLS // cells_per_row), MIN_ROWS)
        share = min(1, size / statistics.summaries[0].non_null_count)
        self.folds = create_folds(engine, spec, source, bindings, FOLD_COUNT, temp_tables, share, plan.groups)
        context = {"spec": spec, "bindings": bindings, "sample": self.folds.table, "priors": self.priors}
        _, class_ids, weights, folds = engine.fetch_arrays(engine.dialect.render("tuning/labels", **context))
        log_priors = np.array([class_.evidence for class_ in classes.classes])
        self.labels = Labels(class_ids.astype(int) - 1, weights / weights.mean(), folds.astype(int), log_priors)
        self.mean_weight = float(weights.mean())

    def compute_quantile_edges(self, term: Term, bin_count: int) -> tuple[float, ...]:
        arguments = self.engine, self.plan.spec, self.folds.rows, self.plan.bindings
        return training_statistics.compute_bin_edges(*arguments, replace(term, kind=Binned(bins=bin_count)))

    def _fetch_text_length(self) -> float:
        if not (terms := self.plan.spec.get_terms_by_shape("tokens")):
            return 0
        context = {"source": self.source.sql, "bindings": self.plan.bindings, "terms": terms}
        return round(float(self.engine.fetch(self.engine.dialect.render("tuning/text_length", **context))[0][0]))


class CountedTerms:
    """The statistics of `terms` over all rows. Python knows their values only as cells: see parameters/cells.sql."""

    def __init__(self, sample: Sample, terms: Sequence[Term], temp_tables: ExitStack) -> None:
        self._sample, engine, plan = sample, sample.engine, sample.plan
        self._queries = engine.dialect.macros("tuning/cells")
        spec = replace(
            plan.spec,
            terms=tuple(terms),
            priors=None,
            variant_feature_ids=(),
            has_corrections=True,
            prior_smoothed_term_ids=tuple(term.id for term in terms if term.shape == "value"),
        )
        self.statistics = training_statistics.compute_statistics(
            engine, spec, sample.source, plan.bindings, temp_tables, plan.hints
        )
        self.spec = training_statistics.validate_statistics(engine, spec, self.statistics)
        tables = self.statistics.table, sample.priors
        self._cells = engine.create_temp_table(self._queries.select(self.spec, *tables), temp_tables)
        select = self._queries.select_counts(self.spec, self._cells, *tables)
        # By term id, a sparse array by cell and class.
        self.counts = {
            term_id: _create_sparse(weights, cells, class_ids - 1, (int(cells.max()) + 1, len(sample.classes)))
            for term_id, (cells, class_ids, weights) in self._fetch_by_term(select)
        }

    def fetch_row_cells(self) -> dict[int, Any]:
        """By term id, a sparse array by sampled row and cell that is 1 where the row has the value or token."""
        sample = self._sample
        rows = replace(sample.folds.rows, position=SAMPLE_INDEX)
        query = ScoringQuery(sample.engine.dialect, self.spec, rows, sample.plan.bindings, TableParameters({}), ())
        select = self._queries.select_row_cells(self.spec, self._cells, build_events(query, reads_parameters=False))
        row_count = sample.labels.row_count
        return {
            term_id: _create_sparse(np.ones(len(cells)), indexes, cells, (row_count, self.counts[term_id].shape[0]))
            for term_id, (indexes, cells) in self._fetch_by_term(select)
        }

    def store_corrections(self, tables: Mapping[Term, tuple[Array, Array]], temp_tables: ExitStack) -> Sql:
        """A table of corrections. `tables` has, by term, some cells and an array by those cells and class."""
        engine, rows = self._sample.engine, []
        for term, (cells, table) in tables.items():
            rounded = table.astype(float).round(5)
            indexes, class_indexes = np.nonzero(rounded)
            columns = cells[indexes].tolist(), (class_indexes + 1).tolist(), rounded[indexes, class_indexes].tolist()
            rows += [(term.id, *row) for row in zip(*columns, strict=True)]
        fitted = engine.upload(FITTED_COLUMNS, rows, temp_tables)
        select = self._queries.select_corrections(self._cells, fitted, self._sample.priors)
        return engine.create_temp_table(select, temp_tables)

    def _fetch_by_term(self, select: Sql) -> Iterator[tuple[int, list[Array]]]:
        term_ids, *columns = self._sample.engine.fetch_arrays(select) or [np.zeros(0)]
        order = np.argsort(term_ids.astype(np.int16), kind="stable")
        for indexes in np.split(order, np.flatnonzero(np.diff(term_ids[order])) + 1) if len(order) else ():
            yield int(term_ids[indexes[0]]), [column[indexes] for column in columns]


def _create_sparse(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
    """In single precision, so that the order in which an engine adds cannot change what is chosen."""
    return sparse.csr_array((values.astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))), shape)
