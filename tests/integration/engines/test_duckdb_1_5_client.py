"""A DuckDB 1.5 client opens the files that sqlnb writes, and runs the macro and the exported SQL.

DuckDB 1.5 has no wheel for Python 3.15, so the client is the interpreter in SQLNB_DUCKDB_1_5_PYTHON.
"""

import json
import os
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import sqlnb
from tests.support.examples import TEXT_KINDS, generate_mixed_rows, query_file
from tests.support.marks import (
    skip_or_fail,
)

CLIENT_SCRIPT = """
import json, sys
import duckdb
assert duckdb.__version__.startswith("1.5."), duckdb.__version__
with duckdb.connect(sys.argv[1], read_only=True) as db:
    json.dump([db.execute(query).fetchall() for query in json.load(sys.stdin)], sys.stdout)
"""
TRAINING_ROWS, NEW_ROWS = generate_mixed_rows(300), generate_mixed_rows(30, seed=1)
FIT_OPTIONS = {
    "categorical": {"features": ["colour", "code"], "kinds": {"code": "categorical"}},
    "gaussian": {"features": ["size", "far"]},
    "text": {"features": list(TEXT_KINDS), "kinds": TEXT_KINDS},
    "tuned": {"features": ["colour", "code", "size", "skewed", "body"], "kinds": {"body": "multinomial"}, "tune": True},
}


@pytest.fixture
def query_client():
    if not (python := os.environ.get("SQLNB_DUCKDB_1_5_PYTHON")):
        skip_or_fail("needs a Python interpreter with DuckDB 1.5 in SQLNB_DUCKDB_1_5_PYTHON")

    def run_queries(path, *queries):
        command = [python, "-I", "-c", CLIENT_SCRIPT, path]
        process = subprocess.run(command, input=json.dumps(queries), capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return [sorted(rows) for rows in json.loads(process.stdout)]

    return run_queries


def assert_client_matches_python(query_client, model, path, rows):
    with duckdb.connect(path) as db:
        db.from_arrow(pa.Table.from_pylist(rows)).create("new_rows")
    options = {"keep": "id", "probabilities": True}
    expected = model.predict(rows, **options).fetchall()
    macro_rows, exported_rows = query_client(
        path, "SELECT id, prediction, confidence FROM model_predict('new_rows')", model.sql("new_rows", **options)
    )
    assert macro_rows == [pytest.approx(list(row[:3]), abs=1e-9) for row in expected]
    assert exported_rows == [pytest.approx(list(row), abs=1e-9) for row in expected]


@pytest.mark.parametrize("name", FIT_OPTIONS)
def test_a_fitted_model(query_client, tmp_path, name):
    path = tmp_path / "model.duckdb"
    with sqlnb.fit(TRAINING_ROWS, "y", db=path, **FIT_OPTIONS[name]) as model:
        assert_client_matches_python(query_client, model, path, NEW_ROWS)


def test_the_macro_library(query_client, tmp_path):
    path = tmp_path / "library.duckdb"
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.5.0"}) as db:
        db.from_arrow(pa.Table.from_pylist(TRAINING_ROWS)).create("train")
    library = (Path(__file__).parents[3] / "sqlnb.sql").read_text("utf-8")
    *_, actual = query_client(
        path,
        library.replace("CREATE OR REPLACE MACRO", "CREATE TEMP MACRO"),
        "CREATE TEMP TABLE made AS FROM nb_fit('train', 'y', kinds := {body: 'multinomial'}, tune := true)",
        "FROM nb_inspect('made') SELECT count(*) UNION ALL FROM nb_evaluate('made', 'train') SELECT 1",
        "SELECT id, prediction, confidence, reason_1 FROM nb_predict('made', 'train', reasons := 1)",
    )
    model = sqlnb.fit(TRAINING_ROWS, "y", kinds={"body": "multinomial"}, tune="sql")
    expected = model.predict(TRAINING_ROWS, keep="id", reasons=1).fetchall()
    assert actual == [pytest.approx(list(row), abs=1e-9) for row in expected]


def test_a_large_model_after_save_and_update(query_client, tmp_path):
    path = tmp_path / "model.duckdb"
    rows = [{"id": index, "sku": f"sku {index % 10_100}", "y": f"c{index % 20}"} for index in range(30_300)]
    with sqlnb.fit(rows, "y", features=["sku"], kinds={"sku": "categorical"}).save(path) as model:
        model.update(rows[:10])
        assert ("model_likelihoods",) in query_file(path, "SELECT view_name FROM duckdb_views()")
        assert_client_matches_python(query_client, model, path, rows[:30])
    # Each of the 20 classes has a distribution over the 10,100 values.
    [[totals]] = query_client(path, "SELECT COUNT(*), SUM(probability) FROM model_likelihoods")
    assert totals == [202_000, pytest.approx(20)]
