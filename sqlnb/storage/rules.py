"""What a write does to a model's stored decision rules."""

from dataclasses import replace

from sqlnb.engines import Engine
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.sql.fragments import Sql


def inherit_rules(spec: ModelSpec, previous: ModelSpec | None, operation: str) -> tuple[ModelSpec, str | None]:
    """`spec` with the rules of any model that it refits, and a warning to issue once it is stored."""
    if previous is None or not (rules := previous.rules):
        return spec, None
    if operation == "save" and not spec.rules:
        return spec, f"The decision rules ({rules}) were removed: the saved model has none."
    if operation != "fit":
        return spec, None
    if previous.target.name.casefold() != spec.target.name.casefold():
        return (
            spec,
            f"The decision rules ({rules}) were removed: they were set for the target {previous.target.name!r}.",
        )
    is_alike = _describe_calibration(spec) == _describe_calibration(previous)
    warning = (
        f"The model keeps its decision rules ({rules}), but they were chosen for other features, priors or tuning. "
        "Check them, and change them with set_rules (sqlnb rules)."
    )
    return replace(spec, rules=rules), None if is_alike else warning


def _describe_calibration(spec: ModelSpec) -> object:
    """The settings that change the scale of the probabilities."""
    kinds = {(term.name, spec.tuning is None and term.kind.name) for term in spec.terms if not term.components}
    return kinds, spec.tuning is None, spec.priors, spec.weight, spec.segment


def check_rules(engine: Engine, spec: ModelSpec, statistics: Sql) -> None:
    """Raises `DataError` if the rules of `spec` do not apply to the classes of `statistics`."""
    if spec.rules.threshold or spec.rules.costs:
        classes = {text for (text,) in engine.fetch(engine.dialect.statements.select_classes(statistics))}
        spec.rules.check_classes(classes)
