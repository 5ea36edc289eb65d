"""`min_impurity_decrease` and `max_leaf_nodes`, applied to trees that were grown far enough."""

import heapq

import numpy as np

from gputree.model.forest import Forest

_ROUNDING = 1e-12  # of a node's own impurity: a decrease that close to the limit reaches it


def decreases(forest: Forest) -> np.ndarray:
    """What each split takes off its tree's impurity; -1 at a leaf."""
    right, weight = forest.right, forest.weight
    risk = (
        weight / np.repeat(weight[forest.offsets[:-1]], np.diff(forest.offsets)) * forest.impurity
    )
    splits = np.flatnonzero(right)
    result = np.full(len(right), -1.0)
    with np.errstate(invalid="ignore"):  # targets past 1e154 have an infinite impurity
        gained = risk[splits] * (1 + _ROUNDING) - (risk[splits + 1] + risk[splits + right[splits]])
    result[splits] = np.where(np.isnan(gained), np.inf, np.maximum(gained, 0))
    return result


def best_first(forest: Forest, least: float, n_leaves: int) -> tuple[np.ndarray, float]:
    """The splits that best-first growth makes, and a decrease that none of them is under.

    That bound holds for the full trees too, as deeper nodes can only displace weaker splits.
    """
    decrease, right = decreases(forest), forest.right
    keep, bound = np.zeros(len(right), bool), np.inf
    for root in forest.offsets[:-1].tolist():
        waiting = [(-decrease[root], root)]
        for _ in range(n_leaves - 1):
            negated, node = heapq.heappop(waiting)
            bound = min(bound, -negated)
            if -negated < least:
                break
            keep[node] = True
            for child in (node + 1, node + right[node]):
                heapq.heappush(waiting, (-decrease[child], child))
    return keep, max(float(bound) * (1 - 1e-6), least)
