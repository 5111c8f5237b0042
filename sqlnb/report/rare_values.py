"""Which values the report hides: a rare value of a feature with many values may identify a person."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import TermSummary
from sqlnb.sql.fragments import Sql

MAX_UNMASKED_VOCABULARY = 20  # A feature with more distinct values has its rare ones hidden.
MIN_VALUE_COUNT = 5


@dataclass(frozen=True)
class RareValues:
    counts: Mapping[int, int]  # by feature id, for the features that have hidden values
    tables: Mapping[str, Sql]  # the model's, with NULL for a rare value in the likelihoods and the effects


def find_rare_values(snapshot: ModelSnapshot) -> RareValues:
    engine, tables = snapshot.engine, snapshot.get_all_tables()
    macros = engine.dialect.macros("report/rare_values")
    term_ids = [
        term.id
        for term in snapshot.spec.lookup_terms
        if term.kind != "binned" and snapshot.summaries.get(term.id, TermSummary()).vocabulary > MAX_UNMASKED_VOCABULARY
    ]
    rows = engine.fetch(macros.count_rare_values(tables["statistics"], term_ids, MIN_VALUE_COUNT)) if term_ids else []
    counts = {int(term_id): int(count) for term_id, count in sorted(rows)}
    if counts:
        roles = tables.keys() & {"likelihoods", "effects"}
        tables = {
            **tables,
            **{role: macros.pool_rare_values(tables, role, list(counts), MIN_VALUE_COUNT) for role in roles},
        }
    return RareValues(counts, tables)
