"""The connections that users really have: their defaults, their transactions, other writers and Ctrl-C."""

import os
import secrets
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import duckdb
import pytest

import sqlnb
from sqlnb.engines.dbapi import BigQueryEngine
from sqlnb.sql.dialects import DIALECTS, get_dialect
from tests.support import engines
from tests.support.drivers import (
    TRANSACTIONAL_DRIVERS,
    Session,
    create_observer,
    create_sqlalchemy_engine,
    open_connection,
    select_drivers,
)
from tests.support.examples import COLOURS, P_RED

ONE_DRIVER_PER_ENGINE = select_drivers("sqlite", "postgres-psycopg", "mysql-pymysql")
RED = [{"id": 1, "colour": "red"}]


@pytest.fixture
def open_session(tmp_path):
    with ExitStack() as cleanup:

        def open_session(driver, observer=None):
            if observer is None:
                observer = create_observer(driver.split("-")[0], tmp_path)
                observer.create("train", COLOURS)
            return Session(open_connection(driver, observer, cleanup), observer)

        yield open_session


def count_rows(warehouse, table):
    return warehouse.run(f"SELECT COUNT(*) AS n FROM {table}")[0]["n"]


def assert_no_open_transaction(session):
    observer = session.observer
    if observer.dialect == "sqlite":
        assert not getattr(getattr(session.db, "connection", None), "driver_connection", session.db).in_transaction
    else:  # Any lock that the session still held would block this.
        observer.run("SET lock_timeout = '5s'" if observer.dialect == "postgres" else "SET lock_wait_timeout = 5")
        observer.run("ALTER TABLE train ADD COLUMN added INT")


def run_lifecycle(db, **options):
    """Fits, scores, writes and updates, with text that drivers are known to alter."""
    options |= {"features": ["colour"]}
    model = sqlnb.fit("train", "y", db=db, **options)
    assert model.predict(RED, keep="id").fetchall() == [(1, "a", pytest.approx(P_RED))]
    rows = [{"id": 7, "colour": "50%% of %s \\ é"}]
    assert list(model.predict(rows, into="scored")) == [(7, rows[0]["colour"], "b", pytest.approx(2 / 3))]
    assert len(model.predict("train", keep=["id", "colour"], into="scored", if_exists="replace").fetchall()) == 30
    assert len(model.predict(RED, into="scored", if_exists="merge", key="id").fetchall()) == 30
    with pytest.raises(sqlnb.Error):
        model.predict(sqlnb.query("SELECT missing_column FROM train"))
    model.update("train").close()
    with sqlnb.load(db, options.get("name", "model")) as loaded:
        assert loaded.evaluate("train").accuracy == 1
        assert loaded.rows == 60


@pytest.mark.parametrize("driver", select_drivers(*TRANSACTIONAL_DRIVERS))
@pytest.mark.slow
def test_writes_are_committed_and_no_transaction_stays_open(open_session, driver):
    session = open_session(driver)
    run_lifecycle(session.db)
    assert_no_open_transaction(session)
    assert count_rows(session.observer, "scored") == 30
    assert session.observer.tables() == {"train", "scored"} | {
        f"model_{role}" for role in ("model", "statistics", "priors", "likelihoods")
    }


@pytest.mark.parametrize("driver", select_drivers(*TRANSACTIONAL_DRIVERS[:-1]))
def test_callers_transaction_is_neither_committed_nor_aborted(open_session, driver):
    session = open_session(driver)
    model = sqlnb.fit("train", "y", db=session.db, features=["colour"])
    model.predict(RED).fetchall()  # Its scratch table is dropped by a later call.
    session.execute("DELETE FROM train WHERE id >= 25")
    assert model.predict(RED, keep="id").fetchall() == [(1, "a", pytest.approx(P_RED))]
    with pytest.raises(sqlnb.Error):
        model.predict(sqlnb.query("SELECT missing_column FROM train"))
    assert model.evaluate("train").rows == 25
    for write in (lambda: model.update("train"), lambda: model.predict("train", into="scored")):
        if driver.startswith("mysql"):
            with pytest.raises(sqlnb.OptionError, match="open transaction"):
                write()
        else:
            write()
    session.db.rollback()
    assert model.rows == count_rows(session.observer, "train") == 30
    model.close()
    assert {name for name in session.observer.tables() if not name.startswith("model_")} == {"train"}


@pytest.mark.parametrize("driver", select_drivers("sqlite-sqlalchemy", "postgres-sqlalchemy"))
def test_sqlalchemy_transaction_that_has_no_statement_yet_is_joined(open_session, driver):
    session = open_session(driver)
    with session.db.begin() as transaction:
        sqlnb.fit("train", "y", db=session.db)
        transaction.rollback()
    assert session.observer.tables() == {"train"}


@pytest.mark.parametrize("driver", select_drivers("postgres-sqlalchemy"))
def test_sqlalchemy_engine_gets_its_connections_back(open_session, driver):
    pool = create_sqlalchemy_engine(open_session(driver).observer)
    run_lifecycle(pool)
    assert pool.pool.checkedout() == 0
    with closing(pool.raw_connection()) as raw_connection:
        assert sqlnb.load(raw_connection).rows == 60
    pool.dispose()


@pytest.mark.parametrize("driver", ONE_DRIVER_PER_ENGINE)
def test_reader_sees_later_commits_and_blocks_no_writer(open_session, driver):
    writer = open_session(driver)
    sqlnb.fit("train", "y", db=writer.db, features=["colour"])
    model = sqlnb.load(open_session(driver, writer.observer).db)
    assert len(model.predict("train").fetchall()) == 30
    writer.observer.run("INSERT INTO train VALUES (30, 'red', 'a')")
    sqlnb.fit("train", "y", db=writer.db, features=["colour"], replace=True)
    assert len(model.predict("train").fetchall()) == model.rows == 31


@pytest.mark.parametrize("driver", [*ONE_DRIVER_PER_ENGINE, *select_drivers("postgres-psycopg2-autocommit")])
def test_merge_of_two_models_on_one_connection(open_session, driver):
    session = open_session(driver)
    model, other = (sqlnb.fit("train", "y", db=session.db, name=name, features=["colour"]) for name in "ab")
    model.merge(other)
    assert session.observer.run("SELECT SUM(n) AS n FROM a_priors") == [{"n": 60}]
    assert_no_open_transaction(session)


def update_in_threads(databases, update_count=3):
    def update_repeatedly(db):
        model = sqlnb.load(db)
        for _ in range(update_count):
            model.update("train")

    with ThreadPoolExecutor() as pool:
        list(pool.map(update_repeatedly, databases))
    assert sqlnb.load(databases[0]).rows == 30 * (1 + update_count * len(databases))


@pytest.mark.parametrize("driver", ONE_DRIVER_PER_ENGINE)
@pytest.mark.slow
def test_concurrent_updates_all_count(open_session, driver):
    first = open_session(driver)
    sqlnb.fit("train", "y", db=first.db, features=["colour"])
    update_in_threads([first.db, open_session(driver, first.observer).db, first.db], update_count=2)


@pytest.mark.parametrize("by_path", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_concurrent_updates_all_count_in_duckdb(tmp_path, by_path):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as db:
        engines.Warehouse("duckdb", db).create("train", COLOURS)
        sqlnb.fit("train", "y", db=db, features=["colour"])
        if not by_path:
            return update_in_threads([db.cursor(), db.cursor()])
    return update_in_threads([path, path])


ENDLESS_QUERIES = {
    "sqlite": "WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) SELECT * FROM train WHERE id = "
    "(SELECT MAX(i) FROM r)",
    "postgres": "SELECT * FROM train WHERE pg_sleep(600) IS NOT NULL",
    "mysql": "SELECT * FROM train WHERE SLEEP(600) = 0",
}


@pytest.mark.parametrize("driver", [*ONE_DRIVER_PER_ENGINE, *select_drivers("postgres-psycopg2")])
@pytest.mark.slow
def test_sigint_cancels_the_statement_and_keeps_the_connection(open_session, driver):
    session = open_session(driver)
    model = sqlnb.fit("train", "y", db=session.db, features=["colour"])
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
    timer = threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.update(sqlnb.query(ENDLESS_QUERIES[session.observer.dialect]))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    assert model.update("train").rows == 60
    assert_no_open_transaction(session)


@pytest.mark.slow
@pytest.mark.parametrize("driver", ONE_DRIVER_PER_ENGINE)
def test_iteration_streams_and_leaves_the_connection_free(open_session, driver, monkeypatch):
    monkeypatch.setattr("sqlnb.engines.spooling.MAX_BUFFER_BYTES", 1)
    session = open_session(driver)
    model = sqlnb.fit("train", "y", db=session.db, features=["colour"])
    result = model.predict(sqlnb.query(f"SELECT a.colour, '{'x' * 300}' AS padding FROM train a, train b, train c, "
                                       "train d WHERE d.id < 3"))  # fmt: skip
    tracemalloc.start()
    try:
        rows = iter(result)
        next(rows)
        assert model.rows == 30
        assert 1 + sum(1 for _ in rows) == 81_000
        assert tracemalloc.get_traced_memory()[1] < 81_000 * 300 / 2
    finally:
        tracemalloc.stop()


def test_file_output_infers_types_from_every_batch(open_session, monkeypatch):
    monkeypatch.setattr("sqlnb.engines.dbapi.BATCH_ROW_COUNT", 4)
    model = sqlnb.fit("train", "y", db=open_session("sqlite").db, features=["colour"])
    source = sqlnb.query("SELECT colour, CASE WHEN id = 20 THEN 0.5 WHEN id > 9 THEN id END AS late FROM train")
    with model.predict(source, keep="late").relation() as relation:
        values = [value for value, *_ in relation.fetchall()]
    assert values == [None] * 10 + [*range(10, 20), 0.5, *range(21, 30)]


@pytest.mark.parametrize("driver", select_drivers("postgres-psycopg"))
def test_redshift_dialect_leaves_no_aborted_transaction(open_session, driver):
    """PostgreSQL stands in for Redshift, whose scoring SQL it cannot run."""
    session = open_session(driver)
    engine = sqlnb.engines.connect(session.db, "redshift")
    with engine.acquire_connection():
        assert engine.find_table("public.missing_table") is None
    assert session.db.info.transaction_status == 0
    session.execute("SELECT 1")
    with pytest.raises(sqlnb.OptionError, match="open transaction"):
        sqlnb.load(session.db, dialect="redshift")


@pytest.mark.parametrize("driver", select_drivers("clickhouse-connect"))
def test_clickhouse_connect(driver):
    code = f"""
import clickhouse_connect.dbapi, sqlnb
from {__name__} import COLOURS, run_lifecycle
connection = clickhouse_connect.dbapi.connect(interface="chdb")
connection.client.command("CREATE TABLE train (id Int64, colour String, y String) ORDER BY id")
connection.client.insert("train", [list(row.values()) for row in COLOURS])
run_lifecycle(connection.client)
assert sqlnb.list_models(connection) == ["model"]
"""
    run_in_subprocess(code)  # chdb allows one data directory per process.


@pytest.mark.exhaustive
@pytest.mark.parametrize("driver", select_drivers("spark-connect"))
def test_spark_connect(driver, tmp_path):
    code = f"""
import pytest, sqlnb
from {__name__} import COLOURS, P_RED, RED, engines
spark = engines.create_spark_builder().remote("local[1]").getOrCreate()
assert ".connect." in type(spark).__module__
spark.sql("CREATE SCHEMA ml")
with sqlnb.fit(spark.createDataFrame(COLOURS), "y", db=spark, name="ml.churn", features=["colour"]) as model:
    result = model.predict(spark.createDataFrame(RED), keep="id")
    assert list(result) == [(1, "a", pytest.approx(P_RED))]
    frame = result.native
    with pytest.raises(sqlnb.EngineError):
        model.predict(sqlnb.query("SELECT missing_column"))
assert frame.collect()[0].prediction == "a"
assert sqlnb.list_models(spark) == ["ml.churn"]
"""
    run_in_subprocess(code)  # A process has either a classic session or a Connect one.


def run_in_subprocess(code):
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr[-3000:]


@pytest.mark.parametrize("driver", select_drivers("snowflake-fakesnow"))
def test_snowflake_connector_on_an_emulator(driver, monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")  # which would query cloud metadata services
    # The emulator lacks CURRENT_TRANSACTION(), and collations in a column definition.
    dialect = replace(DIALECTS["snowflake"], transaction_test_sql="SELECT NULL", binary_collation=None)
    monkeypatch.setitem(DIALECTS, "snowflake", dialect)
    import snowflake.connector

    server = {"host": "127.0.0.1", "port": 58090, "protocol": "http", "account": "fake", "user": "fake"}
    options = {"password": "snow", "database": f"d{secrets.token_hex(4)}", "schema": "main_schema"}
    with snowflake.connector.connect(**server, **options) as connection:
        execute = connection.cursor().execute
        execute("CREATE SCHEMA ml")
        execute("USE SCHEMA main_schema")
        values = ", ".join(str(tuple(row.values())) for row in COLOURS)
        execute(f"CREATE TABLE train AS SELECT * FROM (VALUES {values}) AS v (id, colour, y)")
        run_lifecycle(connection, name="ml.churn")
        assert sqlnb.list_models(connection) == ["ML.CHURN"]
        model = sqlnb.fit(COLOURS, "y", features=["colour"])
        for statement in model.script(dialect="snowflake") * 2:
            execute(statement)
        for stored in (False, True):
            sql = model.sql("train", dialect="snowflake", keep="id", stored=stored)
            assert min(execute(sql).fetchall()) == (0, "a", pytest.approx(P_RED))


def test_bigquery_cursor_gets_escaped_percent_signs_and_reports_arrays():
    """The cursor imitates google-cloud-bigquery's."""

    class Cursor(engines.Connection):
        description = (("tags", "STRING"),)
        _query_rows = type("Rows", (), {"schema": [type("Field", (), {"name": "tags", "mode": "REPEATED"})]})

        def execute(self, sql):
            self.rows = [(sql.replace("%%", "%"),)]

    engine = BigQueryEngine(Cursor(), get_dialect("bigquery"))
    assert engine.run("SELECT '50%%'", fetch=True) == [("SELECT '50%%'",)]
    assert engine.describe(engine.quote_table("t")) == {"tags": "array"}
