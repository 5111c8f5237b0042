"""The commands for a stored model's rules and versions."""

import json

import pytest

from tests.integration.cli.test_cli import MODEL_OPTIONS, parse_csv, run_command, working_directory  # noqa: F401


def test_rules_are_set_shown_and_cleared(path):
    run_command(f"rules {MODEL_OPTIONS} --threshold Yes=0.01")
    assert run_command(f"rules {MODEL_OPTIONS}").stdout == "threshold yes=0.01\n"
    assert parse_csv(run_command(f"predict new.csv {MODEL_OPTIONS}"))[0]["prediction"] == "yes"
    assert run_command(f"rules {MODEL_OPTIONS} --clear").stdout == ""


def test_versions_are_listed_compared_and_restored(path):
    run_command(f"fit weather.csv --target Play {MODEL_OPTIONS} --replace --keep-versions 2 --features Outlook")
    comparison = json.loads(run_command("compare play@1 play weather.csv --db shop.duckdb --format json").stdout)
    assert (comparison["baseline"], comparison["candidate"]) == ("play@1", "play@2")
    accuracy = comparison["metrics"]["accuracy"]
    assert (accuracy["baseline"], accuracy["candidate"]) == pytest.approx((13 / 14, 10 / 14))
    assert "as version 3" in run_command(f"rollback 1 {MODEL_OPTIONS}").stderr
    rows = parse_csv(run_command(f"versions {MODEL_OPTIONS} --format csv"))
    assert [row["operation"] for row in rows] == ["fit", "fit", "rollback"]
    assert parse_csv(run_command(f"predict new.csv {MODEL_OPTIONS} --version 2 --version-column v"))[0]["v"] == "2"
