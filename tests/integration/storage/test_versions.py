"""The log of a model's writes, its retained versions, and rollback."""

import logging
import pickle
import re
from datetime import UTC, datetime, timedelta
from importlib import metadata

import duckdb
import pytest

import sqlnb
from sqlnb.storage import history
from sqlnb.storage.publishing import InPlacePublisher, ManifestRowPublisher
from tests.support.marks import except_spark
from tests.support.repetitions import exhaustive_on_slow_engines

# With alpha=0, P(yes | a) is 1/4 after FIRST, 5/8 with SECOND, and 9/12 with SECOND twice.
FIRST = [{"plan": plan, "y": y} for plan, y in zip("aaaabb", ["yes", "no", "no", "no", "yes", "no"], strict=True)]
SECOND = [{"plan": "a", "y": "yes"}] * 4
OPTIONS = {"alpha": 0, "kinds": {"plan": "categorical"}}


def fit_model(rows=FIRST, **options):
    return sqlnb.fit(rows, "y", **OPTIONS | options)


def get_probability(model):
    return round(model.predict([{"plan": "a"}], probabilities=True).fetchall()[0][-1], 9)


def get_statuses(model):
    return [row[5] for row in model.list_versions()]


def count_retained_manifests(warehouse):
    return sum(bool(re.fullmatch(r"model_model_\w{12}", name)) for name in warehouse.tables())


@exhaustive_on_slow_engines
def test_versions_are_retained_restored_and_deleted(warehouse):
    warehouse.create("first_rows", FIRST)
    warehouse.create("second_rows", SECOND)
    model = fit_model("first_rows", keep_versions=1, **warehouse.options).update("second_rows")
    assert get_probability(sqlnb.load(**warehouse.options, version=1)) == 1 / 4

    assert model.rollback(1) is model
    assert get_probability(sqlnb.load(**warehouse.options)) == 1 / 4
    stamped = model.predict("second_rows", keep=[], version_column="model_version")
    assert [row[:2] for row in stamped] == [(3, "no")] * 4
    assert [(version, operation, rows, *rest) for version, _, operation, rows, _, *rest in model.list_versions()] == [
        (1, "fit", 6, "discarded", None),
        (2, "update", 10, "retained", None),
        (3, "rollback", 6, "current", 1),
    ]
    assert count_retained_manifests(warehouse) == 1
    sqlnb.drop(**warehouse.options)
    assert {name for name in warehouse.tables() if name.startswith("model")} == set()


@except_spark
@exhaustive_on_slow_engines
def test_forget_deletes_every_table_that_held_the_rows(warehouse):
    secret = [{"plan": "secret", "y": "yes"}]
    model = fit_model(FIRST + secret, keep_versions=5, **warehouse.options).update(SECOND)
    old = sqlnb.load(**warehouse.options, version=1)
    model.forget(secret)
    assert get_statuses(model) == ["discarded", "discarded", "current"]
    for name in warehouse.tables():
        assert not name.startswith("model") or "secret" not in str(warehouse.run(f"SELECT * FROM {name}"))
    for read in (lambda: model.rollback(2), lambda: get_probability(old)):
        with pytest.raises(sqlnb.ModelNotFoundError, match="no stored version .* A forget deletes"):
            read()


@except_spark
@exhaustive_on_slow_engines
def test_a_failed_write_leaves_the_versions_and_tables_as_they_were(warehouse, monkeypatch):
    model = fit_model(keep_versions=1, **warehouse.options).update(SECOND)
    tables = warehouse.tables()

    def fail(self, select_row):
        raise sqlnb.EngineError("injected")

    for publisher in (InPlacePublisher, ManifestRowPublisher):
        monkeypatch.setattr(publisher, "publish_manifest", fail)
    with pytest.raises(sqlnb.EngineError, match="injected"):
        model.rollback(1)
    assert warehouse.tables() == tables
    assert [sqlnb.load(**warehouse.options, version=version).rows for version in (1, 2)] == [6, 10]


@pytest.mark.engines("duckdb", "clickhouse")
@pytest.mark.slow
def test_a_model_of_a_script_is_retained_as_version_1(warehouse):
    for statement in fit_model().script(dialect=warehouse.dialect):
        warehouse.run(statement)
    model = fit_model(FIRST + SECOND, keep_versions=1, replace=True, **warehouse.options)
    assert [row[2] for row in model.list_versions()] == [None, "fit"]
    assert get_probability(model.rollback(1)) == 1 / 4


def test_every_write_is_logged_and_by_default_none_is_retained():
    start = datetime.now(UTC).replace(tzinfo=None) - timedelta(seconds=1)
    model = fit_model().update(SECOND).forget(SECOND).merge(fit_model()).set_rules(threshold=0.3)
    result = model.list_versions()
    assert result.columns == ["version", "time", "operation", "rows", "sqlnb_version", "status", "restored_version"]
    versions, times, operations, row_counts, releases, statuses, _ = zip(*result, strict=True)
    assert (versions, row_counts, model.version) == ((1, 2, 3, 4, 5), (6, 10, 6, 12, 12), 5)
    assert operations == ("fit", "update", "forget", "merge", "set_rules")
    assert start <= min(times) <= max(times) <= start + timedelta(minutes=5)
    assert (set(releases), statuses) == ({metadata.version("sqlnb")}, ("discarded",) * 4 + ("current",))
    with pytest.raises(sqlnb.ModelNotFoundError, match="keep_versions"):
        model.rollback(4)
    assert pickle.loads(pickle.dumps(model)).version == 1


@pytest.mark.slow
def test_a_rollback_restores_the_features_rules_batches_and_macros(db):
    fit_model(db=db, keep_versions=3).update(SECOND, batch="monday").set_rules(threshold=0.9)
    model = sqlnb.fit([{"x": x, "z": x > 1} for x in (0.5, 1, 2, 3)], "z", db=db, replace=True).rollback(3)
    assert (model.target, model.rules) == ("y", {"threshold": {"yes": 0.9}})
    db.execute("CREATE TABLE new AS SELECT 'a' AS plan")
    assert db.sql("FROM model_predict('new')").fetchall() == [("a", "no", pytest.approx(3 / 8))]
    with pytest.raises(sqlnb.DuplicateBatchError):
        model.update(SECOND, batch="monday")
    assert model.rollback(4).target == "z"
    assert get_statuses(fit_model(db=db, replace=True, keep_versions=0)) == ["discarded"] * 6 + ["current"]
    assert len(db.sql("SHOW TABLES")) == 5


def test_a_model_at_a_version_stays_there_and_cannot_write(db):
    model = fit_model(db=db, keep_versions=2)
    pinned = sqlnb.load(db, version=1)
    result = pinned.predict([{"plan": "a"}], version_column="v")
    model.update(SECOND)
    assert result.fetchall() == [("a", 1, "no", pytest.approx(3 / 4))]
    for write in (lambda: pinned.update(SECOND), pinned.set_rules, lambda: pinned.rollback(1)):
        with pytest.raises(sqlnb.OptionError, match="version 1 .* read-only"):
            write()
    with pytest.raises(sqlnb.OptionError, match="replace=True"):
        pinned.save(db)
    assert (get_probability(model), get_probability(pinned.save(db, "copy"))) == (5 / 8, 1 / 4)
    sqlnb.drop(db)
    fit_model(FIRST + SECOND, db=db)
    with pytest.raises(sqlnb.ModelNotFoundError, match="was replaced"):
        get_probability(pinned)


def test_an_update_that_forgets_erases_the_versions_from_a_file(tmp_path):
    path, secret = tmp_path / "models.duckdb", [{"plan": "top secret value", "y": "yes"}]
    model = fit_model(FIRST + secret, db=path, keep_versions=2).update(SECOND).rollback(1)
    assert sqlnb.load(path, version=2).rows == 11
    model.update(SECOND, forget=secret)
    assert b"top secret value" not in path.read_bytes()
    assert get_statuses(model.update(SECOND)) == ["discarded"] * 3 + ["retained", "current"]


@pytest.mark.parametrize("is_in_memory", [False, True])
@pytest.mark.slow
def test_a_model_without_stored_likelihoods_is_retained(db, monkeypatch, is_in_memory):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_stored_likelihoods", 0)
    model = fit_model(db=None if is_in_memory else db, keep_versions=1).update(SECOND)
    assert get_probability(model.rollback(1)) == 1 / 4


@pytest.mark.slow
def test_a_rollback_restores_corrections_and_segments(db, penguins):
    tuned = sqlnb.fit(penguins, "species", db=db, tune=True, keep_versions=2)
    expected = [pytest.approx(row) for row in tuned.predict(penguins, keep=[], probabilities=True)]
    segmented = sqlnb.fit(penguins, "species", db=db, by="island", replace=True)
    assert sqlnb.api.list_model_details(db)[0].classes == 3
    assert segmented.rollback(1).predict(penguins, keep=[], probabilities=True).fetchall() == expected
    assert segmented.rollback(2).settings["by"] == ["island"]


@pytest.mark.slow
def test_an_edited_version_is_not_restored(db):
    model = fit_model(db=db, keep_versions=1).update(SECOND)
    [(table,)] = db.sql("SELECT name FROM (SHOW TABLES) WHERE name LIKE 'model_statistics_%'").fetchall()
    db.execute(f"UPDATE {table} SET weight = 7")
    with pytest.raises(sqlnb.CorruptModelError, match="checksum"):
        model.rollback(1)
    assert model.rows == 10


def test_the_log_is_bounded(db, monkeypatch):
    monkeypatch.setattr(history, "MAX_LOGGED_WRITES", 2)
    assert [row[0] for row in fit_model(db=db).set_rules().set_rules().list_versions()] == [2, 3]


def test_the_version_column_keeps_the_row_order_and_follows_updates(layout):
    model, rows = fit_model(), [{"id": index, "plan": "ab"[index % 2]} for index in range(5)]
    for version in (1, 1, 1, 2):  # The repeated calls share a prepared statement.
        model = model.update(SECOND) if version == 2 else model
        result = model.predict(rows, keep="id", version_column="it's")
        assert result.columns == ["id", "it's", "prediction", "confidence"]
        assert [row[:2] for row in result.fetchall()] == [(index, version) for index in range(5)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: fit_model(keep_versions=-1), "keep_versions must"),
        (lambda model: model.rollback("1"), "version must"),
        (lambda model: model.rollback(9), "no stored version 9"),
        (lambda model: model.predict([{"plan": "a"}], version_column="Plan"), "already has the column 'plan'"),
        (lambda model: model.predict([{"plan": "a"}], version_column="prediction"), "'prediction'"),
        (lambda model: model.predict([{"plan": "a"}], version_column=True), "version_column must"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(sqlnb.Error, match=message):
        call(fit_model())


def test_the_list_of_models_reads_only_their_manifests(path, caplog):
    with duckdb.connect(path) as db:
        db.execute("CREATE TABLE broken_model AS FROM play_model; UPDATE broken_model SET spec = '{}'")
    with caplog.at_level(logging.DEBUG, "sqlnb"), pytest.warns(sqlnb.DataWarning, match="'broken' .* is corrupt"):
        broken, play = sqlnb.api.list_model_details(path)
    assert (broken.rows, play[:6]) == (None, ("play", "Play", 2, 4, 14, 1))
    assert set(re.findall(r"play_\w+", caplog.text)) == {"play_model"}


def test_forgetting_no_rows_keeps_the_retained_versions(db):
    db.execute("CREATE TABLE t AS SELECT i % 2 AS y, 'v' || i % 3 AS k FROM range(9) r(i)")
    db.execute("CREATE TABLE erased AS FROM t LIMIT 0")
    model = sqlnb.fit("t", "y", db=db, keep_versions=2).update("t", forget="erased")
    assert model.rollback(1).rows == 9
