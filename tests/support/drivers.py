"""The connections that users pass, each beside a plain autocommit one that observes what was committed."""

import sqlite3
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.support import engines
from tests.support.engines import MYSQL_OPTIONS, POSTGRES_URL, REQUESTED_NAMES, Warehouse

# Each name starts with its engine's. All but the last have the driver's default: autocommit is off.
TRANSACTIONAL_DRIVERS = [
    "sqlite",
    "sqlite-sqlalchemy",
    "postgres-psycopg",
    "postgres-psycopg2",
    "postgres-sqlalchemy",
    "mysql-pymysql",
    "mysql-dictionaries",
    "mysql-sqlalchemy",
    "postgres-psycopg2-autocommit",
]


def select_drivers(*names):
    """The parameters for those of `names` whose engine is selected. SQLAlchemy is installed along with the servers."""
    parameters = []
    for name in names:
        engine = name.split("-")[0]
        if name == "sqlite":
            parameters.append(name)
        elif engine in REQUESTED_NAMES or (engine == "sqlite" and REQUESTED_NAMES):
            parameters.append(pytest.param(name, marks=[pytest.mark.external, pytest.mark.xdist_group(engine)]))
    return parameters


@dataclass
class Session:
    db: object  # what the user passes to sqlnb
    observer: Warehouse

    def execute(self, sql):
        if hasattr(self.db, "exec_driver_sql"):
            self.db.exec_driver_sql(sql)
        else:
            self.db.cursor().execute(sql)


def create_observer(engine, directory):
    if engine != "sqlite":
        return engines.connect(engine)
    path = str(directory / "shop.sqlite")
    return Warehouse(engine, sqlite3.connect(path, isolation_level=None), path)


def open_connection(name, observer, cleanup: ExitStack):
    """Another connection to the schema of `observer`."""
    engine, _, driver = name.partition("-")
    if driver == "sqlalchemy":
        pool = create_sqlalchemy_engine(observer)
        cleanup.callback(pool.dispose)
        connection = pool.connect()
    elif engine == "sqlite":
        connection = sqlite3.connect(observer.schema, timeout=60, check_same_thread=False)
    elif engine == "mysql":
        import pymysql

        cursor_class = pymysql.cursors.DictCursor if driver == "dictionaries" else pymysql.cursors.Cursor
        connection = pymysql.connect(**MYSQL_OPTIONS, database=observer.schema, cursorclass=cursor_class)
    elif driver == "psycopg":
        import psycopg

        options = {"options": f"-c search_path={observer.schema}", "row_factory": psycopg.rows.dict_row}
        connection = psycopg.connect(POSTGRES_URL, **options)
    else:
        import psycopg2.extras

        options = {"options": f"-c search_path={observer.schema}", "cursor_factory": psycopg2.extras.RealDictCursor}
        connection = psycopg2.connect(POSTGRES_URL, **options)
        connection.autocommit = driver.endswith("autocommit")
    cleanup.callback(connection.close)
    return connection


def create_sqlalchemy_engine(observer):
    import sqlalchemy

    url, options = {
        "sqlite": (f"sqlite:///{observer.schema}", {}),
        "postgres": (POSTGRES_URL, {"options": f"-c search_path={observer.schema}"}),
        "mysql": ("mysql+pymysql://", MYSQL_OPTIONS | {"database": observer.schema}),
    }[observer.dialect]
    return sqlalchemy.create_engine(url, connect_args=options)
