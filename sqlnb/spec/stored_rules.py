"""The decision rules that are stored with a model. They name classes by text, since an update can change the ids."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sqlnb.errors import DataError, OptionError, require_number
from sqlnb.spec.datatypes import ClassLabel, find_class
from sqlnb.spec.decisions import DecisionOptions, DecisionRules, list_costs, resolve_decision_rules


@dataclass(frozen=True)
class StoredRules:
    threshold: tuple[str, float] | None = None  # the positive class, and the probability above which it is predicted
    costs: tuple[tuple[str, str | None, float], ...] = ()  # as `list_costs` returns them
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        for *_, number in filter(None, [self.threshold, *self.costs, (self.min_confidence or 0,)]):
            require_number("A decision rule", number, -1e100)

    def __bool__(self) -> bool:
        return bool(self.threshold or self.costs or self.min_confidence)

    def __str__(self) -> str:
        return ", ".join(self.describe())

    def describe(self) -> list[str]:
        """Each rule, in the notation of the command line."""
        parts = [f"threshold {self.threshold[0]}={self.threshold[1]:g}"] if self.threshold else []
        for actual, predicted, cost in self.costs:
            parts.append(f"cost {actual}{'' if predicted is None else f'->{predicted}'}={cost:g}")
        return parts + ([f"min_confidence {self.min_confidence:g}"] if self.min_confidence else [])

    @classmethod
    def from_options(cls, classes: Sequence[ClassLabel], decision: DecisionOptions) -> Self:
        """Raises `OptionError` unless `predict` would accept `decision`."""
        min_confidence = resolve_decision_rules(classes, decision).min_confidence
        texts, threshold = [class_.text for class_ in classes], decision.get("threshold")
        costs = tuple(list_costs(decision.get("costs") or {}, texts))
        if threshold is None:
            return cls(None, costs, min_confidence or None)
        [(positive, share)] = threshold.items() if hasattr(threshold, "items") else [(texts[-1], threshold)]
        return cls((find_class(positive, texts), float(share)), costs, min_confidence or None)

    def to_options(self, parse_class: Callable[[str], Any] = str) -> DecisionOptions:
        options: DecisionOptions = {}
        if self.threshold:
            options["threshold"] = {parse_class(self.threshold[0]): self.threshold[1]}
        if self.costs:
            options["costs"] = {
                parse_class(actual) if predicted is None else (parse_class(actual), parse_class(predicted)): cost
                for actual, predicted, cost in self.costs
            }
        if self.min_confidence:
            options["min_confidence"] = self.min_confidence
        return options

    def merge(self, decision: DecisionOptions) -> DecisionOptions:
        """These rules, overridden by a call's. Its `threshold` or `costs` replaces both; None overrides nothing."""
        options = self.to_options()
        if decision.get("threshold") is not None or decision.get("costs") is not None:
            options.pop("threshold", None)
            options.pop("costs", None)
        return decision | {key: value for key, value in options.items() if decision.get(key) is None}  # type: ignore[return-value]

    def resolve(self, classes: Sequence[ClassLabel], decision: DecisionOptions | None = None) -> DecisionRules:
        return resolve_decision_rules(classes, self.merge(decision or {}))

    def check_classes(self, texts: Collection[str]) -> None:
        """Raises `DataError` if the rules cannot apply to a model with the classes `texts`."""
        try:
            self.resolve([ClassLabel(id_, text) for id_, text in enumerate(texts, 1)])
        except OptionError as error:
            raise DataError(
                f"The stored decision rules ({self}) would not apply to the new classes, so nothing was changed. "
                f"{error} First clear the rules with set_rules() (sqlnb rules --clear)."
            ) from error
