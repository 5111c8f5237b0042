"""Amazon Athena."""

from dataclasses import replace

from sqlnb.sql.dialects.trino import TRINO

ATHENA = replace(
    TRINO,
    name="athena",
    max_statement_bytes=262_144,
    max_name_bytes=255,
    plain_names_only=True,
    has_table_dependents=False,
)
