"""The commands that score rows."""

from itertools import chain
from typing import Any, cast

import click

from sqlnb import api
from sqlnb.analysis.metrics import Evaluation
from sqlnb.cli import options
from sqlnb.cli.options import SourceParser, create_list_option, create_option, pop_values
from sqlnb.cli.terminal import command, print_message, print_summary, print_tables, write_rows
from sqlnb.engines import parse_database_path
from sqlnb.sources.dependencies import add_log_files
from sqlnb.sources.files import get_name_key
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.options import FitOptions
from sqlnb.storage.output_table import IF_EXISTS
from sqlnb.workflows.cross_validate import DEFAULT_FOLD_COUNT, cross_validate

INTO = [
    create_option("--into", "Write a table in the database.", metavar="TABLE"),
    create_option("--if-exists", "What to do if that table exists. [default: error]", type=click.Choice(IF_EXISTS)),
    create_list_option("--key", "With --if-exists merge, the columns that identify a row.", "COLUMNS"),
]
STAMP = [create_option("--version-column", "Add a column with the model's version.", metavar="NAME")]
MAX_CALIBRATION_ERROR = 0.05


@command(options.FIT, options.PREDICT, options.WRITER, [options.DB], options.READER)
@click.argument("train")
@click.argument("new", required=False)
@click.option("--target", required=True, help="The column to predict.")
def classify(train: str, new: str | None, target: str, db: str, **arguments: Any) -> None:
    """Train on TRAIN and classify NEW, storing nothing.

    Without NEW, it classifies the rows of TRAIN that have no label.

    \b
    Examples:
      sqlnb classify customers.csv leads.csv --target churned --keep id
      sqlnb classify expenses.xlsx --target category -o filled.csv
    """
    sources = SourceParser(arguments)
    rows = sources.parse(train), sources.parse(new)
    fit_options = FitOptions(target, **pop_values(arguments, options.FIT))
    predict_options, output_options = pop_values(arguments, options.PREDICT), pop_values(arguments, options.WRITER)
    with api.fit_and_predict(*rows, fit_options, sources.get_database(db), **predict_options) as (model, result):
        print_tables(model.tables(), to_stderr=True)
        print_message("")
        database_files = add_log_files(parse_database_path(db))  # protected even if no table is read from it
        write_rows(result, chain(database_files, model._find_input_files(*rows)), **output_options)


@command(options.MODEL, options.VERSION, options.PREDICT, STAMP, INTO, options.WRITER, options.QUERY, options.READER)
@click.argument("source", required=False)
def predict(source: str | None, db: str, name: str, version: int | None, **arguments: Any) -> None:
    """Classify the rows of SOURCE with a stored model.

    \b
    Examples:
      sqlnb predict new.csv --db shop.duckdb --name churn --keep id --probabilities -o scored.parquet
      sqlnb predict leads --db shop.duckdb --name churn --into scored --if-exists replace
    """
    into, output_options = pop_values(arguments, INTO), pop_values(arguments, options.WRITER)
    rows = SourceParser(arguments).parse_main(source)
    with api.load(db, name, version=version) as model:
        result = model.predict(rows, **pop_values(arguments, options.PREDICT, STAMP), **into)
        if "into" in into:
            print_message(f"Wrote the table {into['into']!r}.")
        if output_options or "into" not in into:
            write_rows(result, model._find_input_files(rows), **output_options)


@command(options.MODEL, options.VERSION, [options.KEEP], options.WRITER, options.QUERY, options.READER)
@click.argument("source", required=False)
def explain(
    source: str | None, db: str, name: str, version: int | None, keep: list[str] | None, **arguments: Any
) -> None:
    """Show what each feature adds to each class's score, row by row.

    \b
    Example:
      sqlnb explain --query "select * from leads where id = 7" --db shop.duckdb --name churn
    """
    rows = SourceParser(arguments).parse_main(source)
    with api.load(db, name, version=version) as model:
        result = model.explain(rows, keep=keep or ())
        write_rows(result, model._find_input_files(rows), **pop_values(arguments, options.WRITER))


@command(
    options.MODEL,
    options.VERSION,
    options.FIT,
    options.DECISION,
    [options.SUMMARY_FORMAT],
    options.QUERY,
    options.READER,
)
@click.argument("source", required=False)
@click.option("--folds", metavar="N|COLUMN", help="Cross-validate, with N folds or those that a column gives.")
@click.option("--time", metavar="COLUMN", help="Cross-validate by training on the past and testing on the next period.")
@click.option("--target", help="With --folds, the column to predict. [default: as in the stored model]")
def evaluate(
    source: str | None,
    folds: str | None,
    time: str | None,
    target: str | None,
    format: str | None,
    db: str,
    name: str,
    version: int | None,
    **arguments: Any,
) -> None:
    """Measure a stored model on the labelled rows of SOURCE, or cross-validate.

    \b
    Examples:
      sqlnb evaluate test.csv --db shop.duckdb --name churn
      sqlnb evaluate customers.csv --target churned --folds 10 --tune
      sqlnb evaluate snapshots.csv --target churned --time snapshot_date
    """
    decision, settings = pop_values(arguments, options.DECISION), pop_values(arguments, options.FIT)
    sources = SourceParser(arguments)
    rows = sources.parse_main(source)
    if folds is None and (time or "groups" in settings):
        folds = str(DEFAULT_FOLD_COUNT)
    by, *other_names = (settings.pop("by", None) if folds is None else None) or [None]
    if other_names:
        raise click.UsageError("Without --folds, --by takes one column.")
    if folds is None and (target or settings):
        raise click.UsageError("--target and the options of fit apply only with --folds, --groups or --time.")
    if target is None:
        with api.load(db, name, version=version) as model:
            settings = _merge_settings(model.settings, settings, [folds, time, settings.get("groups")])
            decision = dict(model.spec.rules.merge(cast(DecisionOptions, decision)))
            evaluation = None if folds else model.evaluate(rows, by=by, **decision)
    if folds:
        settings |= {"target": target} if target else {}
        fold_spec = int(folds) if folds.isdecimal() else folds
        evaluation = cross_validate(
            rows, folds=fold_spec, time=time, db=sources.get_database(db), **settings, **decision
        )
    assert evaluation is not None
    print_summary(evaluation, format)
    if not settings.get("tune") and (weakness := _describe_weakness(evaluation, check_accuracy=not decision)):
        print_message(f"\n{weakness} Fitting with --tune usually fixes this.")


def _merge_settings(stored: dict[str, Any], overrides: dict[str, Any], split_names: list[str | None]) -> dict[str, Any]:
    """A stored model's settings, with the command's options applied over them."""
    dropped = set(
        map(get_name_key, [*overrides.get("exclude", ()), *overrides.get("by", ()), *filter(None, split_names)])
    )
    features = [name for name in overrides.get("features", stored["features"]) if get_name_key(name) not in dropped]
    kinds = {name: kind for name, kind in stored.get("kinds", {}).items() if name in features}
    return stored | overrides | {"features": features, "kinds": kinds | overrides.get("kinds", {})}


def _describe_weakness(evaluation: Evaluation, *, check_accuracy: bool) -> str | None:
    baseline, error = evaluation.majority_accuracy, evaluation.calibration_error
    if check_accuracy and evaluation.accuracy < baseline:
        return f"This model is less accurate than always guessing the majority class ({baseline:.1%})."
    if error > MAX_CALIBRATION_ERROR + 0.5 / evaluation.rows**0.5:  # The second term allows for sampling error.
        return f"This model is badly calibrated: its confidence is off by {error:.0%} on average."
    return None


COMMANDS = [classify, predict, explain, evaluate]
