import pytest

import sqlnb
from tests.support.tuning import TRAIN


@pytest.fixture(scope="session")
def tuned_model():
    """Tests share it, so each changes only a copy."""
    return sqlnb.fit(TRAIN, "y", tune=True)
