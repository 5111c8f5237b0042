"""The engines that the conformance suite runs on.

DuckDB and SQLite always run. The others run when SQLNB_ENGINES lists them, and then fail if they are
missing. `.ci/servers` starts the three that need a server.
"""

import os
import re
import secrets
import sqlite3
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

import duckdb
from sqlglot import exp

POSTGRES_URL = "postgresql://postgres@127.0.0.1:55432/postgres"
BUILT_IN_ENGINES = ["duckdb", "sqlite"]
EXTERNAL_ENGINES = ["spark", "trino", "bigquery", "clickhouse", "mysql", "postgres"]  # slowest first
MYSQL_OPTIONS = {"host": "127.0.0.1", "port": 53306, "user": "root"}
SLOW_ENGINES = EXTERNAL_ENGINES[:3]
ALL_ENGINES = BUILT_IN_ENGINES + EXTERNAL_ENGINES
EMULATORS = ["snowflake"]  # which run only the test of their driver
_all_names = ",".join(EXTERNAL_ENGINES + EMULATORS)
REQUESTED_NAMES = list(filter(None, os.environ.get("SQLNB_ENGINES", "").replace("all", _all_names).split(",")))
SELECTED_ENGINES = [name for name in dict.fromkeys(BUILT_IN_ENGINES + REQUESTED_NAMES) if name not in EMULATORS]


@dataclass
class Warehouse:
    """An empty schema, and what a user's own client would do with it."""

    dialect: str
    db: object
    schema: str = ""  # its name on a server

    @property
    def options(self):
        return {"db": self.db, "dialect": self.dialect}

    def run(self, sql):
        """The rows of a statement, as dicts."""
        if self.dialect == "spark":
            return [row.asDict() for row in self.db.sql(sql).collect()]
        cursor = self.db.cursor()
        cursor.execute(sql)
        if not cursor.description:
            return []
        rows = cursor.fetchall()
        return [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in rows]

    def tables(self):
        listing = {
            "sqlite": "SELECT name FROM sqlite_master",
            "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = CURRENT_SCHEMA",
        }
        rows = self.run(listing.get(self.dialect, "SHOW TABLES"))
        return {row.get("tableName") or next(iter(row.values())) for row in rows}

    def create(self, name, rows):
        """Loads dicts by each driver's own means, so that sqlnb's quoting is not used to test itself."""
        types = {
            column: next((type(row[column]) for row in rows if row[column] is not None), str) for column in rows[0]
        }
        values = [tuple(row[column] for column in types) for row in rows]
        if hasattr(self.db, "load"):
            return self.db.load(name, types, values)
        if self.dialect == "spark":
            return _load_spark(self.db, name, types, values)
        placeholder = "%s" if self.dialect in ("postgres", "mysql") else "?"
        sql_types = {str: "TEXT", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", list: "TEXT[]"}
        columns = ", ".join(
            f"{exp.to_identifier(column, quoted=True).sql(self.dialect)} "
            f"{exp.DataType.build(sql_types[type_], dialect='duckdb').sql(self.dialect)}"
            for column, type_ in types.items()
        )
        self.run(f"CREATE TABLE {name} ({columns})")
        step = max(1, 10_000 // len(types))
        for start in range(0, len(values), step):
            batch = values[start : start + step]
            placeholders = ", ".join([f"({', '.join([placeholder] * len(types))})"] * len(batch))
            cursor = self.db.cursor()
            cursor.execute(f"INSERT INTO {name} VALUES {placeholders}", [value for row in batch for value in row])
            if self.dialect == "trino":
                cursor.fetchall()
        return None


def connect(dialect):
    schema = f"s{secrets.token_hex(4)}"
    return Warehouse(dialect, globals()[f"_connect_{dialect}"](schema), schema)


def _connect_duckdb(schema):
    return duckdb.connect()


def _connect_sqlite(schema):
    return sqlite3.connect(":memory:", isolation_level=None)


def _connect_postgres(schema):
    import psycopg

    connection = psycopg.connect(POSTGRES_URL, autocommit=True)
    connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
    return connection


def _connect_mysql(schema):
    import pymysql

    connection = pymysql.connect(**MYSQL_OPTIONS, autocommit=True)
    connection.cursor().execute(f"CREATE DATABASE {schema}")
    connection.select_db(schema)
    return connection


def _connect_trino(schema):
    import trino

    options = {"host": "127.0.0.1", "port": 58080, "user": "test", "catalog": "memory", "schema": schema}
    connection = trino.dbapi.connect(**options, legacy_prepared_statements=False)
    connection.cursor().execute(f"CREATE SCHEMA {schema}").fetchall()
    return connection


def create_spark_builder():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        # The tables are tiny, so compiling and optimizing a query costs far more than running it.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.constraintPropagation.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.maxPlanStringLength": "16384",  # Lineage checks parse the output of EXPLAIN.
        "spark.sql.warehouse.dir": tempfile.mkdtemp(),
    }
    return SparkSession.builder.config(map=settings)


@cache
def _get_spark_session():
    session = create_spark_builder().master("local[1]").getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    return session


def _connect_spark(schema):
    session = _get_spark_session()
    session.sql(f"CREATE SCHEMA {schema}")
    session.sql(f"USE {schema}")
    return session


def _build_arrow_table(types, values):
    import pyarrow as pa

    arrow = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.string())}
    columns = zip(types.items(), zip(*values, strict=True), strict=True)
    return pa.table({name: pa.array(column, arrow[type_]) for (name, type_), column in columns})


def _load_spark(session, name, types, values):
    session.createDataFrame(_build_arrow_table(types, values)).write.saveAsTable(name)


class Connection:
    """A minimal DB-API connection, for the two engines that run inside this process."""

    description = rows = None

    def cursor(self):
        return self

    def fetchall(self):
        return self.rows

    def fetchmany(self, row_count):
        batch, self.rows = self.rows[:row_count], self.rows[row_count:]
        return batch

    def commit(self):
        pass

    close = rollback = commit


class ClickHouse(Connection):
    @staticmethod
    @cache
    def session():
        from chdb.session import Session

        return Session(tempfile.mkdtemp())

    def __init__(self, schema):
        self.execute(f"CREATE DATABASE {schema}")
        self.execute(f"USE {schema}")

    def execute(self, sql):
        import json

        text = self.session().query(sql, "JSONCompactEachRowWithNamesAndTypes").bytes().decode()
        names, types, *rows = [json.loads(line, parse_float=Decimal) for line in text.split("\n") if line] or [[], []]
        self.description = list(zip(names, types, strict=True))
        readers = [float if "Float" in type_ else int if "Int" in type_ else lambda v: v for type_ in types]
        self.rows = [[v if v is None else read(v) for read, v in zip(readers, row, strict=True)] for row in rows]

    def load(self, name, types, values):
        import pyarrow.parquet

        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            pyarrow.parquet.write_table(_build_arrow_table(types, values), file.name)
            self.execute(f"CREATE TABLE {name} ENGINE = Memory AS SELECT * FROM file('{file.name}')")


class ZetaSql(Connection):
    """Google's reference evaluator of BigQuery's SQL. It runs only queries, so the tables are kept here."""

    def __init__(self, schema):
        self.tables = {}

    def load(self, name, types, values):
        names = {str: "STRING", int: "INT64", float: "DOUBLE", bool: "BOOL", list: "ARRAY"}
        self.tables[name] = [(column, names[type_]) for column, type_ in types.items()], values

    def execute(self, sql):
        self.description = self.rows = None
        if sql == "SHOW TABLES" or "INFORMATION_SCHEMA.TABLES" in sql:
            self.description, self.rows = [("name", "STRING"), ("is_table", "INT64")], [(n, 1) for n in self.tables]
        elif match := re.match(r"DELETE FROM `(\w+)`\s+WHERE\s+1 = 1$", sql):
            self.tables[match[1]] = self.tables[match[1]][0], []
        elif match := re.match(r"CREATE TABLE IF NOT EXISTS `(\w+)` \((.*)\)$", sql, re.S):
            columns = [column.replace("FLOAT64", "DOUBLE").split()[:2] for column in match[2].split(",")]
            self.tables.setdefault(match[1], (list(map(tuple, columns)), []))
        elif match := re.match(r"DROP TABLE IF EXISTS `(\w+)`$", sql):
            self.tables.pop(match[1], None)
        elif match := re.match(r"(CREATE TABLE|INSERT INTO) `(\w+)`(?: AS|\s*\(`[^)]*\))?\s(.*)", sql, re.S):
            columns, rows = self.evaluate(match[3])
            assert (match[2] in self.tables) == (match[1] == "INSERT INTO")
            self.tables[match[2]] = columns, [*self.tables.get(match[2], ((), ()))[1], *rows]
        else:
            self.description, self.rows = self.evaluate(sql)

    def evaluate(self, sql):
        from zetasql import types as z
        from zetasql.api import CatalogBuilder, TableBuilder, create_table_content
        from zetasql.core import ZetaSqlLocalService

        language = z.LanguageOptions.maximum_features()
        language.product_mode = z.ProductMode.PRODUCT_EXTERNAL
        catalog = CatalogBuilder("test").with_builtin_functions(
            z.ZetaSQLBuiltinFunctionOptions(language_options=language)
        )
        sql = re.sub(r"`?INFORMATION_SCHEMA\.COLUMNS`?", "all_columns", sql)
        sql = re.sub(r"`?INFORMATION_SCHEMA\.VIEWS`?", "(SELECT '' AS table_name, '' AS view_definition)", sql)
        all_columns = [(name, column) for name, (columns, _) in self.tables.items() for column, _ in columns]
        tables = self.tables | {"all_columns": ([("table_name", "STRING"), ("column_name", "STRING")], all_columns)}
        read = {name: table for name, table in tables.items() if name in sql}
        for name, (columns, _) in read.items():
            table = TableBuilder(name)
            for column, type_ in columns:
                table.add_column(column, z.TypeKind[f"TYPE_{type_}"])
            catalog.add_table(table.build())
        response = ZetaSqlLocalService.get_instance().evaluate_query(
            sql=sql,
            options=z.AnalyzerOptions(language_options=language),
            simple_catalog=catalog.build(),
            table_content={name: create_table_content(list(map(list, rows))) for name, (_, rows) in read.items()},
        )
        columns = [(c.name, z.TypeKind(c.type.type_kind).name.removeprefix("TYPE_")) for c in response.prepared.columns]
        rows = response.content.table_data.row if response.content and response.content.table_data else []
        return columns, [
            [getattr(cell, f"{type_.lower()}_value") for (_, type_), cell in zip(columns, row.cell, strict=True)]
            for row in rows
        ]


_connect_clickhouse, _connect_bigquery = ClickHouse, ZetaSql
