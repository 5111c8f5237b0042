"""The schema, the statement budget and the error types of stored models."""

import logging
import sqlite3
from contextlib import closing

import duckdb
import pytest

import sqlnb
from sqlnb import errors
from sqlnb.parameters.schema import TABLES
from tests.support.examples import query_file

FIT_OPTIONS = {"kinds": {"colour": "categorical", "size": "gaussian"}, "features": ["colour", "size"]}


@pytest.fixture
def db(db):
    db.execute(
        "CREATE TABLE t AS SELECT range AS id, 'c' || range % 3 AS colour, sqrt(range) AS size, 'y' || range % 2 AS y "
        "FROM range(300)"
    )
    return db


@pytest.mark.slow
def test_stored_tables_have_the_declared_columns(db):
    sqlnb.fit("t", "y", db=db, **FIT_OPTIONS)
    sqlnb.fit(
        [{"c": c, "y": y} for c, y in zip("ppqq" * 20, "aaab" * 20, strict=True)], "y", tune=True, db=db, name="tuned"
    )
    for role, schema in TABLES.items():
        name = "tuned" if role in ("corrections", "effects") else "model"
        assert db.table(f"{name}_{role}").columns == list(schema.columns)


@pytest.mark.parametrize("extra_column", ["", ", note STRUCT(a INT, b INT)", ', "a, b" INT', ", z INT DEFAULT 1"])
def test_only_a_table_with_exactly_the_declared_columns_is_dropped(db, extra_column):
    sqlnb.fit("t", "y", db=db, **FIT_OPTIONS)
    columns = "class_id INT NOT NULL, class TEXT, n DECIMAL(9, 2), prior DOUBLE, evidence DOUBLE"
    db.execute(f"CREATE OR REPLACE TABLE model_priors ({columns}{extra_column})")
    sqlnb.drop(db)
    assert db.sql("SHOW TABLES").fetchall() == [("model_priors",)] * bool(extra_column) + [("t",)]


@pytest.mark.slow
def test_likelihoods_view_has_an_explicit_marker(db, monkeypatch):
    sqlnb.fit("t", "y", db=db, **FIT_OPTIONS)
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_stored_likelihoods", 0)
    sqlnb.fit("t", "y", db=db, replace=True, **FIT_OPTIONS)
    [(definition,)] = db.sql("SELECT sql FROM duckdb_views() WHERE view_name = 'model_likelihoods'").fetchall()
    assert "sqlnb_likelihoods_view" in definition
    db.execute("CREATE OR REPLACE VIEW model_likelihoods AS FROM range(1) AS sqlnb_likelihoods_view")
    assert sqlnb.load(db).classes == ["y0", "y1"]
    db.execute("CREATE OR REPLACE VIEW model_likelihoods AS FROM range(1)")
    with pytest.raises(errors.CorruptModelError, match="model_likelihoods"):
        sqlnb.load(db)


def test_operations_stay_within_their_statement_budget(db, caplog):
    def count_statements(operation):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "sqlnb"):
            operation()
        return len(caplog.records)

    assert 0 < count_statements(lambda: sqlnb.fit("t", "y", db=db, **FIT_OPTIONS)) <= 30
    assert count_statements(lambda: sqlnb.fit("t", "y", db=db, replace=True, **FIT_OPTIONS)) <= 33
    assert count_statements(lambda: sqlnb.load(db)) <= 5
    model = sqlnb.fit("t", "y", db=db, replace=True, **FIT_OPTIONS)
    # The first call also fetches what the drift warning needs of the training rows.
    assert count_statements(lambda: model.predict("t", keep="id").fetchall()) <= 8
    assert count_statements(lambda: model.predict("t", keep="id").fetchall()) <= 6
    assert count_statements(lambda: model.update("t")) <= 33
    assert count_statements(lambda: model.evaluate("t")) <= 16
    assert count_statements(lambda: model.measure_drift("t").fetchall()) <= 8


def test_a_csv_file_is_parsed_once_per_operation(db, tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,plan,spend,y\n1,free,1.5,a\n2,paid,NA,b\n3,free,2.5,b\n")
    db.execute("CALL enable_logging('QueryLog')")
    sqlnb.fit(path, "y", db=db).predict(path).df()
    queries = db.sql("SELECT message FROM duckdb_logs WHERE type = 'QueryLog'").fetchall()
    assert sum(query.count("read_csv(") for (query,) in queries) == 2


@pytest.mark.parametrize("file_name", ["shop.duckdb", "absent.duckdb", "absent.sqlite"])
def test_missing_model_or_file_raises_model_not_found_error(path, file_name):
    with pytest.raises(errors.ModelNotFoundError):
        sqlnb.load(path.with_name(file_name), "absent")


def test_edited_table_raises_corrupt_model_error(path):
    query_file(path, "UPDATE play_priors SET prior = 0.5")
    with pytest.raises(errors.CorruptModelError, match="checksum"):
        sqlnb.load(path, "play")


def test_locked_duckdb_file_raises_concurrent_write_error(path, monkeypatch):
    monkeypatch.setattr("sqlnb.engines.duckdb_file.LOCK_TIMEOUT_SECONDS", 0)
    with duckdb.connect(path), pytest.raises(errors.ConcurrentWriteError):
        sqlnb.drop(path, "play")


@pytest.mark.slow
def test_duckdb_transaction_conflict_raises_concurrent_write_error_and_can_be_retried(db):
    model = sqlnb.fit("t", "y", db=db, **FIT_OPTIONS)
    with db.cursor() as other_writer:
        other_writer.begin()
        sqlnb.load(other_writer).update("t")
        with pytest.raises(errors.ConcurrentWriteError):
            model.update("t")
        other_writer.commit()
    assert model.update("t").rows == 900


def test_locked_sqlite_file_raises_concurrent_write_error(weather_model, tmp_path):
    path = tmp_path / "models.sqlite"
    weather_model.save(path).close()
    with closing(sqlite3.connect(path)) as other_writer, closing(sqlite3.connect(path, timeout=0)) as connection:
        other_writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(errors.ConcurrentWriteError):
            sqlnb.drop(connection)


def test_rejected_statement_raises_engine_error(path):
    with duckdb.connect(path, read_only=True) as db, pytest.raises(errors.EngineError, match="read-only"):
        sqlnb.drop(db, "play")
