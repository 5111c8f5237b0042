"""A grid finds the same bin as a binary search."""

import math
import random
from bisect import bisect_left
from statistics import NormalDist

import pytest

from sqlnb.scoring.bin_grid import plan_bin_grid

NORMAL_QUANTILES = [round(NormalDist().inv_cdf(step / 128), 4) for step in range(1, 128)]


@pytest.mark.parametrize(
    ("edges", "is_logarithmic"),
    [
        (NORMAL_QUANTILES, False),
        ([1.7e9 + step + 0.5 for step in range(40)], False),
        ([round(math.exp(3 * z), 6) for z in NORMAL_QUANTILES], True),
    ],
    ids=["normal", "integers", "lognormal"],
)
def test_one_comparison_in_the_cell_gives_the_bin(edges, is_logarithmic):
    grid, rng = plan_bin_grid(tuple(edges), 2_000), random.Random(0)
    assert (grid.log_offset is not None) == is_logarithmic
    neighbours = [math.nextafter(edge, side) for edge in edges for side in (-math.inf, math.inf)]
    for x in [*edges, *neighbours, *(rng.uniform(edges[0], edges[-1]) for _ in range(500)), -1e300, 1e300]:
        distance = min(max(x, edges[0]), edges[-1]) - edges[0]
        cell = round((math.log(distance + grid.log_offset) if is_logarithmic else distance) * grid.scale)
        index = grid.first_edges[cell - grid.first_cell] - 1
        assert index + (x > edges[index]) == bisect_left(edges, x)


@pytest.mark.parametrize("edges", [[1.0, 2.0], [*range(20), 19.0001], [step * 1e307 for step in range(-10, 10)]])
def test_few_crowded_or_huge_edges_have_no_grid(edges):
    assert plan_bin_grid(tuple(edges), 2_000) is None
