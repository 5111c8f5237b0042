"""The DuckDB SQL of a small model, so that a change of it shows in review. SQLNB_UPDATE_SNAPSHOTS=1 rewrites it."""

import os
import re
from pathlib import Path

import pytest

import sqlnb
from sqlnb.spec.limits import LIMITS

SNAPSHOTS = Path(__file__).with_name("snapshots")


def normalize_sql(sql):
    """Without blank lines, the random revision, or the digits that the order of summation can change."""
    sql = re.sub(r"revision = '\w+'", "revision = '...'", sql)
    rounded = re.sub(r"\d+\.\d{7,}", lambda match: f"{float(match[0]):.6g}", sql)
    return "".join(f"{' '.join(line.split())}\n" for line in rounded.splitlines() if line.strip())


@pytest.mark.parametrize(("name", "min_cells"), [("wide", 0), ("long", 10**9)])
def test_the_prediction_query_matches_its_snapshot(db, monkeypatch, name, min_cells):
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", min_cells)
    db.sql("""CREATE TABLE customers AS FROM (VALUES
        ('free', 1.5e0, 'yes'), ('free', 2.5e0, 'yes'), ('paid', 7.5e0, 'no'), ('free', 9.5e0, 'no')
    ) AS v (plan, tenure, churned)""")
    model = sqlnb.fit("customers", target="churned", db=db, name="churn", kinds={"tenure": "gaussian"})
    actual, path = normalize_sql(model.predict("customers", keep="plan").sql), SNAPSHOTS / f"{name}.sql"
    if os.environ.get("SQLNB_UPDATE_SNAPSHOTS"):
        path.write_text(actual, "utf-8")
    assert actual == path.read_text("utf-8")
