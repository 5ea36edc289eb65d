"""Several files as one table, and new files read as the model's own was."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_commands import gputree  # noqa: F401

import gputree as gt
from gputree.cli import model_input

# ruff: noqa: F811
K = np.arange(60)
TABLE = pd.DataFrame({"x": K, "kind": np.where(K % 2, "a", "b"), "y": K + 0.5})
EXPORT = "Sales:::\r\nowner:sold:rate:price\r\n" + "".join(
    f"{'Zoë’s' if k % 2 else 'Ann'}:{k % 28 + 1:02}/03/2024:{k % 7 or '?'}:{k}.000,5 €\r\n"  # noqa: RUF001
    for k in range(1, 40)
)
FLAGS = "--encoding cp1252 --delimiter : --decimal , --thousands . --missing ?"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("parts")


def predictions(printed):
    return list(map(float, printed.out.split()[1:]))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_a_pattern_or_several_files(gputree, suffix):
    names = [f"parts/part.{number}.{suffix}" for number in (1, 2, 10)]
    parts = TABLE[:20], TABLE[20:40].astype({"x": float}), TABLE[40:][["y", "kind", "x"]]
    for name, part in zip(names, parts, strict=True):
        getattr(part, f"to_{suffix}")(name, index=False)
    for name in ("_SUCCESS", "README.md", f".hidden.{suffix}"):
        Path("parts", name).write_text("no table")
    assert "Read 60 rows of parts (3 files)" in gputree("train parts -t y --model tree").out
    for files in ("parts", f"parts/p*.{suffix}", " ".join(names), f"{names[0]} parts"):
        assert predictions(gputree(f"predict parts.gputree {files}")) == TABLE["y"].tolist()
    assert "also an input" in gputree(f"predict parts.gputree parts -o {names[1]}", 1).err
    getattr(TABLE.drop(columns="kind"), f"to_{suffix}")(names[2], index=False)
    assert f"and {names[2]} has 'kind'" in gputree("train parts -t y", 1).err


def test_a_parquet_folder_s_partitions_are_a_column(gputree):
    TABLE.to_parquet("parts", partition_cols="kind")
    gputree("train parts -t y --model tree")
    assert gt.load("parts.gputree")._schema.column(1).levels == ("a", "b")


def test_an_error_names_the_part(gputree):
    assert "nor a folder of CSV" in gputree("train parts -t y", 1).err
    assert "does not exist" in gputree("train parts/*.csv -t y", 1).err
    Path("parts/a.csv.gz").write_bytes(gzip.compress(b"x,y\n1,2\n3,4\n"))
    Path("parts/b.csv").write_text("x,y\n5,6\nask,8\n")
    assert "data row 2 of parts/b.csv: 'ask'" in gputree("train parts -t y", 1).err
    Path("parts/b.csv").write_text("x,y\n5,6\n7\n")
    assert "parts/b.csv: line 3 has fewer" in gputree("train parts -t y", 1).err
    TABLE.to_parquet("parts/c.parquet")
    assert "both CSV and Parquet" in gputree("train parts -t y", 1).err


def test_the_model_remembers_how_its_file_was_read(gputree):
    Path("t.csv").write_bytes(EXPORT.encode("cp1252"))
    out = gputree(f"train t.csv -t price --model tree {FLAGS}").out
    assert "Read as with --skip-rows 1 --unit '€' --date-format %d/%m/%Y\n" in out
    prices = [1000 * k + 0.5 for k in range(1, 40)]
    printed = gputree("predict t.gputree t.csv")
    expected = predictions(printed)
    assert np.isin(expected, prices).mean() > 0.5 and "--encoding cp1252" in printed.err
    assert "unseen" not in printed.err
    assert "Scored 39 rows" in gputree("evaluate t.gputree t.csv").out

    # No title, and days that would be ambiguous on their own.
    Path("few.csv").write_bytes("\n".join(EXPORT.splitlines()[1:6]).encode("cp1252"))
    assert predictions(gputree("predict t.gputree few.csv")) == expected[:4]

    Path("us.csv").write_text("owner,sold,rate\nAnn,03/03/2024,2.0\nAnn,03/15/2024,?\n")
    plain = "predict t.gputree us.csv --encoding utf-8 --delimiter , --decimal ."
    said, error, _ = gputree(plain, 1).err.splitlines()
    assert said == "Remembered from training: --unit '€' --date-format %d/%m/%Y --missing '?'"
    assert "'03/15/2024' in column 'sold'" in error
    assert predictions(gputree(f"{plain} --date-format %m/%d/%Y")) == [expected[1], expected[13]]


def test_predict_goes_on_where_a_late_line_stopped_it(gputree, monkeypatch):
    days = np.datetime64("2024-01-01") + K % 28
    gt.DecisionTreeRegressor().fit({"day": days}, K % 28).save("m.gputree")
    wanted = np.arange(300_000) % 28
    lines = [f"1,2024-01-{day + 1:02}\n" for day in wanted]
    lines[150_000] += "  \r\n"
    lines[-1] = f"1,{wanted[-1] + 1:02}.01.2024\n1,28.01.2024"
    Path("new.csv").write_bytes("".join(["other,day\n", *lines]).encode())
    monkeypatch.setattr(model_input, "_BATCH_CELLS", 40_000)
    printed = gputree("predict m.gputree new.csv")
    assert predictions(printed) == [*wanted, 27]
    assert "--date-format %d.%m.%Y" in printed.err


def test_predict_drops_a_new_currency_but_no_new_percent_sign(gputree):
    gt.DecisionTreeRegressor().fit({"a": [0.1, 0.9], "b": [0, 0]}, [1, 2]).save("m.gputree")
    Path("new.csv").write_text("a,b\n$0.90,0\n")
    assert predictions(gputree("predict m.gputree new.csv")) == [2]
    Path("new.csv").write_text("a,b\n10%,?\n")
    error = gputree("predict m.gputree new.csv", 1).err
    assert "'10%' in column 'a'" in error and "'?' in column 'b'" in error
    Path("new.csv").write_text("c\n1\n")
    assert "no column 'a', 'b'" in gputree("predict m.gputree new.csv", 1).err
    assert "unknown encoding: klingon" in gputree("train new.csv -t c --encoding klingon", 1).err


@pytest.mark.parametrize("note", [{"target": 3}, {"notation": {"unit": [3]}}, {"notation": "x"}])
def test_a_model_file_s_notes_are_text(note):
    model = gt.DecisionTreeRegressor().fit(TABLE[["x"]], TABLE["y"])
    model._restore(model._fitted._replace(**note)).save("m.gputree")
    with pytest.raises(ValueError, match=r"Cannot load m\.gputree"):
        gt.load("m.gputree")
