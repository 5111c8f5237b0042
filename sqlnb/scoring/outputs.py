"""The columns that a prediction adds, and their names."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlnb.errors import OptionError, format_values, require_integer
from sqlnb.scoring.query import ScoringQuery
from sqlnb.spec.datatypes import find_class
from sqlnb.spec.decisions import DecisionRules


@dataclass(frozen=True)
class OutputOptions:
    """The keywords of `predict` that choose its columns."""

    probabilities: bool = False
    reasons: int = 0
    reasons_for: object = None
    contributions: bool = False
    prefix: str = ""


class Output(NamedTuple):
    name: str
    role: Literal["prediction", "confidence", "probability", "reason", "contribution"]
    number: int  # the class id of a probability, the main term's id of a contribution, and otherwise the rank
    subject_id: int = 0  # the class that a reason or contribution is for; 0 is each row's prediction


class Attribution(NamedTuple):
    """What a query has to say of why it scored a row as it did."""

    reason_count: int = 0
    has_contributions: bool = False
    subject_id: int = 0

    @classmethod
    def from_outputs(cls, outputs: Sequence[Output]) -> Attribution:
        roles = [output.role for output in outputs]
        return cls(roles.count("reason"), "contribution" in roles, outputs[-1].subject_id)


def list_outputs(query: ScoringQuery, rules: DecisionRules, options: OutputOptions) -> list[Output]:
    outputs = []
    for rank in range(1, rules.top + 1):
        suffix = f"_{rank}" if rank > 1 else ""
        outputs += [
            Output(f"prediction{suffix}", "prediction", rank),
            Output(f"confidence{suffix}", "confidence", rank),
        ]
    if options.probabilities:
        outputs += [Output(f"p_{class_.text}", "probability", class_.id) for class_ in query.classes]
    reason_count, subject_id = require_integer("reasons", options.reasons, 0, 100), _find_subject_id(query, options)
    outputs += [Output(f"reason_{rank}", "reason", rank, subject_id) for rank in range(1, reason_count + 1)]
    if options.contributions:
        ids = {"base_log_odds": 0} | {f"contribution_{name}": term.id for name, term in query.spec.main_terms.items()}
        outputs += [Output(name, "contribution", id_, subject_id) for name, id_ in ids.items()]
    names = _deduplicate_names([query.dialect.fold_output_name(options.prefix + output.name) for output in outputs])
    return [output._replace(name=name) for output, name in zip(outputs, names, strict=True)]


def _find_subject_id(query: ScoringQuery, options: OutputOptions) -> int:
    if options.reasons_for is None:
        return 0
    if not (options.reasons or options.contributions):
        raise OptionError("reasons_for needs reasons= (--reasons) or contributions=True (--contributions).")
    if not query.classes:
        raise OptionError("reasons_for needs the list of classes. Pass classes= (--classes).")
    ids = {class_.text: class_.id for class_ in query.classes}
    return ids[find_class(options.reasons_for, ids)]


def check_name_clashes(kept: Collection[str], outputs: Collection[str], remedy: str) -> None:
    output_names = {name.lower() for name in outputs}
    if clashes := [name for name in kept if name.lower() in output_names]:
        raise OptionError(f"The input already has the column {format_values(clashes)}, which the result adds. {remedy}")


def _deduplicate_names(names: Sequence[str]) -> list[str]:
    """Engines ignore the case of a column's name. A repeated name gets the first number that no other name has."""
    reserved = {name.lower() for name in names}
    last_numbers: Counter[str] = Counter()
    unique_names = []
    for name in names:
        key, candidate = name.lower(), name
        last_numbers[key] += 1
        if last_numbers[key] > 1:
            while (candidate := f"{name}_{last_numbers[key]}").lower() in reserved:
                last_numbers[key] += 1
            reserved.add(candidate.lower())
        unique_names.append(candidate)
    return unique_names
