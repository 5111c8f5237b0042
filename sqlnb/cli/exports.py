"""The commands that write SQL for another engine."""

from pathlib import Path
from typing import Any

import click

from sqlnb import api
from sqlnb.cli import options
from sqlnb.cli.options import create_flag, create_list_option, create_mapping_option, create_option, pop_values
from sqlnb.cli.terminal import command, print_message, write_text
from sqlnb.export import generation
from sqlnb.export import script as script_export
from sqlnb.export.dbt import DbtProject, generate_dbt
from sqlnb.export.library import install_library
from sqlnb.sql.dialects import get_dialect

TARGET_TABLE = [
    *options.TYPES,
    create_mapping_option("--columns --column columns", "A feature's exact column name in TABLE.", "FEATURE=NAME"),
    create_flag("--stored", "Read the model's tables, as made by --script, instead of inlining the parameters."),
]
DIRECTORY = click.Path(file_okay=False, path_type=Path)
DBT = [create_option("--dbt", "Write dbt models into this directory.", type=DIRECTORY, metavar="DIR")]
CLASSES = [create_list_option("--classes", "Add a column p_<class> for each of these.", "CLASSES")]
GENERATE = [*options.DIALECT, *options.SETTINGS, options.TUNE_SQL, *options.TYPES, *CLASSES, *options.COLUMNS]


@command(options.MODEL, options.VERSION, options.DIALECT, options.PREDICT, TARGET_TABLE, DBT, [options.OUTPUT])
@click.argument("table", required=False)
@click.option("--script", is_flag=True, help="Write the statements that build the model's tables.")
@click.option("--drift", is_flag=True, help="Write the SELECT that measures the drift of TABLE instead.")
def sql(
    table: str | None,
    script: bool,
    drift: bool,
    dbt: Path | None,
    output: Path | None,
    db: str,
    name: str,
    version: int | None,
    **arguments: Any,
) -> None:
    """Write one SELECT that scores TABLE, with a stored model inside it.

    \b
    Examples:
      sqlnb sql analytics.leads --db shop.duckdb --name churn --dialect snowflake --keep id
      sqlnb sql "ref('leads')" --db shop.duckdb --name churn --dialect bigquery --dbt models/
      sqlnb sql analytics.leads --drift --db shop.duckdb --name churn --dialect snowflake
      sqlnb sql --script --db shop.duckdb --name churn --dialect athena -o model.sql
    """
    dialect, keywords = pop_values(arguments, options.DIALECT), pop_values(arguments, options.PREDICT, TARGET_TABLE)
    if not script and table is None:
        raise click.UsageError("Name the TABLE to score, or ask for --script.")
    if drift and (script or keywords.keys() - {"types", "columns"}):
        raise click.UsageError("--drift takes a TABLE, and none of --script, --stored and the options of predict.")
    with api.load(db, name, version=version) as model:
        if drift and table:
            if dbt:
                project = DbtProject(dbt, get_dialect(dialect.get("dialect", "duckdb")), name)
                project.add_model("drift", model.drift_sql(project.add_reference(table), **dialect, **keywords))
                print_message(f"Wrote {project.write()[0]}.")
            else:
                write_text(model.drift_sql(table, **dialect, **keywords), output, model._find_input_files())
            return
        if dbt and table:
            print_message(f"Wrote {model.dbt(dbt, table, **dialect, **keywords)}.")
            return
        statements = model.script(**dialect) if script else []
        if table:
            keywords["stored"] = script or keywords.get("stored", False)
            statements.append(model.sql(table, **dialect, **keywords))
        text = script_export.format_script(statements) if script else statements[0]
        write_text(text, output, model._find_input_files())


@command([options.NAME], GENERATE, DBT, [options.OUTPUT])
@click.argument("table")
@click.option("--target", required=True, help="The column to predict.")
@click.option("--score", metavar="TABLE", help="The table to classify. [default: TABLE]")
@click.option("--part", type=click.Choice(["train", "score", "evaluate"]), help="Write only this part.")
def generate(
    table: str,
    target: str,
    score: str | None,
    part: str | None,
    dbt: Path | None,
    output: Path | None,
    name: str,
    **arguments: Any,
) -> None:
    """Write SQL that trains on TABLE, scores and evaluates, with no connection.

    Give a --kind for every feature.

    \b
    Examples:
      sqlnb generate customers --target churned --kind plan=categorical --kind age=gaussian \\
        --score leads --dialect postgres
      sqlnb generate "ref('customers')" --target churned --kind plan=categorical \\
        --score "source('crm', 'leads')" --dialect snowflake --dbt models/churn
    """
    keywords: dict[str, Any] = {"kinds": {}, "score": score, "name": name} | pop_values(arguments, GENERATE)
    if dbt:
        print_message("\n".join(f"Wrote {path}." for path in generate_dbt(dbt, table, target, **keywords)))
        return
    generated = generation.generate(table, target, **keywords)
    parts = {"train": generated.train, "score": [generated.score], "evaluate": [generated.evaluate]}
    write_text(script_export.format_script(parts[part]) if part else str(generated), output)


@command([options.DB])
def install(db: str) -> None:
    """Store the macros nb_fit, nb_predict and the others in a DuckDB file.

    \b
    Example:
      sqlnb install --db shop.duckdb
    """
    install_library(db)
    print_message(f"Installed the macros in {db}. Try FROM nb_fit('TABLE', 'TARGET').")


COMMANDS = [sql, generate, install]
