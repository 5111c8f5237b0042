"""The functions that fit, load, list, compare and drop models."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Literal, Unpack

from sqlnb.analysis.comparison import Comparison
from sqlnb.engines import connect
from sqlnb.errors import OptionError
from sqlnb.kinds import Kind
from sqlnb.model import Model
from sqlnb.result import Result
from sqlnb.sources.source import get_access_mode
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.options import FitOptions, Names
from sqlnb.storage.catalog import erase_deleted_data, list_catalogs
from sqlnb.storage.listing import ModelListing, describe_models
from sqlnb.workflows.classify import prepare_classification
from sqlnb.workflows.compare import compare_models
from sqlnb.workflows.save import connect_repository, create_repository, fit_and_save


def fit(
    source: Any,
    target: str,
    *,
    db: Any = None,
    dialect: str | None = None,
    name: str = "model",
    features: Names | None = None,
    exclude: Names = (),
    kinds: Mapping[str, Kind | str] | None = None,
    alpha: float = 1.0,
    ddof: int = 1,
    var_smoothing: float = 0.0,
    priors: str | Mapping[Any, float] | None = None,
    weight: str | None = None,
    exact: Names = (),
    tune: bool | Literal["sql"] | Model = False,
    max_interactions: int | None = None,
    groups: str | None = None,
    by: Names = (),
    pooling: float = 0.0,
    replace: bool = False,
    keep_versions: int | None = None,
) -> Model:
    """Trains a model on the labelled rows of `source`, and stores it in `db` (without one, in memory).

    source: a table name, a file, `sqlnb.query(...)`, a DataFrame, an Arrow table, a relation or a list of dicts.
    db: a path, a URL, an open connection or a SparkSession. `dialect` names the SQL of a DB-API connection.
    features, exclude: the columns to use, or not to. By default, all that can be features.
    kinds: overrides how a column is modelled, as in `{"zip": "categorical"}`.
    alpha: the count that smoothing adds to every value.
    ddof: a variance divides by n - ddof. var_smoothing: adds this share of the column's variance.
    priors: "uniform", or a mapping of class to share. By default, each class's share of the rows.
    weight: a column of how many times each row counts.
    exact: the columns whose text is compared exactly as written. In the others, variant spellings are one value.
    tune: choose bins, interactions, weights and calibration from the rows, for accuracy.
        "sql" learns only bins and weights, and no row leaves the engine.
        Given a model, it takes all of that model's choices and settings instead, so the two can be merged.
    max_interactions: the most pairs and triples of columns that tuning adds: 25 by default, and 0 for a scorecard.
    groups: a column, such as a customer's id. Tuning holds out the rows with one value of it together.
    by: the columns whose every combination of values is a segment with a model of its own.
    pooling: shrinks each segment toward the model of all rows, by the weight of this many rows.
    replace: overwrite a model of the same name.
    keep_versions: from now on, retain this many versions before the current one. By default a refit leaves the
        number as it is, and a new model retains none.
    """
    fit_options = FitOptions(
        target, features, exclude, kinds, alpha, ddof, var_smoothing, priors, weight, tune, exact, max_interactions,
        groups, by, pooling,
    )  # fmt: skip
    with connect_repository(db, name, dialect, create=True) as repository:
        return Model(
            repository, fit_and_save(repository, source, fit_options, overwrite=replace, keep_versions=keep_versions)
        )


@contextmanager
def fit_and_predict(
    train: Any, new: Any, fit_options: FitOptions, db: Any, **options: Any
) -> Iterator[tuple[Model, Result]]:
    """Fits a model that is never stored, and predicts `new` or, without it, the rows that have no label."""
    with closing(connect(db)) as engine, engine.acquire_connection("read"), ExitStack() as temp_tables:
        snapshot, rows = prepare_classification(engine, train, new, fit_options, temp_tables)
        model = Model(create_repository(engine, "model"), snapshot)
        yield model, model.predict(rows, **options)


def load(db: Any, name: str = "model", *, dialect: str | None = None, version: int | None = None) -> Model:
    """Opens a stored model. A DuckDB file is closed after it is read, so the model holds no lock.

    With `version`, the model stays at that current or retained version, and is read-only.
    """
    with connect_repository(db, name, dialect) as repository, repository.engine.acquire_connection("read"):
        return Model(repository, repository.load(version))


def list_models(db: Any, *, dialect: str | None = None, schema: str | None = None) -> list[str]:
    """The names of the models stored in a database, or only in its `schema`."""
    with closing(connect(db, dialect)) as engine, engine.acquire_connection("read"):
        return [catalog.name for catalog in list_catalogs(engine, schema)]


def list_model_details(db: Any) -> list[ModelListing]:
    """What `sqlnb list` shows. It reads only the manifests."""
    with closing(connect(db)) as engine, engine.acquire_connection("read"):
        return list(describe_models(engine))


def compare(
    baseline: Model, candidate: Model, source: Any, *, confidence: float = 0.95, **decision: Unpack[DecisionOptions]
) -> Comparison:
    """Measures two models or versions on the same labelled rows, with a paired interval for each difference.

    It runs in the database of `baseline`. Each model applies its stored threshold or costs, unless the call gives some.
    """
    if not (isinstance(baseline, Model) and isinstance(candidate, Model)):
        raise OptionError("compare takes two models. Open a version with sqlnb.load(db, name, version=...).")
    with candidate._acquire_snapshot() as second, baseline._acquire_snapshot(get_access_mode(source)) as first:
        labels = f"{baseline.name}@{first.version}", f"{candidate.name}@{second.version}"
        return compare_models(first, second, labels, source, confidence, decision)


def drop(db: Any, name: str = "model", *, dialect: str | None = None) -> None:
    """Removes a stored model with its retained versions, and nothing else."""
    with closing(connect(db, dialect)) as engine, engine.acquire_connection("write"):
        create_repository(engine, name).drop()
        erase_deleted_data(engine)
