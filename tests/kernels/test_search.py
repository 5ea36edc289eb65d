"""Each finder's split of a root, against every split that there is."""

import itertools

import numpy as np
import pytest

import oracle
from gputree.kernels import routing
from growth_cases import CRITERIA, table


def root_split(planted, X):
    """The root's feature and threshold, and which rows its split sends left."""
    frontier, _, host = planted
    totals = frontier.describe()
    splits = frontier.search(totals, frontier.count(totals))
    _, threshold, link = host(splits.fields)[0]
    values, threshold = X[:, routing.feature_of(link)], threshold.view(float)
    left = values <= threshold
    if routing.is_by_set(link):
        left = host(splits.sets)[0, 0] >> np.nan_to_num(values).astype(np.uint32) & 1 == 1
    left[np.isnan(values)] = routing.sends_missing_left(link)
    return routing.feature_of(link), threshold, left


def assert_best(criterion, y, left, rivals):
    taken, *others = oracle.merits(criterion, y[:, None], np.ones(len(y)), np.r_[[left], rivals])
    assert taken == pytest.approx(max(others), rel=1e-9)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("rows", "levels", "max_bins"),
    [(30, None, 4), (200, 40, 256), (300, None, None)],
    ids=["ranked", "binned", "sorted"],
)
def test_the_best_threshold(plant, criterion, rows, levels, max_bins):
    X, y = table(criterion, rows, 2, levels=levels, gaps=0.1)
    _, _, left = root_split(plant(X, y, criterion=criterion, max_bins=max_bins), X)
    assert_best(criterion, y, left, oracle.candidates(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("rows", [30, 200])
def test_the_best_set(plant, criterion, rows):
    rng = np.random.default_rng(0)
    groups = np.arange(rows) % 7
    y = rng.normal(size=7)[groups] + rng.normal(size=rows)
    y = y if criterion == "squared_error" else (y > 0).astype(int)
    X = np.where(groups < 6, groups, np.nan)[:, None]
    _, _, left = root_split(plant(X, y, groups=[0], criterion=criterion), X)
    subsets = np.array(list(itertools.product([False, True], repeat=7)))[1:-1]
    assert_best(criterion, y, left, subsets[:, groups])


@pytest.mark.parametrize(("rows", "max_bins"), [(30, 256), (300, 256), (300, None)])
def test_a_random_threshold_parts_the_values(plant, rows, max_bins):
    X, y = table("gini", rows, 2)
    feature, threshold, left = root_split(plant(X, y, splitter="random", max_bins=max_bins), X)
    assert X[:, feature].min() <= threshold < X[:, feature].max()
    assert left.any() and not left.all()


def test_later_slots_are_tried_while_none_can_split(plant):
    X = np.c_[np.zeros((40, 5)), np.arange(40.0)]
    feature, threshold, _ = root_split(plant(X, np.arange(40) // 25, max_features=1), X)
    assert (feature, threshold) == (5, 24.5)


def test_raw_values_are_tried_where_bins_hide_every_split(plant):
    X = np.arange(100.0)[:, None]
    _, threshold, _ = root_split(plant(X, np.arange(100) // 70, max_bins=2), X)
    assert threshold == 69.5


def test_of_tied_parts_the_first_wins(plant):
    """Equal features tie, however their slots are divided among threads or warps."""
    X, y = table("gini", 50, 1, classes=2)
    wide = np.repeat(X, 6, axis=1)
    whole, alone = (root_split(plant(wide, y, max_features=n), wide)[0] for n in (6, 1))
    assert whole == alone
