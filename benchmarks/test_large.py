"""A Parquet table of four times the budget, beside reading it and fitting in memory."""

import shutil

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import gputree as gt
from benchmarks import memory
from benchmarks.workloads import Job
from gputree.synthetic import make_table

FILE_ROWS = 1_000_000
ROWS, FEATURES = 9_000_000, 28  # 1 GB
BUDGET = 250_000_000
IN_MEMORY, BY_SHARDS = "read, then fit in memory", "memory_budget of 250 MB"
SHALLOW = Job("forest", ROWS, FEATURES, depth=14, trees=16)
CASES = [
    (SHALLOW, IN_MEMORY),
    (SHALLOW, BY_SHARDS),
    (SHALLOW._replace(depth=None, trees=4), IN_MEMORY),
    (SHALLOW._replace(depth=None, trees=4), BY_SHARDS),
    (SHALLOW._replace(trees=4), BY_SHARDS),
    (SHALLOW._replace(trees=4, rows=10 * ROWS), BY_SHARDS),  # 40 GB of disk
]


@pytest.fixture(scope="module")
def files(tmp_path_factory, scale):
    folder, rows = tmp_path_factory.mktemp("large"), int(FILE_ROWS * scale)
    X, y = make_table(rows * ROWS // FILE_ROWS, FEATURES)
    for first in range(0, len(y), rows):
        columns = {f"x{k}": column for k, column in enumerate(X[first : first + rows].T)}
        table = pa.table({**columns, "y": y[first : first + rows]})
        pq.write_table(table, folder / f"{first // rows}.parquet", use_dictionary=False)
    del X, y
    yield sorted(map(str, folder.iterdir()))
    shutil.rmtree(folder)


@pytest.mark.parametrize(("job", "way"), CASES, ids=str)
def test_fit(benchmark, measure, scale, files, job, way):
    """The targets: at most 3 times as long, in the budget plus 150 MB, and linear in the rows.

    The longest table is the same files ten times over.
    """
    forest = gt.RandomForestClassifier(job.trees, max_depth=job.depth, random_state=0)
    forest.set_params(backend="numpy")

    def fit(paths, budget):
        if way == BY_SHARDS:
            return forest.set_params(memory_budget=budget).fit(ds.dataset(paths), "y")
        table = ds.dataset(paths).to_table()
        return forest.fit(table.drop_columns("y"), table["y"])

    forest.set_params(n_estimators=1)
    fit(files[:1], BUDGET * scale / 4)  # loads the kernels
    forest.set_params(n_estimators=job.trees)
    pa.default_memory_pool().release_unused()
    with memory.host_peak(benchmark.extra_info):
        paths = files * (job.rows // ROWS)
        measure(lambda: fit(paths, BUDGET * scale), job.scaled(scale), way, repeat_seconds=0)
    benchmark.extra_info["model_bytes"] = forest._forest.nbytes
