"""Generated SQL as dbt models."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlnb.errors import OptionError
from sqlnb.export import generation
from sqlnb.export import query as export_query
from sqlnb.kinds import Kind
from sqlnb.sources import files
from sqlnb.sources.checks import Check, get_runtime_checks
from sqlnb.spec.options import Names
from sqlnb.sql.dialects import Dialect, get_dialect
from sqlnb.sql.fragments import Sql, identifier

GENERATED_MARKER = "Written by sqlnb. Generate it again rather than edit it."
_OPTIONAL_ROLES = r"row_problems|labels|bins_\d+|edges|sqlnb_\w+|weights|likelihoods|gaussians"
_NAME = r"""\s*['"]([\w -]+)['"]\s*"""
_REFERENCE = re.compile(rf"(?:\{{\{{)?\s*(ref|source)\({_NAME}(?:,{_NAME})?\)\s*(?:\}}\}})?|(\w+)(?:\.(\w+))?")


class DbtProject:
    """Substitutes a placeholder for each ref() or source() while SQL is transpiled, and writes the files."""

    def __init__(self, output_directory: str | os.PathLike[str], dialect: Dialect, name: str) -> None:
        if not re.fullmatch(r"([\w-]+\.){0,2}[A-Za-z_]\w*", name, re.ASCII):
            raise OptionError(f"A dbt model's name takes only letters, digits and underscores, not {name!r}.")
        *qualifiers, self.name = name.split(".")
        self._config = {"materialized": "table"} | dict(zip(["schema", "database"], qualifiers[::-1], strict=False))
        self.output_directory, self.dialect = Path(output_directory), dialect
        self._calls: dict[str, str] = {}
        self._files: dict[Path, str] = {}
        self.check_models: list[str] = []  # models of problems, whose tests must pass before later models are built

    def add_reference(self, reference: str) -> str:
        """The placeholder for `ref('a')`, `source('a', 'b')`, or their short forms `a` and `a.b`."""
        match = _REFERENCE.fullmatch(reference.strip())
        if not match or (match[1] == "source" and not match[3]):
            raise OptionError(f"For dbt, name a table as ref('model') or source('source', 'table'), not {reference!r}.")
        function = match[1] or ("source" if match[5] else "ref")
        placeholder = self.dialect.fold_case(f"sqlnb_dbt_{len(self._calls)}_")
        self._calls[placeholder] = f"{function}({', '.join(repr(name) for name in match.groups()[1:] if name)})"
        return placeholder

    def _to_jinja(self, sql: str) -> str:
        """Text from the data must not open a Jinja tag, nor lose a carriage return to Jinja."""
        sql = re.sub(r"\{(?=[{%#\r])|\r", lambda match: f"{{{{ {match[0]!r} }}}}", sql)
        for placeholder, call in self._calls.items():
            sql = re.sub(rf'["`\[]{placeholder}["`\]]', f"{{{{ {call} }}}}", sql)
        return sql

    def add_select(self, role: str, select: Sql) -> None:
        self.add_model(role, export_query.format_statement(select, self.dialect))

    def add_model(self, role: str, sql: str) -> None:
        config = ", ".join(f"{key}={value!r}" for key, value in self._config.items())
        header = [f"{{# {GENERATED_MARKER} #}}", f"{{{{ config({config}) }}}}"]
        header += [f"-- depends_on: {{{{ ref('{model}') }}}}" for model in self.check_models]
        self.add_file(
            f"{self.name}_{role}.sql", "\n".join([*header, "", self._to_jinja(self.dialect.escape_for_dbt(sql)), ""])
        )

    def add_check_model(self, role: str, select: Sql) -> None:
        self.add_select(role, select)
        self.check_models.append(f"{self.name}_{role}")

    def add_file(self, name: str, text: str) -> None:
        self._files[self.output_directory / name] = text

    def write(self) -> list[Path]:
        for path in self._files:
            if path.exists() and not _is_generated(path):
                raise OptionError(
                    f"{path} was not written by sqlnb and is not replaced. Pass a different name= or folder."
                )
        self.output_directory.mkdir(parents=True, exist_ok=True)
        for path, text in self._files.items():
            with files.open_output(path) as sink:
                sink.write(text.encode())
        return list(self._files)

    def remove_obsolete_models(self) -> None:
        """Deletes the files that an earlier call wrote for other features. `dbt build` would still run them."""
        for path in self.output_directory.glob(f"{self.name}_*.sql"):
            is_optional = re.fullmatch(_OPTIONAL_ROLES, path.stem.removeprefix(f"{self.name}_"))
            if is_optional and path not in self._files and _is_generated(path):
                path.unlink()


def _is_generated(path: Path) -> bool:
    return GENERATED_MARKER.encode() in path.read_bytes()[:200]


def export_dbt(
    output_directory: str | os.PathLike[str], table: str, dialect: str, name: str, sql: Callable[[str], str]
) -> Path:
    """A fitted model as one dbt model. `sql` gives the scoring SELECT for a table."""
    project = DbtProject(output_directory, get_dialect(dialect), name)
    project.add_model("predictions", sql(project.add_reference(table)))
    return project.write()[0]


def generate_dbt(
    folder: str | os.PathLike[str],
    table: str,
    target: str,
    *,
    kinds: Mapping[str, Kind | str],
    score: str | None = None,
    dialect: str = "duckdb",
    name: str = "model",
    types: Mapping[str, str] | None = None,
    classes: Iterable[Any] | None = None,
    keep: Names | None = None,
    **options: Any,
) -> list[Path]:
    """As `generate`, but writes dbt models and their tests into `folder`, and gives the files' paths.

    `table` and `score` are `ref('model')` or `source('source', 'table')`.
    """
    project = DbtProject(folder, get_dialect(dialect), name)
    train, scored = (identifier(project.add_reference(reference)) for reference in (table, score or table))

    def get_model_table(role: str) -> Sql:
        return identifier(project.add_reference(f"{project.name}_{role}"))

    queries = generation.build_queries(
        train, scored, get_model_table, target, kinds, project.dialect, types, classes, keep, options
    )
    problems = project.dialect.macros("training/problems")
    if checks := _get_row_checks(queries, project.dialect, train, scored if score else None):
        project.add_check_model("row_problems", problems.select_from_rows(checks))
    for role, (_, select) in queries.steps.items():
        project.add_select(role, select)
        if role == "statistics":
            project.add_check_model("problems", queries.problems)
    project.add_select("predictions", queries.score)
    project.add_select("confusion", queries.evaluate)
    project.add_file(f"{project.name}_schema.yml", _format_schema(project.check_models))
    paths = project.write()
    project.remove_obsolete_models()
    return paths


def _get_row_checks(
    queries: generation.GeneratedQueries, dialect: Dialect, train: Sql, scored: Sql | None
) -> list[tuple[str, Sql, list[Check]]]:
    """Each table that has checks, with its label and those checks."""
    # A column of unknown type is checked as text, so that a word in it is reported and does not fail a cast.
    bindings = {
        name: replace(column, source_type=column.source_type or "text") for name, column in queries.bindings.items()
    }
    checks = get_runtime_checks(queries.spec.terms, bindings, dialect, None)
    training_checks = [Check("weight", bindings[queries.spec.weight])] if queries.spec.weight else []
    training_checks += [Check("filled", bindings[key]) for key in queries.spec.partition_keys]
    tables = [("training", train, checks + training_checks), ("scored", scored, checks)]
    return [(label, table, table_checks) for label, table, table_checks in tables if table and table_checks]


def _format_schema(check_models: Iterable[str]) -> str:
    tests = ["not_null", {"accepted_values": {"arguments": {"values": ["none"]}}}]
    column = {"name": "problem", "description": "What is wrong with the data, or none.", "data_tests": tests}
    schema = {"version": 2, "models": [{"name": model, "columns": [column]} for model in check_models]}
    return f"# {GENERATED_MARKER}\n{json.dumps(schema, indent=2)}\n"  # JSON is YAML.
