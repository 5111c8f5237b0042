"""Decision rules that are stored with a model."""

import pickle

import pytest

import sqlnb
from tests.support.marks import except_spark
from tests.support.repetitions import exhaustive_on_slow_engines

# With alpha=0, P(yes | plan) is the share of yes: 0.2 for a, 0.4 for b and 0.9 for c.
ROWS = [
    {"plan": plan, "y": "yes" if index < count else "no"}
    for plan, count in {"a": 2, "b": 4, "c": 9}.items()
    for index in range(10)
]
PLANS = [{"plan": plan} for plan in "abc"]
DEFAULT, LOWERED = ["no", "no", "yes"], ["no", "yes", "yes"]


def fit_model(rows=ROWS, **options):
    return sqlnb.fit(rows, "y", alpha=0, **options)


def get_predictions(model, **decision):
    return [row[1] for row in sorted(model.predict(PLANS, **decision))]


@except_spark
@exhaustive_on_slow_engines
def test_rules_are_stored_and_apply_to_predict_and_exports(warehouse):
    warehouse.create("plans", PLANS)
    fit_model(**warehouse.options).set_rules(threshold=0.3)
    model = sqlnb.load(**warehouse.options)
    assert model.rules == {"threshold": {"yes": 0.3}}
    assert get_predictions(model) == LOWERED
    rows = warehouse.run(model.sql("plans", dialect=warehouse.dialect, keep="plan"))
    assert {row["plan"]: row["prediction"] for row in rows} == dict(zip("abc", LOWERED, strict=True))


def test_a_call_overrides_the_rules_and_set_rules_clears_them():
    model = fit_model().set_rules(costs={"YES": 2}, min_confidence=0.7)
    assert model.rules == {"costs": {"yes": 2}, "min_confidence": 0.7}
    assert "cost yes=2" in repr(model) and "min_confidence 0.7" in repr(model.inspect())
    assert get_predictions(model, costs=None) == ["no", None, "yes"]
    assert get_predictions(model, min_confidence=0) == LOWERED
    assert get_predictions(model, threshold=0.1, min_confidence=0) == ["yes"] * 3
    assert model.set_rules().rules == {}
    assert get_predictions(model) == DEFAULT


@pytest.mark.parametrize(
    ("rules", "predictions", "accuracy"),
    [({"threshold": 0.3}, LOWERED, 21 / 30), ({"min_confidence": 0.7}, ["no", None, "yes"], 17 / 20)],
)
def test_the_macros_and_evaluate_apply_the_rules(db, rules, predictions, accuracy):
    db.execute("CREATE TABLE t AS SELECT UNNEST(?, recursive := true)", [ROWS])
    model = fit_model("t", db=db).set_rules(**rules)
    for arguments in ("'t'", "'t', reasons := 1"):
        rows = db.execute(f"SELECT DISTINCT plan, prediction FROM model_predict({arguments}) ORDER BY 1").fetchall()
        assert [row[1] for row in rows] == predictions
    metrics, evaluation = db.sql("FROM model_evaluate('t')"), model.evaluate("t")
    assert (evaluation.rows, evaluation.accuracy) == (30, pytest.approx(accuracy))
    [row] = metrics.select("rows, accuracy, log_loss, roc_auc, macro_f1, majority_accuracy").fetchall()
    expected = evaluation.log_loss, evaluation.roc_auc, evaluation.macro_f1, evaluation.majority_accuracy
    assert row == pytest.approx((30, accuracy, *expected))


@pytest.mark.slow
def test_rules_survive_every_copy_and_change(db):
    model = fit_model().set_rules(threshold={"no": 0.7}).update(ROWS).forget(ROWS).merge(fit_model())
    for statement in model.script(name="scripted"):
        db.execute(statement)
    copies = [pickle.loads(pickle.dumps(model)), model.save(db), sqlnb.load(db, "scripted")]
    assert [get_predictions(copy) for copy in copies] == [LOWERED] * 3
    assert sqlnb.fit(ROWS, "y", tune=model).rules == {}


@pytest.mark.filterwarnings("error::sqlnb.DataWarning")
def test_a_refit_keeps_the_rules_of_the_same_target(db):
    fit_model(db=db).set_rules(threshold=0.3)
    assert get_predictions(fit_model(db=db, replace=True)) == LOWERED
    with pytest.warns(sqlnb.DataWarning, match="keeps its decision rules"):
        assert fit_model(db=db, replace=True, priors="uniform").rules == {"threshold": {"yes": 0.3}}
    with pytest.warns(sqlnb.DataWarning, match="the saved model has none"):
        fit_model().save(db, replace=True).set_rules(threshold=0.3)
    with pytest.warns(sqlnb.DataWarning, match="were set for the target 'y'"):
        assert sqlnb.fit(ROWS, "plan", db=db, replace=True).rules == {}


def test_a_write_is_refused_if_the_rules_would_not_apply_to_its_classes(db):
    model, other_rows = fit_model(db=db).set_rules(threshold=0.3), [{"plan": "a", "y": "maybe"}]
    for write in (lambda: model.update(other_rows), lambda: fit_model(ROWS + other_rows, db=db, replace=True)):
        with pytest.raises(sqlnb.DataError, match="threshold needs two classes"):
            write()
    assert sqlnb.load(db).rows == 30
    with pytest.warns(sqlnb.DataWarning, match="do not list the new class 'maybe'"):
        model.set_rules(costs={"yes": 2}).update(other_rows)
    assert get_predictions(model) == LOWERED  # The new class sorts first, which changes every class id.
    with pytest.raises(sqlnb.DataError, match="no class 'maybe'"):
        model.set_rules(costs={"maybe": 2}).forget(other_rows)


def test_a_query_of_the_stored_tables_fails_after_the_rules_change(db):
    model = fit_model(db=db)
    db.execute("CREATE TABLE plans AS SELECT 'b' AS plan")
    query = model.sql("plans", stored=True)
    model.set_rules(threshold=0.3)
    with pytest.raises(Exception, match="Export the query again"):
        db.execute(query).fetchall()
    assert db.execute(model.sql("plans", stored=True)).fetchall() == [("b", "yes", pytest.approx(0.4))]


@pytest.mark.parametrize(
    "rules", [{"threshold": 2}, {"threshold": {"maybe": 0.5}}, {"threshold": 0.5, "costs": {"no": 2}}, {"costs": 3}]
)
def test_invalid_rules_are_not_stored(weather_model, rules):
    with pytest.raises(sqlnb.OptionError):
        weather_model.set_rules(**rules)
    assert weather_model.rules == {}
