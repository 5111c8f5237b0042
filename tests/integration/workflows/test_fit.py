"""The argument checks of `fit`, and pickling of its result."""

import pickle

import pandas as pd
import pytest

import sqlnb
from tests.support.examples import P_NO, SUNNY, WEATHER, make_rows, predict_probabilities

approx = pytest.approx


def test_a_model_pickles():
    assert predict_probabilities(pickle.loads(pickle.dumps(sqlnb.fit(WEATHER, "Play"))), SUNNY)[0] == approx(P_NO)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("wether", {}, "no table or file 'wether'.*Did you mean 'weather'"),
        ("source", {}, "no table or file 'source'"),
        ("missing.csv", {}, "no file 'missing.csv'"),
        ("select * from weather", {}, "never run as SQL"),
        (sqlnb.query("drop table weather"), {}, "one SELECT"),
        (sqlnb.query("select nope from weather"), {}, "nope"),
        (42, {}, "Cannot read rows from a int"),
        ("weather", {"target": "Ply"}, "Did you mean 'Play'"),
        ("weather", {"exclude": "Outlok"}, "Did you mean 'Outlook'"),
        ("weather", {"features": ["Play"]}, "cannot also be a feature"),
        ("weather", {"kinds": {"Outlook": "gausian"}}, "Did you mean 'gaussian'"),
        ("weather", {"kinds": {"Outlook": "gaussian"}}, "'Outlook' .* must hold numbers, but has 'overcast'"),
        ("weather", {"kinds": {"Outlook": "categorical"}, "exclude": "Outlook"}, "not among the features"),
        ("weather", {"kinds": {"Outlook": sqlnb.Multinomial(pattern="(")}}, r"missing \)"),
        ("weather", {"kinds": {"Outlook": "complement"}, "alpha": 0}, "alpha above 0"),
        ("weather", {"alpha": -1}, "alpha must be"),
        ("weather", {"alpha": float("nan")}, "alpha must be"),
        ("weather", {"ddof": 0.5}, "ddof must be"),
        ("weather", {"priors": "flat"}, "priors must be"),
        ("weather", {"priors": {"no": 0.5, "yes": 0.6}}, "add up to 1"),
        ("weather", {"priors": {"no": 0.5, "yess": 0.5}}, "Did you mean 'yes'"),
        ("weather", {"priors": {"no": 1}}, "no share for 'yes'"),
        ("weather", {"target": pd.Series(["a"])}, "name of a column .* not a Series"),
        ("weather", {"weight": pd.Series([1])}, "name of a column .* not a Series"),
        ("weather", {"name": ""}, "name must be"),
        (make_rows(x="pq", Play=[None, " "]), {}, "No row .* has a label"),
        (make_rows(id=[1, 2], Play="ab"), {}, "No column .* 'id' is a key"),
        (make_rows(x="pq" * 30, Play=[n / 7 for n in range(60)]), {}, "continuous"),
        (make_rows(x="pq" * 30, Play=[f"C{n}" for n in range(60)]), {}, "identifier"),
        (
            make_rows(x=[f"{n}.5" for n in range(99)] + ["oops"], Play="ab" * 50),
            {},
            "must hold numbers, but has 'oops'",
        ),
    ],
)
def test_invalid_fit_arguments_raise_without_writing(db, source, options, message):
    db.from_df(pd.DataFrame(WEATHER)).create("weather")
    with pytest.raises(sqlnb.Error, match=message):
        sqlnb.fit(source, **{"target": "Play"} | options, db=db)
    assert db.sql("SHOW TABLES").fetchall() == [("weather",)]
