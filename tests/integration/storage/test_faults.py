"""Processes are killed, interrupted, run out of disk space and race. The old or the new model must be intact."""

import re
import shutil
import signal
import subprocess
import sys
import time
from itertools import product

import duckdb
import pytest

import sqlnb
from tests.support.examples import query_file
from tests.support.marks import (
    mark_slow_except,
)

resource = pytest.importorskip("resource")
COMMAND = [sys.executable, "-m", "sqlnb"]
ROWS = 20_000
MODEL_TABLES = {f"model_{role}" for role in ("model", "statistics", "priors", "likelihoods", "gaussians")}
WRITES = {
    "fit": "fit t --target y --name other",
    "replace": "fit t --target y --replace --alpha 5",
    "update": "update t",
    "into": "predict t --into scored --if-exists replace",
}
# Runs the command line, and signals itself just before the statement that the injection point names.
# With SIGXFSZ, the kernel kills it instead, once COMMIT has written 1,000 bytes of the write-ahead log.
FAULT_SCRIPT = """
import logging, re, resource, signal, sys
from sqlnb.cli import main

point, signal_name = sys.argv.pop(1), sys.argv.pop(1)

class FaultInjector(logging.Handler):
    write_count, is_committed, is_done = 0, False, False

    def emit(self, record):
        statement = record.getMessage()
        is_commit = statement.startswith("COMMIT") and self.write_count > 0
        points = {"first write": self.write_count == 1, "commit": is_commit, "cleanup": self.is_committed}
        if points[point] and not self.is_done:
            self.is_done = True
            print("FAULT", self.write_count, self.is_committed, file=sys.stderr, flush=True)
            if signal_name == "SIGXFSZ":
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            else:
                signal.raise_signal(signal.Signals[signal_name])
        self.write_count += bool(re.match("(CREATE|DROP) [^(]{0,40}sqlnb_file", statement))
        self.is_committed |= is_commit

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
logging.getLogger("sqlnb").setLevel(logging.DEBUG)
logging.getLogger("sqlnb").addHandler(FaultInjector())
main()
"""
FAULTS = [
    *product(["first write", "commit", "cleanup"], ["SIGKILL", "SIGINT"]),
    ("commit", "SIGXFSZ"),
]


@pytest.fixture(scope="module")
def original_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "original.duckdb"
    with duckdb.connect(path) as db:
        db.execute(f"CREATE TABLE t AS SELECT 'v' || i % 5000 AS x, sin(i) AS z, i % 3 AS y FROM range({ROWS}) r(i)")
        db.execute("CREATE TABLE scored AS SELECT 1 AS old")
        sqlnb.fit("t", "y", db=db)
    return path


@pytest.fixture
def path(original_path, tmp_path):
    return shutil.copy(original_path, tmp_path / "shop.duckdb")


def start_command(line, path, **options):
    return subprocess.Popen(
        [*COMMAND, *line.split(), "--db", path], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def assert_model_consistent(path):
    names = sqlnb.list_models(path)
    assert names in (["model"], ["model", "other"])
    for name in names:
        with sqlnb.load(path, name) as model:  # which checks the tables against their checksum
            assert model.rows in (ROWS, 2 * ROWS)
            [(expected,)] = model.predict("t", keep=[]).native.sum("confidence").fetchall()
        with duckdb.connect(path) as db:
            assert db.sql(f"SELECT sum(confidence) FROM {name}_predict('t')").fetchall() == [(pytest.approx(expected),)]
    with duckdb.connect(path) as db:
        tables = {name.replace("other", "model") for (name,) in db.sql("SHOW TABLES").fetchall()}
        assert tables == MODEL_TABLES | {"t", "scored"}
        assert len(db.table("scored")) in (1, ROWS)
    assert [other for other in path.parent.iterdir() if ".wal" not in other.name] == [path]  # DuckDB's own log


def read_state(path):
    """Changes with each of WRITES."""
    model = sqlnb.load(path)
    return sqlnb.list_models(path), model.rows, model.settings["alpha"], query_file(path, "SELECT count(*) FROM scored")


@pytest.mark.parametrize(
    ("write", "point", "signal_name"),
    mark_slow_except(
        [(write, *fault) for write in WRITES for fault in FAULTS if (write, fault[0]) != ("into", "first write")],
        ("replace", "first write", "SIGINT"),
        ("update", "commit", "SIGXFSZ"),
    ),
)
def test_signal_during_a_write_leaves_the_old_or_the_new_state(path, write, point, signal_name):
    """`into` writes with one statement, so its first write is followed by the commit."""
    old_state = read_state(path)
    command = [sys.executable, "-c", FAULT_SCRIPT, point, signal_name, *WRITES[write].split(), "--db", path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == (130 if signal_name == "SIGINT" else -signal.Signals[signal_name]), process.stderr
    assert "Traceback" not in process.stderr
    [(write_count, is_committed)] = re.findall(r"^FAULT (\d+) (\w+)", process.stderr, re.M)
    assert (int(write_count) > 0, is_committed) == (True, str(point == "cleanup"))
    if signal_name == "SIGXFSZ":
        assert path.with_suffix(".duckdb.wal").stat().st_size == 1000
    assert_model_consistent(path)
    assert (read_state(path) != old_state) == (point == "cleanup")


@pytest.mark.slow
def test_sigint_cancels_a_running_query(path):
    endless_query = "SELECT 'v' || i % 7 AS x, i AS z, i % 3 AS y FROM range(100000000000000) r(i) WHERE hash(i) = 1"
    with subprocess.Popen(
        [*COMMAND, "update", "--query", endless_query, "--db", path, "-v"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            next(line for line in process.stderr if "hash(i)" in line)
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1].endswith("Interrupted.\n")
        finally:
            process.kill()
    assert process.returncode == 130
    assert_model_consistent(path)


@pytest.mark.parametrize("write", mark_slow_except(WRITES, "into"))
def test_a_full_disk(path, write):
    def limit_file_size():  # Python ignores SIGXFSZ, so a write past the limit fails as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    old_state = read_state(path)
    with start_command(f"{WRITES[write]} --verbose", path, preexec_fn=limit_file_size) as process:
        statements, _, message = process.stderr.read().partition("\nError: ")
    assert (process.returncode, "File too large" in message) == (1, True), message
    assert re.search(r"^CREATE [^(]{0,40}sqlnb_file", statements, re.M), "the process failed before it wrote"
    assert_model_consistent(path)
    assert read_state(path) == old_state


@pytest.mark.slow
def test_two_writers_and_a_reader(path):
    processes = [start_command(line, path) for line in ("update t", "predict t", "update t", "predict t")]
    messages = [process.communicate()[1] for process in processes]
    for process, message in zip(processes, messages, strict=True):
        assert process.returncode == 0 or "locked by another process" in message, message
    updates = [process.returncode for process in processes[::2]].count(0)
    assert updates >= 1 and sqlnb.load(path).rows == (1 + updates) * ROWS
