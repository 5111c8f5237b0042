"""A tuned model is a sum of purified tables, which its reasons report and its changes keep."""

import math
import pickle
import random
from collections import Counter

import duckdb
import pandas as pd
import pytest

import sqlnb
from sqlnb.spec.limits import LIMITS
from tests.support.examples import predict_probabilities
from tests.support.marks import every_lookup_method
from tests.support.tuning import PLAN_EFFECTS, TEST, TRAIN, generate_customers, measure_reason_direction

UNUSUAL_ROWS = [
    {"id": -1, "plan": " MONTHLY", "region": "North.", "age": 1000, "spend": math.nan},
    {"id": -2, "plan": "new", "region": "east", "age": 30, "spend": -5.0},
    {"id": -3, "plan": None, "region": "south", "age": None, "spend": math.inf},
]


def get_log_odds_tables(model):
    """By feature and value, what it adds to the log odds of `leave`."""
    effects = model.effects().df().fillna({"value": ""}).pivot(index=["feature", "value"], columns="class")["effect"]
    return effects["leave"] - effects["stay"]


def find_bin(labels, x):
    """The label with the lowest upper edge that is not below `x`."""
    edges = {
        label: math.inf if label[0] == ">" else float(label.split()[-1].rstrip("]")) for label in labels if " " in label
    }
    return "(missing)" if x is None else min((label for label in edges if x <= edges[label]), key=edges.get)


def test_the_tables_recover_the_generating_effects(tuned_model):
    tables, mean = get_log_odds_tables(tuned_model), sum(PLAN_EFFECTS.values()) / 3
    assert tables["plan"].to_dict() == pytest.approx({k: v - mean for k, v in PLAN_EFFECTS.items()}, rel=0.25)
    assert tables["region"].abs().max() < 0.35  # It acts only through its interaction.


def test_every_table_and_every_slice_averages_zero(tuned_model):
    tables = get_log_odds_tables(tuned_model)
    assert sum(tables["plan", row["plan"]] for row in TRAIN) / len(TRAIN) == pytest.approx(0, abs=1e-4)
    pair = tables["age & region"]
    matrix = pair.set_axis(pair.index.str.split(" & ", expand=True)).unstack()
    age_counts = pd.Series(Counter(find_bin(matrix.index, row["age"]) for row in TRAIN))[matrix.index]
    region_counts = pd.Series(Counter(row["region"] for row in TRAIN))[matrix.columns]
    assert [*(matrix @ region_counts), *(age_counts @ matrix)] == pytest.approx([0] * sum(matrix.shape), abs=0.05)


@every_lookup_method
@pytest.mark.slow
def test_a_contribution_is_a_main_effect_and_half_of_the_interaction(tuned_model, layout, db):
    model, tables = tuned_model.save(db), get_log_odds_tables(tuned_model)
    scored = model.predict(TEST[:30], probabilities=True, contributions=True, reasons_for="leave").df()
    coarse_bins = {value.partition(" & ")[0] for value in tables["age & region"].index}
    for row, (_, actual) in zip(TEST, scored.iterrows(), strict=False):
        half = tables["age & region", f"{find_bin(coarse_bins, row['age'])} & {row['region']}"] / 2
        expected = {
            "base_log_odds": tables["(prior)", ""],
            "contribution_plan": tables["plan", row["plan"]],
            "contribution_region": tables["region", row["region"]] + half,
            "contribution_age": tables["age", find_bin(tables["age"].index, row["age"])] + half,
            "contribution_spend": tables["spend", find_bin(tables["spend"].index, row["spend"])],
        }
        assert actual[list(expected)].to_dict() == pytest.approx(expected)
        assert math.log(actual["p_leave"] / actual["p_stay"]) == pytest.approx(sum(expected.values()))


@every_lookup_method
@pytest.mark.slow
def test_unusual_values_score_as_the_nearest_cell_or_the_average(tuned_model, layout, db):
    tables, model = get_log_odds_tables(tuned_model), tuned_model.save(db)
    options = {"keep": [], "contributions": True, "reasons_for": "leave"}
    respelled, unseen, missing = model.predict(UNUSUAL_ROWS, **options).fetchall()
    known = {"plan": "Monthly", "region": "north", "age": 59, "spend": None}
    assert respelled == pytest.approx(model.predict([known], **options).fetchall()[0])
    assert unseen[4:6] == missing[3:5] == (0, 0)  # plan and region; age and plan
    assert missing[5:] == pytest.approx((tables["region", "south"], tables["spend", "(missing)"]))


@pytest.mark.parametrize("layout", ["long", "wide"], indirect=True)
def test_a_reason_has_the_column_and_its_own_value(tuned_model, layout):
    rows = [{"plan": "Monthly", "region": "north", "age": 45, "spend": 71.25}]
    for subject, expected in {
        "leave": {"plan = Monthly", "spend = 71.25", None},
        "stay": {"age = 45", "region = north", None},
    }.items():
        assert set(tuned_model.predict(rows, keep=[], reasons=3, reasons_for=subject).fetchall()[0][2:]) == expected


def test_explain_has_a_row_per_column(tuned_model):
    rows = tuned_model.explain([{"plan": "Monthly", "region": "north", "age": 45, "spend": None}]).fetchall()
    expected = [("(prior)", None), ("age", "45"), ("plan", "Monthly"), ("region", "north"), ("spend", "(missing)")]
    assert [row[2:4] for row in rows] == expected * 2


@pytest.mark.slow
def test_typical_values_in_place_of_a_reason_lower_the_odds(tuned_model):
    assert measure_reason_direction(tuned_model, TEST, TRAIN[:60]) >= 0.95


def test_the_export_is_short_and_readable(tuned_model, db):
    options = {"keep": "id", "reasons": 2, "contributions": True}
    text = tuned_model.sql("t", **options)
    assert len(text) < 25_000
    assert max(map(len, text.splitlines())) <= 200
    db.register("t", pd.DataFrame(TEST))
    assert db.sql(text).fetchall() == [pytest.approx(row) for row in tuned_model.predict(TEST, **options)]


@pytest.mark.slow
def test_changes_refresh_the_counts_and_keep_what_was_fitted(tuned_model):
    new, original = generate_customers(300, 2), predict_probabilities(tuned_model, TEST)
    expected = predict_probabilities(sqlnb.fit(TRAIN + new, "y", tune=tuned_model), TEST)
    assert expected != pytest.approx(original, abs=1e-3)
    assert expected == pytest.approx(original, abs=0.1)
    updated = tuned_model.save(None).update(new)
    # This one lacks the corrections of two plans until it is merged.
    monthly, others = ([row for row in new if (row["plan"] == "Monthly") == is_monthly] for is_monthly in (True, False))
    merged = sqlnb.fit(monthly, "y", tune=tuned_model).merge(tuned_model).update(others)
    for model in (updated, merged):
        assert model.spec == tuned_model.spec
        assert predict_probabilities(model, TEST) == pytest.approx(expected, abs=1e-9)
    assert predict_probabilities(updated.forget(new), TEST) == pytest.approx(original, abs=1e-9)


@pytest.mark.slow
def test_a_forgotten_value_leaves_every_table(tmp_path):
    rows = [row | {"note": f"wants to {row['y']} soon" if row["id"] % 3 == 0 else "no comment"} for row in TRAIN]
    secret_rows = [row | {"region": "Zanzibar", "note": "zanzibar"} for row in rows if row["y"] == "stay"][:40]
    path = tmp_path / "model.duckdb"

    def find_tables():
        with duckdb.connect(path, read_only=True) as db:
            names = [name for (name,) in db.sql("SHOW TABLES").fetchall()]
            return [name for name in names if "zanz" in str(db.table(name).fetchall()).lower()]

    model = sqlnb.fit(rows + secret_rows, "y", kinds={"note": "multinomial"}, tune=True, db=path)
    assert find_tables() == [f"model_{role}" for role in ("corrections", "effects", "likelihoods", "statistics")]
    model.forget(secret_rows)
    assert find_tables() == []
    assert b"anzibar" not in path.read_bytes()


@pytest.mark.slow
def test_a_new_spelling_keeps_the_corrections(tuned_model):
    respelled = [row | {"plan": row["plan"].upper(), "region": row["region"].upper()} for row in TRAIN]
    model = tuned_model.save(None).update(respelled).forget(TRAIN)
    assert predict_probabilities(model, TEST) == pytest.approx(predict_probabilities(tuned_model, TEST), abs=1e-9)


@pytest.mark.slow
def test_a_pickle_a_file_and_a_script_keep_the_corrections(tuned_model, tmp_path, db):
    tuned_model.save(tmp_path / "model.duckdb")
    for statement in tuned_model.script():
        db.execute(statement)
    for model in (pickle.loads(pickle.dumps(tuned_model)), sqlnb.load(tmp_path / "model.duckdb"), sqlnb.load(db)):
        assert model.effects().fetchall() == tuned_model.effects().fetchall()
    db.execute("UPDATE model_corrections SET correction = 0 WHERE value = 'Monthly'")
    with pytest.raises(sqlnb.CorruptModelError, match="checksum"):
        sqlnb.load(db)


@pytest.mark.slow
def test_every_engine_derives_and_explains_the_same_model(tuned_model, warehouse):
    options = {"keep": "id", "reasons": 2, "reasons_for": "leave", "contributions": True}
    expected = [pytest.approx(row) for row in tuned_model.predict(TEST[:20], **options).fetchall()]
    warehouse.create("customers", TEST[:20])
    exported = warehouse.run(tuned_model.sql("customers", dialect=warehouse.dialect, **options))
    assert sorted(tuple(row.values()) for row in exported) == expected
    with tuned_model.save(**warehouse.options, replace=True) as model:
        assert sorted(model.predict("customers", **options)) == expected
        assert len(model.explain("customers").fetchall()) == 20 * 2 * 5
        assert model.inspect().interactions[0].effect == pytest.approx(tuned_model.inspect().interactions[0].effect)
        updated = tuned_model.save(None).update(TEST[:20]).effects().df()["effect"]
        assert list(model.update("customers").effects().df()["effect"]) == pytest.approx(list(updated), abs=2e-5)


@pytest.mark.slow
def test_a_triple_leaves_what_two_of_its_columns_explain_to_their_pair():
    rng = random.Random(0)
    rows = [{name: rng.choice([-1, 1]) for name in "abc"} for _ in range(4000)]
    log_odds = [row["a"] * row["b"] * (1.5 + row["c"]) for row in rows]
    rows = [
        row | {"y": "leave" if rng.random() < 1 / (1 + math.exp(-x)) else "stay"}
        for row, x in zip(rows, log_odds, strict=True)
    ]
    rows = [row | {"y": "leave"} if row["c"] == 1 and rng.random() < 0.2 else row for row in rows]
    model = sqlnb.fit(rows, "y", kinds=dict.fromkeys("abc", "categorical"), tune=True)
    tables, share = get_log_odds_tables(model), sum(row["c"] == 1 for row in rows) / len(rows)
    triple = tables["a & b & c"]
    means = [share * triple[f"{pair} & 1"] + (1 - share) * triple[f"{pair} & -1"] for pair in tables["a & b"].index]
    assert means == pytest.approx([0] * 4, abs=1e-3)
    assert triple.abs().min() > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("max_grid_cells", [0, 2_000], ids=["comparisons", "grid"])
def test_a_number_on_or_beside_an_edge_is_in_its_bin(max_grid_cells, monkeypatch, db):
    rng = random.Random(0)
    rows = [
        {"x": math.exp(3 * z), "y": "leave" if z + rng.gauss() > 0 else "stay"}
        for z in (rng.gauss() for _ in range(800))
    ]
    monkeypatch.setattr(LIMITS, "max_grid_cells", max_grid_cells)
    model = sqlnb.fit(rows, "y", tune=True)
    edges, table = model.kinds["x"].edges, get_log_odds_tables(model)["x"]
    values = [-1e300, *(math.nextafter(edge, side) for edge in edges for side in (edge, math.inf)), 1e300]
    db.register("t", pd.DataFrame({"x": values}))
    text = model.sql("t", keep=[], contributions=True, reasons_for="leave")
    assert ("LN(" in text) == bool(max_grid_cells)
    assert [row[-1] for row in db.sql(text).fetchall()] == pytest.approx(
        [table[find_bin(table.index, x)] for x in values]
    )
