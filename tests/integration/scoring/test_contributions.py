"""Reasons and contributions of a textbook model, for the predicted class or a named one."""

import math

import pytest

import sqlnb
from tests.support.examples import make_rows

# With alpha=1, P(sun | class) is 4/5, 2/5 and 1/5, and P(calm | class) is 1/5, 4/5 and 2/5.
TRAIN = make_rows(sky=["sun"] * 4 + ["rain"] * 5, wind=["gusts"] * 3 + ["calm"] * 4 + ["gusts"] * 2, y="aaabbbccc")
NEW = [{"sky": "sun", "wind": "calm"}]


@pytest.fixture(scope="module")
def model():
    return sqlnb.fit(TRAIN, "y", priors={"a": 0.3, "b": 0.4, "c": 0.3})


@pytest.mark.parametrize(
    ("subject", "reason", "factors"),
    [
        (None, "wind = calm", [4 / 3, 1 / 2, 4]),
        ("a", "sky = sun", [3 / 4, 2, 1 / 4]),
        ("c", None, [3 / 4, 1 / 2, 1 / 2]),
    ],
)
def test_contributions_are_against_the_best_other_class(model, layout, subject, reason, factors):
    result = model.predict(NEW, keep=[], reasons=1, reasons_for=subject, contributions=True)
    assert result.columns[2:] == ["reason_1", "base_log_odds", "contribution_sky", "contribution_wind"]
    [row] = result.fetchall()
    assert row == pytest.approx(("b", 32 / 50, reason, *map(math.log, factors)))


def test_a_text_contributes_the_sum_of_its_words(layout):
    model = sqlnb.fit(make_rows(body=["win cash", "see you"], y=["spam", "ham"]), "y", kinds={"body": "multinomial"})
    rows = model.predict(make_rows(body=["win cash", None]), keep=[], contributions=True, reasons_for="spam")
    assert [row[2:] for row in rows] == [pytest.approx((0, math.log(2 * 2))), (0, 0)]


@pytest.mark.parametrize(
    ("options", "message"), [({"reasons_for": "a"}, "needs reasons="), ({"reasons": 1, "reasons_for": "d"}, "'d'")]
)
def test_reasons_for_is_validated(model, options, message):
    with pytest.raises(sqlnb.Error, match=message):
        model.predict(NEW, **options)
