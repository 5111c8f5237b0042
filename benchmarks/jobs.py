"""The calls to sqlnb that are timed, and the check of their answers."""

import numpy as np

import sqlnb


def assert_predictions_equal(sqlnb_result, peer_result, tolerance=1e-8):
    assert np.array_equal(sqlnb_result["id"], peer_result["id"]), "the rows are not in order"
    assert np.allclose(sqlnb_result["confidence"], peer_result["confidence"], rtol=0, atol=tolerance), (
        "the probabilities differ"
    )
    differing = np.asarray(sqlnb_result["prediction"]) != np.asarray(peer_result["prediction"])
    assert differing.mean() <= tolerance, "the predictions differ"


def fit(db, source="t", **options):
    return sqlnb.fit(source, "y", db=db, ddof=0, replace=True, **options)


def predict(model, source="t", **options):
    return model.predict(source, keep="id", **options).to_arrow_table()
