"""Where bins lose nothing, the trees are scikit-learn's but for ties."""

import numpy as np
import pytest
from sklearn import tree as sklearn_tree

import oracle
from growth_cases import estimator, table, weights

LIMITS = [
    {},
    {"max_depth": 4},
    {"min_samples_split": 40},
    {"min_samples_split": 0.07},
    {"min_samples_leaf": 6},
    {"min_samples_leaf": 0.11},
    {"min_weight_fraction_leaf": 0.023},
    {"min_impurity_decrease": 0.0031},
    {"max_leaf_nodes": 2},
    {"max_leaf_nodes": 17},
    {"max_leaf_nodes": 14, "max_depth": 4, "min_impurity_decrease": 0.005, "min_samples_leaf": 3},
]


def compare(ours, theirs, X, y, w):
    """Walks both trees until they part at a tie. Returns how many nodes they shared."""
    a, b, y = ours.tree_, theirs.tree_, y.reshape(len(y), -1)
    shared, stack = 0, [(0, 0, np.flatnonzero(w))]
    while stack:
        i, j, rows = stack.pop()
        shared += 1
        assert a.n_node_samples[i] == b.n_node_samples[j]
        np.testing.assert_allclose(a.value[i], b.value[j], rtol=1e-7, atol=1e-9)
        assert a.impurity[i] == pytest.approx(b.impurity[j], rel=1e-7, abs=1e-9)
        if (y[rows] == y[rows[0]]).all():  # scikit-learn may split on, through rounding
            assert a.children_left[i] < 0
            continue
        assert (a.children_left[i] < 0) == (b.children_left[j] < 0), f"nodes {i} and {j}"
        if a.children_left[i] < 0:
            continue
        left, other = oracle.goes_left(a, i, X[rows]), oracle.goes_left(b, j, X[rows])
        children = [b.children_left[j], b.children_right[j]]
        if (left == other).all() or (left != other).all():
            first, second = children if left[0] == other[0] else children[::-1]
            stack += [(a.children_left[i], first, rows[left])]
            stack += [(a.children_right[i], second, rows[~left])]
        else:
            gains = oracle.merits(ours.criterion, y[rows], w[rows], np.array([left, other]))
            assert gains[0] == pytest.approx(gains[1], rel=1e-9, abs=1e-12), f"nodes {i} and {j}"
    return shared


@pytest.mark.parametrize("limits", LIMITS, ids=lambda limits: "-".join(limits) or "none")
@pytest.mark.parametrize(
    ("criterion", "levels", "max_bins", "kind"),
    [
        ("gini", 200, 256, None),
        ("gini", None, None, "fractional"),
        ("entropy", 15, 16, "fractional"),
        ("squared_error", None, None, None),
        ("squared_error", 255, 256, "fractional"),
        ("poisson", 60, 256, "whole"),
    ],
)
def test_stopping_rules(backend, criterion, levels, max_bins, kind, limits):
    (X, y), w = table(criterion, 400, levels=levels, seed=1), weights(kind, 400)
    y = y + 1  # scikit-learn tests a Poisson child's sum against an epsilon, not against zero
    ours = estimator(criterion, backend=backend, max_bins=max_bins, **limits).fit(X, y, w)
    theirs = estimator(criterion, module=sklearn_tree, **limits).fit(X, y, w)
    shared = compare(ours, theirs, X, y, np.ones(400) if w is None else w)
    assert shared >= ours.tree_.node_count / 2


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_gaps_and_several_outputs(backend, criterion, outputs):
    X, y = table(criterion, 1200, levels=100, outputs=outputs, gaps=0.2)
    w = weights("fractional", 1200)
    ours = estimator(criterion, backend=backend, max_depth=4).fit(X, y, w)
    theirs = estimator(criterion, module=sklearn_tree, max_depth=4).fit(X, y, w)
    assert compare(ours, theirs, X, y, w) == ours.tree_.node_count


def test_unseen_rows_and_gaps_go_the_same_way(backend):
    X, y = table("squared_error", 1500, levels=200)
    unseen = table("squared_error", 500, gaps=0.2, seed=1)[0]
    ours = estimator("squared_error", backend=backend, min_samples_leaf=25).fit(X, y)
    theirs = estimator("squared_error", module=sklearn_tree, min_samples_leaf=25).fit(X, y)
    np.testing.assert_allclose(ours.predict(unseen), theirs.predict(unseen), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)
