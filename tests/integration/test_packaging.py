"""The built package works outside the checkout, with nothing but its own dependencies."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["numpy", "pandas", "pyarrow", "polars", "scipy", "matplotlib"]))
import duckdb, sqlnb
assert "unpacked" in sqlnb.__file__
model = runpy.run_path(sys.argv[1])["model"].save("birds.duckdb")
model.update(duckdb.sql("FROM read_csv('penguins.csv', nullstr = 'NA')"))
print(model.rows, "nb_scores" in model.sql("t", dialect="postgres"))
tune = lambda: sqlnb.fit("penguins.csv", "sex", tune=True)
for needs_more in (model.priors().df, lambda: model.report("r.html"), tune):
    try:
        needs_more()
    except sqlnb.Error as error:
        print("pip install" in str(error))
"""


@pytest.mark.slow
def test_the_wheel_runs_the_example(tmp_path):
    # This builds the source distribution first, and the wheel from that.
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"sqlnb/py.typed", "sqlnb/sql_templates/scoring/long.sql", "sqlnb/report/page.html"} <= set(
            wheel.namelist()
        )
        wheel.extractall(tmp_path / "unpacked")
    process = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, ROOT / "examples/penguins.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "unpacked")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "Accuracy on held-out penguins: 9" in process.stdout
    assert process.stdout.endswith("688 True\nTrue\nTrue\nTrue\n")
