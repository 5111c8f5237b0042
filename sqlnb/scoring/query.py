"""What a scoring query is compiled from."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from sqlnb.engines import Relation
from sqlnb.kinds import Categorical
from sqlnb.parameters.array_lookup import ArrayLookup
from sqlnb.parameters.snapshot import Coefficients, ModelSnapshot
from sqlnb.parameters.statistics import count_likelihoods
from sqlnb.scoring.aliases import Aliases
from sqlnb.scoring.bin_grid import BinGrid, plan_bin_grid
from sqlnb.scoring.parameter_sources import InlineParameters, TableParameters
from sqlnb.scoring.plan import ScoringPlan, plan_scoring, select_polynomial_terms
from sqlnb.sources.checks import Check
from sqlnb.sources.columns import Bindings
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql


@dataclass(frozen=True)
class WideConstants:
    """The parameters that the wide layout writes into its expressions, by term id."""

    coefficients: Mapping[int, Sequence[Coefficients]] = field(default_factory=dict)
    polynomial_terms: Sequence[Term] = ()
    arrays: Mapping[int, ArrayLookup] = field(default_factory=dict)
    is_relative: bool = False  # whether evidence is relative to the first class

    def get_polynomials(self, class_: ClassLabel) -> list[Coefficients]:
        return [self.coefficients[term.id][class_.id - 1] for term in self.polynomial_terms]


@dataclass(frozen=True)
class ScoringQuery:
    """A model, the rows to score, and the plan. Templates take it as `query`."""

    dialect: Dialect
    spec: ModelSpec
    source: Relation
    bindings: Bindings
    parameters: TableParameters | InlineParameters
    classes: Sequence[ClassLabel]
    plan: ScoringPlan = field(default_factory=ScoringPlan)
    constants: WideConstants = field(default_factory=WideConstants)
    edges: Sql | None = None  # the bin edges, where SQL computes them
    checks: Sequence[Check] = ()  # evaluated as the query runs
    needs_events: bool = False  # It also unpivots the input, which takes the text of each bin.
    has_known_spellings: bool = False  # Every category is NULL or spelled as in training, so none is normalized.

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases([*self.spec.terms, *self.spec.input_terms], self.classes)

    @property
    def is_wide(self) -> bool:
        return self.plan.layout == "wide"

    @property
    def source_keys(self) -> tuple[str, ...]:
        """The partition keys as a row has them. With pooling, a later stage replaces an unknown segment."""
        return ("nb_own_segment",) if self.spec.pooling else self.spec.partition_keys

    @property
    def is_exported(self) -> bool:
        return isinstance(self.parameters, InlineParameters)

    @property
    def derives_for_events(self) -> bool:
        """Whether the query derives likelihoods for the values in `nb_events` alone, and not for the vocabulary."""
        reads_vocabulary = self.spec.length_normalized_terms or self.spec.has_raw_tables
        return self.parameters.derives_likelihoods(self.dialect) and not reads_vocabulary

    @property
    def joined_terms(self) -> list[Term]:
        return [term for term in self.spec.lookup_terms if term.id not in self.constants.arrays]

    @property
    def text_terms(self) -> list[Term]:
        return [term for term in self.spec.scored_terms if term.shape == "tokens"]

    @cached_property
    def lookup_classes(self) -> Sequence[ClassLabel]:
        """The classes that have a column of evidence."""
        return self.classes[self.constants.is_relative :]

    @cached_property
    def direct_terms(self) -> list[Term]:
        """The terms that are not part of a polynomial."""
        polynomial_ids = {term.id for term in self.constants.polynomial_terms}
        return [term for term in self.spec.scored_terms if term.id not in polynomial_ids]

    def get_class_aliases(self, role: str) -> list[Sql]:
        return [self.aliases.for_class(role, class_) for class_ in self.classes]

    def has_array_per_class(self, term: Term) -> bool:
        """DuckDB reads an array quickly once per dictionary entry, but slowly once per row."""
        is_encoded = self.source.is_dictionary_encoded and not self.bindings[term.column.name].is_numeric
        return is_encoded or not self.dialect.has_lists or len(self.lookup_classes) <= LIMITS.max_classes_with_own_array

    def normalizes(self, term: Term) -> bool:
        return term.is_normalized and not self.has_known_spellings

    def stores_match(self, term: Term) -> bool:
        """Whether the index of a normalized value is read by several arrays, and so is a column."""
        is_part = self.is_indexed and any(term in interaction.components for interaction in self.spec.interactions)
        return self.normalizes(term) and (is_part or (self.has_array_per_class(term) and len(self.lookup_classes) > 1))

    @cached_property
    def is_indexed(self) -> bool:
        """Whether a tuned model's bins and combinations are found by number, and not by text."""
        spec, arrays = self.spec, self.constants.arrays
        parts = [spec.main_terms[name] for term in spec.interactions for name in term.column_names]
        terms = [*parts, *(term for term in spec.effect_terms if term.kind != "categorical")]
        return (
            bool(spec.effect_terms and arrays)
            and not self.needs_events
            and all(term.id in arrays and not arrays[term.id].has_shared_keys for term in terms)
            and all(len(arrays[t.id].values) == prod(map(self.count_levels, t.components)) for t in spec.interactions)
        )

    @cached_property
    def bin_grids(self) -> dict[Term, BinGrid]:
        return {
            term: grid
            for term in self.spec.effect_terms
            if self.is_indexed and (grid := plan_bin_grid(term.edges, LIMITS.max_grid_cells))
        }

    def get_lookup(self, term: Term) -> tuple[Term, ArrayLookup]:
        """The term whose value is looked up, and its array."""
        array = self.constants.arrays[term.id]
        return (raw, array.unescaped) if (raw := self.get_input_term(term)) is not term else (term, array)

    def get_input_term(self, term: Term) -> Term:
        """An indexed category is not joined into an interaction's text, so it skips the slow cleaning and escaping."""
        is_raw = self.is_indexed and term.is_normalized and term.id in self.constants.arrays and not term.components
        return replace(term, kind=Categorical()) if is_raw else term

    def count_levels(self, axis: Term) -> int:
        main = self.spec.main_terms[axis.name]
        return len(self.constants.arrays[main.id].values) - len(main.edges) + len(axis.edges)

    def list_coarse_indexes(self, axis: Term) -> list[int]:
        """For each index of a number's main term, that of its coarser `axis`: unseen, each bin, and missing."""
        main = self.spec.main_terms[axis.name]
        levels = [*(bisect_left(axis.edges, edge) for edge in main.edges), len(axis.edges), len(axis.edges) + 1]
        return [1, *(level + 2 for level in levels[: self.count_levels(main)])]


def create_scoring_query(
    snapshot: ModelSnapshot,
    source: Relation,
    bindings: Bindings,
    dialect: Dialect | None = None,
    parameters: TableParameters | InlineParameters | None = None,
    *,
    plan: ScoringPlan | None = None,
) -> ScoringQuery:
    """By default the query runs in the snapshot's engine and reads the snapshot's tables."""
    dialect, spec, classes = dialect or snapshot.engine.dialect, snapshot.spec, snapshot.classes
    if parameters is None:
        allows_arrays = dialect.has_lists or not spec.effect_terms
    else:  # Stored tables may change after the query is written, and another engine normalizes keys its own way.
        is_inlined = isinstance(parameters, InlineParameters)
        allows_arrays = is_inlined and dialect.has_lists and snapshot.engine.dialect.has_lists
    get_sizes = snapshot.get_vocabulary_sizes if allows_arrays else dict
    plan = plan or plan_scoring(spec, len(classes), dialect, source.row_count, get_sizes)
    if plan.layout == "long":
        parameters = parameters or TableParameters(_get_long_tables(snapshot))
        return ScoringQuery(dialect, spec, source, bindings, parameters, classes)
    coefficients, is_relative = snapshot.coefficients, snapshot.is_relative
    stable_ids = {term_id for term_id, by_class in coefficients.items() if is_relative and by_class[0].is_stable}
    constants = WideConstants(
        coefficients, select_polynomial_terms(spec, stable_ids), snapshot.get_arrays(plan.array_terms), is_relative
    )
    parameters = parameters or TableParameters(snapshot.tables)
    return ScoringQuery(dialect, spec, source, bindings, parameters, classes, plan, constants)


def _get_long_tables(snapshot: ModelSnapshot) -> Mapping[str, Sql]:
    """With the likelihoods, if they are stored or worth caching."""
    if "likelihoods" in snapshot.tables or "likelihoods" not in snapshot.spec.tables or snapshot.engine.is_shared:
        return snapshot.tables
    max_size = LIMITS.max_cached_sparsity * sum(summary.cells for summary in snapshot.summaries.values())
    is_dense = count_likelihoods(snapshot.summaries, snapshot.spec.terms) <= max_size
    return snapshot.get_all_tables() if is_dense else snapshot.tables
