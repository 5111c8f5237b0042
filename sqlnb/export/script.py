"""Statements that create a model's tables in an engine that sqlnb is not connected to."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from sqlnb.engines import Relation, Row
from sqlnb.errors import OptionError
from sqlnb.export import ownership
from sqlnb.export import query as export_query
from sqlnb.parameters.schema import (
    CORRECTIONS_COLUMNS,
    LABELS_COLUMNS,
    MANIFEST_ROLE,
    STATISTICS_COLUMNS,
    TABLES,
    add_segment_column,
)
from sqlnb.parameters.snapshot import ModelSnapshot, derive_tables, get_statistics_columns
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.model_spec import SEGMENT_KEY, ModelSpec
from sqlnb.spec.serialization import STRUCTURE_KEY, compute_structure_digest
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql, identifier
from sqlnb.sql.transpiler import transpile
from sqlnb.storage.manifest import ModelManifest
from sqlnb.storage.naming import ModelName
from sqlnb.training.statistics import build_statistics_query

UPLOAD_ROLE, CORRECTIONS_UPLOAD_ROLE = "sqlnb_upload", "sqlnb_fitted"
# The uploads are declared too, because CREATE TABLE AS could size their text for the first batch of rows.
DECLARED_COLUMNS = {role: table.columns for role, table in TABLES.items()} | {
    "labels": LABELS_COLUMNS,
    UPLOAD_ROLE: STATISTICS_COLUMNS,
    CORRECTIONS_UPLOAD_ROLE: CORRECTIONS_COLUMNS,
}
PARAMETER_ROLES = TABLES.keys() - {MANIFEST_ROLE, "statistics"}


def format_script(statements: Iterable[str]) -> str:
    return "\n\n".join(f"{statement};" for statement in statements)


def format_training_script(
    dialect: Dialect,
    name: str,
    steps: Mapping[str, tuple[Sql, Sql]],
    *,
    before: Mapping[str, Sequence[Sql]] | None = None,
    after: Mapping[str, Sequence[Sql]] | None = None,
    staging: Collection[str] = (),
) -> list[str]:
    """`steps` maps each table's role to its name and its SELECT.

    `before` and `after` map a role to statements that run before or after its step, such as a SELECT that raises.
    The tables of the roles in `staging` are dropped at the end. The script first verifies that every table that it
    would replace is sqlnb's.
    """
    tables = ownership.describe_tables(dialect, steps)
    # The manifest is last: on Spark a check creates a missing table, and an empty manifest is a corrupt model.
    roles = sorted(tables, key=lambda role: role == MANIFEST_ROLE)
    script = [
        check
        for role in roles
        for check in ownership.format_checks(dialect, tables[role], checks_layout=role == "statistics")
    ]
    # The macro of a fitted model has that model inside it, so it must go when the model's tables change.
    macro = get_table_name(dialect, name, "predict") if dialect.has_macros else None
    first_model_role = next((role for role in steps if role in TABLES), None)
    first_parameter_role = next((role for role in steps if role in PARAMETER_ROLES), None)
    if macro:
        script.append(ownership.format_macro_check(dialect, macro))
    for role, (table, select) in steps.items():
        script += [export_query.format_statement(statement, dialect) for statement in (before or {}).get(role, ())]
        if macro and role == first_model_role:
            script.append(ownership.format_macro_drop(dialect, macro))
        if columns := _get_persistent_columns(dialect, role, tables[role]):
            # A client that ignores errors must not replace the manifest of tables that it could not replace.
            prerequisites = [tables["statistics"]] if role == MANIFEST_ROLE else []
            # `priors` is empty while the other parameters change, so that no query scores with a part of them.
            if role == first_parameter_role:
                script += _format_clearing(dialect, tables["priors"], _get_declared_columns("priors", tables["priors"]))
            if role != "priors":
                script += _format_clearing(dialect, tables[role], columns, *prerequisites)
            script.append(ownership.format_insert(dialect, tables[role], select, *prerequisites))
        else:
            script += ownership.format_drop(dialect, tables[role])
            script.append(export_query.format_statement(dialect.statements.create(table, select), dialect))
        # Formatting a large model's batches of rows would take most of the time.
        format_after = transpile if role in staging else export_query.format_statement
        script += [format_after(statement, dialect) for statement in (after or {}).get(role, ())]
    return script + [statement for role in staging for statement in ownership.format_drop(dialect, tables[role])]


def _get_persistent_columns(dialect: Dialect, role: str, table: ownership.ScriptTable) -> Mapping[str, str] | None:
    """The columns of a table whose rows are replaced, to keep its grants, indexes and views. Others are recreated."""
    if not dialect.has_row_deletes:
        return None
    if role == "edges":
        return dict.fromkeys(table.column_sets[0], "DOUBLE") if dialect.binds_views else None
    return _get_declared_columns(role, table) if role in DECLARED_COLUMNS else None


def _get_declared_columns(role: str, table: ownership.ScriptTable) -> Mapping[str, str]:
    return add_segment_column(DECLARED_COLUMNS[role], is_segmented=SEGMENT_KEY in table.column_sets[0])


def _format_clearing(
    dialect: Dialect, table: ownership.ScriptTable, columns: Mapping[str, str], *prerequisites: ownership.ScriptTable
) -> list[str]:
    return [
        *ownership.format_declaration(dialect, table, columns),
        ownership.format_delete(dialect, table, *prerequisites),
    ]


def derive_script_tables(
    dialect: Dialect,
    spec: ModelSpec,
    statistics: Sql,
    add_step: Callable[[str, Sql], Sql],
    corrections: Sql | None = None,
) -> dict[str, Sql]:
    """As `derive_tables`. Where rows are replaced in place, `priors` is written last: see `format_training_script`."""
    if not dialect.has_row_deletes:
        return derive_tables(dialect, spec, statistics, add_step, corrections=corrections)

    def add_other_step(role: str, select: Sql) -> Sql:
        return Sql(dialect.statements.subquery(select)) if role == "priors" else add_step(role, select)

    tables = derive_tables(dialect, spec, statistics, add_other_step, corrections=corrections)
    return tables | {
        "priors": add_step("priors", dialect.render("parameters/priors", spec=spec, statistics=statistics))
    }


def format_model_script(snapshot: ModelSnapshot, dialect: Dialect, name: str) -> list[str]:
    """Statements that rebuild a fitted model from its statistics, so that it can also be loaded and updated."""
    spec, steps = snapshot.spec.assume_variants(), {}  # Engines differ in which spellings share a key.
    check_portable(spec, dialect)

    def add_step(role: str, select: Sql) -> Sql:
        table = get_table_name(dialect, name, role)
        steps[role] = table, select
        return table

    def add_upload(role: str, columns: Mapping[str, str], rows: Sequence[Row]) -> Sql:
        first, *rest = dialect.batch_constant_rows(columns, rows)
        table = add_step(role, first)
        inserts[role] = [dialect.statements.insert(table, batch) for batch in rest]
        return table

    inserts: dict[str, list[Sql]] = {}
    upload, corrections = add_upload(UPLOAD_ROLE, get_statistics_columns(spec), snapshot.fetch_statistics()), None
    if spec.has_corrections:
        corrections = add_upload(CORRECTIONS_UPLOAD_ROLE, CORRECTIONS_COLUMNS, snapshot.fetch_corrections())
    imported = dialect.render("parameters/import_statistics", spec=spec, statistics=upload, renumbered=None)
    tables = derive_script_tables(dialect, spec, add_step("statistics", imported), add_step, corrections)
    add_step(MANIFEST_ROLE, ModelManifest.create(spec).select_row(dialect, tables))
    return format_training_script(dialect, name, steps, after=inserts, staging=inserts)


def check_portable(spec: ModelSpec, dialect: Dialect) -> None:
    """Raises an error if `dialect` could store the model but not score it."""
    bindings = export_query.bind_unseen_columns(spec, dialect, {}, {})
    build_statistics_query(dialect, spec, Relation(Sql("t")), bindings)


def get_stored_tables(spec: ModelSpec, dialect: Dialect, name: str, classes: Sequence[ClassLabel]) -> dict[str, Sql]:
    """The relations for a query that outlives this revision. It raises if `spec` or the ids of `classes` change."""
    tables = {role: get_table_name(dialect, name, role) for role in spec.tables}
    tables["priors"] = dialect.macros("storage/manifest").guard_structure(
        tables["priors"],
        get_table_name(dialect, name, MANIFEST_ROLE),
        STRUCTURE_KEY,
        compute_structure_digest(spec),
        classes,
    )
    return tables


def get_table_name(dialect: Dialect, name: str, role: str) -> Sql:
    *schema, prefix = dialect.parse_table_name(name)
    table = ModelName(tuple(schema), prefix).get_parts(role, dialect)
    if len(table[-1].encode()) > dialect.max_name_bytes:
        raise OptionError(
            f"The table name {table[-1]!r} would exceed {dialect.name}'s limit of {dialect.max_name_bytes} bytes. "
            "Pass a shorter name= (--name)."
        )
    return identifier(*table)
