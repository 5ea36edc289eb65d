import numpy as np
import pytest

import oracle
from gputree.kernels.cpu import predict
from growth_cases import estimator, table


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_leaves_and_their_mean(backend, criterion):
    X, y = table(criterion, 260, gaps=0.1)
    forest = estimator(criterion, "RandomForest", backend=backend, n_estimators=2, max_depth=4)
    trees, X = [tree.tree_ for tree in forest.fit(X[:100], y[:100])], X[100:]
    leaves = [oracle.apply(tree, X) for tree in trees]
    np.testing.assert_array_equal(forest.apply(X).T, leaves)
    expected = np.mean([tree.value[at, 0] for tree, at in zip(trees, leaves, strict=True)], 0)
    found = forest.predict_proba(X) if criterion == "gini" else forest.predict(X)[:, None]
    np.testing.assert_allclose(found, expected, rtol=1e-14)
    np.testing.assert_array_equal(forest.apply(X[:1]), forest.apply(X)[:1])  # a lone row's way
    np.testing.assert_array_equal(forest.predict(X[:1]), forest.predict(X)[:1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("criterion", "classes", "depth", "gaps"),
    [("gini", 2, 3, 0), ("gini", 3, 6, 0.1), ("squared_error", 0, 7, 0.1)],
)
def test_shallow_trees_on_values_beside_their_thresholds(
    monkeypatch, dtype, criterion, classes, depth, gaps
):
    X, y = table(criterion, 300, 3, classes=classes, gaps=gaps)
    forest = estimator(criterion, "RandomForest", backend="numpy", n_estimators=4, max_depth=depth)
    trees = [tree.tree_ for tree in forest.set_params(n_jobs=1).fit(X, y).estimators_]
    edges = np.concatenate([tree.threshold for tree in trees]).astype(dtype)
    values = [
        edges,
        np.nextafter(edges, 9),
        np.nextafter(edges, -9),
        [0, -0.0, np.inf, -np.inf] * 9,
    ]
    values = np.concatenate([*values, [np.nan] * 50 * (gaps > 0)])
    X = np.random.default_rng(0).choice(values, (150, 3)).astype(dtype)
    method = forest.predict_proba if classes else forest.predict
    few_at_a_time = np.concatenate([method(X[:75]), method(X[75:])])
    monkeypatch.delattr(predict, "predict")  # so that only the packed trees can answer
    leaves = [oracle.apply(tree, X.astype(float)) for tree in trees]
    np.testing.assert_array_equal(forest.apply(X).T, leaves)
    np.testing.assert_array_equal(method(X), few_at_a_time)
