"""Each column gets a kind that suits it, or is left out with the reason, whichever rows come first."""

import random
import re

import pandas as pd
import pytest
from sklearn.datasets import load_iris

import sqlnb
from tests.support.examples import make_rows

ROW_ORDERS = ["i", "i DESC", "hash(i)"]

# By column: its expression over the row number i, and its kind or the reason for leaving it out.
COLUMNS = {
    "id": ("i", "a key"),
    "PassengerId": ("i", "a key"),
    "customerid": ("i", "a key"),
    "ORDERID": ("7 * i", "a key"),
    "order_no": ("i", "a key"),
    "Unnamed: 0": ("i % 3000", "a row index"),
    "column0": ("i", "a key"),
    "paid": ("i", "gaussian"),
    "AMOUNTPAID": ("i", "gaussian"),
    "uricacid": ("i", "gaussian"),
    "education_num": ("i % 16", "gaussian"),
    "lines_of_code": ("i % 160", "gaussian"),
    "shop_id": ("i % 1200", "categorical"),
    "zip": ("10000 + i % 40", "categorical"),
    "StatusCode": ("(200 + i % 4)::DOUBLE", "categorical"),
    "user_id": ("i % 500", "an identifier of a person or account"),
    "signup_date": ("45000 + i % 700", "a date or time"),
    "created_at": ("1700000000 + 60 * i", "a date or time"),
    "spend_to_date": ("45000 + i % 700", "gaussian"),
    "date_diff": ("i % 700", "gaussian"),
    "day": ("DATE '2020-01-01'", "a date or time"),
    "day_text": ("(DATE '2020-01-01' + (i % 90)::INT)::TEXT", "a date or time"),
    "truth": ("i % 2 = 0", "categorical"),
    "late_truth": ("CASE WHEN i >= 1000 THEN i % 3 = 0 END", "categorical"),
    "bit": ("(i % 2)::DOUBLE", "categorical"),
    "late_two": ("(i = 2999)::INT * 2", "gaussian"),
    "late_negative": ("CASE WHEN i = 2999 THEN -1 ELSE i % 2 END", "gaussian"),
    "late_number": ("CASE WHEN i BETWEEN 2000 AND 3000 THEN i / 7 END", "gaussian"),
    "level": ("'a'::ENUM('a')", "categorical"),
    "price": ("CASE WHEN i % 9 = 0 THEN ' ' ELSE (i % 50 + 0.25)::TEXT END", "gaussian"),
    "late_price": ("CASE WHEN i < 2000 THEN (i % 5)::TEXT ELSE (i % 50 + 0.25)::TEXT END", "gaussian"),
    "digits": ("(i % 50)::TEXT", "categorical"),
    "city": ("'New York'", "categorical"),
    "early_distinct": ("'level ' || i % 800", "categorical"),
    "shop": ("'TESCO STORES ' || i", "multinomial"),
    "late_prose": ("CASE WHEN i < 2000 THEN 'same' ELSE 'some words ' || i END", "multinomial"),
    "product_name": ("['red wine ', 'blue shirt '][i % 2 + 1] || i", "multinomial"),
    "full_name": ("'First' || i % 50 || ' Last' || i % 7", "an identifier of a person or account"),
    "name": (
        "'First' || i // 2 % 71 || ' Last' || (i // 2 % 70 + i % 2) % 70",
        "made of names that do not predict the class",
    ),
    "who": ("'First' || i || ' Last' || i", "made of tokens that occur once"),
    "tags": ("[i % 3]", "multinomial"),
    "position": ("[i % 5 / 7, i % 3 / 7 + 0.5]", "a list of measurements, not of tokens"),
    "ticket": ("'C' || i", "a code whose values mostly occur once"),
    "mostly_once": ("'C' || i % 4500", "a code whose values mostly occur once"),
    "contact": ("'p' || i % 300 || '@example.com'", "an identifier of a person or account"),
    "nothing": ("NULL::TEXT", "empty"),
    "nested": ("{'a': 1}", "of a type that has no kind"),
}


def get_choices(model):
    """By column, its kind or the reason for leaving it out."""
    return {name: str(kind) for name, kind in model.kinds.items()} | dict(model.spec.excluded_columns)


@pytest.mark.parametrize("order", ROW_ORDERS)
@pytest.mark.slow
def test_default_kinds(db, order):
    columns = ", ".join(f'{sql} AS "{name}"' for name, (sql, _) in COLUMNS.items())
    db.execute(f"CREATE TABLE t AS SELECT i % 2 AS y, {columns} FROM range(5000) r(i) ORDER BY {order}")
    assert get_choices(sqlnb.fit("t", "y", db=db)) == {name: expected for name, (_, expected) in COLUMNS.items()}


@pytest.mark.parametrize("order", ROW_ORDERS)
@pytest.mark.slow
def test_default_kinds_of_a_large_table(db, order):
    db.execute(f"""
        CREATE TABLE t AS SELECT i % 2 AS y, i AS id, i // 3 AS store_id, 'level ' || hash(i) % 800 AS level,
          'v' || i % 20000 AS repeated, 'v' || i AS unique_code, 'a phrase ' || i % 70000 AS phrase,
          CASE WHEN i % 4 = 0 OR i < 1000 THEN 'v' || i ELSE ' ' END AS sparse_code,
          CASE WHEN i < 80000 THEN 'the default' ELSE 'own words ' || i END AS mostly_default
        FROM range(120000) r(i) ORDER BY {order}""")
    choices = get_choices(sqlnb.fit("t", "y", db=db))
    assert choices == {
        **dict.fromkeys(["store_id", "level", "repeated", "mostly_default"], "categorical"),
        **dict.fromkeys(["unique_code", "sparse_code"], "a code whose values mostly occur once"),
        "phrase": "multinomial",
        "id": "a key",
    }


def test_column_named_in_features_is_used(db):
    db.execute("""
        CREATE TABLE t AS SELECT i % 2 AS y, i AS id, 'p' || i || '@example.com' AS email, 'a' || i || ' b' || i AS who
        FROM range(50) r(i)""")
    model = sqlnb.fit("t", "y", db=db, features=["id", "email", "who"])
    assert model.kinds == {"id": "gaussian", "email": "categorical", "who": "multinomial"}


def test_unlabelled_rows_do_not_affect_a_kind():
    assert sqlnb.fit(make_rows(x=[0, 1, 0, 1, 7], y=[*"abab", None]), "y").kinds == {"x": "categorical"}


def test_the_row_index_of_a_csv_file_is_left_out(tmp_path):
    iris = load_iris(as_frame=True).frame
    iris.to_csv(tmp_path / "iris.csv")
    for source in (tmp_path / "iris.csv", pd.read_csv(tmp_path / "iris.csv")):
        assert list(sqlnb.fit(source, "target").kinds) == list(iris.columns[:4])


def test_text_without_spaces_generalizes():
    subjects = ["这家餐厅", "那部电影", "这个手机", "他们的服务", "酒店房间", "这本小说"]
    verdicts = {"good": ["非常好我很满意", "很棒值得推荐", "真的很好很喜欢"], "bad": ["太差了很失望", "很糟糕不会再来"]}
    train = [{"review": s + verdict, "y": y} for s in subjects for y in verdicts for verdict in verdicts[y]]
    predictions = sqlnb.fit(train, "y").predict(make_rows(review=["快递让人满意", "咖啡让人失望"]), keep=[])
    assert [row[0] for row in predictions] == ["good", "bad"]


def test_email_addresses_reach_no_export():
    train = [{"email": f"person{i % 180}@example.com", "plan": "pq"[i % 2], "y": i % 3} for i in range(200)]
    model = sqlnb.fit(train, "y")
    assert "example.com" not in model.sql("t") + "".join(model.script())


@pytest.mark.parametrize("edges", [None, [0.1, 0.3]])
def test_a_value_has_one_bin_in_single_and_double_precision(db, edges, layout):
    model = sqlnb.fit(make_rows(x=[0.1, 0.3, 0.6] * 5, y="aba" * 5), "y", db=db, kinds={"x": sqlnb.Binned(edges=edges)})
    db.execute("CREATE TABLE t AS SELECT unnest([0.1, 0.3, 0.6])::FLOAT AS x")
    assert [row[1] for row in model.predict("t")] == list("aba")
    assert db.sql("SELECT prediction FROM model_predict('t') ORDER BY x").fetchall() == [("a",), ("b",), ("a",)]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_bin_edges_are_round_numbers_between_the_values(scale):
    rng = random.Random(0)
    values = [rng.gauss(0, scale) for _ in range(100)]
    edges = sqlnb.fit(make_rows(x=values, y="ab" * 50), "y", kinds={"x": "binned"}).kinds["x"].edges
    assert [sum(value < edge for value in values) for edge in edges] == list(range(10, 100, 10))
    assert not set(edges) & set(values)
    assert max(len(re.sub(r"e.*|\D", "", repr(edge)).strip("0")) for edge in edges) <= 7


@pytest.mark.slow
def test_cross_validation_measures_the_model_that_fit_builds(db):
    db.execute("""
        CREATE TABLE t AS SELECT i % 2 AS y,
          CASE WHEN i < 2000 THEN 'same' ELSE ['bad ', 'good '][i % 2 + 1] || i END AS body FROM range(5000) r(i)""")
    model = sqlnb.fit("t", "y", db=db)
    expected = sqlnb.cross_validate("t", "y", db=db, kinds={"body": "multinomial"})
    assert expected.accuracy == pytest.approx(0.8, abs=0.02)
    for options in ({}, {"tune": model}):
        assert sqlnb.cross_validate("t", "y", db=db, **options).log_loss == pytest.approx(expected.log_loss)


@pytest.mark.parametrize("order", ["i", "hash(i)"])
@pytest.mark.slow
def test_folds_of_a_large_table_do_not_follow_its_order(db, order):
    db.execute(
        f"CREATE TABLE t AS SELECT 'g' || i // 16 AS k, i // 16 % 2 AS y FROM range(160000) r(i) ORDER BY {order}"
    )
    assert sqlnb.cross_validate("t", "y", db=db, folds=3).accuracy == 1


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("w{}", ["x"]), ("user{}@example.org", []), ("2024-01-{:02}", [])],
    ids=["words", "email addresses", "dates"],
)
@pytest.mark.slow
def test_guessed_category_is_revised_by_its_later_values(pattern, expected):
    values = ["a", "b"] * 500 + [pattern.format(index % 28 + 1) for index in range(25_000)]
    rows = [{"x": value, "z": index % 7 / 2, "y": index % 3} for index, value in enumerate(values)]
    assert list(sqlnb.fit(rows, "y").kinds) == [*expected, "z"]
