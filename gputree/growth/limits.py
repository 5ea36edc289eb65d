"""`min_impurity_decrease` and `max_leaf_nodes`, applied to trees that were grown far enough."""

import heapq
from collections.abc import Callable

import numpy as np

from gputree.kernels.job import Job
from gputree.model.decreases import decreases
from gputree.model.forest import Forest

_ROUNDING = 1e-12  # of a node's own impurity: a decrease that close to the limit reaches it


def grow_within(grow: Callable[[Job], Forest], job: Job, n_leaves: int | None) -> Forest:
    rules, least = job.rules, job.rules.min_decrease
    if n_leaves is None:
        forest = grow(job)
        return forest.keep_splits(_large_enough(forest, least)) if least else forest
    # Best-first growth, by levels: shallow trees tell how small a useful split can be, and trees
    # grown down to that hold every split that best-first growth would make.
    deepest = int(min(rules.max_depth, n_leaves - 1))
    shallow = min(deepest, int(n_leaves).bit_length() + 3)
    forest = grow(job._replace(rules=rules._replace(max_depth=shallow)))
    keep, bound = _best_first(forest, least, n_leaves)
    if shallow < deepest and (forest.depth[keep] == shallow - 1).any():
        forest = grow(job._replace(rules=rules._replace(max_depth=deepest, min_decrease=bound)))
        keep, _ = _best_first(forest, least, n_leaves)
    return forest.keep_splits(keep)


def _decreases(forest: Forest) -> tuple[np.ndarray, float]:
    decrease, unit = decreases(forest, _ROUNDING)
    return np.where(forest.right > 0, decrease, -1.0), unit


def _large_enough(forest: Forest, least: float) -> np.ndarray:
    """The splits that decrease the impurity by at least so much."""
    decrease, unit = _decreases(forest)
    return decrease >= least / unit / unit


def _best_first(forest: Forest, least: float, n_leaves: int) -> tuple[np.ndarray, float]:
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
    bound = float(bound) * (1 - 1e-6) * unit * unit
    return keep, max(bound, least) if 1e-290 < bound < 1e290 else least
