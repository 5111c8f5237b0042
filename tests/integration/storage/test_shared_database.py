"""Models in schemas, and writes that keep the grants, indexes and views around a table."""

import secrets
from dataclasses import replace

import pytest

import sqlnb
from sqlnb.sql.dialects import DUCKDB
from sqlnb.storage import locking
from tests.support.examples import COLOURS, P_RED, query_file
from tests.support.marks import except_spark

OPTIONS = {"features": ["colour"]}
RED_ROW = (0, "a", pytest.approx(P_RED))
with_dml_transactions = pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql")
with_row_updates = pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql", "clickhouse")


@pytest.fixture
def model(warehouse):
    warehouse.create("train", COLOURS)
    return sqlnb.fit("train", "y", **warehouse.options, **OPTIONS)


def read_rows(warehouse, sql):
    return sorted(tuple(row.values()) for row in warehouse.run(sql))


def run_statements(warehouse, statements):
    for statement in statements:
        warehouse.run(statement)


def create_schema(warehouse):
    schema = f"ml{secrets.token_hex(4)}"
    template = {"sqlite": "ATTACH ':memory:' AS {}", "clickhouse": "CREATE DATABASE {}"}
    warehouse.run(template.get(warehouse.dialect, "CREATE SCHEMA {}").format(schema))
    return schema


@pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql", "clickhouse", "trino")
@pytest.mark.slow
def test_model_in_a_schema(warehouse):
    schema, db, dialect = create_schema(warehouse), warehouse.db, warehouse.dialect
    catalog = {"duckdb": "memory.", "postgres": "postgres.", "trino": "memory."}.get(dialect, "")
    name = f"{schema}.churn"
    warehouse.create("train", COLOURS)
    sqlnb.fit("train", "y", name=name, **warehouse.options, **OPTIONS)
    assert warehouse.tables() == {"train"}
    assert sqlnb.list_models(db, dialect=dialect, schema=schema) == [name]
    model = sqlnb.load(db, catalog + name, dialect=dialect)
    assert min(model.predict("train", keep="id", into=f"{schema}.scored").fetchall()) == RED_ROW
    assert len(model.predict("train", keep=[], into=f"{schema}.scored", if_exists="replace").columns) == 2
    assert model.update("train").rows == 60
    with pytest.raises(sqlnb.ModelNotFoundError, match=f"Did you mean '{name}'"):
        sqlnb.load(db, f"{name}s", dialect=dialect)
    with pytest.raises(sqlnb.OptionError, match="no schema 'absent'"):
        sqlnb.fit("train", "y", name="absent.churn", **warehouse.options)
    sqlnb.drop(db, name, dialect=dialect)
    assert sqlnb.list_models(db, dialect=dialect, schema=schema) == []


@with_row_updates
@pytest.mark.slow
def test_script_and_stored_query_in_a_schema_follow_an_update(warehouse):
    name, dialect = f"{create_schema(warehouse)}.churn", warehouse.dialect
    warehouse.create("train", COLOURS)
    local = sqlnb.fit(COLOURS, "y", name=name, **OPTIONS)
    run_statements(warehouse, local.script(dialect=dialect))
    query = local.sql("train", dialect=dialect, keep="id", stored=True)
    assert read_rows(warehouse, query)[0] == RED_ROW
    sqlnb.load(warehouse.db, name, dialect=dialect).update(COLOURS[:10])
    assert read_rows(warehouse, query)[0][2] == pytest.approx(21 / 22)  # The priors are now equal.


@except_spark
@pytest.mark.slow
def test_stored_query_rejects_tables_of_other_features_or_classes(warehouse):
    dialect = warehouse.dialect
    warehouse.create("train", COLOURS)
    local = sqlnb.fit(COLOURS, "y", **OPTIONS)
    queries = [
        local.sql("train", dialect=dialect, keep="id", stored=True, **rules) for rules in ({"costs": {"a": 2}}, {})
    ]
    changed_models = [
        local.update([{"colour": "red", "y": "A class"}]),
        sqlnb.fit(COLOURS, "y", kinds={"id": "poisson"}),
    ]
    for query, changed_model in zip(queries, changed_models, strict=True):
        run_statements(warehouse, changed_model.script(dialect=dialect))
        with pytest.raises(Exception, match="The stored model has other features"):
            warehouse.run(query)


@pytest.mark.slow
def test_schemas_of_a_duckdb_file(tmp_path):
    path = tmp_path / "shop.duckdb"
    for name in ("ml.churn", "shop.other.churn", '"v1.2"'):
        sqlnb.fit(COLOURS, "y", db=path, name=name, **OPTIONS)
    assert sqlnb.list_models(path) == ["v1.2", "ml.churn", "other.churn"]
    query_file(path, "CREATE TABLE t AS SELECT 'red' AS colour")
    assert query_file(path, "SELECT confidence FROM ml.churn_predict('t')") == [(pytest.approx(P_RED),)]
    # As 0.1.0 named it, without quotes.
    assert sqlnb.load(path, "v1.2").update(COLOURS).rows == 60
    assert query_file(path, 'SELECT sum(n) FROM main."v1.2_priors"') == [(60,)]


@pytest.mark.slow
def test_forgetting_erases_the_bytes_of_a_model_in_a_schema(tmp_path):
    path, rows = tmp_path / "shop.duckdb", [{"colour": "confidential", "y": "a"}]
    sqlnb.fit(COLOURS, "y", db=path, name="ml.churn", **OPTIONS).update(rows).forget(rows)
    assert b"confidential" not in path.read_bytes()


def list_indexes(warehouse):
    sql = {
        "duckdb": "SELECT index_name FROM duckdb_indexes()",
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
        "postgres": "SELECT indexname FROM pg_indexes WHERE schemaname = CURRENT_SCHEMA",
        "mysql": "SELECT index_name FROM information_schema.statistics "
        "WHERE table_schema = DATABASE() AND index_name <> 'PRIMARY'",
    }
    return [name for (name,) in read_rows(warehouse, sql[warehouse.dialect])]


@with_dml_transactions
@pytest.mark.slow
def test_grants_indexes_and_views_survive_every_write(warehouse, model):
    dialect = warehouse.dialect
    model.predict("train", keep="id", into="scored")
    warehouse.run("CREATE INDEX by_class ON model_priors (class_id)")
    warehouse.run("CREATE UNIQUE INDEX by_id ON scored (id)")
    warehouse.run(f"CREATE VIEW live AS {model.sql('train', dialect=dialect, keep='id', stored=True)}")
    warehouse.run("CREATE VIEW report AS SELECT id, prediction FROM scored")
    if dialect == "postgres":
        warehouse.run("GRANT SELECT ON scored, model_likelihoods TO pg_monitor")

    model.update("train")
    sqlnb.fit("train", "y", alpha=5, replace=True, **warehouse.options, **OPTIONS)
    run_statements(warehouse, sqlnb.fit(COLOURS, "y", **OPTIONS).script(dialect=dialect))
    model.predict(COLOURS[:2], keep="id", into="scored", if_exists="replace")

    assert read_rows(warehouse, "SELECT * FROM live")[0] == RED_ROW
    assert read_rows(warehouse, "SELECT * FROM report") == [(0, "a"), (1, "a")]
    assert list_indexes(warehouse) == ["by_class", "by_id"]
    if dialect == "postgres":
        for table in ("scored", "model_likelihoods"):
            assert read_rows(warehouse, f"SELECT has_table_privilege('pg_monitor', '{table}', 'SELECT')") == [(True,)]


@with_dml_transactions
@pytest.mark.slow
def test_generated_script_reruns_under_a_view(warehouse):
    warehouse.create("train", COLOURS)
    kinds = {"colour": "categorical", "id": sqlnb.Binned(bins=3)}
    script = sqlnb.generate("train", "y", kinds=kinds, dialect=warehouse.dialect, keep="id")
    run_statements(warehouse, script.train)
    warehouse.run(f"CREATE VIEW live AS {script.score}")
    warehouse.run("UPDATE train SET y = 'a class with a longer label' WHERE y = 'a'")
    run_statements(warehouse, script.train)
    assert read_rows(warehouse, "SELECT id, prediction FROM live")[0] == (0, "a class with a longer label")


@pytest.mark.slow
def test_script_that_stops_early_gives_no_prediction_from_a_part_of_the_model(db):
    db.execute("CREATE TABLE train AS SELECT unnest($1, recursive := true)", [COLOURS])
    model = sqlnb.fit(COLOURS, "y", **OPTIONS)
    statements, query = model.script(), model.sql("train", keep="id", stored=True)
    db.execute(";".join(statements))
    for statement in statements:
        db.execute(statement)
        rows = db.sql(f"SELECT * FROM ({query}) WHERE id = 0 AND prediction IS NOT NULL").fetchall()
        assert rows in ([], [RED_ROW]), statement


@with_dml_transactions
def test_other_columns_are_refused_if_the_table_has_dependents(warehouse, model):
    model.predict("train", keep="id", into="scored")
    warehouse.run("CREATE INDEX by_id ON scored (id)")
    with pytest.raises(sqlnb.OptionError, match="no column 'p_a', 'p_b'.*by_id"):
        model.predict("train", keep="id", probabilities=True, into="scored", if_exists="replace")
    fractional_ids = [{"id": 0.5, "colour": "red"}]
    with pytest.raises(sqlnb.OptionError, match="column 'id' has the type"):
        model.predict(fractional_ids, keep="id", into="scored", if_exists="replace")
    assert len(warehouse.run("SELECT * FROM scored")) == 30


@pytest.mark.engines("postgres")
def test_grant_prevents_recreating_a_table_and_a_view_is_no_target(warehouse, model):
    model.predict("train", keep="id", into="scored")
    warehouse.run("CREATE VIEW report AS SELECT * FROM scored; GRANT SELECT ON scored TO pg_monitor")
    with pytest.raises(sqlnb.OptionError, match="grant to pg_monitor; view report"):
        model.predict("train", into="scored", if_exists="replace")
    with pytest.raises(sqlnb.OptionError, match="is a view"):
        model.predict("train", keep="id", into="report", if_exists="replace")


@pytest.mark.engines("sqlite", "postgres", "mysql")
def test_replace_does_not_cascade_through_a_foreign_key(warehouse, model):
    warehouse.run("CREATE TABLE scored (id BIGINT PRIMARY KEY, prediction TEXT, confidence DOUBLE PRECISION)")
    warehouse.run("CREATE TABLE notes (id BIGINT, FOREIGN KEY (id) REFERENCES scored (id) ON DELETE CASCADE)")
    with pytest.raises(sqlnb.OptionError, match="cascade"):
        model.predict("train", keep="id", into="scored", if_exists="replace")


@with_dml_transactions
def test_failed_replace_keeps_the_old_rows(warehouse, model):
    model.predict("train", keep="id", into="scored")
    warehouse.run("CREATE UNIQUE INDEX by_id ON scored (id)")
    with pytest.raises(sqlnb.EngineError):
        model.predict(COLOURS[:1] * 2, keep="id", into="scored", if_exists="replace")
    assert len(warehouse.run("SELECT * FROM scored")) == 30


MERGE = {"keep": ["id", "part"], "into": "s", "if_exists": "merge", "key": ["id", "part"]}


@with_row_updates
def test_merge_is_idempotent_and_compares_keys_exactly(warehouse, model):
    model.predict([{"id": "k", "part": 1, "colour": "red"}, {"id": "k", "part": 2, "colour": "red"}], **MERGE)
    batch = [{"id": id_, "part": 2, "colour": "blue"} for id_ in ("k", "K", "a longer key")]
    for _ in range(2):
        rows = model.predict(batch, **MERGE).fetchall()
        assert sorted(row[:3] for row in rows) == [
            ("K", 2, "b"),
            ("a longer key", 2, "b"),
            ("k", 1, "a"),
            ("k", 2, "b"),
        ]


@pytest.mark.parametrize("merge_method", ["update", "merge"])
def test_merge_keeps_the_tables_other_columns(db, merge_method):
    model = sqlnb.fit(COLOURS, "y", db=db, **OPTIONS)
    model._engine.dialect = replace(DUCKDB, merge_method=merge_method)
    db.execute("CREATE TABLE scored AS SELECT 0 AS id, 'old' AS prediction, 0e0 AS confidence, 'mine' AS note")
    rows = model.predict(COLOURS[:2], keep="id", into="scored", if_exists="merge", key="id").fetchall()
    assert sorted(rows) == [(*RED_ROW, "mine"), (1, *RED_ROW[1:], None)]


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ([1, 1], {}, "in several rows"),
        ([1, None], {}, "is NULL"),
        ([1], {"keep": "colour"}, "among the kept columns"),
        ([1], {"key": ()}, "all three"),
        ([1], {"if_exists": "append"}, "all three"),
    ],
)
def test_merge_rejects_an_invalid_key(db, ids, options, message):
    model = sqlnb.fit(COLOURS, "y", db=db, **OPTIONS)
    options = {"into": "scored", "if_exists": "merge", "key": "id"} | options
    with pytest.raises(sqlnb.Error, match=message):
        model.predict([{"id": id_, "colour": "red"} for id_ in ids], **options)
    assert ("scored",) not in db.sql("SHOW TABLES").fetchall()


@pytest.mark.engines("clickhouse")
def test_lost_race_without_locks_is_an_error(warehouse, model, monkeypatch):
    other, apply_deltas = sqlnb.load(warehouse.db, dialect=warehouse.dialect), sqlnb.training.deltas.apply_deltas

    def update_other_first(*arguments):
        monkeypatch.undo()
        other.update("train")
        return apply_deltas(*arguments)

    monkeypatch.setattr("sqlnb.training.deltas.apply_deltas", update_other_first)
    with pytest.raises(sqlnb.ConcurrentWriteError, match="Another writer changed"):
        model.update("train")
    with locking.hold_lock_table(other._engine, ["model_model"]):
        with pytest.raises(sqlnb.ConcurrentWriteError, match="lock table"):
            model.update("train")
        monkeypatch.setattr(locking, "LOCK_EXPIRY_SECONDS", -1)
        assert model.update("train").rows == 90


@pytest.mark.engines("mysql")
def test_mysql_that_requires_primary_keys(warehouse):
    warehouse.create("train", COLOURS)
    warehouse.run("SET SESSION sql_require_primary_key = ON")
    model = sqlnb.fit("train", "y", **warehouse.options, **OPTIONS)
    assert model.predict(COLOURS[:1], keep="id", into="scored").fetchall() == [RED_ROW]
    run_statements(warehouse, model.script(dialect="mysql") * 2)
    assert model.update("train").rows == 60
