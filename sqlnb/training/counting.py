"""Computes the spec and statistics of an untuned model from a source and `FitOptions`."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from sqlnb.engines import DuckDBEngine, Engine
from sqlnb.errors import DataError, Error, OptionError
from sqlnb.parameters.statistics import Statistics, TermSummary
from sqlnb.sources import labels
from sqlnb.sources.binding import bind_columns
from sqlnb.sources.checks import Check, run_checks
from sqlnb.sources.columns import Bindings, ColumnBinding, bind_as_is, bind_derived
from sqlnb.sources.source import Source
from sqlnb.spec.dates import create_difference_terms
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.options import FitOptions
from sqlnb.training.inference import SpecInference
from sqlnb.training.plan import CountingHints
from sqlnb.training.statistics import compute_statistics, fit_bin_edges, validate_statistics

MAX_PLAUSIBLE_CLASSES = 20  # a target with more is validated before the features are counted
MAX_UNCHECKED_CLASSES = 5  # no rule of `of_target` in training/problems.sql rejects so few


@dataclass(frozen=True)
class TrainingPlan:
    """The terms to count, the columns that they read, and what is known of the source."""

    spec: ModelSpec
    bindings: Bindings
    hints: CountingHints
    groups: ColumnBinding | None = None  # Rows with one value of it are held out together.


def count_source(
    engine: Engine, source: Source, fit_options: FitOptions, temp_tables: ExitStack
) -> tuple[TrainingPlan, Statistics]:
    """Infers the features, or takes those of the model in `fit_options.tune`, and counts the rows."""
    if isinstance(fit_options.tune, ModelSpec):
        if source.find_column(fit_options.target) != source.find_column(fit_options.tune.target.name):
            raise OptionError(
                f"The model in tune= (--like) predicts {fit_options.tune.target.name!r}, not {fit_options.target!r}."
            )
        hints = CountingHints(engine.count_rows(source.sql))
        plan, statistics = _count_spec(engine, source, replace(fit_options.tune, batches=()), hints, temp_tables)
    else:
        plan, statistics = _infer_and_count(engine, source, fit_options, temp_tables)
    spec = validate_statistics(engine, plan.spec, statistics)
    if len(statistics.summaries) == 1:
        raise DataError(f"No labelled row of {source.label} has a value in any feature, so there is nothing to learn.")
    spec = replace(spec, unlabelled=plan.hints.row_count - statistics.summaries[0].non_null_count)
    groups = None if fit_options.groups is None else bind_split_column(engine, source, plan, fit_options.groups)
    return replace(plan, spec=spec, groups=groups), statistics


def bind_split_column(engine: Engine, source: Source, plan: TrainingPlan, name: str) -> ColumnBinding:
    """A column that assigns rows to folds. Raises if it has a NULL, or if it is the target or a feature."""
    column = bind_as_is(source, name)
    used_names = [plan.spec.target.name, *(term.column.name for term in plan.spec.terms)]
    # The end of an elapsed time is only its reference point.
    if column.name in {plan.bindings[used_name].source_columns[0].name for used_name in used_names}:
        raise OptionError(f"{column.name!r} is the target or a feature of the model, so it cannot assign the folds.")
    if column.source_type in ("list", "other"):
        raise DataError(f"Column {column.name!r} is a {source.columns[column.name]}, which cannot assign the folds.")
    run_checks(engine, source, [Check("filled", column)])
    return column


def add_date_differences(engine: Engine, plan: TrainingPlan) -> TrainingPlan:
    """`plan` with a term for the days between each two dates that have calendar parts."""
    spec, terms = plan.spec, create_difference_terms(plan.spec)
    dates = {
        column: binding
        for term in spec.terms
        for column, binding in zip(term.column.inputs, plan.bindings[term.column.name].inputs, strict=True)
    }
    bindings = {term.name: bind_derived(engine.dialect, term.column, dates.__getitem__) for term in terms}
    return replace(plan, spec=replace(spec, terms=(*spec.terms, *terms)), bindings=plan.bindings | bindings)


def _infer_and_count(
    engine: Engine, source: Source, fit_options: FitOptions, temp_tables: ExitStack
) -> tuple[TrainingPlan, Statistics]:
    _validate_patterns(fit_options)
    inference = SpecInference(engine, source, fit_options)
    hints, target_spec = CountingHints(inference.row_count, inference.profiles), inference.target_spec
    # A target that is not a set of classes is rejected before it multiplies the counts of every feature.
    if not 0 < inference.profiles[target_spec.target.name].distinct_count <= MAX_PLAUSIBLE_CLASSES:
        labels.validate_target(
            engine, target_spec, _count_spec(engine, source, target_spec, hints, temp_tables)[1].table
        )
    spec = inference.infer_spec()
    while True:
        plan, statistics = _count_spec(engine, source, spec, hints, temp_tables)
        inference.revise(spec, statistics)
        counted_spec, spec = spec, inference.infer_spec()
        if spec == counted_spec:
            break
    if not 0 < statistics.summaries.get(0, TermSummary()).cells <= MAX_UNCHECKED_CLASSES:
        labels.validate_target(engine, spec, statistics.table)
    terms = (replace(new, kind=old.kind) for new, old in zip(spec.terms, plan.spec.terms, strict=True))
    return replace(plan, spec=replace(spec, terms=tuple(terms))), statistics


def _count_spec(
    engine: Engine, source: Source, spec: ModelSpec, hints: CountingHints, temp_tables: ExitStack
) -> tuple[TrainingPlan, Statistics]:
    bindings = bind_columns(engine, source, spec, spec.terms, labelled=True, weighted=True)
    spec = fit_bin_edges(engine, spec, source, bindings)
    statistics = compute_statistics(engine, spec, source, bindings, temp_tables, hints)
    target = bindings[spec.target.name]
    if target.is_normalized and statistics.summaries.get(0, TermSummary()).variant_count:
        label_counts = engine.dialect.macros("sources/labels").select_from_statistics(statistics.table)
        bindings[spec.target.name] = labels.merge_labels(engine, target, label_counts, None, is_strict=True)
        if bindings[spec.target.name].aliases:
            statistics = compute_statistics(engine, spec, source, bindings, temp_tables, hints)
    return TrainingPlan(spec, bindings, hints), statistics


def _validate_patterns(fit_options: FitOptions) -> None:
    """Uses a separate connection, since an invalid pattern would abort the caller's transaction."""
    for name, kind in fit_options.given_kinds.items():
        if pattern := kind.options().get("pattern"):
            with closing(DuckDBEngine()) as engine:
                try:
                    engine.fetch(engine.dialect.statements.try_pattern(pattern))
                except Error as error:
                    raise OptionError(f"The pattern of {name!r} is not a regular expression of RE2: {error}") from None
