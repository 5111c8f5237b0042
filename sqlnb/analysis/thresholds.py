"""The thresholds on one class's probability, and the choice among them.

An evaluation outlives its connection, so it holds the levels that the engine computed, and a local DuckDB reads them.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from sqlnb.engines import DuckDBEngine
from sqlnb.errors import DataError, OptionError, require_number
from sqlnb.result import Result, Select
from sqlnb.spec.decisions import list_costs
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql

COLUMNS = ["threshold", "rows", "precision", "recall", "lift", "cumulative_gain", "share"]
_LEVEL_COLUMNS = dict.fromkeys(["hits", "misses", "low", "high"], "DOUBLE")

type Level = tuple[float, ...]  # the `_LEVEL_COLUMNS` of a row of `ranking` in analysis/metrics.sql


def tabulate_thresholds(levels: Sequence[Level]) -> Result:
    select = DUCKDB.render("analysis/thresholds", levels=_inline_levels(levels), columns=COLUMNS)
    return Result(DuckDBEngine(), lambda: Select(select, COLUMNS))


def find_threshold(levels: Sequence[Level], positive: str, classes: Sequence[str], goals: Mapping[str, Any]) -> float:
    """`goals` has the keywords of `Evaluation.choose_threshold`."""
    given = {goal: value for goal, value in goals.items() if value is not None}
    if len(given) != 1:
        raise OptionError(f"Pass exactly one of {', '.join(goals)}, not {' and '.join(given) or 'none'}.")
    [(goal, value)] = given.items()
    if goal == "costs":
        argument: object = _list_outcome_costs(value, positive, classes)
    else:
        argument = require_number(goal, value, 0, 1e100 if goal == "budget" else 1)
    macros, rows = DUCKDB.macros("analysis/thresholds"), _inline_levels(levels)
    with closing(DuckDBEngine()) as engine:
        if chosen := engine.fetch(macros.choose(rows, goal, argument)):
            return float(chosen[0][0])
        [(precision, recall, row_count)] = engine.fetch(macros.select_limits(rows))
    if row_count is None:
        raise DataError(f"Every row gives {positive!r} a probability of 0, so no threshold selects any.")
    limits = {
        "precision": f"the highest precision is {precision:.6g}",
        "recall": f"the highest recall is {recall:.6g}, since the other rows have a probability of almost 0",
        "budget": f"it is a number of rows, and the highest threshold selects {row_count:,.10g}",
    }
    raise DataError(f"No threshold for {positive!r} meets {goal}={value}: {limits[goal]}.")


def _list_outcome_costs(costs: Mapping[Any, Any], positive: str, classes: Sequence[str]) -> list[float]:
    """Those of a true positive, a false positive, a false negative and a true negative."""
    if len(classes) != 2:
        raise OptionError(
            f"costs chooses a threshold between two classes, and there are {len(classes)}. "
            "Pass costs to predict or set_rules instead."
        )
    others = dict(zip(classes, reversed(classes), strict=True))
    table = {(actual, predicted or others[actual]): cost for actual, predicted, cost in list_costs(costs, classes)}
    pair = positive, others[positive]
    return [table.get((actual, predicted), float(actual != predicted)) for predicted in pair for actual in pair]


def _inline_levels(levels: Sequence[Level]) -> Sql:
    """With a first level that selects no row."""
    return DUCKDB.select_constant_rows(_LEVEL_COLUMNS, [(0, 0, 1, 1), *levels])
