"""Absolute error, hundreds of outputs, and a very high limit on leaves, beside scikit-learn."""

import numpy as np
import pytest
from sklearn import ensemble

import gputree
from benchmarks import memory

LIBRARIES = {"gputree": gputree, "scikit-learn": ensemble}
KINDS = {"forest": "RandomForestRegressor", "extra trees": "ExtraTreesRegressor"}
ABSOLUTE = {"criterion": "absolute_error"}
# Kind, trees, rows, features, outputs and parameters.
JOBS = {
    "forest, absolute error": ("forest", 20, 20_000, 8, 1, ABSOLUTE),
    "extra trees, absolute error": ("extra trees", 20, 20_000, 8, 1, ABSOLUTE),
    "forest, absolute error, depth 8": ("forest", 4, 200_000, 8, 1, ABSOLUTE | {"max_depth": 8}),
    "forest, absolute error, mostly zeros": ("forest", 20, 20_000, 8, 1, ABSOLUTE),
    "extra trees, absolute error, mostly zeros": ("extra trees", 20, 20_000, 8, 1, ABSOLUTE),
    "forest, 300 outputs": ("forest", 20, 2000, 10, 300, {}),
    "extra trees, 300 outputs": ("extra trees", 20, 2000, 10, 300, {}),
    "extra trees, 100,000 leaves": ("extra trees", 10, 150_000, 10, 1, {"max_leaf_nodes": 100_000}),
}


def _table(rows, features, outputs):
    """The noise has heavy tails."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    y = X @ rng.normal(size=(features, outputs)) + np.sin(2 * X[:, :1]) * X[:, 1:2]
    y += rng.standard_t(2, y.shape)
    return X, y if outputs > 1 else y[:, 0]


def _mostly_zeros(rows, features):
    """88% of the targets are 0, and the rest are skewed, as insurance claims are."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    risk = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3]
    return X, (risk + rng.normal(size=rows) > 3) * np.exp(risk / 3 + rng.normal(size=rows))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", JOBS)
def test_fit(benchmark, measure, scale, name, library):
    """The score is the mean absolute error on held-out rows."""
    kind, trees, rows, features, outputs, asked = JOBS[name]
    rows, own = max(100, int(rows * scale)), {"backend": "numpy"} if library == "gputree" else {}
    zeros = name.endswith("mostly zeros")
    X, y = _mostly_zeros(2 * rows, features) if zeros else _table(2 * rows, features, outputs)
    model = getattr(LIBRARIES[library], KINDS[kind])
    asked = asked | own | {"n_jobs": -1, "random_state": 0}
    model(2, **asked).fit(X[:1000], y[:1000])  # compiles
    job = f"{name}: {trees} trees, {rows:,} x {features}"
    with memory.host_peak(benchmark.extra_info):
        fitted = measure(lambda: model(trees, **asked).fit(X[:rows], y[:rows]), job, library)
    benchmark.extra_info["score"] = float(np.abs(fitted.predict(X[rows:]) - y[rows:]).mean())
