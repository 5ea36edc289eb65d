"""What each split takes off its tree's impurity. Limits, pruning and importances all ask here."""

import numpy as np

from gputree.kernels.criteria.registry import CRITERIA
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.routing import right_of
from gputree.model.forest import Forest
from gputree.model.stats import MeanTable


@kernel
def _from_impurities(
    splits: np.ndarray,
    offsets: np.ndarray,
    weight: np.ndarray,
    impurity: np.ndarray,
    slack: float,
    out: np.ndarray,
) -> None:
    for tree in range(len(offsets) - 1):
        root, stop = offsets[tree], offsets[tree + 1]
        for node in range(root, stop):
            out[node] = weight[node] / weight[root] * impurity[node]
        for node in range(root, stop):  # children come later, so they still hold their own
            right = right_of(splits[node, 1])
            fall = out[node] * (1 + slack) - (out[node + 1] + out[node + right]) if right else 0.0
            out[node] = max(fall, 0.0) if fall == fall else np.inf


@kernel
def _from_means(
    splits: np.ndarray, offsets: np.ndarray, stats: np.ndarray, slack: float, out: np.ndarray
) -> float:
    unit, n_outputs = 0.0, stats.shape[1] - 2
    for node in range(len(out)):
        right = right_of(splits[node, 1])
        for k in range(2, 2 + n_outputs if right else 0):
            unit = max(unit, abs(stats[node + 1, k] / 2 - stats[node + right, k] / 2))
    unit = unit if unit > 0 else 1.0
    for tree in range(len(offsets) - 1):
        whole = stats[offsets[tree], 0]
        for node in range(offsets[tree], offsets[tree + 1]):
            left, right, spread = node + 1, node + right_of(splits[node, 1]), 0.0
            out[node] = 0.0
            if right > node:
                for k in range(2, 2 + n_outputs):
                    apart = (stats[left, k] / 2 - stats[right, k] / 2) / unit * 2
                    spread += apart * apart
                share = (
                    stats[left, 0] / whole / (stats[node, 0] / whole) * (stats[right, 0] / whole)
                )
                out[node] = share * (spread / n_outputs * (1 + slack))
    return unit


def decreases(forest: Forest, slack: float = 0.0) -> tuple[np.ndarray, float]:
    """For each node, in squares of the unit that is returned too; 0 at a leaf.

    `slack` rounds each up, by at most that share of its node's own impurity.
    """
    out, criterion = np.empty(len(forest.splits)), CRITERIA[forest.criterion]
    if isinstance(stats := forest.stats, MeanTable) and criterion.quadratic:
        # The impurity of targets past 1e154 or under 1e-154 is out of range, but no mean is.
        return out, _from_means(forest.splits, forest.offsets, stats.table, slack, out)
    weight, impurity = map(np.ascontiguousarray, forest.weight_and_impurity())
    _from_impurities(forest.splits, forest.offsets, weight, impurity, slack, out)
    return out, 1.0


def plain_decreases(forest: Forest) -> np.ndarray:
    """In the impurity's own units, and infinite where those overflow."""
    decrease, unit = decreases(forest)
    with np.errstate(over="ignore"):
        return decrease * unit * unit
