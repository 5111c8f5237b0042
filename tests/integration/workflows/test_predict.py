"""Results, decision rules and the compiled-query cache of `predict`."""

import datetime
from decimal import Decimal

import pandas as pd
import pytest

import sqlnb
from tests.support.examples import MIXED_KINDS, P_NO, SUNNY, WEATHER, generate_mixed_rows, make_rows
from tests.support.marks import mark_slow_except

approx = pytest.approx


@pytest.mark.slow
def test_result_conversions_agree(penguins):
    model, frame = sqlnb.fit(penguins, "species"), penguins.sort_values("bill_length_mm").iloc[::3]
    result = model.predict(frame, keep="species", prefix="nb ")
    assert result.columns == ["species", "nb prediction", "nb confidence"] == list(result.df()) == result.pl().columns
    assert result.df().index.equals(frame.index) and result.df()["species"].equals(frame["species"])
    assert result.native.fetchall() == result.fetchall() == list(result)
    assert model.predict(frame).native.count("*").fetchall() == [(len(frame),)]
    assert "nb confidence" in repr(result) and "<table>" in result._repr_html_() and "SELECT" in result.sql
    assert model.predict(frame.iloc[:0]).df().shape == (0, 10)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("i::TINYINT", 1),
        ("i = 1", True),
        ("i + 0.5", Decimal("1.5")),
        ("i / 3", 1 / 3),
        ("DATE '2020-01-01' + i::INT", datetime.date(2020, 1, 2)),
        ("['b', 'a''s'][i + 1]::ENUM('b', 'a''s')", "a's"),
        ("TIMESTAMP '2020-01-01' + INTERVAL (i) HOUR", datetime.datetime(2020, 1, 1, 1)),
    ],
)
@pytest.mark.parametrize("layout", mark_slow_except(["long", "wide"], "wide"), indirect=True)
def test_the_prediction_has_the_targets_type(db, sql, expected, layout):
    db.execute(f"CREATE TABLE t AS SELECT 'v' || i AS x, {sql} AS y FROM range(2) r(i)")
    model = sqlnb.fit("t", "y", db=db)
    for relation in (model.predict("t").native, db.sql("FROM model_predict('t') ORDER BY x")):
        assert relation.types[2] == relation.types[1]
        assert relation.fetchall()[1][2] == expected
    assert model.evaluate("t").accuracy == 1


def test_classes_that_differ_only_in_case(layout):
    result = sqlnb.fit(make_rows(x="pq", y="aA"), "y").predict(make_rows(x="p"), probabilities=True)
    assert dict(zip(result.columns, *result, strict=True)) == approx(
        {"x": "p", "prediction": "a", "confidence": 2 / 3, "p_A": 1 / 3, "p_a_2": 2 / 3}
    )


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"threshold": 0.25}, ("yes", 1 - P_NO)),
        ({"threshold": 0.3}, ("no", P_NO)),
        ({"threshold": {"no": 0.8}}, ("yes", 1 - P_NO)),
        ({"costs": {("yes", "no"): 3}}, ("yes", 1 - P_NO)),
        ({"costs": {"yes": 2}}, ("no", P_NO)),
        ({"costs": {"no": {"yes": 0.3}}}, ("yes", 1 - P_NO)),
        ({"min_confidence": 0.75}, (None, P_NO)),
        ({"min_confidence": 0.7}, ("no", P_NO)),
        ({"top": 2}, ("no", P_NO, "yes", 1 - P_NO)),
    ],
)
def test_decisions(weather_model, db, rules, expected, layout):
    model = weather_model
    db.from_df(pd.DataFrame(SUNNY)).create("new")
    assert model.predict(SUNNY, keep=[], **rules).fetchall() == [approx(expected)]
    assert db.sql(model.sql("new", keep=[], **rules)).fetchall() == [approx(expected)]
    report = model.evaluate([SUNNY[0] | {"Play": "yes"}], **rules)
    assert (report.accuracy, report.answered) == (expected[0] == "yes", expected[0] is not None)


@pytest.mark.slow
def test_into(db):
    model = sqlnb.fit(WEATHER, "Play", db=db)
    assert len(model.predict(WEATHER, into="scored").fetchall()) == 14
    assert len(model.predict(SUNNY, into="scored", if_exists="append").fetchall()) == 15
    for table, options, message in [
        ("SCORED", {}, "exists already"),
        ("main.scored", {"if_exists": "replace"}, "is the input"),
        ("model_priors", {"if_exists": "replace"}, "part of a stored model"),
        ("scored", {"if_exists": "overwrite"}, "no choice 'overwrite'"),
    ]:
        with pytest.raises(sqlnb.Error, match=message):
            model.predict("scored", prefix="again_", into=table, **options)
    with pytest.raises(sqlnb.Error, match="no column 'p_no'"):
        model.predict(SUNNY, into="scored", if_exists="append", probabilities=True)
    assert len(model.predict(SUNNY, into="scored", if_exists="replace").fetchall()) == 1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (make_rows(Outlok=["sunny"]), {}, "no column 'Outlook'.*Did you mean 'Outlok'"),
        ([SUNNY[0] | {"Prediction": 1}], {}, "'Prediction'.*prefix=.*keep="),
        (SUNNY, {"keep": "Wind"}, "Did you mean 'Windy'"),
        (SUNNY, {"reasons": -1}, "reasons must be"),
        (SUNNY, {"threshold": 2}, "threshold must be"),
        (SUNNY, {"threshold": 0.5, "costs": {}}, "only one"),
        (SUNNY, {"costs": {"maybe": 2}}, "no class 'maybe'"),
    ],
)
def test_invalid_predict_arguments_raise_before_fetching(weather_model, source, options, message):
    with pytest.raises(sqlnb.Error, match=message):
        weather_model.predict(source, **options)


@pytest.mark.parametrize("stored", mark_slow_except([False, True], False))
def test_repeated_single_rows_share_a_plan_and_follow_the_model(stored, db, caplog):
    caplog.set_level("DEBUG", "sqlnb")
    train, new = (
        generate_mixed_rows(80),
        generate_mixed_rows(6, seed=1, missing=0) + generate_mixed_rows(6, seed=2, missing=0.3),
    )
    new[3]["colour"] = 'it\'s \\ "$1" [NULL], new'
    model = sqlnb.fit(train, "y", db=db if stored else None, features=list(MIXED_KINDS), kinds=MIXED_KINDS)
    options = {"keep": ["id", "colour"], "reasons": 1}
    for _ in range(2):
        combined = model.predict(pd.DataFrame(new).astype({"visits": float}), **options).fetchall()
        results = [model.predict([row], **options) for row in new]
        assert [result.fetchall()[0] for result in results] == [pytest.approx(row) for row in combined]
        assert results[5].df()["id"].tolist() == [new[5]["id"]] == [results[5].native.fetchall()[0][0]]
        assert results[5].sql.startswith("WITH")
        model.update(new)
    assert results[5].fetchall() == [pytest.approx(row) for row in model.predict(new[5:6], **options)] != combined[5:6]
    assert any(message.startswith("EXECUTE") for message in caplog.messages) != stored
    assert db.sql("FROM duckdb_prepared_statements()").fetchall() == []


def test_a_batch_of_megabytes_can_be_scored_again():
    model, batch = sqlnb.fit(WEATHER, "Play"), [SUNNY[0] | {"note": "w" * 600}] * 2000
    for _ in range(2):
        assert model.predict(batch).df()["confidence"].tolist() == pytest.approx([P_NO] * 2000)
