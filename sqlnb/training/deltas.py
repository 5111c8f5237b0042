"""Adds rows or another model's statistics to a model's, and subtracts rows from them."""

from contextlib import ExitStack
from dataclasses import replace

from sqlnb.errors import DataError, DuplicateBatchError, OptionError, format_values
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import Statistics, TermSummary, summarize_statistics
from sqlnb.sources import labels
from sqlnb.sources.binding import bind_columns, get_schema_hints
from sqlnb.sources.columns import ColumnBinding
from sqlnb.sources.source import open_source
from sqlnb.spec.datatypes import NUMBERS
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.sql.fragments import Sql
from sqlnb.training.plan import CountingHints
from sqlnb.training.profiling import Profile
from sqlnb.training.statistics import (
    build_statistics_query,
    combine_statistics,
    compute_statistics,
    validate_statistics,
)


def compute_delta_statistics(
    snapshot: ModelSnapshot, spec: ModelSpec, rows: object, temp_tables: ExitStack, *, is_added: bool
) -> tuple[Sql, ModelSpec]:
    """The statistics of `rows` under the model's column bindings, and `spec` with a target type that holds them."""
    engine = snapshot.engine
    source = open_source(engine, rows, temp_tables, get_schema_hints(spec))
    known_statistics = snapshot.tables["statistics"]
    options = {"labelled": True, "weighted": True, "adds_classes": is_added}
    bindings = bind_columns(engine, source, spec, spec.terms, statistics=known_statistics, **options)
    target_type = source.columns[bindings[spec.target.name].name]
    if spec.target.type in NUMBERS and target_type != spec.target_type:  # A new class may not fit the old type.
        spec = replace(spec, target_type=None)
    if source.row_count and source.row_count >= LIMITS.large_table_row_count:
        hints = _create_hints(snapshot, source.row_count)
        return compute_statistics(engine, spec, source, bindings, temp_tables, hints).table, spec
    return engine.create_temp_table(build_statistics_query(engine.dialect, spec, source, bindings), temp_tables), spec


def _create_hints(snapshot: ModelSnapshot, row_count: int) -> CountingHints:
    """Expects rows like the training rows. Zeros are always counted, since `forget` subtracts them."""
    spec, summaries = snapshot.spec, snapshot.summaries
    coefficients = {} if spec.segment else snapshot.coefficients
    profiles = {spec.target.name: Profile(distinct_count=summaries[0].cells)}
    for term in spec.terms:
        summary, by_class = summaries.get(term.id, TermSummary()), coefficients.get(term.id)
        shift = by_class[0].centre if by_class else None
        profiles[term.name] = Profile(summary.non_null_count, summary.vocabulary, flag_count=1, shift=shift)
    return CountingHints(row_count, profiles)


def relabel_statistics(snapshot: ModelSnapshot, statistics: Sql) -> Sql:
    """Another model's `statistics`, with each class spelled as this model spells it."""
    engine, spec = snapshot.engine, snapshot.spec
    if not spec.target.is_normalized:
        return statistics
    counts = engine.dialect.macros("sources/labels").select_from_statistics(statistics)
    target = ColumnBinding(spec.target.name, "text", "text")
    aliases = labels.merge_labels(engine, target, counts, snapshot.tables["statistics"], is_strict=True).aliases
    select = engine.dialect.render(
        "parameters/import_statistics", spec=spec, statistics=statistics, label_aliases=aliases
    )
    subquery: Sql = engine.dialect.statements.subquery(select)
    return subquery if aliases else statistics


def apply_deltas(
    snapshot: ModelSnapshot,
    spec: ModelSpec,
    parts: list[tuple[int, Sql]],
    temp_tables: ExitStack,
    merged: ModelSnapshot | None = None,
) -> tuple[ModelSpec, Statistics]:
    """The model's statistics plus or minus the `parts`. Raises `DataError` on negative counts or precision loss."""
    engine = snapshot.engine
    table = combine_statistics(engine, spec, [(1, snapshot.tables["statistics"]), *parts], temp_tables)
    statistics = summarize_statistics(engine, spec, table, snapshot.copy_corrections(engine, temp_tables))
    # Either model may have lost the corrections of values that only the other has rows of.
    if merged and (corrections := merged.copy_corrections(engine, temp_tables)):
        statements = engine.dialect.statements
        engine.execute(statements.insert(statistics.corrections, statements.select_all(corrections)))
    if any(direction < 0 for direction, _ in parts):
        names = {0: spec.target.name} | {term.id: term.name for term in spec.terms}
        summaries = statistics.summaries.items()
        negative_ids = {id_ for id_, summary in summaries if summary.has_negative_counts}
        negative_ids |= {
            id_
            for (id_,) in engine.fetch(
                engine.dialect.render("training/excess_counts", statistics=table, keys=spec.partition_keys)
            )
        }
        if negative_ids:
            raise DataError(
                "Cannot forget rows that the model has not learned: the counts of "
                f"{format_values(names[i] for i in sorted(negative_ids))} "
                "would be negative. Nothing was changed."
            )
        if imprecise_names := [names[id_] for id_, summary in summaries if summary.has_precision_loss]:
            raise DataError(
                "Forgetting these rows would lose too much precision in the statistics of "
                f"{format_values(imprecise_names)}. "
                "Nothing was changed. Refit on the remaining rows instead."
            )
        if not summaries:
            raise DataError("Forgetting these rows would leave the model with no rows. Drop the model instead.")
    return validate_statistics(engine, spec, statistics), statistics


def map_term_ids(base: ModelSpec, other: ModelSpec) -> dict[int, int]:
    """Maps the term ids of `other` to those of `base`, where they differ. Raises if the two cannot be merged."""

    def get_settings(spec: ModelSpec) -> dict[str, object]:
        terms = {
            f"the feature {term.name!r}": (
                term.kind,
                term.weight,
                term.shape == "value" and term.column.type.replace("integer", "number"),
            )
            for term in spec.terms
        }
        settings = {
            name: getattr(spec, name)
            for name in ("alpha", "ddof", "var_smoothing", "priors", "weight", "biases", "has_corrections", "pooling")
        }
        settings["by"] = [column.name for column in spec.segment_columns]
        exact_names = {column.name for column in spec.columns if column.matching == "exact"} - set(settings["by"])
        return {"the target's name or type": spec.target, "exact": exact_names, **terms, **settings}

    expected, actual = get_settings(base), get_settings(other)
    if differing := [name for name in expected | actual if expected.get(name) != actual.get(name)]:
        raise OptionError(
            f"Cannot merge models that differ in {', '.join(differing[:8])}. Nothing was changed. "
            "Fit both with the same settings, and with kinds=model.kinds for the same bin edges."
        )
    if set(base.fit_ids) & set(other.fit_ids):
        raise DuplicateBatchError("These models share rows through a copy or a merge, and would count them twice.")
    if shared := set(base.batches) & set(other.batches):
        raise DuplicateBatchError(f"Cannot merge models that both have the batch {format_values(sorted(shared))}.")
    ids = {(term.name, term.kind): term.id for term in base.terms}
    id_map = {term.id: ids[term.name, term.kind] for term in other.terms} if base.terms != other.terms else {}
    return {old: new for old, new in id_map.items() if old != new}
