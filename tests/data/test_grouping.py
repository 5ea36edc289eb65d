import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.data.evidence import Evidence, level_targets
from gputree.data.grouping import are_telling, group_levels
from gputree.data.stand_ins import StandIns, View

LEVELS = 2000


def column(seed=0, rows=20_000):
    rng = np.random.default_rng(seed)
    return rng, rng.permutation(np.r_[np.arange(LEVELS), rng.integers(0, LEVELS, rows - LEVELS)])


def targets_of(levels, *evidence):
    return level_targets(levels, LEVELS, Evidence(*evidence))


def group(levels, targets, n_classes=(), weights=None):
    targets = targets.reshape(len(levels), -1)
    return group_levels(targets_of(levels, targets, n_classes, weights))[0]


def purity(groups, truth):
    counts = np.zeros((255, truth.max() + 1))
    np.add.at(counts, (groups, truth), 1)
    return counts.max(1).sum() / len(truth)


@pytest.mark.parametrize("n_classes", [(2,), (7,), (100,), (3, 4)])
def test_levels_of_different_classes_stay_apart(n_classes):
    rng, levels = column()
    truth = rng.integers(0, n_classes, (LEVELS, len(n_classes)))
    groups = group(levels, truth[levels], n_classes)
    assert groups.max() < 255
    assert min(purity(groups, output) for output in truth.T) > 0.995


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-200), (0, 1e308)])
def test_regression_targets_at_any_scale(offset, scale):
    rng, levels = column()
    truth = rng.integers(0, 2, (LEVELS, 2))
    groups = group(levels, offset + scale * truth[levels])
    assert min(purity(groups, output) for output in truth.T) == 1


def test_one_outlier_does_not_hide_the_other_targets():
    rng, levels = column()
    truth = rng.integers(0, 2, LEVELS)
    y = truth[levels].astype(float)
    y[0] = 1e12
    assert purity(group(levels, y), truth) > 0.99


@pytest.mark.parametrize("n_classes", [(), (5,)])
def test_the_order_of_rows_changes_nothing(n_classes):
    rng, levels = column()
    y = levels % 3 + (rng.integers(0, 3, len(levels)) if n_classes else rng.random(len(levels)))
    weights, order = rng.random(len(levels)), rng.permutation(len(levels))
    assert_array_equal(
        group(levels, y, n_classes, weights),
        group(levels[order], y[order], n_classes, weights[order]),
    )


@pytest.mark.parametrize("n_classes", [(), (2,), (10,), (100,)])
@pytest.mark.parametrize("seed", range(3))
def test_levels_that_tell_nothing_are_grouped_with_their_neighbours(n_classes, seed):
    rng, levels = column(seed)
    y = rng.integers(0, (*n_classes, 50)[0], (len(levels), 1))
    found = targets_of(levels, y, n_classes, rng.random(len(levels)))
    groups, n_by_target = group_levels(found)
    assert n_by_target <= 5  # a few of 2,000 stand out by chance
    assert np.count_nonzero(np.diff(groups)) <= 254 + n_by_target
    assert np.bincount(groups).max() <= 9


def test_a_rare_class_that_two_levels_hold_beats_chance():
    _, levels = column()
    truth = np.isin(np.arange(LEVELS), [70, 900]) * 1
    assert purity(group(levels, truth[levels], (2,)), truth) == 1


def test_a_weak_effect_places_only_the_levels_with_rows_enough():
    rng = np.random.default_rng(0)
    levels = np.repeat(np.arange(LEVELS), np.tile([3, 60], LEVELS // 2))
    y = rng.normal(size=len(levels)) + rng.normal(0, 0.25, LEVELS)[levels]
    telling = are_telling(targets_of(levels, y[:, None], (), None), np.arange(LEVELS))
    assert_array_equal(telling, np.arange(LEVELS) % 2)


def test_weights_decide_a_levels_target():
    rng, levels = column()
    truth = rng.integers(0, 2, LEVELS)
    y, weights = np.r_[truth[levels], 1 - truth[levels]], np.repeat([1, 0.01], len(levels))
    assert purity(group(np.tile(levels, 2), y, (2,), weights), truth) == 1


def test_frequent_levels_keep_their_own_groups_though_their_targets_agree():
    levels = np.r_[np.arange(LEVELS), np.repeat([3, 4], 1000)]
    groups = group(levels, np.zeros(len(levels)))
    assert np.bincount(groups)[groups[[3, 4]]].tolist() == [1, 1]


@pytest.mark.parametrize("n_classes", [(), (2,)])
def test_a_row_left_out_learns_nothing_from_its_own_target(n_classes):
    rng, levels = column(rows=8000)
    odds = rng.choice([0.1, 0.9], LEVELS)[levels]
    y = (rng.random(len(levels)) < odds) * 1
    found = targets_of(levels, y[:, None], n_classes, None)
    groups, n_by_target = group_levels(found)
    stand_in = StandIns(found).of(levels, Evidence(y[:, None], n_classes, None), View.LEFT_OUT)
    alone = np.bincount(levels)[levels] == 1
    assert n_by_target == LEVELS
    assert_array_equal(stand_in == LEVELS, alone)
    means = np.bincount(groups[levels], y) / np.bincount(groups[levels])
    luck = y - odds
    assert np.corrcoef(means[groups[levels]], luck)[0, 1] > 0.15
    assert abs(np.corrcoef(means[groups[stand_in[~alone]]], luck[~alone])[0, 1]) < 0.04
