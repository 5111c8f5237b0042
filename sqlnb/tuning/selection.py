"""Chooses the columns and interactions that held-out rows confirm, and boosts their tables."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

from sqlnb.tuning.basis import Axes, count_cells
from sqlnb.tuning.boosting import Booster
from sqlnb.tuning.candidates import ColumnAxes

# The z-scores that confirm a column: alone, beside the others, and only through a pair. 1 in 20 noise columns passes.
MIN_Z_ALONE, MIN_Z_BESIDE_OTHERS, MIN_Z_THROUGH_PAIR = 1.6, 2.4, 4.5
INTERACTION_Z_FACTOR = 0.8  # times the expected largest z-score of the candidates
MIN_GAIN_PER_ROW = 3e-4  # On many rows, this also rejects the few that pass the z-score by chance.
MAX_SEARCHED_COLUMNS = 24
MAX_TRIPLE_SEEDS = 10
MAX_TABLE_SIZE = 16_000  # cells times classes
INTERMEDIATE_ROUNDS = 25
OVERLAP_DISCOUNTS = (1, 0.85, 0.5)  # of a candidate's gain, by how many columns it shares with a chosen interaction

Columns = tuple[ColumnAxes, ...]


class TableSelection:
    """`columns` are those that are kept, and `interactions` maps each combination of them to its axes."""

    def __init__(self, booster: Booster, candidates: Sequence[ColumnAxes], confirmed: Collection[ColumnAxes]) -> None:
        self._booster, self._candidates = booster, candidates
        self._z_scores = self._test_columns(candidates)
        self.columns = [column for column in candidates if column in confirmed or self._z_scores[column] > MIN_Z_ALONE]
        self.interactions: dict[Columns, Axes] = {}

    def fit_columns(self) -> None:
        if not self.columns:
            return
        self._booster.fit([(column.trend,) for column in self.columns], is_greedy=False)
        self._fit_tables()
        z_scores = self._test_columns([column for column in self._candidates if column not in self.columns])
        if added := [column for column, z_score in z_scores.items() if z_score > MIN_Z_BESIDE_OTHERS]:
            self.columns += added
            self._fit_tables()

    def fit_interactions(self, max_count: int, class_count: int) -> None:
        """Adds pairs up to half of `max_count`, and then pairs and triples."""
        strongest = sorted((c for c in self._candidates if c.resolutions), key=lambda c: -self._z_scores[c])
        searched = [column for column in self._candidates if column in strongest[:MAX_SEARCHED_COLUMNS]]
        proposed: list[Columns] = list(combinations(searched, 2)) if max_count else []
        for limit in (math.ceil(max_count / 2), max_count):
            candidates = [
                (columns, axes)
                for columns in proposed
                for axes in _list_resolutions(columns)
                if count_cells(axes) * class_count <= MAX_TABLE_SIZE and _has_one_matching(axes)
            ]
            ranked = list(self._rank_interactions(candidates))
            if not (added := ranked[: limit - len(self.interactions)]):
                return
            self.interactions |= dict(added)
            self.columns = list(dict.fromkeys([*self.columns, *(column for columns, _ in added for column in columns)]))
            self._fit_tables(is_final=limit == max_count)
            kept = [column for column in searched if column in self.columns]
            seeds = [set(columns) for columns, _ in ranked[:MAX_TRIPLE_SEEDS]]
            triples = [columns for columns in combinations(kept, 3) if any(seed < set(columns) for seed in seeds)]
            proposed = [columns for columns, _ in ranked[len(added) :]] + triples

    def _rank_interactions(self, candidates: Sequence[tuple[Columns, Axes]]) -> Iterator[tuple[Columns, Axes]]:
        """The confirmed candidates, each at its best resolution, by their gain beyond those before them."""
        threshold = INTERACTION_Z_FACTOR * math.sqrt(2 * math.log(len(candidates) + 1))
        results = self._booster.test_tables([axes for _, axes in candidates])
        gains: dict[Columns, float] = {}
        best_axes: dict[Columns, Axes] = {}
        for (columns, axes), (z_score, gain) in zip(candidates, results, strict=True):
            is_confirmed = z_score > (
                max(threshold, MIN_Z_ALONE) if set(columns) <= set(self.columns) else MIN_Z_THROUGH_PAIR
            )
            if is_confirmed and gain > gains.get(columns, MIN_GAIN_PER_ROW * len(axes[0].codes)):
                gains[columns], best_axes[columns] = gain, axes
        while gains:
            best = max(gains, key=gains.__getitem__)
            yield best, best_axes[best]
            gains = {
                other: gain * OVERLAP_DISCOUNTS[len({*best} & {*other})]
                for other, gain in gains.items()
                if other != best
            }

    def _test_columns(self, columns: Sequence[ColumnAxes]) -> dict[ColumnAxes, float]:
        results = self._booster.test_tables([(column.main,) for column in columns])
        return {column: result.z_score for column, result in zip(columns, results, strict=True)}

    def _fit_tables(self, *, is_final: bool = True) -> None:
        tables = [*((column.main,) for column in self.columns), *self.interactions.values()]
        self._booster.fit(tables) if is_final else self._booster.fit(tables, max_rounds=INTERMEDIATE_ROUNDS)


def _list_resolutions(columns: Columns) -> Iterable[Axes]:
    """All columns coarse, all fine and, for a triple, all but one fine."""
    coarse, fine = (tuple(column.resolutions[index] for column in columns) for index in (0, -1))
    mixed = [(*fine[:index], coarse[index], *fine[index + 1 :]) for index in range(3)] if len(columns) == 3 else []
    return dict.fromkeys([coarse, *(mixed or [fine])])


def _has_one_matching(axes: Axes) -> bool:
    """An interaction's value is normalized as a whole, so it cannot mix exact and normalized text."""
    return len({axis.term.is_normalized for axis in axes if axis.term.column.type == "text"}) <= 1
