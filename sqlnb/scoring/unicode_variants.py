"""Extra lookup rows for an export, since engines agree on the key of a value only if it is plain ASCII."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

from sqlnb.engines import Row
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.spec.model_spec import Term
from sqlnb.sql.dialects import Dialect


def get_unicode_variants(
    snapshot: ModelSnapshot, features: Sequence[Term], records: Sequence[dict[str, Any]], dialect: Dialect
) -> tuple[list[Row], list[Row]]:
    """Copies of the lookup `records`: those under a decomposed token, and those under a spelling, not yet its key."""
    key_column, spelling_column = (
        ("value", "spelling") if records and "value" in records[0] else ("nb_value", "nb_spelling")
    )
    composes = "compose" in dialect.functions
    spellings: dict[tuple[int, str], set[tuple[str, str]]] = {}
    if categories := [feature for feature in features if feature.is_normalized]:
        for feature_id, value, key, clean in snapshot.engine.fetch(
            snapshot.relations.spellings(snapshot.tables, categories)
        ):
            if not (value.isascii() and value.isprintable()):
                variants = {value} if composes else {value, normalize("NFC", value), normalize("NFD", value)}
                spellings.setdefault((feature_id, key), set()).update((variant, clean) for variant in variants)

    token_ids = {f.id for f in features if f.shape == "tokens" and f.column.is_normalized and not composes}
    token_rows, spelled_rows = [], []
    for record in records:
        feature_id, key, spelling = (
            record.get("feature_id", features[0].id),
            record[key_column],
            record.get(spelling_column),
        )
        if feature_id in token_ids and (decomposed := normalize("NFD", key)) != key:
            token_rows.append(tuple((record | {key_column: decomposed}).values()))
        for variant, clean in sorted(spellings.get((feature_id, key), ())):
            if spelling in (None, clean):
                changes = {key_column: variant} | ({spelling_column: variant} if spelling else {})
                spelled_rows.append(tuple((record | changes).values()))
    return token_rows, spelled_rows
