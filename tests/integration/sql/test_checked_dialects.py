"""The dialects that have no engine here: their SQL is parsed, and checked against the vendors' manuals."""

import re
import sys
import tomllib
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

import sqlnb
from sqlnb.engines import Engine
from sqlnb.engines.dbapi import DbapiEngine
from sqlnb.sql import transpiler
from sqlnb.sql.dialects import DIALECTS, DUCKDB
from sqlnb.sql.dialects.base import PORTABLE
from tests.support.examples import MIXED_KINDS, generate_mixed_rows
from tests.support.marks import skip_or_fail
from tests.support.sql_tokens import contains_tokens, split_tokens

CHECKED = ["snowflake", "databricks", "redshift", "athena", "tsql"]
MANUALS = tomllib.loads(Path(__file__).with_name("checked_functions.toml").read_text())
# The keywords that may precede a parenthesis without being a function.
CLAUSE_KEYWORDS = {
    *("ALL", "AND", "AS", "BETWEEN", "BY", "CASE", "DISTINCT", "ELSE", "EXCEPT", "EXCLUDE", "EXISTS", "FROM", "HAVING"),
    *("IN", "INSERT", "JOIN", "NOT", "ON", "OR", "OVER", "SELECT", "THEN", "VALUES", "WHEN", "WHERE"),
}
every_dialect = pytest.mark.parametrize("dialect", CHECKED)

ROWS = [
    row | {"yes": n % 3 == 0, "half": n % 4 / 2, "zip": f"0{n % 3}", "tags": (row["note"] or "").split()}
    for n, row in enumerate(generate_mixed_rows(60))
]
BASIC_KINDS = {"colour": "categorical", "size": "gaussian"}
OUTPUT_OPTIONS = {"reasons": 1, "top": 2, "costs": {"a": 3}, "min_confidence": 0.5}


def get_supported_kinds(dialect):
    kinds = MIXED_KINDS | dict.fromkeys(["yes", "half", "zip"], "categorical")
    if dialect != "tsql":
        kinds["body"] = sqlnb.Bernoulli(ascii=True, ngrams=2, stop_words=["w1"], max_vocabulary=3)
        kinds["title"] = sqlnb.Complement(ascii=True, normalize=True, max_vocabulary=3)
    if dialect not in ("tsql", "redshift"):
        kinds["note"] = sqlnb.Multinomial(characters=True, max_vocabulary=3)
        kinds["tags"] = sqlnb.Multinomial(max_vocabulary=3)
    return kinds


def fit_model(kinds, **options):
    return sqlnb.fit(ROWS, "y", features=list(kinds), kinds=kinds, **options)


def collect_exported_statements(dialect):
    kinds, dialect_options = get_supported_kinds(dialect), {"dialect": dialect}
    types = {"yes": "BOOLEAN", "half": "DOUBLE"} | dict.fromkeys(["zip", "clicks", "views", "flag"], "INT")
    types |= {"tags": "TEXT[]"} if "tags" in kinds else {}
    model = fit_model(kinds, weight="w")
    generated = sqlnb.generate(
        "s.t", "y", kinds=kinds, types=types, classes="abc", weight="w", **dialect_options, **OUTPUT_OPTIONS
    )
    wide = model.sql("s.t", types=types, probabilities=True, **dialect_options, **OUTPUT_OPTIONS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sqlnb.spec.limits.LIMITS.max_wide_expressions", 0)
        long = model.sql("s.t", probabilities=True, **dialect_options, **OUTPUT_OPTIONS)
    stored = model.sql("s.t", keep="id", stored=True, **dialect_options)
    date_kinds = {"placed": sqlnb.DateParts("weekday"), "sent": sqlnb.DateParts("month")}
    dates = sqlnb.generate(
        "s.t", "y", kinds=date_kinds, types={"sent": "TEXT"}, by="shop", pooling=5, **dialect_options
    )
    return [
        wide,
        long,
        stored,
        model.drift_sql("s.t", types=types, **dialect_options),
        dates.score,
        *model.script(**dialect_options),
        *generated.train,
        generated.score,
        generated.evaluate,
    ]


def collect_live_statements(dialect):
    """The statements of live use. DuckDB substitutes for the warehouse, and runs the same rendered templates."""
    functions = PORTABLE | DUCKDB.functions | {"item": "e.token", "item_index": "e.item_index"}
    functions["items"] = "CROSS JOIN UNNEST({0}) WITH ORDINALITY AS e (token, item_index)"
    substitute_dialect, sent = replace(DUCKDB, functions=functions), []

    def record_and_transpile(self, statement):
        sent.append(transpiler.transpile(statement, self.dialect))
        if "SHOW TABLES" in statement:  # Databricks gives three columns.
            return "SELECT schema_name, table_name, temporary FROM duckdb_tables()"
        if statement.startswith("CREATE TABLE") and " AS " not in statement:
            statement = re.sub(r" COLLATE [^,)]+", "", statement)
        return transpiler.transpile(statement, substitute_dialect, pretty=True)  # which expands the placeholders

    kinds = BASIC_KINDS | {"skewed": "binned", "visits": "poisson"}
    with duckdb.connect() as db, pytest.MonkeyPatch.context() as patch:
        db.from_df(pd.DataFrame(ROWS)).create("t")
        db.execute("CREATE MACRO SCHEMA_NAME() AS 'main'")
        patch.setattr(Engine, "transpile", record_and_transpile)
        # Each DuckDB cursor has its own transaction, so none is begun or detected.
        patch.setattr(DbapiEngine, "_detect_transaction", lambda _: False)
        patch.setattr(DbapiEngine, "_commit_or_roll_back", lambda *_: nullcontext())
        patch.setattr(
            "sqlnb.storage.output_table.reads_table", lambda *_: False
        )  # DuckDB cannot give another engine's plan.
        dialect_options = {"db": SimpleNamespace(cursor=db.cursor, commit=lambda: None), "dialect": dialect}
        model = sqlnb.fit("t", "y", features=list(kinds), kinds=kinds, **dialect_options)
        model.update("t", forget="t")
        for if_exists in ("error", "replace", "append"):
            model.predict("t", keep="id", into="scored", if_exists=if_exists)
        model.predict("t", keep="id", into="scored", if_exists="merge", key="id")
        for result in (model.explain("t"), model.priors(), model.likelihoods(), model.gaussians()):
            result.fetchall()
        str(model.predict("t", keep="id")), str(model.explain("t")), str(model.priors())
        model.inspect()
        sqlnb.load(dialect_options["db"], dialect=dialect).evaluate("t")
        sqlnb.cross_validate("t", "y", folds=2, features=["size"], **dialect_options)
    return sent


@cache
def get_statements(dialect):
    """One statement of each form: temporary tables differ only in their random names."""
    return list(
        {
            re.sub(r"(?i)_[0-9a-f]{12}\b", "", sql): sql
            for sql in collect_exported_statements(dialect) + collect_live_statements(dialect)
        }.values()
    )


@cache
def parse_statements(dialect):
    return [sqlglot.parse_one(sql, read=dialect) for sql in get_statements(dialect)]


def find_nodes(dialect, *types):
    return [node for tree in parse_statements(dialect) for node in tree.find_all(*types)]


@cache
def get_tokens(dialect, *, mask_strings=True):
    return split_tokens(";\n".join(get_statements(dialect)), dialect, mask_strings=mask_strings)


def get_masked_sql(dialect):
    """All the statements' tokens, separated by one space, with every string empty."""
    return " ".join(get_tokens(dialect))


def get_called_functions(dialect):
    tokens = get_tokens(dialect)
    return {
        name
        for previous, name, following in zip(tokens, tokens[1:], tokens[2:], strict=False)
        # After AS comes an alias with its columns or a type with its length.
        if following == "(" and name.isidentifier() and name not in CLAUSE_KEYWORDS and previous != "AS"
    }


def get_calls(sql, dialect, function_type):
    return list(sqlglot.parse_one(sql, dialect).find_all(function_type))


def export_category_query(dialect, value):
    """The exported SQL of a model that knows one category."""
    return sqlnb.fit([{"x": value, "y": "a"}], "y", kinds={"x": "categorical"}).sql("t", dialect=dialect, keep=[])


def transpile_statement(statement, dialect):
    return transpiler.transpile(statement, DIALECTS[dialect])


@pytest.fixture
def sqlfluff():
    try:
        import sqlfluff.core
    except ImportError:
        skip_or_fail("needs sqlfluff")
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)  # sqlfluff takes about 30 frames for each parenthesis.
    yield sqlfluff.core
    sys.setrecursionlimit(limit)


def find_syntax_errors(sqlfluff, sql, dialect):
    settings = {"dialect": dialect, "templater": "raw", "max_parse_depth": 0, "max_parse_nodes": 0}
    if dialect == "redshift":  # sqlfluff does not know Redshift's backslash escapes.
        sql = sql.replace("\\'", "''")
    parsed = sqlfluff.Linter(config=sqlfluff.FluffConfig(overrides=settings)).parse_string(sql + "\n")
    return [error.desc() for error in parsed.violations]


def sample_statements(dialect):
    """sqlfluff is slow, so it gets the shortest statement with each keyword, and a wide layout."""
    seen = set()
    for sql in sorted(get_statements(dialect), key=lambda sql: len(sql.split())):
        words = {token for token in split_tokens(sql, dialect) if re.fullmatch(r"(?!NB_)[A-Z][A-Z_]+", token)}
        if words - seen:
            yield sql
        seen |= words
    yield fit_model(BASIC_KINDS).sql("t", dialect=dialect, costs={"a": 3})


@every_dialect
def test_sqlfluff_parses_it(sqlfluff, dialect):
    assert find_syntax_errors(sqlfluff, "SELECT a FROM (t", dialect)
    for sql in sample_statements(dialect):
        assert not find_syntax_errors(sqlfluff, sql, dialect), sql


@every_dialect
def test_no_bare_name_is_a_reserved_word(sqlfluff, dialect):
    reserved = sqlfluff.dialect_selector(dialect).sets("reserved_keywords")
    assert "JOIN" in reserved
    assert not {name.name.upper() for name in find_nodes(dialect, exp.Identifier) if not name.quoted} & reserved


@every_dialect
@pytest.mark.slow
def test_every_function_is_a_listed_one(dialect):
    called = get_called_functions(dialect) - {"NVARCHAR", "VARCHAR"}
    assert len(called) > 20
    assert called <= set(" ".join(MANUALS[dialect].values()).split())


@every_dialect
@pytest.mark.slow
def test_tables_are_emptied_or_recreated(dialect):
    assert "CREATE OR REPLACE" not in get_masked_sql(dialect)
    train = sqlnb.generate("t", "y", kinds=BASIC_KINDS, dialect=dialect).train
    clearing = "DROP TABLE IF EXISTS" if dialect == "athena" else "DELETE FROM"
    assert sum(contains_tokens(sql, clearing, dialect) for sql in train) == 6


@pytest.mark.parametrize("dialect", ["snowflake", "redshift"])
@pytest.mark.slow
def test_no_fraction_is_a_fixed_point_number(dialect):
    assert all(number.is_int for number in find_nodes(dialect, exp.Literal) if number.is_number)


@pytest.mark.parametrize("dialect", ["snowflake", "redshift", "athena", "tsql"])
def test_counts_are_divided_as_floats(dialect):
    [division] = get_calls(transpile_statement("SELECT a / b", dialect), dialect, exp.Div)
    assert isinstance(division.this, exp.Cast) and division.this.to.is_type("double", "float")


@pytest.mark.parametrize("dialect", ["redshift", "tsql"])
@pytest.mark.slow
def test_only_floats_are_averaged(dialect):
    averaged = {column.name for mean in find_nodes(dialect, exp.Avg) for column in mean.find_all(exp.Column)}
    assert averaged and all(re.fullmatch(r"nb_\w+_\d+|amount", name) for name in averaged)


@every_dialect
def test_the_log_of_a_probability_that_may_be_zero_is_guarded(dialect):
    model = sqlnb.generate("t", "y", kinds={"x": "categorical"}, alpha=0, dialect=dialect)
    logs = [log for sql in model.train for log in sqlglot.parse_one(sql, dialect).find_all(exp.Ln, exp.Log)]
    logs = [log for log in logs if isinstance(log.this, exp.Column)]  # The others are of ratios of counts above 0.
    assert logs and all(log.parent.this.sql() == f"{log.this.sql()} > 0" for log in logs)


@pytest.mark.parametrize("dialect", ["snowflake", "redshift", "databricks", "tsql"])
def test_a_column_s_collation_does_not_merge_categories(dialect):
    binary = {
        "snowflake": "COLLATE(CAST(t.\"X\" AS VARCHAR), '')",
        "redshift": "'case_sensitive')",
        "databricks": "(CAST(t.`x` AS STRING) COLLATE UTF8_BINARY)",
        "tsql": "(CAST(t.[x] AS NVARCHAR(MAX)) + NCHAR(31)) COLLATE Latin1_General_100_BIN2",
    }
    assert contains_tokens(export_category_query(dialect, "a"), binary[dialect], dialect)


def run_on_duckdb(sql):
    """Redshift's and SQL Server's text functions, respelled word for word."""
    sql = re.sub(r" COLLATE \w+|\bCOLLATE|, 'case_sensitive'|\bN(?=')|\(MAX\)", "", sql)
    sql = sql.replace("NCHAR", "CHR").replace(" + ", " || ")
    return duckdb.execute(f"SELECT {sql}").fetchall()[0][0]


@pytest.mark.parametrize("dialect", ["redshift", "tsql"])
def test_trailing_spaces_are_significant(dialect):
    exact = DIALECTS[dialect].functions["exact"].format
    for text, key in {"a": "a", "a ": "a ␠", "a  ": "a  ␠", " a b": " a b", "": ""}.items():
        assert run_on_duckdb(exact(f"'{text}'")) == run_on_duckdb(exact(exact(f"'{text}'"))) == key


@pytest.mark.parametrize("dialect", ["snowflake", "redshift", "databricks"])
def test_only_documented_escapes_are_written(dialect):
    assert re.search(r"'(\\x07\\x0b|\\007\\013)\\\\'", export_category_query(dialect, "\a\v\\"))


@pytest.mark.parametrize("dialect", ["snowflake", "databricks", "tsql"])
@pytest.mark.slow
def test_ranking_windows_are_ordered(dialect):
    ranking = exp.RowNumber, exp.DenseRank, exp.Lead, exp.Lag, exp.FirstValue
    assert all(function.parent.args.get("order") for function in find_nodes(dialect, *ranking))


@pytest.mark.slow
def test_snowflake_gets_no_unicode_classes_and_no_negated_casts():
    assert "\\p" not in "".join(get_statements("snowflake"))
    negated = [negation.this for negation in find_nodes("snowflake", exp.Neg)]
    assert not [cast for cast in negated if isinstance(cast, exp.Cast) and cast.this.is_string]


@pytest.mark.parametrize("pattern", ["(?:ab)+", "a.*?b"])
def test_snowflake_refuses_patterns_that_are_not_posix(pattern):
    with pytest.raises(sqlnb.Error, match="POSIX"):
        sqlnb.generate("t", "y", kinds={"x": sqlnb.Multinomial(pattern=pattern)}, dialect="snowflake")
    sqlnb.generate("t", "y", kinds={"x": sqlnb.Multinomial(pattern=r"[(?]\+?(ab)+")}, dialect="snowflake")


def test_databricks_cannot_substitute_into_text():
    assert "'\\u0024{x}'" in export_category_query("databricks", "${x}")


def test_athena_quotes_ddl_as_hive_and_queries_as_trino():
    train = sqlnb.generate("t", "y", kinds=BASIC_KINDS, name="s.m", dialect="athena").train
    drop, create, *_ = (sql for sql in train if "m_statistics" in sql and split_tokens(sql, "athena")[0] != "SELECT")
    assert split_tokens(drop, "hive") == split_tokens("DROP TABLE IF EXISTS `s`.`m_statistics`", "hive")
    assert contains_tokens(create, 'CREATE TABLE "s"."m_statistics" AS', "trino")


@pytest.mark.slow
def test_redshift_splits_words_with_a_literal_pattern_and_no_back_reference():
    calls = {
        (call.expression.sql(), call.args["replacement"].sql()) for call in find_nodes("redshift", exp.RegexpReplace)
    }
    assert calls == {("'[^a-z0-9_]+'", "','")}


@pytest.mark.parametrize(
    "kind", [sqlnb.Multinomial(), sqlnb.Multinomial(characters=True), sqlnb.Multinomial(pattern="[a-z]+")]
)
def test_redshift_refuses_other_tokens(kind):
    with pytest.raises(sqlnb.Error, match=r"redshift can split text only .* Multinomial\(ascii=True\)"):
        fit_model({"body": kind}).sql("t", dialect="redshift")


@pytest.mark.slow
def test_redshift_has_no_values_table_and_no_with_inside_with():
    assert "VALUES" not in get_tokens("redshift")
    assert not [inner for inner in find_nodes("redshift", exp.With) if inner.find_ancestor(exp.CTE)]
    sql = transpile_statement("FROM (VALUES ('a')) AS v (c1)", "redshift")
    assert contains_tokens(sql, "SELECT CAST('a' AS VARCHAR(MAX)) AS c1", "redshift")


@pytest.mark.slow
def test_redshift_does_not_cast_a_boolean_to_text():
    assert '"yes"' in get_tokens("redshift")
    assert not [
        cast
        for cast in find_nodes("redshift", exp.Cast)
        if cast.this.name == "yes" and isinstance(cast.this, exp.Column)
    ]


@pytest.mark.parametrize("dialect", ["redshift", "tsql"])
@pytest.mark.slow
def test_trailing_space_sentinel_is_not_part_of_a_label(dialect):
    script = sqlnb.generate("t", "y", kinds=BASIC_KINDS, dialect=dialect)
    arguments, alias = ("N' ␠', N' '", "[prediction]") if dialect == "tsql" else ("' ␠', ' '", '"prediction"')
    assert contains_tokens(";\n".join(script.train), f"TRIM(REPLACE(s.class, {arguments}))", dialect)
    assert contains_tokens(script.score, f"{arguments}) AS {alias}", dialect)


@pytest.mark.slow
def test_redshift_running_sums_have_a_frame():
    sums = [window for window in find_nodes("redshift", exp.Window) if isinstance(window.this, exp.Sum)]
    assert all(window.args.get("spec") for window in sums if window.args.get("order"))


def test_redshift_excludes_after_the_select_list():
    sql = transpile_statement("SELECT r.* EXCLUDE (a), 1 AS b FROM r", "redshift")
    assert split_tokens(sql, "redshift") == split_tokens("SELECT r.*, 1 AS b EXCLUDE (a) FROM r", "redshift")


@pytest.mark.slow
def test_redshift_text_is_never_truncated():
    assert not re.search(r"AS (TEXT|VARCHAR(?! \( MAX \)))", get_masked_sql("redshift"))
    with pytest.raises(sqlnb.Error, match="65,535 bytes"):
        export_category_query("redshift", "é" * 40_000)


@pytest.mark.slow
def test_tsql_text_is_unicode():
    assert {token[0] for token in get_tokens("tsql", mask_strings=False) if token.endswith("'")} == {"N"}
    assert not re.search(r"\bVARCHAR", get_masked_sql("tsql"))


def test_tsql_constants_share_the_collation_of_the_categories():
    expected = "(CAST(v.c1 AS NVARCHAR(MAX)) + NCHAR(31)) COLLATE Latin1_General_100_BIN2"
    assert contains_tokens(export_category_query("tsql", "a"), expected, "tsql")


def test_tsql_keeps_a_backslash_at_the_end_of_a_line():
    assert contains_tokens(export_category_query("tsql", "a\\\nb"), "N'a\\' + N'\nb'", "tsql")


@pytest.mark.slow
def test_tsql_has_no_booleans_and_no_limit():
    assert not {"TRUE", "FALSE", "BOOLEAN", "LIMIT", "NULLS", "||"} & set(get_tokens("tsql"))
    tests = [branch.this.unnest() for branch in find_nodes("tsql", exp.If) if not branch.parent.this]
    assert all(isinstance(test, exp.Predicate | exp.Connector | exp.Not) for test in tests)


@pytest.mark.slow
def test_tsql_keeps_every_digit_of_a_fraction():
    assert contains_tokens(get_masked_sql("tsql"), "CONVERT(NVARCHAR(4000), t.[half] + 0.0, 3)", "tsql")


def get_depth(node, *types):
    return 0 if node is None else isinstance(node, types) + get_depth(node.parent, *types)


@pytest.mark.slow
def test_tsql_nests_within_its_limits():
    cases = exp.Case, exp.Coalesce, exp.Nullif  # The last two are shorthand for the first.
    assert max(get_depth(node, *cases) for node in find_nodes("tsql", *cases)) <= 10
    assert max(get_depth(node, exp.Select) for node in find_nodes("tsql", exp.Select)) <= 32


@pytest.mark.slow
def test_tsql_greatest_has_at_most_254_arguments():
    rows = [{"x": n % 7, "y": n // 3} for n in range(600)]
    sql = sqlnb.fit(rows, "y", kinds={"x": "poisson"}).sql("t", dialect="tsql", keep=[])
    assert 0 < max(1 + len(call.expressions) for call in get_calls(sql, "tsql", exp.Greatest)) <= 254


@pytest.mark.slow
def test_tsql_has_with_and_order_by_only_at_the_top():
    assert all(clause.parent.parent is None for clause in find_nodes("tsql", exp.With))
    ordered = [select for select in find_nodes("tsql", exp.Select) if select.args.get("order") and select.parent]
    assert all(select.args.get("limit") for select in ordered)
