"""The report shows no value counted fewer than 5 times in a feature with more than 20 distinct values."""

import html
import math
import random
import re
from contextlib import ExitStack

import numpy as np
import pytest

import sqlnb
from sqlnb.report.examples import find_examples
from sqlnb.report.heat_maps import fetch_interaction_tables
from sqlnb.report.profiles import fetch_profiles
from sqlnb.report.rare_values import find_rare_values
from sqlnb.sources.binding import get_schema_hints
from sqlnb.sources.source import open_source

# 200 rows with 180 distinct addresses, short enough that no label abbreviates them.
EMAIL_COUNTS = {"Sales@x.org": 14, "Help@x.org": 5, "rare4@x.org": 4} | {f"rare{n}@y.org": 1 for n in range(177)}
EMAILS = [email for email, count in EMAIL_COUNTS.items() for _ in range(count)]
EMAIL_ROWS = [
    {"email": email, "plan": "free" if index % 3 else "paid", "y": "yes" if index < 14 or index % 3 == 2 else "no"}
    for index, email in enumerate(EMAILS)
]
EMAIL_KINDS = {"email": "categorical"}
RARE_EMAIL = re.compile(r"rare\d+", re.I)


@pytest.fixture
def render_report(tmp_path):
    def render(model, source=None):
        model.report(tmp_path / "report.html", source)
        return html.unescape((tmp_path / "report.html").read_text("utf-8"))

    return render


def get_section(page, section_id):
    return page.partition(f'<section id="{section_id}">')[2].partition("</section>")[0]


def get_examples(model, rows):
    snapshot = model._snapshot
    with ExitStack() as temp_tables:
        source = open_source(snapshot.engine, rows, temp_tables, get_schema_hints(snapshot.spec))
        return find_examples(snapshot, find_rare_values(snapshot), source)


@pytest.mark.parametrize("source", [None, EMAIL_ROWS], ids=["unlabelled", "labelled"])
@pytest.mark.parametrize("tune", [False, True], ids=["plain", "tuned"])
@pytest.mark.slow
def test_only_frequent_addresses_appear(render_report, tune, source):
    model = sqlnb.fit(EMAIL_ROWS, "y", kinds=EMAIL_KINDS, tune=tune)
    page = render_report(model, source)
    assert RARE_EMAIL.search(model.sql("new_rows"))
    assert not RARE_EMAIL.findall(page)
    assert all(
        text in get_section(page, "features") for text in ("Sales@x.org", "Help@x.org", "178 rare values hidden")
    )
    assert "Sales@x.org" in get_section(page, "indicative-values")
    assert ("model_effects" if tune else "model_likelihoods") in get_section(page, "sql")
    assert ("(rare value)" in get_section(page, "examples")) == (source is not None)


@pytest.mark.slow
def test_rare_addresses_are_hidden_on_every_engine(warehouse, render_report):
    with sqlnb.fit(EMAIL_ROWS, "y", kinds=EMAIL_KINDS, **warehouse.options) as model:
        page = render_report(model, EMAIL_ROWS)
    assert not RARE_EMAIL.findall(page)
    assert "Help@x.org" in get_section(page, "features")
    assert "Sales@x.org" in get_section(page, "indicative-values")
    assert "(rare value)" in get_section(page, "examples")


@pytest.mark.slow
def test_rare_addresses_are_hidden_in_a_view_backed_model(render_report, monkeypatch):
    monkeypatch.setattr("sqlnb.spec.limits.LIMITS.max_stored_likelihoods", 0)
    page = render_report(sqlnb.fit(EMAIL_ROWS, "y", kinds=EMAIL_KINDS), EMAIL_ROWS)
    assert not RARE_EMAIL.findall(page)
    assert "Sales@x.org" in page


@pytest.mark.slow
def test_a_weight_does_not_make_a_value_frequent(render_report):
    rows = [row | {"w": 100.0} for row in EMAIL_ROWS]
    page = render_report(sqlnb.fit(rows, "y", kinds=EMAIL_KINDS, weight="w"), rows)
    assert not RARE_EMAIL.findall(page)
    assert "Help@x.org" in page


@pytest.mark.parametrize(("value_count", "shown_count"), [(20, 20), (21, 0)])
@pytest.mark.slow
def test_values_are_hidden_above_20_distinct_ones(render_report, value_count, shown_count):
    rows = [{"email": f"rare{index}@x.org", "y": index % 2} for index in range(value_count)]
    page = render_report(sqlnb.fit(rows, "y", kinds=EMAIL_KINDS), rows)
    assert len(set(RARE_EMAIL.findall(page))) == shown_count
    assert ("so none is shown" in page) == (shown_count == 0)


@pytest.mark.slow
def test_the_query_lists_no_category_that_reads_as_a_number(render_report):
    rows = [{"phone": f"0555123{index:03}", "y": index % 2} for index in range(40)]
    page = render_report(sqlnb.fit(rows, "y", kinds={"phone": "categorical"}), rows)
    assert "model_likelihoods" in get_section(page, "sql")
    assert not re.findall(r"(?<![.\d])0?555123\d{3}", page)


def test_rare_combinations_of_frequent_values_are_hidden():
    pairs = [(left, right) for left in range(6) for right in range(6) for _ in range(1 if left == right else 30)]
    rows = [{"left": f"L{left}", "right": f"R{right}", "y": (left + right) % 2} for left, right in pairs]
    snapshot = sqlnb.fit(rows, "y", tune=True)._snapshot
    [table] = fetch_interaction_tables(snapshot, find_rare_values(snapshot), snapshot.spec.interactions)
    assert table.labels == [[f"{side}{index}" for index in range(6)] for side in "LR"]
    expected_signs = [[math.nan if i == j else (-1) ** (i + j + 1) for j in range(6)] for i in range(6)]
    np.testing.assert_array_equal(np.sign(table.effects[1]), expected_signs)


@pytest.mark.parametrize(
    "options",
    [{"kinds": {"body": kind}} for kind in ("multinomial", "bernoulli", sqlnb.Multinomial(ngrams=2))]
    + [{"kinds": {"body": "multinomial"}, "tune": True}],
    ids=["multinomial", "bernoulli", "bigrams", "tuned"],
)
@pytest.mark.slow
def test_text_shows_its_frequent_words_only(render_report, options):
    rng, topics = random.Random(0), {"spam": ["prize", "winner", "cash"], "ham": ["lunch", "agenda", "notes"]}
    rows = [
        {"body": " ".join([*rng.sample(topics[label], 3), f"Rare{index}", "regards"]), "y": label}
        for index, label in enumerate(["spam", "ham"] * 40)
    ]
    # Neither the word `unseen` nor the sequence `regards prize` occurs in training.
    labelled_rows = [row | {"body": f"{row['body']} regards prize unseen"} for row in rows]
    page = render_report(sqlnb.fit(rows, "y", **options), labelled_rows)
    assert not re.findall(r"rare\d+|unseen|regards prize", page, re.I)
    assert "<bdi>prize</bdi>" in get_section(page, "examples")


def test_shares_include_the_hidden_rows():
    snapshot = sqlnb.fit(EMAIL_ROWS, "y", features=["email"], kinds=EMAIL_KINDS)._snapshot
    [profile] = fetch_profiles(snapshot, find_rare_values(snapshot), snapshot.spec.terms, snapshot.classes, curves=True)
    assert profile.points == ["Sales@x.org", "Help@x.org"]
    assert profile.heights[2] == pytest.approx([14 / 76, 2 / 76])  # 76 rows are `yes`.


def test_a_waterfall_keeps_the_effect_of_rare_words():
    rows = [{"body": f"rare{n}a rare{n}b {y}", "y": y} for n, y in enumerate(["no", "yes"] * 10)]
    [example] = get_examples(sqlnb.fit(rows, "y", kinds={"body": "multinomial"}), rows[:1])
    # The classes have equal totals, so a word's factor is (its count + 1) / (0 + 1).
    factors = {step.label: math.exp(step.log_odds) for step in example.steps}
    assert factors == pytest.approx({"before any evidence": 1, "body: no": 11, "body: (rare words)": 2 * 2})
    assert example.tokens == {"body": ["no"]}


@pytest.mark.parametrize("word_count", [8, 9, 60])
def test_a_waterfall_sums_the_terms_after_the_seventh(word_count):
    rows = [{"body": " ".join(f"{y}{n}" for n in range(word_count)), "y": y} for y in ["no", "yes"] * 5]
    [example] = get_examples(sqlnb.fit(rows, "y", kinds={"body": "multinomial"}), rows[:1])
    assert len(example.steps) == 9
    assert (example.steps[-1].label == f"{word_count - 7} smaller terms") == (word_count > 8)
    assert example.steps[-1].log_odds == pytest.approx((word_count - 7) * math.log(6))
