"""Every type of source gives the same rows, in the same order."""

import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sqlnb
from tests.support.examples import P_NO, SUNNY, WEATHER, make_rows, predict_probabilities
from tests.support.marks import (
    mark_slow_except,
)

approx = pytest.approx


def write_frame(frame, path):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False)
    return path


SOURCES = {
    "table": lambda db, frame, _: db.from_df(frame).create("my table") or "MY TABLE",
    "view": lambda db, frame, _: db.from_df(frame).create_view("v") and "main.v",
    "query": lambda db, frame, _: db.from_df(frame).create("t") or sqlnb.query("select * from t; -- all"),
    "relation": lambda db, frame, _: db.from_df(frame),
    "other relation": lambda _, frame, __: duckdb.connect().from_df(frame),
    "pandas": lambda _, frame, __: frame,
    "pandas categories": lambda _, frame, __: frame.astype("category"),
    "polars": lambda _, frame, __: pl.from_pandas(frame),
    "lazy polars": lambda _, frame, __: pl.from_pandas(frame).lazy(),
    "arrow": lambda _, frame, __: pa.Table.from_pandas(frame),
    "arrow reader": lambda _, frame, __: pa.Table.from_pandas(frame).to_reader(),
    "dicts": lambda _, frame, __: frame.to_dict("records"),
    "csv": lambda _, frame, directory: write_frame(frame, directory / "a.csv"),
    "glob": lambda _, frame, directory: str(write_frame(frame, directory / "a.parquet").with_name("*.parquet")),
    "file": lambda _, frame, directory: sqlnb.file(write_frame(frame, directory / "a.txt"), delimiter=","),
}


@pytest.mark.parametrize("source", mark_slow_except(SOURCES, "table", "query", "pandas", "polars", "arrow", "csv"))
def test_every_source(source, db, tmp_path):
    frame = pd.DataFrame(WEATHER)
    model = sqlnb.fit(SOURCES[source](db, frame, tmp_path), "Play", db=db)
    assert predict_probabilities(model, SUNNY)[0] == approx(P_NO)
    with duckdb.connect() as other:
        scored = model.save(other).predict(SOURCES[source](other, frame, tmp_path)).fetchall()
    assert [row[:5] for row in scored] == [tuple(row.values()) for row in WEATHER]


@pytest.mark.parametrize("source", ["t", "with_rowid", "v", "parquet", "frame"])
@pytest.mark.parametrize("options", mark_slow_except([{}, {"reasons": 1}], {}))
def test_many_rows_keep_their_order(source, options, db, tmp_path):
    db.execute("""
        CREATE TABLE t AS SELECT i, CASE WHEN i % 7 > 0 THEN 'v' || i % 5 END AS x, i % 2 AS y FROM range(300000) r(i);
        CREATE TABLE with_rowid AS SELECT *, -i AS rowid FROM t;
        CREATE VIEW v AS FROM t""")
    db.table("t").to_parquet(str(tmp_path / "t.parquet"))
    source_argument = {"parquet": tmp_path / "t.parquet", "frame": db.table("t").df()}.get(source, source)
    result = sqlnb.fit("t", "y", db=db, features="x").predict(source_argument, keep="i", **options)
    assert result.to_arrow_table()["i"].to_pylist() == list(range(300000))


@pytest.mark.parametrize("setting", ["preserve_insertion_order = false", "default_order = 'DESC'"])
def test_connection_settings_do_not_change_the_row_order(db, setting):
    db.execute(f"SET {setting}")
    before, frame = db.sql("FROM duckdb_settings()").fetchall(), pd.DataFrame({"i": range(400_000)})
    model = sqlnb.fit(make_rows(i=[1.0, 2.0, 8.0, 9.0], y="aabb"), "y", db=db)
    assert model.classes == ["a", "b"]
    for part in (frame, frame[:5]):
        assert model.predict(part).df()["i"].equals(part["i"])
    assert db.sql("FROM duckdb_settings()").fetchall() == before


def test_passthrough_columns_are_unchanged(tmp_path):
    (tmp_path / "new.csv").write_text("id,sku,version,price,note,x\n1,1E5,1.10,$3.50,NA,p\n2,2E3,1.1,$4,3.5,q\n")
    scored = sqlnb.fit(make_rows(x="pq", y="ab"), "y").predict(tmp_path / "new.csv")
    assert [row[:5] for row in scored] == [(1, "1E5", "1.10", "$3.50", "NA"), (2, "2E3", "1.1", "$4", "3.5")]


def test_target_name_resolves_an_ambiguous_header(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nhello there,a\ntext,b\ncall me,b\n")
    assert sqlnb.fit(tmp_path / "t.csv", "label").rows == 3


def test_object_categorical_and_sparse_frame_columns():
    frame = pd.DataFrame({"x": pd.Series([1, 2] * 1500, dtype=object), "y": ["p", "q"] * 1500})
    frame.loc[1502, "x"] = 0.4
    frame["code"] = pd.Series([1, 1.0] * 1499 + ["1", "A1"], dtype=object)
    frame["band"], frame["zip"] = pd.cut(frame.index, 2), pd.Categorical([10001, 94110] * 1500)
    frame["sparse"] = pd.arrays.SparseArray([0.0, 2.5] * 1500)
    model = sqlnb.fit(frame, "y")
    assert list(model.kinds.values()) == ["gaussian", "categorical", "categorical", "categorical", "gaussian"]
    assert {row[1] for row in model.likelihoods() if row[0] == "code"} == {"1", "A1"}
    assert model.predict(frame).df()["x"][1502] == 0.4
    assert predict_probabilities(sqlnb.fit(make_rows(x="pq", y="ab"), "y"), pl.DataFrame([{"x": None}])) == [0.5, 0.5]


def test_timestamp_matches_its_string_form():
    days = [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 2)]
    model = sqlnb.fit(make_rows(day=days, y="ab"), "y", features="day")
    for same in ("2020-01-02", days[1].date()):
        assert predict_probabilities(model, [{"day": same}]) == approx([1 / 3, 2 / 3])
