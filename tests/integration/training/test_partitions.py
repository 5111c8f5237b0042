"""Each partition of a partitioned model equals a separate fit of its rows."""

import statistics
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pytest

import sqlnb
from sqlnb.engines import connect
from sqlnb.parameters.snapshot import create_temp_snapshot
from sqlnb.sources.binding import bind_columns, get_schema_hints
from sqlnb.sources.columns import bind_as_is
from sqlnb.sources.source import open_source
from sqlnb.spec.limits import LIMITS
from sqlnb.training.folds import FOLD_KEY, compute_held_out_statistics, create_folds
from sqlnb.training.plan import CountingHints
from sqlnb.training.profiling import Profile
from sqlnb.training.statistics import compute_statistics
from tests.support.examples import MIXED_KINDS, TEXT_KINDS, generate_mixed_rows
from tests.support.marks import except_spark, mark_slow_except

KEY_WIDTHS = {"priors": 2, "likelihoods": 5, "gaussians": 4}  # the leading columns that identify a row


@contextmanager
def open_training_table(warehouse, rows, spec):
    warehouse.create("train", rows)
    with closing(connect(warehouse.db, warehouse.dialect)) as engine, engine.acquire_connection(), ExitStack() as stack:
        source = open_source(engine, "train", stack, get_schema_hints(spec))
        yield engine, source, bind_columns(engine, source, spec, spec.terms, labelled=True, weighted=True), stack


def fetch_parameters(engine, spec, table, stack):
    snapshot = create_temp_snapshot(engine, spec.assume_variants(), table, stack)
    return {name: engine.fetch(engine.dialect.statements.select_all(snapshot.tables[name])) for name in spec.tables[1:]}


def assert_partition_equals_fit(parameters, key, rows, model, db):
    db_options = {"db": db, "name": "expected", "replace": True}
    sqlnb.fit(rows, model.target, tune=model, **db_options)
    for name, all_rows in parameters.items():
        actual = sorted(tuple(row[len(key) :]) for row in all_rows if tuple(row[: len(key)]) == key)
        expected, width = sorted(db.sql(f"FROM expected_{name}").fetchall()), KEY_WIDTHS[name]
        assert [row[:width] for row in actual] == [row[:width] for row in expected], (name, key)
        numbers = [[number for row in table for number in row[width:]] for table in (actual, expected)]
        assert numbers[0] == pytest.approx(numbers[1], rel=1e-9, abs=1e-9), (name, key)


def create_example(dialect, fold_count):
    """Fold 0 has a class of its own, and the most frequent spelling of `city` depends on the fold."""
    rows = generate_mixed_rows(120)
    for index, row in enumerate(rows):
        fold = index % fold_count
        city = "Lima" if index % 5 == 0 else "Paris" if fold == 0 else "PARIS"
        row |= {"fold": fold, "region": index // 60, "city": city, "y": "0" if index == 0 else row["y"]}
    kinds = MIXED_KINDS | {"city": "categorical"} | ({} if dialect == "sqlite" else TEXT_KINDS)
    return rows, sqlnb.fit(rows, "y", features=list(kinds), kinds=kinds, weight="w")


@except_spark
@pytest.mark.slow
def test_each_combination_of_two_keys_equals_a_separate_fit(warehouse, db):
    rows, model = create_example(warehouse.dialect, 2)
    spec = replace(model.spec, partition_keys=("region", "fold"))
    with open_training_table(warehouse, rows, spec) as (engine, source, bindings, stack):
        # These hints choose the plan of a large table, with preaggregated groups and shifts.
        profiles = {column.name: Profile(120, 4, flag_count=1) for column in spec.columns}
        table = compute_statistics(engine, spec, source, bindings, stack, CountingHints(10**6, profiles)).table
        parameters = fetch_parameters(engine, spec, table, stack)
    for key in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        assert_partition_equals_fit(parameters, key, [r for r in rows if (r["region"], r["fold"]) == key], model, db)


@pytest.mark.parametrize(("fold_count", "uses_total"), [(3, False), (3, True), (23, False)])
@pytest.mark.slow
@except_spark
def test_held_out_partition_equals_a_fit_of_the_other_folds(warehouse, db, fold_count, uses_total):
    rows, model = create_example(warehouse.dialect, fold_count)
    spec = model.spec
    with open_training_table(warehouse, rows, spec) as (engine, source, bindings, stack):
        folds = create_folds(engine, spec, source, bindings, bind_as_is(source, "fold"), stack)
        total = compute_statistics(engine, spec, source, bindings, stack).table if uses_total else None
        table = compute_held_out_statistics(engine, spec, folds, bindings, stack, total=total)
        parameters = fetch_parameters(engine, replace(spec, partition_keys=(FOLD_KEY,)), table, stack)
    for fold in (0, fold_count - 1):
        assert_partition_equals_fit(parameters, (fold,), [row for row in rows if row["fold"] != fold], model, db)


@pytest.mark.slow
@pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql", "clickhouse", "bigquery")  # Minutes on Spark and Trino.
def test_outlier_in_one_of_1000_folds_costs_the_other_rows_no_precision(warehouse):
    rows = [{"fold": index // 2, "x": 1e15 if index == 0 else index % 7 / 10, "y": "a"} for index in range(2_000)]
    spec = sqlnb.fit(rows, "y", features=["x"]).spec
    with open_training_table(warehouse, rows, spec) as (engine, source, bindings, stack):
        folds = create_folds(engine, spec, source, bindings, bind_as_is(source, "fold"), stack)
        table = compute_held_out_statistics(engine, spec, folds, bindings, stack)
        gaussians = fetch_parameters(engine, replace(spec, partition_keys=(FOLD_KEY,)), table, stack)["gaussians"]
    others = [row["x"] for row in rows[2:]]
    assert len(gaussians) == 1_000
    assert min(gaussians)[5:8] == pytest.approx(
        (1_998, statistics.mean(others), statistics.variance(others)), rel=1e-12
    )


@pytest.mark.parametrize("has_rare_class", mark_slow_except([False, True], False))
@pytest.mark.parametrize("max_likelihoods", mark_slow_except([0, 10**6], 10**6))
def test_cross_validation_equals_a_fit_per_fold(monkeypatch, max_likelihoods, has_rare_class):
    monkeypatch.setattr(LIMITS, "max_partitioned_likelihoods", max_likelihoods)
    rows = [row | {"fold": row["id"] % 2} for row in generate_mixed_rows(60)]
    rows[0]["y"] = "rare" if has_rare_class else "a"
    kinds = MIXED_KINDS | TEXT_KINDS | {"skewed": "gaussian", "body": sqlnb.Multinomial(normalize=True)}
    options = {"features": list(kinds), "kinds": kinds}
    evaluations = [
        sqlnb.fit([row for row in rows if row["fold"] != fold], "y", **options).evaluate(rows[fold::2], top=2)
        for fold in (0, 1)
    ]
    actual = sqlnb.cross_validate(rows, "y", folds="fold", top=2, **options)
    for metric in ("accuracy", "top_accuracy", "log_loss"):
        expected = sum(getattr(evaluation, metric) * evaluation.rows for evaluation in evaluations) / actual.rows
        assert getattr(actual, metric) == pytest.approx(expected, rel=1e-9)
