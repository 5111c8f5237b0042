"""Accuracy of LightGBM and CatBoost on the tables of accuracy.py, as CSV for its option --peers.

    python benchmarks/accuracy_peers.py DATA [NAME ...] > peers.csv

It needs the dependency group `peers`. CatBoost has no build for Python 3.15, so this file does not import sqlnb, and
runs in an environment of its own.
"""

import csv
import json
import sys
import time
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd


def predict_with_lightgbm(train, labels, test, categories):
    """Default parameters at a learning rate of 0.05, with the number of rounds chosen by 5-fold cross-validation."""
    class_count = int(labels.max()) + 1
    objective = {"objective": "binary"} if class_count == 2 else {"objective": "multiclass", "num_class": class_count}
    parameters = objective | {"learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    rows = lightgbm.Dataset(train, labels, categorical_feature=categories, free_raw_data=False)
    folds = np.random.default_rng(0).permutation(len(labels)) % 5
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(5)]
    history = lightgbm.cv(parameters, rows, 1000, splits, callbacks=[lightgbm.early_stopping(20, verbose=False)])
    probabilities = lightgbm.train(parameters, rows, len(next(iter(history.values())))).predict(test)
    return np.c_[1 - probabilities, probabilities] if class_count == 2 else probabilities


def predict_with_catboost(train, labels, test, categories):
    """Default parameters."""
    model = catboost.CatBoostClassifier(cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False)
    return model.fit(train, labels).predict_proba(test)


def measure_peers(path, columns):
    frame = pd.read_parquet(path).dropna(subset=["label"])
    labels, is_test = pd.factorize(frame["label"])[0], frame["is_test"].to_numpy()
    features = [pd.factorize(frame[name], use_na_sentinel=False)[0] for name in columns["categorical"]]
    features += [frame[name].to_numpy(float, na_value=np.nan) for name in columns["numeric"]]
    table = pd.DataFrame({f"x{index}": values for index, values in enumerate(features)})
    categories = list(table.columns[: len(columns["categorical"])])
    for system, predict in {"LightGBM": predict_with_lightgbm, "CatBoost": predict_with_catboost}.items():
        start = time.process_time()
        probabilities = predict(table[~is_test], labels[~is_test], table[is_test], categories)
        of_true_class = probabilities[np.arange(is_test.sum()), labels[is_test]]
        error = np.mean(probabilities.argmax(axis=1) != labels[is_test])
        yield system, error, -np.log(np.maximum(of_true_class, 1e-15)).mean(), time.process_time() - start


def main(directory, *names):
    manifest, writer = json.loads(Path(directory, "manifest.json").read_text()), csv.writer(sys.stdout)
    writer.writerow(["table", "system", "error", "log_loss", "cpu_seconds"])
    for name in names or (name for name in manifest if not manifest[name]["text"]):
        writer.writerows((name, *row) for row in measure_peers(Path(directory, f"{name}.parquet"), manifest[name]))
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
