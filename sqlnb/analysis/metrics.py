"""How well a model does on labelled rows."""

import datetime
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sqlnb.analysis.thresholds import Level, find_threshold, tabulate_thresholds
from sqlnb.errors import DataError
from sqlnb.formatting import Table, TableReprMixin
from sqlnb.result import Result
from sqlnb.spec.datatypes import find_class, format_class

LEAST_PROBABILITY = sys.float_info.epsilon  # as in scikit-learn's log loss
MAX_EXACT = 1_000_000  # rows times classes; beyond this, ROC AUC treats very close probabilities as ties
CURVE_STEPS = 50  # along each axis of an ROC curve
MAX_MATRIX = 12
MAX_LISTED_VALUES = 40


class Calibration(NamedTuple):
    """The rows whose confidence is in one tenth of the range."""

    low: float
    high: float
    rows: float
    confidence: float
    accuracy: float


class Coverage(NamedTuple):
    """Accuracy if only the most confident share of the rows is answered."""

    answered: float
    min_confidence: float
    accuracy: float


class Point(NamedTuple):
    false_positive_rate: float
    recall: float
    precision: float


@dataclass(frozen=True, repr=False)
class Evaluation(TableReprMixin):
    """`confusion[i][j]` counts the rows of `classes[i]` that were predicted as `classes[j]`.

    Rows that `min_confidence` left unanswered are not in it, nor in accuracy, precision, recall and F1.
    """

    classes: list[Any]
    confusion: list[list[float]]
    unanswered: float
    log_loss: float
    brier: float
    roc_auc: float | None  # of each class against the rest, averaged
    calibration: list[Calibration]
    coverage: list[Coverage]
    average_precision: dict[Any, float]
    _levels: dict[Any, list[Level]]  # for each class that some rows have and some do not
    top: int = 1
    top_accuracy: float | None = None
    by: dict[Any, Evaluation] = field(default_factory=dict)  # for each value or period of `by_column`
    by_column: str | None = None

    @property
    def rows(self) -> float:
        return sum(self.support.values()) + self.unanswered

    @property
    def answered(self) -> float:
        """The share of rows that got a prediction."""
        return 1 - self.unanswered / self.rows

    @property
    def support(self) -> dict[Any, float]:
        return dict(zip(self.classes, map(sum, self.confusion), strict=True))

    @property
    def accuracy(self) -> float:
        return _divide(sum(self._correct_counts), sum(self.support.values()))

    @property
    def majority_accuracy(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return _divide(max(self.support.values()), sum(self.support.values()))

    @property
    def calibration_error(self) -> float:
        """How far confidence is from accuracy, on average."""
        return sum(tenth.rows * abs(tenth.confidence - tenth.accuracy) for tenth in self.calibration) / self.rows

    @property
    def precision(self) -> dict[Any, float]:
        predicted = map(sum, zip(*self.confusion, strict=True))
        return dict(zip(self.classes, map(_divide, self._correct_counts, predicted, strict=True), strict=True))

    @property
    def recall(self) -> dict[Any, float]:
        return dict(
            zip(self.classes, map(_divide, self._correct_counts, self.support.values(), strict=True), strict=True)
        )

    @property
    def f1(self) -> dict[Any, float]:
        pairs = zip(self.classes, self.precision.values(), self.recall.values(), strict=True)
        return {class_: _divide(2 * precision * recall, precision + recall) for class_, precision, recall in pairs}

    @property
    def macro_precision(self) -> float:
        return self._average(self.precision)

    @property
    def macro_recall(self) -> float:
        return self._average(self.recall)

    @property
    def macro_f1(self) -> float:
        return self._average(self.f1)

    @property
    def weighted_precision(self) -> float:
        return self._average(self.precision, weighted=True)

    @property
    def weighted_recall(self) -> float:
        return self._average(self.recall, weighted=True)

    @property
    def weighted_f1(self) -> float:
        return self._average(self.f1, weighted=True)

    @cached_property
    def curves(self) -> dict[Any, list[Point]]:
        """Up to 100 points of each class's ROC and precision-recall curves."""
        curves = {}
        for class_, levels in self._levels.items():
            all_hits, all_misses, *_ = levels[-1]
            points = (
                Point(misses / all_misses, hits / all_hits, hits / (hits + misses)) for hits, misses, *_ in levels
            )
            by_step = {math.ceil(CURVE_STEPS * (point.false_positive_rate + point.recall)): point for point in points}
            curves[class_] = list(by_step.values())
        return curves

    def get_thresholds(self, positive: Any) -> Result:
        """A row per threshold, the highest first, about the rows whose probability of `positive` is above it."""
        return tabulate_thresholds(self._find_levels(positive)[1])

    def choose_threshold(
        self,
        positive: Any,
        *,
        precision: float | None = None,
        recall: float | None = None,
        budget: float | None = None,
        costs: Mapping[Any, Any] | None = None,
    ) -> float:
        """The threshold on the probability of `positive` that is best for one goal.

        That is the most recall at a `precision`, the most precision at a `recall`, the most rows within a `budget` of
        rows, or the least total of `costs`, which are as in `DecisionOptions`.
        """
        text, levels = self._find_levels(positive)
        goals = {"precision": precision, "recall": recall, "budget": budget, "costs": costs}
        return find_threshold(levels, text, list(map(format_class, self.classes)), goals)

    def _find_levels(self, positive: Any) -> tuple[str, list[Level]]:
        classes = {format_class(class_): class_ for class_ in self.classes}
        if classes[text := find_class(positive, classes)] not in self._levels:
            raise DataError(
                f"Thresholds for {text!r} need a model that knows it, and labelled rows of it and of another class."
            )
        return text, self._levels[classes[text]]

    @property
    def _correct_counts(self) -> list[float]:
        return [row[index] for index, row in enumerate(self.confusion)]

    def _average(self, values: dict[Any, float], *, weighted: bool = False) -> float:
        weights = self.support if weighted else dict.fromkeys(self.classes, 1.0)
        return _divide(sum(values[class_] * weight for class_, weight in weights.items()), sum(weights.values()))

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in types that JSON has."""
        names = "rows answered accuracy majority_accuracy log_loss brier roc_auc calibration_error top_accuracy"
        averages = [f"{kind}_{name}" for kind in ("macro", "weighted") for name in ("precision", "recall", "f1")]
        by_class = "precision", "recall", "f1", "support", "average_precision"
        parts = [{"value": _to_json_value(value), **part.to_dict()} for value, part in self.by.items()]
        return {
            **{name: getattr(self, name) for name in [*names.split(), *averages]},
            "classes": list(map(_to_json_value, self.classes)),
            **{name: list(getattr(self, name).values()) for name in by_class},
            "confusion": self.confusion,
            "calibration": [tenth._asdict() for tenth in self.calibration],
            "coverage": [share._asdict() for share in self.coverage],
            **({"by": parts} if parts else {}),
        }

    def tables(self) -> list[Table]:
        overall: list[tuple[str, object]] = [("rows", self.rows), ("accuracy", self.accuracy)]
        overall += [("answered", self.answered)] * bool(self.unanswered)
        overall += [(f"top {self.top} accuracy", self.top_accuracy)] * (self.top > 1)
        overall += [("majority class", self.majority_accuracy), ("log loss", self.log_loss)]
        overall += [("Brier score", self.brier), ("ROC AUC", self.roc_auc)]
        values = (
            by_class.values()
            for by_class in (self.precision, self.recall, self.f1, self.support, self.average_precision)
        )
        total = sum(self.support.values())
        by_class = [
            *zip(map(str, self.classes), *values, strict=True),
            (
                "macro average",
                self.macro_precision,
                self.macro_recall,
                self.macro_f1,
                total,
                self._average(self.average_precision),
            ),
            (
                "weighted average",
                self.weighted_precision,
                self.weighted_recall,
                self.weighted_f1,
                total,
                self._average(self.average_precision, weighted=True),
            ),
        ]
        tenths = [(f"{t.low:.1f} to {t.high:.1f}", t.rows, t.confidence, t.accuracy) for t in self.calibration]
        return [
            Table([name for name, _ in overall], [[value for _, value in overall]]),
            *([self._tabulate_parts()] if self.by else []),
            Table(["class", "precision", "recall", "F1", "support", "average precision"], by_class),
            self._confusion_table(),
            Table(["confidence", "rows", "mean confidence", "accuracy"], tenths, "Calibration"),
            Table(["share answered", "min confidence", "accuracy"], self.coverage, "Answering only the surest rows"),
        ]

    def _tabulate_parts(self) -> Table:
        rows = [
            (value, part.rows, part.accuracy, part.majority_accuracy, part.log_loss, part.roc_auc)
            for value, part in self.by.items()
        ]
        note = ""
        if len(rows) > MAX_LISTED_VALUES:
            note = f"The {MAX_LISTED_VALUES} largest of {len(rows):,}. `by` and --format json have them all."
            rows = sorted(rows, key=lambda row: -row[1])[:MAX_LISTED_VALUES]
        return Table(
            [str(self.by_column), "rows", "accuracy", "majority class", "log loss", "ROC AUC"], rows, note=note
        )

    def _confusion_table(self) -> Table:
        names = list(map(str, self.classes))
        if len(names) <= MAX_MATRIX:
            rows = [(name, *row) for name, row in zip(names, self.confusion, strict=True)]
            return Table(["actual \\ predicted", *names], rows, "Confusion matrix")
        cells = [
            (names[i], names[j], n) for i, row in enumerate(self.confusion) for j, n in enumerate(row) if i != j and n
        ]
        return Table(["actual", "predicted", "rows"], sorted(cells, key=lambda c: -c[2])[:15], "Commonest mistakes")


def _to_json_value(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.date) else value


def _divide(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
