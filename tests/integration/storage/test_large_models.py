"""A model with many likelihoods keeps them as a view, and behaves as any other."""

import duckdb
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

import sqlnb
from tests.support.examples import (
    MIXED_KINDS,
    P_NO,
    SUNNY,
    TEXT_KINDS,
    WEATHER,
    create_weather_database,
    generate_mixed_rows,
    query_file,
)

SCORED = [("no", pytest.approx(P_NO))]


@pytest.fixture(autouse=True)
def force_view_storage(monkeypatch):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_stored_likelihoods", 0)


@pytest.fixture
def path(tmp_path):
    return create_weather_database(tmp_path / "shop.duckdb")


def test_analysts_can_query_the_view_under_any_name(path, db):
    assert query_file(path, "SELECT view_name FROM duckdb_views() WHERE NOT internal") == [("play_likelihoods",)]
    moved = path.rename(path.with_name("moved.duckdb"))
    db.execute(f"ATTACH '{moved}' AS other (READ_ONLY); CREATE TABLE play_statistics AS SELECT 1")
    select = "SELECT probability FROM other.play_likelihoods WHERE value = 'sunny' AND class = 'no'"
    assert db.sql(select).fetchall() == [(0.5,)]
    assert db.sql("SELECT prediction, confidence FROM other.play_predict('other.sunny')").fetchall() == SCORED


def test_loading_never_runs_the_view(path):
    query_file(path, "CREATE OR REPLACE VIEW play_likelihoods AS SELECT error('ran') AS nb_denominators")
    assert sqlnb.load(path, "play").predict(SUNNY, keep=[]).fetchall() == SCORED


@pytest.mark.parametrize("edit", ["DROP TABLE play_statistics", "DELETE FROM play_statistics WHERE value = 'hot'"])
@pytest.mark.slow
def test_corrupt_model_is_reported_and_can_be_replaced(path, edit, monkeypatch):
    query_file(path, edit)
    with pytest.raises(sqlnb.Error, match="is corrupt"):
        sqlnb.load(path, "play")
    monkeypatch.undo()
    assert sqlnb.fit("weather", "Play", db=path, name="play", replace=True).predict(SUNNY, keep=[]).fetchall() == SCORED
    assert query_file(path, "FROM duckdb_views() WHERE NOT internal") == []


@pytest.mark.slow
def test_dropping_takes_the_view_but_not_a_users(path):
    sqlnb.drop(path, "play")
    assert query_file(path, "SHOW TABLES") == [("sunny",), ("weather",)]
    query_file(path, "CREATE VIEW play_likelihoods AS SELECT 42")
    sqlnb.fit([{"x": 1.5, "y": "a"}, {"x": 2.5, "y": "b"}], "y", db=path, name="play")
    sqlnb.drop(path, "play")
    assert query_file(path, "FROM play_likelihoods") == [(42,)]


@pytest.mark.slow
def test_view_backed_model_matches_a_table_backed_model(monkeypatch):
    kinds, new = MIXED_KINDS | TEXT_KINDS, generate_mixed_rows(20, seed=1)

    def format_outputs():
        model = sqlnb.fit(generate_mixed_rows(80), "y", features=list(kinds), kinds=kinds).update(new)
        with duckdb.connect() as db:
            db.from_df(pd.DataFrame(new)).create("new")
            exported = db.sql(model.sql("new", keep="id", reasons=2)).order("id").df()
        results = model.likelihoods(), model.explain(new), model.predict(new, keep="id", reasons=2)
        return [exported, pd.DataFrame(model.inspect().telling), *(result.df() for result in results)]

    large = format_outputs()
    monkeypatch.undo()
    for actual, expected in zip(large, format_outputs(), strict=True):
        pd.testing.assert_frame_equal(actual, expected)


def test_results_on_a_callers_connection_need_no_temp_table(db):
    model = sqlnb.fit(WEATHER, "Play", db=db)
    result = model.predict(SUNNY, keep=[])
    assert result.fetchall() == db.cursor().sql(result.sql).fetchall() == SCORED
    assert db.sql("FROM duckdb_tables() WHERE temporary").fetchall() == []


def test_a_script_stops_at_the_view_before_it_changes_anything(db):
    model = sqlnb.fit(WEATHER, "Play", db=db)
    with pytest.raises(duckdb.Error, match=r"model_likelihoods is a view.*sqlnb drop"):
        db.execute(";".join(model.script()))
    assert sqlnb.load(db).predict(SUNNY, keep=[]).fetchall() == SCORED


@pytest.mark.slow
def test_more_features_than_can_be_joined(db, monkeypatch):
    """With 70 copies of one feature, the odds of 2 to 1 for each are raised to that power."""
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_array_size", 0)
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_literal_parameters", 0)
    db.execute(f"CREATE TABLE t AS SELECT y, {', '.join(f'y AS k{n}' for n in range(70))} FROM unnest(['a', 'b']) u(y)")
    model = sqlnb.fit("t", "y", db=db)
    select = model.sql("t", keep=[], probabilities=True)
    joins = sqlglot.parse_one(select, "duckdb").find_all(exp.Join)
    assert sum(join.this.name.startswith("nb_lookup_") for join in joins) == 64
    assert db.sql(select).select("p_b").order("1").fetchall() == [(pytest.approx(2.0**-70, rel=1e-9, abs=0),), (1,)]
