"""Forests on one-thread Dask workers: by shares of the trees, and by shards of the rows."""

import contextlib

import numpy as np
import pytest

import gputree as gt
from benchmarks.workloads import Job
from gputree.synthetic import make_table

distributed = pytest.importorskip("distributed")

JOB = Job("forest", 1_000_000, 28, trees=32)
REGRESSION = JOB._replace(classes=None, trees=8)  # far more work for each row that is sent
BUDGET = 100_000_000  # less than the table, so that it stays in shards
TOO_LARGE = Job("forest", 10_000_000, 28, depth=10, trees=4)  # 1.1 GB


@contextlib.contextmanager
def cluster_of(workers, **options):
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=workers, **local, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def lazy_table(job, n_parts):
    """Each worker makes its own partitions."""
    import dask
    import dask.array as da

    size = job.rows // n_parts
    parts = [
        dask.delayed(make_table)(size, job.features, job.classes, seed) for seed in range(n_parts)
    ]
    X = [da.from_delayed(part[0], (size, job.features), np.float32) for part in parts]
    y = [
        da.from_delayed(part[1], (size,), make_table(9, 9, job.classes)[1].dtype) for part in parts
    ]
    return da.concatenate(X), da.concatenate(y)


def train(client, job, table, budget):
    from gputree.dask import fit

    kind = gt.RandomForestClassifier if job.classes else gt.RandomForestRegressor
    forest = kind(job.trees, max_depth=job.depth, random_state=0)
    return fit(forest.set_params(backend="numpy", memory_budget=budget), *table, client=client)


@pytest.mark.parametrize("way", ["shares of trees", "shards of rows"])
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("job", [JOB, REGRESSION], ids=["classes", "regression"])
def test_workers(measure, scale, job, workers, way):
    """Targets: on shards, two are 1.6 times as fast as one, and take under twice shares' time."""
    job, budget = job.scaled(scale), BUDGET * scale if way == "shards of rows" else None
    with cluster_of(workers) as client:
        table = client.persist(lazy_table(job, 4))
        train(
            client, job._replace(trees=job.trees // 8 + 1), table, budget
        )  # each worker loads the kernels
        name = f"{way}, {workers} worker{'s' * (workers > 1)}"
        measure(lambda: train(client, job, table, budget), job, name, repeat_seconds=0)


def test_a_table_larger_than_any_worker(measure, scale):
    job = TOO_LARGE.scaled(scale)
    with cluster_of(3, memory_limit="1GB") as client:
        name = "shards of rows, 3 workers of 1 GB each"
        measure(lambda: train(client, job, lazy_table(job, 50), None), job, name)
