import numpy as np
import pytest

from gputree.kernels import rng


def splitmix(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


@pytest.mark.parametrize("weighted", [False, True])
def test_draws_are_hashes_of_the_key(device, weighted):
    keys, odds = np.array([5, -3]), np.cumsum(np.arange(40) % 3) / 39
    counts = device.draw(keys, 40, 300, device.xp.asarray(odds if weighted else np.empty(0)))
    for key, found in zip(keys.tolist(), device.to_host(counts), strict=True):
        shares = (
            np.array([splitmix(splitmix(key, rng.ROWS), i) % 2**53 for i in range(300)]) / 2**53
        )
        rows = np.searchsorted(odds, shares, "right") if weighted else (shares * 40).astype(int)
        np.testing.assert_array_equal(found, np.bincount(rows, minlength=40))


def test_a_root_holds_the_rows_that_count(plant):
    weights, y = np.arange(90.0) % 4, np.arange(90) % 3
    frontier, _, host = plant(np.zeros((90, 1)), y, weights)
    totals = frontier.describe()
    np.testing.assert_array_equal(host(totals.sums), [np.bincount(y, weights)])
    level, _ = frontier.partition(frontier.search(totals, frontier.count(totals)))
    assert host(level.nodes.rows).tolist() == [np.count_nonzero(weights)]
