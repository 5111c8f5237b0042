"""The JSON keys of the stored format do not depend on the names of attributes."""

import json
from dataclasses import fields
from pathlib import Path

import sqlnb
from sqlnb.kinds import KINDS
from sqlnb.spec.serialization import deserialize_spec, serialize_spec

SPEC_JSON = (Path(__file__).parents[2] / "fixtures/format-2/spec.json").read_text()
FORMAT_REFERENCE = (Path(__file__).parents[3] / "docs/storage-format.md").read_text("utf-8")


def test_format_2_round_trips_with_the_same_keys():
    document = json.loads(serialize_spec(deserialize_spec(SPEC_JSON)))
    # Exported queries hold the digest, so a change in its formula would stop every one of them.
    assert document == json.loads(SPEC_JSON) | {"structure_digest": "cdbb3666ba96fb20"}


def test_format_2_keys_load_into_their_attributes():
    spec = deserialize_spec(SPEC_JSON)
    plan, age, spend, *_, interaction = spec.terms
    assert (plan.weight, plan.column.missing_markers) == (0.75, ("NA",))
    assert plan.kind == sqlnb.Categorical(alpha=0.5, missing=True)
    assert age.kind == sqlnb.Binned(bins=3, edges=(30, 60))
    assert spend.kind == sqlnb.Gaussian(var_smoothing=0.01, max_deviations=4)
    assert interaction.components == (plan, age)
    assert (spec.prior_smoothed_term_ids, spec.fit_ids) == ((1,), ("0a1b2c",))
    assert spec.excluded_columns == (("id", "identifier"),)


def test_format_1_migrates_to_exact_matching():
    document = json.loads(SPEC_JSON)
    for key in ("format", "variant_feature_ids", "fits"):
        del document[key]
    for column in [document["target"], *(feature["column"] for feature in document["features"])]:
        del column["matching"], column["missing_markers"]
    spec = deserialize_spec(json.dumps(document))
    assert {(column.matching, column.missing_markers) for column in spec.columns} == {("exact_in_tables", ())}
    assert (spec.variant_feature_ids, spec.fit_ids) == ((), ())


def test_reference_lists_every_key():
    document = json.loads(serialize_spec(deserialize_spec(SPEC_JSON)))
    options = {field.name for kind in KINDS.values() for field in fields(kind)}
    keys = {*document, *document["target"], *document["features"][0], *options}
    assert [key for key in keys if f"`{key}`" not in FORMAT_REFERENCE] == []
