"""Spellings of one value merge, different values stay apart, and every route reads and checks rows alike."""

import unicodedata
import warnings

import pytest

import sqlnb
from tests.support.engines import SLOW_ENGINES
from tests.support.examples import make_rows, predict_probabilities
from tests.support.marks import (
    every_lookup_method,
    needs_regular_expressions,
)

approx = pytest.approx
CITIES = make_rows(city=["Paris"] * 8 + ["paris"] * 3 + ["Rome"] * 20, y=["yes"] * 11 + ["no"] * 20)
# By Laplace's rule with two values: 11 of 11 rows against 0 of 20.
P_YES_IN_PARIS = 11 * (12 / 13) / (11 * (12 / 13) + 20 * (1 / 22))
DECOMPOSED = unicodedata.normalize("NFD", "café crème")


ROUTES = ("python", "live", "exported", "stored", "generated", "macro")


def get_route_confidences(warehouse, train, score, routes=ROUTES, **options):
    """The predictions and confidences for `score` on each of `routes`. The macro is DuckDB's, and needs `live`."""
    dialect, score = warehouse.dialect, [{"id": index} | row for index, row in enumerate(score)]
    warehouse.create("train", train)
    warehouse.create("score", score)
    model = sqlnb.fit(train, "y", **options)

    def run_script(*statements):
        *_, result = [warehouse.run(statement) for statement in statements]
        return [tuple(row.values()) for row in result]

    def predict(route):
        match route:
            case "python":
                return model.predict(score, keep="id")
            case "live":
                return sqlnb.fit("train", "y", **warehouse.options, **options).predict("score", keep="id")
            case "exported":
                return run_script(model.sql("score", dialect=dialect, keep="id"))
            case "stored":
                query = model.sql("score", dialect=dialect, keep="id", stored="copied")
                return run_script(*model.script(dialect=dialect, name="copied"), query)
            case "generated":
                script = sqlnb.generate(
                    "train", "y", kinds=model.kinds, score="score", dialect=dialect, name="generated", keep="id"
                )
                return run_script(*script.train, script.score)
            case "macro":
                return run_script("SELECT id, prediction, confidence FROM model_predict('score')")

    return {
        route: [tuple(row[1:]) for row in sorted(predict(route))]
        for route in routes
        if route != "macro" or dialect == "duckdb"
    }


@pytest.mark.slow
def test_every_route_merges_and_separates_the_same_spellings(warehouse):
    genes = ["AaBb"] * 9 + ["AABB"] * 9
    train = CITIES + make_rows(city=[" ", ""], y=["no", "no "]) + make_rows(city=genes, y=["yes"] * 9 + ["no"] * 9)
    paris = ["Paris", "paris", "PARIS", " Paris\u00a0", "Paris.", "paris\r"]
    score = make_rows(city=[*paris, "AaBb", " AABB", "aabb", " ", None])
    # There are four values, in 20 rows of yes and 29 of no; two more rows of no are blank.
    joint = {"Paris": (20 * 12 / 24, 31 * 1 / 33), "AaBb": (20 * 10 / 24, 31 * 1 / 33), "AABB": (20 / 24, 310 / 33)}
    pairs = [joint["Paris"]] * len(paris) + [joint["AaBb"], joint["AABB"]] + [(20, 31)] * 3
    expected = [("yes" if yes > no else "no", approx(max(yes, no) / (yes + no))) for yes, no in pairs]
    for route, result in get_route_confidences(warehouse, train, score).items():
        assert result == expected, route


stored_tokens_gap = pytest.mark.engine_gap(
    "mysql",
    "spark",
    reason="The stored tokens are composed, and the engine cannot normalize a document",
    raises=AssertionError,
)


@pytest.mark.parametrize(
    ("kind", "routes"),
    [
        ("categorical", ROUTES),
        pytest.param("multinomial", [route for route in ROUTES if route != "stored"], marks=needs_regular_expressions),
        pytest.param("multinomial", ["stored"], marks=[needs_regular_expressions, stored_tokens_gap]),
    ],
    ids=["categories", "tokens", "stored tokens"],
)
@pytest.mark.slow
def test_decomposed_text_matches_its_own_bytes_on_every_route(warehouse, kind, routes):
    train = make_rows(x=[DECOMPOSED, "École"] + ["tea"] * 3, y="abccc")
    if warehouse.dialect in SLOW_ENGINES:  # A generated script has the templates of live use.
        routes = [route for route in routes if route != "generated"]
    for route, result in get_route_confidences(warehouse, train * 4, train[:2], routes, kinds={"x": kind}).items():
        assert [prediction for prediction, _ in result] == ["a", "b"], route


def test_spellings_of_an_exported_value_keep_its_evidence(warehouse):
    spellings = ["Café", "Café", "Café", "CAFÉ", unicodedata.normalize("NFD", "Café")]
    warehouse.create("score", make_rows(x=spellings[2:]))
    model = sqlnb.fit(make_rows(x=spellings + ["tea"] * 5, y="aaaaabbbbb"), "y")
    assert (
        warehouse.run(model.sql("score", dialect=warehouse.dialect, keep=[]))
        == [{"prediction": "a", "confidence": approx(6 / 7)}] * 3
    )


@every_lookup_method
def test_the_most_frequent_spelling_names_a_value(layout):
    model = sqlnb.fit(CITIES, "y")
    assert [row[1:4] for row in model.likelihoods() if row[2] == "yes"] == [("Paris", "yes", 11), ("Rome", "yes", 0)]
    assert predict_probabilities(model, make_rows(city=["paris", "Ｐａｒｉｓ", "\tPARIS\u200b"]))[1::2] == approx(
        [P_YES_IN_PARIS] * 3
    )


def test_values_that_predict_different_classes_stay_distinct(tmp_path):
    (tmp_path / "t.csv").write_text("gene,y\n" + "AaBb,one\nAABB,two\naabb,three\n" * 9)
    assert sqlnb.fit(tmp_path / "t.csv", "y").evaluate(tmp_path / "t.csv").accuracy == 1


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        (["mW", "MW"] * 4, "aabb" * 2, {"mW", "MW"}),
        (["NY"] * 7 + ["ny"], "ab" * 4, {"NY"}),
        (["a"] * 7 + ["A"], "ab" * 4, {"a", "A"}),
        (["No", "no"] * 4, "aabb" * 2, {"No"}),
        (["Polish", "polish"], "ab", {"Polish", "polish"}),
        (["female"] * 99 + ["FEMALE"], "a" * 99 + "b", {"female"}),
        ([".", "...", " ."] * 2, "aaabbb", {".", "..."}),
    ],
)
def test_which_spellings_merge(values, labels, expected):
    assert {row[1] for row in sqlnb.fit(make_rows(x=values, y=labels), "y").likelihoods()} == expected


def test_an_update_can_separate_spellings_and_forgetting_merges_them_again():
    model, more = sqlnb.fit(CITIES, "y"), make_rows(city=["paris"] * 30, y=["no"] * 30)
    assert {row[1] for row in model.update(more).likelihoods()} == {"Paris", "paris", "Rome"}
    assert predict_probabilities(model.forget(more), make_rows(city=["paris"]))[1] == approx(P_YES_IN_PARIS)


def test_exact_columns_are_compared_as_written(tmp_path):
    model = sqlnb.fit(CITIES + make_rows(city=["Rome"] * 9, y=["No"] * 9), "y", exact=["city", "y"])
    (tmp_path / "new.csv").write_text("id,city\n1,PARIS\n")
    assert (model.classes, model.settings["exact"]) == (["No", "no", "yes"], ["y", "city"])
    assert predict_probabilities(model, tmp_path / "new.csv") == approx([9 / 40, 20 / 40, 11 / 40])


@pytest.mark.slow
def test_an_ambiguous_label_is_refused_on_every_route(db):
    train = make_rows(x="pq" * 10, y=["Yes", "yes"] * 8 + ["No"] * 4)
    message = "'y' has the labels '[Yy]es' and '[Yy]es', which may be one class or two.*exact="
    with pytest.raises(sqlnb.Error, match=message):
        sqlnb.fit(train, "y")
    for change in (lambda model: model.update(train[1::2]), lambda model: model.merge(sqlnb.fit(train[1::2], "y"))):
        with pytest.raises(sqlnb.Error, match=message):
            change(sqlnb.fit(train[::2], "y"))
    db.execute("CREATE TABLE t AS SELECT 'p' AS x, unnest(['Yes', 'yes']) AS y")
    with pytest.raises(Exception, match=message):
        db.execute(";".join(sqlnb.generate("t", "y", kinds={"x": "categorical"}).train))


@pytest.mark.slow
def test_a_rare_spelling_of_a_label_joins_its_class():
    typed = make_rows(city=["Paris"] * 3, y=["YES", " yes", "yes."])
    with pytest.warns(sqlnb.DataWarning, match="'YES' in 'y' was merged with 'yes'"):
        model = sqlnb.fit(CITIES + typed, "y")
    for same in (
        model,
        sqlnb.fit(CITIES, "y").update(typed),
        sqlnb.fit(CITIES, "y").merge(sqlnb.fit(typed[:1], "y")).update(typed[1:]),
    ):
        assert [row[:2] for row in same.priors()] == [("no", 20), ("yes", 14)]
    assert model.evaluate(typed).confusion == [[3]]
    assert model.forget(typed).rows == len(CITIES)


@pytest.mark.slow
def test_missing_markers_apply_on_every_route(db, tmp_path, layout):
    lines = ["p,1,a", "q,2,a", "unknown,3,a", "p,-999,a", "q,7,b", "q,8,b", "Unknown,-999,b", "p,9,unknown"]
    (tmp_path / "t.csv").write_text("\n".join(["k,x,y", *lines]))
    kinds = {"k": sqlnb.Categorical(missing=True)}
    model = sqlnb.fit(sqlnb.file(tmp_path / "t.csv", missing=["unknown", "-999"]), "y", db=db, kinds=kinds)
    db.execute("CREATE TABLE t AS FROM (VALUES ('unknown', -999, 'unknown'), (NULL, NULL, NULL)) v (k, x, y)")
    expected = approx(4 * (2 / 7) / (4 * (2 / 7) + 3 * (2 / 6)))
    for result in (model.predict("t"), db.sql("FROM model_predict('t')"), db.sql(model.sql("t"))):
        assert [row[-1] for row in result.fetchall()] == [expected] * 2
    assert model.update(make_rows(k=["unknown", "p"], x=[-999, 1], y=["a", "unknown"])).classes == ["a", "b"]
    assert [row[2:4] for row in model.gaussians()] == [(3, 2), (2, 7.5)]


@every_lookup_method
def test_marker_text_is_distinct_from_a_missing_value(layout):
    train = make_rows(x=["(missing)", None, '"(missing)"'] * 3, y="abc" * 3)
    model = sqlnb.fit(train, "y", kinds={"x": sqlnb.Categorical(missing=True)})
    assert [row[0] for row in model.predict([*train[:3], {"x": " "}], keep=[])] == list("abcb")


def test_a_separator_in_a_value_does_not_merge_the_cells_of_an_interaction():
    first, second = ["a & b", "a"], ["c", "b & c"]
    train = [{"u": first[i % 2], "v": second[i // 2 % 2], "y": i % 2 != i // 2 % 2} for i in range(400)]
    model = sqlnb.fit(train, "y", tune=True)
    assert len({row[1] for row in model.likelihoods() if row[0] == "u & v"}) == 4
    typed = [row | {"u": f" {row['u'].upper()}."} for row in train[:4]]
    assert predict_probabilities(model, typed) == approx(predict_probabilities(model, train[:4]))


@pytest.mark.engine_gap(
    "postgres", "spark", "trino", "bigquery", reason="The cast fails unless types= declares a text column"
)
def test_missing_marker_in_a_numeric_column_is_null(warehouse):
    model = sqlnb.fit(make_rows(x=[0.0, 0.5, 9.0, 9.5, 10.0], y="aabbb"), "y")
    warehouse.create("score", make_rows(x=["", "NA", " n/a"]))
    result = warehouse.run(model.sql("score", dialect=warehouse.dialect, keep=[]))
    assert result == [{"prediction": "b", "confidence": approx(3 / 5)}] * 3


@pytest.mark.parametrize(
    ("value", "kind", "types", "message"),
    [(-3, "poisson", {}, "x.* is a count"), ("many", "gaussian", {"x": "TEXT"}, "x.* must hold numbers")],
)
def test_every_route_refuses_what_python_refuses(warehouse, value, kind, types, message):
    dialect = warehouse.dialect
    model = sqlnb.fit(make_rows(x=[1, 2, 6, 9], y="aabb"), "y", kinds={"x": kind})
    warehouse.create("good", make_rows(x=[type(value)(4)], y="a"))
    warehouse.create("bad", make_rows(x=[value], y="a"))
    assert len(warehouse.run(model.sql("good", dialect=dialect, types=types))) == 1
    with pytest.raises(sqlnb.Error, match=message):
        model.predict(make_rows(x=[value]))
    with pytest.raises(Exception, match=message):
        warehouse.run(model.sql("bad", dialect=dialect, types=types))
    with pytest.raises(Exception, match=message):
        for statement in sqlnb.generate("bad", "y", kinds={"x": kind}, types=types, dialect=dialect).train:
            warehouse.run(statement)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("-3 AS n, 'p' AS k, true AS flag", "'n' is a count"),
        ("'many' AS n, 'p' AS k, true AS flag", "'n' must hold numbers, but has 'many'"),
        ("1 AS n, 7 AS k, true AS flag", "'k' has a type whose values, such as '7'"),
        ("1 AS n, ['p'] AS k, true AS flag", "'k' has a type whose values"),
        ("1 AS n, 'p' AS k, 2 AS flag", "'flag' held true and false"),
    ],
)
def test_the_macro_refuses_what_python_refuses(db, column, message):
    model = sqlnb.fit(make_rows(n=[1, 5], k="pq", flag=[True, False], y="ab"), "y", db=db, kinds={"n": "poisson"})
    db.execute(f"CREATE TABLE t AS SELECT {column}")
    with pytest.raises(sqlnb.Error, match=message.replace("' ", "' of 't' ", 1)):
        model.predict("t")
    with pytest.raises(Exception, match=message):
        db.sql("FROM model_predict('t')").fetchall()


@pytest.mark.parametrize(("kind", "value", "text"), [("gaussian", 5e10, "50000000000"), ("bernoulli", 7, "7")])
def test_a_reason_shows_the_value_of_the_row(kind, value, text, layout):
    model = sqlnb.fit(make_rows(x=[0, 0, -1, 1, 8, 30], y="aaabbb"), "y", kinds={"x": kind})
    for _ in range(2):
        assert model.predict([{"x": value}], keep=[], reasons=1).fetchall()[0][2] == f"x = {text}"


@pytest.mark.parametrize("tune", [False, True])
def test_the_training_rows_raise_no_drift_warning(tune):
    train = [
        {"k": None if i < 1200 else "pq"[i % 2], "x": None if i < 450 else i % 2 + i % 7, "y": i % 2}
        for i in range(3000)
    ]
    model = sqlnb.fit(train, "y", tune=tune)
    with warnings.catch_warnings(action="error"):
        assert len(model.predict(train).fetchall()) == 3000
