import numpy as np
import pytest

import oracle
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
