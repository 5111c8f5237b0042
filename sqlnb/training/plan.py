"""Chooses how the statistics query is laid out. A plan changes no statistic beyond rounding."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched

from sqlnb.kinds import Binned
from sqlnb.spec.limits import LIMITS, PlannerLimits
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.dialects import Dialect
from sqlnb.terms import NUMBER
from sqlnb.training.profiling import Profile


@dataclass(frozen=True)
class CountingHints:
    """What is known of the source before it is counted."""

    row_count: int
    profiles: Mapping[str, Profile] = field(default_factory=dict)  # by column name


@dataclass(frozen=True)
class FeatureGroup:
    """Terms that one SELECT counts. If `is_preaggregated`, it groups by their columns before it unpivots them."""

    terms: tuple[Term, ...]
    is_preaggregated: bool = False

    @property
    def input_terms(self) -> list[Term]:
        """The terms that are read from a column, directly or as components of an interaction."""
        return list({part.id: part for term in self.terms for part in term.components or [term]}.values())


@dataclass(frozen=True)
class StatisticsPlan:
    """The input of training/statistics.sql. Each group and each batch is one SELECT."""

    value_groups: tuple[FeatureGroup, ...]
    class_group: FeatureGroup | None  # the preaggregated value group that also counts the classes, which saves a scan
    token_groups: tuple[FeatureGroup, ...]  # of one term each
    sum_batches: tuple[tuple[Term, ...], ...]
    moment_batches: tuple[tuple[Term, ...], ...]
    shares_rows: bool  # every SELECT reads one CTE of the transformed rows
    materializes_rows: bool
    # By term id, estimates of the means, which save a pass. The caller must check the result's precision.
    shifts: Mapping[int, float]
    unchecked_term_ids: frozenset[int]  # not tested for NaN and infinity, which then show as an overflow
    nonzero_term_ids: frozenset[int]  # `nonzero` is an upper bound, so it is not counted where zeros are unlikely


def plan_statistics(
    spec: ModelSpec,
    dialect: Dialect,
    hints: CountingHints | None = None,
    *,
    is_rescannable: bool = True,
    allows_shifts: bool = True,
    limits: PlannerLimits = LIMITS,
) -> StatisticsPlan:
    """Without `hints`, or for a small table, the plan that gives the shortest query."""
    profiles = hints.profiles if hints and hints.row_count >= limits.large_table_row_count else {}
    value_groups = (_pack_value_terms(spec, profiles, limits) if profiles else None) or tuple(
        map(FeatureGroup, _batch_terms(spec.get_terms_by_shape("value"), dialect.unpivot_batch_size))
    )
    allows_shifts &= not spec.segment  # One shift would be far from the mean of some segment.
    moment_terms = spec.get_terms_by_shape("normal")
    shifted = {term: profiles.get(term.column.name, Profile()) for term in moment_terms if profiles and allows_shifts}
    return StatisticsPlan(
        value_groups=value_groups,
        class_group=next((group for group in reversed(value_groups) if group.is_preaggregated), None),
        token_groups=tuple(
            FeatureGroup((term,), term.splits_on_spaces and dialect.has_string_split)
            for term in spec.get_terms_by_shape("tokens")
        ),
        sum_batches=_batch_terms(
            spec.get_terms_by_shape("tokens", "count"), dialect.unpivot_batch_size // 2
        ),  # two rows per term
        moment_batches=_batch_terms(moment_terms, dialect.unpivot_batch_size),
        shares_rows=not is_rescannable or len(value_groups) <= limits.max_groups_sharing_rows,
        materializes_rows=not is_rescannable,
        shifts={term.id: float(profile.shift or 0) for term, profile in shifted.items()},
        unchecked_term_ids=frozenset(term.id for term in shifted if term.transform is NUMBER),
        nonzero_term_ids=frozenset(term.id for term, profile in shifted.items() if not profile.flag_count),
    )


def _batch_terms(terms: Sequence[Term], size: int) -> tuple[tuple[Term, ...], ...]:
    return tuple(batched(terms, size, strict=False))


def _pack_value_terms(
    spec: ModelSpec, profiles: Mapping[str, Profile], limits: PlannerLimits
) -> tuple[FeatureGroup, ...] | None:
    """First-fit decreasing, so that each group's hash table fits the CPU cache. None if that takes too many groups."""
    terms = spec.get_terms_by_shape("value")
    cardinalities = {term.id: _estimate_cardinality(term, profiles, limits) for term in terms}
    partition_count = math.prod(
        profiles.get(column.name, Profile()).distinct_count or 1 for column in spec.segment_columns
    )
    capacity = limits.max_cached_groups / max(profiles[spec.target.name].distinct_count, 2) / partition_count

    def count_combinations(*terms: Term) -> int:
        return math.prod(cardinalities[term.id] for term in FeatureGroup(terms).input_terms)

    groups: list[list[Term]] = []
    for term in sorted(terms, key=count_combinations, reverse=True):
        if group := next((group for group in groups if count_combinations(*group, term) <= capacity), None):
            group.append(term)
        else:
            groups.append([term])
        if len(groups) > limits.max_feature_groups:
            return None
    return tuple(FeatureGroup(tuple(group), count_combinations(*group) <= capacity) for group in groups)


def _estimate_cardinality(term: Term, profiles: Mapping[str, Profile], limits: PlannerLimits) -> int:
    if isinstance(term.kind, Binned):
        return len(term.kind.labels)
    profile = profiles.get(term.column.name)
    if profile and profile.distinct_count < limits.max_sampled_distinct_ratio * profile.non_null_count:
        return max(profile.distinct_count, 2)
    return limits.max_cached_groups
