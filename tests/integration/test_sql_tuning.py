"""`tune="sql"` discounts what is redundant, calibrates, and gives one model on every engine and in a script."""

import random

import pytest

import sqlnb
from tests.support.examples import generate_mixed_rows, predict_probabilities

KINDS = {"colour": "categorical", "size": "gaussian", "visits": "poisson"}


def generate_redundant_rows(row_count):
    """`signal` agrees with the class 80% of the time and has four copies. `noise` has a value for every few rows."""
    rng = random.Random(0)
    signals = [(y, y if rng.random() < 0.8 else not y) for y in (rng.random() < 0.5 for _ in range(row_count))]
    return [
        {"y": y, "noise": f"v{rng.randrange(row_count // 5)}", **{f"signal{index}": signal for index in range(5)}}
        for y, signal in signals
    ]


def test_copies_share_one_weight_and_noise_gets_none():
    model = sqlnb.fit(generate_redundant_rows(2000), "y", tune="sql")
    noise, *copies = (term.weight for term in model.spec.terms)
    assert (noise, sum(copies)) == (pytest.approx(0, abs=0.05), pytest.approx(1, abs=0.1))
    row = {"noise": "unseen", **{f"signal{index}": True for index in range(5)}}
    assert predict_probabilities(model, [row]) == pytest.approx([0.2, 0.8], abs=0.03)


@pytest.mark.slow
def test_cross_validation_tunes_each_fold_and_settings_repeat_the_model():
    rows = generate_redundant_rows(600)
    model = sqlnb.fit(rows, "y", tune="sql")
    assert model.settings["tune"] == "sql"
    # The entropy of an 80% signal is 0.50.
    assert sqlnb.cross_validate(rows, "y", folds=2, tune=model).log_loss == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_a_row_weight_counts_as_copies_in_the_statistics():
    rows = [row | {"w": 1 + 2 * row["y"]} for row in generate_redundant_rows(1000)]
    row = {"noise": "unseen", **{f"signal{index}": True for index in range(5)}}
    model = sqlnb.fit(rows, "y", weight="w", tune="sql")
    assert predict_probabilities(model, [row])[1] == pytest.approx(2.4 / 2.6, abs=0.03)


@pytest.mark.parametrize("pooling", [0, pytest.param(50, marks=pytest.mark.slow)])
def test_segments_share_weights_and_keep_their_own_counts(pooling):
    """The signal has opposite meanings in the two segments, so it is noise to a model of all rows."""
    rows = [row | {"tenant": index % 2} for index, row in enumerate(generate_redundant_rows(3000))]
    rows = [row | {"y": row["y"] != row["tenant"]} for row in rows]
    model = sqlnb.fit(rows, "y", by="tenant", pooling=pooling, tune=True)
    noise, *copies = (term.weight for term in model.spec.terms)
    assert (noise, sum(copies)) == (pytest.approx(0, abs=0.07), pytest.approx(1, abs=0.12))
    new = [{"tenant": tenant, "noise": "v1", **{f"signal{index}": True for index in range(5)}} for tenant in (0, 1)]
    actual = model.predict(new, keep=[], reasons=1).fetchall()
    assert [row[:2] for row in actual] == [(True, pytest.approx(0.8, abs=0.04)), (False, pytest.approx(0.8, abs=0.04))]
    if not pooling:
        alone = sqlnb.fit([row for row in rows if not row["tenant"]], "y", tune=model)
        assert alone.predict(new[:1], keep=[], reasons=1).fetchall() == [pytest.approx(actual[0])]


def test_groups_are_held_out_together():
    """`device` identifies the customer, whose label is random."""
    rng = random.Random(0)
    labels = [rng.random() < 0.5 for _ in range(100)]
    rows = [{"customer": index, "device": f"d{index}", "y": y} for index, y in enumerate(labels)] * 6
    rows = [row | {"signal": row["y"] == (rng.random() < 0.8)} for row in rows]
    options = {"features": ["device", "signal"], "tune": "sql"}
    by_row, by_group = (sqlnb.fit(rows, "y", groups=name, **options).spec.terms[0] for name in (None, "customer"))
    # With no held-out evidence, a weight stays at the centre of its penalty.
    assert by_row.weight > 1 and by_group.weight == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tune": "yes"}, "tune must be"), ({"tune": "sql", "max_interactions": 1}, "only to tune=True")],
)
def test_invalid_options(options, message):
    with pytest.raises(sqlnb.OptionError, match=message):
        sqlnb.fit([{"x": 1, "y": "a"}], "y", **options)


@pytest.mark.slow
@pytest.mark.parametrize("segments", [{}, {"by": "tenant", "pooling": 5}], ids=["one model", "segments"])
def test_a_script_trains_the_model_of_a_fit_and_loads(warehouse, segments):
    rows = [{name: row[name] for name in ["id", "y", *KINDS]} for row in generate_mixed_rows(60)]
    rows, options = [row | {"tenant": "ab"[row["id"] % 2]} for row in rows], {"kinds": KINDS, "tune": "sql"} | segments
    expected = sqlnb.fit(rows, "y", features=list(KINDS), **options).predict(rows, keep="id").fetchall()
    expected = [pytest.approx(row, abs=1e-9) for row in expected]
    warehouse.create("train", rows)
    script = sqlnb.generate("train", "y", keep="id", name="made", dialect=warehouse.dialect, **options)
    for statement in script.train:
        warehouse.run(statement)
    assert sorted(tuple(row.values()) for row in warehouse.run(script.score)) == expected
    assert (
        sorted(sqlnb.load(warehouse.db, "made", dialect=warehouse.dialect).predict("train", keep="id").fetchall())
        == expected
    )


@pytest.mark.slow
@pytest.mark.engines("sqlite", "postgres", "mysql", "clickhouse")  # The script runs the same SQL on the slow engines.
def test_a_live_fit_matches_duckdb(warehouse):
    rows, options = generate_mixed_rows(60), {"features": list(KINDS), "kinds": KINDS, "weight": "w", "tune": "sql"}
    rows, options = [row | {"customer": row["id"] // 3} for row in rows], options | {"groups": "customer"}
    warehouse.create("train", rows)
    actual = sqlnb.fit("train", "y", db=warehouse.db, dialect=warehouse.dialect, **options)
    expected = sqlnb.fit(rows, "y", **options)
    assert [t.weight for t in actual.spec.terms] == pytest.approx([t.weight for t in expected.spec.terms], abs=1e-9)
