"""Turns a user's `source` argument into a named relation with typed columns."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import duckdb

from sqlnb.engines import DuckDBEngine, Engine, Relation, is_spark, open_local_engine
from sqlnb.engines.duckdb_engine import translate_errors
from sqlnb.engines.engine import TEMP_TABLE_PREFIX
from sqlnb.engines.records import Records, check_distinct_names
from sqlnb.errors import DataError, Error, OptionError, create_not_found_error, format_values
from sqlnb.sources import files, frames
from sqlnb.sources.files import SchemaHints
from sqlnb.sources.uploading import upload_rows
from sqlnb.spec.datatypes import Type, get_logical_type
from sqlnb.sql.fragments import Sql


@dataclass(frozen=True)
class Query:
    text: str


def query(sql: str) -> Query:
    """A source that is the result of a SELECT, written in the database's own SQL."""
    return Query(sql)


@dataclass(frozen=True)
class Source(Relation):
    columns: Mapping[str, str] = field(default_factory=dict)  # name to the engine's type
    is_schemaless: bool = False  # so the case of a value may vary
    access: Literal["memory", "read"] = "memory"  # the access to a database file that reading it requires
    categories: Collection[str] = ()  # declared as such by a DataFrame or an Arrow schema
    index: Any = None  # of a pandas DataFrame
    missing_markers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of a file, by column name
    index_columns: Collection[str] = ()  # that hold the row index of the program that wrote a file
    records: Records | None = None  # if the rows are Python values
    originals: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the columns that SQL would return altered

    def find_column(self, name: str) -> str:
        """The column that `name` matches exactly or, failing that, without regard to case and spacing."""
        matches = self._match_columns(name)
        if len(matches) > 1:
            raise OptionError(
                f"{name!r} could be any of the columns {format_values(matches)} of {self.label}. Write it exactly."
            )
        if not matches:
            raise create_not_found_error("column", str(name), self.columns, self.label)
        return matches[0]

    def has_column(self, name: str) -> bool:
        return len(self._match_columns(name)) == 1

    def _match_columns(self, name: str) -> list[str]:
        if name in self.columns:
            return [name]
        return [column for column in self.columns if files.get_name_key(column) == files.get_name_key(str(name))]

    def is_enum(self, column: str) -> bool:
        return column in self.categories or self.columns[column].lower().startswith("enum")

    def get_column_type(self, column: str) -> Type:
        return get_logical_type(self.columns[column])


def get_access_mode(*values: object) -> Literal["memory", "read"]:
    """The access to the database that opening `values` requires."""
    is_stored = any(isinstance(value, Query) or (isinstance(value, str) and not _is_path(value)) for value in values)
    return "read" if is_stored else "memory"


def open_source(engine: Engine, value: Any, temp_tables: ExitStack, hints: SchemaHints) -> Source:
    """Any copy or registered view of `value` exists until `temp_tables` closes."""
    if isinstance(value, Source):
        return value
    if isinstance(value, str) and not _is_path(value):
        if table := engine.find_table(value):
            return replace(_describe_relation(engine, table), access="read")
        if not files.looks_like_file(value):
            raise _create_missing_table_error(engine, value)
    if isinstance(value, Query):
        return _describe_relation(engine, engine.open_query(value.text, temp_tables))
    if is_spark(value):
        if not (view := engine.register_relation(value, temp_tables)):
            raise OptionError("A Spark DataFrame needs its session: pass db=spark, or move the model with save(spark).")
        return _describe_relation(engine, Relation(view, "the DataFrame"))
    with open_local_engine(engine) as local, ExitStack() as local_temp_tables:
        if local is engine:
            return _open_local(local, value, temp_tables, hints)
        return _upload_source(local, _open_local(local, value, local_temp_tables, hints), engine, temp_tables)


def _is_path(text: str) -> bool:
    """A bare name may be a table even if a file has it too."""
    return not text.isidentifier() and files.looks_like_file(text)


def _create_missing_table_error(engine: Engine, name: str) -> Error:
    if name.lower().split()[:1] in (["select"], ["with"], ["from"]):
        return OptionError("A plain string is never run as SQL. Use sqlnb.query(...), or --query.")
    names = (table for table in engine.list_tables() if not table.lower().startswith(TEMP_TABLE_PREFIX))
    return create_not_found_error("table or file", name, names, engine.label)


def _describe_relation(engine: Engine, relation: Relation) -> Source:
    columns = engine.describe(relation.sql)
    if engine.dialect.ignores_case or engine.dialect.ignores_column_case:
        check_distinct_names(columns, relation.label)
    # A user's own column hides the built-in one of its name.
    hidden = {"rowid", "file_index", "file_row_number"} & {name.lower() for name in columns}
    return Source(**{**vars(relation), "position": None if hidden else relation.position}, columns=columns)


def _open_local(engine: DuckDBEngine, value: Any, temp_tables: ExitStack, hints: SchemaHints) -> Source:
    library = type(value).__module__.split(".")[0]
    if isinstance(value, str | os.PathLike | files.File):
        return _open_file(engine, value if isinstance(value, files.File) else files.file(value), temp_tables, hints)
    if isinstance(value, list | tuple | Mapping):
        return _open_records([value] if isinstance(value, Mapping) else value)
    if library == "pandas" and hasattr(value, "columns"):
        return _open_pandas(engine, value, temp_tables)
    if library == "pyarrow" and hasattr(value, "schema") and hasattr(value, "__arrow_c_stream__"):
        return _open_arrow(engine, value, temp_tables)
    if library == "polars" and hasattr(value, "lazy"):
        frame = frames.normalize_polars(value)
        check_distinct_names(frame.columns, "the DataFrame")
        return replace(_open_stream(engine, frame, temp_tables), categories=frames.find_polars_categories(frame))
    if isinstance(value, duckdb.DuckDBPyRelation):
        check_distinct_names(value.columns, "the relation")
        if view := engine.register_relation(value, temp_tables):
            return _describe_relation(engine, Relation(view, "the relation", is_rescannable=False))
        enums = {name for name, type_ in zip(value.columns, value.types, strict=True) if type_.id == "enum"}
        return replace(_open_stream(engine, value, temp_tables), categories=enums)
    if hasattr(type(value), "__arrow_c_stream__") and library != "pandas":
        return _open_stream(engine, value, temp_tables)
    raise OptionError(
        f"Cannot read rows from a {type(value).__name__}. Pass a table name, a file, sqlnb.query(...), "
        "a DataFrame, an Arrow table, a DuckDB relation or a list of dicts."
    )


def _open_pandas(engine: DuckDBEngine, frame: Any, temp_tables: ExitStack) -> Source:
    check_distinct_names(frame.columns, "the DataFrame")
    object_columns = frames.find_object_columns(frame)
    normalized = frames.normalize_pandas(frame, object_columns)
    if object_columns:
        # DuckDB types such a column by a sample, at every query. Here the sample is all rows, and is taken once.
        with engine.override_setting("pandas_analyze_sample", str(len(frame) + 1)), ExitStack() as registered:
            view = engine.register(normalized, registered)
            sql = engine.create_temp_table(engine.dialect.statements.select_all(view), temp_tables)
    else:
        # DuckDB hashes each string of each row, but dictionary-encoding with Arrow first costs as much as it saves.
        sql = engine.register(normalized, temp_tables)
    source = _describe_relation(engine, Relation(sql, "the DataFrame", row_count=len(frame)))
    names = list(source.columns)
    originals = {names[index]: frame.iloc[:, index] for index in object_columns}
    return replace(source, index=frame.index, categories=frames.find_pandas_categories(frame), originals=originals)


def _open_arrow(engine: DuckDBEngine, data: Any, temp_tables: ExitStack) -> Source:
    check_distinct_names(data.schema.names, "the table")
    if hasattr(data, "num_rows"):
        relation = Relation(engine.register(data, temp_tables), "the table", row_count=data.num_rows)
        source = _describe_relation(engine, relation)
    else:
        source = _open_stream(engine, data, temp_tables)
    categories, index_columns = frames.find_arrow_categories(data.schema), frames.find_arrow_index_columns(data.schema)
    return replace(source, categories=categories, index_columns=index_columns)


def _open_stream(engine: DuckDBEngine, stream: Any, temp_tables: ExitStack) -> Source:
    table = engine.import_arrow_stream(stream, temp_tables)
    return _describe_relation(engine, Relation(table, "the table", Sql("t.rowid"), row_count=engine.count_rows(table)))


def _open_file(engine: DuckDBEngine, file: files.File, temp_tables: ExitStack, hints: SchemaHints) -> Source:
    with translate_errors():
        table = engine.allocate_temp_name(temp_tables)
        loaded = files.read_file(engine.connection, file, table, hints, may_fail=not engine.in_transaction())
    position = "t.rowid" if loaded.is_table else "(CAST(t.file_index AS BIGINT) << 40) + t.file_row_number"
    relation = Relation(loaded.relation, str(file), Sql(position), row_count=engine.count_rows(loaded.relation))
    return replace(
        _describe_relation(engine, relation),
        is_schemaless=loaded.is_schemaless,
        is_dictionary_encoded=not loaded.is_table,
        missing_markers=loaded.missing_markers,
        index_columns=loaded.index_columns,
    )


def _open_records(records: Sequence[Any]) -> Source:
    if not records or not all(isinstance(record, Mapping) for record in records):
        raise DataError("A list must hold at least one row, and each row must be a dict of column name to value.")
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(set(map(str, names))) < len(names):
        raise DataError(
            f"Two of the keys {format_values(names)} have the same text, and would be one column. Rename one."
        )
    rows = Records.from_columns({str(name): [record.get(name) for record in records] for name in names})
    return Source(
        rows.sql,
        "the rows",
        is_rescannable=False,
        row_count=len(records),
        columns=rows.types,
        records=rows,
        originals=rows.originals,
    )


def _upload_source(local: DuckDBEngine, source: Source, engine: Engine, temp_tables: ExitStack) -> Source:
    upload = upload_rows(local, source.sql, source.columns, engine, temp_tables)
    return replace(
        source,
        sql=upload.sql,
        position=Sql("t.nb_position"),
        is_rescannable=True,
        row_count=upload.row_count,
        columns=upload.types,
        categories=set(filter(source.is_enum, source.columns)),
        originals={**upload.originals, **source.originals},
    )
