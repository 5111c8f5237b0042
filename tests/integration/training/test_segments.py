"""Each segment of a model equals a separate fit."""

import pickle
import random

import pandas as pd
import pytest
from click.testing import CliRunner

import sqlnb
from sqlnb.cli import sqlnb as cli
from sqlnb.spec.limits import LIMITS
from tests.support.marks import except_spark

CLASSES = {"north": ["a", "b"], "North": ["b", "c", "d"], "it's": ["d"]}
KINDS = {"plan": "categorical", "spend": "gaussian", "calls": "poisson", "rate": "categorical"}
TEXT_KINDS = KINDS | {"note": sqlnb.Multinomial(normalize=True)}
OUTPUTS = {"keep": "id", "probabilities": True}


def generate_rows(row_count=60, seed=0):
    generator, rows = random.Random(seed), []
    for id_ in range(row_count):
        tenant = list(CLASSES)[id_ % 3]
        label = generator.choice(CLASSES[tenant])
        features = {
            "plan": generator.choice(["basic", label, tenant, None]),
            "spend": generator.gauss(ord(label) * len(tenant), 6),
            "calls": generator.randrange(ord(label) - 94),
            "rate": generator.choice([0.5, 1.5]),
            "note": " ".join(generator.choices(["red", "blue", label * 2, tenant], k=3)),
        }
        rows.append({"id": id_, "tenant": tenant, **features, "label": label})
    return rows


TRAIN = generate_rows()
NEW = [*generate_rows(12, seed=1), TRAIN[0] | {"id": 12, "tenant": "south"}, TRAIN[0] | {"id": 13, "tenant": None}]


def fit(rows=TRAIN, kinds=KINDS, **options):
    return sqlnb.fit(rows, "label", features=kinds, kinds=kinds, **options)


def predict_separately(kinds=KINDS, **options):
    """The predictions for NEW of a separate model per tenant, by id."""
    frames = [
        fit([row for row in TRAIN if row["tenant"] == tenant], kinds)
        .predict([row for row in NEW if row["tenant"] == tenant], **OUTPUTS, **options)
        .df()
        for tenant in CLASSES
    ]
    frame = pd.concat(frames).set_index("id")
    return frame.fillna({f"p_{label}": 0.0 for label in "abcd"}).reindex(range(len(NEW)))


def assert_predictions_equal(actual, expected):
    frames = [frame.astype(object).where(frame.notna(), None) for frame in (actual.set_index("id"), expected)]
    for name in frames[0].columns:
        assert list(frames[0].sort_index()[name]) == pytest.approx(list(frames[1][name])), name


@pytest.fixture(scope="module")
def expected():
    return predict_separately()


@pytest.mark.parametrize("min_cells", [0, 10**9], ids=["wide", "long"])
@pytest.mark.slow
def test_each_segment_equals_a_separate_fit(expected, min_cells, monkeypatch):
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", min_cells)
    respelled = [row | {"plan": " BASIC"} if row["plan"] == "basic" else row for row in NEW]
    result = fit(by="tenant").predict(respelled, **OUTPUTS)
    assert ("nb_known_segment" in result.sql) == (min_cells == 0)
    assert list(result.df().id) == list(range(len(NEW)))
    assert_predictions_equal(result.df(), expected)


@pytest.mark.slow
def test_text_reasons_contributions_and_explanations():
    model, options = fit(kinds=TEXT_KINDS, by="tenant"), {"reasons": 2, "contributions": True, "top": 2}
    assert_predictions_equal(model.predict(NEW, **OUTPUTS, **options).df(), predict_separately(TEXT_KINDS, **options))
    separate = fit(TRAIN[1::3], TEXT_KINDS)
    assert model.explain(NEW[1]).fetchall() == [pytest.approx(row) for row in separate.explain(NEW[1])]
    costs = {"costs": {"b": 30}, "keep": []}
    assert model.predict(NEW[1:12:3], **costs).fetchall() == list(
        map(pytest.approx, separate.predict(NEW[1:12:3], **costs))
    )
    assert [row[1:] for row in model.priors() if row[0] == "North"] == separate.priors().fetchall()
    assert model.inspect().features == list(map(pytest.approx, fit(kinds=TEXT_KINDS).inspect().features))


@pytest.mark.slow
@except_spark
def test_every_route(warehouse, expected, monkeypatch):
    def assert_query_matches(sql):
        assert_predictions_equal(pd.DataFrame(warehouse.run(sql))[["id", *expected.columns]], expected)

    warehouse.create("train", TRAIN)
    warehouse.create("leads", NEW)
    local, options = fit(by="tenant"), {"dialect": warehouse.dialect, "probabilities": True}
    assert_query_matches(local.sql("leads", **options))
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", 0)
    fit("train", by="tenant", **warehouse.options)
    assert_predictions_equal(sqlnb.load(**warehouse.options).predict("leads", **OUTPUTS).df(), expected)
    if warehouse.dialect in ("trino", "bigquery"):
        return
    generated = sqlnb.generate(
        "train", "label", kinds=KINDS, by="tenant", score="leads", name="made", dialect=warehouse.dialect,
        classes="abcd", types={"rate": "DOUBLE"},
    )  # fmt: skip
    for statement in [*generated.train, *local.script(dialect=warehouse.dialect, name="copied")]:
        warehouse.run(statement)
    assert_query_matches(generated.score)
    assert_query_matches(local.sql("leads", stored="copied", **options))


@pytest.mark.slow
def test_updates_merges_copies_and_the_macro(db, expected):
    fit(db=db)
    model = fit(TRAIN[:20:3], by="tenant", db=db, replace=True)
    extra = [row | {"tenant": "south"} for row in TRAIN[:5]]
    model.update([row for row in TRAIN[:20] if row["tenant"] != "north"] + extra).forget(extra)
    model.merge(sqlnb.fit(TRAIN[20:], **model.settings))
    with pytest.raises(sqlnb.DataError, match="has not learned"):
        model.forget(extra)
    with pytest.raises(sqlnb.OptionError, match="differ in by"):
        model.merge(fit())
    assert_predictions_equal(pickle.loads(pickle.dumps(model)).predict(NEW, **OUTPUTS).df(), expected)
    db.register("leads", pd.DataFrame(NEW))
    assert_predictions_equal(db.sql("SELECT id, prediction, confidence FROM model_predict('leads')").df(), expected)
    evaluation, [figures] = (
        model.evaluate(NEW[:12]),
        db.sql("SELECT log_loss, roc_auc FROM model_evaluate('leads')").fetchall(),
    )
    assert figures == pytest.approx((evaluation.log_loss, evaluation.roc_auc))
    reasons = db.sql("SELECT reason_1 FROM model_predict('leads', reasons := 1)").fetchall()
    assert reasons == [row[-1:] for row in model.predict(NEW, reasons=1)]


def test_combinations_of_columns_stay_distinct():
    keys = [("a & b", "c", 1), ("a", "b & c", 1), ("a", "b & c", 2)]
    rows = [{"x": x, "y": y, "z": z, "plan": "free", "label": index} for index, (x, y, z) in enumerate(keys)]
    model = sqlnb.fit(rows, "label", by=["x", "y", "z"])
    assert model.predict([row | {"z": float(row["z"])} for row in rows], keep=[]).fetchall() == [(0, 1), (1, 1), (2, 1)]


@pytest.mark.slow
@pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql", "clickhouse", "spark")
def test_pooling_adds_all_rows_with_a_small_weight(warehouse):
    kinds = {"plan": "categorical", "spend": "gaussian"}
    shared = [row | {"weight": 6 / len(TRAIN)} for row in TRAIN]
    pooled = fit([row | {"weight": 1} for row in TRAIN[::3]] + shared, kinds, weight="weight")
    expected = pd.concat(
        [pooled.predict(NEW[:12:3], **OUTPUTS).df(), fit(kinds=kinds).predict(NEW[12:], **OUTPUTS).df()]
    )
    model = fit(kinds=kinds, by="tenant", pooling=6, **warehouse.options)
    assert_predictions_equal(model.predict(NEW[:12:3] + NEW[12:], **OUTPUTS).df(), expected.set_index("id"))


@pytest.mark.slow
def test_cross_validation_and_evaluation():
    rows = [row | {"fold": row["id"] % 2} for row in TRAIN]
    options = {"folds": "fold", "features": KINDS, "kinds": KINDS}
    separate = [sqlnb.cross_validate(rows[start::3], "label", **options).log_loss for start in range(3)]
    assert sqlnb.cross_validate(rows, "label", by="tenant", **options).log_loss == pytest.approx(sum(separate) / 3)
    with pytest.warns(sqlnb.DataWarning, match="2 labelled rows .* unknown segment"):
        result = fit(by="tenant").evaluate(NEW, by="tenant")
    assert result.by["North"].log_loss == pytest.approx(fit(TRAIN[1::3]).evaluate(NEW[1:12:3]).log_loss)


@pytest.mark.slow
def test_the_command_line_fits_segments(tmp_path):
    pd.DataFrame(TRAIN).to_csv(path := str(tmp_path / "rows.csv"), index=False)
    arguments = [
        "classify",
        path,
        path,
        "--target",
        "label",
        "--features",
        "plan",
        "--by",
        "tenant",
        "--keep",
        "tenant",
    ]
    result = CliRunner().invoke(cli, arguments)
    assert "in 3 segments of 'tenant'" in result.stderr
    assert {line for line in result.stdout.splitlines() if line.startswith("it's")} == {"it's,d,1.0"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": 5}, "pooling applies only"),
        ({"by": "tenant", "pooling": -1}, "pooling must be"),
        ({"by": "tenant", "tune": True, "max_interactions": 3}, "no interactions for segments"),
        ({"by": "label"}, "is the target"),
        ({"by": "plan"}, "'plan' .* must have a value in every row"),
    ],
)
def test_invalid_segments_are_rejected(options, message):
    with pytest.raises(sqlnb.Error, match=message):
        sqlnb.fit(TRAIN, "label", features="spend", **options)
