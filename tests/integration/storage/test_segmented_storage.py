"""The segment key in a stored model's checksum, and scripts over a model with the other columns."""

from contextlib import suppress

import pytest

import sqlnb
from tests.support.marks import except_spark
from tests.support.repetitions import exhaustive_on_slow_engines

ROWS = [
    {"region": region, "x": x, "y": y} for region, x, y in zip(["east", "west"] * 3, "ppqqpq", "abbaab", strict=True)
]


@pytest.mark.engines("duckdb", "sqlite", "postgres", "mysql")
def test_the_checksum_covers_the_segment_key(warehouse):
    sqlnb.fit(ROWS, "y", by="region", **warehouse.options)
    assert sqlnb.load(**warehouse.options).rows == 6
    warehouse.run("UPDATE model_likelihoods SET nb_segment = CASE nb_segment WHEN 'east' THEN 'west' ELSE 'east' END")
    with pytest.raises(sqlnb.CorruptModelError, match="checksum"):
        sqlnb.load(**warehouse.options)


@except_spark
@exhaustive_on_slow_engines
@pytest.mark.slow
@pytest.mark.parametrize(("old", "new", "word"), [((), "region", "without"), ("region", (), "with")])
def test_a_script_over_a_model_with_other_segments(warehouse, old, new, word):
    scripts = [sqlnb.fit(ROWS, "y", features="x", by=by).script(dialect=warehouse.dialect) for by in (old, new)]

    def run_script(statements):
        for statement in statements:
            warehouse.run(statement)

    run_script(scripts[0])
    recreates_tables = warehouse.dialect in ("clickhouse", "trino")
    if recreates_tables:
        run_script(scripts[1])
    else:
        with pytest.raises(Exception, match=f"model_statistics belongs to a model {word} segments"):
            run_script(scripts[1])
    for statement in scripts[1] if warehouse.dialect in ("duckdb", "sqlite", "postgres", "mysql") else ():
        with suppress(Exception):  # as psql does
            warehouse.run(statement)
    assert ("by" in sqlnb.load(**warehouse.options).settings) == bool(new if recreates_tables else old)
