"""Processor seconds of a job at each planner threshold, planned both ways. A ratio above 2 is a cliff.

python benchmarks/thresholds.py [LIMIT ...]
"""

import sys
import time
import warnings
from bisect import bisect_left
from functools import partial
from unittest.mock import patch

import duckdb
import workloads
from jobs import fit, predict

import sqlnb
from sqlnb.formatting import Table
from sqlnb.scoring.plan import plan_scoring
from sqlnb.spec.limits import LIMITS
from sqlnb.sql.dialects import DUCKDB

NEVER = 10**15


def prepare_fit(db, **shape):
    workloads.create_mixed_table(db, **shape)
    return partial(fit, db)


def prepare_predict(db, rows=200_000, **shape):
    workloads.create_mixed_table(db, rows, **shape)
    return partial(predict, fit(db))


def prepare_layout(db, classes, **shape):
    """Scores as many rows as the planner first takes the wide layout for."""
    workloads.create_mixed_table(db, 50_000, classes, **shape)
    model = fit(db)

    def is_wide(row_count):
        return (
            plan_scoring(model.spec, classes, DUCKDB, row_count, model._snapshot.get_vocabulary_sizes).layout == "wide"
        )

    db.execute(f"CREATE TABLE few AS FROM t LIMIT {bisect_left(range(50_000), True, key=is_wide)}")
    return partial(predict, model, "few")


def prepare_fit_and_predict(db, **shape):
    workloads.create_mixed_table(db, **shape)
    return lambda: predict(fit(db))


def prepare_one_row(db, **shape):
    workloads.create_mixed_table(db, **shape)
    model = fit(db, features=["k0"]).save(None)
    return lambda: model.predict([{"k0": "v1"}]).to_arrow_table()


# Each limit, the job's name, and how to prepare a job of that limit's size.
JOBS = [
    ("large_table_row_count", "fit", partial(prepare_fit, rows=LIMITS.large_table_row_count)),
    ("sparse_sample_row_count", "fit", partial(prepare_fit, rows=LIMITS.sparse_sample_row_count)),
    ("max_feature_groups", "fit", partial(prepare_fit, rows=100_000, values=[200] * 250, numbers=1)),
    ("max_stored_likelihoods", "fit, predict", partial(prepare_fit_and_predict, rows=400_000, values=[40_000])),
    ("max_cached_sparsity", "one row", partial(prepare_one_row, rows=130_000, classes=30, values=[10_000])),
    ("wide_layout_min_cells", "4 features", partial(prepare_layout, classes=2, values=[5, 5], numbers=2)),
    ("wide_layout_min_cells", "20 features", partial(prepare_layout, classes=5)),
    ("wide_layout_min_cells", "500 features", partial(prepare_layout, classes=5, values=[20] * 250, numbers=250)),
    ("wide_layout_min_cells", "200 classes", partial(prepare_layout, classes=200, values=[20], numbers=1)),
    ("wide_layout_min_cells", "2,000 classes", partial(prepare_layout, classes=2_000, values=[20], numbers=1)),
    ("max_array_size", "predict", partial(prepare_predict, rows=1_000_000, values=[2_400] * 3, numbers=1)),
    ("max_linear_search_size", "predict", partial(prepare_predict, values=[24] * 10, numbers=1)),
    ("max_classes_with_own_array", "predict", partial(prepare_predict, classes=3)),
    ("max_classes_pivoted_by_case", "predict", partial(prepare_predict, classes=12, values=[20_000], numbers=1)),
    ("min_polynomial_terms", "predict", partial(prepare_predict, values=[2], numbers=3)),
    ("min_list_product_size", "predict", partial(prepare_predict, classes=7, values=[2])),
]


def measure_job(job, limit, value):
    seconds = []
    with patch.object(LIMITS, limit, value):
        while len(seconds) < 3 and sum(seconds) < 3:
            start = time.process_time()
            job()
            seconds.append(time.process_time() - start)
    return min(seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sqlnb.DataWarning)
    results = []
    for limit, name, prepare_job in JOBS:
        if limit in sys.argv[1:] or not sys.argv[1:]:
            with duckdb.connect() as db:
                job = prepare_job(db)
                times = [measure_job(job, limit, value) for value in (NEVER, 0)]
            results.append([limit, name, *(f"{seconds:.3g}" for seconds in times), f"{max(times) / min(times):.1f}"])
            print(*results[-1], sep=" | ", file=sys.stderr)
    print(Table(["limit", "job", "below, s", "above, s", "ratio"], results))
