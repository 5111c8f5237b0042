"""The DuckDB macro library, sqlnb.sql: training and scoring whose terms are rows of a table, and not a spec."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import Any

from sqlnb.analysis.drift_query import COLUMNS as DRIFT_COLUMNS
from sqlnb.analysis.inspection import NORMAL_QUANTILES
from sqlnb.analysis.metrics import LEAST_PROBABILITY
from sqlnb.engines import connect
from sqlnb.errors import OptionError
from sqlnb.kinds import KINDS_BY_RULE, Categorical, Gaussian, Kind, Multinomial
from sqlnb.parameters.schema import MODEL_TABLE_COLUMNS, MODEL_TABLE_FORMAT
from sqlnb.sources.checks import VIOLATION_MESSAGES
from sqlnb.spec.datatypes import TYPE_PATTERNS, Type
from sqlnb.spec.limits import MAX_CLASSES
from sqlnb.spec.model_spec import Column, ModelSpec, Term
from sqlnb.sql.dialects import DUCKDB, Dialect
from sqlnb.sql.fragments import Sql
from sqlnb.sql.transpiler import transpile

HEADER = """\
-- sqlnb: naive Bayes as DuckDB macros. See docs/sql.md.
--   CREATE TABLE churn AS FROM nb_fit('customers', 'churned', exclude := ['id'], tune := true);
--   FROM nb_predict('churn', 'leads');
--   FROM nb_evaluate('churn', 'holdout');
-- Generated from sql_templates/library. Do not edit.
"""
STEP_TEMPLATES = {
    "fit": ["choose_columns", "count_terms", "tune_terms"],
    "score": ["derive_parameters", "bind_columns", "score_rows", "explain_rows", "evaluate_rows"],
    "drift": ["measure_drift"],
    "models": ["inspect_terms", "merge_models"],
}
_TEXT_CATEGORY = "f.kind = 'categorical' AND f.type = 'text'"


class TermSet(Term):
    """Stands for all the terms of one kind. Its `id` is a SELECT of their ids, which the templates put after IN."""

    def __post_init__(self) -> None:
        pass


def select_terms(
    table: str, condition: str, kind: Kind | None = None, column_type: Type = "text", *, is_exact: bool = True
) -> Term:
    ids: Any = Sql(f"SELECT f.feature_id FROM {table} AS f WHERE {condition}")
    return TermSet(ids, Column("", column_type, "exact" if is_exact else "normalized"), kind or Categorical())


class GenericSpec(ModelSpec):
    """Makes the templates read the terms and their settings from the CTE `nb_terms`."""

    table_format, table_columns = MODEL_TABLE_FORMAT, MODEL_TABLE_COLUMNS
    type_patterns, number_message = TYPE_PATTERNS, VIOLATION_MESSAGES["number"].split("{}")
    max_classes, least_probability, quantiles = MAX_CLASSES, LEAST_PROBABILITY, NORMAL_QUANTILES
    drift_columns = DRIFT_COLUMNS
    select_terms = staticmethod(select_terms)
    normalized_term = select_terms("nb_terms", _TEXT_CATEGORY, is_exact=False)
    exact_term = select_terms("nb_terms", f"f.kind <> 'binned' AND NOT ({_TEXT_CATEGORY})")

    @property
    def table_names(self) -> dict[str, Sql]:
        return {role: Sql(f"nb_{role}") for role in self.tables}

    @property
    def token_terms(self) -> dict[tuple[str, Type], Term]:
        pairs: list[tuple[str, Type]] = [("multinomial", "text"), ("characters", "text"), ("multinomial", "list")]
        return {(kind, type_): Term(1, Column("", type_), KINDS_BY_RULE[kind]) for kind, type_ in pairs}

    @property
    def target_variants(self) -> list[ModelSpec]:
        return [ModelSpec(replace(self.target, type=type_), ()) for type_ in ("text", "number")]

    def has_variants(self, features: Iterable[Term]) -> bool:
        return True

    def get_count_settings(self, features: Iterable[Term]) -> Any:
        return Sql(
            "SELECT f.feature_id, f.feature, 'categorical' AS method, f.feature_id AS pool, "
            "CAST(NULL AS TEXT) AS token, f.alpha, COALESCE(f.importance, 1) AS importance "
            "FROM nb_terms AS f WHERE f.kind NOT IN ('target', 'gaussian')"
        )

    def get_gaussian_settings(self) -> Any:
        return Sql(
            "SELECT f.feature_id, f.feature, 1e0 AS importance, 0e0 AS smoothing, "
            "CAST(NULL AS DOUBLE) AS max_deviations FROM nb_terms AS f WHERE f.kind = 'gaussian'"
        )


@cache
def create_generic_spec() -> GenericSpec:
    values = "f.kind IN ('categorical', 'binned')"
    terms = (
        select_terms("nb_terms", values),
        select_terms("nb_terms", "f.kind IN ('multinomial', 'characters')", Multinomial()),
        select_terms("nb_terms", "f.kind = 'gaussian'", Gaussian(), "number"),
    )
    spec = GenericSpec(Column("<target>", "text"), terms)
    vars(spec).update(  # These are validated as integers on construction.
        variant_feature_ids=(spec.normalized_term.id,),
        prior_smoothed_term_ids=(select_terms("nb_terms", f"{values} AND f.importance IS NOT NULL").id,),
    )
    return spec


def format_steps(dialect: Dialect, templates: Sequence[str] = tuple(STEP_TEMPLATES)) -> dict[str, Sql]:
    """Each list of CTEs in `dialect`, laid out to be read, by the name of its macro."""
    steps = {}
    for template in templates:
        for name in STEP_TEMPLATES[template]:
            ctes = getattr(dialect.macros(f"library/{template}"), name)(create_generic_spec())
            text = transpile(f"WITH\n{ctes}\nSELECT 1", dialect, pretty=True)
            steps[name] = Sql(re.sub(r"^WITH |\s+SELECT 1$", "", text))
    return steps


def install_library(db: Any) -> None:
    """Creates or replaces the macros in a DuckDB database."""
    with closing(connect(db, create=True)) as engine:
        if not engine.stores_macros:
            raise OptionError(f"The macro library needs a DuckDB file, not {engine.label}. For PostgreSQL, use dbt.")
        with engine.acquire_connection("write"), engine.use_user_catalog(), engine.transaction():
            engine.run(format_library())


def format_library() -> str:
    """The text of sqlnb.sql."""
    macros = DUCKDB.render("library/duckdb", spec=create_generic_spec(), steps=format_steps(DUCKDB))
    return f"{HEADER}\n{macros}\n"
