"""Marks and helpers that decide where a test runs. The markers are declared in pyproject.toml."""

import os

import pytest

import sqlnb
from tests.support.engines import ALL_ENGINES

# The two layouts, then the wide layout's other lookup methods. Each maps to the layout that the planner must choose.
LAYOUTS = {"long": "long", "wide": "wide", "wide with joins": "wide", "wide from counts": "wide"}


def skip_or_fail(reason):
    """Skips a test whose dependency is missing, or fails it if SQLNB_REQUIRE_ALL is set, as it is in CI."""
    (pytest.fail if os.environ.get("SQLNB_REQUIRE_ALL") else pytest.skip)(reason)


def mark_slow_except(values, *quick_values):
    """`values` as parameters, of which the default run has only `quick_values`. A tuple holds several arguments."""
    return [
        pytest.param(
            *(value if isinstance(value, tuple) else [value]), marks=[] if value in quick_values else pytest.mark.slow
        )
        for value in values
    ]


every_lookup_method = pytest.mark.parametrize("layout", mark_slow_except(LAYOUTS, "long", "wide"), indirect=True)

# For a case whose SQL another case already runs on Spark, where a statement takes seconds to plan.
except_spark = pytest.mark.engines(*(name for name in ALL_ENGINES if name != "spark"))

needs_regular_expressions = pytest.mark.engine_gap(
    "sqlite", reason="SQLite has no regular expressions", raises=sqlnb.Error
)
