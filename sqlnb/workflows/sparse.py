"""Trains and scores on a SciPy CSR matrix, in memory. DuckDB reads its arrays as one row per stored value."""

import secrets
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

lazy import numpy as np
lazy import pandas as pd

from sqlnb.engines import DuckDBEngine, Engine
from sqlnb.errors import OptionError, format_values
from sqlnb.kinds import Kind, Tokens
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import summarize_statistics
from sqlnb.sources.binding import bind_columns, get_training_hints
from sqlnb.sources.source import Source, open_source
from sqlnb.spec.model_spec import Column, ModelSpec, Term
from sqlnb.spec.options import FitOptions
from sqlnb.sql.fragments import Sql
from sqlnb.storage.history import Change
from sqlnb.storage.repository import ModelRepository
from sqlnb.training.statistics import combine_statistics, compute_statistics, validate_statistics

FEATURE_NAME = "features"
SUPPORTED_OPTIONS = {"alpha", "binary", "min_count", "max_vocabulary"}


def fit_matrix(repository: ModelRepository, matrix: Any, labels: Any, options: FitOptions, kind: Kind) -> ModelSnapshot:
    """`labels` is a DataFrame of the target and weight of `options`, with a row for each row of `matrix`."""
    if not isinstance(kind, Tokens):
        raise OptionError(f"A sparse matrix takes the kind multinomial, complement or bernoulli, not {kind}.")
    if unsupported := kind.options().keys() - SUPPORTED_OPTIONS:
        raise OptionError(f"{format_values(sorted(unsupported))} applies only to text, not to a sparse matrix.")
    with repository.engine.acquire_connection("write"), ExitStack() as temp_tables:
        rows = _open_labels(repository.engine, labels, options, temp_tables)
        target = Column(options.target, rows.get_column_type(options.target), "exact")
        spec = options.create_spec(target, [Term(1, Column(FEATURE_NAME, "list"), kind, reason="a sparse matrix")])
        return _write_counts(
            repository, replace(spec, fit_ids=(secrets.token_hex(6),)), matrix, rows, None, temp_tables
        )


def add_matrix(repository: ModelRepository, base: ModelSnapshot, matrix: Any, labels: Any) -> ModelSnapshot:
    with ExitStack() as temp_tables:
        rows = _open_labels(repository.engine, labels, FitOptions(base.spec.target.name), temp_tables)
        return _write_counts(repository, base.spec, matrix, rows, base, temp_tables)


def compute_probabilities(snapshot: ModelSnapshot, matrix: Any) -> Any:
    """An array with a row for each row of `matrix`, and a column for each of the snapshot's classes."""
    return _score_matrix(snapshot, matrix, None).reshape(matrix.shape[0], len(snapshot.classes))


def predict_class_indexes(snapshot: ModelSnapshot, matrix: Any) -> Any:
    return _score_matrix(snapshot, matrix, snapshot.spec.rules.resolve(snapshot.classes)) - 1


def measure_columns(snapshot: ModelSnapshot, column_count: int) -> Any:
    """Each column's information about the class."""
    select = snapshot.engine.dialect.macros("workflows/sparse").measure_information(snapshot.tables)
    indexes, values = snapshot.engine.fetch_arrays(select)
    return np.bincount(indexes, values, column_count).clip(0)


def _score_matrix(snapshot: ModelSnapshot, matrix: Any, rules: object) -> Any:
    engine, tables = snapshot.engine, snapshot.get_all_tables()
    with ExitStack() as temp_tables:
        entries, macros = _register_entries(engine, matrix, temp_tables), engine.dialect.macros("workflows/sparse")
        return engine.fetch_arrays(macros.score(entries, matrix.shape[0], snapshot.spec, tables, rules))[0]


def _open_labels(engine: Engine, labels: Any, options: FitOptions, temp_tables: ExitStack) -> Source:
    return open_source(engine, labels.assign(row_index=range(len(labels))), temp_tables, get_training_hints(options))


def _register_entries(engine: Engine, matrix: Any, temp_tables: ExitStack) -> Sql:
    """Only the row indexes are a new array."""
    row_indexes = np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))
    columns = {"row_index": row_indexes, "column_index": matrix.indices, "amount": matrix.data}
    return cast(DuckDBEngine, engine).register(pd.DataFrame(columns, copy=False), temp_tables)


def _write_counts(
    repository: ModelRepository,
    spec: ModelSpec,
    matrix: Any,
    rows: Source,
    base: ModelSnapshot | None,
    temp_tables: ExitStack,
) -> ModelSnapshot:
    engine, [term], known = repository.engine, spec.terms, base.tables["statistics"] if base else None
    macros = engine.dialect.macros("workflows/sparse")
    rows = replace(
        rows, sql=macros.add_documents(rows.sql, term), columns={**rows.columns, term.name: "VARCHAR[]"}, position=None
    )
    bindings = bind_columns(
        engine, rows, spec, [term], labelled=True, weighted=True, statistics=known, adds_classes=True
    )
    entries = _register_entries(engine, matrix, temp_tables)
    tokens = macros.count_tokens(entries, rows.sql, term, bindings[spec.target.name], bindings[str(spec.weight)])
    parts = [compute_statistics(engine, spec, rows, bindings, temp_tables).table, tokens, *filter(None, [known])]
    table = combine_statistics(engine, spec, [(1, part) for part in parts], temp_tables)
    engine.execute(engine.dialect.statements.insert(table, macros.count_empty_columns(table, term, matrix.shape[1])))
    statistics = summarize_statistics(engine, spec, table)
    change = Change("update" if base else "fit")
    return repository.write(validate_statistics(engine, spec, statistics), statistics, change, replacing=base or False)
