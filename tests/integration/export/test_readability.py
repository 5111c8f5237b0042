"""Exported SQL can be reviewed: a header, meaningful aliases, few stages and short lines."""

from importlib.metadata import version

import duckdb
import pytest
import sqlglot
from sqlglot import exp

import sqlnb
from sqlnb.sql.dialects import DIALECTS, get_dialect
from sqlnb.sql.layout import compact_layout
from sqlnb.sql.transpiler import transpile

CUSTOMERS = """SELECT ['basic', 'pro', 'team'][i % 3 + 1] AS plan, ['eu', 'us'][i % 2 + 1] AS region,
    20.5 + i % 37 AS tenure, 1.5 * (i % 91) AS spend, CASE WHEN i % 7 < 2 THEN 'yes' ELSE 'no' END AS churned
    FROM range(500) AS r (i)"""


@pytest.fixture(scope="module")
def model():
    with duckdb.connect() as db:
        yield sqlnb.fit(db.sql(CUSTOMERS), target="churned", db=db, name="churn")


def test_the_header_describes_the_model(model):
    assert model.sql("leads").splitlines()[:2] == [
        f"-- Model: churn. Naive Bayes, exported by sqlnb {version('sqlnb')}.",
        "-- Target: churned. Classes: no, yes. Training rows: 500.",
    ]


def test_names_cannot_end_the_header_comment(db):
    label, target = "x\nSELECT 1; --\r'*/", "y\nSELECT 2;"
    hostile = sqlnb.fit([{"a": "p", target: label}, {"a": "q", target: "z"}], target=target, exact=[target])
    db.sql("CREATE TABLE leads AS SELECT 'p' AS a")
    assert db.sql(hostile.sql("leads", keep=[])).fetchall() == [(label, pytest.approx(2 / 3))]


@pytest.mark.parametrize("keep", [None, "id"])
@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "snowflake", "bigquery", "spark"])
def test_four_features_take_six_named_stages(model, dialect, keep):
    sql = model.sql("leads", dialect=dialect, keep=keep)
    tree = sqlglot.parse_one(sql, dialect)
    lookups = ["nb_indexes", "nb_likelihoods"] if dialect == "duckdb" else ["nb_lookup_plan", "nb_lookup_region"]
    assert [cte.alias for cte in tree.find_all(exp.CTE)] == [
        "nb_source",
        "nb_input",
        *lookups,
        "nb_scores",
        "nb_posterior",
    ]
    assert {"nb_value_tenure", "nb_score_yes"} <= {alias.alias for alias in tree.find_all(exp.Alias)}
    assert len(sql.splitlines()) <= 70


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_line_is_over_200_characters(model, dialect):
    sql = model.sql("leads", dialect=dialect, probabilities=True, reasons=2, top=2)
    assert max(map(len, sql.splitlines())) <= 200


@pytest.mark.parametrize("dialect", DIALECTS)
def test_layout_changes_no_token(dialect):
    texts = " || ".join(f"'it''s, \\ + ( {index} AND'" for index in range(30))
    statement = f"""SELECT {texts} AS "a, + b", {" + ".join(["COALESCE(2 * (x - 1), 0)"] * 30)} AS c FROM t"""
    flat, formatted = (transpile(statement, get_dialect(dialect), pretty=pretty) for pretty in (False, True))
    assert sqlglot.parse_one(formatted, dialect) == sqlglot.parse_one(flat, dialect)
    assert max(map(len, formatted.splitlines())) <= 200


def test_a_short_block_is_folded():
    assert compact_layout("SELECT\n  f(\n    a,\n    b\n  ) AS c\nFROM t", "duckdb") == "SELECT f(a, b) AS c\nFROM t"
