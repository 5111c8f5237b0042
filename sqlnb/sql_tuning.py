"""`tune="sql"`: the steps that fit a weight per term in the engine. A fit runs them, and a script prints them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from sqlnb.engines import Engine, Relation
from sqlnb.kinds import Binned, Categorical, Kind, Multinomial, Tokens
from sqlnb.parameters.statistics import Statistics
from sqlnb.scoring.compiler import build_events
from sqlnb.scoring.parameter_sources import TableParameters
from sqlnb.scoring.query import ScoringQuery
from sqlnb.sources.columns import Bindings, ColumnBinding
from sqlnb.spec.model_spec import SQL_TUNING_NOTE, ModelSpec, Term
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql
from sqlnb.training.counting import TrainingPlan
from sqlnb.training.folds import list_column_names, sort_by_name
from sqlnb.training.statistics import compute_statistics, fit_bin_edges, validate_statistics

STAGING_PREFIX = "sqlnb_"  # of the roles whose tables only tuning reads


def tune_spec(
    engine: Engine, rows: Relation, plan: TrainingPlan, temp_tables: ExitStack
) -> tuple[ModelSpec, Statistics]:
    spec = create_tunable_spec(plan.spec, engine.dialect)
    spec = fit_bin_edges(engine, spec, rows, plan.bindings, is_adaptive=True)
    statistics = compute_statistics(engine, spec, rows, plan.bindings, temp_tables, plan.hints)
    with ExitStack() as step_tables:

        def create_table(_role: str, select: Sql) -> Sql:
            return engine.create_temp_table(select, step_tables)

        table = derive_weights(
            engine.dialect, spec, rows, plan.bindings, statistics.table, None, create_table, plan.groups
        )
        weights: dict[int, float] = dict(engine.fetch(engine.dialect.statements.select_all(table)))
    spec = replace(spec, terms=tuple(replace(term, weight=float(weights[term.id])) for term in spec.terms))
    return validate_statistics(engine, spec, statistics), statistics


def create_tunable_spec(spec: ModelSpec, dialect: Dialect, max_edge_count: int | None = None) -> ModelSpec:
    """Numbers become bins, whose edges are yet to be found, and all text becomes multinomial."""
    constants = dialect.macros("training/weights")
    bins, number_count = constants.MAX_BINS, sum(term.reads_number for term in spec.terms)
    if max_edge_count and number_count:
        bins = max(2, min(bins, 1 + max_edge_count // number_count))
    terms = tuple(replace(term, kind=_get_tunable_kind(term, bins, constants)) for term in spec.terms)
    value_ids = tuple(term.id for term in terms if term.shape == "value")
    return replace(spec, terms=terms, prior_smoothed_term_ids=value_ids, tuning=SQL_TUNING_NOTE)


def _get_tunable_kind(term: Term, bins: int, constants: Any) -> Kind:
    if isinstance(term.kind, Tokens) and term.shape == "tokens":
        overrides: dict[str, Any] = {"binary": term.kind.once_per_document, "normalize": False}
        return Multinomial(**{"alpha": constants.TOKEN_ALPHA} | term.kind.options() | overrides)
    if isinstance(term.kind, Categorical):
        return replace(term.kind, alpha=constants.PRIOR_ROWS)
    return Binned(bins=bins, alpha=constants.PRIOR_ROWS)


def derive_weights(
    dialect: Dialect,
    spec: ModelSpec,
    source: Relation,
    bindings: Bindings,
    statistics: Sql,
    edges: Sql | None,
    create_table: Callable[[str, Sql], Sql],
    groups: ColumnBinding | None = None,
) -> Sql:
    """A table of each `feature_id` and its `importance`. `edges` is given if the `spec` lacks them.

    `create_table` takes a step's role and query, and gives its table.
    Rows with one value of `groups` are held out together.
    """
    macros = dialect.macros("training/weights")
    names = list_column_names(bindings, groups)
    context = {"spec": spec, "source": source, "bindings": bindings, "terms": sort_by_name(spec.terms), "names": names}
    shuffled_rows = dialect.render("training/folds", **context, fold_count=1, fold_column=None, share=1)
    sample = create_table(f"{STAGING_PREFIX}sample", macros.select_sample(shuffled_rows, names, statistics, groups))
    unpooled = replace(spec, pooling=0.0)  # Every sampled row has a known segment.
    query = ScoringQuery(dialect, unpooled, Relation(sample), bindings, TableParameters({}), [], edges=edges)
    actual, weight = bindings[spec.target.name], bindings.get(spec.weight or "")
    pipeline = build_events(query, reads_parameters=False, actual=actual, weight=weight, by=groups)
    settings = macros.select_settings([(t.id, spec.get_alpha(t), int(t.shape == "value")) for t in spec.terms])
    margins = create_table(
        f"{STAGING_PREFIX}margins",
        macros.select_event_margins(pipeline, spec, statistics, settings, groups is not None),
    )
    weights = None
    for number in range(1, macros.ROUND_COUNT):
        weights = create_table(f"{STAGING_PREFIX}round_{number}", macros.select_weights(margins, settings, weights))
    return create_table("weights", macros.select_weights(margins, settings, weights))
