"""The examples of the README and the docs run, and the reference leaves nothing out."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import duckdb
import pytest
import sqlglot

import sqlnb
from sqlnb.cli import sqlnb as cli
from tests.support.examples import PENGUINS
from tests.support.marks import (
    mark_slow_except,
)

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)? *```(python|sh)\n(.*?)^ *```", re.S | re.M)


def get_runnable_blocks(page):
    return [
        (language, dedent(code)) for skipped, language, code in BLOCK.findall(page.read_text("utf-8")) if not skipped
    ]


@pytest.mark.parametrize(
    "page", mark_slow_except(filter(get_runnable_blocks, PAGES), ROOT / "README.md"), ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("SQLNB_DB", raising=False)
    shutil.copy(PENGUINS, tmp_path)
    variables = {}
    for language, code in get_runnable_blocks(page):
        if language == "python":
            exec(code, variables)
        else:
            process = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_the_example_of_the_macro_library_runs(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, tmp_path)
    example = re.search(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text("utf-8"), re.S)[1]
    [(row_count, accuracy, *_)] = db.execute((ROOT / "sqlnb.sql").read_text("utf-8") + example).fetchall()
    assert row_count == 344 and accuracy > 0.95


def run_spark_sql(sql, plans):
    """Runs `sql` in DuckDB on a table `leads`, and returns its column names and sorted rows."""
    with duckdb.connect() as db:
        db.execute("CREATE TABLE leads (id INTEGER, plan TEXT)")
        db.executemany("INSERT INTO leads VALUES (?, ?)", list(enumerate(plans)))
        db.execute("CREATE MACRO btrim(text, characters) AS trim(text, characters)")
        [query] = sqlglot.transpile(sql, read="spark", write="duckdb")
        result = db.sql(query)
        return result.columns, sorted(result.fetchall())


def test_the_sql_in_the_readme_gives_the_results_of_the_generated_sql():
    text, variables = (ROOT / "README.md").read_text("utf-8"), {"sqlnb": sqlnb}
    exec(next(code for _, code in get_runnable_blocks(ROOT / "README.md") if "tiny" in code), variables)
    plans = ["free", "paid", "unseen", None, "Paid", " paid", ""]
    columns, rows = run_spark_sql(re.search(r"```sql\n(-- Model.*?)```", text, re.S)[1], plans)
    assert run_spark_sql(variables["sql"], plans) == (columns, [pytest.approx(row) for row in rows])
    # The prior odds of yes are 2 : 1. Smoothed, `free` multiplies them by 9/4 and `paid` by 3/8.
    expected = [(0, "yes", 9 / 11), (1, "no", 4 / 7), (2, "yes", 2 / 3), (3, "yes", 2 / 3)]
    assert rows[:4] == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_is_complete():
    python, commands = ((ROOT / "docs" / name).read_text("utf-8") for name in ("python.md", "command-line.md"))
    members = [name for owner in (sqlnb.Model, sqlnb.Result) for name in dir(owner) if not name.startswith("_")]
    options = [
        name
        for function in (sqlnb.fit, sqlnb.Model.predict)
        for name in list(inspect.signature(function).parameters)[2:]
    ]
    assert [name for name in [*sqlnb.__all__, *members, *options] if f"`{name}" not in python] == ["decision"]
    assert [name for name in cli.commands if f"`sqlnb {name}" not in commands] == []
