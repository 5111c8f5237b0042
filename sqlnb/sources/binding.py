"""Matches a source's columns to a model's, by name, type and spelling. Invalid values raise."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlnb.engines import Engine
from sqlnb.errors import DataError, create_not_found_error
from sqlnb.kinds import Elapsed, Tokens
from sqlnb.sources import labels
from sqlnb.sources.checks import (
    Check,
    ConvertibleTypes,
    get_category_rules,
    get_feature_rules,
    get_input_checks,
    run_checks,
)
from sqlnb.sources.columns import Bindings, bind_column, bind_derived
from sqlnb.sources.files import SchemaHints
from sqlnb.sources.source import Source
from sqlnb.spec.datatypes import NUMBERS
from sqlnb.spec.model_spec import SEGMENT_KEY, Column, ModelSpec, Term
from sqlnb.spec.options import FitOptions
from sqlnb.sql.fragments import Sql


def get_schema_hints(spec: ModelSpec) -> SchemaHints:
    return SchemaHints.from_names(
        text={column.name for column in spec.columns if column.type == "text"},
        numbers={column.name for column in spec.columns[1:] if column.type in NUMBERS},
        required={column.name for column in spec.columns} | ({spec.weight} if spec.weight else set()),
    )


def get_training_hints(options: FitOptions) -> SchemaHints:
    if isinstance(options.tune, ModelSpec):
        return get_schema_hints(options.tune)
    kinds = options.given_kinds.items()
    named = [*(options.features or ()), options.target, options.weight or options.target, *options.by]
    return SchemaHints.from_names(
        text=[*options.exact, *(name for name, kind in kinds if kind == "categorical")],
        numbers=[
            name for name, kind in kinds if not isinstance(kind, Tokens | Elapsed) and kind.transform.reads_number
        ],
        required=None if options.features is None else named,
        labels=[options.target],
        excluded=options.exclude,
    ).with_required(kind.until for _, kind in kinds if isinstance(kind, Elapsed))


def bind_columns(
    engine: Engine,
    source: Source,
    spec: ModelSpec,
    terms: Sequence[Term],
    *,
    labelled: bool = False,
    weighted: bool = False,
    statistics: Sql | None = None,
    adds_classes: bool = False,
) -> Bindings:
    """`statistics` are those of the model so far. If the source `adds_classes`, an ambiguous label is an error."""
    terms = [term for term in terms if not term.components]
    source_columns = [*(column for term in terms for column in term.column.source_columns), *spec.segment_columns]
    for column in (column for column in source_columns if not source.has_column(column.name)):
        missing = create_not_found_error("column", column.name, source.columns, source.label)
        raise DataError(f"{missing} The model needs it: add it, even if empty, or fit again with exclude= (--exclude).")
    columns = [term.column for term in terms] + [spec.target] * labelled
    bindings = {column.name: bind_derived(engine.dialect, column, partial(bind_column, source)) for column in columns}
    if spec.segment:
        bindings[SEGMENT_KEY] = bind_derived(engine.dialect, spec.segment, partial(bind_column, source))

    categories = {term.id: term.column.name for term in terms if term.kind == "categorical"}
    categories |= {0: spec.target.name} if labelled else {}
    # A schemaless file's text may stand for a number or a boolean too.
    retyped = {
        term_id: name
        for term_id, name in categories.items()
        if bindings[name].training_type == "text"
        and (bindings[name].source_type in (*NUMBERS, "boolean") or source.is_schemaless)
    }
    convertible = get_convertible_types(engine, statistics, retyped) if statistics else None

    rules = [
        (rule, term.column.name)
        for term in terms
        for rule in get_feature_rules(term, bindings[term.column.name], convertible)
    ]
    if labelled:
        rules += [(rule, spec.target.name) for rule in get_category_rules(0, bindings[spec.target.name], convertible)]
    if weighted and spec.weight:
        bindings[spec.weight] = bind_column(source, Column(spec.weight, "number"))
        rules.append(("weight", spec.weight))
    if spec.segment and (statistics is None or adds_classes):
        rules.append(("filled", SEGMENT_KEY))
    run_checks(
        engine, source, [Check(rule, bindings[name]) for rule, name in rules] + get_input_checks(bindings.values())
    )
    for name in {name for rule, name in rules if rule == "empty"}:
        bindings[name] = replace(bindings[name], training_type="text", source_type="text", is_empty=True)
    if statistics is None:
        return bindings

    aliased = {
        term_id: name
        for term_id, name in retyped.items()
        if term_id in (convertible or ()) or bindings[name].is_cleaned
    }
    bindings = add_aliases(engine, spec, statistics, bindings, aliased, source.sql)
    if labelled and (target := bindings[spec.target.name]).is_normalized:
        counts = engine.dialect.macros("sources/labels").select_from_rows(
            source.sql, target, bindings.get(spec.weight or "")
        )
        bindings[spec.target.name] = labels.merge_labels(engine, target, counts, statistics, is_strict=adds_classes)
    return bindings


def add_aliases(
    engine: Engine,
    spec: ModelSpec,
    statistics: Sql,
    bindings: Bindings,
    categories: Mapping[int, str],
    source: Sql | None,
) -> Bindings:
    """Adds the known values that numbers and booleans in the `categories` stand for. See sources/aliases.sql."""
    if not categories:
        return bindings
    columns = [(term_id, bindings[name]) for term_id, name in categories.items()]
    select = engine.dialect.render("sources/aliases", spec=spec, statistics=statistics, columns=columns, source=source)
    aliases: dict[str, list[tuple[str, str]]] = {}
    for term_id, spelling, known in sorted(engine.fetch(select)):
        aliases.setdefault(categories[term_id], []).append((spelling, known))
    return bindings | {name: replace(bindings[name], aliases=tuple(pairs)) for name, pairs in aliases.items()}


def get_convertible_types(engine: Engine, statistics: Sql, term_ids: Collection[int]) -> ConvertibleTypes:
    if not term_ids:
        return {}
    rows = engine.fetch(engine.dialect.render("sources/convertible", statistics=statistics, ids=term_ids))
    return {
        term_id: ("integer", "number", "boolean") if matches_boolean else ("integer", "number")
        for term_id, matches_boolean in rows
    }
