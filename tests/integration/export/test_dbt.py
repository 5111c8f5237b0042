"""The dbt models, built by dbt itself on DuckDB. One project holds every case, because dbt starts slowly."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import sqlnb
from tests.support.examples import MIXED_KINDS, generate_mixed_rows
from tests.support.marks import (
    skip_or_fail,
)

KINDS = MIXED_KINDS | {"body": "multinomial"}
TRAIN, SCORE = generate_mixed_rows(80), generate_mixed_rows(20, seed=1)
TRAIN = [row | {"parity": "ab"[row["id"] % 2]} for row in TRAIN]
JINJA = ["{{ 7*7 }}", "{% if %}", "{# x #}", "{{{", "{% endraw %}", "a\r\nb", "a\nb", "{\r"]
BRACES = [{"id": n, "{{ x }}": text, "y": text} for n, text in enumerate(JINJA * 2)]

GOOD = {"visits": [1, 2, 3], "size": ["1.5", "NA", "4"], "w": [1.0, 0.0, 2.0], "y": ["a", "b", "a"]}
BAD = {
    "negative": (
        {"visits": [1, -2, 3]},
        "'visits' is a count, so it cannot be negative, but has -2",
    ),
    "weight": ({"w": [1.0, -1.0, 1.0]}, "must be finite and at least 0, but has -1.0"),
    "no_weight": ({"w": [1.0, None, 1.0]}, "must be finite and at least 0, but has NULL"),
    "word": ({"size": ["1.5", "tall", "4"]}, "'size' must hold numbers, but has 'tall'"),
    "unlabelled": ({"y": [" ", None, ""]}, "No row of the source has a label"),
    "huge": ({"size": ["1e200", "2", "-1e200"]}, "A feature has numbers too large to square"),
}
SMALL = {"kinds": {"visits": "poisson", "size": "gaussian"}, "weight": "w"}
SEGMENTED = {"kinds": {"size": "gaussian"}, "by": "parity", "pooling": 5}


@dataclass
class DbtBuild:
    database: Path
    statuses: dict

    def rows(self, select):
        with duckdb.connect(self.database, read_only=True) as db:
            return db.execute(select).fetchall()

    def test_statuses(self, name):
        return {status for node, status in self.statuses.items() if f"_{name}_" in node and "." in node}


def run_command(*arguments):
    subprocess.run([sys.executable, "-m", "sqlnb", *arguments], check=True)


def write_project(directory):
    tables = {"train": TRAIN, "score": SCORE, "braces": BRACES, "good": GOOD}
    tables |= {name: GOOD | change for name, (change, _) in BAD.items()}
    with duckdb.connect(directory / "shop.duckdb") as db:
        for name, rows in tables.items():
            db.from_df(pd.DataFrame(rows)).create(name)
    models = directory / "models"
    models.mkdir()
    output = {"type": "duckdb", "path": "shop.duckdb", "threads": 1}
    source = {"name": "raw", "schema": "main", "tables": [{"name": name} for name in tables]}
    for path, content in {
        "dbt_project.yml": {"name": "shop", "profile": "shop"},
        "profiles.yml": {"shop": {"target": "test", "outputs": {"test": output}}},
        "models/sources.yml": {"version": 2, "sources": [source]},
    }.items():
        (directory / path).write_text(json.dumps(content))
    (models / "customers.sql").write_text("SELECT * FROM {{ source('raw', 'train') }}")

    sqlnb.generate_dbt(
        models, "ref('customers')", "y", kinds=KINDS, weight="w", score="source('raw', 'score')", name="made",
        classes="abc", keep="id", types=dict.fromkeys(["clicks", "views", "flag"], "DOUBLE"),
    )  # fmt: skip
    sqlnb.generate_dbt(
        models, "raw.braces", "y", kinds={"{{ x }}": "categorical"}, name="made_braces", classes=JINJA, keep="id"
    )
    sqlnb.generate_dbt(models, "raw.train", "y", name="segmented", keep="id", **SEGMENTED)
    for name in ["good", *BAD]:
        sqlnb.generate_dbt(models, f"raw.{name}", "y", name=name, **SMALL)
    sqlnb.generate_dbt(models, "raw.good", "y", score="raw.word", name="late", **SMALL)
    sqlnb.generate_dbt(models, "raw.good", "y", priors={"b": 0.5, "c": 0.5}, name="partial", **SMALL)
    sqlnb.fit(BRACES, "y", features=["{{ x }}"], name="fitted_braces").dbt(models, "raw.braces", keep="id")

    stored = directory / "fitted.duckdb"
    sqlnb.fit(TRAIN, "y", features=list(KINDS), kinds=KINDS, weight="w", db=stored, name="fitted").close()
    run_command("sql", "{{ source('raw', 'score') }}", "--db", stored, "--name", "fitted", "--dbt", models)
    run_command("generate", "customers", "--target", "y", "--kind", "size=gaussian", "--name", "typed", "--dbt", models)


@pytest.fixture(scope="module")
def dbt_build(tmp_path_factory):
    if not (dbt := shutil.which("dbt")):
        skip_or_fail("needs dbt with dbt-duckdb on PATH")
    directory = tmp_path_factory.mktemp("dbt")
    write_project(directory)
    run = subprocess.run(
        [dbt, "build", "--profiles-dir", ".", "--no-version-check"],
        cwd=directory,
        env=os.environ | {"DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    results = directory / "target" / "run_results.json"
    assert results.exists(), run.stdout + run.stderr
    nodes = json.loads(results.read_text())["results"]
    assert not [node["message"] for node in nodes if node["status"] == "error"]
    # A model's id is model.shop.NAME, and a test's is test.shop.NAME.HASH.
    return DbtBuild(directory / "shop.duckdb", {node["unique_id"].split(".", 2)[2]: node["status"] for node in nodes})


def assert_rows_equal(rows, expected):
    assert sorted(rows) == [pytest.approx(row, abs=1e-9) for row in expected.fetchall()]


def test_generated_models_agree_with_python(dbt_build):
    model = sqlnb.fit(TRAIN, "y", features=list(KINDS), kinds=KINDS, weight="w")
    assert_rows_equal(dbt_build.rows("FROM made_predictions"), model.predict(SCORE, keep="id", probabilities=True))
    cells = {(actual, predicted): n for actual, predicted, n in dbt_build.rows("FROM made_confusion")}
    assert [[cells.get((i, j), 0) for j in "abc"] for i in "abc"] == model.evaluate(TRAIN).confusion


@pytest.mark.parametrize(
    ("name", "scored", "settings"),
    [
        ("fitted", SCORE, {"features": list(KINDS), "kinds": KINDS, "weight": "w"}),
        ("typed", TRAIN, {"features": ["size"]}),
        ("segmented", TRAIN, {"features": ["size"], **SEGMENTED}),
    ],
)
def test_the_commands_agree_with_python(dbt_build, name, scored, settings):
    rows = dbt_build.rows(f"SELECT id, prediction, confidence FROM {name}_predictions")
    assert_rows_equal(rows, sqlnb.fit(TRAIN, "y", **settings).predict(scored, keep="id"))


@pytest.mark.parametrize("name", ["made_braces", "fitted_braces"])
def test_jinja_in_the_data_stays_text(dbt_build, name):
    # Each value is seen twice with its own class only, so with smoothing it has 3 of the 10 counts.
    rows = dbt_build.rows(f"SELECT prediction, confidence FROM {name}_predictions ORDER BY id")
    assert rows == [(text, pytest.approx(0.3)) for text in JINJA * 2]


@pytest.mark.parametrize("name", ["good", "made"])
def test_good_data_passes_the_schema_tests(dbt_build, name):
    assert dbt_build.test_statuses(name) == {"pass"}
    assert dbt_build.statuses[f"{name}_predictions"] == "success"


@pytest.mark.parametrize("name", BAD)
def test_what_python_refuses_fails_a_schema_test_and_stops_the_build(dbt_build, name):
    change, problem = BAD[name]
    with pytest.raises(sqlnb.Error):
        sqlnb.fit(pd.DataFrame(GOOD | change), "y", **SMALL)
    assert "fail" in dbt_build.test_statuses(name)
    assert dbt_build.statuses[f"{name}_predictions"] == "skipped"
    table = f"{name}_row_problems" if " but has " in problem else f"{name}_problems"
    assert problem in " ".join(text for (text,) in dbt_build.rows(f"FROM {table}"))


def test_a_class_without_a_prior_is_a_problem(dbt_build):
    assert ("A class has no prior.",) in dbt_build.rows("FROM partial_problems")


def test_the_scored_table_is_checked_too(dbt_build):
    assert "fail" in dbt_build.test_statuses("late")
    assert "scored table: Column 'size' must hold numbers" in str(dbt_build.rows("FROM late_row_problems"))


@pytest.mark.parametrize("dialect", ["postgres", "bigquery", "snowflake", "databricks", "athena", "tsql"])
def test_every_table_is_a_reference_whatever_the_quoting(tmp_path, dialect):
    paths = sqlnb.generate_dbt(tmp_path, "ref('shop', 'customers')", "y", dialect=dialect, **SMALL)
    assert not [path for path in paths if "sqlnb_dbt" in path.read_text().lower()]
    assert "{{ ref('shop', 'customers') }}" in (tmp_path / "model_statistics.sql").read_text()


@pytest.mark.slow
def test_only_files_that_sqlnb_wrote_are_replaced(tmp_path):
    paths = sqlnb.generate_dbt(tmp_path, "customers", "y", **SMALL)
    assert sqlnb.generate_dbt(tmp_path, "customers", "y", **SMALL) == paths
    paths[-2].write_text("SELECT 'mine'")
    with pytest.raises(sqlnb.Error, match="not written by sqlnb"):
        sqlnb.generate_dbt(tmp_path, "customers", "y", **SMALL)
    assert paths[-2].read_text() == "SELECT 'mine'"


@pytest.mark.parametrize("table", ["a.b.c", "source('crm')", "ref(name)", "ref('a') }} {{ 1"])
def test_a_table_must_be_a_reference(tmp_path, table):
    with pytest.raises(sqlnb.Error, match="For dbt, name a table as"):
        sqlnb.generate_dbt(tmp_path, table, "y", **SMALL)
    assert not list(tmp_path.iterdir())
