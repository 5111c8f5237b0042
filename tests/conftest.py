import shutil
import sys
from collections import defaultdict

import duckdb
import pandas as pd
import pytest

import sqlnb
from sqlnb.scoring.plan import plan_scoring
from sqlnb.spec.limits import LIMITS
from tests.support import engines
from tests.support.examples import PENGUINS, WEATHER, create_weather_database
from tests.support.marks import LAYOUTS

# Fixtures that start a program which the test extra does not install.
EXTERNAL_FIXTURES = {"browser", "dbt_build", "package_build", "query_client", "sqlfluff"}
# ZetaSQL takes half a minute for each. The other engines run them, and `.ci/run --all` runs them there.
BIGQUERY_REPETITIONS = {
    "test_200_features",
    "test_a_script_trains_the_model_of_a_fit_and_loads",
    "test_every_engine_derives_and_explains_the_same_model",
    "test_held_out_partition_equals_a_fit_of_the_other_folds",
    "test_outlier_in_one_of_1000_folds_costs_the_other_rows_no_precision",
}


def pytest_report_header():
    return f"engines: {', '.join(engines.SELECTED_ENGINES)} (SQLNB_ENGINES selects more)"


def get_engine_name(item):
    return item.callspec.params.get("warehouse") if hasattr(item, "callspec") else None


def is_applicable(item):
    return all(get_engine_name(item) in marker.args for marker in item.iter_markers("engines"))


def defer_alternate_layouts(items):
    """Where a test has several cases in both layouts, the default run takes each case in one, alternating."""
    cases = defaultdict(lambda: defaultdict(list))
    for item in items:
        if hasattr(item, "callspec") and not item.get_closest_marker("slow"):
            cases[item.function][item.callspec.params.get("layout")].append(item)
    for by_layout in cases.values():
        if len(by_layout["long"]) == len(by_layout["wide"]) > 1:
            for item in by_layout["long"][::2] + by_layout["wide"][1::2]:
                item.add_marker(pytest.mark.slow)


def add_derived_markers(item):
    engine_name = get_engine_name(item)
    for gap in item.iter_markers("engine_gap"):
        if engine_name in gap.args:
            item.add_marker(pytest.mark.xfail(strict=True, **gap.kwargs))
    if engine_name in ("spark", "trino") and not item.get_closest_marker("essential"):
        item.add_marker(pytest.mark.exhaustive)
    if engine_name == "bigquery" and item.originalname in BIGQUERY_REPETITIONS:
        item.add_marker(pytest.mark.exhaustive)
    if EXTERNAL_FIXTURES & set(item.fixturenames):
        item.add_marker(pytest.mark.external)
        item.add_marker(pytest.mark.slow)
    # With --dist loadgroup, one worker pays for an engine's session or a module's fixtures.
    if engine_name in engines.EXTERNAL_ENGINES:
        item.add_marker(pytest.mark.external)
        item.add_marker(pytest.mark.xdist_group(engine_name))
    elif item.get_closest_marker("slow"):
        item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = filter(is_applicable, items)
    defer_alternate_layouts(items)
    for item in items:
        add_derived_markers(item)
    # The slowest engines start first, so that parallel workers finish together.
    ranks = {name: rank for rank, name in enumerate(engines.EXTERNAL_ENGINES)}
    items.sort(key=lambda item: ranks.get(get_engine_name(item), len(ranks)))


def pytest_make_parametrize_id(val):
    """Compressed bytes contain a timestamp, and parallel workers must agree on every test's id."""
    return "bytes" if isinstance(val, bytes) else None


@pytest.fixture
def db():
    with duckdb.connect() as connection:
        yield connection


@pytest.fixture(params=engines.SELECTED_ENGINES)
def warehouse(request):
    return engines.connect(request.param)


@pytest.fixture(params=["long", "wide"])
def layout(request, monkeypatch):
    """Forces a scoring layout, which the planner otherwise chooses by size. `every_lookup_method` adds variants."""
    monkeypatch.setattr(LIMITS, "wide_layout_min_cells", 0)
    if request.param == "long":
        monkeypatch.setattr(LIMITS, "max_wide_expressions", 0)
    if request.param == "wide from counts":
        monkeypatch.setattr(LIMITS, "max_stored_likelihoods", 0)
    if request.param in ("wide with joins", "wide from counts"):
        monkeypatch.setattr(LIMITS, "max_array_size", 0)
    planned_layouts = set()

    def record_layout(*arguments, **options):
        plan = plan_scoring(*arguments, **options)
        planned_layouts.add(plan.layout)
        return plan

    for name, module in list(sys.modules.items()):
        if name.startswith("sqlnb.") and vars(module).get("plan_scoring") is plan_scoring:
            monkeypatch.setattr(module, "plan_scoring", record_layout)
    yield request.param
    assert LAYOUTS[request.param] in planned_layouts


@pytest.fixture(scope="session")
def penguins():
    return pd.read_csv(PENGUINS)


@pytest.fixture(scope="session")
def weather_model():
    """An in-memory model of WEATHER. Tests share it, so none may update or close it."""
    return sqlnb.fit(WEATHER, "Play")


@pytest.fixture(scope="session")
def weather_database(tmp_path_factory):
    return create_weather_database(tmp_path_factory.mktemp("weather") / "shop.duckdb")


@pytest.fixture
def path(weather_database, tmp_path):
    """A DuckDB file with the tables `weather` and `sunny` and the model `play`."""
    return shutil.copy(weather_database, tmp_path / "shop.duckdb")
