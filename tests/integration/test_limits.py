"""Sizes well above real use work, and those past a limit are refused quickly, in capped memory and time."""

import subprocess
import sys

import pytest

pytest.importorskip("resource")

RESOURCE_LIMIT_SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import duckdb, sqlnb
db = duckdb.connect(config={"threads": 2, "memory_limit": "2GB"})
"""


def fit_with_resource_limits(table, options=""):
    """Returns the accuracy on the first rows through Python and through the macro, or the error message."""
    script = f"""{RESOURCE_LIMIT_SCRIPT}
db.execute("CREATE TABLE t AS " + {table})
db.execute("CREATE TABLE head AS FROM t LIMIT 20")
try:
    model = sqlnb.fit("t", "y", db=db, {options})
    [(by_macro,)] = db.sql("SELECT avg((y = prediction)::INT) FROM model_predict('head')").fetchall()
    print(model.evaluate("head").accuracy, by_macro)
except sqlnb.Error as error:
    print(error)
"""
    process = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()[-1]


def build_wide_query(count):
    column = "f'(i % 2 + {n} + i % 3 / 9)::DOUBLE AS x{n}' if n % 2 else f'chr(65 + (i % 2)::INT) AS k{n}'"
    return f"'SELECT i % 2 AS y, ' + ', '.join({column} for n in range({count})) + ' FROM range(60) r(i)'"


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (build_wide_query(1000), ""),
        (repr("SELECT i % 1000 AS y, 'v' || i % 1000 AS k, i % 1000 + i % 3 / 9 AS x FROM range(4000) r(i)"), ""),
        (repr("SELECT i % 2 AS y, 'v' || i AS k FROM range(1000000) r(i)"), "kinds={'k': 'categorical'}"),
        (repr("SELECT i AS y, repeat('some w' || i || ' words, ', 700000) AS body FROM range(2) r(i)"), ""),
    ],
    ids=["1000 features", "1000 classes", "a million values", "a 10 MB document"],
)
@pytest.mark.slow
def test_large_models_work(table, options):
    assert fit_with_resource_limits(table, options) == "1.0 1.0"


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        pytest.param(build_wide_query(5001), "", "5,001 features is over the limit of 5,000", marks=pytest.mark.slow),
        (repr("SELECT 'c' || i % 10001 AS y, i % 7 AS x FROM range(50000) r(i)"), "", "over the limit of 10,000"),
        (repr("SELECT i % 5000 AS y, 'v' || i AS k FROM range(100000) r(i)"), "kinds={'k': 'categorical'}", "pairs"),
    ],
    ids=["features", "classes", "values times classes"],
)
def test_past_a_limit_is_refused(table, options, message):
    assert message in fit_with_resource_limits(table, options)


@pytest.mark.slow
def test_a_few_rows_of_a_sparse_model_at_the_limit_of_pairs():
    table = repr("SELECT i % 10000 AS y, 'v' || i % 20000 AS k FROM range(100000) r(i)")
    assert fit_with_resource_limits(table, "kinds={'k': 'categorical'}") == "1.0 1.0"
