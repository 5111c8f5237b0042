"""Accuracy of the textbook and the tuned model on public tables, beside scikit-learn, LightGBM and CatBoost.

    python benchmarks/accuracy.py DATA [NAME ...] [--peers peers.csv]

DATA holds manifest.json, baselines.csv and a Parquet file per table, with the columns `label` and `is_test`.
accuracy_peers.py writes peers.csv.
"""

import argparse
import csv
import json
import sys
import time
import warnings
from pathlib import Path
from statistics import mean

import duckdb

import sqlnb
from sqlnb.formatting import Table


def measure_model(path, columns, **options):
    with duckdb.connect(config={"threads": 1}) as db:
        for table, condition in {"train": "NOT is_test", "test": "is_test"}.items():
            db.read_parquet(str(path)).filter(condition).create(table)
        kinds = dict.fromkeys(columns["numeric"], "gaussian") | dict.fromkeys(columns["categorical"], "categorical")
        kinds |= {columns["text"]: options.pop("text", "multinomial")} if columns["text"] else {}
        start = time.process_time()
        model = sqlnb.fit("train", "label", db=db, features=kinds, kinds=kinds, **options)
        seconds = time.process_time() - start
        report = model.evaluate("test")
    return 100 * (1 - report.accuracy), report.log_loss, seconds


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path else []


def main(directory, names, peers_path):
    manifest = json.loads((directory / "manifest.json").read_text())
    baselines = {
        (row["dataset"], row["model"]): (100 * (1 - float(row["accuracy"])), float(row["log_loss"]))
        for row in read_csv(directory / "baselines.csv")
    }
    peers = {}
    for row in read_csv(peers_path):
        peers.setdefault(row["system"], {})[row["table"]] = 100 * float(row["error"]), float(row["log_loss"])
    tabular, text = [], []
    for name in names or manifest:
        path, columns = directory / f"{name}.parquet", manifest[name]
        print(name, file=sys.stderr)
        tuned = measure_model(path, columns, tune=True)
        in_sql = measure_model(path, columns, tune="sql")[:2]
        if columns["text"]:
            for kind in ("multinomial", "bernoulli", "complement"):
                text.append((name, kind, *measure_model(path, columns, text=kind)[:2], *baselines[name, f"{kind}_nb"]))
            text += [(name, "tuned", *tuned[:2], None, None), (name, "tuned in SQL", *in_sql, None, None)]
        else:
            others = [figure for by_table in peers.values() for figure in by_table[name]]
            tabular.append(
                (name, baselines[name, "nb_mixed"][0], *measure_model(path, columns)[:2], *tuned, *in_sql, *others)
            )
    if tabular:
        headings = ["table", "sklearn NB %", "textbook %", "loss", "tuned %", "loss", "CPU seconds", "SQL %", "loss"]
        headings += [heading for system in peers for heading in (f"{system} %", "loss")]
        means = ("mean", *map(mean, list(zip(*tabular, strict=True))[1:]))
        print(Table(headings, [*tabular, means], "Error and log loss on the test rows"))
        print(f"Tuned is at worst {max(row[4] - row[2] for row in tabular):+.2f} points from textbook.\n")
    if text:
        print(Table(["table", "kind", "error %", "loss", "sklearn %", "loss"], text))


if __name__ == "__main__":
    warnings.simplefilter("ignore", sqlnb.DataWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", dest="peers_path", type=Path)
    main(**vars(parser.parse_args()))
