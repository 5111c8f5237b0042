"""Calendar parts, elapsed days and intervals equal the same features computed by Python's datetime."""

import datetime as dt
import pickle
import random

import pandas as pd
import pytest
from click.testing import CliRunner

import sqlnb
from sqlnb import DateParts, Elapsed
from sqlnb.cli import sqlnb as cli
from sqlnb.sources.columns import ColumnBinding
from sqlnb.sql.dialects import get_dialect
from sqlnb.sql.transpiler import transpile
from tests.support.marks import except_spark

PARTS = ("hour", "weekday", "day", "month", "quarter", "year")
EDGES = (30, 100.5, 200)
KINDS = {"ordered": DateParts("hour", "weekday"), "signup": Elapsed(until="ordered", edges=EDGES)}
MANUAL_KINDS = {"hour": "categorical", "weekday": "categorical", "days": sqlnb.Binned(edges=EDGES)}
# By engine: a statement that leaves UTC, and a date, a timestamp and a timestamp with a zone in its own SQL.
STANDARD_VALUES = "DATE '2024-02-29'", "TIMESTAMP '2024-02-29 23:30:00'"
ZONED_VALUE = "CAST('2024-03-01 01:30:00+02:00' AS TIMESTAMP WITH TIME ZONE)"
NATIVE_VALUES = {
    "duckdb": ("SET TimeZone = 'Asia/Tokyo'", *STANDARD_VALUES, ZONED_VALUE),
    "postgres": ("SET TIME ZONE 'Asia/Tokyo'", *STANDARD_VALUES, ZONED_VALUE),
    "trino": ("SET TIME ZONE 'Asia/Tokyo'", *STANDARD_VALUES, ZONED_VALUE),
    "mysql": ("SET time_zone = '+09:00'", *STANDARD_VALUES, "TIMESTAMP '2024-03-01 08:30:00'"),
    "bigquery": (
        "SELECT 1",
        STANDARD_VALUES[0],
        "DATETIME '2024-02-29 23:30:00'",
        "TIMESTAMP '2024-03-01 01:30:00+02'",
    ),
    "clickhouse": (
        "SELECT 1",
        "toDate('2024-02-29')",
        "toDateTime('2024-02-29 23:30:00', 'UTC')",
        "toDateTime('2024-03-01 08:30:00', 'Asia/Tokyo')",
    ),
    "spark": (
        "SET TIME ZONE 'Asia/Tokyo'",
        STANDARD_VALUES[0],
        "TIMESTAMP_NTZ '2024-02-29 23:30:00'",
        "TIMESTAMP '2024-03-01 01:30:00+02:00'",
    ),
}


def generate_orders(row_count=60):
    generator, rows = random.Random(2), []
    for id_ in range(row_count):
        ordered = dt.datetime(2023, 1, 1) + dt.timedelta(minutes=generator.randrange(1_000_000))
        signup = ordered.date() - dt.timedelta(days=(age := generator.randrange(300)))
        label = "yes" if generator.random() < (0.9 if age < 100 else 0.1) else "no"
        rows.append({"id": id_, "signup": signup, "ordered": ordered, "label": label})
    return rows


def derive_manually(row):
    days = (row["ordered"] - dt.datetime.combine(row["signup"], dt.time())) / dt.timedelta(days=1)
    return row | {"hour": row["ordered"].hour, "weekday": row["ordered"].isoweekday(), "days": days}


def predict_confidences(model, source):
    return [row[2] for row in sorted(model.predict(source, keep="id").fetchall())]


@pytest.fixture(scope="module")
def expected():
    rows = list(map(derive_manually, generate_orders()))
    return pytest.approx(predict_confidences(sqlnb.fit(rows, "label", features=MANUAL_KINDS, kinds=MANUAL_KINDS), rows))


def fetch_parts(warehouse, column):
    dialect = get_dialect(warehouse.dialect)
    parts = [f"{dialect.macros('sources/dates').derive(part, [column])} AS p_{part}" for part in PARTS]
    select = transpile(f'SELECT {", ".join(parts)} FROM "times" AS t ORDER BY t."id"', dialect)
    return [tuple(row.values()) for row in warehouse.run(select)]


def get_parts(time):
    return time.hour, time.isoweekday(), time.day, time.month, (time.month + 2) // 3, time.year


@except_spark
def test_the_parts_of_iso_text(warehouse):
    texts = ["0001-01-01", "1900-02-28", "1900-03-01", "1969-12-31 23:59:59.5", "2000-02-29T12:00", "9999-12-31"]
    texts += ["2024-01-01T00:15:00+05:30", "2023-12-31 22:00:00.123-02", "2024-06-30T23:10-0050", "2024-05-05T05:05Z"]
    texts += [str(dt.date(2023, 12, 25) + dt.timedelta(days=days)) for days in range(0, 500, 7 + 4)]
    invalid_texts = ["now", "2024-13-01", "2024-01-01 03:00 PM", "01/02/2024", None]
    warehouse.create("times", [{"id": id_, "x": text} for id_, text in enumerate(texts + invalid_texts)])
    times = [time.astimezone(dt.UTC) if time.tzinfo else time for time in map(dt.datetime.fromisoformat, texts)]
    expected = [*map(get_parts, times), *[(None,) * len(PARTS)] * len(invalid_texts)]
    assert fetch_parts(warehouse, ColumnBinding("x", "text", "text")) == expected


@pytest.mark.engines(*NATIVE_VALUES)
def test_native_types_do_not_depend_on_the_time_zone_of_the_session(warehouse, request):
    set_zone, *values = NATIVE_VALUES[warehouse.dialect]
    if warehouse.dialect == "spark":  # Tests share its session.
        request.addfinalizer(lambda: warehouse.run("RESET spark.sql.session.timeZone"))
    warehouse.run(set_zone)
    names = {"day": "date", "naive": "datetime", "zoned": "timestamp"}
    select = "SELECT 1 AS id, " + ", ".join(f"{value} AS {name}" for name, value in zip(names, values, strict=True))
    definition = {"mysql": "(zoned TIMESTAMP)", "clickhouse": "ENGINE = Memory"}.get(warehouse.dialect, "")
    if warehouse.dialect == "bigquery":  # Its evaluator stores no dates.
        run = warehouse.run
        warehouse.run = lambda sql: run(f"WITH times AS ({select}) {sql}")
    else:
        warehouse.run(f"CREATE TABLE times {definition} AS {select}")
    for name, type_name in names.items():
        column = ColumnBinding(name, "time", "time", type_name=type_name)
        assert fetch_parts(warehouse, column) == [(0 if name == "day" else 23, 4, 29, 2, 1, 2024)], name


@pytest.mark.slow
@pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql", "clickhouse")
def test_every_route_equals_features_derived_by_hand(warehouse, expected):
    def get_confidences(sql):
        return [row["confidence"] for row in sorted(warehouse.run(sql), key=lambda row: row["id"])]

    rows = [row | {"signup": str(row["signup"]), "ordered": str(row["ordered"])} for row in generate_orders()]
    warehouse.create("orders", rows)
    options = {"dialect": warehouse.dialect, "types": {"signup": "TEXT", "ordered": "TEXT"}}
    live = sqlnb.fit("orders", "label", features=KINDS, kinds=KINDS, **warehouse.options)
    assert predict_confidences(live, "orders") == expected
    assert predict_confidences(live, generate_orders()) == expected
    local = sqlnb.fit(generate_orders(), "label", features=KINDS, kinds=KINDS)
    assert get_confidences(local.sql("orders", **options)) == expected
    script = sqlnb.generate("orders", "label", kinds=KINDS, name="made", **options)
    for statement in script.train:
        warehouse.run(statement)
    assert get_confidences(script.score) == expected


@pytest.mark.slow
def test_a_stored_model_has_a_macro_and_can_be_updated(db, layout, expected):
    orders = pd.DataFrame(generate_orders())
    db.register("orders", orders)
    sqlnb.fit(orders[:20], "label", features=KINDS, kinds=KINDS, db=db)
    model = sqlnb.load(db).update(orders[20:40])
    model.merge(sqlnb.fit(orders[40:], **model.settings))
    assert model.kinds == KINDS
    assert predict_confidences(pickle.loads(pickle.dumps(model)), orders) == expected
    assert [x for (x,) in db.sql("SELECT confidence FROM model_predict('orders') ORDER BY id").fetchall()] == expected
    assert db.sql("SELECT accuracy FROM model_evaluate('orders')").fetchall() == [(model.evaluate(orders).accuracy,)]


@pytest.mark.parametrize("convert", [lambda value: value, str], ids=["native", "text"])
def test_only_a_named_date_gets_its_parts(convert):
    rows = [row | {"ordered": convert(row["ordered"]), "plan": "a"} for row in generate_orders()]
    assert "features=" in str(model := sqlnb.fit(rows, "label", exclude="id")) and list(model.kinds) == ["plan"]
    assert sqlnb.fit(rows, "label", features=["signup", "ordered"]).kinds == {
        "signup": DateParts("weekday", "month"),
        "ordered": DateParts("hour", "weekday", "month"),
    }


@pytest.mark.engines("duckdb", "postgres", "trino")
def test_an_interval_is_a_number_of_days(warehouse):
    values = "(INTERVAL '12' HOUR, 'a'), (INTERVAL '36' HOUR, 'a'), (INTERVAL '3' DAY, 'b'), (INTERVAL '5' DAY, 'b')"
    source = sqlnb.query(f"SELECT * FROM (VALUES {values}) AS v (wait, label)")
    model = sqlnb.fit(source, "label", **warehouse.options)
    assert [(row[0], row[3]) for row in model.gaussians()] == [("wait", 1), ("wait", 4)]
    with pytest.raises(sqlnb.DataError, match="must hold intervals"):
        model.predict([{"wait": 3}])


@pytest.mark.slow
def test_tuning_in_sql_weights_derived_features():
    rows = generate_orders(300)
    model = sqlnb.fit(rows[:200], "label", features=KINDS, kinds=KINDS, tune="sql")
    assert model.evaluate(rows[200:]).roc_auc > 0.8


@pytest.mark.slow
def test_tuning_finds_the_difference_of_two_named_dates(tmp_path):
    rows = generate_orders(600)
    model = sqlnb.fit(rows[:400], "label", features=["signup", "ordered"], tune=True)
    assert model.inspect().features[0].feature == "days from ordered to signup"
    assert model.evaluate(rows[400:]).roc_auc > 0.8
    assert sqlnb.cross_validate(rows, folds=2, **model.settings).roc_auc > 0.8
    model.report(tmp_path / "report.html", rows)
    assert "days from ordered to signup" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_command_line_takes_date_kinds(tmp_path, expected):
    pd.DataFrame(generate_orders()).to_csv(path := str(tmp_path / "orders.csv"), index=False)
    kinds = [
        "--kind",
        "ordered=date_parts:parts=hour+weekday",
        "--kind",
        "signup=elapsed:until=ordered,edges=30+100.5+200",
    ]
    result = CliRunner().invoke(cli, ["classify", path, path, "--target", "label", "--exclude", "id", *kinds])
    assert [float(line.split(",")[-1]) for line in result.stdout.splitlines()[1:]] == expected


@pytest.mark.slow
def test_invalid_dates_and_options_are_rejected(db):
    model = sqlnb.fit(rows := generate_orders(), "label", features=KINDS, kinds=KINDS, db=db)
    for value in ("soon", 20240101, dt.time(3)):
        with pytest.raises(sqlnb.DataError, match=r"'signup' .* must hold dates or timestamps"):
            model.predict([rows[0] | {"signup": value}])
    db.execute("CREATE TABLE leads AS SELECT 'soon' AS signup, DATE '2024-01-01' AS ordered")
    with pytest.raises(Exception, match="must hold dates or timestamps"):
        db.sql("FROM model_predict('leads')").fetchall()
    assert model.predict([{"signup": None, "ordered": "NA"}], reasons=1).fetchall()[0][-1] is None
    with pytest.raises(sqlnb.OptionError, match="types="):
        model.sql("orders", dialect="mysql")
    with pytest.raises(sqlnb.OptionError, match="Did you mean 'weekday'"):
        DateParts("week_day")
    with pytest.raises(sqlnb.OptionError, match="until must be"):
        sqlnb.fit(rows, "label", kinds={"signup": "elapsed"})
    with pytest.raises(sqlnb.OptionError, match="is the target"):
        sqlnb.fit(rows, "label", kinds={"signup": Elapsed(until="label")})


@pytest.mark.slow
@pytest.mark.parametrize("by", [[], ["shop"]], ids=["one model", "segments"])
def test_cross_validation_scores_the_difference_that_tuning_finds(db, by):
    db.execute("""CREATE TABLE t AS SELECT i % 2 AS shop, DATE '2020-01-01' + (hash(i) % 2000)::INT AS opened,
        opened + (i % 200)::INT AS closed, i % 200 >= 100 AS y FROM range(1200) r(i)""")
    model = sqlnb.fit("t", "y", db=db, features=["opened", "closed"], by=by, tune=True)
    assert sqlnb.cross_validate("t", folds=2, db=db, **model.settings).accuracy > 0.9
