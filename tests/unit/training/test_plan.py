"""The layout that `plan_statistics` chooses for a spec, a dialect and a source."""

from dataclasses import replace

import pytest

from sqlnb.kinds import Binned, Categorical, Gaussian, Interaction, Multinomial, Poisson
from sqlnb.spec.limits import PlannerLimits
from sqlnb.spec.model_spec import Column, ModelSpec, Term
from sqlnb.sql.dialects import get_dialect
from sqlnb.training.plan import CountingHints, plan_statistics
from sqlnb.training.profiling import Profile

DUCKDB = get_dialect("duckdb")
LIMITS = PlannerLimits(large_table_row_count=1_000, max_cached_groups=200)  # 100 combinations for two classes


def create_spec(column_type, *kinds):
    terms = (Term(id_, Column(f"x{id_}", column_type), kind) for id_, kind in enumerate(kinds, 1))
    return ModelSpec(Column("y", "text"), tuple(terms))


def create_hints(*profiles, row_count=1_000):
    by_name = {f"x{id_}": profile for id_, profile in enumerate(profiles, 1)}
    return CountingHints(row_count, {"y": Profile(1_000, 2), **by_name})


def plan_categories(*cardinalities, row_count=1_000, limits=LIMITS, **options):
    spec = create_spec("text", *[Categorical()] * len(cardinalities))
    hints = create_hints(*(Profile(1_000, count) for count in cardinalities), row_count=row_count)
    return plan_statistics(spec, DUCKDB, hints, limits=limits, **options)


def get_groups(plan):
    return [([term.id for term in group.terms], group.is_preaggregated) for group in plan.value_groups]


def test_categories_are_packed_while_their_combinations_fit_the_cache():
    assert get_groups(plan_categories(2, 50, 10, 10, 101)) == [([5], False), ([2, 1], True), ([3, 4], True)]


def test_last_preaggregated_group_counts_the_classes():
    assert [term.id for term in plan_categories(101, 50, 10).class_group.terms] == [3]
    assert plan_categories(101).class_group is None


def test_small_table_has_one_group_without_preaggregation():
    assert get_groups(plan_categories(2, 50, 10, row_count=999)) == [([1, 2, 3], False)]


def test_packing_is_abandoned_above_max_feature_groups():
    plan = plan_categories(50, 50, 50, limits=replace(LIMITS, max_feature_groups=2))
    assert get_groups(plan) == [([1, 2, 3], False)]


def test_mostly_distinct_sample_is_not_preaggregated():
    spec, hints = create_spec("text", Categorical()), create_hints(Profile(10, 8))
    assert get_groups(plan_statistics(spec, DUCKDB, hints, limits=LIMITS)) == [([1], False)]


def test_interaction_shares_the_columns_of_its_components():
    spec = create_spec("number", *[Binned(edges=tuple(range(9)))] * 2)
    pair = Term(3, spec.terms[0].column, Interaction(), components=spec.terms)
    plan = plan_statistics(replace(spec, terms=(*spec.terms, pair)), DUCKDB, create_hints(), limits=LIMITS)
    assert get_groups(plan) == [([3, 1, 2], True)]
    assert plan.value_groups[0].input_terms == list(spec.terms)


@pytest.mark.parametrize(
    ("group_count", "is_rescannable", "expected"),
    [(2, True, (True, False)), (3, True, (False, False)), (3, False, (True, True))],
)
def test_rows_are_shared_by_few_groups_or_a_costly_source(group_count, is_rescannable, expected):
    plan = plan_categories(*[50] * group_count, is_rescannable=is_rescannable)
    assert (plan.shares_rows, plan.materializes_rows) == expected


@pytest.mark.parametrize(
    ("row_count", "allows_shifts", "expected"),
    [
        (1_000, True, ({1: 1e9, 2: 0.0}, {1, 2}, {1})),
        (999, True, ({}, set(), set())),
        (1_000, False, ({}, set(), set())),
    ],
)
def test_only_a_large_table_gets_shifts(row_count, allows_shifts, expected):
    spec = create_spec("number", Gaussian(), Gaussian())
    hints = create_hints(Profile(shift=1e9), Profile(flag_count=5), row_count=row_count)
    plan = plan_statistics(spec, DUCKDB, hints, allows_shifts=allows_shifts, limits=LIMITS)
    assert (plan.shifts, plan.unchecked_term_ids, plan.nonzero_term_ids) == expected


def test_batches_respect_the_dialect():
    plan = plan_statistics(
        create_spec("number", *[Gaussian()] * 101, *[Poisson()] * 51), replace(DUCKDB, unpivot_batch_size=100)
    )
    assert (list(map(len, plan.moment_batches)), list(map(len, plan.sum_batches))) == ([100, 1], [50, 1])


@pytest.mark.parametrize(("dialect", "expected"), [("duckdb", [True, False]), ("postgres", [False, False])])
def test_single_words_are_preaggregated_where_strings_can_be_split(dialect, expected):
    plan = plan_statistics(create_spec("text", Multinomial(), Multinomial(ngrams=2)), get_dialect(dialect))
    assert [group.is_preaggregated for group in plan.token_groups] == expected
