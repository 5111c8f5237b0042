"""Two models' metrics on the same rows, with a paired confidence interval for each difference."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

from sqlnb.analysis.metrics import LEAST_PROBABILITY
from sqlnb.engines import Relation
from sqlnb.errors import DataError
from sqlnb.formatting import Table, TableReprMixin
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.scoring.compiler import InputColumns, build_posterior
from sqlnb.scoring.query import create_scoring_query
from sqlnb.sources.columns import Bindings, list_source_columns
from sqlnb.spec.decisions import DecisionRules
from sqlnb.sql.fragments import Sql

# In the order of their indexes in analysis/comparison.sql, with the sign of an improvement.
METRICS = {"accuracy": 1, "log_loss": -1, "brier": -1, "roc_auc": 1}
RESULT_COLUMNS = ("weight", "positive", "hit", "score", "likelihood", "squares")
TOLERANCE = 1e-9  # A smaller difference is rounding.


class ComparedModel(NamedTuple):
    label: str
    snapshot: ModelSnapshot
    bindings: Bindings
    rules: DecisionRules


class Difference(NamedTuple):
    baseline: float
    candidate: float
    difference: float  # the candidate's value minus the baseline's
    low: float | None  # None if there are too few rows
    high: float | None
    better: str | None  # "baseline" or "candidate", if the interval excludes 0


@dataclass(frozen=True, repr=False)
class Comparison(TableReprMixin):
    """`metrics` has `accuracy`, `log_loss`, `brier` and, if both models have the same two classes, `roc_auc`."""

    baseline: str
    candidate: str
    rows: float
    confidence: float
    metrics: dict[str, Difference]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"metrics": {name: metric._asdict() for name, metric in self.metrics.items()}}

    def tables(self) -> list[Table]:
        title = f"Baseline {self.baseline} and candidate {self.candidate} on {self.rows:,.0f} rows"
        note = (
            f"low and high are the {100 * self.confidence:g}% interval of the difference, candidate minus baseline. "
            "A model is better if it excludes 0."
        )
        rows = [(name, *metric[:-1], metric.better or "neither") for name, metric in self.metrics.items()]
        return [Table(["metric", *Difference._fields], rows, title, note)]


def compute_comparison(
    baseline: ComparedModel, candidate: ComparedModel, source: Relation, confidence: float, temp_tables: ExitStack
) -> Comparison:
    """Both snapshots are in one engine. The weights are those of `baseline`."""
    engine, inputs = (
        baseline.snapshot.engine,
        [column.name for column in list_source_columns(candidate.bindings.values())],
    )
    table = _score_rows(baseline, source, inputs, 1, temp_tables)
    scored = Relation(table, row_count=source.row_count)
    table = _score_rows(candidate, scored, [f"nb_{name}1" for name in RESULT_COLUMNS], 2, temp_tables)
    first, second = ([class_.text for class_ in model.snapshot.classes] for model in (baseline, candidate))
    select = engine.dialect.macros("analysis/comparison").select_differences(
        table,
        len({*first, *second}) <= 2,
        len(first) == 2 and first == second,
        LEAST_PROBABILITY,
        NormalDist().inv_cdf((1 + confidence) / 2),
    )
    if not (rows := sorted(engine.fetch(select))):
        target = baseline.snapshot.spec.target.name
        raise DataError(f"No row that both models score has a label in {target!r}, so there is nothing to compare.")
    metrics = {}
    for (name, sign), (_, _, *values) in zip(METRICS.items(), rows, strict=False):
        low, high = values[-2:]
        direction = 0 if low is None else sign * ((low > TOLERANCE) - (high < -TOLERANCE))
        metrics[name] = Difference._make([*values, {1: "candidate", -1: "baseline"}.get(direction)])
    return Comparison(baseline.label, candidate.label, rows[0][1], confidence, metrics)


def _score_rows(model: ComparedModel, source: Relation, keep: Sequence[str], side: int, temp_tables: ExitStack) -> Sql:
    snapshot, spec = model.snapshot, model.snapshot.spec
    query = create_scoring_query(snapshot, replace(source, position=None), model.bindings)
    weight = model.bindings.get(spec.weight or "") if side == 1 else None
    columns = InputColumns(keep, model.bindings[spec.target.name], weight)
    pipeline = build_posterior(query, columns, model.rules, snapshot.classes if query.is_wide else ())
    macros = query.dialect.macros("analysis/comparison")
    select = macros.select_results(query, pipeline, keep, side, weight is not None, snapshot.classes[-1])
    return snapshot.engine.create_temp_table(select, temp_tables)
