"""A feature's distribution in each class, beside the evidence that it gives."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from sqlnb.report.drawing import BLUE, FULL_WIDTH, MUTED_COLOR, PALETTE, RED, TEXT_COLOR, set_row_labels
from sqlnb.report.labels import format_factor, format_number, format_value, truncate_text
from sqlnb.report.profiles import MAX_VALUES, TermProfile
from sqlnb.spec.datatypes import ClassLabel

MAX_LOG_FACTOR = math.log(1000)  # Evidence beyond this is drawn at the edge.
EVIDENCE_COLORMAP = LinearSegmentedColormap.from_list("evidence", [RED, "#d9dde3", BLUE])


def draw_feature_chart(
    profile: TermProfile, classes: Sequence[ClassLabel], *, has_colors: bool, is_tuned: bool
) -> Figure | None:
    """With too many classes to tell apart by colour, each gets a row. None if there is nothing to draw."""
    if profile.spreads:
        return _draw_spreads(profile, classes)
    if not profile.points:
        return None
    if not has_colors:
        return _draw_grid(profile, classes)
    subject = f"the odds of {truncate_text(classes[1].text)}" if len(classes) == 2 else "each class's odds"
    if is_tuned and profile.term.edges:
        return _draw_effect_curve(profile, f"Effect on {subject}")
    is_curve = profile.term.shape == "normal" or len(profile.points) > MAX_VALUES
    figure, distribution, evidence = _draw_curves(profile) if is_curve else _draw_bars(profile)
    distribution.set_title(_get_height_title(profile))
    evidence.set_title(f"{_get_evidence_title(profile)} on {subject}")
    for axes in (distribution, evidence):
        axes.grid(axis="y" if is_curve else "x")
    return figure


def _draw_bars(profile: TermProfile) -> tuple[Figure, Axes, Axes]:
    rows, count = np.arange(len(profile.points)), len(profile.heights)
    figure = Figure((FULL_WIDTH, 0.9 + len(rows) * (0.12 + 0.09 * max(count, 2))))
    distribution, evidence = figure.subplots(1, 2, sharey=True)
    for index, class_id in enumerate(profile.heights):
        positions, thickness = rows + (index - (count - 1) / 2) * 0.76 / count, 0.7 / count
        distribution.barh(positions, profile.heights[class_id], thickness, color=PALETTE[index])
        if count != 2:
            evidence.barh(positions, _clip_evidence(profile.evidence[class_id]), thickness, color=PALETTE[index])
    if count == 2:  # The evidence for one class mirrors the other's, so one bar is enough.
        logs = _clip_evidence(profile.evidence[2])
        evidence.barh(rows, logs, 0.6, color=[PALETTE[int(log > 0)] for log in logs])
    set_row_labels(distribution, _format_point_labels(profile, 40))
    distribution.set_xlim(left=0)
    distribution.locator_params(axis="x", nbins=5)
    if _is_share(profile):
        distribution.xaxis.set_major_formatter(FuncFormatter(_format_percent_tick))
    evidence.set_xlim(_set_factor_ticks(evidence.xaxis, profile))
    evidence.axvline(0, color=MUTED_COLOR, linewidth=0.8)
    return figure, distribution, evidence


def _draw_curves(profile: TermProfile) -> tuple[Figure, Axes, Axes]:
    figure = Figure((FULL_WIDTH, 2.7))
    distribution, evidence = figure.subplots(1, 2, sharex=True)
    is_normal = profile.term.shape == "normal"
    x = profile.points if is_normal else range(len(profile.points))
    style = "default" if is_normal else "steps-mid"
    shading: dict[str, Any] = {"step": None if is_normal else "mid", "linewidth": 0}
    for class_id, color in zip(profile.heights, PALETTE, strict=False):
        distribution.plot(x, profile.heights[class_id], color=color, drawstyle=style)
        distribution.fill_between(x, profile.heights[class_id], color=color, alpha=0.12, **shading)
        if len(profile.heights) != 2:
            evidence.plot(x, _clip_evidence(profile.evidence[class_id]), color=color, drawstyle=style)
    if len(profile.heights) == 2:
        logs = _clip_evidence(profile.evidence[2])
        evidence.fill_between(x, logs.clip(max=0), color=PALETTE[0], alpha=0.6, **shading)
        evidence.fill_between(x, logs.clip(min=0), color=PALETTE[1], alpha=0.6, **shading)
    distribution.set_ylim(bottom=0)
    distribution.margins(x=0)
    evidence.margins(x=0)
    if is_normal:
        distribution.set_yticks([])
        _set_number_ticks(distribution)
    else:
        distribution.yaxis.set_major_formatter(FuncFormatter(_format_percent_tick))
        indexes = np.linspace(0, len(x) - 1, 5).round().astype(int)
        distribution.set_xticks(indexes, np.array(_format_point_labels(profile, 18))[indexes])
    evidence.set_ylim(_set_factor_ticks(evidence.yaxis, profile))
    evidence.axhline(0, color=MUTED_COLOR, linewidth=0.8, zorder=1)
    return figure, distribution, evidence


def _draw_effect_curve(profile: TermProfile, title: str) -> Figure:
    """The axis is linear, unless a few bins would then take most of it: then every bin is equally wide."""
    edges, figure = np.array(profile.term.edges), Figure((FULL_WIDTH, 2.9))
    axes, gaps = figure.subplots(), np.diff(edges)
    is_linear = len(gaps) > 0 and np.sort(gaps)[-3:].sum() <= max(0.35 * gaps.sum(), 3.001 * gaps.min())
    x = edges if is_linear else np.arange(len(edges), dtype=float)
    margin = (x[-1] - x[0]) / len(gaps) if len(gaps) else 1
    bounds, missing_x = np.r_[x[0] - margin, x, x[-1] + margin], x[-1] + margin + (x[-1] - x[0] + margin) / 14
    is_binary = len(profile.evidence) == 2
    for class_id, color in list(zip(profile.evidence, PALETTE, strict=False))[is_binary:]:
        logs, missing = np.split(_clip_evidence(profile.evidence[class_id]), [len(edges) + 1])
        axes.stairs(logs, bounds, baseline=None, color=TEXT_COLOR if is_binary else color, linewidth=1.6)
        axes.plot([missing_x] * len(missing), missing, "o", color=TEXT_COLOR if is_binary else color)
    if is_binary:
        for side, color in zip((logs.clip(max=0), logs.clip(min=0)), PALETTE, strict=False):
            axes.stairs(side, bounds, fill=True, color=color, alpha=0.5, linewidth=0)
    axes.margins(x=0.02 * len(missing))
    if is_linear:
        _set_number_ticks(axes)
        ticks = {x: format_number(x) for x in axes.get_xticks() if bounds[0] <= x <= bounds[-1]}
    else:
        ticks = {x[index]: format_number(edges[index]) for index in np.linspace(0, len(x) - 1, 9).round().astype(int)}
    ticks |= {missing_x: "(missing)"} if len(missing) else {}
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_ylim(_set_factor_ticks(axes.yaxis, profile))
    axes.axhline(0, color=MUTED_COLOR, linewidth=0.8, zorder=1)
    axes.grid(axis="y")
    axes.set_title(title if is_linear else f"{title}. The axis is by quantile.")
    return figure


def _draw_grid(profile: TermProfile, classes: Sequence[ClassLabel]) -> Figure:
    heights = np.array([profile.heights[class_.id] for class_ in classes])
    evidence = np.array([profile.evidence[class_.id] for class_ in classes])
    rows, columns = np.nonzero(heights)
    figure = Figure((FULL_WIDTH, 1.6 + 0.23 * len(classes)))
    axes = figure.subplots()
    areas = 6 + 230 * heights[rows, columns] / (heights.max() or 1)
    limit = math.log(100)
    dots = axes.scatter(
        columns, rows, areas, evidence[rows, columns], cmap=EVIDENCE_COLORMAP, vmin=-limit, vmax=limit, lw=0
    )
    step = math.ceil(len(profile.points) / 24)
    labels = _format_point_labels(profile, 20)[::step]
    axes.set_xticks(range(0, len(profile.points), step), labels, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(profile.points) - 0.5)
    set_row_labels(axes, [truncate_text(class_.text, 36) for class_ in classes])
    axes.grid(axis="y")
    axes.set_title(
        f"Area: {_get_height_title(profile).lower()}.  Colour: {_get_evidence_title(profile).lower()} on the odds."
    )
    ticks = np.linspace(-limit, limit, 5).tolist()
    scale = figure.colorbar(dots, shrink=0.6, pad=0.02, boundaries=np.linspace(-limit, limit, 16).tolist())
    scale.set_ticks(ticks, labels=[format_factor(tick) for tick in ticks])
    scale.minorticks_off()
    return figure


def _draw_spreads(profile: TermProfile, classes: Sequence[ClassLabel]) -> Figure:
    ordered = sorted(classes, key=lambda class_: profile.spreads[class_.id], reverse=True)
    means, deviations = np.array([profile.spreads[class_.id] for class_ in ordered]).T
    figure = Figure((FULL_WIDTH, 0.9 + 0.21 * len(classes)))
    axes, rows = figure.subplots(), range(len(ordered))
    for deviation_count, width in ((2, 1.2), (1, 6)):
        radius = deviation_count * deviations
        axes.hlines(rows, means - radius, means + radius, "#9dbde0", lw=width)
    axes.plot(means, rows, "o", color=BLUE)
    set_row_labels(axes, [truncate_text(class_.text, 36) for class_ in ordered])
    _set_number_ticks(axes)
    axes.grid(axis="x")
    axes.set_title("Mean of each class, with one and two standard deviations")
    return figure


def _format_percent_tick(share: float, _index: int) -> str:
    return f"{100 * share:.3g}%"


def _set_factor_ticks(axis: Axis, profile: TermProfile) -> tuple[float, float]:
    """Marks round factors on both sides of 1, and gives the limits that hold them and the evidence."""
    max_log_factor = np.abs(_clip_evidence(list(profile.evidence.values()))).max()
    scales = [(1.1, 1.2), (1.5, 2), (2, 5), (3, 10), (5, 30), (10, 100), (10, 100, 1000)]
    logs = np.log(next((scale for scale in scales if math.log(scale[-1]) >= max_log_factor), scales[-1]))
    ticks = [*-logs[::-1], 0, *logs]
    axis.set_ticks(ticks, [format_factor(tick) for tick in ticks])
    return -1.04 * logs[-1], 1.04 * logs[-1]


def _set_number_ticks(axes: Axes) -> None:
    axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.12g}" if abs(x) >= 1e4 else f"{x:.12g}"))


def _clip_evidence(evidence: Sequence[float] | Sequence[Sequence[float]]) -> np.ndarray:
    return np.asarray(evidence).clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)


def _format_point_labels(profile: TermProfile, max_width: int) -> list[str]:
    if profile.term.shape == "count":  # Its one point is a name, and not a number.
        return profile.points
    return [truncate_text(format_value(profile.term, point), max_width) for point in profile.points]


def _is_share(profile: TermProfile) -> bool:
    return profile.term.shape == "value" or profile.term.kind == "bernoulli"


def _get_height_title(profile: TermProfile) -> str:
    if profile.term.shape == "normal":
        return "Bell curve fitted to each class"
    return "Share of each class's rows" if _is_share(profile) else "Average count per row"


def _get_evidence_title(profile: TermProfile) -> str:
    per_count = profile.term.shape != "normal" and not _is_share(profile)
    return "Effect of one more" if per_count else "Effect"
