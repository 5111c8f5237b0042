"""The commands for thresholds and drift."""

from pathlib import Path

import click
import duckdb
import pandas as pd
import pytest

from tests.integration.cli.test_cli import (  # noqa: F401
    MODEL_OPTIONS,
    parse_csv,
    run_command,
    run_process,
    working_directory,
)
from tests.support.examples import WEATHER


def test_a_chosen_threshold_selects_the_rows_of_its_table(path):
    chosen = run_command(f"choose-threshold weather {MODEL_OPTIONS} --positive no --budget 3")
    threshold = chosen.stdout.strip()
    assert chosen.stderr.startswith("It selects 3 rows")
    table = parse_csv(run_command(f"thresholds weather {MODEL_OPTIONS} --positive no"))
    assert [float(row["rows"]) for row in table if row["threshold"] == threshold] == [3]
    predictions = parse_csv(run_command(f"predict weather {MODEL_OPTIONS} --threshold no={threshold}"))
    assert [row["prediction"] for row in predictions].count("no") == 3
    with pytest.raises(click.UsageError, match="Give one of"):
        run_command(f"choose-threshold weather {MODEL_OPTIONS} --positive no")


@pytest.mark.slow
def test_thresholds_by_cross_validation_count_every_row(path):
    table = parse_csv(run_command(f"thresholds weather {MODEL_OPTIONS} --positive no --folds 2"))
    assert (float(table[-1]["rows"]), float(table[-1]["precision"])) == pytest.approx((14, 5 / 14))


@pytest.mark.slow
def test_drift_fails_above_the_limit(path):
    assert len(parse_csv(run_command(f"drift weather.csv {MODEL_OPTIONS} --fail-above 0.25"))) == 4
    pd.DataFrame(WEATHER).assign(Outlook="foggy").to_csv("foggy.csv", index=False)
    process = run_process(f"drift foggy.csv {MODEL_OPTIONS} --fail-above 0.25", exit_code=3)
    assert parse_csv(process)[0]["largest_shift"] == "unseen values rose from 0% to 100%"
    assert process.stderr == "The psi of 'Outlook' is above 0.25.\n"


@pytest.mark.slow
def test_the_drift_query_is_exported(path):
    select = run_command(f"sql weather --drift {MODEL_OPTIONS}").stdout
    with duckdb.connect() as db:
        db.from_df(pd.DataFrame(WEATHER).assign(Outlook=None)).create("weather")
        assert db.execute(select).fetchone()[-1] == "NULL rate rose from 0% to 100%"
    run_command(f"""sql "ref('leads')" --drift --dbt models {MODEL_OPTIONS}""")
    assert "ref('leads')" in Path("models/play_drift.sql").read_text()
    with pytest.raises(click.UsageError, match="--drift takes"):
        run_command(f"sql weather --drift --reasons 2 {MODEL_OPTIONS}")
