"""For random tables, the probabilities depend on the set of rows alone: not on their order, source or route."""

import json
import random
import sqlite3
import unicodedata
from contextlib import closing

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import sqlnb
from sqlnb.cli import sqlnb as cli
from tests.support.examples import predict_probabilities
from tests.support.marks import (
    mark_slow_except,
)

SPELLINGS = [str.lower, str.upper, " {}".format, "{}.".format, lambda text: unicodedata.normalize("NFD", text)]
WORDS = ["café", "tea", "crème", "sugar", "milk", "water", "bread", "jam"]
SEEDS = mark_slow_except(range(2), 0)


def generate_table(seed, row_count=1500):
    """Over 1,000 rows, sorted so that the first rows of several columns are unlike the rest."""
    rng = random.Random(seed)

    def respell(text, rate):
        return rng.choice(SPELLINGS)(text) if rng.random() < rate else text

    def generate_row(index):
        class_index, is_late = rng.randrange(3), index >= 1100
        features = {
            "city": respell(rng.choice(["Paris", "Rome", "Málaga", "New York"][class_index % 2 :]), 0.3),
            "gene": ["AaBb", "AABB", "aabb"][(class_index + (rng.random() < 0.3)) % 3],
            "size": round(rng.gauss(class_index, 2), 3),
            "store_id": rng.randrange(5 + class_index),
            "visits": rng.randrange(2 + 3 * is_late),
            "active": rng.random() < 0.3 + class_index / 5 if is_late else None,
            "note": respell(" ".join(rng.choices(WORDS[class_index:], k=6)), 0.2) if index >= 500 else "no note",
            "ticket": f"T{index if index >= 400 else 0}",
        }
        features = {name: None if rng.random() < 0.05 else value for name, value in features.items()}
        return {"id": index, **features, "y": ["low", "mid", "high"][class_index] + " " * (rng.random() < 0.02)}

    return [generate_row(index) for index in range(row_count)]


def permute(table, seed):
    rng = random.Random(seed)
    names = rng.sample(list(table[0]), len(table[0]))
    return [{name: row[name] for name in names} for row in rng.sample(table, len(table))]


def create_sources(table, directory):
    arrow = pa.Table.from_pylist(table)
    pyarrow.parquet.write_table(arrow, directory / "t.parquet")
    duckdb.from_arrow(arrow).write_csv(str(directory / "t.csv"))
    (directory / "t.json").write_text(json.dumps(table))
    files = [directory / f"t.{suffix}" for suffix in ("parquet", "csv", "json")]
    return [table, arrow, pd.DataFrame(table), pl.from_arrow(arrow), *files]


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    """Training rows, rows to score, and the probabilities by a model of the training rows in their own order."""
    train, score = generate_table(request.param), generate_table(100 + request.param)[1080:1140]
    model = sqlnb.fit(train, "y")
    assert dict(model.spec.excluded_columns).keys() == {"id", "ticket"}
    return train, score, pytest.approx(predict_probabilities(model, score), abs=1e-9)


@pytest.mark.slow
def test_any_order_and_source_trains_the_same_model(case, tmp_path):
    train, score, expected = case
    for source in create_sources(permute(train, len(train[0]["y"])), tmp_path):
        assert predict_probabilities(sqlnb.fit(source, "y"), score) == expected, source


@pytest.mark.slow
def test_any_source_scores_the_same(case, tmp_path):
    train, score, expected = case
    model = sqlnb.fit(train, "y")
    for source in create_sources(score, tmp_path):
        assert predict_probabilities(model, source) == expected, source


@pytest.mark.slow
def test_any_route_scores_the_same(case, tmp_path):
    train, score, expected = case
    path, output = tmp_path / "m.duckdb", tmp_path / "scored.parquet"
    model = sqlnb.fit(train, "y", db=path)
    csv_path = create_sources(score, tmp_path)[-2]
    arguments = ["predict", csv_path, "--db", path, "--keep", "id", "--probabilities", "-o", output]
    assert CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    confidences = [row[-1] for row in model.predict(score)]
    with duckdb.connect(path) as db:
        db.from_arrow(pa.Table.from_pylist(score)).create("score")
        for query in (f"FROM '{output}'", model.sql("score", keep="id", probabilities=True)):
            assert [p for row in sorted(db.sql(query).fetchall()) for p in row[3:]] == expected
        macro_rows = db.sql("SELECT confidence FROM model_predict('score') ORDER BY id").fetchall()
    assert [confidence for (confidence,) in macro_rows] == pytest.approx(confidences, abs=1e-9)


@pytest.mark.slow
def test_sqlite_scores_the_training_rows_the_same(case):
    train = case[0]
    model = sqlnb.fit(train, "y", exclude="note")
    expected = pytest.approx(predict_probabilities(model, train), abs=1e-9)
    with closing(sqlite3.connect(":memory:")) as db:
        pd.DataFrame(train).to_sql("t", db, index=False)
        exported = db.execute(model.sql("t", dialect="sqlite", keep="id", probabilities=True)).fetchall()
        assert [p for row in sorted(exported) for p in row[3:]] == expected
        assert predict_probabilities(model.save(db), train) == expected


@pytest.mark.slow
def test_fit_then_update_equals_one_fit(case, tmp_path):
    train, score, expected = case
    shuffled = permute(train, 0)
    model = sqlnb.fit(shuffled[:1300], "y")
    model.update(shuffled[1300:1400]).update(create_sources(shuffled[1400:], tmp_path)[-2])
    assert predict_probabilities(model, score) == expected
    assert predict_probabilities(model.update(score).forget(score), score) == expected


@pytest.mark.slow
def test_any_order_and_source_gives_the_same_folds(case, tmp_path):
    train = case[0]
    sources = create_sources(permute(train, 1), tmp_path)
    expected = pytest.approx(sqlnb.cross_validate(train, "y", folds=2).log_loss, abs=1e-9)
    for source in (sources[2], sources[-2]):
        assert sqlnb.cross_validate(source, "y", folds=2).log_loss == expected


@pytest.mark.slow
def test_any_order_and_source_tunes_the_same_model(tmp_path):
    train, score = generate_table(0), generate_table(100)[1080:1140]
    expected = predict_probabilities(sqlnb.fit(train, "y", exclude="note", tune=True), score)
    csv_path = create_sources(permute(train, 1), tmp_path)[-2]
    assert predict_probabilities(sqlnb.fit(csv_path, "y", exclude="note", tune=True), score) == pytest.approx(
        expected, abs=1e-9
    )
