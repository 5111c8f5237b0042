"""Each way of finding a value's likelihoods gives the results of the long layout on stored likelihoods."""

import random

import pytest

import sqlnb
from sqlnb.spec.limits import LIMITS

VALUES = ["Basic", "it's", 'say "hi"', "back\\slash", "null", "{a}", "${b}", "Émile", "US", "us", ".", " ", None]
NEW_VALUES = [*VALUES, " BASIC.", "émile", "Us", "unseen"]
OUTPUTS = {"keep": "id", "probabilities": True, "reasons": 1}


def generate_rows(row_count, values, class_count=3):
    rng = random.Random(0)
    rows = [{"id": id_, "plan": values[id_ % len(values)], "level": rng.choice([1, 2, 3])} for id_ in range(row_count)]
    labels = {"US": 0, "us": 1}  # These spellings predict different classes, so they stay distinct.
    return [
        row | {"flag": rng.random() < 0.5, "y": labels.get(row["plan"], rng.randrange(class_count))} for row in rows
    ]


def fit(rows, **options):
    return sqlnb.fit(rows, "y", exclude="id", kinds={"level": "categorical"}, **options)


def predict(model, rows):
    return sorted(model.predict(rows, **OUTPUTS).fetchall())


@pytest.mark.slow
@pytest.mark.essential
@pytest.mark.engines("postgres", "spark")
def test_arrays_on_other_engines(warehouse, monkeypatch):
    rows, new = generate_rows(260, VALUES), generate_rows(len(NEW_VALUES), NEW_VALUES)
    expected = [pytest.approx(row) for row in predict(fit(rows), new)]
    model = fit(rows).save(warehouse.db, dialect=warehouse.dialect)
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", 0)
    result = model.predict(new, **OUTPUTS)
    assert "nb_lookup" not in result.sql
    assert sorted(result.fetchall()) == expected


@pytest.mark.parametrize("min_cells", [0, 10**9], ids=["pivoted through lists", "derived for the rows' values"])
def test_a_sparse_model_of_many_classes(min_cells, monkeypatch):
    rows, new = generate_rows(260, VALUES, 40), generate_rows(len(NEW_VALUES), NEW_VALUES)[2:]
    expected = [pytest.approx(row) for row in predict(fit(rows), new)]
    for limit in ("max_stored_likelihoods", "max_cached_sparsity", "max_array_size"):
        monkeypatch.setattr(LIMITS, limit, 0)
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", min_cells)
    model = fit(rows)
    assert ("SEMI JOIN" if min_cells else "l.class_ids") in model.predict(new).sql
    assert predict(model, new) == expected


def test_single_rows_of_known_and_new_spellings():
    model, new = fit(generate_rows(260, VALUES)), generate_rows(len(NEW_VALUES), NEW_VALUES)
    assert [row for record in new for row in predict(model, [record])] == list(map(pytest.approx, predict(model, new)))
