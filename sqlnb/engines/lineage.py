"""Which tables and files a relation reads, according to the engine's planner or catalog.

The functions raise `EngineError` if that cannot be determined.
"""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

lazy import sqlglot
lazy from sqlglot import exp
lazy from sqlglot.optimizer.scope import traverse_scope

from sqlnb.engines.duckdb_engine import DuckDBEngine, translate_errors
from sqlnb.engines.engine import Engine
from sqlnb.errors import EngineError
from sqlnb.sql.dialects import DUCKDB
from sqlnb.sql.fragments import Sql, format_sql, identifier, literal

TableName = tuple[str, ...]  # with as many qualifiers as are known

# DuckDB's table functions that take no file name. Any other may read the files that its arguments name.
_FILELESS_FUNCTIONS = {"PANDAS_SCAN", "PYTHON_ARROW_SCAN", "ARROW_SCAN", "RANGE", "GENERATE_SERIES", "UNNEST"}


def find_tables(engine: Engine, relation: Sql) -> set[TableName]:
    select = engine.transpile(engine.dialect.statements.select_all(relation))
    if isinstance(engine, DuckDBEngine):
        return _get_duckdb_tables(_explain_duckdb(engine, select))
    finders = {
        "sqlite": _find_sqlite_tables,
        "postgres": _find_postgres_tables,
        "trino": _find_trino_tables,
        "athena": _find_trino_tables,
        "spark": _find_spark_tables,
        "databricks": _find_spark_tables,
    }
    return finders.get(engine.dialect.name, _expand_views)(engine, select)


def find_relation_tables(relation: Any) -> set[TableName]:
    """The tables behind a DuckDB relation, according to the relation's own connection."""
    with translate_errors():
        return _get_duckdb_tables(json.loads(relation.explain(format="json")))


def is_same_table(one: TableName, other: TableName) -> bool:
    """Errs towards True: a qualifier that only one name has is ignored, and so is case."""
    return all(a.lower() == b.lower() for a, b in zip(reversed(one), reversed(other), strict=False))


def find_files(engine: Engine, relation: Sql) -> list[Path]:
    """The files that a DuckDB relation reads through table functions."""
    if not isinstance(engine, DuckDBEngine):
        return []
    select = DUCKDB.statements.select_all(relation)
    if set(_find_values(_explain_duckdb(engine, select), "Function")) <= _FILELESS_FUNCTIONS:
        return []
    # This form of the plan has views and macros expanded, and the arguments of table functions as constants.
    with engine.override_setting("enable_optimizer", "false"):
        [(_, expanded)] = engine.run(f"EXPLAIN (SQL) {select}", fetch=True)
    [(text,)] = engine.fetch(format_sql(t"SELECT json_serialize_sql({literal(expanded)})"))
    if (tree := json.loads(text))["error"]:
        raise EngineError(tree["error_message"])
    calls = [node["function"] for node in _walk_objects(tree) if node.get("type") == "TABLE_FUNCTION"]
    paths: list[Path] = []
    for pattern in {node["text"] for node in _walk_objects(calls) if node.get("kind") == "STRING"}:
        if pattern and "://" not in pattern.removeprefix("file://"):
            for candidate in (pattern, f"{pattern}/**") if Path(pattern).is_dir() else (pattern,):
                matches = engine.fetch(format_sql(t"SELECT file FROM glob({literal(candidate)})"))
                paths += [Path(name) for (name,) in matches]
    return paths


def find_relation_files(relation: Any) -> list[Path]:
    """The files that a DuckDB relation of another connection reads."""
    with translate_errors():
        if set(_find_values(json.loads(relation.explain(format="json")), "Function")) <= _FILELESS_FUNCTIONS:
            return []
    with closing(DuckDBEngine()) as local:
        return find_files(local, local.parse_query(relation.sql_query()))


def find_database_files(engine: Engine) -> list[Path]:
    """The files of the databases that the connection has attached."""
    if isinstance(engine, DuckDBEngine):
        return [
            Path(path) for (path,) in engine.fetch(Sql("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL"))
        ]
    if engine.dialect.name == "sqlite":
        return [Path(path) for *_, path in engine.run("PRAGMA database_list", fetch=True) if path]
    return []


def _walk_objects(tree: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON document."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _find_values(tree: Any, key: str) -> list[Any]:
    return [node[key] for node in _walk_objects(tree) if key in node]


def _explain_duckdb(engine: DuckDBEngine, select: str) -> list[Any]:
    # The optimizer removes a scan that it can answer from statistics, or whose table is empty.
    with engine.override_setting("enable_optimizer", "false"):
        return [json.loads(plan) for _, plan in engine.run(f"EXPLAIN (FORMAT json) {select}", fetch=True)]


def _get_duckdb_tables(plan: Any) -> set[TableName]:
    return {tuple(DUCKDB.parse_table_name(name)) for name in _find_values(plan, "Table")}


def _find_sqlite_tables(engine: Engine, select: str) -> set[TableName]:
    """The bytecode opens each table or index by its root page."""
    program = engine.run(f"EXPLAIN {select}", fetch=True)
    pages = {(p3, p2) for _, opcode, _, p2, p3, *_ in program if opcode in ("OpenRead", "ReopenIdx")}
    reads_virtual_table = any(opcode == "VOpen" for _, opcode, *_ in program)
    tables: set[TableName] = set()
    for number, schema, path in engine.run("PRAGMA database_list", fetch=True):
        objects = engine.run(
            f"SELECT rootpage, tbl_name, type, sql FROM {identifier(schema)}.sqlite_master", fetch=True
        )
        # The bytecode does not name a virtual table, so every table that the definition of one mentions counts.
        virtual = [
            sql.lower() for page, _, type_, sql in objects if reads_virtual_table and type_ == "table" and not page
        ]
        for page, name, *_ in objects:
            if (number, page) in pages or any(name.lower() in sql for sql in virtual):
                tables.add((path or schema, name))
    return tables


def _find_postgres_tables(engine: Engine, select: str) -> set[TableName]:
    [(plan,)] = engine.run(f"EXPLAIN (VERBOSE, FORMAT JSON) {select}", fetch=True)
    nodes = list(_walk_objects(plan))
    for node in nodes:
        if node.get("Node Type") == "Function Scan" and node.get("Schema") != "pg_catalog":
            raise EngineError(f"the plan does not show what the function {node.get('Function Name', 'in FROM')} reads")
    return {(node["Schema"], node["Relation Name"]) for node in nodes if "Relation Name" in node}


def _find_trino_tables(engine: Engine, select: str) -> set[TableName]:
    text = "\n".join(line for (line,) in engine.run(f"EXPLAIN (TYPE IO, FORMAT JSON) {select}", fetch=True))
    tables = [node for node in _walk_objects(json.loads(text)) if "schemaTable" in node]
    return {(table["catalog"], table["schemaTable"]["schema"], table["schemaTable"]["table"]) for table in tables}


def _find_spark_tables(engine: Engine, select: str) -> set[TableName]:
    text = "\n".join(line for (line,) in engine.run(f"EXPLAIN EXTENDED {select}", fetch=True))
    if not (plan := re.search(r"^== Analyzed Logical Plan ==$(.*)^== Optimized", text, re.M | re.S)):
        raise EngineError("EXPLAIN gave no analyzed plan")
    # The analyzer wraps each catalog table in an alias of its qualified name.
    names = {tuple(engine.dialect.parse_table_name(name)) for name in re.findall(r"SubqueryAlias (.+)", plan[1])}
    return {name for name in names if len(name) > 1}


def _expand_views(engine: Engine, select: str) -> set[TableName]:
    """For an engine whose plans do not name tables: parses the query, and the definition of each view in it."""
    tables: set[TableName] = set()
    pending = [(select, engine.get_default_schema())]
    while pending:
        text, schema = pending.pop()
        for name in _parse_table_names(text, engine.dialect.name):
            qualified = (*schema, *name) if len(name) == 1 else name
            if qualified not in tables:
                tables.add(qualified)
                for (definition,) in engine.fetch(engine.dialect.catalog.select_view_definition(qualified)):
                    if not definition:
                        raise EngineError(f"the catalog does not show the definition of {'.'.join(qualified)}")
                    pending.append((definition, qualified[:-1]))
    return tables


def _parse_table_names(text: str, dialect_name: str) -> Iterator[TableName]:
    try:
        tree = sqlglot.parse_one(text, read=dialect_name)
        scopes = traverse_scope(tree.expression if isinstance(tree, exp.Create) else tree)
    except sqlglot.errors.SqlglotError as error:
        raise EngineError(f"sqlglot cannot parse {text[:80]!r}") from error
    if not scopes:
        raise EngineError(f"{text[:80]!r} is not a SELECT")
    for scope in scopes:
        for table in scope.tables:
            if isinstance(table.this, exp.Anonymous):
                raise EngineError(f"the catalog does not show what the function {table.this.name} reads")
            if table.name and (table.db or table.name not in scope.cte_sources):
                yield tuple(part.name for part in table.parts)
