"""A category matches whatever its column's type or collation, and large inputs stay within each engine's limits."""

import pytest

import sqlnb
from tests.support.examples import COLOURS, P_RED

OPTIONS = {"features": ["colour"], "kinds": {"colour": "categorical"}}
# Per engine: a column's type, its SQL for red and for blue, and the Python values of the two.
SINGLE = ("0.1", "0.2", 0.1, 0.2)
CASED = ("'ny'", "'NY'", "ny", "NY")
CASES = {
    "duckdb": [("FLOAT", *SINGLE), ("TEXT COLLATE NOCASE", *CASED)],
    "sqlite": [("TEXT COLLATE NOCASE", *CASED)],
    "postgres": [("REAL", *SINGLE), ("CHAR(5)", "'NY'", "'CA'", "NY   ", "CA   "), ("TEXT COLLATE no_case", *CASED)],
    "mysql": [
        ("FLOAT", *SINGLE),
        ("BIT(1)", "1", "0", True, False),
        ("VARCHAR(9) COLLATE latin1_swedish_ci", *CASED),
        ("TEXT", r"'A\B'", "'C\nD'", "A\\B", "C\nD"),
    ],
    "clickhouse": [("Float32", *SINGLE)],
    "trino": [("REAL", *SINGLE)],
    "spark": [("FLOAT", *SINGLE), ("STRING COLLATE UTF8_LCASE", *CASED)],
}
SETUP = {
    "postgres": "CREATE COLLATION no_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    "mysql": "SET sql_mode = CONCAT(@@sql_mode, ',NO_BACKSLASH_ESCAPES')",
}


@pytest.mark.engines(*CASES)
def test_categories_match_across_column_types(warehouse):
    dialect, expected = warehouse.dialect, (0, "a", pytest.approx(P_RED))
    if dialect in SETUP:
        warehouse.run(SETUP[dialect])
    for index, (type_, red_sql, blue_sql, red, blue) in enumerate(CASES[dialect]):
        table, suffix = f"typed{index}", " ORDER BY id" * (dialect == "clickhouse")
        warehouse.run(f"CREATE TABLE {table} (id INT, colour {type_}, y VARCHAR(9)){suffix}")
        values = (f"({row['id']}, {red_sql if row['y'] == 'a' else blue_sql}, '{row['y']}')" for row in COLOURS)
        warehouse.run(f"INSERT INTO {table} VALUES {', '.join(values)}")
        rows = [row | {"colour": red if row["y"] == "a" else blue} for row in COLOURS]
        exported = warehouse.run(sqlnb.fit(rows, "y", **OPTIONS).sql(table, dialect=dialect, keep="id"))
        assert min(tuple(row.values()) for row in exported) == expected, type_
        if dialect not in ("spark", "trino"):  # Live use has the same conversions, and takes long there.
            live = sqlnb.fit(table, "y", name=table, **warehouse.options, **OPTIONS)
            assert live.predict(rows[:1], keep="id").fetchall() == [expected], type_


@pytest.mark.engines("postgres")
def test_postgres_arrays_of_any_scalar_are_lists(warehouse):
    warehouse.create("colours", COLOURS)
    warehouse.run("CREATE TABLE train AS SELECT id, y, CAST(ARRAY[colour, id::text] AS CHAR(4)[]) AS tags FROM colours")
    assert sqlnb.fit("train", "y", features=["tags"], **warehouse.options).kinds["tags"] != "categorical"


@pytest.mark.engines("postgres")
def test_tiny_numbers_do_not_underflow(warehouse):
    rows = [{"id": n, "x": x, "y": y} for n, (x, y) in enumerate([(-1.0, "a"), (1.0, "a"), (4.0, "b"), (6.0, "b")])]
    warehouse.create("train", [row | {"tiny": (row["id"] + 1) * 1e-170} for row in rows])
    warehouse.create("score", [{"id": 0, "x": 1e-200, "tiny": 1e-200}])
    model = sqlnb.fit("train", "y", features=["x", "tiny"], **warehouse.options)
    expected = pytest.approx((0, "a", 1 / (1 + 2.718281828459045 ** (-25 / 4))))
    assert model.predict("score", keep="id").fetchall() == [expected]
    assert [tuple(row.values()) for row in warehouse.run(model.sql("score", dialect="postgres", keep="id"))] == [
        expected
    ]


@pytest.mark.slow
@pytest.mark.engines("postgres")
def test_column_limit_has_a_remedy(warehouse):
    rows = [{f"x{n}": (n * i) % 7 + 0.5 for n in range(700)} | {"y": "ab"[i % 2]} for i in range(6)]
    warehouse.create("score", rows)
    local = sqlnb.fit(rows, "y", kinds={f"x{n}": "gaussian" for n in range(700)})
    live = local.save(warehouse.db)
    with pytest.raises(sqlnb.EngineError, match="keep="):
        live.predict("score").fetchall()
    scored = live.predict("score", keep=[]).fetchall()
    assert sorted(row[-1] for row in scored) == pytest.approx(sorted(row[-1] for row in local.predict(rows)))


@pytest.mark.slow
@pytest.mark.engines("sqlite", "postgres", "mysql", "clickhouse")
@pytest.mark.exhaustive
def test_model_and_upload_of_many_statements(warehouse):
    """The values grow longer, so that the first batch does not show how wide a column must be."""
    dialect, count = warehouse.dialect, 4_000
    rows = [{"id": n, "colour": "v" * (1 + n // 100) + str(n), "y": "ab"[n % 2]} for n in range(count)]
    warehouse.create("score", rows[-1:])
    local, expected = sqlnb.fit(rows, "y", **OPTIONS), (count - 1, "b", pytest.approx(2 / 3))
    for statement in local.script(dialect=dialect):
        warehouse.run(statement)
    [row] = warehouse.run(local.sql("score", dialect=dialect, keep="id", stored=True))
    assert tuple(row.values()) == expected
    assert sqlnb.load(warehouse.db, dialect=dialect).predict(rows, keep="id").fetchall()[-1] == expected
