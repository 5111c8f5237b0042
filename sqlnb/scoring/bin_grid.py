"""Finds a number's bin by arithmetic, which DuckDB does several times faster than nested comparisons."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sqlnb.spec.limits import LIMITS, MAX_TUNED_FEATURES


class BinGrid(NamedTuple):
    """Cells so narrow that none holds two edges, so that one comparison decides the bin of a number in a cell.

    A number's cell is its distance from the first edge, or the log of `log_offset` plus that, times `scale`, rounded.
    """

    scale: float
    log_offset: float | None
    first_cell: int
    first_edges: list[int]  # by cell, the position from 1 of the first edge in it or above it


@lru_cache(MAX_TUNED_FEATURES)
def plan_bin_grid(edges: tuple[float, ...], max_cells: int) -> BinGrid | None:
    """The smaller of a linear and a logarithmic grid. None if there are few edges, or both grids are too large."""
    if len(edges) < LIMITS.min_grid_edges or not 1e-100 < edges[-1] - edges[0] < 1e100:
        return None
    distances = [edge - edges[0] for edge in edges]
    offsets = [None, *(float(f"{distances[index]:.2g}") for index in (1, len(edges) // 8, len(edges) // 2))]
    grids = [grid for offset in offsets if (grid := _create_grid(distances, offset, max_cells))]
    return min(grids, key=lambda grid: len(grid.first_edges), default=None)


def _create_grid(distances: Sequence[float], log_offset: float | None, max_cells: int) -> BinGrid | None:
    positions = distances if log_offset is None else [math.log(distance + log_offset) for distance in distances]
    gap = min(high - low for low, high in pairwise(positions))
    if positions[-1] - positions[0] > gap * max_cells:
        return None
    scale = float(f"{1.06 / gap:.2g}")  # Rounding to two digits takes away less than 5%.
    cells = [round(position * scale) for position in positions]
    return BinGrid(
        scale, log_offset, cells[0], [bisect_left(cells, cell) + 1 for cell in range(cells[0], cells[-1] + 1)]
    )
