"""The layout and the lookups that `plan_scoring` chooses."""

from dataclasses import replace

import pytest

from sqlnb.kinds import Categorical, Gaussian, Multinomial, Poisson
from sqlnb.scoring.plan import plan_scoring, select_polynomial_terms, should_score_partitions_together
from sqlnb.spec.limits import PlannerLimits
from sqlnb.spec.model_spec import Column, ModelSpec, Term
from sqlnb.sql.dialects import get_dialect

DUCKDB = get_dialect("duckdb")
LIMITS = PlannerLimits(wide_layout_min_cells=1_000, ranking_cells=0, max_array_size=100, max_total_array_size=500)


def create_spec(column_type, *kinds):
    terms = (Term(id_, Column(f"x{id_}", column_type), kind) for id_, kind in enumerate(kinds, 1))
    return ModelSpec(Column("y", "text"), tuple(terms))


def plan_categories(*vocabulary_sizes, dialect=DUCKDB):
    spec = create_spec("text", *[Categorical()] * len(vocabulary_sizes))
    plan = plan_scoring(spec, 2, dialect, None, lambda: dict(enumerate(vocabulary_sizes, 1)), LIMITS)
    return plan.layout, [term.id for term in plan.array_terms]


@pytest.mark.parametrize(
    ("class_count", "row_count", "expected"),
    [
        *[(2, 249, "long"), (2, 250, "wide"), (2, None, "wide")],
        *[(1_000, 133, "long"), (1_000, 134, "wide")],  # Planning costs 2 * 1,000 / 15 cells an expression.
        *[(1_302, None, "wide"), (1_304, None, "long"), (1_304, 10**6, "wide"), (20_001, 10**6, "long")],
    ],
)
def test_few_rows_or_many_classes_use_the_long_layout(class_count, row_count, expected):
    spec = create_spec("number", Gaussian(), Gaussian())
    assert plan_scoring(spec, class_count, DUCKDB, row_count, limits=LIMITS).layout == expected


def test_a_document_counts_as_many_cells():
    assert plan_scoring(create_spec("text", Multinomial()), 2, DUCKDB, 5, limits=LIMITS).layout == "wide"


def test_too_many_expressions_for_the_dialect_use_the_long_layout():
    assert plan_categories(2, 2, dialect=replace(DUCKDB, max_terms=3)) == ("long", [])


def test_small_vocabularies_are_arrays_and_large_ones_are_joined():
    assert plan_categories(51, 50, 3) == ("wide", [3, 2])


def test_a_dialect_without_arrays_joins_every_lookup():
    assert plan_categories(3, 3, dialect=get_dialect("mysql")) == ("wide", [])


@pytest.mark.parametrize(("sizes", "expected"), [((90, 80, 70), ("wide", [3, 2])), ((200, 200, 200), ("long", []))])
def test_lookups_over_the_join_limit_are_arrays_up_to_a_total_size(sizes, expected):
    assert plan_categories(*sizes, dialect=replace(DUCKDB, max_joins=1)) == expected


def test_vocabularies_are_not_counted_for_a_few_rows():
    plan = plan_scoring(create_spec("text", Categorical()), 2, DUCKDB, 1, pytest.fail, LIMITS)
    assert plan.layout == "long"


@pytest.mark.parametrize(("stable_ids", "expected"), [({1, 2, 3, 4}, [1, 2, 4]), ({1, 2, 3}, [])])
def test_polynomials_need_three_stable_uncapped_terms(stable_ids, expected):
    spec = create_spec("number", Gaussian(), Poisson(), Gaussian(max_deviations=3), Gaussian())
    assert [term.id for term in select_polynomial_terms(spec, stable_ids)] == expected


@pytest.mark.parametrize(
    ("row_counts", "likelihood_count", "expected"),
    [([249, 249], 2_500_000, True), ([250, 1], 10, False), ([1, 1], 2_500_001, False)],
)
def test_only_small_partitions_share_a_query(row_counts, likelihood_count, expected):
    spec = create_spec("number", Gaussian(), Gaussian())
    assert should_score_partitions_together(spec, row_counts, 2, likelihood_count, LIMITS) == expected
