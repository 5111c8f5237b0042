"""The training sequence of `fit`, `classify` and `cross_validate`. generation.py prints the same steps as SQL."""

from contextlib import ExitStack
from dataclasses import replace

from sqlnb import sql_tuning
from sqlnb.analysis import leakage
from sqlnb.engines import Engine, Relation
from sqlnb.errors import OptionError
from sqlnb.parameters.snapshot import upload_corrections
from sqlnb.parameters.statistics import Statistics
from sqlnb.sources.source import Source
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.options import FitOptions
from sqlnb.training import counting
from sqlnb.training.counting import TrainingPlan


def train_model(
    engine: Engine, source: Source, fit_options: FitOptions, temp_tables: ExitStack
) -> tuple[ModelSpec, Statistics]:
    if fit_options.groups is not None and not fit_options.is_tuning:
        raise OptionError("In a fit, groups applies only to the folds of tune= (--tune). Use exclude= instead.")
    plan, statistics = train_textbook_model(engine, source, fit_options, temp_tables)
    if fit_options.is_tuning:
        return tune_model(engine, source, plan, fit_options, temp_tables)
    corrections = upload_corrections(engine, plan.spec, fit_options.corrections, temp_tables)
    return plan.spec, replace(statistics, corrections=corrections)


def train_textbook_model(
    engine: Engine, source: Source, fit_options: FitOptions, temp_tables: ExitStack
) -> tuple[TrainingPlan, Statistics]:
    plan, statistics = counting.count_source(engine, source, fit_options, temp_tables)
    if not isinstance(fit_options.tune, ModelSpec):
        leakage.warn_of_leaks(engine, source, plan.spec, plan.bindings, statistics.summaries)
    return plan, statistics


def tune_model(
    engine: Engine, rows: Relation, plan: TrainingPlan, fit_options: FitOptions, temp_tables: ExitStack
) -> tuple[ModelSpec, Statistics]:
    if fit_options.tune == "sql":
        return sql_tuning.tune_spec(engine, rows, plan, temp_tables)
    if plan.spec.segment:  # Corrections are fitted per value, so they would carry one segment's rows into another.
        return sql_tuning.tune_spec(engine, rows, counting.add_date_differences(engine, plan), temp_tables)
    from sqlnb.tuning import tune_spec  # It needs an extra.

    return tune_spec(engine, rows, plan, temp_tables)
