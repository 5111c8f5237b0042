"""Summarizes a model: its classes, each feature's mutual information, its effect, and its indicative values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

from sqlnb.errors import require_integer
from sqlnb.formatting import Table, TableReprMixin
from sqlnb.kinds import Binned, Kind
from sqlnb.parameters.schema import TABLES, add_segment_column
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import count_segments
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.fragments import Sql

MAX_LISTED_ROWS = 40
NORMAL_QUANTILES = [(NormalDist().inv_cdf((step + 0.5) / 20),) for step in range(20)]
DATE_NOTE = (
    "Dates are left out, since they often leak the label. Name one in features= (--features) to use its calendar "
    "parts, or give it the kind elapsed."
)
HIDDEN_OPTIONS = ("alpha", "var_smoothing", "max_deviations", "binary", "normalize", "missing")


class FeatureImportance(NamedTuple):
    feature: str
    kind: str
    bits: float  # mutual information with the class
    share: float  # of the class's entropy
    weight: float  # of its counts' log probability in the score
    effect: float | None = None  # in a tuned model, the root mean square of its contribution to the log odds


class InteractionEffect(NamedTuple):
    feature: str  # the names of its columns, joined by " & "
    effect: float


class IndicativeValue(NamedTuple):
    class_: Any
    feature: str
    value: str
    rows: float
    times_likelier: float  # than in the other classes


@dataclass(frozen=True, repr=False)
class Inspection(TableReprMixin):
    overview: list[Table]
    features: list[FeatureImportance]  # the most informative first or, in a tuned model, the largest effect
    telling: list[IndicativeValue]
    is_tuned: bool
    interactions: list[InteractionEffect]

    def to_dict(self) -> dict[str, Any]:
        values = [{name.rstrip("_"): value for name, value in row._asdict().items()} for row in self.telling]
        features, interactions = ([row._asdict() for row in rows] for rows in (self.features, self.interactions))
        return {"features": features, "interactions": interactions, "telling": values}

    def tables(self) -> list[Table]:
        columns, title = ["feature", "kind", "bits", "share"], "How much each feature tells about the class"
        if self.is_tuned:
            columns.append("weight" if self.features[0].effect is None else "effect")
        tables = [
            Table(columns, [tuple(getattr(row, column) for column in columns) for row in self.features], title),
            Table(["columns", "effect"], self.interactions, "Interactions"),
            Table(["class", "feature", "value", "count", "times likelier"], self.telling, "Most telling values"),
        ]
        return [*self.overview, *(table for table in tables if table.rows)]


def inspect_model(snapshot: ModelSnapshot, name: str, top: int) -> Inspection:
    overview, snapshot = build_overview(snapshot, name), snapshot.sum_segments()
    spec, effect_sizes = snapshot.spec, fetch_effect_sizes(snapshot)
    values = fetch_indicative_values(snapshot, snapshot.get_all_tables(), top) if require_integer("top", top) else []
    interactions = [InteractionEffect(term.name, size) for term, size in effect_sizes.items() if term.components]
    features = list(rank_features(snapshot, effect_sizes).values())
    return Inspection(overview, features, values, bool(spec.biases) or spec.is_tuned_in_sql, interactions)


def fetch_effect_sizes(snapshot: ModelSnapshot) -> dict[Term, float]:
    """The size of each table of a tuned model, the largest first."""
    engine, spec = snapshot.engine, snapshot.spec
    if not spec.has_corrections:
        return {}
    sizes: dict[int, float] = dict(
        engine.fetch(engine.dialect.render("analysis/effect_sizes", spec=spec, tables=snapshot.get_all_tables()))
    )
    return dict(sorted(((term, float(sizes.get(term.id, 0))) for term in spec.scored_terms), key=lambda pair: -pair[1]))


def rank_features(snapshot: ModelSnapshot, effect_sizes: Mapping[Term, float]) -> dict[Term, FeatureImportance]:
    engine, spec = snapshot.engine, snapshot.spec
    select = engine.dialect.render(
        "analysis/information", spec=spec, tables=snapshot.tables, quantiles=NORMAL_QUANTILES
    )
    information = {id_: float(nats) for id_, nats in engine.fetch(select)}
    entropy, importances = information[0], {}
    for term in spec.main_terms.values() if effect_sizes else spec.scored_terms:
        nats = min(max(information.get(term.id, 0.0), 0.0), entropy)
        # Purified tables are uncorrelated, so their squares add.
        shares = [size / len(t.column_names) for t, size in effect_sizes.items() if term.name in t.column_names]
        figures = (
            nats / math.log(2),
            nats / entropy if entropy else 0.0,
            term.weight,
            math.hypot(*shares) if shares else None,
        )
        importances[term] = FeatureImportance(term.name, format_kind(term.kind), *figures)
    return dict(
        sorted(importances.items(), key=lambda pair: (-(pair[1].effect or 0), -information.get(pair[0].id, 0), pair[1]))
    )


def fetch_indicative_values(snapshot: ModelSnapshot, tables: Mapping[str, Sql], top: int) -> list[IndicativeValue]:
    engine, spec = snapshot.engine, snapshot.spec
    if not (terms := list_indicative_terms(spec)):
        return []
    select = engine.dialect.render("analysis/indicative_values", tables=tables, features=terms, top=top)
    return [IndicativeValue(spec.parse_class(text), *rest) for text, *rest in engine.fetch(select)]


def list_indicative_terms(spec: ModelSpec) -> list[Term]:
    """In a tuned model, one term per column: the one with the widest bins."""
    if not spec.has_corrections:
        return spec.lookup_terms
    by_column = ([term for term in spec.terms if term.column_names == [name]] for name in spec.main_terms)
    return [min(terms, key=lambda term: len(term.edges)) for terms in by_column]


def build_overview(snapshot: ModelSnapshot, name: str) -> list[Table]:
    spec = snapshot.spec
    priors = snapshot.engine.fetch(select_parameter_table(snapshot.sum_segments(), "priors"))
    title = f"Model {name!r} predicts {spec.target.name!r} from {snapshot.summaries[0].non_null_count:,} rows"
    if spec.segment:
        title += (
            f" in {count_segments(snapshot.engine, snapshot.tables['statistics']):,} segments of {spec.segment.name!r}"
        )
    if spec.unlabelled:
        title += f" ({spec.unlabelled:,} more had no label{' or no weight' if spec.weight else ''})"
    columns = [(term.name, format_kind(term.kind), term.reason) for term in spec.scored_terms]
    columns += [(column, "left out", reason) for column, reason in spec.excluded_columns]
    has_excluded_dates = any(reason == "a date or time" for _, reason in spec.excluded_columns)
    note = " ".join(filter(None, [spec.tuning, DATE_NOTE * has_excluded_dates]))
    return [
        _truncate_table(Table(["class", "rows", "prior"], priors, title)),
        _truncate_table(Table(["column", "kind", "why"], columns, note=note)),
        *[Table(["decision rules"], [(part,) for part in spec.rules.describe()])] * bool(spec.rules),
    ]


def format_kind(kind: Kind) -> str:
    options = kind.options()
    notes = [f"{len(kind.labels)} bins"] if isinstance(kind, Binned) else []
    for option, value in options.items():
        if option not in ("edges", "bins", *HIDDEN_OPTIONS):
            notes.append(option if value is True or option == "stop_words" else f"{option}={value}")
    return f"{kind} ({', '.join(notes)})" if notes else str(kind)


def select_parameter_table(snapshot: ModelSnapshot, role: str) -> Sql:
    """The query behind `priors()` and the like, which has no rows if the model has none."""
    tables = snapshot.get_all_tables() if role == "likelihoods" else snapshot.tables
    dialect = snapshot.engine.dialect
    columns = add_segment_column(TABLES[role].columns, is_segmented=bool(snapshot.spec.segment))
    table = tables.get(role) or dialect.statements.subquery(dialect.select_constant_rows(columns, []))
    select: Sql = getattr(dialect.macros("analysis/parameter_views"), role)(table, snapshot.spec)
    return select


def _truncate_table(table: Table) -> Table:
    if len(table.rows) <= MAX_LISTED_ROWS:
        return table
    note = f"... and {len(table.rows) - MAX_LISTED_ROWS:,} more. {table.note}".strip()
    return Table(table.columns, table.rows[:MAX_LISTED_ROWS], table.title, note)
