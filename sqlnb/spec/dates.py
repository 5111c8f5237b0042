"""Expands a date or an interval into derived columns, each of which is an ordinary feature, and back."""

from collections.abc import Callable
from itertools import combinations

from sqlnb.errors import OptionError
from sqlnb.kinds import DATE_PARTS, Binned, Categorical, DateParts, Elapsed, Gaussian, Kind, Tokens
from sqlnb.spec.datatypes import get_temporal_type
from sqlnb.spec.model_spec import Column, ModelSpec, Term

MAX_PAIRED_DATES = 10


def expand_column(
    column: Column, kind: Kind, get_column: Callable[[str], Column], type_name: str
) -> list[tuple[Column, Kind]]:
    """The features that `column` gives as `kind`. `type_name` is its SQL type, if that is known."""
    options = kind.options()
    if isinstance(kind, DateParts):
        default_parts = ("weekday", "month") if column.type == "date" else ("hour", "weekday", "month")
        parts = options.pop("parts", default_parts)
        return [
            (Column(f"{column.name} ({part})", "integer", operation=part, inputs=(column,)), Categorical(**options))
            for part in parts
        ]
    if isinstance(kind, Elapsed):
        if (end := get_column(options.pop("until"))) == column:
            raise OptionError(f"The until of {column.name!r} must be another column.")
        return [(_create_elapsed_column(column, end), Binned(**options))]
    if get_temporal_type(type_name) == "interval" and kind.transform.reads_number and not isinstance(kind, Tokens):
        return [(Column(column.name, "number", operation="duration", inputs=(column,)), kind)]
    return [(column, kind)]


def create_difference_terms(spec: ModelSpec) -> list[Term]:
    """For tuning, a term for each pair of the dates that have calendar parts."""
    dates = {term.column.inputs[0] for term in spec.terms if term.column.operation in DATE_PARTS}
    pairs = combinations(sorted(dates, key=lambda column: column.name)[:MAX_PAIRED_DATES], 2)
    return [Term(id_, _create_elapsed_column(*pair), Gaussian()) for id_, pair in enumerate(pairs, len(spec.terms) + 1)]


def has_difference_terms(spec: ModelSpec) -> bool:
    """Whether tuning added a term of `create_difference_terms`."""
    columns = {term.column for term in spec.terms}
    return any(term.column in columns for term in create_difference_terms(spec))


def get_source_kinds(spec: ModelSpec) -> dict[str, Kind]:
    """By column of the source, the kind that expands into the model's features."""
    kinds: dict[str, Kind] = {}
    # Calendar parts come first, since a tuned model has them beside the differences that it found.
    for term in sorted(spec.main_terms.values(), key=lambda term: term.column.operation == "elapsed"):
        (first, *others), options = term.column.source_columns, term.kind.options()
        if term.column.operation in DATE_PARTS:
            parts = getattr(kinds.get(first.name), "parts", ())
            kinds[first.name] = DateParts(*parts, term.column.operation, **options)
        elif others and first.name not in kinds:
            kinds[first.name] = Elapsed(until=others[0].name, **options)
        elif others:
            previous = kinds.pop(first.name)
            kinds[first.name] = previous if isinstance(previous, DateParts) else DateParts()
            for name in filter(None, [others[0].name, getattr(previous, "until", None)]):
                kinds.setdefault(name, DateParts())
        else:
            kinds[first.name] = term.kind
    return kinds


def _create_elapsed_column(start: Column, end: Column) -> Column:
    return Column(f"days from {start.name} to {end.name}", "number", operation="elapsed", inputs=(start, end))
