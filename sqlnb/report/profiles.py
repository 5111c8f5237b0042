"""Each feature's distribution and evidence per class, as far as a chart can show them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlnb.kinds import Binned
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.report.rare_values import RareValues
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.model_spec import Term

MAX_VALUES = 12
Z_SCORES = [(step / 8,) for step in range(-26, 27)]


@dataclass
class TermProfile:
    """`heights` and `evidence` hold, for each class's id, a number per point. See report/profiles.sql."""

    term: Term
    points: list[Any] = field(default_factory=list)
    heights: dict[int, list[float]] = field(default_factory=dict)
    evidence: dict[int, list[float]] = field(default_factory=dict)
    spreads: dict[int, tuple[float, float]] = field(default_factory=dict)  # mean and standard deviation


def fetch_profiles(
    snapshot: ModelSnapshot,
    rare_values: RareValues,
    terms: Sequence[Term],
    classes: Sequence[ClassLabel],
    *,
    curves: bool,
) -> list[TermProfile]:
    """Without `curves`, a Gaussian feature has only its `spreads`."""
    engine, spec, tables = snapshot.engine, snapshot.spec, rare_values.tables
    queries = engine.dialect.macros("report/profiles")
    gaussian_terms = [term for term in terms if term.shape == "normal"]
    rows = []
    for role, is_effect in {"likelihoods": False, "effects": True}.items():
        if discrete_terms := [t for t in terms if t.shape != "normal" and (t in spec.effect_terms) == is_effect]:
            rows += engine.fetch(
                queries.select_discrete_points(spec, tables, role, discrete_terms, classes, MAX_VALUES)
            )
    if gaussian_terms and curves:
        rows += engine.fetch(queries.select_gaussian_points(spec, tables, gaussian_terms, classes, Z_SCORES))
    cells: dict[int, dict[Any, dict[int, list[float]]]] = defaultdict(lambda: defaultdict(dict))
    for term_id, point, class_id, *measures in rows:
        cells[term_id][point][class_id] = measures

    profiles = {term.id: TermProfile(term) for term in terms}
    for term_id, by_point in cells.items():
        profile = profiles[term_id]
        profile.points = _sort_points(profile.term, list(by_point))
        for class_ in classes:
            pairs = [by_point[point].get(class_.id, [0.0, 0.0]) for point in profile.points]
            profile.heights[class_.id], profile.evidence[class_.id] = map(list, zip(*pairs, strict=True))
    if gaussian_terms and not curves:
        for term_id, class_id, mean, deviation in engine.fetch(queries.select_spreads(tables, gaussian_terms, classes)):
            profiles[term_id].spreads[class_id] = mean, deviation
    return list(profiles.values())


def _sort_points(term: Term, points: list[Any]) -> list[Any]:
    """Bins and numbers in their own order, and then the missing value."""
    if isinstance(term.kind, Binned):
        indexes = {label: index for index, label in enumerate(term.kind.labels)}
        return sorted(points, key=lambda point: indexes.get(point, len(indexes)))
    if term.kind == "categorical" and term.column.type in ("integer", "number"):
        return sorted(points, key=lambda point: float(point.replace("(missing)", "inf")))
    return points
