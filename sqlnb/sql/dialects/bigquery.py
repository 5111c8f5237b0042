"""BigQuery."""

from collections.abc import Sequence

from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.fragments import Sql, format_sql, identifier


class BigQueryDialect(Dialect):
    def get_current_schema(self) -> None:
        """The default dataset has no function that names it."""

    def get_information_schema(self, schema: Sequence[str]) -> Sql:
        """Each dataset has its own."""
        return format_sql(t"{identifier(*schema)}.INFORMATION_SCHEMA") if schema else Sql("INFORMATION_SCHEMA")

    def split_backquoted(self, name: str) -> list[str]:
        return name.split(".")


BIGQUERY = BigQueryDialect(
    "bigquery",
    functions={
        "epoch_seconds": "UNIX_SECONDS(TIMESTAMP({0}, 'UTC'))",
        "zoned_epoch_seconds": "UNIX_SECONDS({0})",
        "compose": "NORMALIZE({0})",
        "find_matches": "REGEXP_EXTRACT_ALL({0}, {1})",
        "join_list": "ARRAY_TO_STRING(ARRAY(SELECT CAST(i AS STRING) FROM UNNEST({0}) AS i WITH OFFSET AS o "
        "ORDER BY o), CHR(31))",
        "split_list": "SPLIT({0}, CHR(31))",
        "items": "CROSS JOIN UNNEST({0}) AS nb_item WITH OFFSET AS nb_position",
        "item": "nb_item",
        "item_index": "nb_position",
        "raise_error": "ERROR({0})",  # A failed cast truncates the text.
        "raise_if": "ERROR(CASE WHEN {0} THEN {1} END)",
    },
    zoned_type_name="timestamp",
    plain_names_only=True,
    max_statement_bytes=1_000_000,
    has_star_exclude=True,
    ignores_column_case=True,
    has_decimal_casts=False,
    binary_collation=Sql("''"),
    merge_method="merge",
)
