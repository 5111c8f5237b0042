"""A tuned model's interactions as heat maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from sqlnb.engines import Row
from sqlnb.kinds import Binned
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.report.drawing import BLUE, FULL_WIDTH, PALETTE, RED
from sqlnb.report.labels import format_factor, format_value, truncate_text
from sqlnb.report.profiles import MAX_VALUES
from sqlnb.report.rare_values import MIN_VALUE_COUNT, RareValues
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.model_spec import Term

MAX_PANELS = 3
MAX_TICKS = 12


@dataclass(frozen=True)
class InteractionTable:
    term: Term
    labels: list[list[str]]  # by axis and level
    effects: np.ndarray  # by class and the level of each axis; NaN where a cell has no rows, or is hidden
    row_counts: np.ndarray  # by the level of each axis


def fetch_interaction_tables(
    snapshot: ModelSnapshot, rare_values: RareValues, terms: Sequence[Term]
) -> Iterator[InteractionTable]:
    """Each has every bin of a number, and the most frequent values of a category."""
    if not terms:
        return
    engine, class_count = snapshot.engine, len(snapshot.classes)
    mains = {snapshot.spec.main_terms[name] for term in terms for name in term.column_names}
    context = {"class_count": class_count, "masked_ids": list(rare_values.counts), "min_count": MIN_VALUE_COUNT}
    rows = engine.fetch(
        engine.dialect.render("report/interactions", tables=snapshot.tables, terms=[*terms, *mains], **context)
    )
    level_counts: dict[int, int] = dict(
        engine.fetch(engine.dialect.macros("report/profiles").count_levels(snapshot.tables))
    )
    for term in terms:
        shape, levels = [], []
        for part in term.components:
            main = snapshot.spec.main_terms[part.name]
            shape.append(int(level_counts[main.id]) - len(main.edges) + len(part.edges))
            levels.append(_choose_levels(part, shape[-1], [row for row in rows if row[0] == main.id]))
        effects, row_counts = np.full((class_count, np.prod(shape)), np.nan), np.zeros(np.prod(shape))
        for term_id, cell, _, class_id, row_count, effect in rows:
            if term_id == term.id:
                effects[class_id - 1, cell], row_counts[cell] = effect, row_count
        drawn = np.ix_(*(list(by_index) for by_index in levels))
        labels = [list(by_index.values()) for by_index in levels]
        yield InteractionTable(
            term,
            labels,
            np.array([by_cell.reshape(shape)[drawn] for by_cell in effects]),
            row_counts.reshape(shape)[drawn],
        )


def _choose_levels(axis: Term, level_count: int, rows: Sequence[Row]) -> dict[int, str]:
    if isinstance(axis.kind, Binned):
        return dict(enumerate([*(format_value(axis, label) for label in axis.kind.labels), "(missing)"][:level_count]))
    by_frequency = sorted({(-row_count, cell, value) for _, cell, value, _, row_count, _ in rows})
    return dict(sorted((cell, value) for _, cell, value in by_frequency[:MAX_VALUES]))


def draw_heat_maps(table: InteractionTable, classes: Sequence[ClassLabel]) -> Figure | None:
    """A pair has a panel for each class that it affects most. A triple has one for some levels of its third column."""
    if not np.isfinite(table.effects).any():
        return None
    # The longest axis runs across, and the shortest gives a triple's panels.
    order = sorted(range(len(table.labels)), key=lambda axis: len(table.labels[axis]))
    effects, row_counts = table.effects.transpose(0, *np.add(order, 1)), table.row_counts.transpose(order)
    names = [truncate_text(table.term.column_names[axis]) for axis in order]
    labels = [[truncate_text(label, 20) for label in table.labels[axis]] for axis in order]
    strengths = np.nansum(row_counts * effects**2, axis=tuple(range(1, effects.ndim)))
    indexes = [1] if len(classes) == 2 else np.argsort(-strengths, kind="stable")[:MAX_PANELS].tolist()
    titles = [f"Odds of {truncate_text(classes[index].text, 20)}" for index in indexes]
    panels = dict(zip(titles, effects[indexes], strict=True))
    if len(order) == 3:
        levels = sorted(np.argsort(-row_counts.sum(axis=(1, 2)), kind="stable")[:MAX_PANELS])
        panels = {f"{titles[0]}\n{names[0]}: {labels[0][level]}": effects[indexes[0], level] for level in levels}

    figure = Figure((FULL_WIDTH, 2.0 + 0.26 * min(max(len(labels[-2]), 4), 14)))
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    limit = max(float(np.nanquantile(np.abs(effects[indexes]), 0.98)), 0.05)
    low_color, high_color = PALETTE[:2] if len(classes) == 2 else (RED, BLUE)
    colormap = LinearSegmentedColormap.from_list("effect", [low_color, "#eef0f3", high_color], 31)
    for axes, (title, panel) in zip(all_axes, panels.items(), strict=True):
        image = axes.imshow(
            panel, colormap, vmin=-limit, vmax=limit, aspect="auto", origin="lower", interpolation="none"
        )
        for axis, name, texts in ((axes.yaxis, names[-2], labels[-2]), (axes.xaxis, names[-1], labels[-1])):
            step = -(-len(texts) // MAX_TICKS)
            axis.set_ticks(range(0, len(texts), step), texts[::step])
            axis.set_label_text(name)
        if len(panels) * sum(map(len, labels[-1][:MAX_TICKS])) > 90:
            axes.tick_params("x", rotation=35, labelrotation_mode="xtick")
        axes.set_title(title)
        axes.label_outer()
    scale = figure.colorbar(image, ax=all_axes, pad=0.02, aspect=12, boundaries=np.linspace(-limit, limit, 32).tolist())
    scale.set_ticks([-limit, 0, limit], labels=[format_factor(tick) for tick in (-limit, 0, limit)])
    scale.minorticks_off()
    return figure
