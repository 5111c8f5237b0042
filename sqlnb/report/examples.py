"""A few labelled rows, and the evidence that decided them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlnb.engines import Relation
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.report.labels import format_condition, truncate_text
from sqlnb.report.rare_values import MIN_VALUE_COUNT, RareValues
from sqlnb.scoring.compiler import InputColumns, build_events, build_posterior
from sqlnb.scoring.plan import ScoringPlan
from sqlnb.scoring.query import create_scoring_query
from sqlnb.sources.columns import list_source_columns
from sqlnb.sources.source import Source
from sqlnb.spec.decisions import DecisionRules
from sqlnb.spec.model_spec import Term
from sqlnb.sql.fragments import bare_identifier
from sqlnb.workflows.predict import bind_scoring_columns

SEARCHED_ROWS = 20_000
MAX_STEPS = 7
MAX_TERMS = 40  # fetched for each example, to list its tokens
TITLES = {
    1: "A typical right answer",
    2: "The closest call that it got right",
    3: "Its most confident mistake",
    4: "Another confident mistake",
}


class Step(NamedTuple):
    label: str
    log_odds: float  # what it adds, for the predicted class against the rival


@dataclass(frozen=True)
class Example:
    title: str
    actual: str
    predicted: str
    rival: str
    confidence: float
    steps: list[Step]
    tokens: dict[str, list[str]]  # by text column, the largest term first


class _Term(NamedTuple):
    feature: Term
    value: str | None  # None for the feature's rare values
    log_odds: float
    term_count: int  # above 1 only for the sum of the terms after MAX_TERMS


def find_examples(
    snapshot: ModelSnapshot, rare_values: RareValues, source: Source, rules: DecisionRules | None = None
) -> list[Example]:
    engine, spec, statements = snapshot.engine, snapshot.spec, snapshot.engine.dialect.statements
    if len(snapshot.classes) < 2:
        return []
    bindings = bind_scoring_columns(snapshot, source, labelled=True, warns=False)
    # The tokens of all of a column's terms are shown under its main term.
    masked_names = {
        term.name for term in spec.terms if term.id in rare_values.counts and term.id not in spec.pooled_term_ids
    }
    masked_ids = [term.id for name, term in spec.main_terms.items() if name in masked_names]
    head = Relation(statements.subquery(statements.select_all(source.sql, SEARCHED_ROWS)), row_count=source.row_count)
    keys = [*(term.column.name for term in spec.input_terms), *spec.partition_keys]
    keep = [column.name for column in list_source_columns(bindings[key] for key in keys)]
    query, weight = create_scoring_query(snapshot, head, bindings), bindings.get(spec.weight or "")
    pipeline = build_posterior(
        query, InputColumns(keep, bindings[spec.target.name], weight), replace(rules or DecisionRules(), top=2)
    )
    select_examples = engine.dialect.render("report/examples", query=query, pipeline=pipeline, keep=keep, weight=weight)
    with ExitStack() as temp_tables:
        selected_rows = Relation(
            engine.create_temp_table(select_examples, temp_tables), position=bare_identifier("t.nb_example")
        )
        columns = list(
            map(
                bare_identifier,
                ["nb_example", "nb_true_class", "nb_predicted", "nb_alternative", "nb_confidence", "nb_prior_odds"],
            )
        )
        verdicts = engine.fetch(statements.select(columns, selected_rows.sql))
        select = engine.dialect.render(
            "report/waterfalls",
            pipeline=build_events(create_scoring_query(snapshot, selected_rows, bindings, plan=ScoringPlan("long"))),
            spec=spec,
            source=selected_rows,
            max_terms=MAX_TERMS,
            statistics=snapshot.tables["statistics"],
            masked_ids=masked_ids,
            min_count=MIN_VALUE_COUNT,
        )
        term_rows = engine.fetch(select)

    classes, features = {c.id: c for c in snapshot.classes}, {f.id: f for f in spec.scored_terms}
    results = []
    for number, actual, winner_id, rival_id, confidence, prior_odds in sorted(verdicts):
        winner, rival = classes[winner_id], classes[rival_id]
        terms = [_Term(features[row[1]], *row[2:]) for row in term_rows if row[0] == number and row[1]]
        prior_odds += sum(row[3] for row in term_rows if row[:2] == (number, 0))
        steps = [Step("before any evidence", prior_odds), *_build_steps(terms)]
        results.append(
            Example(
                TITLES[number],
                actual,
                winner.text,
                rival.text,
                confidence,
                steps,
                _list_tokens(terms, spec.pooled_term_ids),
            )
        )
    return results


def _build_steps(terms: Sequence[_Term]) -> list[Step]:
    """The first MAX_STEPS terms, and one step for the sum of the others."""
    step_count = MAX_STEPS if len(terms) > MAX_STEPS + 1 else len(terms)
    steps = [Step(_format_term(term), term.log_odds) for term in terms[:step_count]]
    if others := terms[step_count:]:
        label = f"{sum(term.term_count for term in others):,} smaller terms"
        steps.append(Step(label, sum(term.log_odds for term in others)))
    return steps


def _format_term(term: _Term) -> str:
    if term.value is not None:
        return format_condition(term.feature, term.value)
    name = truncate_text(term.feature.name, 24)
    return f"{name}: (rare words)" if term.feature.shape == "tokens" else f"{name} = (rare value)"


def _list_tokens(terms: Sequence[_Term], pooled_ids: Sequence[int]) -> dict[str, list[str]]:
    """Stands in for a quotation, since text made only of frequent tokens can still identify a person."""
    tokens: dict[str, list[str]] = {}
    for feature, value, _, _ in terms[:MAX_TERMS]:
        if feature.shape == "tokens" and feature.id not in pooled_ids and value not in (None, "(absent words)"):
            tokens.setdefault(feature.name, []).append(str(value))
    return tokens
