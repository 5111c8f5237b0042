"""SQL that trains, scores and evaluates in an engine that sqlnb is not connected to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlnb import sql_tuning
from sqlnb.engines import Relation
from sqlnb.errors import OptionError, create_not_found_error
from sqlnb.export import query as export_query
from sqlnb.export import script as script_export
from sqlnb.kinds import Binned, DateParts, Elapsed, Kind, Tokens
from sqlnb.parameters.schema import MANIFEST_ROLE
from sqlnb.parameters.snapshot import derive_tables
from sqlnb.scoring.compiler import InputColumns, build_posterior
from sqlnb.scoring.outputs import OutputOptions, list_outputs
from sqlnb.scoring.parameter_sources import TableParameters
from sqlnb.scoring.query import ScoringQuery
from sqlnb.sources.checks import Check, get_runtime_checks
from sqlnb.sources.columns import Bindings, ColumnBinding
from sqlnb.spec.datatypes import ClassLabel, Type, format_class, get_logical_type
from sqlnb.spec.dates import expand_column
from sqlnb.spec.decisions import resolve_decision_rules, split_decision_options
from sqlnb.spec.limits import MAX_CLASSES
from sqlnb.spec.model_spec import Column, Matching, ModelSpec, Term
from sqlnb.spec.options import FitOptions, Names, list_names
from sqlnb.sql.dialects import Dialect, get_dialect
from sqlnb.sql.fragments import Sql, identifier
from sqlnb.storage.manifest import ModelManifest
from sqlnb.training.inference import adapt_kind
from sqlnb.training.statistics import build_statistics_query

MAX_EDGE_COLUMNS = 1_000  # The edges are one row, and a MySQL table has at most 1,017 columns.


@dataclass(frozen=True)
class GeneratedScript:
    """SQL that trains, scores and evaluates with no help from Python."""

    train: list[str]  # statements, which can be run again
    score: str
    evaluate: str  # a confusion query over the training table

    def __str__(self) -> str:
        parts = {"Train": self.train, "Score": [self.score], "Evaluate": [self.evaluate]}
        return "\n\n".join(
            f"-- {title}\n{script_export.format_script(statements)}" for title, statements in parts.items()
        )


@dataclass(frozen=True)
class GeneratedQueries:
    """The same as SELECTs, before they are given a dialect's form. `steps` are by their table's role."""

    spec: ModelSpec
    bindings: Bindings
    steps: dict[str, tuple[Sql, Sql]]
    row_checks: list[Check]  # of the training table
    problems: Sql  # of the statistics
    score: Sql
    evaluate: Sql


def generate(
    table: str,
    target: str,
    *,
    kinds: Mapping[str, Kind | str],
    score: str | None = None,
    dialect: str = "duckdb",
    name: str = "model",
    types: Mapping[str, str] | None = None,
    classes: Iterable[Any] | None = None,
    keep: Names | None = None,
    **options: Any,
) -> GeneratedScript:
    """Writes SQL that trains on `table` and scores the table `score`. It needs no connection and no data.

    `kinds` lists every feature. `types` gives SQL types where they matter: a target or category that is not
    text, a list, or a number counted as a token. `classes` adds `p_<class>`. The other options are `fit`'s
    alpha, ddof, var_smoothing, priors, weight, exact and tune="sql",
    and `predict`'s prefix, reasons and decision rules.
    """
    target_dialect = get_dialect(dialect)
    tables = [identifier(*target_dialect.parse_table_name(text)) for text in (table, score or table)]
    queries = build_queries(
        tables[0],
        tables[1],
        partial(script_export.get_table_name, target_dialect, name),
        target,
        kinds,
        target_dialect,
        types,
        classes,
        keep,
        options,
        script_export.derive_script_tables,
    )
    problems = target_dialect.macros("training/problems")
    row_problems = (
        [problems.select_from_rows([("training", tables[0], queries.row_checks)])] if queries.row_checks else []
    )
    before = {next(iter(queries.steps)): list(map(problems.raise_problem, row_problems))}
    after = {"statistics": [problems.raise_problem(queries.problems)]}
    staging = [role for role in queries.steps if role.startswith(sql_tuning.STAGING_PREFIX)]
    return GeneratedScript(
        script_export.format_training_script(
            target_dialect, name, queries.steps, before=before, after=after, staging=staging
        ),
        export_query.format_statement(queries.score, target_dialect),
        export_query.format_statement(queries.evaluate, target_dialect),
    )


def build_queries(
    table: Sql,
    score: Sql,
    get_table: Callable[[str], Sql],
    target: str,
    kinds: Mapping[str, Kind | str],
    dialect: Dialect,
    types: Mapping[str, str] | None,
    classes: Iterable[Any] | None,
    keep: Names | None,
    options: Mapping[str, Any],
    derive: Callable[[Dialect, ModelSpec, Sql, Callable[[str, Sql], Sql]], dict[str, Sql]] = derive_tables,
) -> GeneratedQueries:
    (decision, options), types = split_decision_options(options), types or {}
    output_options = {
        key: options.pop(key) for key in ("reasons", "reasons_for", "contributions", "prefix") if key in options
    }
    spec = _create_spec(FitOptions(target, kinds=kinds, **options), types, dialect)
    bindings, source = export_query.bind_unseen_columns(spec, dialect, types, {}), Relation(table)
    steps: dict[str, tuple[Sql, Sql]] = {}

    def add_step(role: str, select: Sql) -> Sql:
        steps[role] = get_table(role), select
        return steps[role][0]

    checks = get_runtime_checks(spec.terms, bindings, dialect, None)
    row_checks = checks + ([Check("weight", bindings[spec.weight])] if spec.weight else [])
    row_checks += [Check("filled", bindings[key]) for key in spec.partition_keys]
    labels = None
    if (label := bindings[spec.target.name]).is_normalized:
        queries = dialect.macros("sources/labels")
        label_counts = queries.select_from_rows(table, label, bindings.get(spec.weight or ""))
        labels = add_step("labels", queries.canonical_labels(label_counts, None, label.name))
        source = Relation(queries.with_labels(table, label, labels))
        bindings[spec.target.name] = ColumnBinding(dialect.fold_column_name("nb_label"), "text", "text")

    edges = None
    if binned_terms := [term for term in spec.terms if isinstance(term.kind, Binned) and term.kind.edges is None]:
        select = dialect.macros("training/bins").select(spec, binned_terms, source, bindings, bool(spec.tuning))
        edges = add_step("edges", dialect.render("training/edges", terms=binned_terms, edges=select))
    statistics = add_step("statistics", build_statistics_query(dialect, spec, source, bindings, edges=edges))
    weights = (
        sql_tuning.derive_weights(dialect, spec, source, bindings, statistics, edges, add_step) if spec.tuning else None
    )

    def add_weighted_step(role: str, select: Sql) -> Sql:
        is_weighted = weights and role == "likelihoods"
        return add_step(
            role,
            dialect.macros("training/weights").apply_weights(select, weights, spec.partition_keys)
            if is_weighted
            else select,
        )

    tables = derive(dialect, spec, statistics, add_weighted_step)
    add_step(MANIFEST_ROLE, ModelManifest.create(spec).select_repeatable_row(dialect, tables))

    class_texts = map(format_class, classes or ())
    texts = sorted(
        {text.lower() if spec.target.type == "boolean" else text for text in class_texts}, key=spec.parse_class
    )
    if not texts and (decision.get("threshold") is not None or decision.get("costs")):
        raise OptionError("threshold and costs need every class to be listed in classes= (--classes).")
    class_labels = [ClassLabel(id_, text) for id_, text in enumerate(texts, 1)]
    rules = resolve_decision_rules(class_labels, decision)

    def create_query(rows: Sql) -> ScoringQuery:
        return ScoringQuery(
            dialect, spec, Relation(rows), bindings, TableParameters(tables), class_labels, edges=edges, checks=checks
        )

    outputs = list_outputs(create_query(score), rules, OutputOptions(bool(class_labels), **output_options))
    labelled = InputColumns(actual=bindings[spec.target.name], weight=bindings.get(spec.weight or ""))
    posterior = build_posterior(create_query(source.sql), labelled, rules)
    return GeneratedQueries(
        spec,
        bindings,
        steps,
        row_checks,
        dialect.macros("training/problems").select_from_statistics(
            tables["statistics"], labels, spec, MAX_CLASSES, texts
        ),
        export_query.compile_export_query(
            create_query(score), outputs, None if keep is None else list_names(keep), rules
        ),
        dialect.render("export/confusion", pipeline=posterior, spec=spec, weight=labelled.weight),
    )


def _create_spec(fit_options: FitOptions, types: Mapping[str, str], dialect: Dialect) -> ModelSpec:
    if fit_options.tune not in (False, "sql"):
        raise OptionError(
            'Generated SQL tunes with tune="sql" (--tune-sql). For tune=True, fit a model, and export it with '
            "model.sql()."
        )
    if fit_options.groups is not None:
        raise OptionError("groups applies only to cross_validate and to fit(tune=True).")
    if (
        not fit_options.given_kinds
        or {fit_options.target, fit_options.weight, *fit_options.by} & fit_options.given_kinds.keys()
    ):
        raise OptionError(
            "kinds must list every feature, and not a segment, the target or the weight, as in {'age': 'gaussian'}."
        )

    if unknown := set(fit_options.exact) - {fit_options.target, *fit_options.by, *fit_options.given_kinds}:
        raise create_not_found_error("feature", min(unknown), fit_options.given_kinds)

    def create_column(name: str, otherwise: Type) -> Column:
        matching: Matching = "exact" if name in fit_options.exact else "normalized"
        return Column(name, get_logical_type(types[name]) if name in types else otherwise, matching)

    features: list[Term] = []
    for name, kind in fit_options.given_kinds.items():
        is_text = kind == "categorical" or isinstance(kind, Tokens)
        read = create_column(name, "time" if isinstance(kind, DateParts | Elapsed) else "text" if is_text else "number")
        kind = adapt_kind(kind, read, dialect.regex_mode)
        for feature in expand_column(read, kind, lambda end: create_column(end, "time"), types.get(name, "")):
            features.append(Term(len(features) + 1, *feature))
    spec = fit_options.create_spec(create_column(fit_options.target, "text"), features).assume_variants()
    spec = spec.with_segments(create_column(name, "text") for name in fit_options.by)
    return sql_tuning.create_tunable_spec(spec, dialect, MAX_EDGE_COLUMNS) if fit_options.tune else spec
