"""Generated scripts and dbt projects that would fail late, or give wrong results, on the target engine."""

import pytest

import sqlnb
from sqlnb.sql.dialects import get_dialect
from tests.support.examples import COLOURS

KINDS = {"colour": "categorical"}


@pytest.mark.slow
def test_classes_that_match_no_label_stop_the_script(db):
    db.execute("CREATE TABLE train AS SELECT 'red' AS colour, range < 3 AS y FROM range(9)")
    options = {"kinds": KINDS, "classes": ["True", "False"]}
    with pytest.raises(Exception, match="does not match the labels"):
        db.execute(";".join(sqlnb.generate("train", "y", **options).train))
    script = sqlnb.generate("train", "y", types={"y": "BOOLEAN"}, **options)
    db.execute(";".join(script.train))
    assert db.sql(f"SELECT DISTINCT p_true FROM ({script.score})").fetchall() == [(pytest.approx(1 / 3),)]


def test_name_that_the_engine_would_truncate_is_rejected():
    with pytest.raises(sqlnb.OptionError, match="limit of 63 bytes"):
        sqlnb.generate("train", "y", kinds=KINDS, dialect="postgres", name="m" * 60)


def test_dbt_project_in_a_schema_loses_the_models_of_removed_features(tmp_path):
    (tmp_path / "churn_bins_9.sql").write_text("SELECT 'not generated'")
    sqlnb.generate_dbt(tmp_path, "train", "y", kinds=KINDS | {"size": "binned"}, name="ml.churn")
    assert (tmp_path / "churn_edges.sql").exists()
    paths = sqlnb.generate_dbt(tmp_path, "train", "y", kinds=KINDS, name="ml.churn")
    assert set(tmp_path.iterdir()) == {*paths, tmp_path / "churn_bins_9.sql"}
    assert "schema='ml'" in (tmp_path / "churn_priors.sql").read_text()


def test_dbt_model_for_sql_server_has_only_ascii_literals(tmp_path):
    model = sqlnb.fit([row | {"y": "猫" if row["y"] == "a" else "b"} for row in COLOURS], "y", features=["colour"])
    lines = model.dbt(tmp_path, "train", dialect="tsql", keep="id").read_text("utf-8").splitlines()
    sql = "\n".join(line for line in lines if not line.startswith("--"))
    assert sql.isascii() and "CAST(0x2b73 AS NVARCHAR(1))" in sql and "NCAST" not in sql


@pytest.mark.parametrize(("name", "parts"), [("db..t", ["db", "", "t"]), ("s.db.dbo.[a.b]", ["s", "db", "dbo", "a.b"])])
def test_sql_server_names(name, parts):
    assert get_dialect("tsql").parse_table_name(name) == parts


def test_redshift_export_of_many_values_has_a_remedy(monkeypatch):
    monkeypatch.setattr("sqlnb.sql.dialects.redshift.MAX_VALUES_ROWS", 20)
    model = sqlnb.fit(COLOURS, "y", features=["id"], kinds={"id": "categorical"})
    with pytest.raises(sqlnb.OptionError, match="stored=True"):
        model.sql("t", dialect="redshift")
    assert [len(batch) for batch in get_dialect("redshift").batch_rows([(1,)] * 3_001)] == [3_000, 1]
