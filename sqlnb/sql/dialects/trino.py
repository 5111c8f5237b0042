"""Trino."""

from sqlnb.sql.dialects.base import Dialect

TRINO = Dialect(
    "trino",
    functions={
        "epoch_seconds": "TO_UNIXTIME(IF(TYPEOF({0}) LIKE '%zone', CAST({0} AS TIMESTAMP(6) WITH TIME ZONE), "
        "WITH_TIMEZONE(CAST({0} AS TIMESTAMP(6)), 'UTC')))",
        "interval_seconds": "TO_MILLISECONDS({0}) / 1e3",
        "fraction_text": "IF({0} IS NOT NULL, FORMAT('%s', {0}))",  # A cast gives 1.5E0.
        "narrow_single": "IF({0} = CAST({0} AS REAL), CAST(FORMAT('%s', CAST({0} AS REAL)) AS DOUBLE), {0})",
        "compose": "NORMALIZE({0})",
        "find_matches": "REGEXP_EXTRACT_ALL({0}, {1})",
        "join_list": "ARRAY_JOIN({0}, CHR(31))",
        "split_list": "SPLIT({0}, CHR(31))",
        "items": "CROSS JOIN UNNEST({0}) WITH ORDINALITY AS e (token, item_index)",
        "item": "e.token",
        "item_index": "e.item_index",
    },
    catalog_template="engines/trino_catalog",
    errors_abort_transaction=True,
    has_row_deletes=False,
    merge_method="merge",
    ignores_case=True,
    fold_case=str.lower,
    max_statement_bytes=1_000_000,
    max_joins=24,
    max_terms=300,
    unpivot_batch_size=50,
)
