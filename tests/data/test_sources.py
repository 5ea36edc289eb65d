"""Datasets, mapped arrays and tables in memory, as batches."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from test_batches import check, dense, hard_table, in_memory

from gputree.data.sources import open_batches, slice_batches

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

N = 1000
TABLE = pa.table(
    {
        "x": np.arange(N) / 4,
        "part": np.arange(N, dtype=np.int32) // 300,
        "text": [f"t{k % 7}" if k > 400 else None for k in range(N)],
        "label": np.arange(N) % 3,
        "weight": np.arange(N) + 0.5,
    }
)


def listed(source):
    source.batches = list(source.each(lambda batch: batch))
    sizes = [len(batch.y) for batch in source.batches]
    assert min(sizes) > 0
    assert [batch.first_row for batch in source.batches] == np.cumsum([0, *sizes[:-1]]).tolist()
    assert sum(sizes) == source.n_rows
    return source


def written(folder, form, **options):
    sizes = {"max_rows_per_file": 170, "max_rows_per_group": 60}
    ds.write_dataset(TABLE, folder, format=form, use_threads=False, **sizes, **options)
    return ds.dataset(folder, TABLE.schema, form, partitioning=options.get("partitioning_flavor"))


def partitioned(folder, form="parquet"):
    return written(folder, form, partitioning=["part"], partitioning_flavor="hive")


def evolved(folder):
    """A file with no rows, and one that lacks a column and has a narrower type in another."""
    old = TABLE[:400].drop_columns("text")
    old = old.set_column(0, "x", old["x"].cast(pa.float32()))
    for k, part in enumerate([old, TABLE[:0], TABLE[400:].select([4, 3, 2, 1, 0])]):
        pq.write_table(part, folder / f"{k}.parquet")
    return ds.dataset(folder, TABLE.schema)


def as_dictionaries(folder):
    written(folder, "parquet")
    return ds.dataset(folder, format=ds.ParquetFileFormat(dictionary_columns=["text"]))


DATASETS = {
    "parquet": lambda folder: written(folder, "parquet"),
    "csv": lambda folder: partitioned(folder, "csv"),
    "arrow": lambda folder: partitioned(folder, "arrow"),
    "partitioned": partitioned,
    "filtered": lambda folder: partitioned(folder).filter(
        (ds.field("part") != 1) & (ds.field("x") > 30)
    ),
    "evolved": evolved,
    "dictionaries": as_dictionaries,
    "memory": lambda folder: ds.dataset(TABLE),
    "union": lambda folder: ds.dataset([written(folder, "parquet"), ds.dataset(TABLE)]),
}


@pytest.mark.parametrize("batch_bytes", [1000, 10**4, 10**7])
@pytest.mark.parametrize("kind", DATASETS)
def test_a_datasets_batches_are_its_table(kind, batch_bytes, tmp_path):
    dataset = DATASETS[kind](tmp_path)
    source, table = (
        listed(open_batches(dataset, "label", "weight", batch_bytes)),
        dataset.to_table(),
    )
    X = table.drop_columns(["label", "weight"])
    assert (source.n_features, source.row_bytes) == (3, 16)
    assert pa.concat_tables(batch.X for batch in source.batches).to_pydict() == X.to_pydict()
    assert max(len(batch.X) for batch in source.batches) * source.row_bytes <= batch_bytes
    assert len(source.batches) <= 1 + 3 * table.nbytes // batch_bytes
    assert source.whole()[0].equals(X)
    check(source, X, table["label"], table["weight"], classify=True, class_weight="balanced")


def test_a_dataset_of_every_kind_of_column_and_two_outputs(tmp_path):
    X, y = hard_table(np.random.default_rng(0), 2000)
    frame = pd.DataFrame(X | {"a": y, "b": -y}, index=np.arange(2000) ** 2)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=700)
    source = listed(open_batches(ds.dataset(tmp_path), ["a", "b"], None, 50_000))
    assert check(source, frame[list(X)], frame[["a", "b"]]).schema.typed[0].explained_by_grouping


@pytest.mark.parametrize(
    ("y", "weight", "error", "message"),
    [
        ("lable", None, ValueError, "y names 'lable', but the dataset's columns are 'x'"),
        (np.zeros(N), None, TypeError, "y must be the name"),
        ("label", ["weight"], TypeError, "sample_weight must be the name"),
    ],
)
def test_a_dataset_takes_names(y, weight, error, message):
    with pytest.raises(error, match=message):
        open_batches(ds.dataset(TABLE), y, weight, 1000)


NUMBERS = np.random.default_rng(0).integers(0, 3, (N, 4)).astype(np.float32)
COLUMNS = {name: TABLE[name].to_numpy() for name in ("x", "text")}


@pytest.mark.parametrize(
    "X",
    [
        NUMBERS,
        NUMBERS.tolist(),
        np.ma.masked_equal(NUMBERS, 1),
        sparse.coo_array(NUMBERS),
        np.rec.fromarrays(NUMBERS.T),
        COLUMNS,
        pd.DataFrame(COLUMNS, index=np.arange(N)[::-1] / 2),
        pl.from_arrow(TABLE),
        TABLE,
    ],
    ids=lambda X: type(X).__name__,
)
def test_slices_of_any_table(X):
    y = pd.Series(np.arange(N) % 3, index=np.arange(N)[::-1])
    assert open_batches(X, y, None, 1000) is None
    source = listed(slice_batches(X, y, 2, 5000))
    assert len(source.batches) > 3
    assert source.n_features == check(source, X, y, 2, classify=True).schema.n_features
    assert_array_equal(dense(in_memory(*source.whole())[1]), dense(in_memory(X, y)[1]))


def test_slices_are_views_of_matching_lengths():
    for X in (NUMBERS, pd.DataFrame(NUMBERS, copy=False)):
        batches = listed(slice_batches(X, NUMBERS[:, 0], None, 5000)).batches
        assert all(np.shares_memory(np.asarray(batch.X), NUMBERS) for batch in batches)
    with pytest.raises(ValueError, match="X has 1,000 rows, but y has 1,001"):
        slice_batches(NUMBERS, np.zeros(N + 1), None, 5000)
    with pytest.raises(ValueError, match=r"sample_weight has shape \(1001,\)"):
        slice_batches(NUMBERS, np.zeros(N), np.ones(N + 1), 5000)


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_mapped_array_keeps_what_was_written_to_it(mode, tmp_path):
    np.save(tmp_path / "X.npy", NUMBERS)
    X = np.load(tmp_path / "X.npy", mode)
    X += 1
    source = listed(open_batches(np.asarray(X)[:, 1:], X[:, 0], None, 5000))
    check(source, NUMBERS[:, 1:] + 1, NUMBERS[:, 0] + 1)
    assert open_batches(X.copy(), X[:, 0], None, 5000) is None


PEAKS = """
import sys, time, numpy as np, psutil, pyarrow.dataset as ds
from gputree.data.sources import open_batches
X, resident = np.load("X.npy", "r"), lambda: psutil.Process().memory_info().rss
def touch(batch):
    np.asarray(batch.X).sum()
    time.sleep(0.002)  # a reader that runs ahead has time to
    return resident()
for table, y in (X, X[:, 0]), (ds.dataset("X"), "0"):
    source, before = open_batches(table, y, None, 2**20), resident()
    print(max(source.each(touch)) - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident pages otherwise")
def test_a_pass_holds_a_small_part_of_the_table(tmp_path, request):
    X = np.random.default_rng(0).random((4_000_000, 4))
    np.save(tmp_path / "X.npy", X)
    table = pa.table(list(X.T), names=[*"0123"])
    pq.write_table(table, tmp_path / "X", len(X), use_dictionary=False, compression="none")
    code = PEAKS.replace('"X', f'"{tmp_path}/X')
    out = subprocess.check_output([sys.executable, "-c", code], cwd=request.config.rootpath)
    assert max(map(int, out.split())) < X.nbytes / 2
