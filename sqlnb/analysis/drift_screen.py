"""Finds quickly the terms that may have drifted, for the warning of every scoring call.

The engine only counts. analysis/drift/comparison.sql then runs on those counts in an in-memory SQLite, since an engine
takes longer to plan it than to score a few rows.
"""

import math
import re
import sqlite3
from collections.abc import Callable, Sequence
from functools import cache, partial
from weakref import WeakKeyDictionary, finalize

from sqlnb.analysis import drift_query
from sqlnb.engines import Relation, Row
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.sources.columns import Bindings
from sqlnb.sources.source import Source
from sqlnb.spec.model_spec import Term
from sqlnb.sql.dialects.sqlite import SQLITE
from sqlnb.sql.fragments import Sql

MAX_SCREENED_VALUES = 100  # Of a term with more, only the NULL and unseen rates are screened.
# Not every build of SQLite has these.
_FUNCTIONS: dict[str, Callable[..., float]] = {"ln": math.log, "sqrt": math.sqrt, "floor": math.floor, "power": pow}


class DriftScreen:
    """What the calls on one snapshot share. It holds no reference to the snapshot, which is its key in `_screens`."""

    def __init__(self, snapshot: ModelSnapshot, terms: Sequence[Term]) -> None:
        engine, dialect, statistics = snapshot.engine, snapshot.engine.dialect, snapshot.tables["statistics"]
        sizes = snapshot.get_vocabulary_sizes()
        pooled_terms = [t for t in terms if t.kind != "binned" and sizes.get(t.id, 0) > MAX_SCREENED_VALUES]
        macros, arguments = dialect.macros("analysis/drift/screen"), (terms, pooled_terms, statistics)
        ctes = drift_query.compile_training_ctes(dialect, snapshot.spec, {"statistics": statistics}, terms)
        references = drift_query.fetch_training_rows(engine, ctes, "nb_references")
        counts = engine.fetch(drift_query.prepend_ctes(dialect, ctes, macros.select_training_counts(*arguments)))
        self.reads_statistics = bool(pooled_terms)
        self._terms, self._select = terms, macros.select_observed(*arguments)
        self._scales = {feature_id: (center, scale) for _, feature_id, _, _, _, center, scale, *_ in references}
        self._bindings: Bindings = {}  # of the last call, for which `_observed_ctes` were compiled
        self._observed_ctes: dict[str, Sql] = {}
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)  # The engine's lock guards it.
        finalize(self, self._connection.close)
        for name, function in _FUNCTIONS.items():
            self._connection.create_function(name, -1, partial(_call_unless_null, function))
        observed = dict.fromkeys(["n", "weight", *dialect.macros("analysis/drift/observed").SUMS], "DOUBLE")
        tables = drift_query.TRAINING_COLUMNS | {"nb_observed": {"feature_id": "INT", "value": "TEXT", **observed}}
        for name, columns in tables.items():
            self._connection.execute(f"CREATE TABLE {name} ({', '.join(map(' '.join, columns.items()))})")
        self._replace_rows("nb_references", references)
        self._replace_rows("nb_training_counts", counts)

    def compile_select(self, snapshot: ModelSnapshot, rows: Sql, row_count: int, bindings: Bindings) -> Sql:
        """The engine's query for the counts of the first `row_count` rows."""
        dialect, head = snapshot.engine.dialect, Relation(Sql("nb_head"), is_rescannable=False)
        if bindings != self._bindings:
            ctes = drift_query.compile_observed_ctes(snapshot, dialect, head, bindings, self._terms, (), self._scales)
            self._bindings, self._observed_ctes = dict(bindings), ctes
        ctes = {head.sql: dialect.statements.select_all(rows, row_count), **self._observed_ctes}
        return drift_query.prepend_ctes(dialect, ctes, self._select)

    def compute_indexes(self, counts: Sequence[Row]) -> dict[int, float]:
        self._replace_rows("nb_observed", counts)
        return dict(self._connection.execute(_compile_comparison()))

    def _replace_rows(self, table: str, rows: Sequence[Row]) -> None:
        with self._connection:
            self._connection.execute(f"DELETE FROM {table}")
            if rows:
                self._connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


_screens = WeakKeyDictionary[ModelSnapshot, DriftScreen]()


def screen_terms(
    snapshot: ModelSnapshot, source: Source, row_count: int, bindings: Bindings, terms: Sequence[Term]
) -> list[Term]:
    """Those of `terms`, which are all of `list_drift_terms`, that have drifted in the first `row_count` rows."""
    engine, records = snapshot.engine, source.records
    screen = _screens.get(snapshot) or _screens.setdefault(snapshot, DriftScreen(snapshot, terms))
    compile_select, statement = partial(screen.compile_select, snapshot, row_count=row_count, bindings=bindings), None
    if records and engine.can_prepare and not screen.reads_statistics:  # DuckDB would plan it again.
        key = ("drift", snapshot.revision, records.sql_with_parameters, *bindings.values())
        if name := engine.get_prepared_statement(key, partial(compile_select, records.sql_with_parameters)):
            statement = engine.dialect.statements.execute(name, records.lists)
    indexes = screen.compute_indexes(engine.fetch(statement or compile_select(source.sql)))
    return [term for term in terms if indexes.get(term.id, 0) > drift_query.SEVERE_PSI]


def _call_unless_null(function: Callable[..., float], *arguments: float | None) -> float | None:
    return None if None in arguments else float(function(*arguments))


@cache
def _compile_comparison() -> str:
    """Without sqlglot, whose import would slow a short command."""
    ctes = SQLITE.macros("analysis/drift/comparison").measure(False)
    select = f"WITH {ctes} SELECT d.feature_id, COALESCE(d.psi, 0) FROM nb_drift_features AS d"
    return re.sub(r"\bLEAST\b", "MIN", re.sub(r"\bGREATEST\b", "MAX", select))
