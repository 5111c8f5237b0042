"""Seeded rows from a known model, and checks of a tuned model's explanations that use only its predictions."""

import math
import random

import numpy as np
import pandas as pd

PLAN_EFFECTS = {"Monthly": 1.5, "Yearly": -0.5, "R & D.": -1.5}


def generate_customers(row_count, seed):
    """The log odds of `leave` are a step per plan, a trend in `spend`, and the product of `region` and `age`."""
    rng, rows = random.Random(seed), []
    for index in range(row_count):
        plan, region = rng.choice(list(PLAN_EFFECTS)), rng.choice(["north", "south"])
        age, spend = rng.randrange(20, 60), None if rng.random() < 0.1 else round(rng.uniform(0, 100), 2)
        log_odds = PLAN_EFFECTS[plan] + (2 if spend is None else (spend - 50) / 25)
        log_odds += 2.5 if (region == "north") == (age < 40) else -2.5
        label = "leave" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "stay"
        row = {"plan": plan, "region": region, "age": age, "spend": spend, "noise": rng.choice("rst")}
        rows.append({"id": index, **row, "y": label})
    return rows


TRAIN, TEST = generate_customers(1500, 0), generate_customers(200, 1)


def measure_reason_direction(model, rows, reference_rows):
    """The share of reasons for which the values of `reference_rows` lower the predicted class's mean log odds."""
    frame, reference = pd.DataFrame(rows), pd.DataFrame(reference_rows)
    scored = model.predict(frame, keep=[], reasons=2).df()
    cited = scored[["reason_1", "reason_2"]].stack().dropna().str.partition(" = ")[0].droplevel(1)
    replaced = pd.concat(
        frame.loc[[index] * len(reference)].assign(**{column: reference[column].to_numpy()})
        for index, column in cited.items()
    )
    probabilities = model.predict(replaced, keep=[], probabilities=True).df().iloc[:, 2:].to_numpy()
    predicted = scored["prediction"].map(model.classes.index)[replaced.index]
    after = probabilities[np.arange(len(replaced)), predicted].reshape(len(cited), -1)
    before = scored["confidence"][cited.index].to_numpy()
    return np.mean(np.log(after / (1 - after)).mean(axis=1) < np.log(before / (1 - before)))
