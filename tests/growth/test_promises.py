"""Bins cost no correctness, no scale is hidden, a model is host data, and importing is inert."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gputree as gt
import oracle
from growth_cases import CRITERIA, estimator, table, weights


def run_python(script, *arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(Path(gt.__file__).parents[1]), **variables}
    subprocess.run([sys.executable, "-c", script, *arguments], env=environment, check=True)


@pytest.mark.parametrize("criterion", CRITERIA[:-1])
@pytest.mark.parametrize("max_bins", [3, 256])
def test_a_tree_without_limits_separates_its_rows(backend, criterion, max_bins):
    (X, y), w = table(criterion, 600, 2, gaps=0.05), weights("whole", 600)
    model = estimator(criterion, backend=backend, max_bins=max_bins, max_features=1).fit(X, y, w)
    oracle.Judge(model, X, y, w).check_nodes().check_leaves()
    counts = np.bincount(model.apply(X[w > 0]), minlength=model.tree_.node_count)
    leaves = model.tree_.children_left < 0
    np.testing.assert_array_equal(counts[leaves], model.tree_.n_node_samples[leaves])


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_one_odd_row_among_many_is_found(backend, splitter):
    X, y = np.zeros((70_000, 2)), np.zeros(70_000, int)
    X[54_321, 1], y[54_321] = 5e-324, 1
    model = estimator("gini", backend=backend, splitter=splitter).fit(X, y)
    assert model.predict(X[54_320:54_323]).tolist() == [0, 1, 0]


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(
    "column",
    [
        1 + np.arange(600) * 2.0**-52,
        2**53 - np.arange(600),
        np.arange(-300, 300) * 5e-324,
        np.linspace(-1, 1, 600) * 1.7e308,
    ],
    ids=["neighbours", "integers", "subnormal", "huge"],
)
def test_features_keep_the_precision_of_float64(backend, splitter, column):
    y = np.random.default_rng(0).integers(2, size=600)
    model = estimator("gini", backend=backend, splitter=splitter).fit(column[:, None], y)
    np.testing.assert_array_equal(model.predict(column[:, None]), y)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300], ids=["tiny", "huge"])
@pytest.mark.parametrize("scaled", ["features", "targets", "weights"])
def test_scaling_changes_no_split(backend, criterion, scale, scaled):
    (X, y), w = table(criterion, 400), weights("fractional", 400)
    model = estimator(criterion, backend=backend, max_depth=9)
    expected = model.fit(X, y, w).apply(X)
    if scaled == "targets":
        y = y * scale if criterion in oracle.REGRESSION else y * 2**40
    X, w = X * (scale if scaled == "features" else 1), w * (scale if scaled == "weights" else 1)
    np.testing.assert_array_equal(model.fit(X, y, w).apply(X), expected)


@pytest.mark.parametrize("disturbed", ["offset", "outlier"])
def test_small_differences_survive_beside_large_targets(backend, disturbed):
    X, y = table("squared_error", 3000, levels=40)
    y = np.round(y * 2**10) / 2**20
    y += 2.0**30 if disturbed == "offset" else np.where(np.arange(3000) == 7, 1e18, 0)
    model = estimator("squared_error", backend=backend, max_depth=5).fit(X, y)
    oracle.Judge(model, X, y - 2.0**30 * (disturbed == "offset")).check_splits().check_leaves()


def test_light_rows_count_beside_a_heavy_one(backend):
    X, y = table("gini", 300)
    w = np.where(np.arange(300) == 7, 1e30, 1e-30)
    assert estimator("gini", backend=backend).fit(X, y, w).score(X, y) == 1


def test_a_model_loads_and_predicts_without_cupy(backend, tmp_path):
    X, y = table("gini", 200)
    model = estimator("gini", "RandomForest", backend=backend, n_estimators=3).fit(X, y)
    (tmp_path / "pickled").write_bytes(pickle.dumps((model, X, model.predict_proba(X))))
    model.save(tmp_path / "saved.gputree")
    script = """
import pickle, sys
sys.modules["cupy"] = None
import gputree
model, X, expected = pickle.load(open(sys.argv[1] + "/pickled", "rb"))
assert (model.predict_proba(X) == expected).all()
assert (gputree.load(sys.argv[1] + "/saved.gputree").predict_proba(X) == expected).all()
"""
    run_python(script, tmp_path, GPUTREE_BACKEND="auto")


def test_importing_compiles_nothing_and_leaves_cuda_alone(tmp_path):
    script = """
import sys
from numba.core import event
with event.install_recorder("numba:run_pass") as compiles:
    import gputree
    gputree.RandomForestClassifier()
assert not compiles.buffer
assert not {"cupy", "numba.cuda", "cuda.bindings"} & set(sys.modules)
"""
    run_python(script, NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("*.nb?"))
