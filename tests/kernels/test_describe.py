import numpy as np
import pytest

import oracle
from growth_cases import table, weights


def described(planted):
    frontier, _, host = planted
    totals = frontier.describe()
    level, _ = frontier.partition(frontier.search(totals, frontier.count(totals)))
    stats = level.nodes.counts if level.nodes.counts.size else level.nodes.stats
    return host(totals.scalings)[0], host(totals.tree_weights)[0], host(stats)[0]


@pytest.mark.parametrize("kind", [None, "whole", "fractional"])
@pytest.mark.parametrize("classes", [2, 5])
def test_class_weights(plant, kind, classes):
    (X, y), w = table("gini", 1100, 1, levels=4, classes=classes), weights(kind, 1100)
    _, total, stats = described(plant(X, y, None if w is None else w.astype(float)))
    np.testing.assert_allclose(stats, np.bincount(y, w), rtol=1e-13)
    assert total == pytest.approx(stats.sum(), rel=1e-13)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_weight_impurity_and_mean(plant, criterion, size):
    (X, y), w = table(criterion, 1100, 1, levels=4), weights("fractional", 1100)
    y = size * (y + 1000)
    (per_weight, centre, scale), _, stats = described(plant(X, y, w, criterion=criterion))
    assert 1 / 32 <= w.max() * per_weight < 1 / 2
    assert 1 / 64 < np.abs((y - centre) * scale).max() < 1
    expected = w.sum(), oracle.impurity(criterion, y[:, None], w), np.average(y, weights=w)
    np.testing.assert_allclose(stats, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("y", "limits", "children"),
    [
        ([0, 1, 1, 1], {}, 2),
        ([1, 1, 1, 1], {}, 0),
        ([0, 1, 1, 1], {"min_samples_split": 5}, 0),
        ([0, 1, 1, 1], {"min_impurity_decrease": 0.37}, 2),
        ([0, 1, 1, 1], {"min_impurity_decrease": 0.38}, 0),
    ],
)
def test_a_node_is_opened_or_closed(plant, y, limits, children):
    frontier = plant(np.arange(4.0)[:, None], np.array(y), **limits).frontier
    totals = frontier.describe()
    _, below = frontier.partition(frontier.search(totals, frontier.count(totals)))
    assert len(below) == children
