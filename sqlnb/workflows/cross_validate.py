"""Cross-validation that counts the rows once."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from sqlnb.analysis.metrics import Evaluation
from sqlnb.analysis.outcomes import compute_metrics, compute_outcomes
from sqlnb.engines import Engine, Relation, connect
from sqlnb.errors import OptionError, require_integer
from sqlnb.parameters.snapshot import ModelSnapshot, create_temp_snapshot
from sqlnb.parameters.statistics import Statistics, count_likelihoods, summarize_statistics
from sqlnb.scoring.plan import should_score_partitions_together
from sqlnb.sources.binding import get_training_hints
from sqlnb.sources.checks import Check, run_checks
from sqlnb.sources.columns import ColumnBinding
from sqlnb.sources.source import Source, open_source
from sqlnb.spec.decisions import resolve_decision_rules, split_decision_options
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.options import FitOptions, list_names
from sqlnb.sql.fragments import Sql
from sqlnb.training.counting import TrainingPlan, add_date_differences, bind_split_column
from sqlnb.training.folds import (
    FOLD_KEY,
    Folds,
    compute_held_out_statistics,
    create_folds,
    create_periods,
    fetch_period_labels,
)
from sqlnb.training.statistics import validate_statistics
from sqlnb.workflows.fit import train_textbook_model, tune_model

DEFAULT_FOLD_COUNT, MAX_FOLDS = 5, 1_000
FOLD_COLUMN = ColumnBinding(FOLD_KEY, "integer", "integer", read_as=Sql(f"t.{FOLD_KEY}"))


def cross_validate(
    source: Any,
    target: str,
    *,
    folds: int | str = DEFAULT_FOLD_COUNT,
    time: str | None = None,
    db: Any = None,
    dialect: str | None = None,
    **options: Any,
) -> Evaluation:
    """Scores each labelled row with a model of the other folds, and measures all the rows together.

    `folds` is a number of stratified, repeatable folds, or the name of a column that gives each row's.
    With `groups`, a column such as a customer's id, the rows with one value of it share a fold.
    With `time`, the rows are split into `folds + 1` periods of that column, and each but the first is scored with
    a model of those before it. The result's `by` has each period.
    The options are those of `fit`, and the decision rules of `evaluate`. Nothing is stored.
    """
    decision, options = split_decision_options(options)
    fit_options = FitOptions(target, **options)
    if isinstance(fit_options.tune, ModelSpec) and (
        fit_options.tune.has_corrections or fit_options.tune.is_tuned_in_sql
    ):
        # The model's corrections or weights may have been fitted to the held-out rows, so each fold is tuned again.
        fit_options = FitOptions(**options["tune"].settings | {"target": target, "groups": fit_options.groups})
    split_name = _validate_split(folds, time, fit_options)
    if split_name is not None and not isinstance(fit_options.tune, ModelSpec):
        fit_options = replace(fit_options, exclude=[*fit_options.exclude, split_name])
    with closing(connect(db, dialect)) as engine, engine.acquire_connection("read"), ExitStack() as temp_tables:
        rows = open_source(engine, source, temp_tables, get_training_hints(fit_options).with_required(list_names(time)))
        plan, statistics = train_textbook_model(engine, rows, fit_options, temp_tables)
        if time is None:
            assignment, labels = _assign_folds(engine, rows, plan, folds, temp_tables), dict[int, str]()
        else:
            assignment, labels = _assign_periods(engine, rows, plan, str(time), int(folds) + 1, temp_tables)
        by = FOLD_COLUMN if labels else None
        outcomes, bindings = [], add_date_differences(engine, plan).bindings  # Tuning may add them to a fold's model.
        with closing(_train_folds(plan, statistics, assignment, fit_options)) as models:
            for model, test_rows in models:
                rules = resolve_decision_rules(model.classes, decision)
                outcomes.append(
                    compute_outcomes(model, test_rows, bindings, rules, plan.hints.row_count, temp_tables, by)
                )
        evaluation = compute_metrics(engine, plan.spec, outcomes, rules.top, by)
        return replace(evaluation, by={labels[fold]: part for fold, part in evaluation.by.items()}, by_column=time)


def _validate_split(folds: int | str, time: str | None, fit_options: FitOptions) -> str | None:
    """The name of the column that gives the folds or the periods, if any does."""
    if not isinstance(time, str | int | None):
        raise OptionError(f"time must be the name of a column of the source, not a {type(time).__name__}.")
    if isinstance(folds, str) and time is not None:
        raise OptionError("time and a column in folds each assign the rows to folds: pass only one.")
    if not isinstance(folds, str):
        require_integer("folds", folds, 2 if time is None else 1, MAX_FOLDS)
    split_name = folds if isinstance(folds, str) else None if time is None else str(time)
    if split_name is not None and fit_options.groups is not None and not fit_options.is_tuning:
        raise OptionError(
            f"{split_name!r} assigns the rows to folds, so groups would apply only to the folds of tune= (--tune). "
            "Pass one of them, or list the groups' column in exclude= (--exclude)."
        )
    return split_name


def _assign_folds(engine: Engine, rows: Source, plan: TrainingPlan, folds: int | str, temp_tables: ExitStack) -> Folds:
    by = bind_split_column(engine, rows, plan, folds) if isinstance(folds, str) else int(folds)
    assignment = create_folds(engine, plan.spec, rows, plan.bindings, by, temp_tables, groups=plan.groups)
    if not (by if isinstance(by, int) else 2) <= len(assignment.sizes) <= MAX_FOLDS:
        raise OptionError(
            f"The labelled rows make {len(assignment.sizes):,} folds. "
            f"Give folds from 2 to {MAX_FOLDS:,}, and no more than the {'groups' if plan.groups else 'rows'}."
        )
    return assignment


def _assign_periods(
    engine: Engine, rows: Source, plan: TrainingPlan, name: str, period_count: int, temp_tables: ExitStack
) -> tuple[Folds, dict[int, str]]:
    """The periods, and the label of each."""
    time = bind_split_column(engine, rows, plan, name)
    if time.source_type in ("text", "boolean"):
        run_checks(engine, rows, [Check("sortable", time)])
    periods = create_periods(engine, plan.spec, rows, plan.bindings, time, period_count, temp_tables, plan.groups)
    if len(periods.sizes) < 2:
        raise OptionError(f"The labelled rows make one period of {time.name!r}, and time= needs at least two.")
    return periods, fetch_period_labels(periods, time)


def _train_folds(
    plan: TrainingPlan, total: Statistics, folds: Folds, fit_options: FitOptions
) -> Generator[tuple[ModelSnapshot, Relation]]:
    """Yields a model and the rows to test it on: one that is partitioned by fold, or else one for each fold."""
    engine, spec = folds.engine, plan.spec
    with ExitStack() as temp_tables:
        if not fit_options.is_tuning:
            held_out = compute_held_out_statistics(engine, spec, folds, plan.bindings, temp_tables, plan.hints)
            class_count, likelihood_count = total.summaries[0].cells, count_likelihoods(total.summaries, spec.terms)
            if not spec.segment and should_score_partitions_together(
                spec, folds.sizes.values(), class_count, likelihood_count
            ):
                partitioned = create_temp_snapshot(
                    engine, replace(spec, partition_keys=(FOLD_KEY,)), held_out, temp_tables
                )
                # Decision rules name classes by id, so every partition needs them all.
                if engine.count_rows(partitioned.tables["priors"]) == class_count * len(folds.test_folds):
                    yield partitioned, folds.select_folds(folds.test_folds)
                    return
        for fold in folds.test_folds:
            with ExitStack() as fold_temp_tables:
                if fit_options.is_tuning:
                    others = folds.select_training_rows(fold)
                    fold_plan = replace(plan, hints=replace(plan.hints, row_count=others.row_count or 0))
                    fold_spec, statistics = tune_model(engine, others, fold_plan, fit_options, fold_temp_tables)
                else:
                    statistics = summarize_statistics(
                        engine, spec, engine.dialect.statements.filter_folds(held_out, [fold])
                    )
                    fold_spec = validate_statistics(engine, spec, statistics)
                yield (
                    create_temp_snapshot(engine, fold_spec, statistics.table, fold_temp_tables, statistics.corrections),
                    folds.select_folds([fold]),
                )
