"""A DataWarning is attributed to the caller's line, however deep in sqlnb it is raised."""

import inspect

import pytest

import sqlnb
from sqlnb.api import fit_and_predict
from sqlnb.spec.options import FitOptions

TRAINING_ROWS = [{"x": x, "y": y} for x, y in [("a", "p"), ("a", "q"), ("b", "q")] * 20]
UNSEEN_ROWS = [{"x": "unseen", "y": "p"}] * 50


def test_a_warning_has_the_file_and_line_of_the_call():
    model = sqlnb.fit(TRAINING_ROWS, "y")
    with pytest.warns(sqlnb.DataWarning) as caught:
        _, line_number = model.predict(UNSEEN_ROWS), inspect.currentframe().f_lineno
    assert (caught[0].filename, caught[0].lineno) == (__file__, line_number)


def test_contextlib_frames_are_skipped():
    with pytest.warns(sqlnb.DataWarning) as caught, fit_and_predict(TRAINING_ROWS, UNSEEN_ROWS, FitOptions("y"), None):
        pass
    assert caught[0].filename == __file__
