"""The command line. It runs in this process, except where the subject is a stream, a locale or the exit status."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys

import click
import duckdb
import pandas as pd
import pytest
from click.testing import CliRunner

import sqlnb
from sqlnb.cli import sqlnb as cli
from tests.support.examples import P_NO, SUNNY, WEATHER

COMMAND = [sys.executable, "-m", "sqlnb"]
MODEL_OPTIONS = "--db shop.duckdb --name play"  # the `path` fixture


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SQLNB_DB", raising=False)
    pd.DataFrame(WEATHER).to_csv("weather.csv", index=False)
    pd.DataFrame(SUNNY).to_csv("new.csv", index=False)
    return tmp_path


def run_command(line, **environment):
    result = CliRunner().invoke(cli, shlex.split(line), env=environment, catch_exceptions=False, standalone_mode=False)
    assert result.exit_code == 0, result.stderr
    return result


def run_process(line, *, exit_code=0, stdin="", **environment):
    process = subprocess.run(
        [*COMMAND, *shlex.split(line)], input=stdin, capture_output=True, encoding="utf-8", env=os.environ | environment
    )
    assert (process.returncode, "Traceback" in process.stderr) == (exit_code, False), process.stderr
    return process


def parse_csv(process):
    return list(csv.DictReader(io.StringIO(process.stdout)))


def test_fit_uses_the_database_in_the_environment_and_prints_a_summary():
    result = run_command("fit weather.csv --target Play --name play", SQLNB_DB="other.duckdb")
    assert result.stdout == ""
    assert ["Outlook", "categorical"] in [line.split()[:2] for line in result.stderr.splitlines()]
    assert sqlnb.list_models("other.duckdb") == ["play"]


@pytest.mark.slow
def test_predict_reads_standard_input(path, working_directory):
    line = f"predict - {MODEL_OPTIONS} --keep Outlook,Windy --probabilities --reasons 1"
    [row] = parse_csv(run_process(line, stdin=(working_directory / "new.csv").read_text()))
    assert [*row.values()][:3] == ["sunny", "true", "no"] and row["reason_1"] == "Outlook = sunny"
    assert float(row["p_no"]) == pytest.approx(P_NO)


def test_predict_writes_a_table_and_reads_a_query(path):
    run_command(f"predict weather.csv {MODEL_OPTIONS} --into scored --prefix nb_")
    run_command(f"predict {MODEL_OPTIONS} --query 'from scored limit 3' --threshold no=0.99 -o out.parquet")
    assert duckdb.sql("SELECT prediction FROM 'out.parquet'").fetchall() == [("yes",)] * 3


def test_explain_prints_a_row_for_each_class_and_term(path):
    assert len(parse_csv(run_command(f"explain new.csv {MODEL_OPTIONS}"))) == 2 * (1 + 4)


@pytest.mark.slow
def test_evaluate_prints_the_confusion_matrix(path):
    report = json.loads(run_command(f"evaluate weather.csv {MODEL_OPTIONS} --format json").stdout)
    assert report["confusion"] == [[4, 1], [0, 9]]
    assert "Confusion matrix" in run_command(f"evaluate weather.csv {MODEL_OPTIONS} --folds 2 --exclude Windy").stdout


def test_inspect_prints_indicative_values(path):
    assert "overcast" in run_command(f"inspect {MODEL_OPTIONS}").stdout


@pytest.mark.slow
def test_update_counts_a_batch_once_and_forget_subtracts_it(path):
    assert "28 rows" in run_command(f"update weather {MODEL_OPTIONS} --batch one").stderr
    with pytest.raises(sqlnb.Error, match="already has the batch"):
        run_command(f"update weather {MODEL_OPTIONS} --batch one")
    assert "14 rows" in run_command(f"forget weather.csv {MODEL_OPTIONS}").stderr


@pytest.mark.slow
def test_merge_drop_and_list(path):
    run_command("fit weather.csv --target Play --db shop.duckdb --name twin --like play")
    assert "28 rows" in run_command(f"merge twin {MODEL_OPTIONS}").stderr
    run_command("drop twin --db shop.duckdb")
    lines = run_command("list --db shop.duckdb").stdout.splitlines()
    assert [line.split()[:6] for line in lines[2:]] == [["play", "Play", "2", "4", "28", "2"]]


@pytest.mark.slow
def test_save_copies_the_model_to_sqlite(path):
    run_command(f"save copy.sqlite {MODEL_OPTIONS}")
    [row] = json.loads(run_command("predict new.csv --db copy.sqlite --name play --format json").stdout)
    assert (row["prediction"], row["confidence"]) == ("no", pytest.approx(P_NO))


@pytest.mark.slow
def test_classify_fills_in_the_rows_with_no_label(working_directory):
    pd.DataFrame(WEATHER + SUNNY).to_csv("both.csv", index=False)
    for process in (
        run_process("classify - --target Play", stdin=(working_directory / "both.csv").read_text()),
        run_command("classify weather.csv new.csv --target play"),
    ):
        [row] = parse_csv(process)
        assert (row["Outlook"], row["prediction"], float(row["confidence"])) == ("sunny", "no", pytest.approx(P_NO))
    assert not list(working_directory.glob("*.duckdb"))


def test_options_of_kinds_and_decisions(working_directory):
    (working_directory / "mail.tsv").write_text(
        "spam\twin a prize, win now\nham\tsee you at lunch\nham\tlunch is a prize\n"
    )
    line = "classify mail.tsv mail.tsv --columns y,body --target y --priors ham=0.5,spam=0.5 --reasons 1"
    process = run_command(
        f"{line} --kind 'body=bernoulli:ngrams=2+2,stop_words=a+at,pattern=[a-z]{{1,9}}' "
        "--costs 'ham->spam=1e9' --top 2"
    )
    assert [(row["prediction"], row["prediction_2"]) for row in parse_csv(process)] == [("ham", "spam")] * 3
    assert "ngrams=(2, 2)" in process.stderr


@pytest.mark.slow
def test_sql_and_generate_print_executable_sql(db):
    run_command("fit weather.csv --target Play")
    db.from_df(pd.DataFrame(WEATHER)).create("weather")
    db.from_df(pd.DataFrame(SUNNY)).create("new")
    kinds = " ".join(f"--kind {name}=categorical" for name in SUNNY[0])
    db.execute(run_command(f"generate weather --target Play {kinds} --name made --part train").stdout)
    for line in (
        "sql new",
        "sql new --script",
        f"generate weather --target Play {kinds} --name made --score new --part score",
    ):
        assert db.execute(run_command(line).stdout).fetchall()[0][-2:] == ("no", pytest.approx(P_NO))


@pytest.mark.slow
def test_evaluate_suggests_tune_for_a_badly_calibrated_model():
    copies = [{**dict.fromkeys("abcdefgh", "pq"[n % 2]), "y": (n % 2) ^ (n % 10 < 3)} for n in range(400)]
    pd.DataFrame(copies).to_csv("copies.csv", index=False)
    assert (
        "badly calibrated" in (hint := run_command("evaluate copies.csv --target y --folds 2").stderr)
        and "--tune" in hint
    )
    assert "--tune" not in run_command("evaluate copies.csv --target y --folds 2 --tune").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit wether.csv --target Play", "Did you mean 'weather.csv'"),
        ("fit weather.csv --target Play --kind Windy", "COLUMN=KIND"),
        ("fit weather.csv --target Play --kind Windy=multinomial:ngram=2", "Did you mean 'ngrams'"),
        ("fit --target Play", "SOURCE"),
        ("predict new.csv", "no database file"),
        ("classify weather.csv --target Play", "none to classify"),
        ("classify weather.csv new.csv --target Play -o ./new.csv", "also an input"),
        ("classify - - --target Play", "only once"),
        ("generate t --target y --kind x=gaussian --dialect oracle", "no dialect 'oracle'"),
    ],
)
def test_invalid_arguments_exit_without_writing(working_directory, line, message):
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    with pytest.raises((sqlnb.Error, click.ClickException), match=message):
        run_command(line)
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


@pytest.mark.parametrize(
    ("line", "exit_code", "message"), [("predict new.csv", 1, "no database file"), ("fit --target Play", 2, "SOURCE")]
)
def test_error_sets_the_exit_code_and_prints_no_traceback(line, exit_code, message):
    last_line = run_process(line, exit_code=exit_code).stderr.splitlines()[-1]
    assert last_line.startswith("Error: ") and message in last_line


@pytest.mark.slow
def test_verbose_shows_the_statements():
    assert '"model_likelihoods" WITH' in run_process("fit weather.csv --target Play --verbose").stderr


@pytest.mark.slow
def test_output_and_warnings_in_an_ascii_locale(working_directory):
    (working_directory / "greek.csv").write_text("x,y\n" + "α,ναι\nβ,όχι\n" * 20, encoding="utf-8")
    process = run_process(
        "classify greek.csv greek.csv --target y",
        LC_ALL="C",
        PYTHONUTF8="0",
        PYTHONCOERCECLOCALE="0",
        PYTHONIOENCODING="ascii",
    )
    assert parse_csv(process)[0]["prediction"] == "ναι"
    assert process.stderr.startswith("Warning: Column 'x' determines the target")


@pytest.mark.slow
def test_closed_pipe_exits_without_a_message():
    run_command("fit weather.csv --target Play")
    pd.DataFrame(WEATHER * 4_000).to_csv("many.csv", index=False)
    with subprocess.Popen([*COMMAND, "predict", "many.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Outlook,")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.slow
def test_a_terminal_gets_a_table_and_a_progress_bar(working_directory):
    pty = pytest.importorskip("pty")
    (working_directory / "evil.csv").write_text("x,y\n\x1b[2Jp,a\nq,b\n")
    script = "import sqlnb.cli.terminal as t, sqlnb.cli as c; t.PROGRESS_DELAY_SECONDS = 0; c.main()"
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-c", script, "classify", "evil.csv", "evil.csv", "--target", "y"]
    subprocess.run(arguments, stdout=terminal, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    os.write(terminal, b"END")
    output = b""
    while not output.endswith(b"END"):
        output += os.read(screen, 1 << 16)
    assert b"Working" in output and b"prediction  confidence" in output
    assert b"\\x1b[2Jp" in output and b"\x1b[2Jp" not in output


@pytest.mark.parametrize("name", cli.commands)
def test_help_has_an_example(name):
    assert f"sqlnb {name} " in cli.commands[name].help.partition("Example")[2]
