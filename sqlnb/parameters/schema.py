"""The tables and columns of a stored model. Every name here is part of the format: see docs/storage-format.md.

A table's role is the part of its name after the model's, as `priors` in `churn_priors`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlnb.spec.model_spec import SEGMENT_KEY


@dataclass(frozen=True)
class TableSchema:
    columns: Mapping[str, str]  # the portable SQL type of each, in stored order
    checksum_groups: tuple[tuple[str, ...], ...] = ()  # Each group of columns is one sine in storage/manifest.sql.


def _parse_columns(declaration: str) -> dict[str, str]:
    return dict(column.split() for column in declaration.split(", "))


def add_segment_column(columns: Mapping[str, str], *, is_segmented: bool) -> dict[str, str]:
    """In a segmented model, the segment's key is the first column of every table but the manifest."""
    return ({SEGMENT_KEY: "TEXT"} if is_segmented else {}) | dict(columns)


MANIFEST_ROLE = "model"
FORMAT_COLUMN = "sqlnb_format"  # identifies a manifest of any format
MACRO_ROLES = ("predict", "explain", "evaluate", "drift")  # DuckDB only

TABLES = {
    MANIFEST_ROLE: TableSchema(
        _parse_columns(
            f"{FORMAT_COLUMN} INT, serial_number INT, revision TEXT, suffix TEXT, spec TEXT, spec_digest TEXT, "
            "tables_sum DOUBLE"
        )
    ),
    "statistics": TableSchema(
        _parse_columns(
            "feature_id INT, value TEXT, class TEXT, n BIGINT, weight DOUBLE, mean DOUBLE, mean_rest DOUBLE, "
            "squares DOUBLE, nonzero BIGINT, rounding DOUBLE"
        ),
        checksum_groups=(("weight", "mean", "squares"),),
    ),
    "priors": TableSchema(
        _parse_columns("class_id INT, class TEXT, n DOUBLE, prior DOUBLE, evidence DOUBLE"),
        checksum_groups=(("evidence",), ("prior", "n")),
    ),
    "corrections": TableSchema(
        _parse_columns("feature_id INT, value TEXT, class TEXT, correction DOUBLE"), checksum_groups=(("correction",),)
    ),
    "effects": TableSchema(
        _parse_columns(
            "feature_id INT, feature TEXT, value TEXT, cell INT, class_id INT, class TEXT, n DOUBLE, evidence DOUBLE"
        ),
        checksum_groups=(("evidence", "n", "cell"),),
    ),
    "likelihoods": TableSchema(
        _parse_columns(
            "feature_id INT, feature TEXT, value TEXT, class_id INT, class TEXT, n DOUBLE, probability DOUBLE, "
            "evidence DOUBLE, baseline DOUBLE"
        ),
        checksum_groups=(("probability", "evidence", "n"),),
    ),
    "gaussians": TableSchema(
        _parse_columns(
            "feature_id INT, feature TEXT, class_id INT, class TEXT, n DOUBLE, mean DOUBLE, variance DOUBLE, "
            "baseline DOUBLE, curvature DOUBLE, max_penalty DOUBLE, low DOUBLE, high DOUBLE"
        ),
        checksum_groups=(("mean",), ("variance",), ("baseline", "n"), ("curvature",)),
    ),
}
STATISTICS_COLUMNS = TABLES["statistics"].columns
CORRECTIONS_COLUMNS = TABLES["corrections"].columns
LABELS_COLUMNS = dict.fromkeys(["class", "canonical", "other_case", "problem"], "TEXT")  # also only a script's

# The single table that `nb_fit` and the dbt package make, before its `label`: the terms, joined to the statistics.
MODEL_TABLE_FORMAT, MODEL_TABLE_MARKER = 1, "sqlnb_table_format"
MODEL_TABLE_COLUMNS = _parse_columns(
    f"{MODEL_TABLE_MARKER} INT, feature_id INT, feature TEXT, type TEXT, kind TEXT, reason TEXT, alpha DOUBLE, "
    "importance DOUBLE, edge DOUBLE"
) | dict(STATISTICS_COLUMNS)

# An alias in its definition identifies the view of a large model's likelihoods.
VIEW_MARKER = "sqlnb_likelihoods_view"
ACCEPTED_VIEW_MARKERS = (VIEW_MARKER, "nb_denominators")  # The second is format 1's.
