"""The registry of dialects. Each module declares how one engine's SQL differs from DuckDB's."""

from sqlnb.errors import create_not_found_error
from sqlnb.sql.dialects.athena import ATHENA
from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.bigquery import BIGQUERY
from sqlnb.sql.dialects.clickhouse import CLICKHOUSE
from sqlnb.sql.dialects.databricks import DATABRICKS
from sqlnb.sql.dialects.duckdb import DUCKDB
from sqlnb.sql.dialects.mysql import MYSQL
from sqlnb.sql.dialects.postgres import POSTGRES
from sqlnb.sql.dialects.redshift import REDSHIFT
from sqlnb.sql.dialects.snowflake import SNOWFLAKE
from sqlnb.sql.dialects.spark import SPARK
from sqlnb.sql.dialects.sqlite import SQLITE
from sqlnb.sql.dialects.trino import TRINO
from sqlnb.sql.dialects.tsql import TSQL

__all__ = ["DIALECTS", "DUCKDB", "Dialect", "get_dialect"]

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        *(DUCKDB, POSTGRES, SQLITE, MYSQL, CLICKHOUSE, SPARK, TRINO),
        *(BIGQUERY, SNOWFLAKE, DATABRICKS, REDSHIFT, ATHENA, TSQL),
    )
}
_ALIASES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql"}


def get_dialect(name: str) -> Dialect:
    name = str(name).lower()
    if (dialect := DIALECTS.get(_ALIASES.get(name, name))) is None:
        raise create_not_found_error("dialect", name, DIALECTS)
    return dialect
