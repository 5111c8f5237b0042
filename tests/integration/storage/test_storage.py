"""Stored models, the macro, and the rules on connections and locks."""

import gzip
import hashlib
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import sqlnb
from tests.support.examples import (
    MIXED_KINDS,
    P_NO,
    SPECIAL_STRINGS,
    SUNNY,
    TEXT_KINDS,
    WEATHER,
    generate_mixed_rows,
    make_rows,
    predict_probabilities,
    query_file,
)
from tests.support.marks import (
    LAYOUTS,
    mark_slow_except,
)


@contextmanager
def lock_in_another_process(path, read_only=False):
    script = f"import duckdb; db = duckdb.connect({str(path)!r}, read_only={read_only}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        try:
            yield
        finally:
            process.communicate(b"\n")


def test_analysts_can_query_the_tables(path):
    assert query_file(path, "SELECT class, n, prior FROM play_priors ORDER BY 1") == [
        ("no", 5, 5 / 14),
        ("yes", 9, 9 / 14),
    ]
    assert query_file(path, "SELECT probability FROM play_likelihoods WHERE value = 'sunny' AND class = 'no'") == [
        (0.5,)
    ]


def test_the_macro_survives_renaming_and_attaching(path, db):
    moved = path.rename(path.with_name("moved.duckdb"))
    expected = [("sunny", "cool", "high", "true", "no", pytest.approx(P_NO))]
    assert query_file(moved, "SELECT * FROM play_predict('sunny')") == expected
    db.execute(f"ATTACH '{moved}' AS other (READ_ONLY); CREATE TABLE play_likelihoods AS SELECT 1")
    for name in ("nb_given", "nb_source", "nb_input", "nb_scores", "nb_lookup_1"):
        db.execute(f"CREATE TABLE {name} AS FROM other.sunny")
        assert db.sql(f"FROM other.play_predict('{name}')").fetchall() == expected


def test_macro_rejects_an_input_with_a_prediction_column(path):
    query_file(path, "CREATE TABLE scored AS SELECT *, 'old' AS Prediction FROM sunny")
    for sql in ("FROM play_predict('scored')", sqlnb.load(path, "play").sql("scored")):
        with pytest.raises(duckdb.Error, match="already has the column Prediction"):
            query_file(path, sql)


@pytest.mark.parametrize(
    ("packed", "layout"),
    mark_slow_except(product([False, True], LAYOUTS), (False, "wide"), (True, "long")),
    indirect=["layout"],
)
def test_the_macro_scores_every_kind_and_follows_updates(db, packed, layout, monkeypatch):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_literal_parameters", 0 if packed else 10**6)
    kinds = MIXED_KINDS | TEXT_KINDS
    new = [
        row | {"colour": value}
        for row, value in zip(generate_mixed_rows(len(SPECIAL_STRINGS), seed=1), SPECIAL_STRINGS, strict=True)
    ]
    model = sqlnb.fit(generate_mixed_rows(80), "y", db=db, features=list(kinds), kinds=kinds).update(new)
    db.from_df(pd.DataFrame(new)).create("new")
    expected = [(*row[:2], pytest.approx(row[2])) for row in model.predict(new, keep="id")]
    assert db.sql("SELECT id, prediction, confidence FROM model_predict('new') ORDER BY id").fetchall() == expected
    assert sorted(db.sql(model.sql("new", keep="id")).fetchall()) == expected


@pytest.mark.slow
def test_models_share_a_file_and_are_replaced_only_on_request(path):
    sqlnb.fit("weather", "Windy", db=path, name="it's wind")
    with pytest.raises(sqlnb.Error, match="already a model 'PLAY'.*replace"):
        sqlnb.fit("weather", "Outlook", db=path, name="PLAY")
    assert sqlnb.load(path, "play").target == "Play"
    sqlnb.fit(make_rows(x=[1.5, 2.5], y="ab"), "y", db=path, name="play", replace=True)
    assert sqlnb.list_models(path) == ["it's wind", "play"]
    with pytest.raises(sqlnb.Error, match="no model 'plai'.*Did you mean 'play'"):
        sqlnb.load(path, "plai")
    sqlnb.drop(path, "play")
    sqlnb.drop(path, "it's wind")
    assert query_file(path, "SHOW TABLES") == [("sunny",), ("weather",)]
    assert (
        query_file(path, "SELECT * FROM duckdb_functions() WHERE NOT internal AND function_name LIKE '%_predict'") == []
    )


@pytest.mark.parametrize(
    "user_object", ["TABLE m_model", "TABLE M_Priors", "VIEW m_statistics", "TABLE m_likelihoods", "MACRO m_predict(t)"]
)
def test_a_users_own_objects_are_never_touched(path, user_object):
    query_file(path, f"CREATE {user_object} AS {'TABLE' * ('MACRO' in user_object)} SELECT 42 AS answer")
    with pytest.raises(sqlnb.Error, match="is not part of a model"):
        sqlnb.fit("weather", "Play", db=path, name="m", replace=True)
    with pytest.raises(sqlnb.Error, match="no model 'm'"):
        sqlnb.drop(path, "m")
    assert query_file(path, f"FROM {user_object.split()[1].replace('(t)', '(1)')}") == [(42,)]


def test_user_table_with_a_model_prefix_is_not_dropped(path):
    query_file(path, "CREATE TABLE play_gaussians AS SELECT 42")
    sqlnb.fit("weather", "Play", db=path, name="play", replace=True)
    sqlnb.drop(path, "play")
    assert query_file(path, "FROM play_gaussians") == [(42,)]


def test_a_newer_format_is_refused(path):
    query_file(path, "UPDATE play_model SET sqlnb_format = 99; ALTER TABLE play_model ADD COLUMN more INT")
    for operation in (sqlnb.load, sqlnb.drop):
        with pytest.raises(sqlnb.Error, match="format 99.*Upgrade sqlnb"):
            operation(path, "play")


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM play_likelihoods WHERE value = 'hot'",
        "UPDATE play_likelihoods SET value = 'hop' WHERE value = 'hot'",
        "UPDATE play_likelihoods SET evidence = evidence + 0.001 WHERE value = 'hot' AND class = 'no'",
        "UPDATE play_likelihoods SET probability = 1 WHERE value = 'hot'",
        "UPDATE play_statistics SET n = n + 1 WHERE feature_id = 0",
        "UPDATE play_priors SET prior = 0.5",
        "UPDATE play_priors SET evidence = NULL",
        "ALTER TABLE play_priors DROP COLUMN prior",
        "ALTER TABLE play_priors ALTER evidence TYPE TEXT",
        "DROP TABLE play_likelihoods",
        "DELETE FROM play_model",
        "UPDATE play_model SET spec = replace(spec, '\"alpha\": 1.0', '\"alpha\": 2.0')",
        "UPDATE play_model SET spec = NULL",
        "ALTER TABLE play_priors RENAME TO p; CREATE VIEW play_priors AS FROM p",
    ],
)
def test_corruption_is_reported(path, edit):
    query_file(path, edit)
    with pytest.raises(sqlnb.Error, match="'play' .* is corrupt"):
        sqlnb.load(path, "play")


@pytest.mark.slow
def test_untrusted_file_executes_none_of_its_sql(path):
    query_file(path, "; ".join(f"CREATE MACRO {name}(x) AS error('ran')" for name in ("ln", "exp", "sin", "lower")))
    model = sqlnb.load(path, "play").update(sqlnb.query("FROM weather"), forget="weather")
    assert predict_probabilities(model, "sunny")[0] == pytest.approx(P_NO)
    [(spec,)] = query_file(path, "SELECT spec FROM play_model")
    for old, new in [
        ('"target_type": null', '"target_type": "INT) --"'),
        ('"ddof": 1', '"ddof": "error(1)"'),
        ('"id": 1', '"id": "1; --"'),
    ]:
        modified_spec = spec.replace(old, new)
        with duckdb.connect(path) as db:
            db.execute(
                "UPDATE play_model SET spec = ?, spec_digest = ?",
                [modified_spec, hashlib.sha256(modified_spec.encode()).hexdigest()],
            )
        with pytest.raises(sqlnb.Error, match="is corrupt"):
            sqlnb.load(path, "play")


@pytest.mark.slow
def test_a_loaded_model_holds_no_lock(path, monkeypatch):
    monkeypatch.setattr("sqlnb.engines.duckdb_file.LOCK_TIMEOUT_SECONDS", 0.1)
    model = sqlnb.load(path, "play")
    from_table, native = model.predict("sunny"), model.predict("sunny").native
    with lock_in_another_process(path):
        assert predict_probabilities(model, SUNNY)[0] == native.fetchall()[0][-1] == pytest.approx(P_NO)
        for operation in (from_table.fetchall, lambda: sqlnb.load(path, "play"), lambda: model.update(WEATHER)):
            with pytest.raises(sqlnb.Error, match="shop.duckdb is locked by another process"):
                operation()
    with lock_in_another_process(path, read_only=True):
        assert len(from_table.fetchall()) == 1
    with duckdb.connect(path), pytest.raises(sqlnb.Error, match="Pass that connection"):
        sqlnb.load(path, "play")


def test_failure_or_read_creates_no_file(tmp_path):
    with pytest.raises(sqlnb.Error, match="no column"):
        sqlnb.fit(WEATHER, "nope", db=tmp_path / "new.duckdb")
    with pytest.raises(sqlnb.Error, match="no database file"):
        sqlnb.load(tmp_path / "new.duckdb")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(sqlnb.Error, match="Cannot open"):
        sqlnb.fit(WEATHER, "Play", db=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.engine_gap("mysql", "clickhouse", "spark", "trino", "bigquery", reason="The engine cannot roll back DDL")
@pytest.mark.slow
def test_a_write_joins_the_callers_transaction(warehouse):
    # A DuckDB cursor is another connection, with its own transaction.
    execute = warehouse.db.execute if warehouse.dialect == "duckdb" else warehouse.run
    warehouse.create("weather", WEATHER)
    execute("BEGIN")
    execute("CREATE TABLE user_table AS SELECT 1 AS one")
    with sqlnb.fit("weather", "Play", **warehouse.options) as model:
        for invalid_call in (
            lambda: sqlnb.fit("wether", "Play", **warehouse.options, name="other"),
            lambda: sqlnb.fit(
                "weather", "Play", **warehouse.options, name="other", kinds={"Windy": "poisson", "Outlook": "gaussian"}
            ),
            lambda: sqlnb.fit("weather", "Play", **warehouse.options),
            lambda: model.predict(sqlnb.query("SELECT nope FROM weather")),
            lambda: model.forget(WEATHER * 2),
            lambda: model.predict("weather", into="nowhere.scored"),
            lambda: sqlnb.fit(
                "weather", "Play", **warehouse.options, name="other", kinds={"Windy": sqlnb.Bernoulli(pattern="(")}
            ),
        ):
            with pytest.raises(sqlnb.Error):
                invalid_call()
        assert model.update("weather").rows == 28
    execute("INSERT INTO user_table VALUES (2)")  # fails if the transaction was rolled back or aborted
    execute("ROLLBACK")
    assert "model" not in sqlnb.list_models(warehouse.db, dialect=warehouse.dialect)


def test_the_callers_connection_is_left_as_it_was(db):
    settings = db.sql("FROM duckdb_settings()").fetchall()
    with sqlnb.fit(pd.DataFrame(WEATHER), "Play", db=db) as model:
        model.predict(pd.DataFrame(SUNNY)).native.fetchall()
    assert db.sql("FROM duckdb_settings()").fetchall() == settings
    assert {name for (name,) in db.sql("SHOW TABLES").fetchall()} == {
        f"model_{t}" for t in ("model", "statistics", "priors", "likelihoods")
    }
    with pytest.raises(sqlnb.Error, match="closed"):
        model.predict(SUNNY)


@pytest.mark.parametrize("where", ["memory", "file", "connection"])
@pytest.mark.slow
def test_a_result_never_mixes_two_models(where, db, tmp_path, layout):
    first, more, new = (
        generate_mixed_rows(50),
        generate_mixed_rows(50, seed=1, classes="xyz"),
        generate_mixed_rows(4, seed=2),
    )
    options = {"features": ["colour", "size"], "db": {"file": tmp_path / "m.duckdb", "connection": db}.get(where)}
    model = sqlnb.fit(first, "y", **options)
    result, native = model.predict(new, keep=[]), model.predict(new, keep=[]).native
    before = result.fetchall()
    model.update(more)
    expected = sqlnb.fit(first + more, "y", features=options["features"]).predict(new, keep=[])
    assert result.fetchall() == [pytest.approx(row) for row in expected]
    with (
        pytest.raises(duckdb.Error, match=r"model changed|does not exist")
        if layout == "long"
        else suppress(duckdb.Error)
    ):
        assert native.fetchall() == before  # A wide query may hold the whole of the old model.


@pytest.mark.slow
def test_format_1_opens(tmp_path):
    """The fixture is never written again. A later format gets one of its own."""
    path = tmp_path / "old.duckdb"
    path.write_bytes(gzip.decompress((Path(__file__).parents[2] / "fixtures/format-1.duckdb.gz").read_bytes()))
    assert predict_probabilities(sqlnb.load(path, "play"), SUNNY)[0] == pytest.approx(P_NO)
    for name in ("every_kind", "tuned"):
        expected = [pytest.approx(row) for row in query_file(path, f"FROM {name}_expected ORDER BY id")]
        model = sqlnb.load(path, name)
        assert model.predict("rows", keep="id").fetchall() == expected
        assert (
            query_file(path, f"SELECT id, prediction, confidence FROM {name}_predict('rows') ORDER BY id") == expected
        )
        assert model.update("rows", forget="rows").predict("rows", keep="id").fetchall() == expected
