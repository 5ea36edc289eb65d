"""A file as people save it gives the clean file's table, or an error that names the cause."""

import datetime
import gzip
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytest.importorskip("duckdb")

from gputree.cli import cells
from gputree.cli.kept_rows import Room
from gputree.cli.notation import Notation
from gputree.cli.source import Source
from gputree.cli.training_table import Choices, read_training_table

CLEAN = """\
size,zip,town,built,sold,price
1200.5,007,Évry,2024-01-31,true,10.5
,012,Lyon,2024-02-01,false,11.25
-3.25,120,,2024-02-02,true,12
"""
EXPECTED = {
    "size": [1200.5, None, -3.25],
    "zip": ["007", "012", "120"],
    "town": ["Évry", "Lyon", None],
    "built": [datetime.datetime(2024, *day) for day in [(1, 31), (2, 1), (2, 2)]],
    "sold": [True, False, True],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
PERCENT = re.sub(r",(1[012]\S{0,3})\n", r",\1%\n", CLEAN)
DAY_FIRST = re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", spelling=None, target="price", **choices):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with Room() as room:
            source = Source([path], Notation.of(spelling or {}), [target], room)
            return read_training_table(source, Choices(target, **choices))

    return read


SAME = {
    "clean": (CLEAN, {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "byte-order mark": ("\ufeff" + CLEAN, {}),
    "CRLF": (CLEAN.replace("\n", "\r\n"), {}),
    "empty rows": (CLEAN.replace("10.5\n", "10.5\n\n,,,,,\n") + "\n", {}),
    "empty first rows": ("\n\n" + CLEAN, {}),
    "NA": (CLEAN.replace("\n,", "\nNA,").replace(",,", ",NA,"), {}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "trailing separator": (CLEAN.replace("\n", ",\n"), {}),
    "decomposed accent": (CLEAN.replace("É", "E\u0301"), {}),
    "capitals": (CLEAN.replace("true", "TRUE"), {}),
    "offset": (CLEAN.replace("2024-01-31", "2024-01-31T02:00:00+02:00"), {}),
    "row numbers": ("".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.splitlines())), {}),
    "decimal commas": (EUROPEAN, {"decimal": ","}),
    "thousands": (EUROPEAN.replace("1200", "1.200"), {"decimal": ",", "thousands": "."}),
    "title": ("Sales\n\n" + CLEAN, {"skip_rows": 2}),
    "day first": (DAY_FIRST, {"date_format": ["%d/%m/%Y"]}),
    "latin-1": (CLEAN.encode("latin-1"), {"encoding": "latin-1"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "Windows-1252"}),
    "mac": (CLEAN.encode("mac-roman"), {"encoding": "mac-roman"}),
    "line of spaces": ("  \n" + CLEAN.replace("10.5\n", "10.5\n   \n") + " ", {}),
    "mixed line ends": (CLEAN.replace("10.5\n", "10.5\r\n").replace(".25\n", ".25\r"), {}),
    "mixed from the title on": ("Sales\r\n\n" + CLEAN.replace("10.5\n", "10.5\r\n"), {}),
    "found title": ("House price report, 2024\nprice\n\n" + CLEAN, {}),
    "padded title": ("Sales,,,,,\n,,,,,\n" + CLEAN, {}),
    "separator line": ("sep=;\n" + CLEAN.replace(",", ";"), {}),
    "found day first": (DAY_FIRST, {}),
    "found month first": (re.sub(r"(\d{4})-0(\d)-(\d\d)", r"\2/\3/\1", CLEAN), {}),
    "found with times": (DAY_FIRST.replace("/2024", "/2024 00:00:00").replace("/", "."), {}),
    "dollars": (CLEAN.replace("1200.5", '"$1,200.50"').replace("-3.25", "-$3.25"), {}),
    "accounts": (CLEAN.replace("1200.5", '" $ 1,200.50 "').replace("-3.25", "($3.25)"), {}),
    "euros": (re.sub(r"(0,5|,25);", "\\1\xa0€;", EUROPEAN), {"decimal": ","}),
    "percent": (PERCENT, {}),
    "own unit": (PERCENT.replace("%", " m.2"), {"unit": ["m.2"]}),
    "marker like a code": (CLEAN.replace("\n,", "\nNOT_KNOWN,"), {"missing": ["NOT_KNOWN"]}),
    "own marker": (CLEAN.replace("\n,", "\n-999.0,"), {"missing": ("-999",)}),
}


@pytest.mark.parametrize("case", SAME)
def test_gives_the_clean_table(read, case):
    content, spelling = SAME[case]
    table = read(content, spelling=spelling)
    assert table.features.to_pydict() == EXPECTED
    assert table.target.tolist() == [10.5, 11.25, 12]


def test_gzip_parquet_and_pattern_characters_in_the_name(read):
    assert read(gzip.compress(CLEAN.encode()), "t.csv.gz").features.to_pydict() == EXPECTED
    read(CLEAN.replace("Lyon", "Nice"), "it's 1.csv")
    assert read(CLEAN, "it's [1].csv").features.to_pydict() == EXPECTED
    stored = pa.table({**EXPECTED, "price": [1.5, 2, 3], "__index_level_0__": [3, 4, 5]})
    assert read(stored, "t.parquet").features.to_pydict() == EXPECTED


REFUSED = {
    "decimal commas": (EUROPEAN, r"row 1: '1200,5' in column 'size'.*--decimal"),
    "stray word": (CLEAN.replace("11.25", "ask"), r"row 2: 'ask' in column 'price'"),
    "two currencies": ("x,price\n1,$5\n2,€6\n", r"'\$5' in column 'price'.*'€6'.*--unit"),
    "one percentage": (CLEAN.replace("11.25", "5%"), r"row 2: '5%' in column 'price'"),
    "thousands or decimals": ('x,price\n1,"1,220"\n2,"1,5"\n', r"'1,220'.*--decimal, --thousands"),
    "either order": (DAY_FIRST.replace("31/", "03/"), r"'03/01/2024'.*--date-format.*day or month"),
    "both orders": (DAY_FIRST.replace("02/02", "02/22"), r"'31/01/2024'.*--date-format"),
    "opposite columns": ("a,b,price\n31/01/2024,01/31/2024,1\n", r"'31/01/2024'.*--date-format"),
    "short year": (DAY_FIRST.replace("2024", "24"), r"'31/01/24'.*--date-format"),
    "title, no target": ("Sales,,,,,\n" + CLEAN.replace("price", "y"), r"'price'.*--skip-rows"),
    "target as a value": ("item,amount\nprice,1\ntax,2\n", r"no column 'price'"),
    "long row": (CLEAN + "1,2,3,4,5,6,7\n", r"line 5 has more fields"),
    "short row": (CLEAN + "# 1,2\n", r"line 5 has fewer fields"),
    "open quote": (CLEAN.replace("Lyon", '"Lyon'), r"quotation mark"),
    "latin-1": (CLEAN.encode("latin-1"), r"--encoding, such as cp1252"),
    "no label": (CLEAN.replace("11.25", ""), r"1 of 3 rows, first in data row 2"),
    "totals": ("town,price\nLyon,1.5\nNice,2\nTotal,3.5\n", r"row of totals"),
    "repeated name": (CLEAN.replace("zip", "size"), r"2 columns named 'size'"),
    "mistyped target": (CLEAN.replace("price", "prices"), r"Did you mean 'prices'"),
    "header only": (CLEAN.partition("\n")[0], r"no data rows"),
    "only the target": ("price\n1\n2\n", r"no column to learn from"),
    "empty": ("", r"is empty"),
}


SEVERAL_COLUMNS = ("decimal commas", "opposite columns")


@pytest.mark.parametrize("case", REFUSED)
def test_names_the_cause(read, case):
    content, cause = REFUSED[case]
    with pytest.raises(ValueError, match=re.compile(cause, re.DOTALL)) as error:
        read(content)
    assert str(error.value).count("\n") <= (2 if case in SEVERAL_COLUMNS else 1)


def test_a_no_break_space_makes_no_category(read):
    assert read("x,price\na b,1\na\xa0b,2\n").features["x"].to_pylist() == ["a b"] * 2


def test_separators_are_not_guessed_away(read):
    with pytest.raises(ValueError, match=r"'1\.200'"):
        read("x;price\n1.200;1\n2,5;2\n", spelling={"decimal": ","})
    with pytest.raises(ValueError, match="'2,5'"):
        read("x;price\n1,200;1\n2,5;2\n", spelling={"thousands": ","})


def test_a_column_s_kind_is_that_of_the_whole_file(read):
    start = "whole,code,late,note,price\n" + "1,120,,a,1\n" * 30_000
    table = read(start + '1.5,007,2,"b,c",2\n')
    last = {"whole": 1.5, "code": "007", "late": 2.0, "note": "b,c"}
    assert table.features.slice(30_000).to_pylist() == [last]
    with pytest.raises(ValueError, match=r"row 30,001: '\?' in column 'whole'"):
        read(start + "?,120,2,a,2\n")


def test_choices_override_what_is_inferred(read):
    table = read(
        CLEAN.replace("11.25", "NA"),
        drop=["Town"],
        categorical=["size"],
        numeric=["zip"],
        drop_unlabelled=True,
    )
    assert table.features.column_names == ["size", "zip", "built", "sold"]
    assert table.features["size"].to_pylist() == ["1200.5", "-3.25"]
    assert table.features["zip"].to_pylist() == [7, 120]
    assert "Rows without a target left out: 1." in table.notes


@pytest.mark.parametrize(
    ("labels", "asked", "task", "first"),
    [
        (["a", "b"] * 30, None, "classification", "a"),
        (["true", "false"] * 30, None, "classification", True),
        (["1.0", "2"] * 30, None, "classification", 1),
        (["01", "02"] * 30, None, "classification", "01"),
        (["01", "02"] * 30, "regression", "regression", 1.0),
        (["1.5", "2"] * 30, None, "regression", 1.5),
        (range(60), None, "regression", 0.0),
        (range(60), "classification", "classification", 0),
    ],
)
def test_task(read, labels, asked, task, first):
    table = read("x,price\n" + "".join(f"1,{label}\n" for label in labels), task=asked)
    label = table.target.tolist()[0]
    assert (table.task, label, type(label)) == (task, first, type(first))


@pytest.mark.parametrize("seed", range(3))
def test_numbers_keep_every_bit(read, seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(500) * 10.0 ** rng.integers(-300, 300, 500)
    table = read("x,price\n" + "".join(f"{value!r},1\n" for value in values.tolist()))
    np.testing.assert_array_equal(table.features["x"], values)


def test_a_wide_file_plans_one_parse_and_names_its_bad_cell(tmp_path, monkeypatch):
    def read():
        path.write_text("\n".join(map(",".join, [names, *texts])))
        return read_training_table(Source([path], Notation(), ["x0"], Room()), Choices("x0"))

    path, values = tmp_path / "wide.csv", np.random.default_rng(0).normal(size=(120, 300))
    names, texts = [f"x{k}" for k in range(300)], values.astype(str)
    parsed, calls = cells.Selection._parsed, []
    monkeypatch.setattr(cells.Selection, "_parsed", lambda *a: calls.append(a) or parsed(*a))
    np.testing.assert_array_equal(np.transpose(read().features.columns), values[:, 1:])
    assert len(calls) == 1
    texts[110, 217] = "?"
    with pytest.raises(ValueError, match=r"row 111: '\?' in column 'x217'"):
        read()


def test_every_problem_is_listed_at_once(read):
    rows = ["1,2.5,2024-01-01,true,1"] * 200
    rows[120:124] = "1,?,2024-01-01,true,1", "x,-,soon,true,1", "1,2.5,2024-01-01,true,", rows[0]
    with pytest.raises(ValueError) as error:
        read("\n".join(["a,b,c,d,price", *rows, "Total,500,,,200"]))
    expected = [
        "row 122: 'x' in column 'a' is not a number, like 1 more ('Total')",
        "row 121: '?' in column 'b' is not a number, like 1 more ('-')",
        "row 122: 'soon' in column 'c' is not a date.",
        "--missing",
        "'price' is missing in 1 of 201 rows, first in data row 123",
        "--drop-unlabelled",
        "row of totals",
    ]
    for part, line in zip(expected, str(error.value).splitlines(), strict=True):
        assert part in line
    with pytest.raises(ValueError, match=r"no column 'tonw', 'zap'\. Did you mean 'town', 'zip'"):
        read(CLEAN, drop=["tonw", "zap"])
    with pytest.raises(ValueError, match=r"'a' \(list\), 'b' \(blob\)"):
        read(pa.table({"a": [[1]], "b": [b"x"], "price": [1]}), "t.parquet")


def test_a_late_row_or_another_column_settles_the_order(read):
    rows = ["01/02/2024,03/04/2024,1"] * 9000 + ["01/13/2024,NA,1"]
    first = read("\n".join(["a,b,price", *rows])).features.to_pylist()[0]
    assert first == {"a": datetime.datetime(2024, 1, 2), "b": datetime.datetime(2024, 3, 4)}


@pytest.mark.parametrize("row", [0, 5000])
def test_a_huge_cell(read, row):
    notes = ["short"] * 5001
    notes[row] = "a, long\nnote " * 250_000 + "."
    table = read("note,price\n" + "".join(f'"{note}",1\n' for note in notes))
    assert table.features["note"].to_pylist() == notes


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1252", "owner\u2019s €"), ("shift_jis", "表計算"), ("cp1251", "Дом")]
)
def test_any_codec(read, encoding, text):
    content = gzip.compress(f"{text},price\n{text},1\n".encode(encoding))
    assert read(content, "t.csv.gz", {"encoding": encoding}).features.to_pydict() == {text: [text]}
