import numpy as np
import pytest

from gputree.kernels.job import CELLS
from gputree.kernels.routing import feature_of
from growth_cases import table

ROWS = 6000  # enough for the GPU to store histograms, for the root and for its children


def expected_histograms(codes, channels):
    """(features, CELLS, channels), from what each row adds to each channel."""
    sums = np.zeros((codes.shape[1], CELLS, channels.shape[1]))
    for feature, column in enumerate(codes.T):
        np.add.at(sums[feature], column, channels)
    return sums


@pytest.mark.parametrize(("classes", "min_leaf"), [(2, 1), (3, 5)])
def test_class_counts(plant, classes, min_leaf):
    X, y = table("gini", ROWS, 5, levels=200, classes=classes, gaps=0.1)
    w = 1.0 + np.arange(ROWS) % 3
    frontier, job, host = plant(X, y, w, min_samples_leaf=min_leaf)
    channels = np.c_[np.eye(classes)[y] * w[:, None], np.ones(ROWS)][:, : job.channels.width]
    expected = expected_histograms(host(job.bins.codes), channels)
    found = host(frontier.count(frontier.describe()))
    np.testing.assert_array_equal(found.reshape(expected.shape), expected)


def test_target_sums(plant):
    X, y = table("squared_error", ROWS, 2, levels=200, gaps=0.1)
    frontier, job, host = plant(X, y)
    totals = frontier.describe()
    _, centre, scale = host(totals.scalings)[0]
    amounts = (y - centre) * scale * job.targets.unit
    expected = expected_histograms(host(job.bins.codes), np.c_[amounts, np.ones(ROWS)])
    found = host(frontier.count(totals)).reshape(expected.shape)
    np.testing.assert_array_equal(found[..., 1], expected[..., 1])
    np.testing.assert_allclose(found[..., 0], expected[..., 0], atol=1e-12 * job.targets.unit)


def test_children_have_their_own_rows_counts(plant):
    """On the GPU, one of them comes by subtraction."""
    X, y = table("gini", ROWS, 2, levels=200, classes=2)
    frontier, job, host = plant(X, y)
    totals = frontier.describe()
    level, below = frontier.partition(frontier.search(totals, frontier.count(totals)))
    threshold, link = host(level.nodes.splits)[0]
    left = X[:, feature_of(link)] <= threshold.view(float)
    codes, channels = host(job.bins.codes), np.eye(2)[y]
    expected = [expected_histograms(codes[side], channels[side]).ravel() for side in (left, ~left)]
    assert sorted(host(below.count(below.describe())).tolist()) == sorted(map(list, expected))
