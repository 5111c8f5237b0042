"""The two parts of a term of the score: a transform of a column, and a distribution of the result in each class."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Transform:
    """`sql_templates/transforms/<name>.sql` defines `apply(column, term)`, the SQL for what a row gives."""

    name: str
    output: Literal["value", "tokens", "number"]
    reads_number: bool = True  # its column is converted to a DOUBLE
    rejects_negatives: bool = False


@dataclass(frozen=True)
class Distribution:
    """`sql_templates/distributions/<name>.sql` defines its formulas over the `statistics`. See categorical.sql there.

    `counts` are the weighted count of each value or token or, of a number, its sum. `moments` are a mean and variance.
    """

    name: str
    statistics: Literal["counts", "moments"] = "counts"
    pool_id: int | None = None  # the numeric columns with one pool form one count vector
    sum_label: str = "count"  # the value under which a number's sum is stored
    has_baseline: bool = False  # a document adds a constant, whatever its tokens


CATEGORY = Transform("category", "value", reads_number=False)
COMBINATION = Transform("combination", "value", reads_number=False)
BIN = Transform("bin", "value")
TOKENS = Transform("tokens", "tokens", reads_number=False)
NUMBER = Transform("number", "number")
COUNT = Transform("count", "number", rejects_negatives=True)
PRESENCE = Transform("presence", "number")

CATEGORICAL = Distribution("categorical", pool_id=-1)
COMPLEMENT = Distribution("complement", pool_id=-2)
BERNOULLI = Distribution("bernoulli", sum_label="> 0", has_baseline=True)
POISSON = Distribution("poisson")
GAUSSIAN = Distribution("gaussian", "moments")
