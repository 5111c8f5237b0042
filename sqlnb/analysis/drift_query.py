"""Compiles the query that compares new rows with a model's training rows. See docs/drift.md."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

from sqlnb.engines import Engine, Relation, Row
from sqlnb.kinds import Binned, Categorical
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import TermSummary
from sqlnb.scoring.query import ScoringQuery
from sqlnb.sources.checks import Check
from sqlnb.sources.columns import Bindings
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import SEGMENT_KEY, Column, ModelSpec, Term
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql, bare_identifier, format_sql
from sqlnb.sql.pipeline import CtePipeline
from sqlnb.training.plan import CountingHints, plan_statistics
from sqlnb.training.profiling import Profile

COLUMNS = {
    "feature": "TEXT",
    **dict.fromkeys(["psi", "null_rate", "training_null_rate", "unseen_rate", "training_unseen_rate"], "DOUBLE"),
    "largest_shift": "TEXT",
}
WARNING_PSI, SEVERE_PSI = 0.1, 0.25
PREFERRED_BIN_COUNT = 10
ROWS_CTE = "nb_drift_rows"
_TERM_COLUMNS = {"feature_id": "INT", "feature": "TEXT", "shape": "TEXT", "is_normalized": "INT"}
TRAINING_COLUMNS = {
    "nb_references": {"reference_id": "INT", **_TERM_COLUMNS}
    | dict.fromkeys(["center", "scale", "mean", "variance", "min_variance"], "DOUBLE"),
    "nb_training_counts": {"reference_id": "INT", "cell_type": "INT", "value": "TEXT", "position": "INT"}
    | dict.fromkeys(["n", "weight"], "DOUBLE"),
}


def list_drift_terms(spec: ModelSpec) -> list[Term]:
    """A term per scored column, and then one for the segments. A tuned model has several sets of bins per number."""
    by_column: dict[str, list[Term]] = {name: [term] for name, term in spec.main_terms.items()}
    for term in spec.terms:
        if term.edges and term.name in by_column:
            by_column[term.name].append(term)
    terms = [min(terms, key=lambda t: abs(len(t.edges) + 1 - PREFERRED_BIN_COUNT)) for terms in by_column.values()]
    if spec.segment:
        segment = Column(spec.segment.name, "text", "exact")
        terms.append(Term(max(term.id for term in spec.terms) + 1, segment, Categorical()))
    return terms


def is_segment_term(spec: ModelSpec, term: Term) -> bool:
    return spec.segment is not None and term.name == spec.segment.name


def compile_training_ctes(
    dialect: Dialect, spec: ModelSpec, tables: Mapping[str, Sql], terms: Sequence[Term]
) -> dict[str, Sql]:
    """The CTEs that describe the training rows, from the model's `tables`."""
    macros, is_weighted = dialect.macros("analysis/drift/training"), bool(spec.weight)
    bins = [
        (term.id, label, position)
        for term in terms
        if isinstance(term.kind, Binned)
        for position, label in enumerate(term.kind.labels)
    ]
    rows = [(t.id, t.name, "bin" if t.kind == "binned" else t.shape, int(t.is_normalized)) for t in terms]
    inline_rows = dialect.macros("scoring/parameters").inline_rows
    return {
        "nb_drift_terms": dialect.select_constant_rows(_TERM_COLUMNS, rows),
        "nb_references": macros.select_references(tables["statistics"], is_weighted),
        "nb_training_counts": macros.select_counts(
            tables["statistics"],
            is_weighted,
            next((term.id for term in terms if is_segment_term(spec, term)), None),
            inline_rows({"feature_id": "INT", "value": "TEXT", "position": "INT"}, bins, ()) if bins else None,
            [term.id for term in terms if term.is_limited and term.shape == "tokens" and "likelihoods" in tables],
            tables.get("likelihoods"),
        ),
    }


def read_training_ctes(snapshot: ModelSnapshot, terms: Sequence[Term]) -> dict[str, Sql]:
    """The same for the snapshot's own engine and tables."""
    tables = snapshot.get_all_tables() if any(term.is_limited for term in terms) else snapshot.tables
    return compile_training_ctes(snapshot.engine.dialect, snapshot.spec, tables, terms)


def fetch_training_rows(engine: Engine, training_ctes: Mapping[str, Sql], name: str) -> list[Row]:
    select = engine.dialect.statements.select_all(bare_identifier(name))
    rows = engine.fetch(prepend_ctes(engine.dialect, training_ctes, select))
    return sorted(rows, key=lambda row: ["" if cell is None else cell for cell in row])


def inline_training_ctes(snapshot: ModelSnapshot, terms: Sequence[Term], dialect: Dialect) -> dict[str, Sql]:
    """The same as constants, for a query in `dialect` that needs no table of the model."""
    ctes, inline_rows = read_training_ctes(snapshot, terms), dialect.macros("analysis/drift/training").inline_rows
    fractional_reference_ids = [2 * id_ + basis for id_ in snapshot.spec.fractional_term_ids for basis in (0, 1)]
    return {
        name: inline_rows(columns, fetch_training_rows(snapshot.engine, ctes, name), fractional_reference_ids)
        for name, columns in TRAINING_COLUMNS.items()
    }


def compile_observed_ctes(
    snapshot: ModelSnapshot,
    dialect: Dialect,
    source: Relation,
    bindings: Bindings,
    terms: Sequence[Term],
    checks: Sequence[Check] = (),
    scales: Mapping[int, tuple[float, float]] | None = None,
) -> dict[str, Sql]:
    """The CTEs that describe the rows of `source`. The weight column applies if it is among the `bindings`.

    `scales` has the center and scale of each term, which are otherwise read from the CTE `nb_references`.
    """
    spec = snapshot.spec
    if spec.segment:
        bindings = bindings | {spec.segment.name: bindings[SEGMENT_KEY]}
    spec = replace(spec.with_segments(()), terms=tuple(terms), weight=spec.weight if spec.weight in bindings else None)
    profiles = {spec.target.name: Profile()}
    for term in terms:
        summary = snapshot.summaries.get(term.id, TermSummary())
        profiles[term.name] = Profile(summary.non_null_count, summary.vocabulary)
    plan = plan_statistics(spec, dialect, CountingHints(source.row_count or 0, profiles))
    macros = dialect.macros("analysis/drift/observed")

    def get_rows(terms: Sequence[Term]) -> Sql:
        if not source.is_rescannable:
            return Sql(ROWS_CTE)
        rows: Sql = dialect.statements.subquery(macros.select_rows(spec, terms, source.sql, bindings, checks))
        return rows

    ctes = {} if source.is_rescannable else {ROWS_CTE: macros.select_rows(spec, terms, source.sql, bindings, checks)}
    return {**ctes, "nb_observed": macros.select(spec, plan, bindings, get_rows, scales)}


def _compile_select(
    dialect: Dialect, ctes: Mapping[str, Sql], terms: Sequence[Term], columns: Collection[str] = COLUMNS
) -> Sql:
    """`ctes` are those of the training rows, and then those of the observed rows."""
    comparison = _compile_comparison(dialect, any(term.is_normalized for term in terms), tuple(columns))
    return prepend_ctes(dialect, ctes, comparison)


def compile_live_select(
    snapshot: ModelSnapshot,
    rows: Relation,
    bindings: Bindings,
    terms: Sequence[Term],
    columns: Collection[str] = COLUMNS,
) -> Sql:
    dialect = snapshot.engine.dialect
    # Only DuckDB is known to read each column on its own. Counting the rows could take a scan, so they may be many.
    is_columnar, row_count = rows.is_rescannable and dialect.is_native, rows.row_count or LIMITS.large_table_row_count
    rows = replace(rows, is_rescannable=is_columnar, row_count=row_count)
    ctes = read_training_ctes(snapshot, terms) | compile_observed_ctes(snapshot, dialect, rows, bindings, terms)
    return _compile_select(dialect, ctes, terms, columns)


def compile_export_select(snapshot: ModelSnapshot, query: ScoringQuery, training_ctes: Mapping[str, Sql]) -> Sql:
    """For the table of an exported scoring `query`, which may be a view and need not have the weight column."""
    terms, source = list_drift_terms(snapshot.spec), replace(query.source, is_rescannable=False)
    bindings = {key: column for key, column in query.bindings.items() if key != snapshot.spec.weight}
    observed_ctes = compile_observed_ctes(snapshot, query.dialect, source, bindings, terms, query.checks)
    return _compile_select(query.dialect, {**training_ctes, **observed_ctes}, terms)


@cache
def _compile_comparison(dialect: Dialect, has_normalized: bool, columns: tuple[str, ...]) -> Sql:
    macros = dialect.macros("analysis/drift/comparison")
    return format_sql(t", {macros.compare(has_normalized)}\n{macros.select_result(columns)}")


def prepend_ctes(dialect: Dialect, ctes: Mapping[str, Sql], select: Sql) -> Sql:
    pipeline = CtePipeline(dialect)
    for name, cte in ctes.items():
        pipeline.add_cte(name, cte, hint=dialect.get_cte_hint(is_inlined=False) if name == ROWS_CTE else "")
    return format_sql(t"WITH\n{pipeline.compile_ctes()}\n{select}")
