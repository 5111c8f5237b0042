"""Reads the models that SQL trained without Python: a model table, or a script's tables with bins or weights.

Their spec is complete only once their rows are read, and their bins are numbered. SQL owns them, so they are read-only.
"""

from collections.abc import Mapping
from dataclasses import replace

from sqlnb.engines import Engine
from sqlnb.errors import UnsupportedFormatError
from sqlnb.kinds import KINDS_BY_RULE, Binned, Counted, Kind, as_kind
from sqlnb.parameters.schema import MODEL_TABLE_FORMAT
from sqlnb.parameters.snapshot import ModelSnapshot, derive_tables
from sqlnb.spec.datatypes import SQL_TYPE
from sqlnb.spec.model_spec import SQL_TUNING_NOTE, Column, ModelSpec, Term
from sqlnb.sql.fragments import Sql
from sqlnb.storage.manifest import compute_digest

Edges = Mapping[int, Mapping[str, float | None]]  # by term id, the upper edge of each numbered bin; None for the last


def read_model_table(engine: Engine, table: Sql) -> ModelSnapshot:
    """A table of `nb_fit` or of the dbt package."""
    queries = engine.dialect.macros("storage/sql_models")
    rows, revision = sorted(engine.fetch(queries.select_terms(table))), fetch_revision(engine, table)
    if any(format_ != MODEL_TABLE_FORMAT for _, format_, *_ in rows):
        raise UnsupportedFormatError(f"The table {table} has a newer format than this sqlnb reads. Upgrade sqlnb.")
    (_, _, target, target_type, _, _, alpha, tuning), *columns = rows
    terms = tuple(
        Term(id_, Column(name, type_), _create_kind(kind, own_alpha if tuning else None), reason=reason)
        for id_, _, name, type_, kind, reason, own_alpha, _ in columns
        if kind
    )
    label_type = engine.describe_table(table)["label"] if engine.preserves_types else ""
    spec = ModelSpec(
        Column(target, target_type),
        terms,
        alpha,
        tuning=SQL_TUNING_NOTE if tuning else None,
        prior_smoothed_term_ids=tuple(term.id for term in terms if tuning and term.shape == "value"),
        target_type=label_type if target_type != "text" and SQL_TYPE.fullmatch(label_type) else None,
        excluded_columns=tuple((name, reason) for _, _, name, _, kind, reason, *_ in columns if not kind),
    )
    edges: dict[int, dict[str, float | None]] = {}
    for term_id, value, edge in engine.fetch(queries.select_bins(table)) if tuning else ():
        edges.setdefault(term_id, {})[value] = edge
    weights = {row[0]: row[-1] for row in rows if tuning}
    return _create_snapshot(engine, spec.assume_variants(), queries.select_statistics(table), edges, weights, revision)


def fetch_revision(engine: Engine, table: Sql) -> str:
    """Text that changes when the model `table` does."""
    return compute_digest(str(engine.fetch(engine.dialect.macros("storage/sql_models").select_checksum(table))))[:12]


def list_script_roles(spec: ModelSpec) -> list[str]:
    """The tables from which a script's `spec` has to be completed. A spec that Python trained has none."""
    has_open_bins = any(isinstance(term.kind, Binned) and term.kind.edges is None for term in spec.terms)
    has_open_weights = spec.is_tuned_in_sql and not spec.fit_ids
    return ["edges"] * has_open_bins + ["weights"] * has_open_weights


def complete_script_model(snapshot: ModelSnapshot, tables: Mapping[str, Sql]) -> ModelSnapshot:
    """`tables` has those of `list_script_roles`."""
    engine, spec, select_all = snapshot.engine, snapshot.spec, snapshot.engine.dialect.statements.select_all
    edges: dict[int, dict[str, float | None]] = {}
    if "edges" in tables:
        cells = iter(*engine.fetch(select_all(tables["edges"])))
        for term in spec.terms:
            if isinstance(term.kind, Binned) and term.kind.edges is None:
                inner = {
                    f"bin {number}": edge for number in range(1, term.kind.bins) if (edge := next(cells)) is not None
                }
                edges[term.id] = {**inner, f"bin {term.kind.bins}": None}
    weights: dict[int, float] = dict(engine.fetch(select_all(tables["weights"]))) if "weights" in tables else {}
    return _create_snapshot(engine, spec, snapshot.tables["statistics"], edges, weights, snapshot.revision)


def _create_kind(name: str, alpha: float | None) -> Kind:
    kind = KINDS_BY_RULE.get(name) or as_kind(name)
    return replace(kind, alpha=alpha) if alpha and isinstance(kind, Counted) else kind


def _create_snapshot(
    engine: Engine, spec: ModelSpec, statistics: Sql, edges: Edges, weights: Mapping[int, float], revision: str
) -> ModelSnapshot:
    """Its tables are subqueries, so that loading writes nothing."""
    terms, labels = [], list[tuple[int, str, str]]()
    for term in spec.terms:
        kind = term.kind
        if isinstance(kind, Binned) and kind.edges is None:
            bins = sorted(edges.get(term.id, {}).items(), key=lambda item: (item[1] is None, item[1]))
            kind = replace(kind, edges=tuple(edge for _, edge in bins if edge is not None))
            labels += [(term.id, value, label) for (value, _), label in zip(bins, kind.labels, strict=False)]
        terms.append(replace(term, kind=kind, weight=float(weights.get(term.id, 1))))
    spec, dialect = replace(spec, terms=tuple(terms), fit_ids=(revision,)), engine.dialect
    label_bins = dialect.macros("storage/sql_models").label_bins
    labelled = label_bins(statistics, labels, spec.partition_keys) if labels else statistics
    tables = derive_tables(dialect, spec, labelled, lambda _, select: dialect.statements.subquery(select))
    return ModelSnapshot(engine, spec, tables, revision, is_read_only=True)
