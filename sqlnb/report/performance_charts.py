"""Charts of an evaluation, and waterfalls of single predictions."""

import math
import textwrap
from collections.abc import Mapping
from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sqlnb.analysis.metrics import Evaluation
from sqlnb.report import drawing
from sqlnb.report.drawing import BLUE, GRID_COLOR, MUTED_COLOR, RED, TEXT_COLOR, set_row_labels
from sqlnb.report.examples import Example
from sqlnb.report.labels import DECISIVE_LOG_FACTOR, format_factor, format_number, format_odds, truncate_text
from sqlnb.spec.datatypes import format_class

MAX_ANNOTATED_CLASSES = 8  # classes in a confusion matrix that has its counts written in
MAX_DRAWN_CLASSES = 100  # classes; the largest are kept
CORNERS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * 0.48


def draw_confusion_matrix(evaluation: Evaluation) -> Figure:
    """Shaded by the share of the actual class: blue for right answers, and red for mistakes."""
    counts = np.array(evaluation.confusion, dtype=float)
    totals = counts.sum(axis=1)
    indexes = np.sort(np.argsort(-totals, kind="stable")[:MAX_DRAWN_CLASSES])
    counts, totals = counts[np.ix_(indexes, indexes)], totals[indexes]
    is_small = len(indexes) <= MAX_ANNOTATED_CLASSES
    names = [truncate_text(format_class(evaluation.classes[index]), 16 if is_small else 34) for index in indexes]
    height = 3.3 + 0.3 * len(indexes) if is_small else min(12.5, 3 + 0.24 * len(indexes))
    figure = Figure((drawing.HALF_WIDTH if is_small else drawing.FULL_WIDTH, height))
    axes = figure.subplots()
    squares, colors = [], []
    for row, column in np.ndindex(counts.shape) if is_small else np.argwhere(counts):
        share = counts[row, column] / (totals[row] or 1)
        intensity = share if is_small else share**0.5  # In a small cell, a pale shade would not show.
        squares.append(CORNERS + np.array([column, row]))
        color = BLUE if row == column else RED
        colors.append(to_rgba(color, 0.1 + 0.9 * intensity) if share else to_rgba(GRID_COLOR, 0.4))
        if len(indexes) <= 30:
            text_color = "white" if intensity > 0.6 else TEXT_COLOR if share else MUTED_COLOR
            size = 14 if len(indexes) <= 4 else 9
            count_text = format_number(float(counts[row, column]))
            axes.text(int(column), int(row), count_text, ha="center", va="center", color=text_color, size=size)
    axes.add_collection(PolyCollection(squares, facecolors=colors, linewidths=0))
    set_row_labels(axes, names)
    axes.set_xticks(range(len(names)), names, color=TEXT_COLOR)
    if sum(map(len, names)) > (40 if is_small else 90):
        axes.tick_params(axis="x", labelrotation=90)
    if len(indexes) > 30:
        axes.tick_params(labelsize=8)
        axes.grid(linewidth=0.4)
    axes.set(xlim=(-0.5, len(names) - 0.5), xlabel="Predicted", ylabel="Actual")
    axes.spines["bottom"].set_visible(False)
    return figure


def draw_roc_curves(evaluation: Evaluation, colors: Mapping[str, str]) -> Figure:
    figure, axes = _create_unit_axes("Other rows wrongly flagged", "Rows of the class found", diagonal=True)
    for class_, points in list(evaluation.curves.items())[:MAX_DRAWN_CLASSES]:
        x, y = [0, *(p.false_positive_rate for p in points)], [0, *(p.recall for p in points)]
        _draw_curve(axes, x, y, colors.get(format_class(class_)))
    return figure


def draw_precision_recall_curves(evaluation: Evaluation, colors: Mapping[str, str]) -> Figure:
    figure, axes = _create_unit_axes("Rows of the class found", "Flagged rows that are right", diagonal=False)
    for class_, points in list(evaluation.curves.items())[:MAX_DRAWN_CLASSES]:
        x, y = [0, *(p.recall for p in points)], [points[0].precision, *(p.precision for p in points)]
        _draw_curve(axes, x, y, color := colors.get(format_class(class_)))
        if color and evaluation.recall[class_] and not evaluation.unanswered:
            prediction = evaluation.recall[class_], evaluation.precision[class_]
            axes.scatter(*prediction, 60, color, edgecolors="white", clip_on=False, zorder=3)
    return figure


def draw_gains_curves(evaluation: Evaluation, colors: Mapping[str, str]) -> Figure:
    figure, axes = _create_unit_axes("Rows flagged, the likeliest first", "Rows of the class found", diagonal=True)
    for class_, points in list(evaluation.curves.items())[:MAX_DRAWN_CLASSES]:
        share = points[-1].precision  # The last point flags every row.
        x = [0, *(share * p.recall + (1 - share) * p.false_positive_rate for p in points)]
        _draw_curve(axes, x, [0, *(p.recall for p in points)], colors.get(format_class(class_)))
    return figure


def draw_calibration(evaluation: Evaluation) -> Figure:
    figure, axes = _create_unit_axes("Confidence", "Predictions that are right", diagonal=True)
    _, _, rows, confidence, accuracy = np.array(evaluation.calibration).T
    axes.scatter(confidence, accuracy, 25 + 260 * rows / rows.max(), TEXT_COLOR, lw=0, clip_on=False, zorder=3)
    return figure


def draw_waterfall(example: Example, predicted_color: str, rival_color: str) -> Figure:
    """Each step has the colour of the class that it favours."""
    labels = [textwrap.fill(step.label, 36, max_lines=2, placeholder="…") for step in example.steps]
    logs = [step.log_odds for step in example.steps]
    # A step that rules a class out is drawn a little longer than all the others together.
    longest = 1 + 1.5 * sum(abs(log) for log in logs if abs(log) < DECISIVE_LOG_FACTOR)
    widths = [math.copysign(longest, log) if abs(log) >= DECISIVE_LOG_FACTOR else log for log in logs]
    *starts, end = accumulate(widths, initial=0.0)
    row_height = 0.42 if any("\n" in label for label in labels) else 0.28
    figure = Figure((drawing.HALF_WIDTH, 0.6 + row_height * (len(logs) + 1)))
    axes, rows = figure.subplots(), range(len(logs) + 1)
    axes.use_sticky_edges = False
    colors = [MUTED_COLOR, *(predicted_color if log > 0 else rival_color for log in logs[1:]), TEXT_COLOR]
    axes.barh(rows, [*widths, end], 0.66, left=[*starts, 0], color=colors)
    axes.vlines([*starts[1:], end], np.array(rows[:-1]) - 0.33, np.array(rows[1:]) + 0.33, MUTED_COLOR, lw=0.6)
    axes.axvline(0, color=MUTED_COLOR, linewidth=0.8, linestyle=":")
    set_row_labels(axes, [*labels, "all evidence together"])
    for row, text in enumerate([format_odds(logs[0]), *map(format_factor, logs[1:]), format_odds(sum(logs))]):
        weight = "bold" if row == len(logs) else "normal"
        axes.text(1.02, row, text, va="center_baseline", weight=weight, transform=axes.get_yaxis_transform())
    axes.set_xticks([0], ["even odds"])
    return figure


def _create_unit_axes(x: str, y: str, *, diagonal: bool) -> tuple[Figure, Axes]:
    figure = Figure((drawing.THIRD_WIDTH, 3.7))
    axes = figure.subplots()
    ticks = [0, 0.25, 0.5, 0.75, 1]
    axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(0, 1.03), xticks=ticks, yticks=ticks)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    if diagonal:
        axes.plot([0, 1], [0, 1], color=MUTED_COLOR, linewidth=0.8, linestyle="--")
    return figure, axes


def _draw_curve(axes: Axes, x: list[float], y: list[float], color: str | None) -> None:
    """A class without a `color` gets a thin, translucent line."""
    axes.plot(x, y, color=color or BLUE, linewidth=2 if color else 1, alpha=1 if color else 0.3)
