"""Files and Parquet directories as sources of the public API."""

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlnb

TRAINING_ROWS = [{"x": x, "label": label} for x, label in [(1.0, "a"), (1.5, "a"), (8.0, "b"), (8.5, "b")]]


@pytest.fixture
def predict_kept():
    """Scores a source, and returns the values of its `keep` columns."""
    with sqlnb.fit(TRAINING_ROWS, "label") as model:
        yield lambda source, *keep: model.predict(source, keep=keep).to_arrow_table().select(keep).to_pydict()


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_json_strings_are_kept(predict_kept, tmp_path):
    codes = ["1.10", "1.1", "12E3"]
    pd.DataFrame({"code": codes, "x": [1, 2, 3]}).to_json(path := tmp_path / "new.json", orient="records")
    assert predict_kept(path, "code") == {"code": codes}


@pytest.mark.parametrize("names", [["x"], ["x", "y"]])
def test_all_null_rows_of_a_csv_are_scored(predict_kept, tmp_path, names):
    pd.DataFrame(dict.fromkeys(names, (1.5, None, 2.5, None))).to_csv(path := tmp_path / "new.csv", index=False)
    assert predict_kept(path, "x") == {"x": [1.5, None, 2.5, None]}


def test_empty_workbook_row_warns_with_the_option_that_keeps_it(predict_kept, tmp_path):
    pd.DataFrame({"x": [1.5, None, 2.5], "y": [1, None, 2]}).to_excel(path := tmp_path / "new.xlsx", index=False)
    with pytest.warns(sqlnb.DataWarning, match="1 empty row.*row 3.*skip=0"):
        assert predict_kept(path, "x") == {"x": [1.5, 2.5]}
    assert predict_kept(sqlnb.file(path, skip=0), "x") == {"x": [1.5, None, 2.5]}


def test_directory_name_does_not_override_a_column(predict_kept, tmp_path):
    write_parquet(path := tmp_path / "region=all/train.parquet", x=[1, 2], region=["north", "south"])
    for source in (path, path.parent, tmp_path, tmp_path / "*/*.parquet"):
        assert predict_kept(source, "region") == {"region": ["north", "south"]}
    write_parquet(tmp_path / "region=west/train.parquet", x=[3])
    assert predict_kept(tmp_path, "region") == {"region": ["north", "south", "west"]}


@pytest.mark.parametrize("source", ["train.parquet", "train.parquet/", "train", "train/", "./train"])
def test_parquet_directory(predict_kept, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / source
    for index, name in enumerate(["000000_0", "part-1.snappy.parquet", ".hidden.parquet", "_temporary/part.parquet"]):
        write_parquet(directory / name, x=[index])
    for name in ("_SUCCESS", "_metadata", ".part-1.snappy.parquet.crc", "README.md"):
        (directory / name).touch()
    assert predict_kept(source, "x") == {"x": [0, 1]}
    assert [path.name for path in sqlnb.file(source).paths()] == ["000000_0", "part-1.snappy.parquet"]


def test_partition_keys_become_columns(predict_kept, tmp_path):
    columns = {"x": [1, 2, 3], "zip": ["01234", "90210", None], "year": [2023, 2024, 2024], "city": ["a/b", "é =", "'"]}
    directory = tmp_path / "run=7" / "data [1]"
    directory.parent.mkdir()
    duckdb.from_arrow(pa.table(columns)).write_parquet(str(directory), partition_by=["zip", "year", "city"])
    assert predict_kept(directory, *columns) == columns
    with pytest.raises(sqlnb.Error, match="no column 'run'"):
        predict_kept(directory, "run")


@pytest.mark.parametrize(
    ("name", "message"), [("other.csv", r"all Parquet.*\*\.parquet"), ("_delta_log/0.json", "Delta Lake")]
)
def test_unsupported_directory_is_an_error(predict_kept, tmp_path, name, message):
    write_parquet(tmp_path / "part.parquet", x=[1])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("x\n1\n")
    with pytest.raises(sqlnb.Error, match=message):
        predict_kept(tmp_path, "x")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.slow
def test_missing_applies_to_the_target(predict_kept, tmp_path, suffix):
    frame = pd.DataFrame({"x": [1.0, 1.5, 8.0, 8.5, -999.0], "label": ["a", "a", "b", "b", "NA"]})
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"train.{suffix}", index=False)
    source = sqlnb.file(path, missing=["na", "-999"])
    with sqlnb.fit(source, "label") as model:
        assert list(model.classes) == ["a", "b"]
    assert predict_kept(source, "x") == {"x": [1.0, 1.5, 8.0, 8.5, None]}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("first_name", ["class", "Class"])
def test_ambiguous_target_is_an_error(tmp_path, suffix, first_name):
    path, names = tmp_path / f"train.{suffix}", ["x", first_name, "Class"]
    frame = pd.DataFrame([[1, "a", "p"], [2, "b", "q"]], columns=names)
    if suffix == "parquet":
        pq.write_table(pa.table([[{"nested": [1]}], ["a"], ["p"]], names=names), path)
    elif suffix == "jsonl":
        path.write_text(f'{{"x": 1, "{first_name}": "a", "Class": "p"}}\n')
    else:
        (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    with pytest.raises(sqlnb.Error, match=f"columns '{first_name}' and 'Class'.*ambiguous"):
        sqlnb.fit(path, "Class")
