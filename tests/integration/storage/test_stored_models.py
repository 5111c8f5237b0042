"""Models stored by a released sqlnb give the probabilities that it recorded. See fixtures/README.md."""

import gzip
import json
import math
import pickle
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import sqlnb
from tests.support.marks import (
    mark_slow_except,
)
from tests.support.tuning import measure_reason_direction

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures/format-1"
DUCKDB_FILES = ["tuned.duckdb", "text.duckdb", "large.duckdb", "from_table.duckdb", "from_csv.duckdb"]
MODEL_FILES = [*DUCKDB_FILES, "sqlite.sqlite", "pickled.pickle"]
OUTPUT_OPTIONS = {"keep": "id", "probabilities": True}


@dataclass
class StoredModel:
    path: Path
    classes: list
    features: list
    rows: list
    csv: str
    expected: dict

    def load_model(self):
        return pickle.loads(self.path.read_bytes()) if self.path.suffix == ".pickle" else sqlnb.load(self.path)

    def write_csv(self):
        path = self.path.with_name("rows.csv")
        path.write_text(self.csv, encoding="utf-8")
        return path

    def connect_duckdb(self, path=":memory:"):
        db = duckdb.connect(path)
        db.register("arrow_rows", pa.Table.from_pylist(self.rows))
        db.execute("CREATE TEMP TABLE new_rows AS FROM arrow_rows")
        return db

    def assert_result(self, route, rows):
        assert sorted(rows) == [pytest.approx(tuple(row), abs=1e-10) for row in self.expected[route]], route

    def assert_macro_result(self, path):
        with self.connect_duckdb(path) as db:
            rows = db.execute("SELECT id, prediction, confidence FROM model_predict('new_rows')").fetchall()
        self.assert_result("macro", rows)

    def assert_model_results(self, model, csv_route="csv"):
        assert model.classes == self.classes
        self.assert_result("records", model.predict(self.rows, **OUTPUT_OPTIONS).fetchall())
        self.assert_result(csv_route, model.predict(self.write_csv(), **OUTPUT_OPTIONS).fetchall())
        with self.connect_duckdb() as db:
            self.assert_result("export", db.execute(model.sql("new_rows", **OUTPUT_OPTIONS)).fetchall())


@pytest.fixture(params=mark_slow_except(MODEL_FILES, "from_table.duckdb"))
def stored(request, tmp_path):
    path = tmp_path / request.param
    path.write_bytes(gzip.decompress((FIXTURE_DIRECTORY / f"{path.name}.gz").read_bytes()))
    return StoredModel(path, **json.loads(gzip.decompress((FIXTURE_DIRECTORY / f"{path.stem}.json.gz").read_bytes())))


@pytest.mark.parametrize("stored", MODEL_FILES, indirect=True)
def test_records_csv_and_export_match_without_changing_the_file(stored):
    original_bytes = stored.path.read_bytes()
    stored.assert_model_results(stored.load_model())
    assert stored.path.read_bytes() == original_bytes


@pytest.mark.parametrize("stored", mark_slow_except(DUCKDB_FILES, "from_table.duckdb"), indirect=True)
def test_table_source_and_stored_macro_match(stored):
    with stored.connect_duckdb(stored.path) as db:
        stored.assert_result("table", sqlnb.load(db).predict("new_rows", **OUTPUT_OPTIONS).fetchall())
    stored.assert_macro_result(stored.path)


@pytest.mark.parametrize(
    "stored",
    mark_slow_except([name for name in MODEL_FILES if name != "text.duckdb"], "from_table.duckdb"),
    indirect=True,
)
def test_sqlite_export_matches(stored):
    sql = stored.load_model().sql("new_rows", dialect="sqlite", **OUTPUT_OPTIONS)
    columns = list(stored.rows[0])
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE new_rows ({', '.join(columns)})")
        db.executemany(f"INSERT INTO new_rows VALUES ({', '.join(f':{name}' for name in columns)})", stored.rows)
        stored.assert_result("sqlite_export", db.execute(sql).fetchall())


@pytest.mark.parametrize("stored", mark_slow_except(MODEL_FILES[1:-1], "sqlite.sqlite"), indirect=True)
def test_it_is_version_1_and_can_be_retained_and_restored(stored):
    model = stored.load_model()
    assert model.list_versions().fetchall() == [(1, None, None, None, None, "current", None)]
    assert sqlnb.api.list_model_details(stored.path)[0][2:6] == (len(stored.classes), len(model.kinds), model.rows, 1)
    sqlnb.fit([{"x": "p", "y": "a"}, {"x": "q", "y": "b"}], "y", db=stored.path, replace=True, keep_versions=2).close()
    for restored in (sqlnb.load(stored.path, version=1), model.rollback(1)):
        stored.assert_result("records", restored.predict(stored.rows, **OUTPUT_OPTIONS).fetchall())


@pytest.mark.slow
def test_export_that_reads_scripted_tables_matches(stored):
    model = stored.load_model()
    with stored.connect_duckdb() as db:
        for statement in model.script():
            db.execute(statement)
        stored.assert_result("export", db.execute(model.sql("new_rows", stored=True, **OUTPUT_OPTIONS)).fetchall())


@pytest.mark.slow
def test_updating_and_forgetting_the_same_rows_changes_no_result(stored):
    stored.assert_model_results(stored.load_model().update(stored.rows, forget=stored.rows))
    stored.assert_model_results(stored.load_model())
    if stored.path.suffix == ".duckdb":
        stored.assert_macro_result(stored.path)


def test_update_adds_to_the_stored_counts(stored):
    """Fails if new rows are counted under other keys than the stored ones, which update with forget would cancel."""
    model = stored.load_model().update(stored.rows)
    stored.assert_result("updated", model.predict(stored.rows, **OUTPUT_OPTIONS).fetchall())


@pytest.mark.slow
def test_saved_and_pickled_copies_match(stored, tmp_path):
    model, copy_path = stored.load_model(), tmp_path / "copy.duckdb"
    model.save(copy_path).close()
    stored.assert_model_results(sqlnb.load(copy_path), "duckdb_csv")
    stored.assert_macro_result(copy_path)
    stored.assert_model_results(pickle.loads(pickle.dumps(model)), "duckdb_csv")


def test_inspect_ranks_the_stored_features(stored):
    inspection = stored.load_model().inspect()
    assert {row.feature for row in inspection.features} <= set(stored.features)
    assert inspection.features[0].bits > 0
    assert {row.class_ for row in inspection.telling} == set(stored.classes)


def test_explain_sums_to_the_recorded_probabilities(stored):
    scores = defaultdict(float)
    for term in stored.load_model().explain(stored.rows, keep="id").to_arrow_table().to_pylist():
        scores[term["id"], term["class"]] += term["log_probability"]
    for row_id, _, _, *expected in stored.expected["records"]:
        best_score = max(scores[row_id, label] for label in stored.classes)
        odds = [math.exp(scores[row_id, label] - best_score) for label in stored.classes]
        assert [value / sum(odds) for value in odds] == pytest.approx(expected, abs=1e-9)


def test_reasons_name_stored_features(stored):
    rows = stored.load_model().predict(stored.rows, reasons=1, **OUTPUT_OPTIONS).fetchall()
    stored.assert_result("records", [row[:-1] for row in rows])
    reasons = [row[-1] for row in rows if row[-1] is not None]
    assert reasons
    assert all(reason.startswith(tuple(stored.features)) for reason in reasons)


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["tuned.duckdb", "pickled.pickle"], indirect=True)
def test_a_tuned_model_has_reasons_per_column_that_sum_to_its_score(stored, warehouse):
    model = stored.load_model().save(**warehouse.options, replace=True)
    scored = model.predict(stored.rows, keep=[], top=2, reasons=3, contributions=True).df()
    contributions = scored.filter(like="contribution_")
    assert {name.removeprefix("contribution_") for name in contributions} <= stored.rows[0].keys()
    expected = (scored["confidence"] / scored["confidence_2"]).map(math.log)
    assert list(scored["base_log_odds"] + contributions.sum(axis=1)) == pytest.approx(list(expected))
    cited = scored["reason_1"].dropna().str.partition(" = ")[0]
    assert list("contribution_" + cited) == list(contributions.idxmax(axis=1)[cited.index])


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["tuned.duckdb"], indirect=True)
@pytest.mark.filterwarnings("ignore::sqlnb.DataWarning")
def test_a_tuned_model_has_reasons_in_the_right_direction(stored):
    assert measure_reason_direction(stored.load_model(), stored.rows, stored.rows) >= 0.95
