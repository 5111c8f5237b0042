"""Writes a result into a table of the user's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from sqlnb.engines import Engine, Relation, TableEntry
from sqlnb.errors import DataError, EngineError, Error, OptionError, create_not_found_error, format_values
from sqlnb.result import Select
from sqlnb.sources.dependencies import reads_table
from sqlnb.spec.datatypes import get_logical_type
from sqlnb.sql.fragments import Sql
from sqlnb.storage.catalog import is_model_table
from sqlnb.storage.locking import hold_lock_table
from sqlnb.storage.replacement import replace_rows

IF_EXISTS = ("error", "replace", "append", "merge")


@dataclass(frozen=True)
class TableOptions:
    """The arguments `into`, `if_exists` and `key` of `predict`."""

    name: str | None
    if_exists: str
    key: Sequence[str]

    def __post_init__(self) -> None:
        if self.if_exists not in IF_EXISTS:
            raise create_not_found_error("choice", str(self.if_exists), IF_EXISTS, "if_exists")
        if (self.if_exists == "merge") != bool(self.key) or (self.key and self.name is None):
            raise OptionError(
                "A merge needs all three of into= (--into), if_exists='merge' (--if-exists merge) and key= (--key), "
                "the columns that identify a row."
            )


def write_table(engine: Engine, options: TableOptions, select: Select, source: object, rows: Relation) -> Sql:
    """Writes `select`, which scores `rows`. `source` is what the user passed for those rows."""
    assert options.name is not None
    writer = _TableWriter(engine, options.name, select)
    key = [writer.find_key_column(name) for name in options.key]
    with engine.lock_writes(writer.parts), engine.transaction():
        if (entry := writer.find_entry()) is None:
            writer.create(key)
            return writer.table
        if options.if_exists == "error":
            raise OptionError(
                f"The table {options.name!r} exists already. Set if_exists (--if-exists) to replace, append or merge."
            )
        if _is_same_table(engine.quote_table(*writer.parts), rows.sql):
            raise OptionError(f"{options.name!r} is the input, and would be overwritten. Choose another table.")
        if is_model_table(engine, writer.table):
            raise OptionError(f"{options.name!r} is part of a stored model. Choose another table.")
        # A server may insert through a view. In DuckDB the failure would abort the caller's transaction.
        if not entry.is_plain and (options.if_exists != "append" or engine.preserves_types):
            raise OptionError(f"{options.name!r} is a view or has generated columns. Choose a plain table.")
        match options.if_exists:
            case "replace":
                writer.replace(source)
            case "append":
                writer.append()
            case "merge":
                writer.merge(key)
    return writer.table


class _TableWriter:
    def __init__(self, engine: Engine, name: str, select: Select) -> None:
        self._engine, self._name, self._select = engine, name, select
        self._statements, self._merge_statements = engine.dialect.statements, engine.dialect.macros("storage/merge")
        self.parts = engine.dialect.parse_table_name(name)
        self.table = engine.qualify_table(*self.parts)

    def find_entry(self) -> TableEntry | None:
        normalize = str.lower if self._engine.dialect.ignores_case else str
        entries = {normalize(name): entry for name, entry in self._engine.list_tables(self.parts[:-1]).items()}
        return entries.get(normalize(self.parts[-1]))

    def find_key_column(self, name: str) -> str:
        columns = self._select.columns
        for column in [name] * (name in columns) + [column for column in columns if column.lower() == name.lower()]:
            return column
        missing = create_not_found_error("column", name, columns, "the result")
        raise OptionError(f"{missing} Each column of key= (--key) must be among the kept columns.")

    def create(self, key: Sequence[str]) -> None:
        if self._engine.lacks_schema(self.parts[:-1]):
            raise OptionError(
                f"There is no schema {self.parts[-2]!r} for the table {self._name!r}. To write a file, use -o."
            )
        with ExitStack() as temp_tables:
            select = self._select.sql
            if key:
                select = self._statements.select_all(staged := self._stage(temp_tables))
                self._check_key(staged, key)
            self._engine.execute(self._statements.create(self.table, select))
            if key:
                self._engine.widen_text_columns(self.table)

    def append(self) -> None:
        self._check_columns()
        self._engine.execute(self._statements.insert(self.table, self._select.sql, self._select.columns))

    def replace(self, source: object) -> None:
        engine = self._engine
        self._check_not_read(source)
        if engine.preserves_types:  # The query's types are exact, so no staging table is needed to learn them.
            types = engine.describe(self._statements.subquery(self._select.sql))
            return replace_rows(engine, self.parts, self._select.sql, types)
        with ExitStack() as temp_tables:
            staged = self._stage(temp_tables)
            with self._modify_table(staged, temp_tables):
                replace_rows(engine, self.parts, self._statements.select_all(staged), engine.describe_table(staged))

    def merge(self, key: Sequence[str]) -> None:
        engine, other_columns = self._engine, self._check_columns()
        if other_columns and engine.dialect.merge_method == "delete":
            raise OptionError(
                f"Cannot merge into {self._name!r}: {engine.dialect.name} replaces whole rows, "
                f"which would erase the column {format_values(other_columns)}."
            )
        with ExitStack() as temp_tables:
            staged = self._stage(temp_tables)
            keys = self._check_key(staged, key)
            with hold_lock_table(engine, self.parts), engine.dml_transaction():
                for statement in self._build_merge_statements(staged, keys):
                    engine.execute(statement)

    def _build_merge_statements(self, staged: Sql, keys: dict[str, bool]) -> list[Sql]:
        engine, table, columns, merge = self._engine, self.table, self._select.columns, self._merge_statements
        if engine.dialect.merge_method == "merge":
            return [merge.merge(table, staged, columns, keys)]
        if engine.dialect.merge_method == "update":
            statements = [merge.update_matches(table, self.parts[-1], staged, columns, keys)]
            new_rows = merge.select_unmatched(table, staged, columns, keys)
        else:
            batches = engine.dialect.batch_rows(engine.fetch(merge.select_matching_keys(table, staged, keys)))
            statements = [merge.delete_keys(table, keys, batch) for batch in batches if batch]
            new_rows = self._statements.select_all(staged)
        return [*statements, self._statements.insert(table, new_rows, columns)]

    def _stage(self, temp_tables: ExitStack) -> Sql:
        """Stores the result, so that a failure in scoring leaves the table as it is."""
        return self._engine.create_temp_table(self._select.sql, temp_tables, self.parts[:-1])

    @contextmanager
    def _modify_table(self, staged: Sql, temp_tables: ExitStack) -> Iterator[None]:
        """Keeps `staged` if the block fails and the table's old rows may be gone."""
        with hold_lock_table(self._engine, self.parts):
            try:
                yield
            except EngineError as error:
                if self._engine.dialect.has_dml_transactions and self.find_entry():
                    raise
                temp_tables.pop_all()
                raise EngineError(
                    f"{error}\n{self._name!r} may be incomplete. The new rows are in {staged}."
                ) from error

    def _check_key(self, staged: Sql, key: Sequence[str]) -> dict[str, bool]:
        """Returns whether each column of `key` holds text."""
        types = self._engine.describe_table(staged)
        keys = {name: get_logical_type(types.get(name, "")) == "text" for name in key}
        if len(keys) == len(self._select.columns):
            raise OptionError("key= (--key) lists every column of the result, which leaves nothing to update.")
        [(null_count, repeated_count)] = self._engine.fetch(self._merge_statements.count_invalid_keys(staged, keys))
        if null_count or repeated_count:
            problem = "is NULL in some rows" if null_count else f"has {repeated_count:,} value(s) in several rows"
            raise DataError(f"The key {format_values(key)} {problem} of the source, so nothing was written.")
        return keys

    def _check_not_read(self, source: object) -> None:
        try:
            is_read = reads_table(self._engine, source, self.parts)
        except Error as error:
            raise EngineError(
                f"Cannot determine whether the source reads {self._name!r} ({error}), so it is not replaced. "
                "Write to a new table, or drop that one first."
            ) from error
        if is_read:
            raise OptionError(f"The source reads {self._name!r}, which would be overwritten. Choose another table.")

    def _check_columns(self) -> list[str]:
        """Returns the table's columns that the result lacks.

        A failed INSERT would abort the caller's transaction in DuckDB, so its commonest causes are found first.
        """
        engine, columns = self._engine, self._select.columns
        types = {name.lower(): get_logical_type(type_) for name, type_ in engine.describe_table(self.table).items()}
        if missing := [column for column in columns if column.lower() not in types]:
            raise OptionError(f"Cannot add rows to {self._name!r}, which has no column {format_values(missing)}.")
        if engine.preserves_types:
            for column, type_ in engine.describe(self._statements.subquery(self._select.sql)).items():
                if column.lower().endswith("prediction") and get_logical_type(type_) == "text" != types[column.lower()]:
                    raise OptionError(f"Cannot add rows to {self._name!r}, whose column {column!r} does not hold text.")
        return sorted(types.keys() - set(map(str.lower, columns)))


def _is_same_table(one: Sql, other: Sql) -> bool:
    """One may be written with its schema, and the other without."""
    shorter, longer = sorted([one.lower(), other.lower()], key=len)
    return longer == shorter or longer.endswith(f'"main".{shorter}') or longer == f'"public".{shorter}'
