"""The rules that a column's values must keep. Python tests them before a query, and exported SQL as it runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched

from sqlnb.engines import Engine
from sqlnb.errors import DataError
from sqlnb.sources.columns import ColumnBinding
from sqlnb.sources.source import Source
from sqlnb.spec.datatypes import NUMBERS, Type
from sqlnb.spec.model_spec import Term
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import format_sql, literals

# By the rule's name in sources/rules.sql.
VIOLATION_MESSAGES = {
    "number": "must hold numbers, but has '{}'. Correct the value or, when fitting, make the column categorical.",
    "whole": "held whole numbers in training, but has {}.",
    "truth": "held true and false in training, but has '{}'.",
    "count": "is a count, so it cannot be negative, but has {}. Use gaussian or binned for such a column.",
    "weight": "holds weights, which must be finite and at least 0, but has {}.",
    "filled": "must have a value in every row, but has {}.",
    "date": "must hold dates or timestamps, or text such as 2027-01-31 09:30:00, but has '{}'. Cast it first.",
    "interval": "must hold intervals, as it did in training, but has '{}'.",
    "sortable": "must hold dates, numbers or text that starts as in 2027-01 to be sorted by time, but has '{}'.",
    "empty": "has a type whose values, such as '{}', cannot match any seen in training. Cast it first.",
}
# What DuckDB's typeof gives.
_TYPE_PATTERNS: dict[Type, str] = {
    "text": "VARCHAR",
    "integer": r"\w*INT(EGER)?",
    "number": r"FLOAT|DOUBLE|DECIMAL.*\)",
    "boolean": "BOOLEAN",
    "date": r"DATE|TIME[\w ]*",
    "list": r".*\]",
    "other": r"(STRUCT|MAP).*\)",
}
CHECKS_PER_QUERY = 500

# By the id of a text feature (0 is the target), the other types that some known value of it can be written in.
ConvertibleTypes = Mapping[int, Sequence[Type]]


@dataclass(frozen=True)
class Check:
    rule: str
    column: ColumnBinding
    type_pattern: str = ""  # it applies only if the column turns out to have such a type
    is_grouped: bool = False  # `column` is a COLUMNS expression over several columns

    @property
    def message_parts(self) -> list[str]:
        """The text between the column's name and the invalid value, and the text after the value."""
        return VIOLATION_MESSAGES[self.rule].split("{}")


def get_feature_rules(feature: Term, column: ColumnBinding, convertible: ConvertibleTypes | None) -> list[str]:
    if feature.shape == "tokens":
        return ["empty"] if (column.source_type == "list") != (column.training_type == "list") else []
    if feature.kind == "categorical":
        return get_category_rules(feature.id, column, convertible)
    if column.source_type not in (*NUMBERS, "boolean", "text"):
        return ["empty"]
    return ["number"] * (column.source_type == "text") + ["count"] * feature.transform.rejects_negatives


def get_category_rules(feature_id: int, column: ColumnBinding, convertible: ConvertibleTypes | None) -> list[str]:
    """`convertible` is None if there is no model yet."""
    time_types = ("date", "time")
    if column.source_type == column.training_type:
        return []
    if column.source_type in ("list", "other"):
        return ["empty"]
    if column.training_type == "text":
        is_retyped = column.source_type in (*NUMBERS, "boolean") and convertible is not None
        return ["empty"] * (is_retyped and column.source_type not in (convertible or {}).get(feature_id, ()))
    if column.source_type != "text" and (column.source_type in time_types) != (column.training_type in time_types):
        return ["empty"]
    if column.training_type == "boolean":
        return ["truth"]
    if column.training_type in NUMBERS:
        return ["number"] * (column.source_type == "text") + ["whole"] * (
            feature_id == 0 and column.training_type == "integer"
        )
    return []


def get_input_checks(columns: Iterable[ColumnBinding]) -> list[Check]:
    """The checks of the columns from which any of `columns` are derived."""
    checks = []
    for column in columns:
        if column.operation == "segment":
            continue
        rule, types = ("interval", ["interval"]) if column.operation == "duration" else ("date", ["date", "timestamp"])
        checks += [Check(rule, part) for part in column.inputs if part.temporal_type not in types]
    return checks


def get_runtime_checks(
    features: Sequence[Term],
    bindings: Mapping[str, ColumnBinding],
    dialect: Dialect,
    convertible: ConvertibleTypes | None,
) -> list[Check]:
    """The checks for a table that cannot be examined: those of each type that the dialect can detect as it runs."""
    checks = get_input_checks(bindings[feature.column.name] for feature in features)
    for feature in (feature for feature in features if not feature.components and not feature.column.inputs):
        column = bindings[feature.column.name]
        if "is_text" not in dialect.functions:
            column = replace(column, source_type=column.source_type or column.training_type)
        types: list[Type] = [column.source_type] if column.source_type else [column.training_type, "text"]
        if not column.source_type and dialect.has_typeof and not feature.reads_number:
            types += _TYPE_PATTERNS
        rules = {type_: get_feature_rules(feature, replace(column, source_type=type_), convertible) for type_ in types}
        names = dict.fromkeys(rule for type_rules in rules.values() for rule in type_rules)
        checks += [Check(rule, column) for rule in names if rule != "empty" or column.source_type]
        if "empty" in names and not column.source_type and dialect.has_typeof:
            pattern = "|".join(_TYPE_PATTERNS[type_] for type_ in rules if "empty" in rules[type_])
            checks.append(Check("empty", column, pattern))
    return list(dict.fromkeys(checks))


def group_checks(checks: Sequence[Check], dialect: Dialect) -> list[Check]:
    """Merges the checks that differ only in their column, where the dialect can repeat an expression over columns."""
    if not dialect.has_columns_expression:
        return list(checks)
    groups: dict[Check, list[str]] = {}
    for check in checks:
        groups.setdefault(replace(check, column=replace(check.column, name="")), []).append(check.column.name)
    return [
        replace(check, column=check.column.with_sql(format_sql(t"COLUMNS([{literals(names)}])")), is_grouped=True)
        if len(names) > 1
        else replace(check, column=replace(check.column, name=names[0]))
        for check, names in groups.items()
    ]


def run_checks(engine: Engine, source: Source, checks: Sequence[Check]) -> None:
    for batch in batched(dict.fromkeys(checks), CHECKS_PER_QUERY, strict=False):
        [values] = engine.fetch(engine.dialect.render("sources/rule_violations", source=source.sql, checks=batch))
        for check, value in zip(batch, values, strict=True):
            if value is not None:
                message = VIOLATION_MESSAGES[check.rule].format(value[:80])
                raise DataError(f"Column {check.column.name!r} of {source.label} {message}")
