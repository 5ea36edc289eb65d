"""How much impurity each split removes, and each feature's share of it."""

import numpy as np

from gputree.kernels.cpu.compiler import kernel
from gputree.kernels.criteria import CRITERIA, SQUARED_ERROR, class_impurity
from gputree.kernels.routing import feature_of, right_of
from gputree.model.forest import Forest

_TINY = np.finfo(np.float64).tiny / np.finfo(np.float64).eps


@kernel
def _class_gains(
    criterion: int, splits: np.ndarray, stats: np.ndarray, edges: np.ndarray, out: np.ndarray
) -> None:
    root = 0.0
    for node in range(len(out)):
        weight = impurity = 0.0
        for k in range(edges[1]):
            weight += stats[node, k]
        if node == 0:
            root = weight
        for output in range(len(edges) - 1):
            impurity += class_impurity(criterion, stats[node], edges[output], edges[output + 1])
        out[node] = weight / root * impurity / (len(edges) - 1)
    for node in range(len(out)):  # children come later, so they still hold their risks
        right = right_of(splits[node, 1])
        out[node] = max(out[node] - out[node + 1] - out[node + right], 0.0) if right else 0.0


@kernel
def _add_shares(splits: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    total = 0.0
    for node in range(len(gains)):
        total += gains[node]
    if total > 0:
        for node in range(len(gains)):
            out[feature_of(splits[node, 1])] += gains[node] / total


def split_gains(tree: Forest) -> np.ndarray:
    """For each node of one tree, the fall in the tree's mean impurity that its split brings."""
    gains = np.zeros(len(tree.splits))
    if tree.n_classes:
        edges = np.cumsum([0, *tree.n_classes])
        _class_gains(CRITERIA[tree.criterion], tree.splits, tree.stats, edges, gains)
        return gains
    risk = tree.stats[:, 0] / tree.stats[0, 0] * tree.stats[:, 1]
    right = tree.right
    nodes = np.flatnonzero(right)
    with np.errstate(invalid="ignore"):
        fall = risk[nodes] - risk[nodes + 1] - risk[nodes + right[nodes]]
    gains[nodes] = np.where(np.isnan(fall), np.inf, np.maximum(fall, 0))
    return gains


def _gains_from_means(tree: Forest) -> np.ndarray:
    """Squared-error gains up to one factor, for targets whose squares leave float64's range."""
    right, weight, halves = tree.right, tree.weight, tree.value / 2
    nodes = np.flatnonzero(right)
    lefts, rights = nodes + 1, nodes + right[nodes]
    gaps = halves[lefts] - halves[rights]
    gaps /= np.abs(gaps).max(initial=0) or 1
    gains = np.zeros(len(right))
    gains[nodes] = weight[lefts] / weight[0] * (weight[rights] / weight[nodes]) * (gaps**2).sum(1)
    return gains


def feature_importances(forest: Forest) -> np.ndarray:
    """The mean over the trees of each feature's share of the gains; zeros if nothing gains."""
    shares = np.zeros(forest.n_features)
    for number in range(forest.n_trees):  # a tree at a time stays in the cache
        tree = forest.trees(number, number + 1)
        squares = CRITERIA[tree.criterion] == SQUARED_ERROR
        if squares and not (tree.impurity[0] > _TINY and tree.impurity.max() < np.inf):
            gains = _gains_from_means(tree)
        else:
            gains = split_gains(tree)
        _add_shares(tree.splits, gains, shares)
    return shares / (shares.sum() or 1)
