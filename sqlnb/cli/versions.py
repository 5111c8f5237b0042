"""The commands that list, compare and restore a model's versions."""

import re
from typing import Any

import click

from sqlnb import api
from sqlnb.cli import options
from sqlnb.cli.options import SourceParser, pop_values
from sqlnb.cli.terminal import command, print_message, print_summary, write_rows
from sqlnb.model import Model

DECISION = [option for option in options.RULES if option.name != "min_confidence"]


@command(options.MODEL, options.WRITER)
def versions(db: str, name: str, **arguments: Any) -> None:
    """List every write of a stored model, and which versions it retains.

    \b
    Example:
      sqlnb versions --db shop.duckdb --name churn
    """
    output_options = pop_values(arguments, options.WRITER) or {"format": "table"}
    with api.load(db, name) as model:
        write_rows(model.list_versions(), model._find_input_files(), **output_options)


@command(options.MODEL)
@click.argument("version", type=int)
def rollback(version: int, db: str, name: str) -> None:
    """Publish a retained VERSION of a stored model again, as a new version.

    \b
    Example:
      sqlnb rollback 3 --db shop.duckdb --name churn
    """
    with api.load(db, name) as model:
        model.rollback(version)
        print_message(f"Restored version {version} of {name!r} as version {model.version}, with {model.rows:,} rows.")


@command([options.DB], DECISION, [options.SUMMARY_FORMAT], options.QUERY, options.READER)
@click.argument("baseline")
@click.argument("candidate")
@click.argument("source", required=False)
@click.option("--candidate-db", metavar="DB", help="Where CANDIDATE is stored. [default: --db]")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of the intervals.")
def compare(
    baseline: str,
    candidate: str,
    source: str | None,
    candidate_db: str | None,
    confidence: float,
    format: str | None,
    db: str,
    **arguments: Any,
) -> None:
    """Measure two stored models on the labelled rows of SOURCE, with an interval for each difference.

    BASELINE and CANDIDATE are each NAME, or NAME@VERSION.

    \b
    Examples:
      sqlnb compare churn@3 churn holdout --db shop.duckdb
      sqlnb compare churn churn_tuned test.csv --db shop.duckdb --format json
    """
    rows, decision = SourceParser(arguments).parse_main(source), pop_values(arguments, DECISION)
    with _load_model(db, baseline) as first, _load_model(candidate_db or db, candidate) as second:
        comparison = api.compare(first, second, rows, confidence=confidence, **decision)
    print_summary(comparison, format)


def _load_model(db: str, reference: str) -> Model:
    match = re.fullmatch(r"(.+)@([0-9]+)", reference)
    return api.load(db, match[1], version=int(match[2])) if match else api.load(db, reference)


COMMANDS = [versions, rollback, compare]
