"""No output replaces a table or a file that the source reads."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import sqlnb
from sqlnb import cli

ROWS = [{"id": n, "x": "uv"[n % 2], "y": "ab"[n % 2]} for n in range(20)]
CSV = "id,x,y\n" + "".join(f"{row['id']},{row['x']},{row['y']}\n" for row in ROWS)
REPLACE = {"keep": "id", "if_exists": "replace"}
SETUP = """
CREATE TABLE t AS FROM 'data.csv'; CREATE TABLE scored AS SELECT 1 AS old;
CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS old;
CREATE VIEW v AS FROM t WHERE id < 10; CREATE VIEW s.nested AS FROM main.v;
CREATE MACRO first_rows(n) AS TABLE FROM t WHERE id < n;
CREATE VIEW from_file AS FROM 'data.csv';
"""


@pytest.fixture
def database_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(CSV)
    with duckdb.connect("shop.duckdb") as db:
        db.execute(SETUP)
        sqlnb.fit("t", "y", features=["x"], db=db)
    return Path("shop.duckdb")


def run_command(*arguments):
    result = CliRunner().invoke(cli.sqlnb, arguments)
    if result.exception:
        raise result.exception


def test_replacing_a_table_behind_a_view_or_query_is_refused(warehouse):
    warehouse.create("t", ROWS)
    if warehouse.dialect != "bigquery":  # There a table with other columns is kept, for its grants.
        warehouse.create("scored", [{"old": 1}])
    model = sqlnb.fit(ROWS, "y", features=["x"]).save(warehouse.db, dialect=warehouse.dialect)
    sources = [sqlnb.query("WITH scored AS (SELECT * FROM t AS u WHERE id < 10) SELECT * FROM scored")]
    if warehouse.dialect != "bigquery":  # The evaluator has no views.
        warehouse.run("CREATE VIEW v AS SELECT * FROM t WHERE id < 10")
        warehouse.run("CREATE VIEW w AS SELECT * FROM v")
        sources.append("w")
    if warehouse.dialect == "spark":
        sources.append(warehouse.db.table("t").where("id < 10"))
        sources.append(warehouse.db.read.parquet(*warehouse.db.table("t").inputFiles()).where("id < 10"))
    for source in sources:
        with pytest.raises(sqlnb.Error, match="source reads 't', which would be overwritten"):
            model.predict(source, into="t", **REPLACE)
        assert len(model.predict(source, into="scored", **REPLACE).fetchall()) == 10
    assert sorted(warehouse.run("SELECT * FROM t"), key=lambda row: row["id"]) == ROWS


@pytest.mark.engines("postgres", "clickhouse")  # The others have no such source.
def test_source_that_the_engine_cannot_trace_is_refused(warehouse):
    definitions = {
        "postgres": "CREATE FUNCTION f() RETURNS TABLE (id BIGINT, x TEXT) LANGUAGE plpgsql "
        "AS 'BEGIN RETURN QUERY SELECT t.id, t.x FROM t; END'; CREATE VIEW v AS SELECT * FROM f()",
        "clickhouse": "CREATE TABLE v AS t ENGINE = Merge(currentDatabase(), '^t$')",
    }
    warehouse.create("t", ROWS)
    warehouse.run(definitions[warehouse.dialect])
    with pytest.raises(sqlnb.Error, match=r"Cannot determine whether the source reads 't'.*new table"):
        sqlnb.fit("t", "y", features=["x"], **warehouse.options).predict("v", into="t", **REPLACE)
    assert len(warehouse.run("SELECT y FROM t")) == len(ROWS)


@pytest.mark.parametrize("by_path", [True, False])
@pytest.mark.slow
def test_duckdb_sources(database_path, by_path):
    queries = [
        "FROM first_rows(10)",
        "FROM query_table('t') LIMIT 10",
        "SELECT range AS id, 'u' AS x, (SELECT max(id) FROM t) AS highest FROM range(10)",
    ]
    sources = ["v", "s.nested", *map(sqlnb.query, queries)]
    db = database_path if by_path else duckdb.connect(database_path)
    if not by_path:
        sources += [db.table("t").limit(10), db.cursor().table("t").limit(10)]
    with sqlnb.load(db) as model:
        for source in sources:
            for name in ("T", "shop.main.t"):
                with pytest.raises(sqlnb.Error, match="which would be overwritten"):
                    model.predict(source, into=name, **REPLACE)
            assert len(model.predict(source, into="s.t", **REPLACE).fetchall()) == 10
        assert model.predict("t", keep=["id", "x", "y"]).df()[["id", "x", "y"]].to_dict("records") == ROWS
    if not by_path:
        assert db.sql("SELECT current_setting('enable_optimizer')").fetchall() == [(True,)]


def test_appending_rows_that_are_not_scored_yet(database_path):
    with sqlnb.load(database_path) as model:
        model.predict("v", into="scored", **REPLACE)
        unscored = sqlnb.query("FROM t WHERE id NOT IN (SELECT id FROM scored)")
        assert len(model.predict(unscored, keep="id", into="scored", if_exists="append").fetchall()) == len(ROWS)


@pytest.mark.parametrize("definition", ["INDEX covering ON t (id, x)", "VIRTUAL TABLE f USING fts5(id, x, content=t)"])
def test_sqlite_table_that_is_read_through_an_index(definition):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS id, 'u' AS x, 'a' AS y, zeroblob(99) AS padding")
        db.execute(f"CREATE {definition}")
        source = sqlnb.query(f"SELECT id, x FROM {'f' if 'fts5' in definition else 't INDEXED BY covering'}")
        with pytest.raises(sqlnb.Error, match="which would be overwritten"):
            sqlnb.fit(ROWS, "y", features=["x"], db=db).predict(source, into="t", **REPLACE)


@pytest.mark.parametrize(
    "arguments",
    [
        ("predict", "from_file"),
        ("predict", "--query", "FROM 'data.csv' LIMIT 3"),
        ("predict", "--query", "FROM read_csv(['./dat' || '*.csv'], delim = ',')"),
        ("explain", "--query", "FROM query_table('from_file')"),
        ("report", "from_file"),
        ("classify", "from_file", "v", "--target", "y"),
    ],
    ids=" ".join,
)
@pytest.mark.slow
def test_file_behind_a_view_or_query_is_not_overwritten(database_path, arguments):
    with pytest.raises(sqlnb.Error, match="also an input"):
        run_command(*arguments, "--db", str(database_path), "-o", "data.csv")
    assert Path("data.csv").read_text() == CSV
    Path("out.csv").write_text("old")
    run_command(*arguments, "--db", str(database_path), "-o", "out.csv")
    assert Path("out.csv").read_text() != "old"


@pytest.mark.parametrize("url", ["duckdb:///models.db", "sqlite:///models.db"])
@pytest.mark.parametrize("line", ["predict data.csv", "report", "sql t", "classify data.csv data.csv --target y"])
@pytest.mark.slow
def test_database_given_as_a_url_is_not_overwritten(database_path, url, line):
    sqlnb.fit(ROWS, "y", features=["x"], db=url).close()
    with pytest.raises(sqlnb.Error, match="also an input"):
        run_command(*line.split(), "--db", url, "-o", "models.db")
    assert sqlnb.list_models(url) == ["model"]


def test_report_keeps_the_files_of_a_connection(database_path, db):
    db.execute("ATTACH 'shop.duckdb'")
    model = sqlnb.fit(ROWS, "y", features=["x"], db=db)
    for path, source in [
        (database_path, None),
        ("data.csv", db.read_csv("data.csv")),
        ("data.csv", duckdb.read_csv("data.csv")),
    ]:
        with pytest.raises(sqlnb.Error, match="also an input"):
            model.report(path, source)


@pytest.mark.slow
def test_file_redirected_to_standard_input_is_not_overwritten(database_path):
    with Path("data.csv").open() as stream:
        command = [sys.executable, "-m", "sqlnb", "predict", "-", "--db", database_path, "-o", "data.csv"]
        process = subprocess.run(command, stdin=stream, capture_output=True, text=True)
    assert "also an input" in process.stderr and Path("data.csv").read_text() == CSV
