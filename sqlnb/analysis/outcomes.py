"""Scores labelled rows into a table of outcomes, and computes an `Evaluation` from such tables."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from sqlnb.analysis import metrics
from sqlnb.analysis.drift import warn_of_unknown_segments
from sqlnb.analysis.metrics import LEAST_PROBABILITY, Calibration, Coverage, Evaluation
from sqlnb.engines import Engine, Relation, Row
from sqlnb.errors import DataError
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.scoring.compiler import InputColumns, build_posterior
from sqlnb.scoring.query import create_scoring_query
from sqlnb.sources.columns import Bindings, ColumnBinding
from sqlnb.spec.datatypes import parse_value
from sqlnb.spec.decisions import DecisionRules
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.sql.fragments import Sql

# The levels of probability that are fetched for all classes and values of `by`, and the fewest for each of those.
MAX_LEVELS, MIN_LEVELS_PER_CLASS = 20_000, 100


def compute_outcomes(
    snapshot: ModelSnapshot,
    source: Relation,
    bindings: Bindings,
    rules: DecisionRules,
    rows: int,
    temp_tables: ExitStack,
    by: ColumnBinding | None = None,
) -> Sql:
    """A working table that `compute_metrics` can read. `rows` is how many will be measured in all."""
    warn_of_unknown_segments(snapshot, source, bindings)
    spec, scoring = snapshot.spec, create_scoring_query(snapshot, source, bindings)
    columns = InputColumns(actual=bindings[spec.target.name], weight=bindings.get(spec.weight or ""), by=by)
    select = scoring.dialect.render(
        "analysis/outcomes",
        query=scoring,
        pipeline=build_posterior(scoring, columns, rules, snapshot.classes if scoring.is_wide else ()),
        rules=rules,
        weight=columns.weight,
        keys=["nb_by"] if by else [],
        exact=rows * len(snapshot.classes) <= metrics.MAX_EXACT,
        least_probability=LEAST_PROBABILITY,
    )
    return snapshot.engine.create_temp_table(select, temp_tables)


def compute_metrics(
    engine: Engine, spec: ModelSpec, tables: Sequence[Sql], top: int, by: ColumnBinding | None = None
) -> Evaluation:
    """`by` is the column that `compute_outcomes` was given."""
    table = engine.dialect.macros("analysis/metrics").union_tables(tables)
    if not (total := _fetch_evaluations(engine, spec, table, top, ()).get(())):
        raise DataError(f"No row has a label in {spec.target.name!r}, so there is nothing to evaluate.")
    if by is None:
        return total
    parts = {
        None if text is None else parse_value(text, by.training_type): part
        for (text,), part in _fetch_evaluations(engine, spec, table, top, ("nb_by",)).items()
    }
    values = sorted(parts, key=lambda value: (value is None, value))
    return replace(total, by={value: parts[value] for value in values}, by_column=by.name)


def _fetch_evaluations(
    engine: Engine, spec: ModelSpec, outcomes: Sql, top: int, keys: Sequence[str]
) -> dict[Row, Evaluation]:
    """An evaluation for each value of the columns `keys` of `outcomes`."""
    measures = engine.dialect.macros("analysis/metrics")

    def fetch_by_key(select: Sql) -> dict[Row, list[Row]]:
        groups = defaultdict(list)
        for row in engine.fetch(select):
            groups[tuple(row[: len(keys)])].append(row[len(keys) :])
        return groups

    confusions = fetch_by_key(measures.confusion(outcomes, keys))
    ranking_count = sum(len({cell[0] for cell in cells}) for cells in confusions.values())
    level_count = max(MAX_LEVELS // max(ranking_count, 1), MIN_LEVELS_PER_CLASS)
    results = [
        fetch_by_key(measures.losses(outcomes, LEAST_PROBABILITY, keys)),
        fetch_by_key(measures.ranking(outcomes, level_count, keys)),
        fetch_by_key(measures.calibration(outcomes, keys)),
        fetch_by_key(measures.coverage(outcomes, keys)),
    ]
    return {
        key: _create_evaluation(spec, top, cells, *(result[key] for result in results))
        for key, cells in confusions.items()
    }


def _create_evaluation(spec: ModelSpec, top: int, cells: list[Row], *measures: list[Row]) -> Evaluation:
    [(log_loss, brier, top_accuracy)], ranking, tenths, shares = measures
    texts = sorted({text for cell in cells for text in cell[:2]}, key=spec.parse_class)
    indexes = {text: index for index, text in enumerate(texts)}
    confusion: list[list[float]] = [[0] * len(texts) for _ in texts]
    for actual, predicted, answered, rows in cells:
        confusion[indexes[actual]][indexes[predicted]] += _to_int_if_whole(rows * answered)

    rankings = {text: list(rows) for text, rows in groupby(ranking, itemgetter(0))}
    # Without a ranking, precision is the class's share of the rows at every recall.
    average_precision, row_count = dict.fromkeys(texts, 0.0), sum(rows for *_, rows in cells)
    for actual, *_, rows in cells:
        average_precision[actual] += rows / row_count
    average_precision |= {text: sum(map(itemgetter(2), rows)) for text, rows in rankings.items()}
    return Evaluation(
        classes=[spec.parse_class(text) for text in texts],
        confusion=confusion,
        unanswered=_to_int_if_whole(sum(rows for _, _, answered, rows in cells if not answered)),
        log_loss=log_loss,
        brier=brier / 2 if len(texts) <= 2 else brier,  # The convention for two classes counts only one.
        roc_auc=sum(map(itemgetter(1), ranking)) / len(rankings) if rankings else None,
        calibration=[
            Calibration(int(tenth) / 10, int(tenth + 1) / 10, _to_int_if_whole(rows), confidence, accuracy)
            for tenth, rows, confidence, accuracy in tenths
        ],
        coverage=[Coverage(*row) for row in shares],
        average_precision={spec.parse_class(text): area for text, area in average_precision.items()},
        _levels={spec.parse_class(text): [row[3:] for row in rows] for text, rows in rankings.items()},
        top=top,
        top_accuracy=top_accuracy if top > 1 else None,
    )


def _to_int_if_whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number
