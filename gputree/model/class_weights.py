"""What follows from the class weights of a classifier's nodes."""

import numpy as np

from gputree.kernels.criteria.registry import number_of
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.objectives.classes import summed_impurity


@kernel
def _summarize(criterion: int, stats: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    n_outputs = len(edges) - 1
    for node in range(len(stats)):
        weights, total = at(pointers(stats), node * stats.shape[1]), 0.0
        for k in range(edges[1]):
            total += weights[k]
        impurity = summed_impurity(criterion, weights, pointers(edges), n_outputs)
        out[0, node], out[1, node] = total, impurity / n_outputs


def weight_and_impurity(
    criterion: str, stats: np.ndarray, n_classes: tuple[int, ...]
) -> np.ndarray:
    out = np.empty((2, len(stats)))
    _summarize(number_of(criterion), stats, np.cumsum([0, *n_classes]), out)
    return out
