"""Infers a model's features and their kinds. The result depends on the set of training rows alone.

The first rows determine a kind only where they prove it. Otherwise they predict which columns are categorical, which
saves a scan: those are counted as categories, and `revise` then infers their kinds from the counts.
"""

import re
from dataclasses import replace

from sqlnb.engines import Engine
from sqlnb.errors import DataError, OptionError, format_values
from sqlnb.kinds import Categorical, DateParts, Gaussian, Kind, Tokens
from sqlnb.parameters.statistics import Statistics, TermSummary
from sqlnb.sources.columns import bind_as_is
from sqlnb.sources.source import Source
from sqlnb.spec.datatypes import NUMBERS, SQL_TYPE, get_temporal_type
from sqlnb.spec.dates import expand_column
from sqlnb.spec.limits import MAX_FEATURES
from sqlnb.spec.model_spec import Column, ModelSpec, Term, create_feature_limit_error
from sqlnb.spec.options import FitOptions, list_names
from sqlnb.training import default_kinds
from sqlnb.training.default_kinds import Default
from sqlnb.training.profiling import HEAD_ROW_COUNT, Profile, Profiler


class SpecInference:
    def __init__(self, engine: Engine, source: Source, fit_options: FitOptions) -> None:
        self._engine, self._source, self._fit_options = engine, source, fit_options
        self._target = target = source.find_column(fit_options.target)
        self._weight = weight = source.find_column(fit_options.weight) if fit_options.weight is not None else None
        self._kinds = {source.find_column(name): kind for name, kind in fit_options.given_kinds.items()}
        self._exact_names = set(map(source.find_column, fit_options.exact))
        self._candidates = self._find_candidates()
        if source.get_column_type(target) in ("list", "other"):
            raise DataError(
                f"The target {target!r} is a {source.columns[target]}, which cannot be a class. Cast it to text."
            )

        self.row_count = engine.count_rows(source.sql)
        weight_binding = None if weight is None else bind_as_is(source, weight)
        self._profiler = Profiler(engine, source, bind_as_is(source, target), weight_binding, self.row_count)
        names = [name for name in self._candidates if source.get_column_type(name) in (*NUMBERS, "text", "boolean")]
        segment_names = [
            name for name in map(source.find_column, fit_options.by) if source.get_column_type(name) != "list"
        ]
        self.profiles = self._profiler.profile_first_rows([*dict.fromkeys([target, *names, *segment_names])])
        self._guessed_names: set[str] = set()
        self._token_reasons: dict[str, str | None] = {}
        if self.row_count > HEAD_ROW_COUNT:
            unproven = [name for name in names if name not in self._kinds and not self._is_proven(name)]
            self._guessed_names = set(filter(self._is_likely_category, unproven))
            samples = self._profiler.profile_sample([name for name in unproven if name not in self._guessed_names])
            # A vocabulary that is larger than the first rows repeats only in a sample of its values.
            self._guessed_names |= {
                name
                for name, sample in samples.items()
                if source.get_column_type(name) == "text" and not sample.decimal_count
                if 0 < 2 * sample.distinct_count < sample.non_null_count
            }
            unguessed = [name for name in unproven if name not in self._guessed_names]
            self.profiles |= self._profiler.profile_all_rows(unguessed, samples)

    @property
    def target_spec(self) -> ModelSpec:
        """A spec with no terms, whose statistics are the class counts."""
        return replace(self._fit_options.create_spec(self._get_column(self._target), ()), weight=self._weight)

    def infer_spec(self) -> ModelSpec:
        terms: list[Term] = []
        excluded_columns = []
        for name in self._candidates:
            column, (kind, reason) = self._get_column(name), self._get_kind(name)
            if kind is None:
                excluded_columns.append((name, reason))
            else:
                kind = adapt_kind(kind, column, self._engine.dialect.regex_mode)
                for feature in expand_column(column, kind, self._get_end_column, self._source.columns[name]):
                    terms.append(Term(len(terms) + 1, *feature, reason=reason))
        if not terms:
            reasons = (
                "; ".join(f"{name!r} is {reason}" for name, reason in excluded_columns[:8])
                or "there is no other column"
            )
            raise DataError(
                f"No column of {self._source.label} can be a feature: {reasons}. kinds= (--kind) overrides this."
            )
        spec = self._fit_options.create_spec(self._get_column(self._target), terms)
        spec = replace(spec, weight=self._weight, excluded_columns=tuple(excluded_columns))
        segment_names = dict.fromkeys(map(self._source.find_column, self._fit_options.by))
        return self._add_target_type(spec.with_segments(map(self._get_column, segment_names)))

    def revise(self, spec: ModelSpec, statistics: Statistics) -> None:
        """Replaces the guesses by what the `statistics` of `spec` show, and tests whether its tokens can generalize."""
        guessed = [term for term in spec.terms if term.name in self._guessed_names]
        token_terms = [
            term for term in spec.get_terms_by_shape("tokens") if term.name not in (self._kinds | self._token_reasons)
        ]
        token_terms = token_terms if self._fit_options.features is None else []
        # For plain words, the summary has every count that inference reads, which usually saves a statement.
        profiles = {
            term.name: Profile(summary.non_null_count, summary.vocabulary, summary.singleton_count)
            for term in guessed
            if term.column.type == "text" and (summary := statistics.summaries.get(term.id))
            if not summary.has_formatted_text
        }
        unprofiled = [term for term in guessed + token_terms if term.name not in profiles]
        profiles |= self._profiler.profile_statistics(statistics.table, unprofiled)

        self._guessed_names = set()
        self.profiles |= {term.name: profiles[term.name] for term in guessed}
        # These may be estimated in a scan, so they are scanned whatever the first rows suggested.
        high_cardinality_names = [
            term.name for term in guessed if 2 * profiles[term.name].distinct_count > profiles[term.name].non_null_count
        ]
        samples = self._profiler.profile_sample(high_cardinality_names)
        self.profiles |= self._profiler.profile_all_rows(high_cardinality_names, samples)

        name_terms = [term for term in token_terms if default_kinds.may_hold_names(term.column)]
        z_scores = self._profiler.measure_association(statistics.table, name_terms)
        for term in token_terms:
            row_count = statistics.summaries.get(term.id, TermSummary()).non_null_count
            self._token_reasons[term.name] = default_kinds.get_token_exclusion_reason(
                term.column,
                profiles[term.name],
                row_count,
                z_scores.get(term.id),
            )

    def _get_column(self, name: str) -> Column:
        markers = tuple(self._source.missing_markers.get(name, ()))
        return Column(
            name, self._source.get_column_type(name), "exact" if name in self._exact_names else "normalized", markers
        )

    def _get_end_column(self, name: str) -> Column:
        if (name := self._source.find_column(name)) == self._target:
            raise OptionError(f"{name!r} is the target, so it cannot also be the until of a feature.")
        return self._get_column(name)

    def _get_temporal_kind(self, name: str, profile: Profile) -> Default | None:
        temporal_type = get_temporal_type(self._source.columns[name])
        if temporal_type == "interval":
            is_supported = "interval_seconds" in self._engine.dialect.functions
            return Default(Gaussian(), "an interval, in days") if is_supported else None
        is_date = temporal_type or 0 < profile.date_count == profile.non_null_count - profile.marker_count
        is_requested = self._fit_options.features is not None and not self._source.is_enum(name)
        return Default(DateParts(), "part of a date") if is_date and is_requested else None

    def _get_kind(self, name: str) -> Default:
        profile, is_requested = self.profiles.get(name, Profile()), self._fit_options.features is not None
        if name in self._kinds:
            return Default(self._kinds[name], "as asked")
        if name in self._source.index_columns and not is_requested:
            return Default(None, "a row index")
        if reason := self._token_reasons.get(name):
            return Default(None, reason)
        if name in self._guessed_names:
            return Default(Categorical(), "a guess")
        if temporal_default := self._get_temporal_kind(name, profile):
            return temporal_default
        default = default_kinds.get_default_kind(self._get_column(name), profile, is_requested=is_requested)
        return Default(Categorical(), "an enum") if self._source.is_enum(name) and profile.non_null_count else default

    def _is_proven(self, name: str) -> bool:
        column, profile = self._get_column(name), self.profiles[name]
        if column.type == "boolean" or self._source.is_enum(name):
            return profile.non_null_count > 0
        is_measure = column.type in NUMBERS and profile.flag_count < profile.non_null_count
        return is_measure and not default_kinds.depends_on_all_numbers(column, profile)

    def _is_likely_category(self, name: str) -> bool:
        profile = self.profiles[name]
        if self._source.get_column_type(name) in NUMBERS:
            return 0 < profile.flag_count == profile.non_null_count
        return profile.distinct_count < 0.9 * profile.non_null_count and not profile.decimal_count

    def _find_candidates(self) -> list[str]:
        source, fit_options, target, weight = self._source, self._fit_options, self._target, self._weight
        if weight == target:
            raise OptionError(f"{target!r} cannot be both the target and the weight.")
        excluded = {target, weight, *map(source.find_column, fit_options.exclude)}
        excluded |= set(map(source.find_column, [*list_names(fit_options.groups), *fit_options.by]))
        requested = (
            None if fit_options.features is None else list(dict.fromkeys(map(source.find_column, fit_options.features)))
        )
        if conflicts := {target, weight} & set(requested or ()):
            raise OptionError(
                f"{format_values(conflicts)} is the target or the weight, so it cannot also be a feature."
            )
        candidates = [name for name in (source.columns if requested is None else requested) if name not in excluded]
        if unused := self._kinds.keys() - set(candidates):
            raise OptionError(f"kinds names {format_values(sorted(unused))}, which is not among the features.")
        if len(candidates) > MAX_FEATURES:
            raise create_feature_limit_error(len(candidates))
        return candidates

    def _add_target_type(self, spec: ModelSpec) -> ModelSpec:
        type_name = self._source.columns[self._target]
        if not self._engine.preserves_types or type_name in ("VARCHAR", "TEXT"):
            return spec
        if type_name.startswith("ENUM("):
            levels = re.findall(r"'((?:[^']|'')*)'", type_name)
            return replace(spec, levels=tuple(level.replace("''", "'") for level in levels))
        return replace(spec, target_type=type_name) if SQL_TYPE.fullmatch(type_name) else spec


def adapt_kind(kind: Kind, column: Column, regex: str) -> Kind:
    """Where the engine has no Unicode classes, text is split by the ASCII tokenizer."""
    if (
        regex == "ascii"
        and isinstance(kind, Tokens)
        and column.type == "text"
        and not (kind.pattern or kind.characters)
    ):
        return replace(kind, ascii=True)
    return kind
