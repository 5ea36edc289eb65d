"""Shallow trees that see every feature: the histogram loop, beside the boosters'."""

import time

import numpy as np
import pytest

from benchmarks.cases import cases
from benchmarks.peers import FITS, THREADS
from benchmarks.workloads import Job

EVERY_FEATURE = (("max_features", None),)
FORESTS = {
    Job("forest", 1_000_000, 28, classes, depth, 100, options=EVERY_FEATURE): target
    for classes, depth, target in [
        (None, 6, "2x"),
        (None, 10, "2.5x"),
        (2, 6, "2.5x"),
        (2, 10, "2.5x"),
    ]
}
BOOSTERS = {"gputree": True, "lightgbm": True, "xgboost": True, "intelex": False}
WEIGHTED = Job("forest", 1_000_000, 28, None, 6, table="weighted", options=(("bootstrap", False),))
FEW, FURTHER = 8, 24


@pytest.mark.parametrize(
    ("job", "library", "target"),
    [case for job, target in FORESTS.items() for case in cases(job, job, BOOSTERS, target)],
)
def test_forest(time_fit, job, library, target):
    time_fit(job, library, target=target)


def _rounds_of_xgboost(data):
    xgboost = pytest.importorskip("xgboost")
    table = xgboost.QuantileDMatrix(data.X, data.y, weight=data.weights, nthread=THREADS)
    return lambda n: xgboost.train({"max_depth": WEIGHTED.depth, "nthread": THREADS}, table, n)


@pytest.mark.parametrize("library", ["gputree", "xgboost"])
def test_one_further_tree(benchmark, measure, scale, library):
    """On all the rows. Binning is left out by taking the difference of two fits."""
    job = WEIGHTED.scaled(scale)
    data = job.data()
    grow = (
        _rounds_of_xgboost(data)
        if library == "xgboost"
        else lambda n: FITS[library](job._replace(trees=n), data)
    )

    def seconds(n_trees):
        start = time.perf_counter()
        grow(n_trees)
        return time.perf_counter() - start

    name = f"one further weighted tree or round, {job.rows:,} x 28, regression, depth 6"
    measure(lambda: grow(FEW), name, library, target="1x", repeat_seconds=0)
    each = [(seconds(FEW + FURTHER) - seconds(FEW)) / FURTHER for _ in range(3)]
    benchmark.extra_info["seconds"] = float(np.median(each))
