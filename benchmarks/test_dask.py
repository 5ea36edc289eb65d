"""A forest on one and on two one-thread Dask workers."""

import pytest

import gputree as gt
from benchmarks.workloads import Job

distributed = pytest.importorskip("distributed")

JOB = Job("forest", 200_000, 28, trees=100)


@pytest.mark.parametrize("workers", [1, 2])
def test_workers(measure, scale, workers):
    """The target: two workers are at least 1.7 times as fast as one. Sending the table counts."""
    from gputree.dask import fit

    job = JOB.scaled(scale)
    X, y = job.data()[:2]
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=workers, **local) as cluster,
        distributed.Client(cluster) as client,
    ):

        def train(trees):
            forest = gt.RandomForestClassifier(trees, random_state=0, backend="numpy")
            return fit(forest, X, y, client=client)

        train(min(job.trees, 12))  # each worker loads the kernels
        measure(lambda: train(job.trees), job, f"Dask workers: {workers}", repeat_seconds=14)
