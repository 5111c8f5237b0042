"""The drift of rows that a user gave, and the same query as standalone SQL."""

from collections.abc import Mapping

from sqlnb.analysis import drift_query
from sqlnb.engines import Relation
from sqlnb.errors import OptionError
from sqlnb.export import query as export_query
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.result import Select
from sqlnb.sources.binding import bind_columns
from sqlnb.sources.source import Source
from sqlnb.sql.dialects import get_dialect
from sqlnb.sql.fragments import identifier


def build_drift_select(snapshot: ModelSnapshot, rows: Source) -> Select:
    engine, spec, terms = snapshot.engine, snapshot.spec, drift_query.list_drift_terms(snapshot.spec)
    is_weighted = spec.weight is not None and rows.has_column(spec.weight)
    bindings = bind_columns(
        engine, rows, spec, spec.input_terms, weighted=is_weighted, statistics=snapshot.tables["statistics"]
    )
    return Select(drift_query.compile_live_select(snapshot, rows, bindings, terms), list(drift_query.COLUMNS))


def export_drift_select(
    snapshot: ModelSnapshot,
    name: str,
    table: str,
    dialect_name: str,
    types: Mapping[str, str],
    columns: Mapping[str, str],
) -> str:
    dialect, terms = get_dialect(dialect_name), drift_query.list_drift_terms(snapshot.spec)
    source = Relation(identifier(*dialect.parse_table_name(table)))
    # With stored tables, the plan has the bindings and checks, and nothing of the model is fetched.
    scoring = export_query.plan_export(snapshot, source, dialect, types, columns, {})
    export_query.validate_input_columns(scoring)
    select = drift_query.compile_export_select(
        snapshot, scoring, drift_query.inline_training_ctes(snapshot, terms, dialect)
    )
    try:
        return export_query.format_statement(select, dialect, export_query.format_header(snapshot, name))
    except OptionError:  # Its advice is for the scoring query.
        raise OptionError(
            f"With the training counts, this SQL would be over {dialect.name}'s limit of "
            f"{dialect.max_statement_bytes:,} bytes. Save the model in that database and call measure_drift there, "
            "or set max_vocabulary."
        ) from None
