"""Rules for turning probabilities into a prediction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, cast

from sqlnb.errors import OptionError, require_integer, require_number
from sqlnb.spec.datatypes import ClassLabel, find_class


class DecisionOptions(TypedDict, total=False):
    """The keywords that `predict`, `evaluate` and `sql` share.

    threshold: with two classes, predict the one that sorts last where its probability is above this.
        `{"spam": 0.9}` names the class instead.
    costs: predict the class of least expected cost. Keys are (actual, predicted), or just the actual class
        for any misclassification of it. An unlisted misclassification costs 1, and a correct prediction 0.
    min_confidence: below this confidence the prediction is NULL.
    top: return this many classes per row, the best first.
    """

    threshold: float | Mapping[Any, float] | None
    costs: Mapping[Any, Any] | None
    min_confidence: float | None
    top: int


@dataclass(frozen=True)
class DecisionRules:
    # (actual, predicted, gain): a class's expected utility is its probability plus each gain times that of `actual`.
    gains: tuple[tuple[int, int, float], ...] = ()
    min_confidence: float | None = None
    top: int = 1


def split_decision_options(options: Mapping[str, Any]) -> tuple[DecisionOptions, dict[str, Any]]:
    """Splits keyword arguments into the decision options and the rest."""
    decision = {key: value for key, value in options.items() if key in DecisionOptions.__annotations__}
    return cast(DecisionOptions, decision), {key: value for key, value in options.items() if key not in decision}


def resolve_decision_rules(classes: Sequence[ClassLabel], decision: DecisionOptions) -> DecisionRules:
    if unknown := decision.keys() - DecisionOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    threshold, costs, min_confidence = decision.get("threshold"), decision.get("costs"), decision.get("min_confidence")
    if threshold is not None and costs is not None:
        raise OptionError("threshold and costs each define the decision rule: pass only one.")
    ids = {class_.text: class_.id for class_ in classes}
    table = _build_cost_table(costs or {}, ids) if threshold is None else _convert_threshold_to_costs(threshold, ids)
    gains = [(*pair, (pair[0] != pair[1]) - cost) for pair, cost in table.items()]
    return DecisionRules(
        tuple(gain for gain in gains if gain[2]),
        None if min_confidence is None else require_number("min_confidence", min_confidence, 0, 1),
        min(require_integer("top", decision.get("top", 1), 1, 100), len(classes) or 100),
    )


def _convert_threshold_to_costs(
    threshold: float | Mapping[Any, float], ids: dict[str, int]
) -> dict[tuple[int, int], float]:
    if len(ids) != 2:
        raise OptionError(f"threshold needs two classes, and this model has {len(ids)}. Use costs or min_confidence.")
    positive = 2
    if isinstance(threshold, Mapping) and len(threshold) == 1:
        [(name, threshold)] = threshold.items()
        positive = ids[find_class(name, ids)]
    share = require_number("threshold", threshold, 0, 1)
    return {(3 - positive, positive): share, (positive, 3 - positive): 1 - share}


def _build_cost_table(costs: Mapping[Any, Any], ids: dict[str, int]) -> dict[tuple[int, int], float]:
    return {
        (ids[actual], ids[other]): cost
        for actual, predicted, cost in list_costs(costs, ids)
        for other in ([text for text in ids if text != actual] if predicted is None else [predicted])
    }


def list_costs(costs: Mapping[Any, Any], classes: Collection[str]) -> list[tuple[str, str | None, float]]:
    """Each (actual, predicted, cost). Those for any misclassification have no `predicted`, and come first."""
    if not isinstance(costs, Mapping):
        raise OptionError(f"costs must map (actual, predicted) to a cost, not {costs!r}.")
    by_actual: list[tuple[Any, str | None, Any]] = []
    by_pair: list[tuple[Any, str | None, Any]] = []
    for key, cost in costs.items():
        if isinstance(key, tuple) and len(key) == 2:
            by_pair.append((key[0], find_class(key[1], classes), cost))
        elif isinstance(cost, Mapping):
            by_pair += [(key, find_class(predicted, classes), pair_cost) for predicted, pair_cost in cost.items()]
        else:
            by_actual.append((key, None, cost))
    return [
        (find_class(actual, classes), predicted, require_number("A cost", cost, -1e100))
        for actual, predicted, cost in by_actual + by_pair
    ]
