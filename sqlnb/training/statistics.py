"""Computes, combines and validates tables of sufficient statistics."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from sqlnb.engines import Engine, Relation
from sqlnb.errors import DataError, OptionError, format_values
from sqlnb.kinds import Binned
from sqlnb.parameters.statistics import (
    Statistics,
    TermSummary,
    count_likelihoods,
    count_segments,
    record_variants,
    summarize_statistics,
)
from sqlnb.sources.columns import Bindings
from sqlnb.spec.datatypes import find_class
from sqlnb.spec.limits import MAX_CLASSES, MAX_LIKELIHOODS
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql
from sqlnb.training.plan import CountingHints, StatisticsPlan, plan_statistics


def build_statistics_query(
    dialect: Dialect,
    spec: ModelSpec,
    source: Relation,
    bindings: Bindings,
    *,
    plan: StatisticsPlan | None = None,
    edges: Sql | None = None,
) -> Sql:
    """The SELECT of training/statistics.sql. `source` has a column for each of `spec.partition_keys`."""
    plan = plan or plan_statistics(spec, dialect, is_rescannable=source.is_rescannable)
    # A derived column is computed once, and not again for each bin edge.
    derived = {
        name: Sql(f"nb_derived_{index}") for index, (name, column) in enumerate(bindings.items()) if column.inputs
    }
    expressions = {alias: bindings[name].sql for name, alias in derived.items()}
    rows = dialect.macros("common/pipeline").add_columns(expressions, source.sql) if derived else source.sql
    bindings = bindings | {name: bindings[name].with_sql(Sql(f"t.{alias}")) for name, alias in derived.items()}
    return dialect.render("training/statistics", spec=spec, plan=plan, source=rows, bindings=bindings, edges=edges)


def compute_statistics(
    engine: Engine,
    spec: ModelSpec,
    source: Relation,
    bindings: Bindings,
    temp_tables: ExitStack,
    hints: CountingHints | None = None,
) -> Statistics:
    """The statistics of the labelled rows of `source`. If the planned shifts lose precision, counts without them."""
    for allows_shifts in (True, False):
        plan = plan_statistics(
            spec, engine.dialect, hints, is_rescannable=source.is_rescannable, allows_shifts=allows_shifts
        )
        select = build_statistics_query(engine.dialect, spec, source, bindings, plan=plan)
        statistics = summarize_statistics(engine, spec, engine.create_temp_table(select, temp_tables))
        if not any(s.has_overflow or s.has_poor_shift for id_, s in statistics.summaries.items() if id_ in plan.shifts):
            break
    return statistics


def combine_statistics(
    engine: Engine, spec: ModelSpec, parts: Sequence[tuple[int, Sql]], temp_tables: ExitStack
) -> Sql:
    """A table of the sum of the `parts`, which are (1 to add or -1 to subtract, relation)."""
    return engine.create_temp_table(engine.dialect.render("training/combine", spec=spec, parts=parts), temp_tables)


def compute_bin_edges(
    engine: Engine, spec: ModelSpec, source: Relation, bindings: Bindings, term: Term, *, is_adaptive: bool = False
) -> tuple[float, ...]:
    """The quantiles of the binned `term`. With `is_adaptive`, fewer rows give fewer than its `bins`."""
    select = engine.dialect.macros("training/bins").select(spec, [term], source, bindings, is_adaptive)
    return tuple(sorted(edge for _, _, edge in engine.fetch(select)))


def fit_bin_edges(
    engine: Engine, spec: ModelSpec, source: Relation, bindings: Bindings, *, is_adaptive: bool = False
) -> ModelSpec:
    """Sets the edges of every binned term that has none to the quantiles of `source`."""

    def fit_term(term: Term) -> Term:
        if not isinstance(term.kind, Binned) or term.kind.edges is not None:
            return term
        edges = compute_bin_edges(engine, spec, source, bindings, term, is_adaptive=is_adaptive)
        return replace(term, kind=replace(term.kind, edges=edges))

    return replace(spec, terms=tuple(map(fit_term, spec.terms)))


def validate_statistics(engine: Engine, spec: ModelSpec, statistics: Statistics) -> ModelSpec:
    """`spec` with the variants and classes of `statistics`.

    Raises `DataError` if there is no labelled row, a sum overflowed, or `MAX_CLASSES` or `MAX_LIKELIHOODS` is exceeded.
    """
    summaries, spec = statistics.summaries, record_variants(spec, statistics)
    if 0 not in summaries:
        raise DataError(
            f"No row has a label in {spec.target.name!r} and a weight above 0, so there is nothing to learn."
        )
    if overflowed_names := [term.name for term in spec.terms if summaries.get(term.id, TermSummary()).has_overflow]:
        raise DataError(
            f"Column {format_values(overflowed_names)} has numbers too large to square. Rescale it, or make it binned."
        )
    class_count = summaries[0].cells
    if class_count > MAX_CLASSES:
        raise DataError(f"{class_count:,} classes is over the limit of {MAX_CLASSES:,}.")
    if (likelihood_count := count_likelihoods(summaries, spec.terms)) > MAX_LIKELIHOODS:
        raise DataError(
            f"{likelihood_count // class_count:,} distinct values in {class_count:,} classes is over the limit of "
            f"{MAX_LIKELIHOODS:,} pairs. Exclude the columns with the most values, or set max_vocabulary."
        )
    if spec.pooling and likelihood_count * count_segments(engine, statistics.table) > MAX_LIKELIHOODS:
        raise DataError(
            f"pooling gives every segment all {likelihood_count:,} likelihoods, which is over the limit of "
            f"{MAX_LIKELIHOODS:,} in total. Exclude the columns with the most values, or fit without pooling."
        )
    if not isinstance(spec.priors, tuple) and not spec.levels:
        return spec
    return _resolve_classes(
        spec, [text for (text,) in engine.fetch(engine.dialect.statements.select_classes(statistics.table))]
    )


def _resolve_classes(spec: ModelSpec, classes: list[str]) -> ModelSpec:
    """Matches the ENUM levels and the names in `priors` to `classes`."""
    if not set(classes) <= set(spec.levels):
        spec = replace(spec, levels=())
    if isinstance(spec.priors, tuple):
        priors = dict(spec.priors)
        if not priors.keys() >= set(classes):
            priors = {find_class(name, classes): share for name, share in spec.priors}
        if missing := set(classes) - priors.keys():
            raise OptionError(
                f"priors has no share for {format_values(sorted(missing))}. Fit with one for every class."
            )
        if not any(priors[name] for name in classes):
            raise OptionError("priors gives 0 to every class that has rows.")
        spec = replace(spec, priors=tuple(sorted(priors.items())))
    return spec
