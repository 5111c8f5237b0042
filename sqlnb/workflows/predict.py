"""The queries behind `predict` and `explain`, for rows that a user gave."""

from dataclasses import dataclass, replace

from sqlnb.analysis import drift
from sqlnb.engines.records import Records
from sqlnb.errors import OptionError
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.result import Select
from sqlnb.scoring.compiler import build_events, compile_prediction
from sqlnb.scoring.outputs import Attribution, OutputOptions, check_name_clashes, list_outputs
from sqlnb.scoring.plan import ScoringPlan, plan_scoring, should_join_segments_wide
from sqlnb.scoring.query import ScoringQuery, create_scoring_query
from sqlnb.sources.binding import bind_columns
from sqlnb.sources.columns import Bindings
from sqlnb.sources.source import Source
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.options import Names, list_names
from sqlnb.sql.fragments import Sql

EXPLANATION_COLUMNS = ["class", "feature", "value", "log_probability"]


@dataclass(frozen=True)
class PredictOptions:
    """What `predict` is to give."""

    keep: Names | None
    outputs: OutputOptions
    decision: DecisionOptions
    ordered: bool = True  # DuckDB's results always are.
    version_column: str | None = None


def bind_scoring_columns(
    snapshot: ModelSnapshot, rows: Source, *, labelled: bool = False, warns: bool = True
) -> Bindings:
    spec, statistics = snapshot.spec, snapshot.tables["statistics"]
    weighted = labelled and spec.weight is not None and rows.has_column(spec.weight)
    bindings = bind_columns(
        snapshot.engine, rows, spec, spec.input_terms, labelled=labelled, weighted=weighted, statistics=statistics
    )
    if warns:
        drift.warn_of_drift(snapshot, rows, bindings)
    return bindings


def build_prediction_select(snapshot: ModelSnapshot, rows: Source, predict_options: PredictOptions) -> Select:
    engine, bindings = snapshot.engine, bind_scoring_columns(snapshot, rows)
    kept = (
        list(rows.columns)
        if predict_options.keep is None
        else list(dict.fromkeys(map(rows.find_column, list_names(predict_options.keep))))
    )
    version_column = predict_options.version_column
    kept += [] if version_column is None else [_check_version_column(version_column, rows)]
    scoring = create_scoring_query(snapshot, _add_version(snapshot, rows, version_column), bindings)
    rules = snapshot.spec.rules.resolve(snapshot.classes, predict_options.decision)
    outputs = list_outputs(scoring, rules, predict_options.outputs)
    is_plain = rules.top == 1 and not rules.gains and not any(Attribution.from_outputs(outputs))
    if is_plain and should_join_segments_wide(snapshot.spec, len(snapshot.classes), engine.dialect, rows.row_count):
        scoring = replace(scoring, plan=ScoringPlan("wide"))
    ordered = scoring.dialect.preserves_order or (rows.position is not None and predict_options.ordered)
    columns = [*kept, *(output.name for output in outputs)]

    def compile_query(scoring: ScoringQuery = scoring) -> Sql:
        return compile_prediction(scoring, outputs, kept, rules, is_ordered=ordered)

    # Planning is nearly all the time that a few rows take, so calls that differ only in their values share a plan.
    if rows.records and engine.can_prepare and (plan := _plan_prepared_query(snapshot)):
        any_rows = replace(rows, sql=rows.records.sql_with_parameters, row_count=None)
        any_rows = _add_version(snapshot, any_rows, version_column)
        is_known = rows.row_count == 1 and _has_known_spellings(snapshot, plan, rows.records, bindings)
        key = (snapshot.revision, any_rows.sql, *bindings.values(), *outputs, *kept, rules, is_known)

        def compile_prepared_query() -> Sql:
            query = create_scoring_query(snapshot, any_rows, bindings, plan=plan)
            return compile_query(replace(query, has_known_spellings=is_known))

        if name := engine.get_prepared_statement(key, compile_prepared_query):
            return Select(
                engine.dialect.statements.execute(name, rows.records.lists), columns, get_full_sql=compile_query
            )
    return Select(compile_query(), columns)


def _check_version_column(name: str, rows: Source) -> str:
    if not isinstance(name, str) or not name.strip():
        raise OptionError(f"version_column must be the name of a new column, not {name!r}.")
    check_name_clashes(rows.columns, [name], "Pass another version_column= (--version-column).")
    return name


def _add_version(snapshot: ModelSnapshot, rows: Source, column: str | None) -> Source:
    """`rows` with the model's version in `column`, which scoring keeps like any other."""
    if column is None:
        return rows
    macros = snapshot.engine.dialect.macros("storage/versions")
    select = macros.add_version(rows, column, snapshot.version)
    return replace(rows, sql=select, position=rows.position and macros.position())


def _plan_prepared_query(snapshot: ModelSnapshot) -> ScoringPlan | None:
    """DuckDB plans a statement with parameters again if it reads a table, so the model must fit in the text."""
    spec, dialect = snapshot.spec, snapshot.engine.dialect
    if spec.segment or len(spec.scored_terms) * len(snapshot.classes) > LIMITS.max_prepared_expressions:
        return None
    plan = plan_scoring(spec, len(snapshot.classes), dialect, None, snapshot.get_vocabulary_sizes)
    return plan if len(plan.array_terms) == len(spec.lookup_terms) else None


def _has_known_spellings(snapshot: ModelSnapshot, plan: ScoringPlan, records: Records, bindings: Bindings) -> bool:
    """Starting the regular expressions of normalization is a third of the time that a prepared query takes."""
    arrays = snapshot.get_arrays(plan.array_terms)
    terms = [term for term in plan.array_terms if term.is_normalized]
    if any(term.id not in arrays or term.components or term.column.inputs or term.kind.options() for term in terms):
        return False
    return all(
        value is None or value in arrays[term.id].values
        for term in terms
        for value in records.values[bindings[term.name].name]
    )


def build_explanation_select(snapshot: ModelSnapshot, rows: Source, keep: Names) -> Select:
    bindings, kept = bind_scoring_columns(snapshot, rows), [rows.find_column(name) for name in list_names(keep)]
    check_name_clashes(kept, ["row", *EXPLANATION_COLUMNS], "Rename it, or keep another.")
    scoring = create_scoring_query(snapshot, replace(rows, position=None), bindings, plan=ScoringPlan("long"))
    select = scoring.dialect.render("scoring/explain", query=scoring, pipeline=build_events(scoring, kept), keep=kept)
    return Select(select, ["row", *kept, *EXPLANATION_COLUMNS])
