"""A script replaces only tables and macros that sqlnb created."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from functools import cache

import duckdb
import pytest

import sqlnb
from sqlnb.export import script as script_export
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql
from tests.support.marks import (
    except_spark,
    skip_or_fail,
)

ROWS = [{"id": n, "colour": "red" if n < 4 else "blue", "size": n + 0.5, "y": "ab"[n >= 4]} for n in range(8)]
KINDS = {"colour": "categorical", "size": sqlnb.Binned(bins=2)}
USER_ROWS = [{"edge_id": 7, "class": "mine"}]


def generate_script(dialect, name="churn", kinds=KINDS):
    return sqlnb.generate("train", "y", kinds=kinds, dialect=dialect, name=name, keep="id")


@cache
def export_script(dialect, name="churn"):
    return sqlnb.fit(ROWS, "y", features=list(KINDS), kinds=KINDS).script(dialect=dialect, name=name)


def build_statements(route, dialect):
    return generate_script(dialect).train if route == "generate" else export_script(dialect)


def run_statements(warehouse, statements):
    for statement in statements:
        warehouse.run(statement)


# The route, and the model table whose name a user's table has.
CONFLICTS = [
    ("generate", "likelihoods"),
    pytest.param("generate", "edges", marks=except_spark),
    ("export", "statistics"),
    pytest.param("export", "model", marks=except_spark),
]
conditional_drop = pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql")


@pytest.mark.parametrize(("route", "role"), CONFLICTS)
def test_script_stops_at_a_foreign_table(warehouse, route, role):
    warehouse.create("train", ROWS)
    warehouse.create(f"churn_{role}", USER_ROWS)
    with pytest.raises(Exception, match=f"churn_{role} was not created by sqlnb"):
        run_statements(warehouse, build_statements(route, warehouse.dialect))
    assert warehouse.run(f"SELECT * FROM churn_{role}") == USER_ROWS
    created = warehouse.tables() - {"train", f"churn_{role}"}
    if warehouse.dialect == "spark":  # Its checks create empty tables.
        created = {name for name in created if warehouse.run(f"SELECT * FROM {name}")}
    assert not created


@pytest.mark.parametrize(
    ("route", "role"),
    [
        *(
            pytest.param(route, role, marks=conditional_drop)
            for route, role in [("generate", "likelihoods"), ("generate", "edges"), ("export", "model")]
        ),
        ("export", "statistics"),
    ],
)
@pytest.mark.engine_gap("clickhouse", "spark", "trino", "bigquery", reason="The dialect has no conditional DROP")
def test_foreign_table_survives_a_client_that_ignores_errors(warehouse, route, role):
    warehouse.create("train", ROWS)
    warehouse.create(f"churn_{role}", USER_ROWS)
    for statement in build_statements(route, warehouse.dialect):
        with suppress(Exception):
            warehouse.run(statement)
    assert warehouse.run(f"SELECT * FROM churn_{role}") == USER_ROWS


@pytest.mark.external
@pytest.mark.slow
def test_foreign_table_survives_the_sqlite_shell(tmp_path):
    if not shutil.which("sqlite3"):
        skip_or_fail("needs the sqlite3 shell on PATH")
    path = tmp_path / "shop.sqlite"
    text = "CREATE TABLE churn_priors AS SELECT 7 AS mine;\n" + script_export.format_script(export_script("sqlite"))
    process = subprocess.run(["sqlite3", path], input=text, text=True, capture_output=True, check=False)
    assert "churn_priors was not created by sqlnb" in process.stderr
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT * FROM churn_priors").fetchall() == [(7,)]


@pytest.mark.slow
def test_script_reruns_with_other_features(warehouse):
    warehouse.create("train", ROWS)
    run_statements(warehouse, generate_script(warehouse.dialect).train)
    second = generate_script(warehouse.dialect, kinds={"size": sqlnb.Binned(bins=4), "colour": "categorical"})
    run_statements(warehouse, second.train)
    assert {row["id"]: row["prediction"] for row in warehouse.run(second.score)} == {r["id"]: r["y"] for r in ROWS}


@pytest.mark.parametrize("columns", ["class_id, class, n, prior", "class_id, class, n, prior, evidence, note"])
def test_subset_or_superset_of_the_columns_is_foreign(db, columns):
    db.execute(f"CREATE TABLE churn_priors ({columns.replace(',', ' INT,')} INT)")
    with pytest.raises(duckdb.Error, match="churn_priors was not created by sqlnb"):
        db.execute(script_export.format_script(export_script("duckdb")))


@pytest.mark.parametrize(
    ("name", "table"),
    [("churn", "temp.CHURN_priors"), ("s.churn", "s.churn_priors"), ("other.churn", "other.churn_priors")],
)
def test_check_resolves_names_like_the_drop(db, name, table):
    db.execute(
        f"CREATE SCHEMA s; ATTACH ':memory:' AS other; CREATE {'TEMP' * (name == 'churn')} TABLE {table} (x INT)"
    )
    with pytest.raises(duckdb.Error, match="was not created by sqlnb"):
        db.execute(script_export.format_script(export_script("duckdb", name)))
    db.execute(script_export.format_script(export_script("duckdb", "memory.main.churn")))
    assert db.sql("SELECT count(*) FROM memory.main.churn_priors").fetchall() == [(2,)]


def test_foreign_macro_is_kept(db):
    db.execute("CREATE MACRO churn_predict(x) AS TABLE SELECT x + 1")
    first_error = None
    for statement in export_script("duckdb"):
        try:
            db.execute(statement)
        except duckdb.Error as error:
            first_error = first_error or (str(error), db.sql("SHOW TABLES").fetchall())
    assert "macro churn_predict was not created by sqlnb" in first_error[0] and first_error[1] == []
    assert db.sql("FROM churn_predict(1)").fetchall() == [(2,)]


def test_failed_check_on_a_staging_table_keeps_the_fitted_model(db):
    sqlnb.fit(ROWS, "y", db=db, name="churn")
    steps = {
        "staged": (Sql('"churn_staged"'), Sql("SELECT 1 AS n")),
        "statistics": (Sql('"churn_statistics"'), Sql('SELECT * FROM "churn_staged"')),
    }
    after = {"staged": [Sql("SELECT error('bad rows') FROM churn_staged")]}
    with pytest.raises(duckdb.Error, match="bad rows"):
        for statement in script_export.format_training_script(DUCKDB, "churn", steps, after=after, staging=["staged"]):
            db.execute(statement)
    assert sqlnb.load(db, "churn").rows == len(ROWS)
    assert db.sql("SELECT 1 FROM duckdb_functions() WHERE function_name = 'churn_predict'").fetchall() == [(1,)]


@pytest.mark.slow
def test_script_replaces_the_tables_of_a_version_0_1_script(db):
    def declare_column(name):
        return f"{name} {'TEXT' if name in ('class', 'value', 'feature') else 'DOUBLE'}"

    tables = {
        "bins_2": "bin, class, low, high, weight",
        "edges": "edge_1_1, edge_1_2, edge_12_1",
        "statistics": "feature_id, value, class, n, weight, mean, mean_rest, squares, nonzero, rounding",
        "priors": "class_id, class, n, prior, evidence",
        "likelihoods": "feature_id, feature, value, class_id, class, n, probability, evidence, baseline",
    }
    for role, columns in tables.items():
        db.execute(f"CREATE TABLE churn_{role} ({', '.join(map(declare_column, columns.split(', ')))})")
    db.execute("CREATE TABLE train AS SELECT unnest($1, recursive := true)", [ROWS])
    db.execute(script_export.format_script(generate_script("duckdb").train))
    assert db.sql("SELECT class, n FROM churn_priors ORDER BY class").fetchall() == [("a", 4), ("b", 4)]
