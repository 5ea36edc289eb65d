"""`min_impurity_decrease` and `max_leaf_nodes`, applied to trees that were grown far enough."""

import heapq

import numpy as np

from gputree.model.forest import Forest

_ROUNDING = 1e-12  # of a node's own impurity: a decrease that close to the limit reaches it


def _decreases(forest: Forest) -> tuple[np.ndarray, float]:
    """What each split takes off its tree's impurity (-1 at a leaf), in squares of a unit."""
    right, weight = forest.right, forest.weight
    share = weight / np.repeat(weight[forest.offsets[:-1]], np.diff(forest.offsets))
    splits = np.flatnonzero(right)
    lefts, rights = splits + 1, splits + right[splits]
    result, unit = np.full(len(right), -1.0), 1.0
    if forest.criterion == "squared_error":
        # From the means, as the impurity of targets past 1e154 or under 1e-154 is out of range.
        apart = forest.value[lefts] / 2 - forest.value[rights] / 2
        unit = float(np.abs(apart).max(initial=0)) or 1.0
        spread = np.square(apart / unit * 2).mean(axis=1) * (1 + _ROUNDING)
        result[splits] = share[lefts] / share[splits] * share[rights] * spread
    else:
        risk = share * forest.impurity
        result[splits] = np.maximum(
            risk[splits] * (1 + _ROUNDING) - (risk[lefts] + risk[rights]), 0
        )
    return result, unit


def large_enough(forest: Forest, least: float) -> np.ndarray:
    """The splits that decrease the impurity by at least so much."""
    decrease, unit = _decreases(forest)
    return decrease >= least / unit / unit


def best_first(forest: Forest, least: float, n_leaves: int) -> tuple[np.ndarray, float]:
    """The splits that best-first growth makes, and a decrease that none of them is under.

    That bound holds for the full trees too, as deeper nodes can only displace weaker splits.
    """
    (decrease, unit), right = _decreases(forest), forest.right
    keep, bound = np.zeros(len(right), bool), np.inf
    for root in forest.offsets[:-1].tolist():
        waiting = [(-decrease[root], root)]
        for _ in range(n_leaves - 1):
            negated, node = heapq.heappop(waiting)
            bound = min(bound, -negated)
            if -negated < least / unit / unit:
                break
            keep[node] = True
            for child in (node + 1, node + right[node]):
                heapq.heappush(waiting, (-decrease[child], child))
    floor = float(bound) * (1 - 1e-6) * unit * unit
    return keep, max(floor, least) if 1e-290 < floor < 1e290 else least
