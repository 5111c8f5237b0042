"""A segmented model beside a scikit-learn loop, and beside an unsegmented model."""

import numpy as np
from timing import compare_times

import sqlnb

CARDINALITIES = (2, 3, 5, 8, 20)
CATEGORIES, NUMBERS = ([f"{prefix}{index}" for index in range(len(CARDINALITIES))] for prefix in "cx")


def create_rows(db, segment_count, row_count):
    columns = [
        f"'v' || hash(id, {index}) % ({size} + label) AS c{index}, random() + label / 5 AS x{index}"
        for index, size in enumerate(CARDINALITIES)
    ]
    db.execute(f"""CREATE OR REPLACE TABLE customers AS SELECT id, tenant, label, {", ".join(columns)} FROM (
        SELECT range AS id, (hash(id, 'tenant') % {segment_count})::INT AS tenant, (random() < 0.3)::INT AS label
        FROM range({row_count})); CHECKPOINT""")


def fit_in_loop(db):
    from sklearn.naive_bayes import CategoricalNB, GaussianNB

    table = db.table("customers").to_arrow_table()
    codes = np.column_stack([table[name].combine_chunks().dictionary_encode().indices for name in CATEGORIES])
    numbers, labels = np.column_stack([table[name] for name in NUMBERS]), table["label"].to_numpy()
    order = np.argsort(tenants := table["tenant"].to_numpy())
    for rows in np.split(order, np.flatnonzero(np.diff(tenants[order])) + 1):
        CategoricalNB().fit(codes[rows], labels[rows])
        GaussianNB().fit(numbers[rows], labels[rows])


def compare_segments(db, row_count):
    create_rows(db, 300, row_count)
    label, options = f"300 segments, {row_count:,} rows", {"features": CATEGORIES + NUMBERS, "db": db, "replace": True}
    model, _ = compare_times(
        f"{label}: fit",
        "export route in a loop",
        lambda: sqlnb.fit("customers", "label", by="tenant", **options),
        lambda: fit_in_loop(db),
    )
    unsegmented = sqlnb.fit("customers", "label", name="unsegmented", **options)
    result, _ = compare_times(
        f"{label}: predict",
        "sqlnb unsegmented",
        lambda: model.predict("customers", keep="tenant").to_arrow_table(),
        lambda: unsegmented.predict("customers", keep="tenant").to_arrow_table(),
    )
    rows = db.table("customers").filter("tenant = 0")
    expected = sqlnb.fit(rows, "label", name="alone", **options).predict(rows).df()["confidence"]
    assert np.allclose(np.asarray(result["confidence"])[np.asarray(result["tenant"]) == 0], expected)


def benchmark_segments(db):
    for row_count in (500_000, 5_000_000):
        compare_segments(db, row_count)
