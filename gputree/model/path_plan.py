"""Lays a forest out as `kernels.shapley` walks it, once, when it is first explained."""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy import sparse, special

from gputree.kernels.jit.cpu import kernel
from gputree.kernels.routing import feature_of, right_of
from gputree.kernels.shapley import POINTS, Paths
from gputree.model.forest import Forest

_WALK_TERMS = 1024  # at most; shorter walks repeat more of the way from the root
_PIECE_STEPS = 4096

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True, eq=False)
class PathPlan:
    paths: Paths
    columns: np.ndarray  # of the prediction, for each piece; they never fall
    steps: np.ndarray  # for each piece, its terms times their passes
    # The first columns of outputs of two classes. Their values are minus the second's.
    mirrored: list[int]


def _once(function: Callable[[Forest], Result]) -> Callable[[Forest], Result]:
    """Keeps the result for as long as the forest lives, and out of its pickles."""
    results: weakref.WeakKeyDictionary[Forest, Result] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def cached(forest: Forest) -> Result:
        if forest not in results:
            results[forest] = function(forest)
        return results[forest]

    return cached


@_once
def expected_value(forest: Forest) -> np.ndarray:
    """(width): the mean of the leaves by their weight. A root's own value may be a median."""
    weight = forest.weight
    sums = _leaf_values(forest, weight).T @ _shares(forest, weight)[1]
    return sums / (forest.n_trees * forest.sum_scale)


@_once
def path_plan(forest: Forest) -> PathPlan:
    weight, depth = forest.weight, forest.depth
    earlier, distinct = np.zeros(len(weight), np.int32), np.zeros(len(weight), np.int32)
    n_frames = int(depth.max()) + 1
    trail, last = np.empty(n_frames, np.int64), np.zeros(forest.n_features, np.int32)
    _trace(forest.splits, depth, trail, last, earlier, distinct)

    values = _leaf_values(forest, weight)
    edges = np.cumsum([0, *forest.n_classes]).tolist()
    firsts = dict(zip(edges, forest.n_classes, strict=False))
    leaves, amounts = values.indices.astype(np.int64), values.data
    columns = np.repeat(np.arange(forest.width), np.diff(values.indptr))
    if not forest.n_classes:  # a constant has no SHAP value, but it would cost digits
        amounts = amounts - (expected_value(forest) * forest.sum_scale)[columns]
    implied = np.isin(columns, [first for first, count in firsts.items() if count <= 2])
    kept = ~implied & (amounts != 0) & (depth[leaves] > 0)
    leaves, amounts, columns = leaves[kept], amounts[kept], columns[kept]

    roots = forest.offsets[np.searchsorted(forest.offsets, leaves, "right") - 1]
    terms = _runs(columns, roots, np.arange(len(leaves)) // _WALK_TERMS)
    n_passes = _count_passes(np.maximum.reduceat(distinct[leaves], terms[:-1]))
    first_pass, passes = _passes(n_passes)
    walks = roots[terms[:-1]], terms[:-1], terms[1:], first_pass, first_pass + n_passes
    steps = np.concatenate([[0], np.cumsum(np.diff(terms) * n_passes)])
    # Each piece clears and adds a value for every feature, so it should take as many steps.
    pieces = _runs(columns[terms[:-1]], steps[:-1] // max(_PIECE_STEPS, forest.n_features))
    shape = forest.splits, forest.sets, forest.sets.shape[1], _shares(forest, weight)[0], earlier
    return PathPlan(
        Paths(*shape, leaves, amounts, np.column_stack(walks), pieces, passes, n_frames),
        columns[terms[pieces[:-1]]],
        np.diff(steps[pieces]),
        [first for first, count in firsts.items() if count == 2],
    )


def _shares(forest: Forest, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's share of its parent's weight, and of its root's."""
    shares, reach = np.ones(len(weight)), np.ones(len(weight))
    _share_out(forest.splits, weight, shares, reach)
    return shares, reach


@kernel
def _share_out(
    splits: np.ndarray, weight: np.ndarray, shares: np.ndarray, reach: np.ndarray
) -> None:
    for node in range(len(splits)):
        if splits[node, 1]:
            left, right = node + 1, node + right_of(splits[node, 1])
            total = weight[left] + weight[right]
            for child in (left, right):
                shares[child] = weight[child] / total if total > 0 else 0.5
                reach[child] = reach[node] * shares[child]


@kernel
def _trace(
    splits: np.ndarray,
    depth: np.ndarray,
    trail: np.ndarray,
    last: np.ndarray,
    earlier: np.ndarray,
    distinct: np.ndarray,
) -> None:
    """Fill `Paths.earlier`, and count the features that are read above each node.

    `trail` takes the splits above a node, and `last` their `earlier` for each feature.
    """
    height = count = 0
    for node in range(len(splits)):
        while height > depth[node]:
            height -= 1
            last[feature_of(splits[trail[height], 1])] = earlier[trail[height]]
            count -= earlier[trail[height]] == 0
        distinct[node] = count
        if splits[node, 1]:
            feature = feature_of(splits[node, 1])
            trail[height], earlier[node] = node, last[feature]
            height += 1
            last[feature] = height
            count += earlier[node] == 0


def _leaf_values(forest: Forest, weight: np.ndarray) -> sparse.csc_array:
    """(nodes, width), times `sum_scale`. It stores all of a regression's leaves, and no split."""
    held, shape = forest.answers.for_prediction(), (len(weight), forest.width)
    if held.listed:
        shares = held.reals[:, 0] / np.repeat(weight, np.diff(held.starts))
        return sparse.csr_array((shares, held.classes, held.starts), shape).tocsc()
    leaves = np.flatnonzero(forest.right == 0)
    values = forest.values(leaves).T.ravel() * forest.sum_scale
    starts = np.arange(forest.width + 1) * len(leaves)
    return sparse.csc_array((values, np.tile(leaves, forest.width), starts), shape)


def _runs(*keys: np.ndarray) -> np.ndarray:
    """Where each run of items with equal keys starts, and where the last one ends."""
    starts = np.ones(len(keys[0]) + 1, bool)
    starts[1:-1] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(starts)


def _count_passes(distinct: np.ndarray) -> np.ndarray:
    """For paths with this many features, d. Half as many points give the integral exactly.

    Long paths need fewer. No factor exceeds |t| + |1 - t|, which is constant on the ellipses that
    bound the error of n Gauss-Legendre points, and so that falls as exp(-2 n² / d). With n² = 20 d
    it is below float64's rounding.
    """
    points = np.minimum(distinct / 2, np.sqrt(20.0 * distinct) + 1)
    return np.ceil(points / POINTS).astype(np.int64)


def _passes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each walk's first row in `Paths.passes`, and that table."""
    sizes, which = np.unique(counts, return_inverse=True)
    rules = [special.roots_legendre(POINTS * size) for size in sizes]
    x, weights = np.concatenate([np.empty((2, 0)), *rules], axis=1).reshape(2, -1, POINTS)
    passes = np.hstack([(1 + x) / 2, (1 - x) / 2, -2 / (1 - x), weights / 2])
    return (np.cumsum(sizes) - sizes)[which], passes
