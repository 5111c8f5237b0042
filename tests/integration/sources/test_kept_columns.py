"""A kept column comes out as it went in, and its type does not depend on a sample of its rows."""

import csv
import datetime
import json
import sqlite3
from contextlib import ExitStack, closing
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlnb
from sqlnb.engines import DuckDBEngine
from sqlnb.sources import files
from sqlnb.sources.source import open_source

TRAIN = [{"x": "u", "y": "a"}, {"x": "v", "y": "b"}]
KEYS = [2**60 + 1, 2**60 + 3, 7, None]
DAY, MOMENT = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4, 5)
AMOUNTS = [Decimal("12345678901234567890.12"), Decimal("0.10"), None]
WIDE_COLUMNS = [
    *[(type_, KEYS) for type_ in ("BIGINT", "UBIGINT", "HUGEINT", "UHUGEINT", "DECIMAL(38,0)", "BIGNUM")],
    ("HUGEINT", [2**127 - 1, -(2**127), 1]),
    ("UHUGEINT", [2**128 - 1, 1]),
    ("DECIMAL(38,2)", AMOUNTS),
    ("DECIMAL(18,17)", [Decimal("0.10000000000000001"), Decimal("0.1")]),
]


@pytest.fixture
def model(db):
    return sqlnb.fit(TRAIN, "y", db=db)


def to_records(values):
    return [{"k": value, "x": "u"} for value in values]


def to_frame(values):
    return pd.DataFrame({"k": pd.Series(values, dtype=object), "x": "u"})


def to_decimals(values):
    return [None if pd.isna(value) or value == "" else Decimal(str(value)) for value in values]


def read_forms(result):
    return {
        "rows": [row[0] for row in result.fetchall()],
        "pandas": result.df()["k"].tolist(),
        "polars": result.pl()["k"].to_list(),
        "arrow": result.to_arrow_table()["k"].to_pylist(),
    }


def read_files(result, directory):
    for format in ("csv", "json", "parquet"):
        with result.relation() as relation:
            files.write_relation(relation, directory / f"out.{format}", None)
    return {
        "csv": [row["k"] for row in csv.DictReader((directory / "out.csv").read_text().splitlines())],
        "json": [row["k"] for row in json.loads((directory / "out.json").read_text(), parse_float=Decimal)],
        "parquet": pq.read_table(directory / "out.parquet")["k"].to_pylist(),
    }


def describe_source(data):
    with closing(DuckDBEngine()) as engine, ExitStack() as temp_tables:
        return open_source(engine, data, temp_tables, None)


@pytest.mark.parametrize(("type_", "values"), WIDE_COLUMNS)
def test_wide_number_keeps_its_digits_in_every_form(db, model, tmp_path, type_, values):
    db.execute(f"CREATE TABLE t (k {type_}, x TEXT)")
    db.executemany("INSERT INTO t VALUES (?, 'u')", [[None if value is None else str(value)] for value in values])
    result = model.predict("t")
    for form, actual in (read_forms(result) | read_files(result, tmp_path)).items():
        assert to_decimals(actual) == values, form


@pytest.mark.slow
def test_wide_numbers_inside_lists_and_structs(model, tmp_path):
    key = 2**60 + 1
    for sql, expected in [(f"[{key}::HUGEINT]", [key]), (f"{{'id': {key}::HUGEINT}}", {"id": key})]:
        result = model.predict(sqlnb.query(f"SELECT {sql} AS k, 'u' AS x"))
        assert list(read_forms(result).values()) == [[expected]] * 4
        assert read_files(result, tmp_path)["parquet"] == [expected]


def test_decimal_that_a_float_holds_stays_a_float_in_pandas(model):
    column = model.predict(sqlnb.query("SELECT 1.1::DECIMAL(38,18) AS k, 'u' AS x")).df()["k"]
    assert (column.dtype, column.tolist()) == ("float64", [1.1])


@pytest.mark.parametrize("to_source", [to_records, to_frame])
@pytest.mark.parametrize(
    "values",
    [
        AMOUNTS,
        [2**60 + 1, 0.5],
        [2**200 + 1, 1],
        [1, "1", 1.5, DAY],
        [True, 2],
        [{"a": 1}, {"a": "b", "c": [2]}],
        [b"\xff\x00'\"\\", b""],
        [DAY, MOMENT],
        [[[1], ["b"]], [[3]]],
        [[1, "a"], []],
    ],
    ids=repr,
)
def test_python_values_come_back_unchanged(to_source, values):
    model = sqlnb.fit(TRAIN, "y")
    for _ in range(2):  # The second call uses a prepared statement.
        result = model.predict(to_source(values))
        assert repr([row[0] for row in result.fetchall()]) == repr(result.df()["k"].tolist()) == repr(values)
    assert result.to_arrow_table().num_rows == len(values)


@pytest.mark.parametrize("to_source", [to_records, to_frame])
@pytest.mark.parametrize(
    "values",
    [AMOUNTS, [2**60 + 1, 0.5], [2**100 + 1, None], [b"\xff\x00'\"\\", None], [Decimal("1E+2"), 0.25]],
    ids=repr,
)
@pytest.mark.slow
def test_python_values_reach_arrow_and_tables_unchanged(model, to_source, values):
    assert model.predict(to_source(values)).to_arrow_table()["k"].to_pylist() == values
    assert [row[0] for row in model.predict(to_source(values), into="scored").fetchall()] == values


def test_dict_is_an_object_in_json_output(model, tmp_path):
    assert read_files(model.predict(to_records([{"a": ['"', 1]}])), tmp_path)["json"] == [{"a": ['"', 1]}]


def test_output_column_is_not_replaced_by_an_input_that_is_not_kept(model):
    assert model.predict([{"x": "u", "prediction": Decimal(1)}], keep=[]).fetchall()[0][0] == "a"


def test_uploaded_rows_keep_their_values(warehouse):
    model = sqlnb.fit(TRAIN, "y").save(warehouse.db, dialect=warehouse.dialect)
    columns = {
        "k": KEYS[1:],
        "key": [Decimal(2**60 + 1), None, Decimal(3)],
        "amount": AMOUNTS,
        "price": [Decimal("1.10"), Decimal("2.25"), None],
        "day": [DAY, None, DAY],
    }
    source = pa.table(columns | {"x": ["u"] * 3})
    result = model.predict(source)
    assert [row[:5] for row in result.fetchall()] == list(zip(*columns.values(), strict=True))
    assert result.to_arrow_table().select(list(columns)).to_pydict() == columns
    frame = result.df()
    stored = model.predict(source, into="scored").df()
    for name in ("k", "key", "amount", "price"):
        assert to_decimals(frame[name].tolist()) == columns[name]
        assert set(to_decimals(stored[name].tolist())) == set(columns[name])


@pytest.mark.parametrize("position", [0, 1001, 2001])
@pytest.mark.parametrize(
    ("common", "rare", "expected"),
    [
        (Decimal(1), Decimal("2.4"), Decimal("2.4")),
        (Decimal("NaN"), Decimal("0.1234567890123"), Decimal("0.1234567890123")),
        (1, 2.4, 2.4),
        (1, 2**70 + 1, 2**70 + 1),
        (1, "one", "one"),
        (True, 5, 5),
        (DAY, MOMENT, MOMENT),
        (DAY, "soon", "soon"),
        ([1], [2.4], [2.4]),
        ([], ["a"], ["a"]),
        ({"a": 1}, {"a": 2.4}, {"a": 2.4}),
        (None, Decimal("2.4"), Decimal("2.4")),
        (None, "one", "one"),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_object_column_is_typed_from_all_rows(db, model, common, rare, expected, position):
    values = [common] * 2001
    values.insert(position, rare)
    assert model.predict(to_frame(values), into="scored").fetchall()[position][0] == expected
    assert db.sql("SELECT current_setting('pandas_analyze_sample')").fetchall() == [(1000,)]


LEVELS = {"k": ["1.5", "2.5"] * 30, "y": ["a", "b"] * 30}
DICTIONARY = pa.table({"k": pa.array([n / 2 for n in range(30)] * 2).dictionary_encode(), "y": LEVELS["y"]})


@pytest.mark.parametrize(
    "build_source",
    [
        lambda: pl.DataFrame(LEVELS, schema_overrides={"k": pl.Enum(["1.5", "2.5"])}),
        lambda: pl.LazyFrame(LEVELS, schema_overrides={"k": pl.Categorical}),
        lambda: DICTIONARY,
        DICTIONARY.to_reader,
        lambda: DICTIONARY.to_pandas(types_mapper=pd.ArrowDtype),
        lambda: duckdb.sql(
            "SELECT ['1.5', '2.5'][range % 2 + 1]::ENUM('1.5', '2.5') AS k, range % 2 AS y FROM range(60)"
        ),
    ],
)
@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_declared_category_is_categorical(build_source, engine):
    with closing(sqlite3.connect(":memory:")) as connection:
        assert sqlnb.fit(build_source(), "y", db=connection if engine == "sqlite" else None).kinds == {
            "k": "categorical"
        }


def test_pandas_index_in_an_arrow_table_is_recognised():
    frame = pd.DataFrame({"x": [1, 2, 3]})
    assert set(describe_source(pa.table(frame.iloc[[2, 0, 1]])).index_columns) == {"__index_level_0__"}
    assert not describe_source(pa.table(frame)).index_columns


CASES = {"class": ["p", "p", "q", "q"], "Class": ["a", "b", "a", "b"], "x": ["u", "v", "u", "v"]}
CASE_QUERY = """SELECT 'p' AS class, 'a' AS "Class", 'u' AS x"""


@pytest.mark.parametrize(
    "build_source",
    [
        lambda db: pd.DataFrame(CASES),
        lambda db: pl.DataFrame(CASES),
        lambda db: pa.table(CASES),
        lambda db: pd.DataFrame(CASES).to_dict("records"),
        lambda db: db.sql(CASE_QUERY),
        lambda db: duckdb.sql(CASE_QUERY),
        lambda db: sqlnb.query(CASE_QUERY),
    ],
)
def test_columns_that_differ_only_in_case_are_refused(db, model, build_source):
    for call in (lambda source: sqlnb.fit(source, "Class", db=db, name="other"), model.predict):
        with pytest.raises(sqlnb.Error, match=r"'class' and 'Class' .* differ only in case"):
            call(build_source(db))


def test_columns_that_differ_only_in_case_in_an_engine(warehouse):
    quote = '"' if warehouse.dialect in ("duckdb", "sqlite", "postgres", "clickhouse", "trino") else "`"
    source = sqlnb.query(CASE_QUERY.replace('"', quote))
    if warehouse.dialect in ("postgres", "clickhouse"):
        model = sqlnb.fit(source, "Class", kinds={"x": "categorical"}, **warehouse.options)
        assert model.classes == ["a"]
        assert model.predict(source).df()[["class", "Class"]].values.tolist() == [["p", "a"]]
        with pytest.raises(sqlnb.Error, match="'class', 'Class'"):
            sqlnb.fit(source, "CLASS", name="other", **warehouse.options)
    else:  # MySQL refuses the subquery itself.
        with pytest.raises(sqlnb.Error, match=r"'class' and 'Class'|Duplicate column name 'Class'"):
            sqlnb.fit(source, "Class", kinds={"x": "categorical"}, **warehouse.options)
