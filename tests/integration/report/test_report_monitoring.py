"""The report's decision rules, drift and segments."""

import html
import math
import re

import pytest

import sqlnb
from sqlnb.report.examples import find_examples
from sqlnb.report.rare_values import find_rare_values
from tests.integration.analysis.test_thresholds import TIED
from tests.support.examples import make_rows


def read_section(path, name):
    section = re.search(f'<section id="{name}">(.*?)</section>', path.read_text("utf-8"), re.S)[1]
    return " ".join(html.unescape(re.sub(r"<svg.*?</svg>|<[^>]+>", " ", section, flags=re.S)).split())


def test_rules_thresholds_and_drift(tmp_path):
    path, markup = tmp_path / "report.html", "<img src=x>"
    rows = [row | {"x": markup} if row["x"] == "p" else row for row in TIED * 10]
    model = sqlnb.fit(rows, "y").set_rules(threshold={"yes": 0.3})
    model.report(path, rows, drift=[{"x": markup}] * 100)
    performance = read_section(path, "performance")
    assert "yes 60 100.0% 75.0% 0.857 0.917" in performance  # The tied half of the rows is above the threshold.
    assert "Cumulative gains" in performance and "0.7 40 33.3% 100.0% 66.7% ×2.00" in performance
    assert f"x drifted '{markup}' rose from 33.3% to 100%" in read_section(path, "drift")
    assert markup not in path.read_text("utf-8") and "threshold yes=0.3" in path.read_text("utf-8")
    with pytest.raises(sqlnb.OptionError, match="threshold must be"):
        model.report(path, threshold=3)


@pytest.mark.slow
def test_the_rules_of_the_call_replace_the_stored_ones(tmp_path):
    sqlnb.fit(TIED, "y").set_rules(threshold=0.3).report(path := tmp_path / "report.html", TIED, threshold=0.7)
    assert "yes 6 66.7% 100.0%" in read_section(path, "performance")


@pytest.mark.slow
@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("pooling", [0, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_each_row_of_a_segmented_model_is_scored_by_its_own_segment(warehouse, pooling, tmp_path):
    """`x` means the opposite in each shop, so the model of all rows would guess."""
    rows = make_rows(shop=["east"] * 24 + ["west"] * 16, x="pq" * 20, y="ab" * 12 + "ba" * 8)
    model = sqlnb.fit(rows, "y", by="shop", pooling=pooling, **warehouse.options)
    model.report(path := tmp_path / "report.html", rows, drift=rows)
    assert "Accuracy 100.0%" in read_section(path, "performance")
    assert re.search("east 24 24 100.0% 50.0% 1.000 .* west 16 16 100.0%", read_section(path, "segments"))
    assert "No feature has drifted" in read_section(path, "drift")


def test_a_waterfall_starts_from_the_priors_of_its_segment():
    rows = make_rows(shop="eeeewwww", x="pppqpqqq", y="aaabbaab")
    model = sqlnb.fit(rows, "y", by="shop")
    with model._acquire_snapshot() as snapshot:
        source = sqlnb.sources.source.open_source(snapshot.engine, rows[:1], None, None)
        [example] = find_examples(snapshot, find_rare_values(snapshot.sum_segments()), source)
    assert [step.log_odds for step in example.steps] == pytest.approx([math.log(3), math.log((4 / 5) / (1 / 3))])
