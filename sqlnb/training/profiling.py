"""Aggregates of a column over the training rows, from which its kind is inferred."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from sqlnb.engines import Engine
from sqlnb.sources.columns import ColumnBinding, bind_as_is
from sqlnb.sources.source import Source
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import Term
from sqlnb.sql.fragments import Sql

HEAD_ROW_COUNT = 1_000
COLUMNS_PER_SCAN = 50
NEARLY_ALL = 0.95
SAMPLE_MODULUS, LARGE_SAMPLE_MODULUS = 61, 1021  # primes, since keys often have a constant stride


@dataclass(frozen=True)
class Profile:
    """Every count except `distinct_count` counts rows. See training/profile.sql."""

    non_null_count: int = 0
    distinct_count: int = 0
    singleton_count: int = 0  # whose value occurs once
    number_count: int = 0
    fraction_count: int = 0
    flag_count: int = 0  # 0 or 1
    decimal_count: int = 0  # written with a point
    marker_count: int = 0  # a missing marker such as NA
    phrase_count: int = 0
    unspaced_count: int = 0  # in a script without spaces
    email_count: int = 0
    date_count: int = 0
    minimum: float | None = None
    maximum: float | None = None
    shift: float | None = None  # approximately the mean; None if the range includes 0


@dataclass(frozen=True)
class Profiler:
    """Profiles the columns of `source`, over the rows that have a label and a weight above 0."""

    engine: Engine
    source: Source
    target: ColumnBinding
    weight: ColumnBinding | None
    row_count: int

    @property
    def _queries(self) -> Any:
        return self.engine.dialect.macros("training/profile")

    @property
    def _modulus(self) -> int:
        return LARGE_SAMPLE_MODULUS if self.row_count >= LIMITS.sparse_sample_row_count else SAMPLE_MODULUS

    def profile_first_rows(self, names: Sequence[str]) -> dict[str, Profile]:
        columns = [bind_as_is(self.source, name) for name in names]
        values = self._queries.count_first_rows(self.source.sql, columns, self.target, self.weight, HEAD_ROW_COUNT)
        return self._summarize(values, dict(enumerate(names, 1)))

    def profile_sample(self, names: Sequence[str]) -> dict[str, Profile]:
        """In a large table, the profile of the rows that hold a share of each column's distinct values."""
        if self.row_count < LIMITS.large_table_row_count:
            return {}
        types = ("integer", "text") if self.engine.dialect.has_hash else ("integer",)
        return self._scan([name for name in names if self.source.get_column_type(name) in types], self._modulus)

    def profile_all_rows(self, names: Sequence[str], samples: Mapping[str, Profile]) -> dict[str, Profile]:
        """Exact, except for a column whose profile in `samples` shows it to be nearly unique."""
        estimates = {
            name: sample
            for name, sample in samples.items()
            if name in names
            and sample.singleton_count >= NEARLY_ALL * sample.non_null_count
            and sample.non_null_count * self._modulus >= 0.8 * self.row_count
        }
        return estimates | self._scan([name for name in names if name not in estimates], None)

    def profile_statistics(self, statistics: Sql, terms: Sequence[Term]) -> dict[str, Profile]:
        """The profile of each term's values, or of its tokens."""
        if not terms:
            return {}
        return self._summarize(
            self._queries.count_statistics(statistics, terms), {term.id: term.name for term in terms}
        )

    def measure_association(self, statistics: Sql, terms: Sequence[Term]) -> dict[int, float]:
        """By term id, the z-score of the association between its repeated tokens and the classes."""
        return dict(self.engine.fetch(self._queries.measure_association(statistics, terms))) if terms else {}

    def _scan(self, names: Sequence[str], modulus: int | None) -> dict[str, Profile]:
        profiles: dict[str, Profile] = {}
        for batch in batched(names, COLUMNS_PER_SCAN, strict=False):
            columns = [bind_as_is(self.source, name) for name in batch]
            values = self._queries.count_all_rows(self.source.sql, columns, self.target, self.weight, modulus)
            profiles |= self._summarize(
                values, dict(enumerate(batch, 1)), has_text=any(column.source_type == "text" for column in columns)
            )
        return profiles

    def _summarize(self, values: Sql, names_by_id: dict[int, str], *, has_text: bool = True) -> dict[str, Profile]:
        profiles = dict.fromkeys(names_by_id.values(), Profile())
        for column_id, *counts, minimum, maximum, shift in self.engine.fetch(self._queries.summarize(values, has_text)):
            profiles[names_by_id[column_id]] = Profile(*[*map(int, counts), minimum, maximum, shift])
        return profiles
