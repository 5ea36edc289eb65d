"""Sparse, mostly constant and very wide tables, beside scikit-learn."""

import numpy as np
import pytest
from scipy import sparse

from benchmarks import memory
from benchmarks.cases import cases
from benchmarks.peers import FITS
from benchmarks.workloads import Job, Split

BOTH = {"gputree": True, "scikit-learn": True}


def _words(rng, rows, features, classes):
    """Counts of words whose frequencies fall with their rank, some of them by topic."""
    y, shape = rng.integers(classes, size=rows), (rows, 100)
    words = (features ** rng.random(shape)).astype(np.int32) - 1
    words = np.where(rng.random(shape) < 0.1, (words + 97 * y[:, None]) % features, words)
    places = np.arange(rows, dtype=np.int32).repeat(100), words.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(words.size, np.float32), places), (rows, features)), y


def _scattered(per_row):
    def make(rng, rows, features, classes):
        density = per_row / features
        X = sparse.random_array((rows, features), density=density, dtype=np.float32, rng=rng)
        return X.tocsr(), (X @ rng.normal(size=features) > 0).astype(int)

    return make


def _dense(n_varying):
    def make(rng, rows, features, classes):
        X = np.zeros((rows, features), np.float32)
        X[:, :n_varying] = rng.random((rows, n_varying), np.float32)
        return X, (X[:, :3].sum(1) + 0.3 * rng.normal(size=rows) > 1.5).astype(int)

    return make


TABLES = {
    "sparse word counts": _words,
    "sparse with 40 values a row": _scattered(40),
    "sparse with 100 values a row": _scattered(100),
    "all but 3 constant": _dense(3),
    "dense": _dense(100_000),
}
TEXT = Job("forest", 8000, 30_000, 80, trees=20, table="sparse word counts")
CONSTANT = Job("forest", 20_000, 1000, trees=10, table="all but 3 constant")
JOBS = [
    TEXT,
    TEXT._replace(kind="extra trees"),
    Job("forest", 10_000, 20_000, table="sparse with 40 values a row"),
    Job("forest", 100_000, 200_000, trees=2, table="sparse with 40 values a row"),
    CONSTANT,
    CONSTANT._replace(kind="extra trees"),
    Job("tree", 200, 100_000, table="dense"),
]
LARGEST = Job("forest", 800_000, 200_000, depth=100, trees=2, table="sparse with 100 values a row")
PREDICTED = [TEXT, Job("tree", 20_000, 50_000, depth=8, table="sparse with 40 values a row")]


def _data(job):
    rng, cut = np.random.default_rng(0), job.rows
    X, y = TABLES[job.table](rng, cut + cut // 4, job.features, job.classes)
    return Split(X[:cut], y[:cut], X[cut:], y[cut:])


@pytest.mark.parametrize(
    ("job", "library"),
    [case for job in JOBS for case in cases(job, job, BOTH)]
    + cases(LARGEST, LARGEST, {**BOTH, "scikit-learn": False}),
)
def test_fit(benchmark, measure, scale, job, library):
    job = job.scaled(scale)
    data, fit = _data(job), FITS[library]
    fit(job._replace(depth=1), data)  # compiles
    with memory.host_peak(benchmark.extra_info):
        model = measure(lambda: fit(job, data), job, library, repeat_seconds=0.7)
    benchmark.extra_info["score"] = job.score(model.predict(data.X_test), data.y_test)


@pytest.mark.parametrize(
    ("job", "library"), [case for job in PREDICTED for case in cases(job, job, BOTH)]
)
def test_predict(measure, scale, job, library):
    job = job.scaled(scale)
    data = _data(job)
    model = FITS[library](job, data)
    model.predict(data.X_test)
    name = f"predict {len(data.y_test):,} rows: {job}"
    measure(lambda: model.predict(data.X_test), name, library, repeat_seconds=0.3)
