"""What `sqlnb fit` and `sqlnb predict` do with the mixed workload, as a script for speed.py to time."""

import pickle
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet
from peers import NaiveBayes
from workloads import MIXED

verb, path, *output = sys.argv[1:]
saved, table = Path(path).with_suffix(".pickle"), duckdb.connect(path, read_only=True).table("t")
if verb == "fit":
    saved.write_bytes(pickle.dumps(NaiveBayes(MIXED).fit(table.select(*MIXED.features, "y").to_arrow_table())))
else:
    scored = pickle.loads(saved.read_bytes()).predict(table.select(*MIXED.features, "id").to_arrow_table())
    pyarrow.parquet.write_table(scored, output[0])
