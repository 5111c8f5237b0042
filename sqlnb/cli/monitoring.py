"""The commands that choose a model's threshold and watch it in use."""

import sys
from pathlib import Path
from typing import Any

import click

from sqlnb import api
from sqlnb.analysis.drift_query import COLUMNS
from sqlnb.analysis.metrics import Evaluation
from sqlnb.cli import options
from sqlnb.cli.options import SourceParser, create_option, pop_values
from sqlnb.cli.terminal import command, print_message, write_rows, write_text
from sqlnb.engines import DuckDBEngine
from sqlnb.errors import DataError, format_values, require_number
from sqlnb.model import Model
from sqlnb.result import Result, Select
from sqlnb.sql.dialects import DUCKDB
from sqlnb.workflows.cross_validate import cross_validate

POSITIVE = [create_option("--positive", "The class to select.", required=True, metavar="CLASS")]
FOLDS = [
    create_option("--folds", "Cross-validate the model's settings on SOURCE, with N folds.", type=int, metavar="N"),
    create_option("--time", "Cross-validate by the periods of this column.", metavar="COLUMN"),
    create_option("--groups", "Cross-validate with one value of this column in one fold.", metavar="COLUMN"),
]
GOALS = [
    create_option("--precision", "The most recall at this precision.", type=float),
    create_option("--recall", "The most precision at this recall.", type=float),
    create_option("--budget", "The most rows, up to this many.", type=float, metavar="ROWS"),
    *(option for option in options.RULES if option.name == "costs"),
]
DRIFT_EXIT_CODE = 3  # An error gives 1, and a mistake in the arguments 2.


@command(options.MODEL, options.VERSION, POSITIVE, FOLDS, options.WRITER, options.QUERY, options.READER)
@click.argument("source", required=False)
def thresholds(source: str | None, positive: str, db: str, name: str, version: int | None, **arguments: Any) -> None:
    """List the thresholds for a class, with their precision, recall and lift on the labelled rows of SOURCE.

    \b
    Example:
      sqlnb thresholds test.csv --db shop.duckdb --name churn --positive yes -o thresholds.csv
    """
    sources = SourceParser(arguments)
    rows = sources.parse_main(source)
    with api.load(db, name, version=version) as model:
        evaluation = _evaluate_model(model, rows, sources.get_database(db), pop_values(arguments, FOLDS))
        table = evaluation.get_thresholds(positive)
        write_rows(table, model._find_input_files(rows), **pop_values(arguments, options.WRITER))


@command(options.MODEL, options.VERSION, POSITIVE, GOALS, FOLDS, options.QUERY, options.READER, name="choose-threshold")
@click.argument("source", required=False)
def choose_threshold(
    source: str | None, positive: str, db: str, name: str, version: int | None, **arguments: Any
) -> None:
    """Print the threshold for a class that is best for one goal on the labelled rows of SOURCE.

    \b
    Examples:
      sqlnb choose-threshold test.csv --db shop.duckdb --name churn --positive yes --precision 0.8
      sqlnb choose-threshold customers --db shop.duckdb --name churn --positive yes --costs yes=5 --folds 5
    """
    if len(goal := pop_values(arguments, GOALS)) != 1:
        raise click.UsageError("Give one of --precision, --recall, --budget and --costs.")
    sources = SourceParser(arguments)
    rows = sources.parse_main(source)
    with api.load(db, name, version=version) as model:
        evaluation = _evaluate_model(model, rows, sources.get_database(db), pop_values(arguments, FOLDS))
    threshold = evaluation.choose_threshold(positive, **goal)
    write_text(repr(threshold), None)
    chosen = next((row for row in evaluation.get_thresholds(positive) if row[0] == threshold), None)
    summary = "It selects {1:,.10g} rows, with precision {2:.3f}, recall {3:.3f} and lift {4:.2f}."
    print_message(summary.format(*chosen) if chosen else "It selects no row.")


def _evaluate_model(model: Model, rows: Any, db: str | None, folds: dict[str, Any]) -> Evaluation:
    return cross_validate(rows, db=db, **model.settings, **folds) if folds else model.evaluate(rows)


@command(options.MODEL, options.VERSION, options.WRITER, options.QUERY, options.READER)
@click.argument("source", required=False)
@click.option("--fail-above", type=float, metavar="PSI", help=f"Exit with {DRIFT_EXIT_CODE} if a psi is above this.")
def drift(
    source: str | None, fail_above: float | None, db: str, name: str, version: int | None, **arguments: Any
) -> None:
    """Compare each feature in SOURCE with a stored model's training rows. It needs no labels.

    \b
    Example:
      sqlnb drift leads --db shop.duckdb --name churn --fail-above 0.25
    """
    limit = None if fail_above is None else require_number("--fail-above", fail_above)
    rows = SourceParser(arguments).parse_main(source)
    with api.load(db, name, version=version) as model:
        results = model.measure_drift(rows).fetchall()  # The source is read once, for the output and the test.
        table = Result(DuckDBEngine(), lambda: Select(DUCKDB.select_constant_rows(COLUMNS, results), list(COLUMNS)))
        write_rows(table, model._find_input_files(rows), **pop_values(arguments, options.WRITER))
    if limit is not None and any(psi is None for _, psi, *_ in results):
        raise DataError("The source has no rows, so its drift cannot be measured.")
    if limit is not None and (names := [feature for feature, psi, *_ in results if psi > limit]):
        print_message(f"The psi of {format_values(names)} is above {limit:g}.")
        sys.exit(DRIFT_EXIT_CODE)


@command(options.MODEL, options.VERSION, options.DECISION, options.QUERY, options.READER)
@click.argument("source", required=False)
@click.option("--drift", "drift_source", metavar="SOURCE", help="Compare these rows with the training rows.")
@click.option(
    "--output", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The page to write."
)
def report(
    source: str | None,
    drift_source: str | None,
    output: Path,
    db: str,
    name: str,
    version: int | None,
    **arguments: Any,
) -> None:
    """Write an HTML page about a stored model and, given labelled rows, its evaluation.

    \b
    Examples:
      sqlnb report test.csv --db shop.duckdb --name churn -o churn.html
      sqlnb report test.csv --drift leads --threshold yes=0.3 --db shop.duckdb --name churn -o churn.html
    """
    sources = SourceParser(arguments)
    rows, new_rows = sources.parse_main(source, required=False), sources.parse(drift_source)
    with api.load(db, name, version=version) as model:
        model.report(output, rows, drift=new_rows, **pop_values(arguments, options.DECISION))
    print_message(f"Wrote {output}.")


COMMANDS = [thresholds, choose_threshold, drift, report]
