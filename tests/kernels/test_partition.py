import numpy as np
import pytest

from gputree.kernels import routing
from growth_cases import table, weights


@pytest.mark.parametrize("rows", [5, 33, 1500])  # the last is several tiles on either backend
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_children_get_their_rows(plant, rows, gaps):
    X, y = table("gini", rows, 2, gaps=gaps)
    w = np.random.default_rng(0).integers(1, 1000, rows).astype(float)  # so that sums name rows
    frontier, _, host = plant(X, y, w)
    totals = frontier.describe()
    level, below = frontier.partition(frontier.search(totals, frontier.count(totals)))
    threshold, link = host(level.nodes.splits)[0]
    values = X[:, routing.feature_of(link)]
    left = np.where(
        np.isnan(values), routing.sends_missing_left(link), values <= threshold.view(float)
    )
    if not np.isnan(values).any():
        assert routing.sends_missing_left(link) == (left.sum() > rows / 2)

    assert host(level.parents).tolist() == [0]
    totals = below.describe()
    children, _ = below.partition(below.search(totals, below.count(totals)))
    places = np.arange(2)[children.places]
    for place, n, counts in zip(places, *map(host, children.nodes[1:3]), strict=True):
        side = ~left if place else left
        assert n == side.sum()
        np.testing.assert_array_equal(counts, np.bincount(y[side], w[side], 3))


@pytest.mark.parametrize("kind", [None, "fractional"])
def test_a_leaf_lists_the_classes_that_it_holds(plant, kind):
    y, w = np.arange(200) ** 2 % 75, weights(kind, 200)
    frontier, job, host = plant(np.zeros((200, 1)), y, w, min_samples_split=201)
    totals = frontier.describe()
    level, _ = frontier.partition(frontier.search(totals, frontier.count(totals)))
    held = np.unique(y)
    assert host(level.nodes.lists).tolist() == [[0, len(held)]]
    np.testing.assert_array_equal(host(job.lists.classes)[: len(held)], held)
    np.testing.assert_allclose(host(job.lists.weights)[: len(held)], np.bincount(y, w)[held])
