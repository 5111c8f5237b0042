"""A frozen description of a model: its target, features and settings. It touches no database."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from sqlnb.errors import Error, OptionError, format_values, require_integer, require_number
from sqlnb.kinds import DATE_PARTS, Binned, Counted, Kind, Tokens
from sqlnb.spec.datatypes import SQL_TYPE, Type, format_class, parse_value
from sqlnb.spec.limits import DEFAULT_MAX_INTERACTIONS, MAX_FEATURES, MAX_INTERACTIONS
from sqlnb.spec.stored_rules import StoredRules
from sqlnb.terms import Distribution, Transform

Shape = Literal["value", "tokens", "count", "normal"]
# How text is compared. See common/normalization.sql. Format 1 compares it exactly, except in a schemaless file.
Matching = Literal["normalized", "exact", "exact_in_tables"]
SQL_TUNING_NOTE = "Tuned in SQL: quantile bins, and a weight per feature."  # part of the stored format
OPERATIONS = (*DATE_PARTS, "elapsed", "duration", "segment")
SEGMENT_KEY = "nb_segment"


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    matching: Matching = field(default="normalized", compare=False)
    missing_markers: tuple[str, ...] = field(default=(), compare=False)
    # A derived column is not in the source: `operation` computes it from the `inputs`.
    operation: str | None = None
    inputs: tuple[Column, ...] = ()

    def __post_init__(self) -> None:
        if self.operation not in (OPERATIONS if self.inputs else [None]):
            raise ValueError(f"not a derived column: {self}")
        are_strings = all(isinstance(text, str) for text in (self.name, *self.missing_markers))
        if not are_strings or self.type not in get_args(Type) or self.matching not in get_args(Matching):
            raise ValueError(f"not a column: {self}")

    @property
    def source_columns(self) -> tuple[Column, ...]:
        return self.inputs or (self,)

    @property
    def is_normalized(self) -> bool:
        return self.type == "text" and self.matching == "normalized"


@dataclass(frozen=True)
class Term:
    """One term of the score. `weight` multiplies its log probability; only tuning changes it from 1."""

    id: int
    column: Column
    kind: Kind
    weight: float = 1.0
    components: tuple[Term, ...] = ()
    reason: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        require_integer("a feature's id", self.id, 1)
        require_number("a term's weight", self.weight, -math.inf)
        if self.components:
            return
        if self.column.type == "other" or (self.column.type in ("date", "time") and self.kind != "categorical"):
            raise OptionError(f"Column {self.name!r} has a type that cannot be {self.kind}. Cast it, or exclude it.")
        if self.column.type == "list" and self.transform.output != "tokens":
            raise OptionError(f"Column {self.name!r} holds lists: use multinomial, bernoulli or complement.")
        if (
            isinstance(self.kind, Tokens)
            and self.shape == "count"
            and (options := self.kind.options().keys() - {"alpha"})
        ):
            raise OptionError(f"Column {self.name!r} holds numbers, and {format_values(options)} applies only to text.")

    @property
    def name(self) -> str:
        return " & ".join(self.column_names)

    @property
    def column_names(self) -> list[str]:
        return [part.column.name for part in self.components or [self]]

    @property
    def edges(self) -> tuple[float, ...]:
        return self.kind.edges or () if isinstance(self.kind, Binned) else ()

    @property
    def shape_row(self) -> tuple[int, ...]:
        """Its row in scoring/raw_tables.sql."""
        return self.id, len(self.column_names), int(self.shape == "value")

    @property
    def axes_row(self) -> tuple[int, ...]:
        """Its row in parameters/cells.sql. An absent axis is -1."""
        axis_ids = [part.id for part in self.components or [self]]
        return self.id, int(self.is_normalized), *axis_ids, *[-1] * (3 - len(axis_ids))

    @property
    def transform(self) -> Transform:
        return self.kind.get_transform(self.column.type)

    @property
    def distribution(self) -> Distribution:
        return self.kind.distribution

    @property
    def shape(self) -> Shape:
        """What a row gives: one value, many tokens, a count, or a normally distributed number."""
        if self.transform.output != "number":
            return self.transform.output
        return "normal" if self.distribution.statistics == "moments" else "count"

    @property
    def is_normalized(self) -> bool:
        """Whether its values are looked up by their normalized key."""
        return any(part.kind == "categorical" and part.column.is_normalized for part in self.components or [self])

    @property
    def reads_number(self) -> bool:
        return self.transform.reads_number

    @property
    def token(self) -> str | None:
        """The value under which a count column's total is kept."""
        return self.distribution.sum_label if self.shape == "count" else None

    @property
    def is_bag_of_words(self) -> bool:
        """Can tokens be counted without knowing which document they are in?"""
        return isinstance(self.kind, Tokens) and self.kind.sizes == (1,) and not self.kind.once_per_document

    @property
    def splits_on_spaces(self) -> bool:
        plain = not {"pattern", "characters", "normalize"} & self.kind.options().keys()
        return self.is_bag_of_words and plain and self.column.type == "text"

    @property
    def is_limited(self) -> bool:
        return bool({"min_count", "max_vocabulary"} & self.kind.options().keys())


@dataclass(frozen=True)
class ModelSpec:
    target: Column
    terms: tuple[Term, ...]
    alpha: float = 1.0
    ddof: int = 1
    var_smoothing: float = 0.0
    priors: Literal["uniform"] | tuple[tuple[str, float], ...] | None = None
    weight: str | None = None
    # Non-null columns that the statistics and every derived table are grouped by: each combination is its own model.
    partition_keys: tuple[str, ...] = ()
    segment: Column | None = None  # It gives the partition key `SEGMENT_KEY`.
    pooling: float = 0.0
    rules: StoredRules = field(default=StoredRules(), compare=False)
    # What tuning chose, beyond the features.
    tuning: str | None = None
    biases: tuple[tuple[str, float], ...] = ()
    prior_smoothed_term_ids: tuple[int, ...] = ()
    has_corrections: bool = False  # It scores through parameters/effects.sql. A tuned model of format 1 does not.
    max_interactions: int = DEFAULT_MAX_INTERACTIONS
    # The target's exact type in DuckDB, or the labels of its ENUM.
    target_type: str | None = field(default=None, compare=False)
    levels: tuple[str, ...] = field(default=(), compare=False)
    # The features whose statistics hold a blank value, or several spellings with one normalized key.
    variant_feature_ids: tuple[int, ...] = field(default=(), compare=False)
    # Notes on how the model came about.
    excluded_columns: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    unlabelled: int = field(default=0, compare=False)
    fit_ids: tuple[str, ...] = field(default=(), compare=False)  # a token for each fit whose rows it holds
    batches: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha)
        require_number("pooling", self.pooling)
        require_integer("ddof", self.ddof, 0, 100)
        require_number("var_smoothing", self.var_smoothing)
        require_integer("max_interactions", self.max_interactions, 0, MAX_INTERACTIONS)
        for feature_id in self.variant_feature_ids:
            require_integer("a feature's id", feature_id, 1)
        if self.target_type and not SQL_TYPE.fullmatch(self.target_type):
            raise ValueError(f"{self.target_type!r} is not a known SQL type")
        if len(self.terms) > MAX_FEATURES:
            raise create_feature_limit_error(len(self.terms))
        derived_names = {term.column.name for term in self.terms if term.column.operation not in (None, "duration")}
        if clashes := derived_names & {column.name for column in self.columns}:
            raise OptionError(f"Column {min(clashes)!r} has the name of a feature derived from a date. Rename it.")
        if any(self.get_alpha(feature) == 0 for feature in self.get_terms_by_kind("complement")):
            raise OptionError("The complement kind needs an alpha above 0: its weights are infinite without one.")
        if isinstance(self.priors, tuple):
            total = sum(require_number(f"The prior of {name!r}", share, 0, 1) for name, share in self.priors)
            if abs(total - 1) > 1e-6:
                raise OptionError(f"priors must add up to 1, not {total:g}.")
        elif self.priors not in (None, "uniform"):
            raise OptionError(f'priors must be "uniform" or a mapping of class to share, not {self.priors!r}.')

    def with_priors(self, priors: str | Mapping[Any, float] | None) -> Self:
        if isinstance(priors, Mapping):
            return replace(self, priors=tuple(sorted((format_class(k), v) for k, v in priors.items())))
        if priors is None and self.terms and len(self.get_terms_by_kind("complement")) == len(self.terms):
            priors = "uniform"
        if isinstance(priors, tuple):
            priors = list(priors)
        return replace(self, priors=priors)  # type: ignore[arg-type]  # checked on construction

    def with_segments(self, columns: Iterable[Column]) -> Self:
        """With a model for each combination of the values of `columns` or, if there are none, one for all rows."""
        if not (inputs := tuple(replace(column, matching="exact") for column in columns)):
            return replace(self, segment=None, partition_keys=(), pooling=0.0)
        for column in inputs:
            if column.name in (self.target.name, self.weight):
                raise OptionError(f"{column.name!r} is the target or the weight, so it cannot also be in by.")
            if column.type in ("time", "list", "other"):
                raise OptionError(f"Column {column.name!r} has a type that cannot identify a segment. Cast it to text.")
        segment = Column(" & ".join(column.name for column in inputs), "text", operation="segment", inputs=inputs)
        return replace(self, segment=segment, partition_keys=(SEGMENT_KEY,))

    @property
    def segment_columns(self) -> tuple[Column, ...]:
        return self.segment.inputs if self.segment else ()

    def assume_variants(self) -> Self:
        """For SQL that will read statistics which are not known yet."""
        return replace(self, variant_feature_ids=tuple(f.id for f in self.terms if f.is_normalized))

    def has_variants(self, features: Iterable[Term]) -> bool:
        return any(feature.id in self.variant_feature_ids for feature in features)

    @property
    def columns(self) -> list[Column]:
        """The columns of the source that the model reads."""
        features = (column for term in self.terms for column in term.column.source_columns)
        return [self.target, *features, *self.segment_columns]

    def parse_class(self, text: str) -> Any:
        """A class as a Python value of the target's type."""
        return parse_value(text, self.target.type)

    def get_terms_by_shape(self, *shapes: Shape) -> list[Term]:
        return [feature for feature in self.terms if feature.shape in shapes]

    def get_terms_by_kind(self, name: str) -> list[Term]:
        return [feature for feature in self.terms if feature.kind == name]

    def get_alpha(self, feature: Term) -> float:
        own = feature.kind.alpha if isinstance(feature.kind, Counted) else None
        return float(self.alpha if own is None else own)

    @cached_property
    def scored_terms(self) -> list[Term]:
        """The terms that add to a score, or that hold a column's value for its interactions."""
        if self.has_corrections:  # A number's coarser terms are merged into its first.
            firsts = {term.name: term.id for term in reversed(self.terms)}
            return [term for term in self.terms if term.shape == "tokens" or firsts[term.name] == term.id]
        weighted = [term for term in self.terms if term.weight] or self.terms[:1]
        parts = {part.name: part for term in weighted for part in term.components}
        ids = {term.id for term in (parts | {t.name: t for t in weighted if t.shape == "value"}).values()}
        return [term for term in self.terms if term.id in ids or term.weight or term is weighted[0]]

    @cached_property
    def main_terms(self) -> dict[str, Term]:
        """By column, its first scored term, under which all of the column's evidence is reported."""
        terms: dict[str, Term] = {}
        for term in self.scored_terms:
            if not term.components:
                terms.setdefault(term.name, term)
        return terms

    @cached_property
    def interactions(self) -> list[Term]:
        return [term for term in self.scored_terms if term.components]

    @cached_property
    def effect_terms(self) -> list[Term]:
        """The terms that have a table in parameters/effects.sql."""
        return [term for term in self.scored_terms if self.has_corrections and term.shape == "value"]

    @property
    def is_tuned_in_sql(self) -> bool:
        return self.tuning == SQL_TUNING_NOTE

    @property
    def has_raw_tables(self) -> bool:
        """Whether it is tuned but scores through tables that are not purified, as a model of format 1 does."""
        return bool(self.biases) and not self.has_corrections

    def corrects_tokens(self, terms: Iterable[Term]) -> bool:
        return self.has_corrections and any(term.shape == "tokens" for term in terms)

    @cached_property
    def pooled_term_ids(self) -> list[int]:
        """The terms whose tokens are reported as one sum, since they are parts of the words of another term."""
        texts = [(term, self.main_terms[term.name]) for term in self.scored_terms if term.shape == "tokens"]
        return [term.id for term, main in texts if "characters" in term.kind.options().keys() - main.kind.options()]

    def list_bins(self) -> list[tuple[object, ...]]:
        """The rows of `nb_bins` in parameters/cells.sql: each bin, and the range of main bins that it covers."""
        rows: list[tuple[object, ...]] = []
        for term in self.terms:
            if isinstance(term.kind, Binned):
                main = self.main_terms[term.name]
                lasts = [*(bisect_left(main.edges, edge) for edge in term.edges), len(main.edges)]
                bins = zip(term.kind.labels, [-1, *lasts], lasts, strict=False)
                rows += [(term.id, label, main.id, previous + 1, last) for label, previous, last in bins]
        return rows

    @cached_property
    def lookup_terms(self) -> list[Term]:
        return [feature for feature in self.scored_terms if feature.shape in ("value", "tokens")]

    @cached_property
    def numeric_terms(self) -> list[Term]:
        """The features that add a formula of one number. Bernoulli text adds a constant."""
        return [f for f in self.scored_terms if f.transform.output == "number" or f.distribution.has_baseline]

    @cached_property
    def input_terms(self) -> list[Term]:
        """The features whose columns scoring reads."""
        needed = {part.id for feature in self.scored_terms for part in feature.components or [feature]}
        return [feature for feature in self.terms if feature.id in needed]

    @property
    def input_columns(self) -> list[Column]:
        """The columns of the source that scoring reads."""
        return [*(column for term in self.input_terms for column in term.column.source_columns), *self.segment_columns]

    @property
    def length_normalized_terms(self) -> list[Term]:
        return [f for f in self.scored_terms if isinstance(f.kind, Tokens) and f.kind.normalize]

    @cached_property
    def name_rows(self) -> list[tuple[object, ...]]:
        """The rows of `feature_names` in scoring/terms.sql. Tuning can make several terms of one column."""
        ranks = {name: rank for rank, name in enumerate(sorted({f.name for f in self.scored_terms}))}
        return [(f.id, ranks[f.name], f.name, f.shape, f.distribution.name) for f in self.scored_terms]

    @property
    def attribution_rows(self) -> list[tuple[object, ...]]:
        """The rows of `by_column` in scoring/terms.sql: the share of each term that each of its columns gets."""
        rows: list[tuple[object, ...]] = []
        for term in self.scored_terms:
            role = "interaction" if term.components else "pooled" if term.id in self.pooled_term_ids else term.shape
            for axis, name in enumerate(term.column_names, 1):
                column_id = term.id if role == "pooled" else self.main_terms[name].id
                rows.append((term.id, column_id, axis, 1 / len(term.column_names), role))
            if self.has_raw_tables and term.shape == "value":
                rows.append((term.id, 0, 0, 0.0, "intercept"))
        return rows

    @property
    def fractional_term_ids(self) -> list[int]:
        """The categories that may be fractions, which each engine spells its own way."""
        return [f.id for f in self.get_terms_by_kind("categorical") if f.column.type == "number"]

    @property
    def can_rule_out(self) -> bool:
        return any(self.get_alpha(f) == 0 for f in self.scored_terms if f.shape != "normal")

    @property
    def tables(self) -> list[str]:
        """The tables that a model of this description has."""
        derived = {
            "corrections": self.has_corrections,
            "likelihoods": self.get_terms_by_shape("value", "tokens", "count"),
            "gaussians": self.get_terms_by_shape("normal"),
            "effects": self.effect_terms,
        }
        return ["statistics", "priors", *(name for name, is_needed in derived.items() if is_needed)]

    def get_count_settings(self, features: Iterable[Term]) -> list[tuple[object, ...]]:
        """The rows of `nb_features` in parameters/likelihoods.sql."""
        rows: list[tuple[object, ...]] = []
        for f in features:
            pool = (f.distribution.pool_id or f.id) if f.shape == "count" else f.id
            limits = float(getattr(f.kind, "min_count", 0)), getattr(f.kind, "max_vocabulary", None)
            rows.append((f.id, f.name, f.distribution.name, pool, f.token, self.get_alpha(f), *limits, f.weight))
        return rows

    def get_gaussian_settings(self) -> list[tuple[object, ...]]:
        """The rows of `nb_features` in parameters/gaussians.sql."""
        rows: list[tuple[object, ...]] = []
        for f in self.get_terms_by_shape("normal"):
            own = f.kind.options()
            rows.append(
                (f.id, f.name, f.weight, own.get("var_smoothing", self.var_smoothing), own.get("max_deviations"))
            )
        return rows


def create_feature_limit_error(count: int) -> Error:
    return OptionError(f"{count:,} features is over the limit of {MAX_FEATURES:,}. Choose some with features=.")
