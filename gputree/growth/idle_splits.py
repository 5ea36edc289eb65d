"""Under absolute error, takes back the splits that gain nothing and lead only to noise.

Where most targets are equal, no one split moves a median. Splitting on until each odd row has its
own leaf makes a forest predict their mean. Stopping at once would miss whatever takes two splits to
show, such as a corner. So trees grow on, and an *idle* split stays if its subtree pays its way.
"""

import numpy as np

from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.portable import on_cpu
from gputree.model.forest import Forest

# These three shape trees. They were chosen by held-out error.
LEAST_ROWS = 8  # smaller nodes are always split
# In a larger node, an idle split that parts the medians is an unlucky draw, and no sign of noise.
CHANCE_ROWS = 128
# A leaf is charged for so many of its rows, as if they had got its sibling's median. It is over 1,
# so that a leaf for one odd row costs more than it gains.
STRAY_ROWS = 1.5

_WEIGHT, _IMPURITY, _MEDIANS = range(3)


@on_cpu
def _gap(stats: np.ndarray, one: int, other: int) -> float:
    """A quarter of the mean distance between two nodes' medians. Quarters cannot overflow."""
    gap, n_outputs = 0.0, stats.shape[1] - _MEDIANS
    for k in range(_MEDIANS, stats.shape[1]):
        gap += abs(stats[one, k] / 4 - stats[other, k] / 4) / n_outputs
    return gap


@kernel
def _mark_noise(
    right: np.ndarray, rows: np.ndarray, stats: np.ndarray, cost: np.ndarray, keep: np.ndarray
) -> None:
    """`cost` gets each subtree's error with its charges, in quarters, for each unit of weight."""
    for node in range(len(right) - 1, -1, -1):
        cost[node] = own = stats[node, _IMPURITY] / 4
        if not right[node]:
            continue
        gap, gain, below = _gap(stats, node + 1, node + right[node]), own, 0.0
        for child in (node + 1, node + right[node]):
            share = stats[child, _WEIGHT] / stats[node, _WEIGHT]
            charge = 0.0 if right[child] else gap * STRAY_ROWS / rows[child]
            gain -= share * (stats[child, _IMPURITY] / 4)
            below += share * (cost[child] + charge)
        # Beside a vast outlier, rounding hides any gain. Then the split stays.
        gains_nothing = abs(gain) + 1e-12 * own <= 1e-6 * gap
        idle = gap == 0 or (gains_nothing and rows[node] <= CHANCE_ROWS)
        if idle and rows[node] >= LEAST_ROWS and below >= own * (1 - 1e-9):
            keep[node] = False
        else:
            cost[node] = below


def without_noise(forest: Forest) -> Forest:
    right = forest.right
    keep = right > 0
    _mark_noise(right, forest.rows, forest.stats.arrays()["table"], np.empty(len(keep)), keep)
    return forest if keep.sum() == np.count_nonzero(right) else forest.keep_splits(keep)
