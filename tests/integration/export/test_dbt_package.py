"""dbt builds examples/dbt with the package, on DuckDB and PostgreSQL, and gets Python's answers."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlparse

import duckdb
import pytest

import sqlnb
from tests.support import engines
from tests.support.examples import PENGUINS, generate_mixed_rows
from tests.support.marks import skip_or_fail

ROOT = Path(__file__).parents[3]
PENGUIN_ROWS = duckdb.sql(f"SELECT row_number() OVER () AS id, * FROM read_csv('{PENGUINS}', nullstr = 'NA')")
MIXED = [row | {"it's \"{{": row["colour"], "y": row["y"] == "a"} for row in generate_mixed_rows(120)]
EXTRA_MODELS = {
    "plain": "{{ sqlnb.fit(source('more', 'mixed'), 'Y', exclude='w', kinds={'code': 'categorical'}, alpha=0.5) }}",
    "plain_scores": "{{ config(materialized='view') }}{{ sqlnb.predict(ref('plain'), source('more', 'mixed')) }}",
    "rescaled": "{{ config(materialized='table', post_hook='UPDATE {{ this }} SET far = far * 24') }}"
    "SELECT * FROM {{ source('more', 'mixed') }}",
    "mistake": "{{ sqlnb.fit(source('more', 'mixed'), 'churned') }}",
}
EXTRA_SCHEMA = {
    "sources": [{"name": "more", "schema": "{{ target.schema }}", "tables": [{"name": "mixed"}]}],
    "models": [
        {
            "name": "plain",
            "data_tests": [
                {"sqlnb.minimum_accuracy": {"arguments": {"minimum": 1, "source": "source('more', 'mixed')"}}},
                {"sqlnb.maximum_drift": {"arguments": {"source": "ref('rescaled')"}}},
            ],
        },
    ],
}


@pytest.fixture(scope="module", params=[name for name in ("duckdb", "postgres") if name in engines.SELECTED_ENGINES])
def package_build(request, tmp_path_factory):
    """The warehouse after a run and a test of the project, and the results of both by node."""
    if not (dbt := shutil.which("dbt")):
        skip_or_fail("needs dbt with dbt-duckdb and dbt-postgres on PATH")
    directory = shutil.copytree(ROOT / "examples/dbt", tmp_path_factory.mktemp("dbt") / "project")
    warehouse, path = engines.connect(request.param), directory / "field.duckdb"
    if request.param == "duckdb":
        warehouse.db, output = duckdb.connect(path), {"path": str(path)}
    else:
        url, [(schema,)] = urlparse(engines.POSTGRES_URL), warehouse.db.execute("SELECT CURRENT_SCHEMA").fetchall()
        output = {"host": url.hostname, "port": url.port, "user": url.username, "password": "", "schema": schema}
        output["dbname"] = url.path[1:]
    warehouse.create("penguins", PENGUIN_ROWS.to_arrow_table().to_pylist())
    warehouse.create("mixed", MIXED)
    if request.param == "duckdb":
        warehouse.db.close()
    profile = {"penguins": {"target": "test", "outputs": {"test": {"type": request.param, "threads": 1, **output}}}}
    documents = {"profiles": profile, "packages": {"packages": [{"local": str(ROOT)}]}, "models/more": EXTRA_SCHEMA}
    for name, document in documents.items():
        (directory / f"{name}.yml").write_text(json.dumps(document))
    for name, text in EXTRA_MODELS.items():
        (directory / "models" / f"{name}.sql").write_text(text)
    results = {}
    for command in ("deps", "run", "test"):
        environment = os.environ | {"DO_NOT_TRACK": "1"}
        run = subprocess.run(
            [dbt, command], cwd=directory, env=environment, capture_output=True, text=True, timeout=600
        )
        assert run.returncode == (command != "deps"), run.stdout + run.stderr
        if command != "deps":
            nodes = json.loads((directory / "target/run_results.json").read_text())["results"]
            results |= {node["unique_id"].split(".")[2]: node for node in nodes}
    if request.param == "duckdb":
        warehouse.db = duckdb.connect(path)
    yield warehouse.db, results
    warehouse.db.close()


def assert_rows_equal(db, select, expected):
    assert db.execute(select).fetchall() == [pytest.approx(row, abs=1e-9) for row in expected]


def test_the_example_matches_python(package_build):
    db, results = package_build
    assert [name for name, node in results.items() if node["status"] == "error"] == ["mistake"], results
    model = sqlnb.fit(PENGUIN_ROWS.filter("id % 4 <> 0"), "species", exclude=["id", "year"], tune="sql")
    holdout = PENGUIN_ROWS.filter("id % 4 = 0")
    expected, metrics = model.predict(holdout, probabilities=True, reasons=2), model.evaluate(holdout)
    assert_rows_equal(db, "SELECT * FROM predictions ORDER BY id", expected.fetchall())
    names = ["accuracy", "log_loss", "roc_auc"]
    assert_rows_equal(db, f"SELECT {', '.join(names)} FROM metrics", [tuple(getattr(metrics, n) for n in names)])
    assert_rows_equal(db, "SELECT * FROM drift ORDER BY feature", sorted(model.measure_drift(holdout)))


def test_an_untuned_model_matches_python_and_loads(package_build):
    db, _ = package_build
    expected = sqlnb.fit(MIXED, "y", exclude="w", kinds={"code": "categorical"}, alpha=0.5).predict(MIXED, keep="id")
    assert_rows_equal(db, "SELECT id, prediction, confidence FROM plain_scores ORDER BY id", expected.fetchall())
    assert_rows_equal(
        db,
        "SELECT id, prediction, confidence FROM plain_scores ORDER BY id",
        sqlnb.load(db, "plain").predict(MIXED, keep="id").fetchall(),
    )


def test_minimum_accuracy_maximum_drift_and_mistakes_fail_the_build(package_build):
    _, results = package_build
    assert "no column 'churned', which target names" in results["mistake"]["message"]
    assert sorted(node["status"] for name, node in results.items() if "minimum_accuracy" in name) == ["fail", "pass"]
    assert sorted(node["failures"] for name, node in results.items() if "maximum_drift" in name) == [0, 1]
