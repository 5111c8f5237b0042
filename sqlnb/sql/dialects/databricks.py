"""Databricks SQL."""

from dataclasses import replace

from sqlnb.sql.dialects.spark import SPARK

DATABRICKS = replace(
    SPARK,
    name="databricks",
    functions={
        # Without these it joins. They are fast only if the planner folds FROM_JSON, which is unconfirmed here.
        **{name: sql for name, sql in SPARK.functions.items() if name not in ("read_map", "read_array")},
        "exact": "({0} COLLATE UTF8_BINARY)",
        "items": "LATERAL POSEXPLODE({0}) AS e (item_index, token)",
    },
    max_name_bytes=255,
    max_statement_bytes=16 << 20,
    fence_clause=None,
    plain_names_only=True,
    has_row_deletes=True,
    has_table_dependents=True,
)
