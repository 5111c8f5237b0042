"""A fitted model as a SELECT that needs nothing else."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
lazy from importlib.metadata import version

from sqlnb.engines import Relation
from sqlnb.errors import OptionError, create_not_found_error
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.scoring.compiler import compile_prediction
from sqlnb.scoring.outputs import Output, check_name_clashes
from sqlnb.scoring.parameter_sources import InlineParameters, TableParameters
from sqlnb.scoring.plan import ScoringPlan
from sqlnb.scoring.query import ScoringQuery, create_scoring_query
from sqlnb.sources.binding import add_aliases, get_convertible_types
from sqlnb.sources.checks import get_runtime_checks, group_checks
from sqlnb.sources.columns import Bindings, ColumnBinding, bind_derived, list_source_columns, normalize_type_name
from sqlnb.spec.datatypes import NUMBERS, get_logical_type
from sqlnb.spec.decisions import DecisionRules
from sqlnb.spec.model_spec import SEGMENT_KEY, Column, ModelSpec
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql
from sqlnb.sql.layout import LINE_WIDTH
from sqlnb.sql.transpiler import transpile

MAX_HEADER_CLASSES = 20
MAX_FORMATTED_LENGTH = 300_000  # characters; longer SQL is not read, and is slow to format
MIN_BYTES_PER_NUMBER = 12


def bind_unseen_columns(
    spec: ModelSpec, dialect: Dialect, types: Mapping[str, str], columns: Mapping[str, str]
) -> Bindings:
    """The columns of a table that cannot be looked at. `types` and `columns` say what differs from training."""
    trained = {column.name: column for column in spec.columns}
    trained |= {spec.weight: Column(spec.weight, "number")} if spec.weight else {}
    for name in (*types, *columns):
        if name not in trained:
            raise create_not_found_error("feature", name, trained)
    used = [spec.target, *(term.column for term in spec.terms)]
    if not dialect.is_native and (times := [column.name for column in used if column.type == "time"]):
        raise OptionError(f"{times[0]!r} holds times, which {dialect.name} writes its own way. Train on it as text.")
    bindings = {
        name: ColumnBinding(
            columns.get(name) or dialect.fold_column_name(name),
            column.type,
            get_logical_type(types[name]) if name in types else None,
            column.matching,
            column.missing_markers,
            is_single_precision=dialect.is_native and types.get(name, "").upper() in ("FLOAT", "REAL"),
            type_name=normalize_type_name(types.get(name, "")),
        )
        for name, column in trained.items()
    }
    derived = {column.name: column for column in used} | ({SEGMENT_KEY: spec.segment} if spec.segment else {})
    return bindings | {
        key: bind_derived(dialect, column, lambda part: bindings[part.name]) for key, column in derived.items()
    }


def plan_export(
    snapshot: ModelSnapshot,
    source: Relation,
    dialect: Dialect,
    types: Mapping[str, str],
    columns: Mapping[str, str],
    stored_tables: Mapping[str, Sql] | None,
) -> ScoringQuery:
    """How to score a table that cannot be looked at, with the model in the query or else in `stored_tables`."""
    engine, spec, statistics = snapshot.engine, snapshot.spec, snapshot.tables["statistics"]
    bindings = bind_unseen_columns(spec, dialect, types, columns)
    # DuckDB's SQL can test a column's type as it runs. Elsewhere only `types` can tell of a number or boolean.
    other_types = (*NUMBERS, "boolean", *([None] if dialect.has_typeof else []))
    categories = {
        f.id: f.column.name
        for f in spec.get_terms_by_kind("categorical")
        if f.column.type == "text" and bindings[f.column.name].source_type in other_types
    }
    convertible = get_convertible_types(engine, statistics, categories)
    bindings = add_aliases(engine, spec, statistics, bindings, {id_: categories[id_] for id_ in convertible}, None)
    for term_id, name in categories.items():
        bindings[name] = replace(bindings[name], accepts_fractions="number" in convertible.get(term_id, ()))
    parameters = _select_parameter_source(snapshot, dialect, stored_tables)
    # The wide layout inlines the priors and the coefficients of numbers, which an update of the tables changes.
    plan = None if stored_tables is None else ScoringPlan("long")
    scoring = create_scoring_query(snapshot, source, bindings, dialect, parameters, plan=plan)
    return replace(
        scoring,
        spec=spec if stored_tables is None else spec.assume_variants(),  # An update may add some.
        checks=group_checks(get_runtime_checks(spec.input_terms, bindings, dialect, convertible), dialect),
    )


def _select_parameter_source(
    snapshot: ModelSnapshot, dialect: Dialect, stored: Mapping[str, Sql] | None
) -> TableParameters | InlineParameters:
    if stored is not None:
        return TableParameters(stored)
    inlined = InlineParameters(snapshot)
    # Refused before it is written, which for a huge model would take long.
    if not any(f.is_limited for f in snapshot.spec.terms) and not dialect.has_lists:
        _check_size(inlined.size * MIN_BYTES_PER_NUMBER, dialect)
    return inlined


def validate_input_columns(scoring: ScoringQuery) -> list[ColumnBinding]:
    """The source's columns that `scoring` reads. Raises if the dialect needs the type of one."""
    keys = [*(term.column.name for term in scoring.spec.input_terms), *scoring.spec.partition_keys]
    columns = list_source_columns(scoring.bindings[key] for key in keys)
    untyped_times = [column.name for column in columns if column.training_type == "time" and not column.source_type]
    if scoring.dialect.zoned_type_name and untyped_times:
        raise OptionError(
            f"{scoring.dialect.name} reads a TIMESTAMP and a DATETIME differently. "
            f"Give the type of {untyped_times[0]!r} in types= (--types)."
        )
    return columns


def compile_export_query(
    scoring: ScoringQuery, outputs: Sequence[Output], keep: Sequence[str] | None, rules: DecisionRules
) -> Sql:
    """With `keep` None, all of the table's columns, though their names are not known."""
    dialect, columns = scoring.dialect, validate_input_columns(scoring)
    if keep is not None:
        return compile_prediction(scoring, outputs, [dialect.fold_column_name(name) for name in keep], rules)
    names = [output.name for output in outputs]
    check_name_clashes([column.name for column in columns], names, "Set prefix= (--prefix).")
    if dialect.has_star_exclude or dialect.has_row_values:
        return compile_prediction(scoring, outputs, None, rules)
    rejoin, table = dialect.macros("export/rejoin"), scoring.source.sql
    distinct = replace(scoring, source=Relation(rejoin.combinations(table, columns)))
    keys = [f"nb_key{number}" for number in range(1, len(columns) + 1)]
    select: Sql = rejoin.rejoined(table, columns, compile_prediction(distinct, outputs, keys, rules), names)
    return select


def format_header(snapshot: ModelSnapshot, name: str) -> str:
    """The comment that opens an exported query."""
    labels = [class_.text for class_ in snapshot.classes]
    unlisted = f" and {len(labels) - MAX_HEADER_CLASSES:,} more" if len(labels) > MAX_HEADER_CLASSES else ""
    lines = [
        f"Model: {name}. Naive Bayes, exported by sqlnb {version('sqlnb')}.",
        f"Target: {snapshot.spec.target.name}. Classes: {', '.join(labels[:MAX_HEADER_CLASSES])}{unlisted}. "
        f"Training rows: {snapshot.summaries[0].non_null_count:,.0f}.",
    ]
    # A line break would end the comment, and clients act on quotes, semicolons and variables even inside one.
    safe_lines = [re.sub(r"[^\w .,:()+<=>-]", "_", line) for line in lines]
    return "".join(f"-- {part}\n" for line in safe_lines for part in textwrap.wrap(line, LINE_WIDTH))


def format_statement(statement: Sql, dialect: Dialect, header: str = "") -> str:
    """A statement as users get it: in their dialect, laid out to be read, and within its limit."""
    text = header + transpile(statement, dialect, pretty=len(statement) <= MAX_FORMATTED_LENGTH)
    _check_size(len(text.encode()), dialect)
    return text


def _check_size(size: int, dialect: Dialect) -> None:
    if size > dialect.max_statement_bytes:
        raise OptionError(
            f"This SQL would be over {dialect.name}'s limit of {dialect.max_statement_bytes:,} bytes. "
            "Keep the model in stored tables there: run model.script() (sqlnb sql --script) once, "
            "then score with stored=True (--stored)."
        )
