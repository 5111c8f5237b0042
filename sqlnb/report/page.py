"""Collects the page's data, within the limits that keep it readable, and renders its template."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from sqlnb.analysis.drift_query import SEVERE_PSI, WARNING_PSI
from sqlnb.analysis.inspection import (
    FeatureImportance,
    IndicativeValue,
    fetch_effect_sizes,
    fetch_indicative_values,
    list_indicative_terms,
    rank_features,
    select_parameter_table,
)
from sqlnb.errors import Error
from sqlnb.formatting import escape_controls
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import count_segments
from sqlnb.report import labels
from sqlnb.report.drawing import PALETTE, apply_style, render_svg
from sqlnb.report.feature_charts import draw_feature_chart
from sqlnb.report.heat_maps import draw_heat_maps, fetch_interaction_tables
from sqlnb.report.performance import build_performance_section
from sqlnb.report.profiles import fetch_profiles
from sqlnb.report.rare_values import MAX_UNMASKED_VOCABULARY, MIN_VALUE_COUNT, RareValues, find_rare_values
from sqlnb.scoring.parameter_sources import InlineParameters
from sqlnb.sources.source import Source
from sqlnb.spec.datatypes import format_class
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import Term
from sqlnb.spec.stored_rules import StoredRules
from sqlnb.workflows.drift import build_drift_select
from sqlnb.workflows.export import export_select

MAX_FEATURE_CHARTS = 24
MAX_HEAT_MAPS = 25
MAX_CLASS_ROWS = 30  # in a feature's chart
INDICATIVE_VALUES_PER_CLASS = 6
MAX_SQL_CHARACTERS = 100_000
MAX_SQL_FEATURES = 150  # Laying out a wider query takes longer than all the rest of the page.


class ClassRow(NamedTuple):
    name: str
    rows: float
    prior: float


class FeatureCard(NamedTuple):
    term: Term
    ranked: FeatureImportance
    chart: Markup | None
    values: int  # that the model knows
    values_drawn: int
    values_hidden: int


def render_page(
    model: ModelSnapshot, name: str, rows: Source | None, new_rows: Source | None, decision: DecisionOptions
) -> str:
    """A segmented `model` is described by that of all its rows, and evaluated through each row's own segment."""
    engine, snapshot, segments = model.engine, model.sum_segments(), _fetch_largest_segments(model)
    effect_sizes, rare_values = fetch_effect_sizes(snapshot), find_rare_values(snapshot)
    ranking = rank_features(snapshot, effect_sizes)
    priors = engine.fetch(select_parameter_table(snapshot, "priors"))
    classes = [
        ClassRow(class_.text, count, prior) for class_, (_, count, prior) in zip(snapshot.classes, priors, strict=True)
    ]
    has_colors = len(classes) <= len(PALETTE)
    colors = dict(zip((class_.name for class_ in classes), PALETTE, strict=False)) if has_colors else {}
    with apply_style():
        cards = _build_feature_cards(snapshot, rare_values, ranking, classes, has_colors=has_colors)
        heat_maps = _build_heat_maps(snapshot, rare_values, effect_sizes)
        performance = (
            None
            if rows is None
            else build_performance_section(model, rare_values, rows, colors, decision, list(segments))
        )
    return _load_template().render(
        model_name=name,
        row_count=snapshot.summaries[0].non_null_count,
        spec=snapshot.spec,
        classes=sorted(classes, key=lambda class_: -class_.rows),
        colors=colors,
        ranking=ranking,
        heat_maps=heat_maps,
        cards=cards,
        classes_drawn=min(len(classes), MAX_CLASS_ROWS),
        indicative_values=_list_indicative_values(snapshot, rare_values),
        performance=performance,
        rules=StoredRules.from_options(model.classes, decision).describe(),
        segment=model.spec.segment,
        segments=segments,
        segment_count=count_segments(engine, model.tables["statistics"]) if model.spec.segment else 0,
        drift=None if new_rows is None else engine.fetch(build_drift_select(model, new_rows).sql),
        sql=_build_sql_section(model, name, rare_values, decision),
        rare_values=rare_values,
    )


def _fetch_largest_segments(snapshot: ModelSnapshot) -> dict[str, int]:
    """The training rows of each, by its key. A rare one is hidden like any rare value."""
    if not snapshot.spec.segment:
        return {}
    macros = snapshot.engine.dialect.macros("report/segments")
    rows = snapshot.engine.fetch(macros.select_largest(snapshot.tables["statistics"], MAX_UNMASKED_VOCABULARY + 1))
    min_count = MIN_VALUE_COUNT if len(rows) > MAX_UNMASKED_VOCABULARY else 0
    return {key: int(row_count) for key, row_count in rows[:MAX_UNMASKED_VOCABULARY] if row_count >= min_count}


def _build_feature_cards(
    snapshot: ModelSnapshot,
    rare_values: RareValues,
    ranking: Mapping[Term, FeatureImportance],
    classes: Sequence[ClassRow],
    *,
    has_colors: bool,
) -> list[FeatureCard]:
    terms = [term for term in ranking if not term.components][:MAX_FEATURE_CHARTS]
    largest = sorted(snapshot.classes, key=lambda class_: -classes[class_.id - 1].rows)
    drawn = sorted(largest[:MAX_CLASS_ROWS])
    cards = []
    for profile in fetch_profiles(snapshot, rare_values, terms, drawn, curves=has_colors):
        term, figure = (
            profile.term,
            draw_feature_chart(profile, drawn, has_colors=has_colors, is_tuned=snapshot.spec.has_corrections),
        )
        chart = render_svg(figure, f"Distribution and evidence of {escape_controls(term.name)}") if figure else None
        values = snapshot.summaries[term.id].vocabulary if chart and term.shape != "normal" else 0
        hidden_count = rare_values.counts.get(term.id, 0)
        cards.append(FeatureCard(term, ranking[term], chart, values, len(profile.points), hidden_count))
    return cards


def _build_heat_maps(
    snapshot: ModelSnapshot, rare_values: RareValues, effect_sizes: Mapping[Term, float]
) -> list[tuple[Term, float, Markup | None]]:
    terms, heat_maps = [term for term in effect_sizes if term.components][:MAX_HEAT_MAPS], []
    for table in fetch_interaction_tables(snapshot, rare_values, terms):
        term, figure = table.term, draw_heat_maps(table, snapshot.classes)
        chart = render_svg(figure, f"Heat map of {escape_controls(term.name)}") if figure else None
        heat_maps.append((term, effect_sizes[term], chart))
    return heat_maps


def _list_indicative_values(snapshot: ModelSnapshot, rare_values: RareValues) -> dict[str, list[IndicativeValue]]:
    """By class, without the rare ones. Each is named with its feature, unless all are the words of one text."""
    by_name = {term.name: term for term in list_indicative_terms(snapshot.spec)}
    top = INDICATIVE_VALUES_PER_CLASS + len(rare_values.counts)  # The pooled rare values of each term may take a rank.
    grouped: dict[str, list[IndicativeValue]] = {}
    for row in fetch_indicative_values(snapshot, rare_values.tables, top):
        if row.value is None:
            continue
        term = by_name[row.feature]
        omits_name = len(by_name) == 1 and term.shape == "tokens"
        value = labels.truncate_text(row.value, 40) if omits_name else labels.format_condition(term, row.value)
        grouped.setdefault(format_class(row.class_), []).append(row._replace(value=value))
    return {name: rows[:INDICATIVE_VALUES_PER_CLASS] for name, rows in grouped.items()}


def _build_sql_section(
    snapshot: ModelSnapshot, name: str, rare_values: RareValues, decision: DecisionOptions
) -> dict[str, Any]:
    if len(snapshot.spec.scored_terms) > MAX_SQL_FEATURES:
        return {"omitted": "It is too long for this page. The command “sqlnb sql” gives all of it."}
    dialect = snapshot.engine.dialect.name
    stored = (
        bool(rare_values.counts or snapshot.spec.segment)
        or InlineParameters(snapshot).size > LIMITS.max_literal_parameters
    )
    # For a column of unknown type, even the stored query lists the categories that a number could match.
    columns = [term.column for term in snapshot.spec.get_terms_by_kind("categorical")]
    types = {column.name: "TEXT" for column in columns if column.type == "text"} if rare_values.counts else None
    try:
        text = export_select(snapshot, name, "new_rows", dialect=dialect, stored=stored, types=types, **decision)
    except Error as error:  # The rest of the page is still worth having.
        return {"omitted": f"It could not be written. {error}"}
    return {
        "dialect": dialect,
        "stored": stored,
        "lines": text[:MAX_SQL_CHARACTERS].split("\n"),
        "cut": max(0, len(text) - MAX_SQL_CHARACTERS),
    }


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape_controls(str(value)),
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        factor=labels.format_factor,
        number=labels.format_number,
        percent=labels.format_percent,
        truncate_text=labels.truncate_text,
    )
    environment.globals.update(max_unmasked_vocabulary=MAX_UNMASKED_VOCABULARY, min_value_count=MIN_VALUE_COUNT)
    environment.globals.update(warning_psi=WARNING_PSI, severe_psi=SEVERE_PSI)
    return environment.get_template("page.html")
