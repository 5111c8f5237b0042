"""A SparkSession, classic or Connect."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import batched
from typing import Any

from sqlnb.engines.conversion import build_pandas_column
from sqlnb.engines.engine import BATCH_ROW_COUNT, Form, Row, generate_temp_name
from sqlnb.engines.server import ServerEngine
from sqlnb.errors import EngineError
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import Sql, identifier


def is_spark(value: object) -> bool:
    return type(value).__module__.startswith("pyspark.")


class SparkEngine(ServerEngine):
    label = "the Spark catalog"

    def __init__(self, session: Any, dialect: Dialect) -> None:
        super().__init__(session)
        self.dialect = dialect
        self._is_connect = ".connect." in type(session).__module__
        self._keeps_views = False

    @contextmanager
    def _supervise_job(self) -> Iterator[None]:
        """Translates errors, and cancels the job after Ctrl-C. A classic session does the latter by itself."""
        tag = generate_temp_name()
        if self._is_connect:
            self.connection.addTag(tag)
        try:
            yield
        except KeyboardInterrupt:
            if self._is_connect:
                self.connection.interruptTag(tag)
            raise
        except Exception as error:
            # A JVM exception that pyspark does not know stays py4j's, which a Connect client does not install.
            if not type(error).__module__.startswith(("pyspark.", "py4j.")):
                raise
            cause = str(getattr(error, "java_exception", error))
            raise EngineError(f"spark: {cause.partition('\n')[0][:2000]}") from error
        finally:
            if self._is_connect:
                self.connection.removeTag(tag)

    def _run(self, statement: str, *, fetch: bool) -> list[Row]:
        with self._supervise_job():
            frame = self.connection.sql(statement)
            return [tuple(row) for row in frame.collect()] if fetch else []

    def _create_frame(self, select: Sql) -> Any:
        return self.connection.sql(self._prepare_select(select))

    def fetch_batches(self, select: Sql) -> Iterator[list[Row]]:
        with self._supervise_job():
            rows = map(tuple, self._create_frame(select).toLocalIterator())
            yield from map(list, batched(rows, BATCH_ROW_COUNT, strict=False))

    def get_native_result(self, select: Sql, columns: Sequence[str]) -> Any:
        self._keeps_views = self._is_connect  # Connect resolves a view again each time that the frame is used.
        return super().get_native_result(select, columns)

    def describe(self, relation: Sql) -> dict[str, str]:
        with self._supervise_job():
            return dict(self._create_frame(self.dialect.statements.select_all(relation)).dtypes)

    def read(self, select: Sql, form: Form, columns: Sequence[str]) -> Any:
        if form in ("rows", "polars"):
            return super().read(select, form, columns)
        with self._supervise_job():
            frame = self._create_frame(select)
            if form != "pandas":
                return frame if form == "native" else frame.toArrow()
            # toPandas turns a BIGINT column with a NULL into floats, so those columns travel as text.
            bigint_indexes = [index for index, (_, type_) in enumerate(frame.dtypes) if type_ == "bigint"]
            selected = [
                frame[index].cast("string") if index in bigint_indexes else frame[index]
                for index in range(len(columns))
            ]
            result = frame.select(selected).toDF(*frame.columns).toPandas()
        for index in bigint_indexes:
            values = [int(text) if isinstance(text, str) else None for text in result.iloc[:, index]]
            result.isetitem(index, build_pandas_column(values))
        return result

    def has_common_files(self, one: Sql, other: Sql) -> bool:
        with self._supervise_job():
            paths = [set(self._create_frame(self.dialect.statements.select_all(r)).inputFiles()) for r in (one, other)]
        return bool(paths[0] & paths[1])

    def register_relation(self, relation: Any, temp_tables: ExitStack) -> Sql | None:
        if not is_spark(relation):
            return None
        name = generate_temp_name()
        relation.createTempView(name)
        temp_tables.callback(self._drop_view, name)
        return identifier(name)

    def _drop_view(self, name: str) -> None:
        if not self._keeps_views:
            self.connection.catalog.dropTempView(name)
