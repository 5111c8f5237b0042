"""Describes stored models and their versions from the manifests, without reading or verifying the other tables."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlnb.engines import Engine
from sqlnb.errors import Error, warn
from sqlnb.spec.dates import get_source_kinds
from sqlnb.storage import sql_models
from sqlnb.storage.catalog import ModelCatalog, list_catalogs
from sqlnb.storage.history import LogEntry
from sqlnb.storage.manifest import create_corruption_error, read_manifests


class ModelListing(NamedTuple):
    name: str
    target: str | None = None
    classes: int | None = None
    features: int | None = None
    rows: int | None = None
    version: int | None = None
    time: str | None = None


def describe_models(engine: Engine, schema: str | None = None) -> Iterator[ModelListing]:
    """A model that cannot be read gives a warning, and only its name."""
    for catalog in list_catalogs(engine, schema):
        try:
            yield _describe_model(catalog)
        except Error as error:
            warn(str(error))
            yield ModelListing(catalog.name)


def _describe_model(catalog: ModelCatalog) -> ModelListing:
    engine = catalog.engine
    if table := catalog.find_model_table():
        model = sql_models.read_model_table(engine, table)
        spec, statistics, entry = model.spec, model.tables["statistics"], LogEntry()
    elif manifests := read_manifests(catalog):
        spec, entry = manifests[-1].parse_spec(catalog), manifests[-1].history.log[-1]
        statistics = catalog.get_table("statistics" + manifests[-1].suffix)
        if entry.row_count is None and not catalog.is_owned("statistics" + manifests[-1].suffix):
            raise create_corruption_error(catalog, "its statistics are missing or have other columns")
    else:
        raise create_corruption_error(catalog, "its manifest cannot be read")
    class_count, row_count = entry.class_count, entry.row_count
    if row_count is None:  # Format 1 and SQL record neither.
        [counts] = engine.fetch(engine.dialect.macros("storage/manifest").count_classes_and_rows(statistics))
        class_count, row_count = map(int, counts)
    feature_count = len(get_source_kinds(spec))
    return ModelListing(
        catalog.name, spec.target.name, class_count, feature_count, row_count, entry.version, entry.time
    )
