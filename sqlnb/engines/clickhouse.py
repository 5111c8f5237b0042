"""A clickhouse-connect client. Its DB-API layer would alter `%%` in values, and buffers whole results."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched

lazy from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError

from sqlnb.engines.engine import BATCH_ROW_COUNT, Row
from sqlnb.engines.server import ServerEngine
from sqlnb.errors import EngineError
from sqlnb.sql.dialects.clickhouse import CLICKHOUSE
from sqlnb.sql.fragments import Sql


class ClickHouseEngine(ServerEngine):
    dialect = CLICKHOUSE
    label = "the clickhouse database"

    def _run(self, statement: str, *, fetch: bool) -> list[Row]:
        with _translate_errors():
            if fetch:
                return list(map(tuple, self.connection.query(statement).result_rows))
            self.connection.command(statement)
            return []

    def fetch_batches(self, select: Sql) -> Iterator[list[Row]]:
        with _translate_errors(), self.connection.query_rows_stream(self._prepare_select(select)) as rows:
            yield from map(list, batched(map(tuple, rows), BATCH_ROW_COUNT, strict=False))

    def describe(self, relation: Sql) -> dict[str, str]:
        select = self.transpile(self.dialect.statements.select_all(relation))
        return {name: type_ for name, type_, *_ in self._run(f"DESCRIBE (\n{select}\n)", fetch=True)}


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, StreamFailureError) as error:
        raise EngineError(f"clickhouse: {str(error).partition('Stack trace')[0][:2000]}") from error
