"""`train` on a file that outgrows its memory gives what it gives in memory."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from test_commands import gputree  # noqa: F401

import gputree as gt
from gputree.cli import kept_rows, options

# ruff: noqa: F811
K = np.arange(3000)
SMALL = "--memory-budget 200kB --temp-folder spill"


@pytest.fixture(autouse=True)
def written(tmp_path, monkeypatch):
    """The files that went to the temporary folder, which must be empty at the end."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kept_rows, "_FEWEST_BATCH_ROWS", 400)
    (tmp_path / "spill").mkdir()
    paths, write = [], kept_rows.Room.write
    monkeypatch.setattr(kept_rows.Room, "write", lambda *a: paths.append(write(*a)) or paths[-1])
    yield paths
    assert not list((tmp_path / "spill").iterdir())


def save(name="t.csv", **changes):
    rng = np.random.default_rng(0)
    store = rng.integers(0, 300, len(K))
    columns = {
        "store": [f"s{k}" for k in store],
        "late": pa.array(np.where(K % 2, "Oak", "oak"), mask=K < 2000),
        "zip": np.where(K == 2900, "01234", (10_000 + K % 9).astype(str)),
        "count": pa.array(K % 17, mask=K == 2500),
        "sold": np.datetime64("2024-01-01") + (K % 300).astype("m8[D]"),
        "nothing": pa.nulls(len(K), pa.float64()),
        "price": store % 5 + rng.random(len(K)),
        "grade": pa.array(K // 1000 + (store % 2.0), mask=K % 700 == 699),
        "band": np.where(K + store < 2800, "low", "high"),
    }
    table = pa.table(columns | changes)
    (pa.csv.write_csv if name.endswith("csv") else pq.write_table)(table, name)


@pytest.mark.parametrize(
    "line",
    [
        "t.csv -t price --trees 30",
        "t.parquet -t band --model tree",
        "t.csv -t grade --drop-unlabelled --trees 2 --class-weight balanced",
    ],
)
def test_the_same_model_and_report(line, gputree, written):
    save(line.split()[0])
    whole = gputree(f"train {line} --max-depth 3 -o a.gputree").out
    assert not written
    parts = gputree(f"train {line} --max-depth 3 -o b.gputree {SMALL}").out
    assert len(written) > 5
    assert len({re.sub(r"in [\d.]+ s|Saved .*", "", out) for out in (whole, parts)}) == 1
    first, second = gt.load("a.gputree"), gt.load("b.gputree")
    assert first._schema.matches(second._schema)
    for name in ("feature", "threshold"):
        assert_array_equal(getattr(first._forest, name), getattr(second._forest, name))
    X = pa.csv.read_csv("t.csv") if "csv" in line else pq.read_table("t.parquet")
    X = X.set_column(2, "zip", X["zip"].cast("string"))[2000:2900]
    assert_array_equal(first.predict(X), second.predict(X), strict=True)


@pytest.mark.parametrize(
    ("changes", "target", "message"),
    [
        ({}, "grade", "missing in 4 of 3,000 rows, first in data row 700"),
        ({"count": np.where(K == 2950, "ask", "1")}, "price", "data row 2,951: 'ask'"),
        ({"store": np.where(K == 2999, "Total", "a")}, "price", "row of totals"),
    ],
)
def test_the_same_errors(changes, target, message, gputree):
    save(**changes)
    whole, parts = (gputree(f"train t.csv -t {target} {more}", 1).err for more in ("", SMALL))
    assert message in whole and parts == whole


def test_a_full_disk_is_a_clear_error(gputree, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    save()
    monkeypatch.setattr(pa.ipc, "new_file", refuse)
    error = gputree(f"train t.csv -t price {SMALL}", 1).err
    assert "spill cannot take it: No space left" in error and "--temp-folder" in error


def test_sizes(gputree):
    sizes = ["1000", "2kB", "1.5 GiB", "3m"]
    assert list(map(options.size, sizes)) == [1000, 2000, 3 << 29, 3 * 10**6]
    for wrong in ("--memory-budget 0", "--memory-budget much", "--temp-folder absent"):
        assert wrong.split()[0] in gputree(f"train t.csv -t price {wrong}", 2).err
