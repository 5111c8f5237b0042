"""A model's scoring query as standalone SQL."""

from collections.abc import Mapping
from typing import Unpack

from sqlnb.engines import Relation
from sqlnb.export import query as export_query
from sqlnb.export import script as script_export
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.scoring.outputs import OutputOptions, list_outputs
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.options import Names, list_names
from sqlnb.sql.dialects import get_dialect
from sqlnb.sql.fragments import identifier


def export_select(
    snapshot: ModelSnapshot,
    name: str,
    table: str,
    *,
    dialect: str = "duckdb",
    keep: Names | None = None,
    probabilities: bool = False,
    reasons: int = 0,
    reasons_for: object = None,
    contributions: bool = False,
    prefix: str = "",
    types: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    stored: bool | str = False,
    **decision: Unpack[DecisionOptions],
) -> str:
    """One SELECT that scores `table` with the model `name`. The keywords are those of `Model.sql`."""
    target_dialect, rules, tables = get_dialect(dialect), snapshot.spec.rules.resolve(snapshot.classes, decision), None
    if stored:
        numbered_classes = snapshot.classes if rules.gains else ()
        tables = script_export.get_stored_tables(
            snapshot.spec, target_dialect, name if stored is True else stored, numbered_classes
        )
    source = Relation(identifier(*target_dialect.parse_table_name(table)))
    scoring = export_query.plan_export(snapshot, source, target_dialect, types or {}, columns or {}, tables)
    outputs = list_outputs(scoring, rules, OutputOptions(probabilities, reasons, reasons_for, contributions, prefix))
    select = export_query.compile_export_query(scoring, outputs, None if keep is None else list_names(keep), rules)
    return export_query.format_statement(select, target_dialect, export_query.format_header(snapshot, name))
