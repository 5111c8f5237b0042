"""The command line. Its verbs and options have the names of the Python API."""

import gc
import io
import os
import signal
import sys

import click

from sqlnb.cli import exports, models, monitoring, scores
from sqlnb.errors import Error
from sqlnb.formatting import escape_controls


@click.group(
    commands=[*scores.COMMANDS, *models.COMMANDS, *monitoring.COMMANDS, *exports.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="sqlnb")
def sqlnb() -> None:
    """Naive Bayes inside your database.

    \b
    Examples:
      sqlnb classify train.csv new.csv --target churned
      sqlnb fit customers --target churned --db shop.duckdb --name churn
      sqlnb predict new.csv --db shop.duckdb --name churn -o scored.parquet
    """


def main() -> None:
    gc.freeze()  # What was imported lasts until the end, so no collection need look at it.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for a locale that lacks a character
    try:
        sqlnb.main(prog_name="sqlnb", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as usage_error:
        usage_error.show()
        sys.exit(usage_error.exit_code)
    except click.Abort, KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        sys.exit(141)
    except (Error, OSError) as error:
        sys.exit("Error: " + "\n".join(map(escape_controls, str(error).splitlines())))
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Nothing is left to undo, so Ctrl-C need not raise.
