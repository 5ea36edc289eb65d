"""Linear passes over a fitted forest's nodes. `right` is the distance to a node's right child."""

import numpy as np

from gputree.kernels.cpu.compiler import kernel
from gputree.kernels.criteria import class_impurity


@kernel
def _impurities(criterion: int, stats: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(out)):
        total = 0.0
        for output in range(len(edges) - 1):
            total += class_impurity(criterion, stats[node], edges[output], edges[output + 1])
        out[node] = total / (len(edges) - 1)


def impurities(criterion: int, stats: np.ndarray, n_classes: tuple[int, ...]) -> np.ndarray:
    out = np.empty(len(stats))
    _impurities(criterion, stats, np.cumsum([0, *n_classes]), out)
    return out


@kernel
def _depths(right: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(right)):
        if right[node]:
            out[node + 1] = out[node + right[node]] = out[node] + 1


def depths(right: np.ndarray) -> np.ndarray:
    out = np.zeros(len(right), np.int64)
    _depths(right, out)
    return out


@kernel
def _reachable(right: np.ndarray, keep: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(right)):
        if right[node] and out[node] and keep[node]:
            out[node + 1] = out[node + right[node]] = True


def reachable(right: np.ndarray, keep: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The nodes that are left when only the splits in `keep` stand."""
    out = np.zeros(len(right), bool)
    out[offsets[:-1]] = True
    _reachable(right, keep, out)
    return out
