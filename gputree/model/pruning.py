"""Post-pruning. Children follow their parent, so one backward pass visits them first."""

import numpy as np

from gputree.kernels.criteria.registry import CRITERIA
from gputree.kernels.jit.cpu import kernel
from gputree.model.decreases import plain_decreases
from gputree.model.forest import Forest

_ROUNDING = 64 * np.finfo(np.float64).eps  # relative to the terms of a sum


@kernel
def _merge(a: int, b: int, alpha: np.ndarray, below: np.ndarray) -> int:
    """Join two skew heaps of nodes, with the greatest alpha on top; -1 is the empty heap."""
    top = last = -1
    while a >= 0 or b >= 0:
        if a < 0 or (b >= 0 and alpha[b] > alpha[a]):
            a, b = b, a
        if last < 0:
            top = a
        else:
            below[last, 0] = a
        if b < 0:
            break
        last, a = a, below[a, 1]
        below[last, 1] = below[last, 0]
    return top


@kernel
def _weakest_links(
    right: np.ndarray,
    gain: np.ndarray,
    size: np.ndarray,
    alpha: np.ndarray,
    heap: np.ndarray,
    below: np.ndarray,
) -> None:
    """Find the alpha at which each split falls, in O(n log n).

    A split pools with the splits below it that would otherwise outlast it, strongest first. A
    pool falls as one, at its gain per split. Its root is left with its `gain` and `size`, and
    the other members with a size of 0.
    """
    for node in range(len(right) - 1, -1, -1):
        if right[node] == 0:
            continue
        top = _merge(heap[node + 1], heap[node + right[node]], alpha, below)
        size[node] = 1
        alpha[node] = gain[node]
        while top >= 0 and alpha[top] >= alpha[node]:
            gain[node] += gain[top]
            size[node] += size[top]
            size[top] = 0
            alpha[node] = min(gain[node] / size[node], alpha[top])
            top = _merge(below[top, 0], below[top, 1], alpha, below)
        below[node, 0] = top
        heap[node] = node


def _pools(tree: Forest) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node: the alpha at which it falls, and its pool's gain and size."""
    gain = plain_decreases(tree)
    n = len(gain)
    size, alpha = np.zeros(n, np.int64), np.zeros(n)
    _weakest_links(tree.right, gain, size, alpha, np.full(n, -1), np.full((n, 2), -1))
    return alpha, gain, size


def cost_complexity_path(tree: Forest) -> tuple[np.ndarray, np.ndarray]:
    """The alpha of each step from the whole tree to its root, and the leaves' impurity after it."""
    alpha, gain, size = _pools(tree)
    steps = np.flatnonzero(size)
    steps = steps[np.argsort(alpha[steps], kind="stable")]
    leaves, weight = tree.right == 0, tree.weight
    unpruned = np.sum(weight[leaves] / weight[0] * tree.impurity[leaves])
    return np.append(0.0, alpha[steps]), np.cumsum(np.append(unpruned, gain[steps]))


def prune_cost_complexity(forest: Forest, alpha: float) -> Forest:
    """Each tree's smallest subtree with the least impurity + alpha * leaves; 0 prunes nothing."""
    if alpha == 0:
        return forest
    keep = [_pools(forest.trees(t, t + 1))[0] > alpha for t in range(forest.n_trees)]
    return forest.keep_splits(np.concatenate(keep))


@kernel
def _class_changes(
    right: np.ndarray,
    guess: np.ndarray,
    leaves: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    won: np.ndarray,
    lost: np.ndarray,
) -> None:
    """Add up the weight that each split turns from wrong to right, and from right to wrong."""
    for row in range(len(leaves)):
        node, leaf = 0, leaves[row]
        while node < leaf:
            child = node + (right[node] if leaf >= node + right[node] else 1)
            for output in range(labels.shape[1]):
                was_right = guess[node, output] == labels[row, output]
                if was_right != (guess[child, output] == labels[row, output]):
                    (lost if was_right else won)[node] += weights[row]
            node = child


@kernel
def _square_savings(
    right: np.ndarray,
    mean: np.ndarray,
    weight: np.ndarray,
    residual: np.ndarray,
    saved: np.ndarray,
    scale: np.ndarray,
) -> None:
    """The same for squared error, from residuals about each node's mean, which do not cancel."""
    for node in range(len(right) - 1, -1, -1):
        if right[node] == 0:
            continue
        for child in (node + 1, node + right[node]):
            shift = mean[child] - mean[node]
            linear, square = 2 * shift * residual[child], weight[child] * shift * shift
            saved[node] += linear + square
            scale[node] += abs(linear) + square
            residual[node] += residual[child] + weight[child] * shift
            weight[node] += weight[child]


@kernel
def _distance_savings(
    right: np.ndarray,
    median: np.ndarray,
    leaves: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    saved: np.ndarray,
    scale: np.ndarray,
) -> None:
    """The same for absolute error. A target beyond both medians counts as the nearer of them."""
    for row in range(len(leaves)):
        node, leaf = 0, leaves[row]
        while node < leaf:
            child = node + (right[node] if leaf >= node + right[node] else 1)
            old, new = median[node], median[child]
            value = min(max(values[row], min(old, new)), max(old, new))
            saved[node] += weights[row] * (abs(value - old) - abs(value - new))
            scale[node] += weights[row] * abs(new - old)
            node = child


@kernel
def _drop_losers(right: np.ndarray, saved: np.ndarray, scale: np.ndarray) -> None:
    """Turn each split's saving into its best subtree's, which is 0 where a leaf does as well."""
    for node in range(len(right) - 1, -1, -1):
        if right[node]:
            saved[node] += saved[node + 1] + saved[node + right[node]]
            scale[node] += scale[node + 1] + scale[node + right[node]]
            if saved[node] <= _ROUNDING * scale[node]:
                saved[node] = scale[node] = 0.0


def prune_reduced_error(
    tree: Forest, leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> Forest:
    """The smallest subtree with the fewest errors, or the least error, on held-out rows.

    That error is absolute for a tree of medians, and otherwise squared. `leaves` is each row's
    leaf. `targets` is (rows, outputs): floats, or class numbers with -1 for an unseen label.
    """
    leaves, right = leaves.ravel(), tree.right
    n = len(right)
    weights = np.ones(len(leaves)) if weights is None else weights / (np.max(weights) or 1.0)
    saved, scale = np.zeros(n), np.zeros(n)
    if tree.n_classes:
        won, lost, labels = np.zeros(n), np.zeros(n), np.ascontiguousarray(targets, np.int64)
        guess = tree.answers.winners(tree.splits, tree.n_classes)
        _class_changes(right, guess, leaves, labels, weights, won, lost)
        saved, scale = won - lost, won + lost
    else:
        # A power of two keeps the squares in range and rounds nothing.
        predicted = tree.values()
        exponent = np.frexp(np.abs(predicted).max())[1]
        for means, values in zip(predicted.T, targets.T.astype(np.float64), strict=True):
            mean, values = np.ldexp(means, -exponent), np.ldexp(values, -exponent)
            if CRITERIA[tree.criterion].medians:
                _distance_savings(right, mean, leaves, values, weights, saved, scale)
                continue
            errors = weights * (values - mean[leaves])
            weight, residual = np.bincount(leaves, weights, n), np.bincount(leaves, errors, n)
            _square_savings(right, mean, weight, residual, saved, scale)
    _drop_losers(right, saved, scale)
    return tree.keep_splits(saved > 0)
