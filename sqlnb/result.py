"""The lazy result of a query, the same on every engine."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from sqlnb.engines import DuckDBEngine, Engine, Row
from sqlnb.engines.conversion import build_pandas_column
from sqlnb.engines.engine import Form
from sqlnb.engines.records import Records, to_python_value
from sqlnb.engines.spooling import spool_batches
from sqlnb.errors import OptionError
from sqlnb.formatting import Table
from sqlnb.sql.fragments import Sql

PREVIEW_ROWS = 10


@dataclass(frozen=True)
class Select:
    sql: Sql
    columns: Sequence[str]
    get_full_sql: Callable[[], Sql] | None = None  # returns the SELECT, if `sql` is an EXECUTE of it

    def expand(self) -> Select:
        return Select(self.get_full_sql(), self.columns) if self.get_full_sql else self


class Result:
    """Rows that are computed when they are read, by the revision of the model that is then current."""

    def __init__(
        self,
        engine: Engine,
        select: Callable[[], Select],
        *,
        access: Literal["memory", "read"] = "memory",
        temp_tables: ExitStack | None = None,
        index: Any = None,
        originals: Mapping[str, Sequence[Any]] | None = None,
        row_count: int | None = None,
    ) -> None:
        """`originals` replace, row by row, the columns of their names, whose values SQL would return altered."""
        self._originals, self._row_count = originals or {}, row_count
        self._engine, self._select, self._access, self._index = engine, select, access, index
        self._temp_tables = temp_tables.pop_all() if temp_tables else ExitStack()
        weakref.finalize(self, engine.defer_cleanup, self._temp_tables)

    @property
    def columns(self) -> list[str]:
        with self._acquire_select() as select:
            return list(select.columns)

    @property
    def sql(self) -> str:
        """The query behind the result, in the engine's dialect."""
        with self._acquire_select() as select:
            return self._engine.transpile(select.sql)

    def fetchall(self) -> list[Row]:
        rows: list[Row] = self._read("rows")
        return rows

    def df(self) -> Any:
        """A pandas DataFrame. Predictions for a DataFrame carry its index."""
        frame = self._read("pandas")
        if self._index is not None:
            frame.index = self._index
        return frame

    def pl(self) -> Any:
        """A Polars DataFrame."""
        return self._read("polars")

    def to_arrow_table(self) -> Any:
        return self._read("arrow")

    @property
    def native(self) -> Any:
        """The DuckDB relation or Spark DataFrame; on other engines, the rows."""
        with self._acquire_select() as select:
            self._engine.retain_temp_tables(self._temp_tables)
            return self._engine.get_native_result(select.sql, select.columns)

    @contextmanager
    def relation(self) -> Iterator[Any]:
        """A DuckDB relation of the rows, whatever the engine, that can be read inside the `with`."""
        with (
            self._acquire_select() as select,
            self._engine.open_duckdb_relation(select.sql, select.columns) as relation,
        ):
            yield relation

    def _read(self, form: Form) -> Any:
        with self._engine.acquire_connection(self._access), ExitStack() as temp_tables:
            select = self._select()
            if form != "rows":
                select = Select(self._engine.prepare_read(select.sql, self._row_count, temp_tables), select.columns)
            try:
                if self._originals:
                    return self._read_with_originals(select, form)
                return self._engine.read(select.sql, form, select.columns)
            except ImportError as error:
                raise OptionError(f"This form of result needs a package: pip install {error.name or form}.") from error

    def _read_with_originals(self, select: Select, form: Form) -> Any:
        if form == "pandas":
            frame = self._engine.read(select.sql, form, select.columns)
            for name, values in self._originals.items():
                frame[name] = build_pandas_column(values)
            return frame
        if form != "rows" and self._engine.preserves_types:
            return self._engine.read(select.sql, form, select.columns)
        rows = self._engine.fetch(select.sql)
        columns = {name: [row[index] for row in rows] for index, name in enumerate(select.columns)}
        columns |= {name: list(map(to_python_value, values)) for name, values in self._originals.items()}
        if form == "rows":
            return list(zip(*columns.values(), strict=True))
        with closing(DuckDBEngine()) as local:
            return local.read(
                local.dialect.statements.select_all(Records.from_columns(columns).sql), form, select.columns
            )

    @contextmanager
    def _acquire_select(self) -> Iterator[Select]:
        with self._engine.acquire_connection(self._access):
            yield self._select().expand()

    def __iter__(self) -> Iterator[Row]:
        """Streams the rows. They are buffered on disk first, so the loop's body may use the connection."""
        if self._originals:  # The source is in memory already.
            return iter(self.fetchall())
        with self._acquire_select() as select:
            return chain.from_iterable(spool_batches(self._engine.fetch_batches(select.sql)))

    def preview(self, rows: int = PREVIEW_ROWS) -> Table:
        """The first `rows` rows, formatted for display."""
        with self._acquire_select() as select:
            first_rows = self._engine.fetch(self._engine.dialect.statements.limit_rows(select.sql, rows + 1))
        return Table(
            select.columns, first_rows[:rows], note=f"These are the first {rows} rows." * (len(first_rows) > rows)
        )

    def __repr__(self) -> str:
        return str(self.preview())

    def _repr_html_(self) -> str:
        return self.preview().html()
