"""What exported and generated SQL does about names, types and limits, which needs no warehouse."""

import socket
import sqlite3
import traceback
from datetime import datetime
from importlib.util import find_spec

import duckdb
import pytest
import sqlglot
from sqlglot import exp

import sqlnb
from tests.support.examples import CHINA
from tests.support.marks import (
    skip_or_fail,
)
from tests.support.sql_tokens import contains_tokens, split_tokens

PEOPLE = [
    {"Plan": plan, "two words": size, "y": y}
    for plan, size, y in [("a", 1.0, "no"), ("a", 2.0, "no"), ("b", 8.0, "yes"), ("b", 9.5, "yes")]
]
KINDS = {"Plan": "categorical", "two words": "gaussian"}


@pytest.fixture(scope="module")
def model():
    return sqlnb.fit(PEOPLE, "y", kinds=KINDS, name="Churn")


@pytest.mark.parametrize(
    ("dialect", "table", "expected"),
    [
        ("snowflake", "customers", '"CUSTOMERS"'),
        ("snowflake", 'shop.crm."Leads"', '"SHOP"."CRM"."Leads"'),
        ("snowflake", '"a.b"', '"a.b"'),
        ("snowflake", "new leads", '"new leads"'),
        ("postgres", "CRM.Leads", '"crm"."leads"'),
        ("postgres", '"say ""hi"""', '"say ""hi"""'),
        ("postgres", "t; DROP TABLE t", '"t; DROP TABLE t"'),
        ("redshift", "CRM.Leads", '"crm"."leads"'),
        ("athena", "CRM.Leads", '"crm"."leads"'),
        ("bigquery", "`my-project.crm.Leads`", "`my-project`.`crm`.`Leads`"),
        ("bigquery", "my-project.crm.Leads", "`my-project`.`crm`.`Leads`"),
        ("databricks", "main.crm.`new leads`", "`main`.`crm`.`new leads`"),
        ("mysql", "crm.Leads", "`crm`.`Leads`"),
        ("tsql", "dbo.[New Leads]", "[dbo].[New Leads]"),
    ],
)
def test_a_table_s_name_is_read_as_the_warehouse_would_read_it(model, dialect, table, expected):
    training_sql = ";\n".join(sqlnb.generate(table, "y", kinds=KINDS, dialect=dialect).train)
    assert contains_tokens(model.sql(table, dialect=dialect, keep=[]), f"FROM {expected}", dialect)
    assert contains_tokens(training_sql, f"FROM {expected}", dialect)


def test_plain_column_names_are_upper_case_on_snowflake(model):
    sql = model.sql("t", dialect="snowflake", keep="id", probabilities=True)
    assert {token.strip('"') for token in split_tokens(sql, "snowflake") if token.startswith('"')} == {
        *("T", "ID", "PLAN", "two words"),
        *("PREDICTION", "CONFIDENCE", "P_NO", "P_YES"),
    }
    assert '"Plan"' in split_tokens(model.sql("t", dialect="snowflake", columns={"Plan": "Plan"}), "snowflake")


def test_column_names_keep_their_spelling_on_postgres(model):
    assert '"Plan"' in split_tokens(model.sql("t", dialect="postgres"), "postgres")


@pytest.mark.parametrize(("dialect", "table"), [("snowflake", '"CHURN_PRIORS"'), ("redshift", '"churn_priors"')])
def test_the_script_makes_the_tables_that_stored_scoring_reads(model, dialect, table):
    assert any(contains_tokens(sql, f"INSERT INTO {table}", dialect) for sql in model.script(dialect=dialect))
    likelihoods = table.replace("PRIORS", "LIKELIHOODS").replace("priors", "likelihoods")
    assert likelihoods in split_tokens(model.sql("t", dialect=dialect, stored=True), dialect)


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "athena"])
def test_new_columns_get_plain_names_where_no_others_are_allowed(dialect):
    rows = [{"x": "p", "y": y} for y in ["a b", "a-b", "A_B"]]
    sql = sqlnb.fit(rows, "y", kinds={"x": "categorical"}).sql("t", dialect=dialect, probabilities=True, keep=[])
    aliases = sqlglot.parse_one(sql, dialect).find_all(exp.Alias)
    assert [alias.alias for alias in aliases if alias.alias.startswith("p_")] == ["p_A_B", "p_a_b_2", "p_a_b_3"]


def test_columns_and_types_describe_a_table_that_differs_from_training():
    rows = [{"zip": zip_, "size": size, "y": y} for zip_, size, y in [("01", 1.0, "a"), ("02", 5.0, "b")] * 2]
    model = sqlnb.fit(rows, "y", kinds={"zip": "categorical", "size": "gaussian"})
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE t AS SELECT 2 AS postcode, 'NA' AS size")
    sql = model.sql("t", dialect="sqlite", keep=[], columns={"zip": "postcode"}, types={"zip": "INT", "size": "TEXT"})
    assert db.execute(sql).fetchall() == [("b", pytest.approx(3 / 4))]  # (2 + 1) / (2 + 2), from zip alone
    db.close()


@pytest.mark.parametrize("option", ["columns", "types"])
def test_a_misspelt_feature_is_named(model, option):
    with pytest.raises(sqlnb.Error, match=r"Plann.*Plan"):
        model.sql("t", **{option: {"Plann": "TEXT"}})


def test_a_feature_that_an_output_would_hide_asks_for_a_prefix():
    model = sqlnb.fit([{"confidence": "p", "y": "a"}], "y", kinds={"confidence": "categorical"})
    with pytest.raises(sqlnb.Error, match="prefix"):
        model.sql("t", dialect="postgres")


@pytest.mark.parametrize(
    ("dialect", "limit", "values", "width"),
    [("athena", 262_144, 12_000, 1), ("athena", 262_144, 300, 1_000), ("snowflake", 1_000_000, 300, 4_000)],
)
@pytest.mark.slow
def test_sql_over_the_size_limit_points_to_stored_tables_which_fit(dialect, limit, values, width):
    rows = sqlnb.query(f"SELECT lpad('', {width}, 'x') || n AS x, n % 2 AS y FROM range({values}) AS t (n)")
    model = sqlnb.fit(rows, "y", kinds={"x": "categorical"})
    with pytest.raises(sqlnb.Error, match=rf"{dialect}'s limit of {limit:,} bytes.*script\(\).*stored=True"):
        model.sql("t", dialect=dialect)
    assert len(model.sql("t", dialect=dialect, stored=True)) < 20_000
    if width > 1:
        assert max(len(sql.encode()) for sql in model.script(dialect=dialect)) < limit


@pytest.mark.parametrize("dialect", ["sqlite", "tsql"])
def test_text_is_refused_without_regular_expressions(dialect):
    kinds, message = {"text": "multinomial"}, f"{dialect} cannot split text into tokens. Count the tokens"
    model = sqlnb.fit(CHINA, "class", kinds=kinds)
    for operation in (
        lambda: model.sql("t", dialect=dialect),
        lambda: model.script(dialect=dialect),
        lambda: sqlnb.generate("t", "class", kinds=kinds, dialect=dialect),
    ):
        with pytest.raises(sqlnb.Error, match=message):
            operation()


@pytest.mark.parametrize("dialect", ["sqlite", "mysql", "redshift", "tsql"])
def test_lists_are_refused_without_a_list_type(dialect):
    with pytest.raises(sqlnb.Error, match=f"{dialect} cannot read list columns"):
        sqlnb.generate("t", "y", kinds={"tags": "multinomial"}, types={"tags": "TEXT[]"}, dialect=dialect)


@pytest.mark.parametrize("dialect", ["snowflake", "redshift"])
def test_unicode_words_are_refused_where_ascii_ones_work(dialect):
    with pytest.raises(sqlnb.Error, match=r"Multinomial\(ascii=True\)"):
        sqlnb.fit(CHINA, "class", kinds={"text": "multinomial"}).sql("t", dialect=dialect)
    model = sqlnb.fit(CHINA, "class", kinds={"text": sqlnb.Multinomial(ascii=True)})
    assert "a-z0-9_]" in model.sql("t", dialect=dialect)
    assert "a-z0-9_]" in sqlnb.generate("t", "class", kinds={"text": "multinomial"}, dialect=dialect).score


def test_regex_shorthand_with_other_semantics_is_refused():
    with pytest.raises(sqlnb.Error, match=r"\\w in a token pattern means something else on postgres"):
        sqlnb.generate("t", "y", kinds={"x": sqlnb.Multinomial(pattern=r"\w+")}, dialect="postgres")


def test_times_as_categories_are_refused():
    model = sqlnb.fit([{"at": datetime(2020, 1, 1, 9), "y": "a"}], "y", kinds={"at": "categorical"})
    with pytest.raises(sqlnb.Error, match=r"'at' holds times.*as text"):
        model.sql("t", dialect="bigquery")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {}}, "kinds must list every feature"),
        ({"kinds": {"y": "categorical"}}, "the target or the weight"),
        ({"weight": "Plan"}, "or the weight"),
        ({"kinds": {"x": "gausian"}}, "gausian.*gaussian"),
        ({"dialect": "snowflak"}, "snowflak.*snowflake"),
        ({"types": {"plann": "TEXT"}}, "plann"),
        ({"tune": True}, 'tunes with tune="sql"'),
        ({"threshold": ("yes", 0.2)}, "classes="),
        ({"costs": {"yes": 3}}, "classes="),
        ({"alpha": -1}, "alpha"),
    ],
)
def test_generate_reports_invalid_arguments(options, message):
    with pytest.raises(sqlnb.Error, match=message):
        sqlnb.generate("t", "y", **{"kinds": KINDS} | options)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:s3cret@127.0.0.1:{port}/shop",
        "postgresql+psycopg://ann:s3cret%40x@127.0.0.1:{port}/shop",
        "postgresql://ann:s3cret%zz@127.0.0.1:{port}/shop",
        "postgresql://ann@127.0.0.1:{port}/shop?password=s3cret",
        "postgresql://ann@127.0.0.1:{port}/shop?password=s3cret%zz",
        "postgresql://ann:s3cret@127.0.0.1:{port}/shop?no_such_option=1",
        "mysql://ann:s3cret@127.0.0.1:{port}/shop",
    ],
)
@pytest.mark.external
def test_password_is_redacted(url, caplog):
    if not find_spec("psycopg"):
        skip_or_fail("needs the package psycopg")
    caplog.set_level("DEBUG", "sqlnb")
    with socket.socket() as bound_socket, pytest.raises(sqlnb.Error, match=r"PostgreSQL|postgresql://") as failure:
        bound_socket.bind(("127.0.0.1", 0))  # so the port is ours, and nothing listens on it
        sqlnb.load(url.format(port=bound_socket.getsockname()[1]))
    assert "s3cret" not in "".join(traceback.format_exception(failure.value)) + caplog.text


@pytest.mark.slow
def test_a_column_named_like_a_stage_column_is_refused_rather_than_renamed(db):
    db.sql("CREATE TABLE t AS SELECT 'k' || i % 4 AS k, 'c' || i % 3 AS y, 7 AS nb_total FROM range(24) AS r (i)")
    model = sqlnb.fit("t", target="y", features=["k"], db=db)
    for query in ("FROM model_predict('t')", model.sql("t")):
        with pytest.raises(duckdb.Error, match="already has the column nb_total"):
            db.sql(query).fetchall()
    assert db.sql(model.sql("t", keep="nb_total")).columns == ["nb_total", "prediction", "confidence"]


def test_a_numbered_probability_column_never_takes_the_name_of_another_class():
    model = sqlnb.fit(
        [{"x": "k", "y": y} for y in ["A", "a", "a_2", "a_2"]], "y", kinds={"x": "categorical"}, exact="y"
    )
    result = model.predict([{"x": "k"}], keep=[], probabilities=True)
    probabilities = dict(zip(result.columns[2:], result.fetchall()[0][2:], strict=True))
    assert probabilities == pytest.approx({"p_A": 0.25, "p_a_3": 0.25, "p_a_2": 0.5})
