"""Structural rules that import-linter cannot express. See docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest
from jinja2 import meta, nodes

from sqlnb.sql import templates
from sqlnb.sql.dialects import DUCKDB

ROOT = Path(__file__).parents[2]

TEMPLATES = {
    path.relative_to(ROOT / "sql_templates").as_posix(): path.read_text("utf-8")
    for path in (ROOT / "sql_templates").rglob("*.sql")
}
ENGINE_PACKAGES = ("sqlnb/engines/", "sqlnb/sql/")
MODULES = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in (ROOT / "sqlnb").rglob("*.py")}
ENVIRONMENT = templates._environment(DUCKDB)


def find_dialect_names(tree):
    for node in tree.find_all(nodes.Getattr):
        if node.attr == "name" and "dialect" in (getattr(node.node, "name", None), getattr(node.node, "attr", None)):
            yield f"line {node.lineno}"


def find_includes(tree):
    return (f"line {node.lineno}" for node in tree.find_all(nodes.Include))


def find_namespaces(tree):
    return (f"line {node.lineno}" for node in tree.find_all(nodes.Name) if node.name == "namespace")


def find_undeclared_variables(tree):
    """Jinja also reports a variable that is assigned only inside an `if`, so assigned names are subtracted."""
    assigned_names = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "store"}
    return sorted(meta.find_undeclared_variables(tree) - assigned_names - set(ENVIRONMENT.globals))


@pytest.mark.parametrize(
    ("find_violations", "violating_source"),
    [
        (find_dialect_names, "{% if dialect.name == 'spark' %}1{% endif %}"),
        (find_includes, "{% include 'other.sql' %}"),
        (find_namespaces, "{% set state = namespace(index=0) %}"),
        (find_undeclared_variables, "{% macro select(table) %}SELECT {{ column }} FROM {{ table }}{% endmacro %}"),
    ],
    ids=["dialect name", "include", "namespace", "undeclared variable"],
)
def test_templates_depend_only_on_their_arguments_and_dialect_capabilities(find_violations, violating_source):
    assert TEMPLATES and list(find_violations(ENVIRONMENT.parse(violating_source)))
    violations = [
        f"{name}: {violation}"
        for name, source in TEMPLATES.items()
        for violation in find_violations(ENVIRONMENT.parse(source))
    ]
    assert not violations, "\n".join(violations)


def is_engine_identity_test(node):
    match node:
        case ast.Compare(left=left, comparators=comparators):
            return any(re.search(r"\bdialect\.name$", ast.unparse(operand)) for operand in [left, *comparators])
        case ast.Match(subject=subject):
            return ast.unparse(subject).endswith("dialect.name")
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, classes]):
            return bool(re.search(r"\wEngine\b", ast.unparse(classes)))
    return False


def find_engine_identity_tests(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if is_engine_identity_test(node)]


def test_only_the_engine_and_sql_packages_test_the_identity_of_an_engine():
    assert find_engine_identity_tests("engine.dialect.name == 'spark'\nisinstance(engine, SparkEngine)") == [1, 2]
    violations = [
        f"{name}:{line_number}"
        for name, source in MODULES.items()
        if not name.startswith(ENGINE_PACKAGES)
        for line_number in find_engine_identity_tests(source)
    ]
    assert MODULES and not violations, "\n".join(violations)
