"""One suite for every engine: exported SQL, generated scripts and live use must all match DuckDB."""

import random

import pytest

import sqlnb
from tests.support.engines import BUILT_IN_ENGINES, SLOW_ENGINES
from tests.support.examples import EXAMPLES, MIXED_KINDS, SPECIAL_STRINGS, TEXT_KINDS, generate_mixed_rows
from tests.support.marks import (
    except_spark,
    needs_regular_expressions,
)

SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", list: "VARCHAR[]"}


def split_labels_and_numbers(rows):
    """The numbers and the predictions of the rows, whatever their order and the spelling of their columns."""
    rows = sorted((list(row.values()) if isinstance(row, dict) else list(row) for row in rows), key=lambda r: r[0])
    return [row[:2] for row in rows], [float(value) for row in rows for value in row[2:]]


def assert_rows_equal(rows, expected, route):
    (labels, numbers), (expected_labels, expected_numbers) = (
        split_labels_and_numbers(rows),
        split_labels_and_numbers(expected),
    )
    assert labels == expected_labels, route
    assert numbers == pytest.approx(expected_numbers, abs=1e-9), route


def add_ids(rows):
    return [{"id": number, **row} for number, row in enumerate(rows)]


def assert_routes_match(warehouse, train, target, score, *, always_generate=False, **options):
    """Asserts that exported SQL, live use and a generated script match DuckDB, and returns DuckDB's rows.

    A generated script has the templates of live use, so SLOW_ENGINES run it only with `always_generate`.
    """
    dialect, output_options = warehouse.dialect, {"keep": ["id"], "probabilities": True}
    warehouse.create("train", train)
    warehouse.create("score", score)
    reference = sqlnb.fit(train, target, **options)
    expected = reference.predict(score, **output_options).fetchall()

    assert_rows_equal(warehouse.run(reference.sql("score", dialect=dialect, **output_options)), expected, "exported")

    live = sqlnb.fit("train", target, **warehouse.options, **options)
    assert_rows_equal(live.predict("score", **output_options).fetchall(), expected, "live")
    if dialect in SLOW_ENGINES and not always_generate:
        return expected

    kinds = reference.kinds | options.pop("kinds", {})
    options.pop("features", None)
    types = {
        name: SQL_TYPES[next((type(row[name]) for row in train if row[name] is not None), str)]
        for name in [*kinds, target]
    }
    script = sqlnb.generate(
        "train", target, kinds=kinds, score="score", dialect=dialect, name="made", types=types,
        classes=reference.classes, keep=["id"], **options,
    )  # fmt: skip
    for statement in script.train:
        warehouse.run(statement)
    assert_rows_equal(warehouse.run(script.score), expected, "generated")
    return expected


def get_example_marks(name):
    """Spark and the default run have only the examples whose options no other test here sets."""
    marks = [needs_regular_expressions] if name.startswith("china") else []
    if name not in ("play-weather-gaussian", "given-priors"):
        marks += [except_spark, pytest.mark.slow]
    return marks


@pytest.mark.parametrize("name", [pytest.param(name, marks=get_example_marks(name)) for name in EXAMPLES])
@pytest.mark.slow
def test_worked_examples(warehouse, name):
    example = EXAMPLES[name]
    rows = assert_routes_match(warehouse, example.train, example.target, add_ids(example.score), **example.options)
    assert [row[1] for row in rows] == example.prediction


@pytest.mark.essential
def test_every_kind_with_weights_and_missing_values(warehouse):
    kinds = MIXED_KINDS | ({} if warehouse.dialect == "sqlite" else TEXT_KINDS)
    assert_routes_match(
        warehouse,
        generate_mixed_rows(120),
        "y",
        generate_mixed_rows(40, seed=1),
        features=list(kinds),
        kinds=kinds,
        weight="w",
        always_generate=True,
    )


@pytest.mark.slow
def test_numeric_edge_cases(warehouse):
    rng = random.Random(0)
    train = [
        {
            "offset": 1e9 + rng.gauss(0.01 * (y == "b"), 0.01),
            "price": 9.99 if y == "a" else rng.gauss(10, 2),
            "thin": rng.random() if y == "a" or (y, n) == ("b", 0) else None,
            "constant": 0.1,
            "half": rng.choice([0.5, 1.0, 1e-7, 2.25]),
            "yes": rng.random() < 0.5,
            "y": y,
        }
        for y in ["a", "b", "c", " ", None]
        for n in range(8)
    ]
    typical = {"offset": 1e9, "price": 9.99, "thin": 0.5, "constant": 0.1, "half": 0.5, "yes": True}
    changes = [{}, {"price": 1e200}, {"price": -1e200, "thin": 1e150}, {"constant": 7.0}, {"half": 3.5}]
    changes += [{"half": 1e-7, "yes": False}, {"half": 1.0}, dict.fromkeys(typical)]
    if warehouse.dialect not in ("mysql", "sqlite"):  # which cannot hold these
        changes += [{"price": float("inf")}, {"price": float("nan"), "half": float("nan")}]
    kinds = dict.fromkeys(typical, "gaussian") | {"half": "categorical", "yes": "categorical"}
    rows = assert_routes_match(warehouse, train, "y", add_ids([typical | change for change in changes]), kinds=kinds)
    assert rows[7][1:3] == ("a", pytest.approx(1 / 3))  # A tie goes to the first class.


@pytest.mark.slow
def test_zero_counts_rule_classes_out(warehouse):
    train = [{"a": a, "b": b, "y": y} for a, b, y in [("x", "p", 10), ("x", "p", 10), ("z", "q", 9)]]
    score = add_ids([{"a": "x", "b": "q"}, {"a": "z", "b": "q"}, {"a": "new", "b": "p"}])
    rows = assert_routes_match(warehouse, train, "y", score, alpha=0)
    assert [row[1:3] for row in rows] == [(10, pytest.approx(2 / 3)), (9, 1), (10, 1)]


@pytest.mark.slow
@pytest.mark.essential
def test_special_characters_in_names_and_values(warehouse):
    rng = random.Random(0)
    names = ["select", "two words", "it's", 'quo"te', "Größe", "{{ x }}", "value", "t"]
    names += [] if warehouse.dialect == "spark" else ["a.b"]  # Spark's own DataFrame writer splits this one.
    names += [] if warehouse.dialect == "bigquery" else ["${x}"]  # which BigQuery does not allow
    classes = ["a", "A", "á", "a ", "it's", "${x}", "back\\"]
    train = [
        {**{name: rng.choice(SPECIAL_STRINGS) for name in names}, "group by": rng.choice(classes)} for _ in range(150)
    ]
    score = add_ids([dict.fromkeys(names, value) for value in [*SPECIAL_STRINGS, "unseen", None]])
    assert_routes_match(
        warehouse, train, "group by", score, kinds=dict.fromkeys(names, "categorical"), always_generate=True
    )


DOCUMENTS = {
    "de": ["Größe und STRASSE, naïve Übung!", "die Straße ist groß", "ÜBUNG macht's 42"],
    "el": ["ΟΔΟΣ και οδός", "Καλημέρα κόσμε", "σοφός ΣΟΦΟΣ"],
    "hi": ["हिन्दी भाषा सुंदर है", "भाषा और हिन्दी", "नमस्ते दुनिया"],
    "ru": ["Привет, МИР", "мир и труд", "İSTANBUL istanbul привет"],
    "zh": ["我喜欢 数据库", "数据库很好", 'a "b"\\c\td\n\nef ${x}'],
}


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(sqlnb.Multinomial(), marks=except_spark),  # Spark has it in the test of every kind.
        sqlnb.Bernoulli(ngrams=2, stop_words=["und", "και"], max_vocabulary=40),
        sqlnb.Complement(characters=True, ngrams=(2, 3), min_count=2, normalize=True),
        sqlnb.Multinomial(pattern="[a-z]+(')?s?|[0-9]"),
    ],
    ids=["words", "bigrams", "characters", "pattern"],
)
@needs_regular_expressions
@pytest.mark.slow
def test_text_in_many_scripts(warehouse, kind):
    train = [{"body": body, "y": y} for y, bodies in DOCUMENTS.items() for body in bodies]
    score = add_ids([{"body": row["body"].upper()} for row in train] + [{"body": body} for body in ("", None, "?")])
    assert_routes_match(warehouse, train, "y", score, kinds={"body": kind})


@pytest.mark.engine_gap("sqlite", "mysql", reason="The engine has no list type")
@pytest.mark.engine_gap("bigquery", reason="The ZetaSQL package cannot load an array")
@pytest.mark.slow
def test_lists(warehouse):
    tags = [["red wine", "Cheese"], ["cheese"], ["Cheese", "Cheese", "x"], [], ["x", "red wine"]]
    train = [{"tags": tag, "y": y} for tag, y in zip(tags, "aabbb", strict=True)]
    assert_routes_match(warehouse, train, "y", add_ids([{"tags": tag} for tag in [*tags, ["new"]]]))


@pytest.mark.slow
def test_200_features(warehouse):
    rng = random.Random(0)

    def row(y):
        return {f"x{n}": rng.gauss(y / 9, 1) if n % 2 else rng.choice("pqr") for n in range(200)} | {"y": y}

    assert_routes_match(warehouse, [row(n % 2) for n in range(30)], "y", add_ids([row(n % 2) for n in range(6)]))


@pytest.mark.slow
def test_50_classes(warehouse):
    classes, kinds = [f"c{number}" for number in range(50)], {"colour": "categorical", "size": "gaussian"}
    assert_routes_match(
        warehouse,
        generate_mixed_rows(300, classes=classes),
        "y",
        generate_mixed_rows(8, 1, classes),
        features=list(kinds),
        kinds=kinds,
    )


BASIC_KINDS = {"colour": "categorical", "code": "categorical", "size": "gaussian", "visits": "poisson"}
SETTINGS = {"features": list(BASIC_KINDS), "kinds": BASIC_KINDS}


@pytest.mark.essential
def test_exported_sql_keeps_every_column_and_row(warehouse):
    score = generate_mixed_rows(12, seed=1, missing=0.3) * 2
    warehouse.create("score", score)
    model = sqlnb.fit(generate_mixed_rows(100), "y", **SETTINGS)
    options = {"reasons": 2, "top": 2, "costs": {"a": 3}, "min_confidence": 0.4, "prefix": "m_"}
    expected = model.predict(score, **options)
    rows = sorted(warehouse.run(model.sql("score", dialect=warehouse.dialect, **options)), key=lambda row: row["id"])
    assert list(rows[0]) == expected.columns
    for row, expected_row in zip(rows, sorted(expected.fetchall(), key=lambda row: row[0]), strict=True):
        assert list(row.values()) == pytest.approx(expected_row)


@pytest.mark.slow
@pytest.mark.essential
def test_generated_script_needs_no_classes(warehouse):
    train = generate_mixed_rows(60)
    warehouse.create("train", train)
    script = sqlnb.generate("train", "y", kinds=BASIC_KINDS, dialect=warehouse.dialect)
    for statement in script.train:
        warehouse.run(statement)
    model = sqlnb.fit(train, "y", **SETTINGS)
    scored = [(row["id"], row["prediction"], row["confidence"]) for row in warehouse.run(script.score)]
    assert_rows_equal(scored, model.predict(train, keep="id").fetchall(), "generated")
    cells = {(row["actual"], row["predicted"]): row["n"] for row in warehouse.run(script.evaluate)}
    assert [[cells.get((i, j), 0) for j in "abc"] for i in "abc"] == model.evaluate(train).confusion


@pytest.mark.essential
@pytest.mark.slow
def test_live_model_operations_match_duckdb(warehouse):
    old, new = generate_mixed_rows(80), generate_mixed_rows(30, seed=1, classes="abcd")
    warehouse.create("old_rows", old)
    warehouse.create("new_rows", new)
    sqlnb.fit("old_rows", "y", name="churn", **warehouse.options, **SETTINGS)
    model = sqlnb.load(warehouse.db, "churn", dialect=warehouse.dialect)
    model.update("new_rows", forget=old[:10], batch="one")
    fresh = sqlnb.fit(old[10:] + new, "y", **SETTINGS)
    expected = fresh.predict(new, keep="id").fetchall()

    model.predict("new_rows", keep="id", into="scored")
    assert_rows_equal(model.predict(new, keep="id", into="scored", if_exists="replace").fetchall(), expected, "into")
    assert_rows_equal(model.save(None).predict(new, keep="id").fetchall(), expected, "moved out")
    moved = fresh.save(warehouse.db, "moved", dialect=warehouse.dialect)
    assert_rows_equal(moved.predict(sqlnb.query("SELECT * FROM new_rows"), keep="id").fetchall(), expected, "moved in")

    def get_explanation(model, source):
        return {tuple(row[1:5]): row[5] for row in model.explain(source, keep="id") if row[3] != "size"}

    assert get_explanation(model, "new_rows") == pytest.approx(get_explanation(fresh, new))
    report, expected_report = model.evaluate("new_rows"), fresh.evaluate(new)
    assert report.confusion == expected_report.confusion
    for measure in ("log_loss", "brier", "roc_auc", "calibration_error"):
        assert getattr(report, measure) == pytest.approx(getattr(expected_report, measure))
    assert [row.bits for row in model.inspect().features] == pytest.approx(
        [row.bits for row in fresh.inspect().features]
    )

    if warehouse.dialect in BUILT_IN_ENGINES:  # A server also has the schemas of every other test.
        assert sqlnb.list_models(warehouse.db) == ["churn", "moved"]
    for name in ("churn", "moved"):
        sqlnb.drop(warehouse.db, name, dialect=warehouse.dialect)
    assert warehouse.tables() == {"old_rows", "new_rows", "scored"}


@pytest.mark.slow
def test_stored_tables_as_a_script(warehouse):
    score, dialect = generate_mixed_rows(10, seed=1), warehouse.dialect
    warehouse.create("score", score)
    model = sqlnb.fit(generate_mixed_rows(100), "y", **SETTINGS)
    for statement in model.script(dialect=dialect):
        warehouse.run(statement)
    expected = model.predict(score, keep="id").fetchall()
    assert_rows_equal(warehouse.run(model.sql("score", dialect=dialect, keep="id", stored=True)), expected, "stored")
    assert sqlnb.load(warehouse.db, dialect=dialect).classes == ["a", "b", "c"]


@pytest.mark.parametrize("stop_at", [pytest.param("_likelihoods", marks=except_spark), "_model"])
@pytest.mark.slow
def test_an_interrupted_refit_leaves_the_model_as_it_was(warehouse, monkeypatch, stop_at):
    warehouse.create("train", generate_mixed_rows(40))
    before = sqlnb.fit("train", "y", **warehouse.options, **SETTINGS).predict("train", keep="id").fetchall()
    run = sqlnb.engines.Engine.run

    def run_or_interrupt(engine, statement, **options):
        if statement.startswith(("CREATE", "INSERT")) and stop_at in statement[:60]:
            raise KeyboardInterrupt
        return run(engine, statement, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sqlnb.engines.Engine, "run", run_or_interrupt)
        sqlnb.fit("train", "y", alpha=50, replace=True, **warehouse.options, **SETTINGS)
    model = sqlnb.load(warehouse.db, dialect=warehouse.dialect)
    assert_rows_equal(model.predict("train", keep="id").fetchall(), before, "after the interrupt")


@pytest.mark.slow
def test_tuning_and_cross_validation_run_live(warehouse):
    rng = random.Random(0)
    pairs = [(rng.choice("pq"), rng.random()) for _ in range(400)]
    rows = add_ids([{"a": a, "x": x, "y": int((a == "p") == (x > 0.5)), "part": rng.randrange(2)} for a, x in pairs])
    warehouse.create("train", rows)
    settings = {"features": ["a", "x"], **warehouse.options}
    model = sqlnb.fit("train", "y", tune=True, **settings)
    assert model.evaluate("train").accuracy > 0.9  # No single feature is predictive.
    exported = warehouse.run(model.save(None).sql("train", dialect=warehouse.dialect, keep="id"))
    assert_rows_equal(exported, model.predict("train", keep="id").fetchall(), "tuned")
    expected = sqlnb.cross_validate(rows, "y", folds="part", features=["a", "x"])
    assert sqlnb.cross_validate("train", "y", folds="part", **settings).log_loss == pytest.approx(expected.log_loss)
