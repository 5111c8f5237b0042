"""Creates the engine for a `db` argument."""

import os
import re
from collections.abc import Container
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from sqlnb.engines.clickhouse import ClickHouseEngine
from sqlnb.engines.dbapi import BigQueryEngine, DbapiEngine
from sqlnb.engines.duckdb_engine import DuckDBEngine, open_local_engine, translate_errors
from sqlnb.engines.duckdb_file import DuckDBFileEngine
from sqlnb.engines.engine import Engine, Relation, Row, TableEntry
from sqlnb.engines.mysql import MysqlEngine
from sqlnb.engines.postgres import PostgresEngine, open_postgres_url
from sqlnb.engines.spark import SparkEngine, is_spark
from sqlnb.engines.sqlite import SqliteEngine, open_sqlite_file
from sqlnb.errors import EngineError, OptionError
from sqlnb.sql.dialects import get_dialect

__all__ = [
    "DuckDBEngine",
    "DuckDBFileEngine",
    "Engine",
    "Relation",
    "Row",
    "TableEntry",
    "connect",
    "is_spark",
    "open_local_engine",
    "parse_database_path",
    "translate_errors",
]

# By the driver's package, or SQLAlchemy's name for a dialect where that differs from sqlnb's.
_DIALECT_OF_DRIVER = {
    **dict.fromkeys(["psycopg", "psycopg2"], "postgres"),
    **dict.fromkeys(["pymysql", "MySQLdb", "mysql"], "mysql"),
    **dict.fromkeys(["clickhouse_connect", "clickhousedb", "chdb"], "clickhouse"),
    **dict.fromkeys(["pyathena", "awsathena"], "athena"),
    "sqlite3": "sqlite",
    "pyspark": "spark",
    "trino": "trino",
    "snowflake": "snowflake",
    "redshift_connector": "redshift",
}
_ENGINE_OF_DIALECT = {"postgres": PostgresEngine, "mysql": MysqlEngine, "sqlite": SqliteEngine}
_URL = re.compile(r"([\w+]+):///?(.*)", re.S)


def connect(db: Any, dialect: str | None = None, *, create: bool = False) -> Engine:
    """`create` allows a database file that does not exist yet."""
    if db is None or (isinstance(db, str) and db == ":memory:"):
        return _require_duckdb_dialect(DuckDBEngine(), dialect)
    if isinstance(db, duckdb.DuckDBPyConnection):
        return _require_duckdb_dialect(DuckDBEngine(db), dialect)
    if isinstance(db, str | os.PathLike):
        return _open_location(os.fspath(db), dialect, create=create)
    if _find_package(db, {"sqlalchemy"}):
        return _connect_sqlalchemy(db, dialect)
    driver = _find_package(db, _DIALECT_OF_DRIVER)
    if driver not in ("pyspark", "clickhouse_connect") and not hasattr(db, "cursor"):
        raise OptionError(
            "db must be a path, a URL, a DB-API connection, a SQLAlchemy engine or connection, a clickhouse-connect "
            f"client or a SparkSession, not {type(db).__name__}."
        )
    if not (name := dialect or _DIALECT_OF_DRIVER.get(driver)):
        package = type(db).__module__.split(".")[0]
        raise OptionError(f"Say which SQL dialect the {package} connection uses, as in dialect='mysql'.")
    resolved_dialect = get_dialect(name)
    if driver == "pyspark":
        return SparkEngine(db, resolved_dialect)
    if driver == "clickhouse_connect":
        return ClickHouseEngine(getattr(db, "client", db))
    if resolved_dialect.name == "postgres" and not hasattr(db, "info"):
        raise OptionError("Connect to PostgreSQL with psycopg or a URL, so that sqlnb can follow its transactions.")
    if resolved_dialect.name == "bigquery" and _find_package(db, {"google"}):
        return BigQueryEngine(db, resolved_dialect)
    return _ENGINE_OF_DIALECT.get(resolved_dialect.name, DbapiEngine)(db, resolved_dialect)


def _find_package(value: object, packages: Container[str]) -> str:
    """The one of `packages` that defines the class of `value` or a base class, or else an empty string."""
    return next((name for base in type(value).__mro__ if (name := base.__module__.split(".")[0]) in packages), "")


def _connect_sqlalchemy(db: Any, dialect: str | None) -> Engine:
    """A model keeps one connection of an Engine's pool until it is closed, because temporary tables belong to one."""
    if hasattr(db, "driver_connection"):  # from Engine.raw_connection()
        return connect(db.driver_connection, dialect)
    if not hasattr(db, "dialect") or db.dialect.is_async:
        raise OptionError(f"Pass a synchronous SQLAlchemy Engine or Connection as db=, not {type(db).__name__}.")
    with ExitStack() as checkout:
        try:
            pooled = checkout.enter_context(closing(db.raw_connection())) if db is db.engine else db.connection
        except Exception as error:  # The driver's errors are not wrapped here.
            raise EngineError(f"Cannot get a connection from SQLAlchemy: {error}") from error
        engine = connect(pooled.driver_connection, dialect or _DIALECT_OF_DRIVER.get(db.dialect.name, db.dialect.name))
        engine.release_connection = checkout.pop_all().close
    if isinstance(engine, DbapiEngine) and db is not db.engine:
        engine.is_transaction_pending = partial(_is_sqlalchemy_transaction_open, db)
    return engine


def _is_sqlalchemy_transaction_open(connection: Any) -> bool:
    if connection.closed:
        raise OptionError("The SQLAlchemy connection is closed. Load the model on an open one, or on the Engine.")
    with suppress(NotImplementedError):
        if connection.dialect.detect_autocommit_setting(connection.connection.dbapi_connection):
            return False
    return bool(connection.in_transaction())


def _require_duckdb_dialect(engine: Engine, dialect: str | None) -> Engine:
    if dialect and get_dialect(dialect).name != "duckdb":
        raise OptionError(
            f"dialect={dialect!r} needs a connection to that engine as db=. "
            "To write SQL for it, use model.sql() or sqlnb.generate()."
        )
    return engine


def _open_location(text: str, dialect: str | None, *, create: bool) -> Engine:
    if re.match(r"postgres(ql)?(\+\w+)?://", text):
        return open_postgres_url(re.sub(r"^(\w+)\+\w+", r"\1", text))
    url = _URL.fullmatch(text)
    if (url and url[1] not in ("sqlite", "duckdb")) or re.search(r"\bpassword\s*=", text):
        raise OptionError(
            "db takes a file path, or a postgresql://, sqlite:// or duckdb:// URL. "
            "For any other engine, pass an open connection and dialect=."
        )
    path = parse_database_path(text)
    if "sqlite" in (url and url[1], dialect) or _is_sqlite_file(path):
        return open_sqlite_file(path, create=create)
    engine = DuckDBFileEngine(path)
    if not create:
        engine.require_file()
    return _require_duckdb_dialect(engine, dialect)


def parse_database_path(text: str) -> Path:
    """The file that a path, or a sqlite:// or duckdb:// URL, names."""
    url = _URL.fullmatch(text)
    return Path(url[2] if url else text).expanduser()


def _is_sqlite_file(path: Path) -> bool:
    # By name alone: opening and closing a file would release any lock that this process holds on it.
    return path.suffix in (".sqlite", ".sqlite3")
