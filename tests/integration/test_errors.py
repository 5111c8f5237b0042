"""A job can tell the causes of failure apart by the exception's class."""

import pytest

import sqlnb

ROWS = [{"size": size, "y": label} for size, label in [(1.5, "a"), (2.5, "a"), (7.5, "b"), (9.5, "b")]]


@pytest.fixture
def model():
    with sqlnb.fit(ROWS, "y") as model:
        yield model


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: sqlnb.fit(ROWS, "label"), "no column 'label'"),
        (lambda model: sqlnb.fit(ROWS, "y", alpha=-1), "alpha must be"),
        (lambda model: sqlnb.file("rows.csv", decimal=";"), "decimal="),
        (lambda model: model.predict("absent.csv"), "no file 'absent.csv'"),
        (lambda model: model.predict(ROWS, into="scored", if_exists="skip"), "no choice 'skip'"),
        (lambda model: model.predict(42), "Cannot read rows from"),
        (lambda model: model.merge(model), "another model"),
    ],
)
def test_an_invalid_argument_raises_option_error(model, call, message):
    with pytest.raises(sqlnb.OptionError, match=message):
        call(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"id,size\n1,2.5\n2\n", "Line 3"),
        (b"id,size\n1,2.5\n2,large\n", "'large'"),
        (b"id,width\n1,2.5\n", "no column 'size'"),
    ],
)
def test_an_unusable_file_raises_data_error(model, tmp_path, content, message):
    (tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(sqlnb.DataError, match=message):
        model.predict(tmp_path / "rows.csv")


def test_a_repeated_batch_raises_duplicate_batch_error_and_is_counted_once(model):
    model.update(ROWS, batch="monday")
    with pytest.raises(sqlnb.DuplicateBatchError, match="'monday'"):
        model.update(ROWS, batch="monday")
    assert model.rows == 2 * len(ROWS)
