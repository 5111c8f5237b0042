"""A naive Bayes classifier that trains and scores inside your database."""

from sqlnb.analysis.comparison import Comparison
from sqlnb.analysis.metrics import Evaluation
from sqlnb.api import compare, drop, fit, list_models, load
from sqlnb.errors import (
    ConcurrentWriteError,
    CorruptModelError,
    DataError,
    DataWarning,
    DuplicateBatchError,
    EngineError,
    Error,
    ModelNotFoundError,
    OptionError,
    UnsupportedFormatError,
)
from sqlnb.export.dbt import generate_dbt
from sqlnb.export.generation import generate
from sqlnb.kinds import Bernoulli, Binned, Categorical, Complement, DateParts, Elapsed, Gaussian, Multinomial, Poisson
from sqlnb.model import Model
from sqlnb.result import Result
from sqlnb.sources.files import file
from sqlnb.sources.source import query
from sqlnb.workflows.cross_validate import cross_validate

__all__ = [
    "Bernoulli",
    "Binned",
    "Categorical",
    "Comparison",
    "Complement",
    "ConcurrentWriteError",
    "CorruptModelError",
    "DataError",
    "DataWarning",
    "DateParts",
    "DuplicateBatchError",
    "Elapsed",
    "EngineError",
    "Error",
    "Evaluation",
    "Gaussian",
    "Model",
    "ModelNotFoundError",
    "Multinomial",
    "OptionError",
    "Poisson",
    "Result",
    "UnsupportedFormatError",
    "compare",
    "cross_validate",
    "drop",
    "file",
    "fit",
    "generate",
    "generate_dbt",
    "list_models",
    "load",
    "query",
]
