"""Variants of a file format give the clean file's rows, or an error that names the cause and the remedy."""

import bz2
import csv
import gzip
import io
import lzma
import random
import sys
import zipfile
from datetime import date, datetime
from decimal import Decimal

import duckdb
import openpyxl
import pytest

from sqlnb.engines import DuckDBEngine
from sqlnb.errors import DataWarning, Error
from sqlnb.sources.files import SchemaHints, file, get_name_key, looks_like_file, read_file
from sqlnb.sources.files.local_file import import_codec
from sqlnb.sql.fragments import identifier
from tests.support.marks import (
    mark_slow_except,
)

CLEAN = "name,zip,price,ok\nJosé,01234,1234.5,yes\nBo,90210,2.25,no\n"
NAMES = ["name", "zip", "price", "ok"]
ROWS = [("José", "01234", 1234.5, "yes"), ("Bo", "90210", 2.25, "no")]


# Inside a transaction, a CSV file is validated in Python first. Parsing and its errors must not depend on that.
both_routes = pytest.mark.parametrize("connection", mark_slow_except(["direct", "validated"], "direct"), indirect=True)


@pytest.fixture
def connection(request):
    with duckdb.connect() as connection:
        if getattr(request, "param", "direct") == "validated":
            connection.begin()
        yield connection
        assert connection.execute("SELECT 1").fetchall() == [(1,)], "the transaction was aborted"


@pytest.fixture
def load(connection, tmp_path):
    def load(content, name="data.csv", *, known=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        source = file("-" if name == "-" else tmp_path / name, **options)
        with (engine := DuckDBEngine(connection)).acquire_connection():
            hints, may_fail = SchemaHints.from_names(**known or {}), not engine.in_transaction()
        load.reading = reading = read_file(connection, source, identifier("t"), hints, may_fail=may_fail)
        return connection.sql(f"FROM {reading.relation}")

    return load


@pytest.fixture
def load_column(load):
    """The type and values that a column of cells is read as."""

    def load_cells(cells, delimiter=",", **options):
        lines = [f"key{delimiter}x", *(f'k{row}{delimiter}"{cell}"' for row, cell in enumerate(cells))]
        relation = load("\n".join(lines), header=True, **options)
        return str(relation.types[1]), [value for _, value in relation.fetchall()]

    return load_cells


def build_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def build_zip(**members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("2.25", "2,25"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.strip(),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "title with crlf": ("Sales\n\n\nby shop\n\n" + CLEAN).replace("\n", "\r\n"),
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "title of two lines": '"Sales\n2024"\n' + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Ann\n" + CLEAN,
    "group names": "Who,Where,What,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nBo", "\n\n  \nBo") + ",,,\n,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("yes", "yes,").replace("no\n", "no,\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",no", ',  "no"'),
    "spaces after quotes": CLEAN.replace("Bo,", '"Bo" ,'),
    "space after each comma": CLEAN.replace(",", ", "),
    "space after each comma, quoted": CLEAN.replace(",", ", ").replace("yes", '"yes"'),
    "aligned": "name,zip  , price,ok\nJosé,01234,1234.5,yes\nBo  ,90210,  2.25,no \n",
    "repeated header after a byte-order mark": CLEAN.replace("Bo", '\ufeffname,"zip",price,ok\nBo'),
    "repeated header": CLEAN.replace("Bo", "name,zip,price,ok\nBo"),
}


@pytest.mark.parametrize("way", SAVED_AS)
@both_routes
def test_csv_variants_give_the_same_table(load, way):
    relation = load(SAVED_AS[way])
    assert (relation.columns, relation.fetchall()) == (NAMES, ROWS)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.csv.gz", gzip.compress),
        ("a.CSV.BZ2", lambda data: bz2.compress(data, 1)),
        ("a.csv.xz", lzma.compress),
        ("a.csv.zst", lambda data: import_codec(".zst").compress(data)),
        ("a.zip", lambda data: build_zip(a=data)),
        ("it's [1] *é.data", bytes),
    ],
)
@both_routes
def test_compression_and_special_file_names(load, name, pack):
    assert load(pack(CLEAN.encode()), name).fetchall() == ROWS


@pytest.mark.parametrize("content", [b"a,b\n1,x\n", gzip.compress(b"a,b\n1,x\n"), b'{"a": 1, "b": "x"}'])
@both_routes
def test_standard_input(load, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert load(None, "-").fetchall() == [(1, "x")]


@pytest.mark.parametrize("rows_before", [0, 50_000])
@both_routes
def test_windows_1252_needs_its_name(load, rows_before):
    content = ("item,price\n" + "tea,1\n" * rows_before + "café €,2\n").encode("cp1252")
    with pytest.raises(Error, match=r"encoding= \(--encoding\)"):
        load(content)
    assert load(content, encoding="cp1252").fetchall()[-1] == ("café €", 2)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("1,a\n2,b\n", [(1, "a"), (2, "b")]),
        ("ham\thi\nspam\twin\nham\tbye\n", [("ham", "hi"), ("spam", "win"), ("ham", "bye")]),
    ],
)
@both_routes
def test_no_header(load, content, rows):
    with pytest.raises(Error, match=r"no header.*columns= \(--columns\)"):
        load(content)
    assert load(content, columns=["x", "y"]).fetchall() == rows
    assert load(content, header=False).columns == ["column1", "column2"]
    with pytest.raises(Error, match=r"has 2 columns, but columns=.* names 3"):
        load(content, columns=["x", "y", "z"])


def test_columns_can_repeat_or_replace_a_header(load):
    assert load("X,Y\n1,a\n", columns=["x", "y"]).fetchall() == [(1, "a")]
    assert load("p,q\n1,a\n", columns=["x", "y"], header=True).fetchall() == [(1, "a")]


def test_known_names_or_skip_find_a_header_below_notes_as_wide(load):
    content = "Exported,today\nBy,Ann\nBody Mass,kind\n3,a\n"
    assert load(content, known={"numbers": ["body_mass"]}).fetchall() == [(3, "a")]
    assert load(content, skip=2).fetchall() == [(3, "a")]


def test_a_known_name_among_the_values_is_no_header(load):
    relation = load("text,class\nhi,ham\nwin,spam\n", known={"required": ["spam"]})
    assert relation.fetchall() == [("hi", "ham"), ("win", "spam")]


def test_names_are_cleaned_and_stay_text(load):
    relation = load(',a ,A,"x""); drop\ntable",rowid,value\n0,1,n/a,3,4,$5\n')
    assert relation.columns == ["column1", "a", "A_2", 'x"); drop table', "rowid", "value"]
    assert relation.fetchall() == [(0, 1, "n/a", 3, 4, 5)]
    assert get_name_key(" Body-Mass_G ") == "bodymassg"


@both_routes
def test_a_line_break_of_another_kind_inside_the_first_value(load):
    assert load('text,n\n"a\r\nb",1\nc,2\n').fetchall() == [("a\r\nb", 1), ("c", 2)]


def test_a_single_column_keeps_its_commas(load):
    assert load("text\nhello\nwell, hi\nbye\n").fetchall() == [("hello",), ("well, hi",), ("bye",)]


@pytest.mark.parametrize("rows_before", [0, 500])
@both_routes
def test_bare_quotes_in_tab_separated_text(load, rows_before):
    content = "kind\ttext\n" + "a\tb\n" * rows_before + 'x\t"Hi" there\ny\t"open\n'
    assert load(content).fetchall()[-2:] == [("x", '"Hi" there'), ("y", '"open')]


@both_routes
def test_bare_quotes_do_not_join_rows(load):
    assert load('kind\ttext\nx\t"open\ny\tshut"\n').fetchall() == [("x", '"open'), ("y", 'shut"')]
    assert load('kind\ttext\nx\t"open\nshut"\n').fetchall() == [("x", "open\nshut")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "n/a", "?", " ", "#DIV/0!", "-2"], ("BIGINT", [1, None, None, None, None, None, -2])),
        (["NA", "US", "?"], ("VARCHAR", ["NA", "US", "?"])),
        (["NA", "NA"], ("VARCHAR", ["NA", "NA"])),
        (["true", "False"], ("VARCHAR", ["true", "False"])),
        (["1e3", "inf", "NaN"], ("DOUBLE", [1000.0, float("inf"), None])),
        (["1,234.5", "2,000", "1,23,456"], ("DOUBLE", [1234.5, 2000.0, 123456.0])),
        (["1,234,567", "2,000"], ("BIGINT", [1234567, 2000])),
        (["1\xa0234,5", "2,000", "−3"], ("DOUBLE", [1234.5, 2.0, -3.0])),
        (["1.125", "2.250"], ("DOUBLE", [1.125, 2.25])),
        (["$1,200.50", "-$3"], ("DOUBLE", [1200.5, -3.0])),
        (["12.5%", "7%"], ("DOUBLE", [0.125, 0.07])),
        (["9007199254740993", "NA"], ("BIGINT", [9007199254740993, None])),
        (["1", "12345678901234567890123"], ("VARCHAR", ["1", "12345678901234567890123"])),
        (["+4915112345678"], ("VARCHAR", ["+4915112345678"])),
        (["2024_01", "2024_02"], ("VARCHAR", ["2024_01", "2024_02"])),
        (["2", "3", "4", "5more"], ("VARCHAR", ["2", "3", "4", "5more"])),
        (["A/5 21", "113803", "373450", "PC 17"], ("VARCHAR", ["A/5 21", "113803", "373450", "PC 17"])),
        (["36 months", "60 months"], ("VARCHAR", ["36 months", "60 months"])),
        (["2024-01-31", "NA"], ("DATE", [date(2024, 1, 31), None])),
        (["31.01.2024", "1/2/2024"], ("DATE", [date(2024, 1, 31), date(2024, 2, 1)])),
        (["1/31/2024", "1/2/2024"], ("DATE", [date(2024, 1, 31), date(2024, 1, 2)])),
        (["1/2/2024"], ("VARCHAR", ["1/2/2024"])),
        (["2024-02-30"], ("VARCHAR", ["2024-02-30"])),
        (["2024-01-31T10:00:00+02:00"], ("TIMESTAMP", [datetime(2024, 1, 31, 8)])),
        (["2024-01-31", "2024-01-31 10:30"], ("TIMESTAMP", [datetime(2024, 1, 31), datetime(2024, 1, 31, 10, 30)])),
    ],
)
def test_column_types(load_column, cells, expected):
    assert load_column(cells) == expected


@pytest.mark.parametrize(
    ("usual", "last", "type", "value"),
    [
        ("7", "1.5", "DOUBLE", 1.5),
        ("7", "007", "VARCHAR", "007"),
        ("7", " n/a", "BIGINT", None),
        ("", "7", "BIGINT", 7),
        ("0.5", "1,234.5", "DOUBLE", 1234.5),
        ("0.5", "01.5", "DOUBLE", 1.5),
        ("2024-01-31", "2024-01-31 10:00:00", "TIMESTAMP", datetime(2024, 1, 31, 10)),
    ],
)
@both_routes
def test_type_depends_on_the_last_row_too(load_column, usual, last, type, value):
    actual, values = load_column([usual] * 3000 + [last])
    assert (actual, values[-1]) == (type, value)


@both_routes
def test_invalid_number_error_names_value_and_options(load_column):
    cells = ["1", "2"] * 2000 + ["Unknown"]
    with pytest.raises(Error, match=r"'x'.*row 4001 of .*data.csv has 'Unknown'.*--missing.*--text"):
        load_column(cells)
    assert load_column(cells, missing=["unknown"]) == ("BIGINT", [1, 2] * 2000 + [None])
    assert load_column(cells, text=["X"]) == ("VARCHAR", cells)
    assert load_column(cells, known={"required": ["key"]}) == ("VARCHAR", cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "about 3"],
        ["1", "2", "3O"],
        ["1", "2", "３"],
        ["1.5 kg", "2 kg"],
        ["1.5", "2.5", "3,5"],
        ["unknown"] * 300 + [str(age) for age in range(20)],
    ],
)
def test_numbers_never_silently_become_categories(load_column, cells):
    with pytest.raises(Error, match="'x' holds numbers"):
        load_column(cells)


def test_schema_hints_determine_the_type(load_column):
    assert load_column(["007", "NA"], known={"numbers": ["X"]}) == ("DOUBLE", [7.0, None])
    assert load_column(["NA"], known={"numbers": ["X"]}) == ("DOUBLE", [None])
    assert load_column(["1.50", "NA"], known={"text": ["X"]}) == ("VARCHAR", ["1.50", "NA"])
    with pytest.raises(Error, match="has 'high'"):
        load_column(["high"], known={"numbers": ["X"]})


@pytest.mark.parametrize("rows_before", [1, 3000])
@pytest.mark.parametrize(
    ("usual", "last", "doubt"), [("1.1", "1.10", "both '1.1' and '1.10'"), ("1", "None", "'None'.*--missing")]
)
def test_labels_are_not_merged_or_dropped_on_a_guess(load_column, rows_before, usual, last, doubt):
    cells = [usual, "2"] * rows_before + [last]
    with pytest.raises(Error, match=f"'x' has {doubt}.*--text"):
        load_column(cells, known={"labels": ["X"]})
    assert load_column(cells, known={"labels": ["X"]}, text=["x"]) == ("VARCHAR", cells)
    assert load_column(cells)[1][-1] == (None if last == "None" else 1.1)


def test_unambiguous_numeric_labels(load_column):
    known = {"labels": ["x"]}
    assert load_column(["1", "1.0", "1.00", "1.50", "NA"], known=known) == ("DOUBLE", [1, 1, 1, 1.5, None])
    assert load_column(["1", "10", "none"], known=known, missing=["None"]) == ("BIGINT", [1, 10, None])


def test_number_can_be_a_missing_marker(load_column):
    assert load_column(["-999", "4"], missing=["-999"]) == ("BIGINT", [None, 4])


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_thousands_or_fraction_is_not_guessed(load_column, cell, point, comma):
    with pytest.raises(Error, match=rf"'{cell}' in data row 2 .*decimal= \(--decimal\)"):
        load_column(["5", cell], ";")
    assert load_column([cell], ";", decimal=".")[1] == [point]
    assert load_column([cell], ";", decimal=",")[1] == [comma]


def test_another_column_can_show_the_decimal_mark(load):
    assert load("a;b\n1.234;0,5\n").fetchall() == [(1234, 0.5)]
    assert load('a,b\n"1,234",0.5\n').fetchall() == [(1234, 0.5)]
    assert load('a,b\n1.234,"1,2"\n').fetchall() == [(1.234, 1.2)]


@pytest.mark.parametrize(
    ("content", "label_column"),
    [
        (CLEAN + "Total,,1236.75,\n", "name"),
        (CLEAN + "Total,,1236.75,\n,,,\n", "name"),
        ("x;brand\n1.000,5;a\n2,25;b\n1.002,75;SUM:\n", "brand"),
        ("id,x\n1,2\n2,3\nGrand total,5\n", "id"),
    ],
)
def test_totals_row_is_an_error(load, content, label_column):
    with pytest.raises(Error, match=rf"row 3 of .* is a totals row.*Delete the row.*'{label_column}' in text="):
        load(content)
    assert len(load(content, text=[label_column])) == content.count("\n") - 1


@pytest.mark.parametrize("content", ["brand,x\nShell,1\nBP,2\nTotal,3.7\n", "brand,x\nTotal,1\nShell,2\nTotal,3\n"])
def test_row_labelled_total_is_data_unless_it_is_a_sum(load, content):
    assert [brand for brand, _ in load(content).fetchall()][2:] == ["Total"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b\n,\n1,x\n,\n,\n2,y\n,\n", [(None, None), (1, "x"), (None, None), (None, None), (2, "y"), (None, None)]),
        ('a\nx\n\ny\n""\n', [("x",), (None,), ("y",), (None,)]),
        ("a\r\n\r\nx\r\n\r\ny\r\n\r\n", [(None,), ("x",), (None,), ("y",), (None,)]),
        ("a\nx\na\n", [("x",), ("a",)]),
        ("a,b,c,d,e,f,g,h,i\na,b,c,d,e,f,g,h,x\n", [tuple("abcdefghx")]),
        (",x,a\nr1,NA,p\nr2,1,q\nr3,2,q\n", [("r1", None, "p"), ("r2", 1, "q"), ("r3", 2, "q")]),
        (",x,a\nr1,?,a\nr2,1,q\nr3,2,q\n", [("r1", None, "a"), ("r2", 1, "q"), ("r3", 2, "q")]),
        ("a\nwell, hi\nok, bye\n", [("well, hi",), ("ok, bye",)]),
    ],
)
@both_routes
def test_every_data_row_is_read(load, content, rows):
    assert load(content, known={"labels": ["a"], "text": ["other"]}).fetchall() == rows


def test_rows_that_resemble_layout_are_read(load):
    assert load("0,1\n2,3\n0,1\n", header=True).fetchall() == [(2, 3), (0, 1)]
    assert load(",\n1,x\n", columns=["a", "b"]).fetchall() == [(None, None), (1, "x")]
    assert load('{"a": 1}\n{}\n{"a": null}\n', "a.jsonl").fetchall() == [(1,), (None,), (None,)]


@both_routes
def test_skipped_rows_warn_with_the_option_that_keeps_them(load):
    with pytest.warns(DataWarning, match="ends with 2 empty rows.*skip=0"):
        assert load("a,b\n1,x\n,\n,\n").fetchall() == [(1, "x")]
    assert load("a,b\n1,x\n,\n,\n", skip=0).fetchall() == [(1, "x"), (None, None), (None, None)]
    with pytest.warns(DataWarning, match="repeats its header.*line 3.*header=False.*skip=1.*columns="):
        assert load("a,b\nx,y\na,b\n").fetchall() == [("x", "y")]
    assert load("a,b\nx,y\na,b\n", header=False, skip=1, columns=["a", "b"]).fetchall() == [("x", "y"), ("a", "b")]


def test_text_is_not_normalized(load):
    values = [" a", "b ", "\xa0c\xa0", "e\u0301", " ", "\td", "Paris", "paris"]
    lines = ["text,n", *(f"{value},\xa0{index}\t" for index, value in enumerate(values)), ",8"]
    assert load("\n".join(lines)).fetchall() == list(zip([*values, None], range(9), strict=True))
    assert load('a, b\nx, " y "\nz, w\n').fetchall() == [("x", " y "), ("z", "w")]


@pytest.mark.parametrize("rows_before", [0, 300])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        (r'"say \"hi\", ok"', 'say "hi", ok'),
        (r'"5\""', '5"'),
        (r'"a\",b"', 'a",b'),
        (r'"\"C:\\\" or C:\temp"', r'"C:\" or C:\temp'),
        (r'"C:\"', "C:\\"),
        (r'"\\host\a ""b"" \"', '\\\\host\\a "b" \\'),
        ('   "a, b"  ', "a, b"),
        ('"a "" , "" b"', 'a " , " b'),
        ('5" disk', '5" disk'),
    ],
)
@both_routes
def test_quoted_fields(load, rows_before, field, value):
    content = "n,text\n" + "1,plain\n" * rows_before + f"2,{field}\n3,end\n"
    assert load(content).fetchall()[rows_before:] == [(2, value), (3, "end")]


@both_routes
def test_unnamed_column_with_a_late_value(load):
    assert load("a,\n" + "1,\n" * 300 + "2,x\n", header=True).fetchall()[-1] == (2, "x")


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "NA"],
        ["1", " 2"],
        ["+5"],
        ["1 234"],
        ["$5"],
        ["1.10", "1.1"],
        ["31 Jan 2024"],
        ["NA", " x "],
        ["-999"] * 2 + ["-0"],
    ],
)
@pytest.mark.parametrize("missing", [[], ["-999", "x"]])
def test_unused_csv_column_is_unchanged(load_column, cells, missing):
    assert load_column(cells, known={"required": ["key"]}, missing=missing) == ("VARCHAR", cells)
    assert load_column(cells, known={"excluded": ["x"]}, missing=missing) == ("VARCHAR", cells)


def test_unused_csv_column_is_typed_if_it_prints_the_same(load_column):
    assert load_column([""] * 60 + ["7"], known={"required": ["key"]}) == ("BIGINT", [None] * 60 + [7])
    assert load_column(["2024-01-31"], known={"required": ["key"]}) == ("DATE", [date(2024, 1, 31)])


@pytest.mark.parametrize(
    ("literals", "values"),
    [
        (['"1.10"', '"1.1"', '"12E3"'], ["1.10", "1.1", "12E3"]),
        (['"1"', '"2"'], ["1", "2"]),
        (['"2024-01-31"', '""', '" NA"'], ["2024-01-31", "", " NA"]),
        (["9007199254740993", "null"], [2**53 + 1, None]),
        (["12345678901234567890123", "-1"], [Decimal(12345678901234567890123), Decimal(-1)]),
        (["9007199254740993", "0.5"], [Decimal(2**53 + 1), Decimal("0.5")]),
        (["0.1234567890123456789012"], [Decimal("0.1234567890123456789012")]),
        (["0.30000000000000004", "2", "1e300"], [0.1 + 0.2, 2.0, 1e300]),
        (["true", "false"], [True, False]),
        (['["a", " b"]', "[]"], [["a", " b"], []]),
        (['{"a": [1]}', "[1, 2]"], ['{"a":[1]}', "[1,2]"]),
        (["1", '"a"'], ["1", "a"]),
    ],
)
def test_unused_json_column_is_unchanged(load, literals, values):
    content = "\n".join(f'{{"used": 1, "x": {literal}}}' for literal in literals)
    actual = [value for _, value in load(content, "a.jsonl", known={"required": ["used"]}).fetchall()]
    assert (actual, list(map(type, actual))) == (values, list(map(type, values)))


def test_unused_workbook_columns_are_unchanged(load):
    rows = [
        (1, "1.10", "7", "2024-01-31", " e\u0301\xa0", 1.5, True, date(2024, 1, 31)),
        (2, "12E3", "8", "2024-02-01", "NA", 0.25, False, None),
    ]
    content = build_workbook(Data=[list("abcdefgh"), *rows])
    assert load(content, "a.xlsx", known={"required": ["a"]}).fetchall() == rows


def test_decimal_mark_applies_only_to_text_cells(load):
    content = build_workbook(Data=[["price", "count", "stored"], ["1,5", "1.200", 1.125]])
    with pytest.raises(Error, match=r"'count' has '1.200'.*--decimal"):
        load(content, "a.xlsx")
    assert load(content, "a.xlsx", decimal=",").fetchall() == [(1.5, 1200, 1.125)]


def test_a_distant_cell_is_read_only_on_the_sheet_in_use(load):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, "a"]]:
        book.active.append(row)
    book.create_sheet("Notes")["ZZ1048576"] = "note"
    book.save(saved := io.BytesIO())
    assert load(saved.getvalue(), "a.xlsx").fetchall() == [(1, "a")]
    with pytest.raises(Error, match="extends to row 1,048,576 and column 702, which is over the limit"):
        load(None, "a.xlsx", sheet="Notes")


def test_merged_cells_repeat_their_value(load):
    book = openpyxl.Workbook()
    for row in [["Sales"], ["label", "x", "y"], ["a", 1, 5], [None, 2, 6], [None, 3, 7], [None, 4, 8], ["b", 9]]:
        book.active.append(row)
    for cell_range in ("A1:C1", "A3:A6", "B7:C7"):
        book.active.merge_cells(cell_range)
    book.save(saved := io.BytesIO())
    assert load(saved.getvalue(), "a.xlsx").fetchall() == [
        ("a", 1, 5),
        ("a", 2, 6),
        ("a", 3, 7),
        ("a", 4, 8),
        ("b", 9, 9),
    ]


@pytest.mark.parametrize(
    ("content", "options", "values", "markers"),
    [
        ("c,x\nNA,1\nUS,NA\n", {}, [None, "US"], ("NA",)),
        ("c,x\nNA,1.5\nUS,NA\n", {"known": {"required": ["c"]}}, [None, "US"], ("NA",)),
        ("c;x\nNA;1,5\nUS;NA\n", {}, [None, "US"], ("NA",)),
        ("c,x\nDE,1\nUS,NA\n", {}, ["DE", "US"], ("NA",)),
        ('"c","x"\nNA,1\n"US",2\n', {}, [None, "US"], ("NA",)),
        ('"c","x"\n"NA","1"\n"US","NA"\n', {}, [None, "US"], ("NA",)),
        ('"c","x"\nNA,1\n"NA",NA\n"US",2\n', {}, [None, "NA", "US"], None),
        ('c,x\n"NA",1\nUS,NA\n', {}, ["NA", "US"], None),
        ("c,x\nNA,1\nUS,\n", {}, ["NA", "US"], None),
        ('c,x\nNA,1\n"U,S",2\nDE,3\n', {}, ["NA", "U,S", "DE"], None),
        ('"c","x"\n"NA",1\n"a,NA,b",2\n', {}, ["NA", "a,NA,b"], None),
        ("c,x\nNA,1\nUS,NA\n", {"text": ["c"]}, ["NA", "US"], None),
        ("c,x\nNA,1\nUS,NA\n", {"known": {"required": ["x"]}}, ["NA", "US"], None),
        ("c,x\nna ,1\nUS,2\n", {"missing": ["NA"], "known": {"labels": ["c"]}}, [None, "US"], ("NA",)),
    ],
)
def test_missing_markers_in_text_columns(load, content, options, values, markers):
    assert [value for value, _ in load(content, **options).fetchall()] == values
    assert load.reading.missing_markers.get("c") == markers


def test_user_markers_are_reported_for_every_column(load):
    assert load("c,x\nNA,NA\n?,-999.0\nb,1.5\n", missing=["?", "-999"]).fetchall() == [
        (None, None),
        (None, None),
        ("b", 1.5),
    ]
    assert load.reading.missing_markers == {"c": ("?", "-999", "NA"), "x": ("?", "-999")}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (",x,y\n1,5,a\n2,6,b\n", {}),
        ('"","x","y"\n"1",5,"a"\n"2",6,"b"\n', {}),
        ('"x","y"\n"1",5,"a"\n"2",6,"b"\n', {}),
        ("x\ty\n1\t5\ta\n2\t6\tb\n", {}),
        ('"x" "y"\n"1" 5 "a"\n"2" 6 "b"\n', {"delimiter": " "}),
    ],
)
def test_row_index_is_reported(load, content, options):
    relation = load(content, known={"labels": ["y"]}, **options)
    assert (relation.columns, relation.fetchall()) == (["column1", "x", "y"], [(1, 5, "a"), (2, 6, "b")])
    assert load.reading.index_columns == ("column1",)


def test_no_row_index_without_a_blank_header_cell(load):
    load("1,a\n2,b\n", header=False)
    assert load.reading.index_columns == ()
    with pytest.raises(Error, match="Line 2 .* 2 columns"):
        load("name,price\nAl,1,5\nBo,2,5\n", known={"labels": ["name"]})


def test_model_fitted_on_a_repeated_name_reads_it_again(load):
    assert load("a,A\n1,2\n", known={"numbers": ["a", "A_2"]}).fetchall() == [(1, 2)]


COLUMN_VALUES = [
    ["1", "2", "30", "007"],
    ["0.5", "2.25", "007", "008", "009"],
    ["0.5", "1.5", "1e15", "1234567890123456", "1234567890123457", "1234567890123458"],
    ["0.5", "1_000", "2"],
    ["1.234", "2.500", "0.5"],
    ["1,234", "5", "2,000"],
    ["1", "2", "NA", "", " 3"],
    ["2024-01-31", "2024-02-01 10:00:00", ""],
    ["2 kg", "3 kg", "1.5 kg"],
    ["a", " b", "NA", 'say "hi"', "x;y", "two\nlines", "C:\\"],
]


@pytest.mark.parametrize("seed", mark_slow_except(range(12), 0, 1, 2))
def test_types_and_values_do_not_depend_on_row_or_column_order(load, monkeypatch, seed):
    # A sample of two rows makes most permutations start with unrepresentative ones.
    monkeypatch.setattr("sqlnb.sources.files.raw_relation.SAMPLE_SIZE", 2)
    for module in ("csv_reader", "csv_dialect"):
        monkeypatch.setattr(f"sqlnb.sources.files.{module}.SAMPLE_ROWS", 3)
    rng = random.Random(seed)
    delimiter = rng.choice(",;\t")
    columns = {f"c{index}": rng.choices(values, k=8) for index, values in enumerate(rng.sample(COLUMN_VALUES, 3))}
    columns["id"] = [f"r{index}" for index in range(8)]

    def load_permutation():
        names, order = rng.sample(list(columns), len(columns)), rng.sample(range(8), 8)
        rows = [[columns[name][index] for name in names] for index in order]
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([names, *rows])
        try:
            relation = load(text.getvalue(), known={"labels": ["id"]})
        except Error as error:
            assert str(error).startswith("Column ")
            return None
        relation = relation.select(*columns).order("id")
        return relation.types, relation.fetchall(), load.reading.missing_markers

    first, *others = (load_permutation() for _ in range(4))
    assert others == [first] * 3


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("\n \n", "a.csv", "has no rows"),
        (CLEAN + "Al,10001\n", "a.csv", "Line 4 .* 4 columns"),
        (CLEAN + "Al,10001,1,5,no\n", "a.csv", "Line 4 .* 4 columns"),
        (CLEAN + '"Al,10001,1,no\n', "a.csv", "Line 4 .*--quote"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv.gz", "cannot be unpacked"),
        (build_zip(a="1", b="2"), "a.zip", "holds 2 files"),
        (CLEAN, "a.parquet", "--input-format"),
        (CLEAN, "a.xlsx", "--input-format"),
        ('{"a": 1}\n{"a": ', "a.jsonl", "not valid JSON"),
        ("[1, 2]", "a.json", "not a table of records"),
        (None, "http://example.invalid/a.csv", "no file|URL"),
    ],
)
@pytest.mark.parametrize("connection", ["direct", "validated"], indirect=True)
def test_malformed_files_raise(load, connection, content, name, message):
    with pytest.raises(Error, match=message):
        load(content, name)
    assert connection.execute("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize(
    "option", [{"format": "xml"}, {"delimiter": "::"}, {"decimal": ";"}, {"skip": -1}, {"encoding": "zip"}]
)
def test_bad_options_are_named(option):
    with pytest.raises(Error, match=f"{next(iter(option))}="):
        file("a.csv", **option)


def test_a_missing_file_suggests_the_nearest(load):
    load(CLEAN, "customers.csv")
    with pytest.raises(Error, match=r"Did you mean 'customers\.csv'"):
        load(None, "custmers.csv")


@both_routes
def test_a_glob_joins_files_by_column_name(load, tmp_path):
    (tmp_path / "1.csv").write_text("id,Body Mass\n1,2\n2,3\n")
    (tmp_path / "2.csv").write_text("body_mass;ID\n4,5;3\n")
    assert load(None, "*.csv").fetchall() == [(1, 2.0), (2, 3.0), (3, 4.5)]
    (tmp_path / "3.csv").write_text("id,Body Mass\n4,heavy\n")
    with pytest.raises(Error, match=r"row 1 of .*3\.csv has 'heavy'"):
        load(None, "*.csv")
    (tmp_path / "3.csv").write_text("id,height\n4,1\n")
    with pytest.raises(Error, match="differ in the columns 'bodymass', 'height'"):
        load(None, "*.csv")


@pytest.mark.parametrize("form", ["{}\n\n{}\n", "[{},\n{}]", "\ufeff{}\r\n{}"])
def test_json(load, form):
    first = '{"id": 12345678901234567890123, "x": "1.5", "tags": ["a", "b"], "ok": true, "a/b": " p "}'
    second = '{"x": "n/a", "id": 2, "tags": null, "late": "2024-01-31"}'
    relation = load(form.format(first, second), "a.json")
    assert relation.columns == ["id", "x", "tags", "ok", "a/b", "late"]
    assert relation.fetchall() == [
        ("12345678901234567890123", 1.5, ["a", "b"], "true", " p ", None),
        ("2", None, None, None, None, date(2024, 1, 31)),
    ]


def test_workbook(load):
    rows = [["Sales"], [], [None, "n", "zip", "day", "ok"], [None, 1, "01234", date(2024, 1, 31), True]]
    content = build_workbook(Notes=[["Read me"]], Data=[*rows, [], [None, "#N/A", 90210, None, False]])
    assert load(content, "a.xlsx").fetchall() == [
        (1, "01234", date(2024, 1, 31), "true"),
        (None, "90210", None, "false"),
    ]


def test_a_workbook_of_several_tables_needs_a_choice(load):
    content = build_workbook(Old=[["a", "b"], [1, 2]], New=[["a", "c"], [3, 4]])
    with pytest.raises(Error, match=r"'Old', 'New'.*--sheet"):
        load(content, "a.xlsx")
    for choice in ({"sheet": "new"}, {"sheet": 2}, {"known": {"required": ["c"]}}):
        assert load(content, "a.xlsx", **choice).fetchall() == [(3, 4)]


def test_parquet_is_read_in_place_unless_compressed(connection, load, tmp_path):
    path = tmp_path / "a [1].parquet"
    duckdb.sql("SELECT ' NA ' AS x").write_parquet(str(path))
    reading = read_file(connection, file(path), identifier("t"), SchemaHints.from_names(), may_fail=False)
    assert (reading.is_table, reading.is_schemaless) == (False, False)
    assert connection.execute(f"FROM {reading.relation}").fetchall() == [(" NA ",)]
    assert load(gzip.compress(path.read_bytes()), "a.parquet.gz").fetchall() == [(" NA ",)]


@both_routes
@pytest.mark.slow
def test_a_document_of_ten_megabytes(load):
    document = "word,\n" * 1_700_000 + "end"
    assert load(f'n,text\n1,"{document}"\n2,b\n').fetchall() == [(1, document), (2, "b")]


@pytest.mark.slow
def test_a_thousand_columns(load):
    lines = [",".join(f"c{n}" for n in range(1000)), ",".join(["1", " a", "$2.5", "007"] * 250)]
    assert load("\n".join(lines)).fetchall() == [(1, " a", 2.5, "007") * 250]


def test_looks_like_file(tmp_path):
    (tmp_path / "adult.data").touch()
    assert all(map(looks_like_file, ["-", "a.CSV", "logs/*.jsonl.gz", str(tmp_path / "adult.data"), str(tmp_path)]))
    assert not any(map(looks_like_file, ["customers", "shop.customers", "tests", "x" * 5000]))
