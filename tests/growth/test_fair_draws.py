"""Rows, features and random thresholds are drawn fairly. The seeds are fixed, so none is flaky."""

import numpy as np
import pytest
from scipy import stats

from growth_cases import estimator, table

UNLIKELY = 1e-3


def stumps(X, y, family="RandomForest", **parameters):
    parameters = {"n_estimators": 3000, "max_depth": 1, "backend": "numpy", **parameters}
    return estimator("squared_error", family, **parameters).fit(X, y).estimators_


@pytest.mark.parametrize("features", [2, 7, 40])
def test_each_feature_is_as_likely_at_a_root(features):
    X, y = table("squared_error", 50, features)
    taken = [tree.tree_.feature[0] for tree in stumps(X, y, max_features=1)]
    assert stats.chisquare(np.bincount(taken, minlength=features)).pvalue > UNLIKELY


def test_features_are_drawn_without_replacement_and_independently():
    """With features of graded worth, a stump takes the best of those that it drew."""
    y = np.arange(400) % 2.0
    X = np.transpose([np.where(np.arange(400) < 40 * rank, 1 - y, y) for rank in range(5)])
    taken = [tree.tree_.feature[0] for tree in stumps(X, y, max_features=2, bootstrap=False)]
    counts = np.bincount(taken, minlength=5)
    assert counts[4] == 0
    assert stats.chisquare(counts[:4], np.array([4, 3, 2, 1]) * 300).pvalue > UNLIKELY


def test_a_child_draws_independently_of_its_parent_and_sibling(backend):
    X, y = table("squared_error", 3000, 4)
    tree = estimator("squared_error", backend=backend, max_features=1).fit(X, y).tree_
    feature, left, right = tree.feature, tree.children_left, tree.children_right
    full = np.flatnonzero((left >= 0) & (feature[left] >= 0) & (feature[right] >= 0))
    triples = 16 * feature[full] + 4 * feature[left[full]] + feature[right[full]]
    assert len(triples) > 5 * 64
    assert stats.chisquare(np.bincount(triples, minlength=64)).pvalue > UNLIKELY


def test_the_search_goes_on_past_features_with_no_split(backend):
    X, y = np.zeros((300, 30)), np.arange(300) // 10 % 2
    X[:, 17] = np.arange(300)
    for family in ("RandomForest", "ExtraTrees"):
        parameters = {"n_estimators": 3, "max_features": 1, "bootstrap": False}
        forest = estimator("gini", family, backend=backend, **parameters).fit(X, y)
        assert [tree.score(X, y) for tree in forest.estimators_] == [1, 1, 1]


@pytest.mark.parametrize("weighted", [False, True])
def test_each_row_is_drawn_by_its_weight(backend, weighted):
    """Every row is a class of its own, so a root's values show what the kernels drew."""
    rows, trees, draws = 20, 300, 15
    w = np.arange(rows) / 2 if weighted else np.ones(rows)
    forest = estimator(
        "gini", "RandomForest", backend=backend, n_estimators=trees, max_samples=draws, max_depth=1
    )
    forest.fit(np.zeros((rows, 1)), np.arange(rows), w if weighted else None)
    counts = np.rint([tree.tree_.value[0, 0] * draws for tree in forest.estimators_])
    listed = [np.bincount(sample, minlength=rows) for sample in forest.estimators_samples_]
    np.testing.assert_array_equal(counts, listed)
    assert not counts[:, w == 0].any()
    expected = draws * w[w > 0] / w.sum()
    assert stats.chisquare(counts.sum(0)[w > 0], trees * expected).pvalue > UNLIKELY
    # Independent draws also vary from tree to tree as much as a multinomial does.
    spread = counts[:, w > 0].var(0).sum() / (expected * (1 - expected / draws)).sum()
    assert spread == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("rows", "max_bins"), [(20, 256), (200, 256), (2000, None)])
def test_random_thresholds_are_uniform_between_the_ends(rows, max_bins):
    X = np.linspace(0, 1, rows)[:, None] ** 3
    trees = stumps(X, X[:, 0], "ExtraTrees", n_estimators=1000, max_bins=max_bins)
    assert stats.kstest([tree.tree_.threshold[0] for tree in trees], "uniform").pvalue > UNLIKELY
