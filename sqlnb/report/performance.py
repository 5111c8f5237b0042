"""The sections of the page that need labelled rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from sqlnb.analysis.metrics import Evaluation
from sqlnb.engines import Row
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.report import performance_charts as charts
from sqlnb.report.drawing import BLUE, RED, render_svg
from sqlnb.report.examples import SEARCHED_ROWS, Example, find_examples
from sqlnb.report.rare_values import RareValues
from sqlnb.sources.source import Source
from sqlnb.spec.datatypes import format_class
from sqlnb.spec.decisions import DecisionOptions, resolve_decision_rules
from sqlnb.spec.stored_rules import StoredRules
from sqlnb.workflows.evaluate import evaluate_model

LISTED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)  # of the rows, in the table of thresholds


def build_performance_section(
    snapshot: ModelSnapshot,
    rare_values: RareValues,
    rows: Source,
    colors: Mapping[str, str],
    decision: DecisionOptions,
    segments: Sequence[str],
) -> dict[str, Any]:
    evaluation = evaluate_model(snapshot, rows, decision, segments=segments)
    examples = find_examples(snapshot, rare_values, rows, resolve_decision_rules(snapshot.classes, decision))
    names = list(map(format_class, evaluation.classes))
    figures = (
        evaluation.support.values(),
        evaluation.recall.values(),
        evaluation.precision.values(),
        evaluation.average_precision.values(),
    )
    mistakes = [
        (actual, predicted, count)
        for actual, counts in zip(names, evaluation.confusion, strict=True)
        for predicted, count in zip(names, counts, strict=True)
        if count and actual != predicted
    ]
    return {
        "evaluation": evaluation,
        "by_class": sorted(zip(names, *figures, evaluation.f1.values(), strict=True), key=lambda row: row[-1]),
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake[-1])[:6],
        "is_small": len(names) <= charts.MAX_ANNOTATED_CLASSES,
        "classes_drawn": min(len(names), charts.MAX_DRAWN_CLASSES),
        "confusion": render_svg(charts.draw_confusion_matrix(evaluation), "Confusion matrix"),
        "roc": render_svg(charts.draw_roc_curves(evaluation, colors), "ROC curves"),
        "precision_recall": render_svg(
            charts.draw_precision_recall_curves(evaluation, colors), "Precision-recall curves"
        ),
        "gains": render_svg(charts.draw_gains_curves(evaluation, colors), "Cumulative gains"),
        "thresholds": _list_thresholds(evaluation, StoredRules.from_options(snapshot.classes, decision)),
        "calibration": render_svg(charts.draw_calibration(evaluation), "Calibration"),
        "examples": [_build_waterfall(example, colors) for example in examples],
        "searched_rows": SEARCHED_ROWS,
    }


def _build_waterfall(example: Example, colors: Mapping[str, str]) -> tuple[Example, Markup, str, str]:
    side_colors = colors.get(example.predicted, BLUE), colors.get(example.rival, RED)
    chart = render_svg(charts.draw_waterfall(example, *side_colors), f"Waterfall: {example.title}")
    return example, chart, *side_colors


def _list_thresholds(evaluation: Evaluation, rules: StoredRules) -> tuple[str, list[Row]] | None:
    """Of two classes, the one that the `rules` name or else the smaller, and its thresholds nearest `LISTED_SHARES`."""
    if len(evaluation.classes) != 2 or len(evaluation.curves) != 2:
        return None
    positive = rules.threshold[0] if rules.threshold else min(evaluation.classes, key=evaluation.support.__getitem__)
    if not (rows := evaluation.get_thresholds(positive).fetchall()):
        return None
    nearest = (min(rows, key=lambda row: abs(row[-1] - share)) for share in LISTED_SHARES)
    return format_class(positive), list(dict.fromkeys(nearest))
