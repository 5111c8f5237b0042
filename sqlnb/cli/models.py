"""The commands that make, change, show and remove stored models."""

from typing import Any

import click

from sqlnb import api
from sqlnb.cli import options, versions
from sqlnb.cli.options import SourceParser, create_option, pop_values
from sqlnb.cli.terminal import command, print_message, print_summary, print_tables
from sqlnb.formatting import Table, escape_controls
from sqlnb.model import Model
from sqlnb.storage.listing import ModelListing

BATCH = [create_option("--batch", "A name for these rows. A repeated name is an error, so a job is safe to retry.")]
KEEP_VERSIONS = [
    create_option(
        "--keep-versions", "From now on, retain this many earlier versions. [default: as before, or 0]", type=int
    )
]


@command(options.MODEL, options.FIT, options.REPLACE, KEEP_VERSIONS, options.QUERY, options.READER)
@click.argument("source", required=False)
@click.option("--target", required=True, help="The column to predict.")
@click.option(
    "--like", metavar="NAME", help="Use the kinds and settings of this stored model, so the two can be merged."
)
def fit(source: str | None, target: str, like: str | None, db: str, name: str, **arguments: Any) -> None:
    """Train a model on SOURCE, a table, a file or -, and store it.

    \b
    Examples:
      sqlnb fit customers --target churned --db shop.duckdb --name churn --kind zip=categorical
      sqlnb fit mail.csv --target spam --kind body=multinomial:ngrams=2,min_count=3 --replace
    """
    rows = SourceParser(arguments).parse_main(source)
    settings = pop_values(arguments, options.FIT, options.REPLACE, KEEP_VERSIONS)
    if like:
        settings["tune"] = api.load(db, like)
    with api.fit(rows, target, db=db, name=name, **settings) as model:
        print_tables(model.tables(), to_stderr=True)
        print_message(f"\nStored as {name!r} in {model.location}{f', version {model.version}' * (model.version > 1)}.")


@command(options.MODEL, BATCH, options.QUERY, options.READER)
@click.argument("source", required=False)
@click.option("--forget", metavar="SOURCE", help="Rows to subtract in the same write.")
def update(source: str | None, forget: str | None, db: str, name: str, batch: str | None, **arguments: Any) -> None:
    """Add the rows of SOURCE to a stored model, without reading the old ones.

    \b
    Example:
      sqlnb update corrected.csv --forget mislabelled.csv --batch 2027-01-02 --name churn
    """
    sources = SourceParser(arguments)
    new, old = sources.parse_main(source), sources.parse(forget)
    with api.load(db, name) as model:
        _print_model_size(model.update(new, forget=old, batch=batch))


@command(options.MODEL, BATCH, options.QUERY, options.READER)
@click.argument("source", required=False)
def forget(source: str | None, db: str, name: str, batch: str | None, **arguments: Any) -> None:
    """Subtract the rows of SOURCE from a stored model.

    \b
    Example:
      sqlnb forget --query "select * from customers where id = 7" --db shop.duckdb --name churn
    """
    rows = SourceParser(arguments).parse_main(source)
    with api.load(db, name) as model:
        _print_model_size(model.forget(rows, batch=batch))


@command(options.MODEL)
@click.argument("other")
@click.option("--other-db", metavar="DB", help="Where OTHER is stored. [default: --db]")
def merge(other: str, other_db: str | None, db: str, name: str) -> None:
    """Add the statistics of the model OTHER to a stored model.

    \b
    Example:
      sqlnb merge churn_west --other-db west.duckdb --db shop.duckdb --name churn
    """
    with api.load(other_db or db, other) as other_model, api.load(db, name) as model:
        _print_model_size(model.merge(other_model))


@command(options.MODEL, options.RULES)
@click.option("--clear", is_flag=True, help="Remove the stored rules.")
def rules(db: str, name: str, clear: bool, **arguments: Any) -> None:
    """Show a stored model's decision rules, or replace them with those given.

    \b
    Example:
      sqlnb rules --threshold yes=0.3 --db shop.duckdb --name churn
    """
    decision = pop_values(arguments, options.RULES)
    if clear and decision:
        raise click.UsageError("Give either --clear or the new rules.")
    with api.load(db, name) as model:
        if clear or decision:
            model.set_rules(**decision)
        if not (descriptions := model.spec.rules.describe()):
            print_message(f"The model {name!r} has no decision rules: it predicts the most probable class.")
        for description in descriptions:
            click.echo(escape_controls(description))


@command(options.MODEL, options.VERSION, options.REPLACE)
@click.argument("destination")
@click.option("--as", "new_name", metavar="NAME", help="The copy's name. [default: the same]")
def save(destination: str, new_name: str | None, db: str, name: str, version: int | None, replace: bool | None) -> None:
    """Copy a stored model into the database DESTINATION, of any engine.

    \b
    Example:
      sqlnb save postgresql://localhost/shop --db shop.duckdb --name churn
    """
    with api.load(db, name, version=version) as model, model.save(destination, new_name, replace=bool(replace)) as copy:
        print_message(f"Stored as {copy.name!r} in {copy.location}.")


@command(options.MODEL, options.VERSION, [options.SUMMARY_FORMAT])
@click.option("--top", type=int, default=5, show_default=True, help="Indicative values to list per class.")
def inspect(db: str | None, name: str, version: int | None, top: int, format: str | None) -> None:
    """Show a stored model's classes, feature ranking and indicative values.

    \b
    Example:
      sqlnb inspect --db shop.duckdb --name churn --top 10
    """
    with api.load(db, name, version=version) as model:
        inspection = model.inspect(top)
    print_summary(inspection, format)


@command([options.DB], name="list")
def list_models(db: str | None) -> None:
    """List the stored models.

    \b
    Example:
      sqlnb list --db shop.duckdb
    """
    print_tables([Table(ModelListing._fields, api.list_model_details(db))])


@command([options.DB])
@click.argument("model", required=False)
@click.option("--name", help="The model's name, if not given as MODEL. [default: model]")
def drop(model: str | None, name: str | None, db: str) -> None:
    """Remove a stored model with its versions, and nothing else.

    \b
    Example:
      sqlnb drop churn --db shop.duckdb
    """
    api.drop(db, model_name := model or name or "model")
    print_message(f"Dropped {model_name!r}.")


def _print_model_size(model: Model) -> None:
    print_message(f"The model {model.name!r} now holds {model.rows:,} rows in {len(model.classes):,} classes.")


COMMANDS = [fit, update, forget, merge, save, inspect, list_models, drop]
COMMANDS += [rules, *versions.COMMANDS]
