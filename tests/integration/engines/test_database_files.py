"""What a database file and the temporary directory hold after a write."""

import gc
import sqlite3
import stat
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import product

import duckdb
import pytest

import sqlnb
from tests.support.marks import mark_slow_except

SECRET = "zq9-jane.doe@example.org"
ROWS = [{"x": f"v{n % 5}", "y": "ab"[n % 2]} for n in range(40)]
ERASED = [{"x": SECRET, "y": "a"}]
KINDS = {"x": "categorical"}


def get_storage_version(path):
    with duckdb.connect(path, read_only=True) as db:
        return db.sql("SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()[0][0]


def contains_secret(directory):
    return any(SECRET.encode() in path.read_bytes() for path in directory.rglob("*") if path.is_file())


CHANGES = ["forget", "update", "save", "drop", "replace"]


# A `max_likelihoods` of 0 stores the likelihoods as a view, which only DuckDB does.
@pytest.mark.parametrize(
    ("name", "change", "max_likelihoods"),
    mark_slow_except(
        [*product(["models.duckdb"], CHANGES, [0, 1000]), *product(["models.sqlite"], CHANGES, [1000])],
        ("models.duckdb", "forget", 1000),
        ("models.sqlite", "drop", 1000),
    ),
)
def test_forgotten_value_leaves_the_file(tmp_path, monkeypatch, name, change, max_likelihoods):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_stored_likelihoods", max_likelihoods)
    path, link = tmp_path / name, tmp_path / f"link-{name}"
    sqlnb.fit(ROWS, "y", db=path, name="other").close()
    sqlnb.fit(ROWS + ERASED, "y", kinds=KINDS, db=path).update(ROWS).close()
    path.chmod(0o640)
    link.symlink_to(path)
    assert contains_secret(tmp_path)
    with sqlnb.load(link) as model:
        if change == "save":
            sqlnb.fit(ROWS * 2, "y").save(link, replace=True).close()
        elif change in ("drop", "replace"):
            if change == "drop":
                sqlnb.drop(link)
            sqlnb.fit(ROWS * 2, "y", db=link, replace=change == "replace").close()
        else:
            model.forget(ERASED) if change == "forget" else model.update(ROWS[:1], forget=ERASED + ROWS[:1])
        assert not contains_secret(tmp_path)
        assert model.update(ROWS).rows == 120
    assert set(tmp_path.iterdir()) == {path, link} and link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert sqlnb.load(path, "other").rows == 40
    if name.endswith("duckdb"):
        assert get_storage_version(path) == "v1.5.0+"
        with duckdb.connect(path) as db:
            db.execute("CREATE TEMP TABLE t AS SELECT 'v1' AS x")
            assert db.sql("SELECT count(*) FROM model_predict('t'), model_likelihoods").fetchall() == [(10,)]


def test_forget_empties_the_log_of_a_sqlite_file_that_is_open_elsewhere(tmp_path):
    with closing(sqlite3.connect(tmp_path / "models.sqlite")) as db:
        db.execute("PRAGMA journal_mode = WAL").fetchall()
        model = sqlnb.fit(ROWS + ERASED, "y", kinds=KINDS, db=tmp_path / "models.sqlite")
        model.forget(ERASED)
        assert not contains_secret(tmp_path)
        model.close()


@pytest.mark.parametrize(
    "statement", ["CREATE TABLE mine (x INT)", "CREATE SCHEMA s; CREATE TABLE s.mine (x INT)", "CREATE MACRO f() AS 1"]
)
def test_file_with_an_object_of_the_user_is_not_rewritten(tmp_path, statement):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as db:
        db.execute(statement)
    inode = path.stat().st_ino
    assert sqlnb.fit(ROWS + ERASED, "y", kinds=KINDS, db=path).forget(ERASED).rows == 40
    assert path.stat().st_ino == inode


def test_file_with_a_hard_link_is_not_rewritten(tmp_path):
    model = sqlnb.fit(ROWS + ERASED, "y", kinds=KINDS, db=tmp_path / "models.duckdb")
    (tmp_path / "link.duckdb").hardlink_to(tmp_path / "models.duckdb")
    with pytest.warns(sqlnb.DataWarning, match="deleted values may remain.*hard links"):
        model.forget(ERASED)
    assert sqlnb.load(tmp_path / "link.duckdb").rows == 40


@pytest.mark.slow
def test_rewrites_lose_no_concurrent_update(tmp_path):
    path = tmp_path / "models.duckdb"
    sqlnb.fit(ROWS, "y", db=path).close()
    code = f"""
import sqlnb, sqlnb.engines.duckdb_file
sqlnb.engines.duckdb_file.LOCK_TIMEOUT_SECONDS = 600
model = sqlnb.load({str(path)!r})
for _ in range(4):
    model.update({ROWS[:2]}, forget={ROWS[:1]})
"""
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sqlnb.load(path).rows == 40 + 3 * 4


@pytest.mark.parametrize("version", ["v1.0.0", "v2.0.0"])
def test_existing_file_keeps_its_storage_version(tmp_path, db, version):
    path = tmp_path / "models.duckdb"
    db.execute(f"ATTACH '{path}' (STORAGE_VERSION '{version}'); DETACH models")
    sqlnb.fit(ROWS + ERASED, "y", kinds=KINDS, db=path).forget(ERASED)
    assert get_storage_version(path) == f"{version}+" and not contains_secret(tmp_path)


@pytest.mark.slow
def test_change_that_reaches_only_the_log_is_an_error(tmp_path):
    resource = pytest.importorskip("resource")

    def limit_file_size():  # The log fits, but not one of the database's 256 kB blocks.
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    sqlnb.fit(ROWS, "y", db=tmp_path / "models.duckdb").close()
    command = [sys.executable, "-m", "sqlnb", "save", "next.duckdb", "--db", "models.duckdb"]
    process = subprocess.run(command, cwd=tmp_path, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.startswith("Error: The change is committed to next.duckdb.wal"), process.stderr
    with duckdb.connect(tmp_path / "next.duckdb") as db:  # the remedy in the message
        db.execute("CHECKPOINT")
    assert sqlnb.load((tmp_path / "next.duckdb").rename(tmp_path / "published.duckdb")).rows == 40


@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "collected"])
def test_spill_directory_is_private_and_removed(tmp_path, monkeypatch, is_closed):
    model = sqlnb.fit(ROWS, "y")  # Jinja now has its cache directory, which is not under test.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = sqlnb.fit(ROWS, "y")
    model._engine.run("SET memory_limit = '20MB'; SET threads = 1")
    model._engine.run("CREATE TEMP TABLE large AS SELECT hash(range) FROM range(5_000_000)")
    [directory] = tmp_path.iterdir()
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert any(path.is_file() for path in directory.rglob("*"))
    if is_closed:
        model.close()
    else:
        del model
        gc.collect()
    assert not list(tmp_path.iterdir())
