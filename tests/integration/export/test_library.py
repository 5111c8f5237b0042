"""The committed macro library gives Python's answers, and names the cause of each mistake."""

import io
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from click.testing import CliRunner

import sqlnb
from sqlnb.cli import sqlnb as cli
from sqlnb.export.printings import format_printings
from tests.integration.training.test_default_kinds import COLUMNS
from tests.support.examples import generate_mixed_rows, query_file
from tests.support.marks import mark_slow_except

ROOT = Path(__file__).parents[3]
KINDS = {"code": "categorical", "body": "multinomial"}
EXTRA_COLUMNS = """['Red ', 'red', 'RED.', 'blue', 'Blue', ''][id % 6 + 1] AS spelling, (size + 0.25)::TEXT AS digits,
    [id % 3, code] AS tags, id % 3 = 0 AS is_third,
    '東京都の' || chr(19968 + id::INT % 9) || chr(19968 + id::INT % 37) AS japanese"""
SAME_OPTIONS = "features := ['colour', 'size', 'body'], kinds := {body: 'multinomial'}"


@pytest.fixture(scope="module")
def library():
    with duckdb.connect() as db:
        db.execute((ROOT / "sqlnb.sql").read_text("utf-8"))
        for name, rows in {
            "train": generate_mixed_rows(200, 0, "abcdefg"),
            "leads": generate_mixed_rows(25, 1),
        }.items():
            db.from_df(pd.DataFrame(rows)).select(f"*, {EXTRA_COLUMNS}").create(name)
        db.execute("UPDATE leads SET colour = upper(colour), size = 1e300, far = 'nan' WHERE id = 1")
        db.execute("ALTER TABLE leads ALTER is_third TYPE TEXT USING upper(is_third::TEXT)")
        db.execute(f"CREATE TABLE churn AS FROM nb_fit('train', 'y', exclude := ['w'], kinds := {KINDS}, alpha := 0.5)")
        yield db


@pytest.fixture(scope="module")
def expected_model(library):
    return sqlnb.fit("train", "y", db=library, name="expected", exclude=["w"], kinds=KINDS, alpha=0.5)


def assert_rows_equal(actual, expected):
    assert actual == [
        tuple(pytest.approx(x, abs=1e-9, rel=1e-9) if isinstance(x, float) else x for x in row) for row in expected
    ]


@pytest.mark.slow
def test_committed_printings_are_current():
    stale = [
        path for path, text in format_printings().items() if (ROOT / path).read_text("utf-8").split() != text.split()
    ]
    assert not stale, "Run python -m sqlnb.export.printings."


@pytest.mark.parametrize("tune", mark_slow_except([False, True], False))
def test_drift_matches_python(library, tune):
    library.execute(f"""
        CREATE OR REPLACE TABLE monitored AS
        FROM nb_fit('train', 'y', exclude := ['w'], kinds := {KINDS}, tune := {tune});
        CREATE OR REPLACE VIEW changed AS
        SELECT * REPLACE (far * 24 AS far, upper(colour) AS colour, 'x' AS spelling) FROM train LIMIT 150
    """)
    expected = sqlnb.load(library, "monitored").measure_drift("changed").fetchall()
    assert {feature for feature, psi, *_ in expected if psi > 0.25} <= {"far", "spelling"} and expected[0][1] > 0.25
    assert_rows_equal(library.execute("FROM nb_drift('monitored', 'changed')").fetchall(), expected)
    with pytest.raises(duckdb.Error, match="The model is not a table"):
        library.execute("FROM nb_drift('train', 'changed')").fetchall()


def test_predictions_probabilities_and_reasons_match_python(library, expected_model):
    actual = library.execute("""SELECT id, prediction, confidence, reason_1, reason_2, map_values(probabilities)
        FROM nb_predict('churn', 'leads', probabilities := true, reasons := 2)""").fetchall()
    expected = expected_model.predict("leads", keep="id", probabilities=True, reasons=2).fetchall()
    assert_rows_equal([(*row[:3], *row[5], *row[3:5]) for row in actual], expected)


@pytest.mark.slow
def test_explanations_match_python(library, expected_model):
    actual = library.execute("FROM nb_explain('churn', 'leads')").fetchall()
    assert_rows_equal(actual, expected_model.explain("leads").fetchall())


@pytest.mark.slow
def test_metrics_match_python(library, expected_model):
    actual, expected = library.sql("FROM nb_evaluate('churn', 'leads')"), expected_model.evaluate("leads")
    assert_rows_equal(actual.fetchall(), [tuple(getattr(expected, name) for name in actual.columns)])
    assert library.execute("FROM nb_confusion('churn', 'leads')").fetchall() == [
        (actual_class, predicted_class, count)
        for actual_class, row in zip(expected.classes, expected.confusion, strict=True)
        for predicted_class, count in zip(expected.classes, row, strict=True)
        if count
    ]


def test_inspection_matches_python(library, expected_model):
    actual = dict(library.execute("SELECT feature, bits FROM nb_inspect('churn') WHERE kind <> 'left out'").fetchall())
    assert actual == pytest.approx({row.feature: row.bits for row in expected_model.inspect().features})


@pytest.mark.slow
def test_merged_halves_equal_one_fit(library):
    library.execute(f"""
        CREATE VIEW low AS FROM train WHERE id < 50 AND y <> 'a';
        CREATE VIEW high AS SELECT y, size, body, colour FROM train WHERE id >= 50 OR y = 'a';
        CREATE TABLE first_half AS FROM nb_fit('low', 'y', {SAME_OPTIONS});
        CREATE TABLE second_half AS FROM nb_fit('high', 'y', {SAME_OPTIONS});
        CREATE TABLE merged AS FROM nb_merge('first_half', 'second_half')""")
    expected = sqlnb.fit(
        library.table("train"), "y", features=["colour", "size", "body"], kinds={"body": "multinomial"}
    )
    actual = library.execute("SELECT prediction, confidence FROM nb_predict('merged', 'leads')").fetchall()
    assert_rows_equal(actual, expected.predict(library.table("leads"), keep=[]).fetchall())


@pytest.mark.slow
def test_kinds_are_inferred_as_in_python(library):
    columns = ", ".join(f'{sql} AS "{name}"' for name, (sql, _) in COLUMNS.items())
    library.execute(f"CREATE TABLE varied AS SELECT i % 2 AS y, {columns} FROM range(5000) r(i)")
    select = "SELECT DISTINCT feature, COALESCE(kind, reason) FROM nb_fit('varied', 'y') WHERE feature_id > 0"
    assert dict(library.execute(select).fetchall()) == {name: expected for name, (_, expected) in COLUMNS.items()}


@pytest.mark.slow
def test_a_large_key_is_told_from_a_code(library):
    library.execute("CREATE VIEW large AS SELECT i % 2 AS y, i AS id, i // 3 AS store_id FROM range(150000) r(i)")
    select = "SELECT DISTINCT feature, reason FROM nb_fit('large', 'y') WHERE feature_id > 0"
    assert dict(library.execute(select).fetchall()) == {"id": "a key", "store_id": "a code"}


@pytest.mark.parametrize(
    ("label", "expected"), mark_slow_except([("i > 5", True), ("2 + 8 * (i > 5)::INT", 10)], ("i > 5", True))
)
def test_a_prediction_has_the_type_of_the_target(library, label, expected):
    library.execute(f"""CREATE OR REPLACE VIEW typed AS SELECT i / 2 AS "it's", {label} AS "Y" FROM range(12) r(i);
        CREATE OR REPLACE TABLE typed_model AS FROM nb_fit('typed', 'y')""")
    [*_, (prediction,)] = library.execute("SELECT prediction FROM nb_predict('typed_model', 'typed')").fetchall()
    assert (prediction, type(prediction)) == (expected, type(expected))


@pytest.mark.parametrize("tune", mark_slow_except([False, True], True))
def test_python_loads_and_reproduces_a_model_table(library, tune):
    library.execute(f"CREATE OR REPLACE TABLE made_model AS FROM nb_fit('train', 'y', tune := {tune})")
    actual = library.execute("SELECT prediction, confidence FROM nb_predict('made_model', 'leads')").fetchall()
    assert "made_model" in sqlnb.list_models(library)
    assert_rows_equal(actual, sqlnb.load(library, "made_model").predict("leads", keep=[]).fetchall())
    fitted = sqlnb.fit(library.table("train"), "y", tune="sql" if tune else False)
    assert_rows_equal(actual, fitted.predict(library.table("leads"), keep=[]).fetchall())


def test_a_loaded_model_table_follows_its_table_and_is_read_only(library):
    library.execute("CREATE TABLE changing AS FROM churn")
    model = sqlnb.load(library, "changing")
    library.execute("UPDATE changing SET n = 2 * n, weight = 2 * weight")
    assert model.rows == 400
    with pytest.raises(sqlnb.OptionError, match="trained by SQL"):
        model.update("leads")
    with pytest.raises(sqlnb.OptionError, match="DROP TABLE"):
        sqlnb.drop(library, "changing")


@pytest.mark.slow
def test_installed_macros_make_a_model_that_the_command_line_opens(path):
    assert CliRunner().invoke(cli, ["install", "--db", str(path)]).exit_code == 0
    query_file(path, "CREATE TABLE made AS FROM nb_fit('weather', 'Play')")
    outputs = [CliRunner().invoke(cli, ["predict", "sunny", "--db", str(path), "--name", n]) for n in ("made", "play")]
    actual, expected = (pd.read_csv(io.StringIO(output.stdout)) for output in outputs)
    pd.testing.assert_frame_equal(actual, expected)
    assert sqlnb.load(path, "made").save(path, "copy").update("weather").rows == 28


MISTAKES = [
    ("", "nb_fit('train', 'churned')", "no column 'churned', which target names"),
    ("SELECT * EXCLUDE (size) FROM leads", "nb_predict('churn', 'bad')", "no column 'size', which the model needs"),
    ("", "nb_fit('train', 'y', exclude := ['nope'])", "no column 'nope', which exclude names"),
    ("", "nb_fit('train', 'y', features := ['y'])", "features names 'y', which is the target"),
    ("", "nb_fit('train', 'y', kinds := MAP {'size': 'normal'})", "There is no kind 'normal'"),
    ("", "nb_fit('train', 'y', kinds := {size: 'multinomial'})", "'size' has a type that cannot be multinomial"),
    ("", "nb_fit('train', 'y', kinds := {colour: 'gaussian'})", "'colour' must hold numbers, but has 'blue'"),
    ("", "nb_fit('train', 'y', alpha := -1)", "alpha must be a number above 0"),
    ("", "nb_fit('train', 'far')", "The target 'far' is continuous"),
    ("FROM train LIMIT 0", "nb_fit('bad', 'y')", "No row of the source has a label in 'y'"),
    ("SELECT id, y FROM train", "nb_fit('bad', 'y')", "No column can be a feature"),
    ("SELECT size, ['Yes', 'yes'][id % 2 + 1] AS y FROM train", "nb_fit('bad', 'y')", "may be one class or two"),
    ("", "nb_predict('train', 'leads')", "The model is not a table that"),
    ("", "nb_inspect('train')", "The model is not a table that"),
    ("", "nb_predict('churn', 'leads', reasons := 11)", "reasons must be from 0 to 10"),
    ("SELECT * REPLACE ('tall' AS size) FROM leads", "nb_predict('churn', 'bad')", "must hold numbers, but has 'tall'"),
    ("SELECT * REPLACE (id AS colour) FROM leads", "nb_explain('churn', 'bad')", "'colour' has another type"),
    ("SELECT *, 1 AS Prediction FROM leads", "nb_predict('churn', 'bad')", "already has the column Prediction"),
    ("SELECT * EXCLUDE (y) FROM leads", "nb_evaluate('churn', 'bad')", "no column 'y'"),
    ("SELECT * REPLACE (NULL AS y) FROM leads", "nb_confusion('churn', 'bad')", "No row has a label"),
    ("SELECT y, DATE '2027-01-01' AS day FROM train", "nb_fit('bad', 'y', features := ['day'])", "holds dates"),
    ("SELECT y, size, INTERVAL 1 DAY AS wait FROM train", "nb_fit('bad', 'y')", "holds dates or intervals"),
    ("FROM nb_fit('train', 'y')", "nb_merge('churn', 'bad')", "The models differ"),
    ("FROM nb_fit('train', 'y', tune := true)", "nb_merge('bad', 'bad')", "Tuned models"),
]


@pytest.mark.parametrize(("select", "call", "message"), mark_slow_except(MISTAKES, *MISTAKES[:2]))
def test_a_mistake_raises_its_cause(library, select, call, message):
    if select:
        library.execute(f"CREATE OR REPLACE TABLE bad AS {select}")
    with pytest.raises(duckdb.Error, match=message):
        library.execute(f"FROM {call}").fetchall()
