"""A stored model's macros give the answers of its Python methods."""

import duckdb
import pandas as pd
import pytest

import sqlnb
from tests.support.examples import MIXED_KINDS, WEATHER, generate_mixed_rows
from tests.support.marks import mark_slow_except

KINDS = MIXED_KINDS | {"body": "multinomial"}


@pytest.fixture(scope="module", params=mark_slow_except([False, True], False))
def stored(request):
    with duckdb.connect() as db:
        db.from_df(pd.DataFrame(generate_mixed_rows(30, seed=1))).create("leads")
        db.execute("CREATE SCHEMA ml")
        options = {"features": list(KINDS), "kinds": KINDS, "weight": "w", "tune": request.param}
        yield db, sqlnb.fit(generate_mixed_rows(150), "y", db=db, name="ml.churn", **options)


def assert_same_result(db, call, expected):
    actual = db.sql(f"FROM {call}")
    assert actual.columns == expected.columns
    assert actual.fetchall() == [pytest.approx(row, abs=1e-9, nan_ok=True) for row in expected.fetchall()]


@pytest.mark.parametrize(
    ("probabilities", "reasons"), mark_slow_except([(True, 0), (False, 2), (True, 10)], (True, 0), (False, 2))
)
def test_predict_takes_options(stored, probabilities, reasons):
    db, model = stored
    call = f"ml.churn_predict('leads', probabilities := {probabilities}, reasons := {reasons})"
    assert_same_result(db, call, model.predict("leads", probabilities=probabilities, reasons=reasons))


def test_explain(stored):
    db, model = stored
    assert_same_result(db, "ml.churn_explain('leads')", model.explain("leads"))


def test_evaluate(stored):
    db, model = stored
    actual, expected = db.sql("FROM ml.churn_evaluate('leads')"), model.evaluate("leads")
    assert actual.fetchall() == [pytest.approx([getattr(expected, name) for name in actual.columns])]


def test_too_many_reasons_are_an_error(stored):
    with pytest.raises(duckdb.Error, match="reasons must be from 0 to 10"):
        stored[0].execute("FROM ml.churn_predict('leads', reasons := 11)").fetchall()


def test_a_macro_of_the_user_survives_fit_and_drop(db):
    db.execute("CREATE MACRO play_evaluate(t) AS TABLE SELECT 42")
    sqlnb.fit(WEATHER, "Play", db=db, name="play")
    sqlnb.drop(db, "play")
    assert db.execute("FROM play_evaluate(1)").fetchall() == [(42,)]
    with pytest.raises(duckdb.CatalogException):
        db.execute("FROM play_explain('t')")
