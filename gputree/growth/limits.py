"""`min_impurity_decrease` and `max_leaf_nodes`, applied to trees that were grown far enough."""

from collections.abc import Callable

import numpy as np

from gputree.growth.idle_splits import without_noise
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import Job, has_medians
from gputree.model.decreases import decreases
from gputree.model.forest import Forest

_ROUNDING = 1e-12  # of a node's own impurity: a decrease that close to the limit reaches it
_ROWS_A_LEAF = 4  # with no more, a shallow tree is nearly the whole one


def grow_within(
    grow: Callable[[Job], Forest], job: Job, n_leaves: int | None, entries: int
) -> Forest:
    """For trees of at most so many entries."""
    rules, least = job.rules, job.rules.min_decrease
    if n_leaves is None:
        forest = grow(job)
        if least:
            return forest.keep_splits(_large_enough(forest, least))
        return without_noise(forest) if has_medians(job) else forest
    # Best-first growth, by levels: shallow trees tell how small a useful split can be, and trees
    # grown down to that hold every split that best-first growth would make.
    deepest = int(min(rules.max_depth, n_leaves - 1))
    shallow = min(deepest, int(n_leaves).bit_length() + 3)
    if entries <= _ROWS_A_LEAF * n_leaves:
        shallow = deepest
    forest = grow(job._replace(rules=rules._replace(max_depth=shallow)))
    if shallow == deepest and not least and np.diff(forest.offsets).max() < 2 * n_leaves:
        return forest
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


@on_cpu
def _comes_first(decrease: np.ndarray, one: int, other: int) -> bool:
    return decrease[one] > decrease[other] or (decrease[one] == decrease[other] and one < other)


@on_cpu
def _rise(heap: np.ndarray, place: int, node: int, decrease: np.ndarray) -> None:
    """Put a node in a binary heap, at or above an empty place."""
    while place and _comes_first(decrease, node, heap[(place - 1) >> 1]):
        heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
    heap[place] = node


@on_cpu
def _replace_top(heap: np.ndarray, size: int, node: int, decrease: np.ndarray) -> None:
    place = 0
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child = right if _comes_first(decrease, heap[right], heap[left]) else left
        heap[place], place = heap[child], child
    _rise(heap, place, node, decrease)


@kernel
def _take_best(
    offsets: np.ndarray,
    right: np.ndarray,
    decrease: np.ndarray,
    least: float,
    n_leaves: int,
    heap: np.ndarray,
    keep: np.ndarray,
) -> float:
    """Mark each tree's splits, the best on offer first. Returns the least decrease that was met."""
    bound = np.inf
    for root in offsets[:-1]:
        heap[0] = root
        for size in range(1, n_leaves):
            node = heap[0]
            bound = min(bound, decrease[node])
            if decrease[node] < least:
                break
            keep[node] = True
            _replace_top(heap, size, node + 1, decrease)
            _rise(heap, size, node + right[node], decrease)
    return bound


def _best_first(forest: Forest, least: float, n_leaves: int) -> tuple[np.ndarray, float]:
    """The splits that best-first growth makes, and a decrease that none of them is under.

    That bound holds for the full trees too, as deeper nodes can only displace weaker splits.
    """
    (decrease, unit), right = _decreases(forest), forest.right
    keep, heap = np.zeros(len(right), bool), np.empty(np.diff(forest.offsets).max(), np.int64)
    bound = _take_best(forest.offsets, right, decrease, least / unit / unit, n_leaves, heap, keep)
    bound = float(bound) * (1 - 1e-6) * unit * unit
    return keep, max(bound, least) if 1e-290 < bound < 1e290 else least
