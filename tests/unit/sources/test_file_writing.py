"""Output is atomic, never overwrites an input, and is safe to open in a spreadsheet."""

import csv
import gzip
import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from sqlnb.errors import Error
from sqlnb.sources.files import write_relation

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs devices, FIFOs and links")
CSV = 'id,name\n1,"é, ""x"""\n2,\n'


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        yield connection


@pytest.fixture
def result(connection):
    return connection.sql("""FROM (VALUES (1, 'é, "x"'), (2, NULL)) AS t(id, name)""")


def build_command(query, path="None"):
    return [
        sys.executable,
        "-c",
        "import duckdb, os, pathlib, sqlnb.sources.files\n"
        f"try: sqlnb.sources.files.write_relation(duckdb.sql({query!a}), {path}, None)\n"
        "except BrokenPipeError: os._exit(7)",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.csv", CSV),
        ("it's [1].txt", CSV),
        ("a.TSV", 'id\tname\n1\t"é, ""x"""\n2\t\n'),
        ("a.jsonl", '{"id":1,"name":"é, \\"x\\""}\n{"id":2,"name":null}\n'),
        ("a.json", '[\n{"id":1,"name":"é, \\"x\\""},\n{"id":2,"name":null}\n]\n'),
    ],
)
def test_the_suffix_chooses_the_format(result, tmp_path, name, expected):
    write_relation(result, tmp_path / name, None)
    write_relation(result, tmp_path / f"{name}.gz", None)
    assert (tmp_path / name).read_bytes().decode() == expected
    assert gzip.decompress((tmp_path / f"{name}.gz").read_bytes()).decode() == expected
    assert len(list(tmp_path.iterdir())) == 2


def test_parquet_keeps_values_as_they_are(connection, tmp_path):
    write_relation(connection.sql("SELECT '=1' AS x"), tmp_path / "a.parquet", None)
    assert connection.read_parquet(str(tmp_path / "a.parquet")).fetchall() == [("=1",)]


@pytest.mark.parametrize("rows", [0, 200_000])
@pytest.mark.slow
def test_json_is_valid_and_in_order(connection, tmp_path, rows):
    write_relation(connection.sql(f"SELECT range AS n, 'nan'::DOUBLE AS x FROM range({rows})"), tmp_path / "a", "json")
    assert json.loads((tmp_path / "a").read_text()) == [{"n": n, "x": None} for n in range(rows)]


def test_formulas_stay_text_and_ordinary_values_stay_as_they_are(connection, tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    ordinary = ["-5", "-", "+1.5e3", "-$3", "<=50K", "a=b"]
    connection.execute('CREATE TABLE t AS SELECT unnest(?) AS "=x", -1 AS n', [formulas + ordinary])
    write_relation(connection.table("t"), tmp_path / "a.csv", None)
    with (tmp_path / "a.csv").open(newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["'=x", "n"]
    assert rows == [[f"'{text}", "-1"] for text in formulas] + [[text, "-1"] for text in ordinary]


def test_a_failure_leaves_the_old_file_and_nothing_else(connection, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    failing = connection.sql("SELECT if(range < 500000, range, error('late')) FROM range(600000)")
    with pytest.raises(duckdb.Error, match="late"):
        write_relation(failing, path, None)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@posix_only
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_overwritten(result, tmp_path, link):
    source = tmp_path / "in.csv"
    source.write_text("old")
    link(tmp_path / "link.csv", source)
    for path in (source, tmp_path / "link.csv"):
        with pytest.raises(Error, match="also an input"):
            write_relation(result, path, None, inputs=[source])
    assert source.read_text() == "old"


@posix_only
def test_replacing_keeps_links_and_permissions(result, tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write_relation(result, link, None)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), real.read_text("utf-8")) == (True, 0o600, CSV)


@posix_only
def test_a_fifo_is_written_to_and_not_replaced(result, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(fifo.read_text, "utf-8")
        write_relation(result, fifo, None)
    assert (received.result(), fifo.is_fifo()) == (CSV, True)


@posix_only
@pytest.mark.parametrize("path", ["None", "pathlib.Path('/dev/stdout')"])
@pytest.mark.slow
def test_standard_output_is_appended_to_in_utf_8_in_any_locale(tmp_path, path):
    log = tmp_path / "log"
    log.write_text("before\n")
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with log.open("ab") as stream:
        subprocess.run(build_command("SELECT 'é' AS x", path), stdout=stream, env=ascii_locale, check=True)
    assert log.read_text("utf-8") == "before\nx\né\n"


@posix_only
@pytest.mark.slow
def test_a_closed_pipe_stops_an_endless_result():
    pipe = subprocess.PIPE
    with subprocess.Popen(build_command("FROM range(100000000000)"), stdout=pipe, stderr=pipe) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (7, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(connection):
    with pytest.raises(Error, match="No space left"):
        write_relation(connection.sql("FROM range(1000000)"), Path("/dev/full"), None)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "formats csv"), ("no/a.csv", "directory that exists")])
def test_invalid_output_path_raises(result, tmp_path, name, message):
    with pytest.raises(Error, match=message):
        write_relation(result, tmp_path / name, None)
