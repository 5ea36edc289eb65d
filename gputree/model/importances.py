"""Each feature's share of the impurity that the splits remove."""

import numpy as np

from gputree.kernels.jit.cpu import kernel
from gputree.kernels.routing import feature_of
from gputree.model.decreases import decreases
from gputree.model.forest import Forest


@kernel
def _add_shares(splits: np.ndarray, decrease: np.ndarray, out: np.ndarray) -> None:
    total = 0.0
    for node in range(len(decrease)):
        total += decrease[node]
    if total > 0:
        for node in range(len(decrease)):
            out[feature_of(splits[node, 1])] += decrease[node] / total


def feature_importances(forest: Forest) -> np.ndarray:
    """The mean of the trees' shares; zeros if no split removes any."""
    shares = np.zeros(forest.n_features)
    for number in range(forest.n_trees):  # a tree at a time stays in the cache
        tree = forest.trees(number, number + 1)
        _add_shares(tree.splits, decreases(tree)[0], shares)
    return shares / (shares.sum() or 1)
