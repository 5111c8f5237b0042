"""A `ModelSpec` as stored JSON, and the migration from each earlier format."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from sqlnb.kinds import Interaction, Kind, as_kind
from sqlnb.spec.limits import DEFAULT_MAX_INTERACTIONS
from sqlnb.spec.model_spec import Column, ModelSpec, Term
from sqlnb.spec.stored_rules import StoredRules

FORMAT = 2

Document = dict[str, Any]

STRUCTURE_KEY = "structure_digest"  # read only by the SQL of `stored=True`

# Each stored key, and the attribute that it holds. An attribute may be renamed, but a key never.
_COLUMN_KEYS = {"name": "name", "type": "type", "matching": "matching", "missing_markers": "missing_markers"}
_FEATURE_KEYS = {"id": "id", "importance": "weight", "reason": "reason"}
_RULE_KEYS = {"threshold": "threshold", "costs": "costs", "min_confidence": "min_confidence"}
# An option that is not listed, which only a new kind can have, is stored under its own name.
_KIND_OPTION_KEYS = {
    **{"alpha": "alpha", "var_smoothing": "var_smoothing", "max_deviations": "max_deviations", "missing": "missing"},
    **{"bins": "bins", "edges": "edges", "ngrams": "ngrams", "characters": "characters", "min_count": "min_count"},
    **{"max_vocabulary": "max_vocabulary", "stop_words": "stop_words", "pattern": "pattern", "ascii": "ascii"},
    **{"binary": "binary", "normalize": "normalize"},
}
_SPEC_KEYS = {
    "alpha": "alpha",
    "ddof": "ddof",
    "var_smoothing": "var_smoothing",
    "priors": "priors",
    "weight": "weight",
    "tuning": "tuning",
    "biases": "biases",
    "smooths_by_share": "prior_smoothed_term_ids",
    "corrections": "has_corrections",
    "max_interactions": "max_interactions",
    "target_type": "target_type",
    "levels": "levels",
    "variant_feature_ids": "variant_feature_ids",
    "left_out": "excluded_columns",
    "unlabelled": "unlabelled",
    "fits": "fit_ids",
    "batches": "batches",
}


def serialize_spec(spec: ModelSpec, **other_keys: object) -> str:
    document = {"format": FORMAT, **_dump_structure(spec), STRUCTURE_KEY: compute_structure_digest(spec)}
    return json.dumps(document | _dump_keys(spec, _SPEC_KEYS) | other_keys, default=float)


def compute_structure_digest(spec: ModelSpec) -> str:
    """Identifies what a query of the stored tables has inlined: columns, rules, features' ids, kinds and weights."""
    structure = _dump_structure(spec)
    for feature in structure["features"]:
        del feature["reason"]
        for option in ("alpha", "var_smoothing", "min_count", "max_vocabulary"):  # These change only the tables.
            feature["kind"].pop(option, None)
    return hashlib.sha256(json.dumps([structure, spec.can_rule_out, spec.tables], default=float).encode()).hexdigest()[
        :16
    ]


def _dump_structure(spec: ModelSpec) -> Document:
    features = [
        _dump_keys(feature, _FEATURE_KEYS)
        | {
            "column": _dump_column(feature.column),
            "kind": _dump_kind(feature.kind),
            "parts": [part.id for part in feature.components],
        }
        for feature in spec.terms
    ]
    segments = {"by": list(map(_dump_column, spec.segment_columns)), "pooling": spec.pooling} if spec.segment else {}
    rules = {"rules": _dump_keys(spec.rules, _RULE_KEYS)} if spec.rules else {}
    return {"target": _dump_keys(spec.target, _COLUMN_KEYS), "features": features} | segments | rules


def deserialize_spec(text: str) -> ModelSpec:
    document = json.loads(text)
    for version in range(document.get("format", 1), FORMAT):
        _MIGRATIONS[version](document)
    features: dict[int, Term] = {}
    for stored in document["features"]:
        parts = tuple(features[part_id] for part_id in stored["parts"])
        features[stored["id"]] = Term(
            column=_load_column(stored["column"]),
            kind=_load_kind(stored["kind"], is_interaction=bool(parts)),
            components=parts,
            **_load_keys(stored, _FEATURE_KEYS),
        )
    target = Column(**_load_keys(document["target"], _COLUMN_KEYS))
    rules = StoredRules(**_load_keys(document["rules"], _RULE_KEYS)) if "rules" in document else StoredRules()
    settings = _load_keys(document, _SPEC_KEYS)
    spec = ModelSpec(target, tuple(features.values()), pooling=document.get("pooling", 0), rules=rules, **settings)
    return spec.with_segments(map(_load_column, document.get("by", ())))


def _migrate_format_1(document: Document) -> None:
    """Format 2 records the normalization of each column, and a tuned model has corrections."""
    for column in [document["target"], *(feature["column"] for feature in document["features"])]:
        column |= {"matching": "exact_in_tables", "missing_markers": []}
    document |= {"variant_feature_ids": [], "corrections": False, "max_interactions": DEFAULT_MAX_INTERACTIONS}
    document.setdefault("fits", [])


_MIGRATIONS: dict[int, Callable[[Document], None]] = {1: _migrate_format_1}


def _dump_column(column: Column) -> Document:
    derivation = {"operation": column.operation, "inputs": list(map(_dump_column, column.inputs))}
    return _dump_keys(column, _COLUMN_KEYS) | (derivation if column.inputs else {})


def _load_column(document: Document) -> Column:
    inputs = tuple(map(_load_column, document.get("inputs", ())))
    return Column(**_load_keys(document, _COLUMN_KEYS), operation=document.get("operation"), inputs=inputs)


def _dump_kind(kind: Kind) -> Document:
    keys = {option: key for key, option in _KIND_OPTION_KEYS.items()}
    return {"name": kind.name} | {keys.get(option, option): value for option, value in kind.options().items()}


def _load_kind(document: Document, *, is_interaction: bool) -> Kind:
    options = {_KIND_OPTION_KEYS.get(key, key): value for key, value in document.items() if key != "name"}
    return Interaction(**options) if is_interaction else as_kind(document["name"], options)


def _dump_keys(owner: object, keys: dict[str, str]) -> Document:
    return {key: getattr(owner, attribute) for key, attribute in keys.items()}


def _load_keys(document: Document, keys: dict[str, str]) -> dict[str, Any]:
    return {attribute: _freeze_lists(document[key]) for key, attribute in keys.items()}


def _freeze_lists(value: Any) -> Any:
    return tuple(map(_freeze_lists, value)) if isinstance(value, list) else value
