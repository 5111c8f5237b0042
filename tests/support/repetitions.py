"""Marks that keep the repetitions of a test on slow engines out of CI's usual run."""

import pytest

from tests.support.engines import SELECTED_ENGINES, SLOW_ENGINES

exhaustive_on_slow_engines = pytest.mark.parametrize(
    "warehouse",
    [pytest.param(name, marks=[pytest.mark.exhaustive] if name in SLOW_ENGINES else []) for name in SELECTED_ENGINES],
    indirect=True,
)
