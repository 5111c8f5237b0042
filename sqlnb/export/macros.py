"""The DuckDB macros of a stored model: `<name>_predict`, `<name>_explain`, `<name>_evaluate` and `<name>_drift`."""

from collections.abc import Mapping
from dataclasses import replace

from sqlnb.analysis import drift_query
from sqlnb.analysis.metrics import LEAST_PROBABILITY
from sqlnb.engines import Relation
from sqlnb.export.query import plan_export
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.scoring.compiler import build_events, compile_alternatives, compile_prediction
from sqlnb.scoring.outputs import OutputOptions, list_outputs
from sqlnb.scoring.parameter_sources import TableParameters
from sqlnb.scoring.plan import ScoringPlan
from sqlnb.scoring.query import ScoringQuery, WideConstants
from sqlnb.spec.decisions import DecisionRules
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql

MAX_MACRO_COUNTS = 10_000_000
MAX_SEGMENT_LIKELIHOODS = 200_000  # A segmented model's are literals, which are slower to write than counts.


def compile_macros(snapshot: ModelSnapshot, names: Mapping[str, Sql]) -> dict[str, Sql]:
    """The parameters and body of each macro, by its role. `names` has those of the model's tables and macros.

    Predictions and probabilities have the model inside them. Reasons and explanations read its tables, in the long
    layout, so that they add little to the time and size of a fit.
    """
    macros = DUCKDB.macros("export/macros")
    if _is_too_large(snapshot):
        return {"predict": macros.refuse_large_model()}
    inlined = plan_export(snapshot, Relation(Sql("nb_argument")), DUCKDB, {}, {}, None)
    guard = DUCKDB.macros("storage/manifest").guard_revision
    tables = {role: guard(names[role], names["model"], snapshot.revision) for role in snapshot.tables}
    stored = replace(inlined, parameters=TableParameters(tables), plan=ScoringPlan("long"), constants=WideConstants())
    explanation = DUCKDB.render("scoring/explain", query=stored, pipeline=build_events(stored), keep=[])
    rules = snapshot.spec.rules.resolve(snapshot.classes)
    outputs = list_outputs(inlined, rules, OutputOptions(probabilities=True))
    scores = macros.call_predict(names["predict"])
    if rules.min_confidence:  # The metrics need the predicted class of a row that `predict` leaves unanswered.
        labelled = replace(inlined, source=Relation(Sql("nb_labelled")))
        scores = DUCKDB.statements.subquery(
            compile_prediction(labelled, outputs, None, replace(rules, min_confidence=None))
        )
    return {
        "predict": macros.predict(
            _compile_choices(inlined, rules, 0), _compile_choices(stored, rules, macros.MAX_REASONS)
        ),
        "explain": macros.wrap_select(explanation),
        "evaluate": macros.evaluate(inlined, outputs, scores, tables["statistics"], LEAST_PROBABILITY),
        "drift": macros.wrap_select(_compile_drift(snapshot, inlined, tables)),
    }


def _compile_drift(snapshot: ModelSnapshot, query: ScoringQuery, tables: Mapping[str, Sql]) -> Sql:
    spec, terms = snapshot.spec, drift_query.list_drift_terms(snapshot.spec)
    if "likelihoods" not in tables and any(term.is_limited for term in terms):
        likelihoods = DUCKDB.render("parameters/likelihoods", spec=spec, **tables)
        tables = {**tables, "likelihoods": DUCKDB.statements.subquery(likelihoods)}
    return drift_query.compile_export_select(
        snapshot, query, drift_query.compile_training_ctes(DUCKDB, spec, tables, terms)
    )


def _is_too_large(snapshot: ModelSnapshot) -> bool:
    if not snapshot.spec.segment:
        return sum(summary.cells for summary in snapshot.summaries.values()) > MAX_MACRO_COUNTS
    tables = [table for role, table in snapshot.tables.items() if role in ("likelihoods", "gaussians")]
    return sum(map(snapshot.engine.count_rows, tables)) > MAX_SEGMENT_LIKELIHOODS


def _compile_choices(query: ScoringQuery, rules: DecisionRules, reason_count: int) -> list[Sql]:
    """The WITH clause, then the final SELECT without and with probabilities."""
    choices = [list_outputs(query, rules, OutputOptions(p, reason_count)) for p in (False, True)]
    return compile_alternatives(query, choices, None, rules, is_ordered=reason_count > 0)
