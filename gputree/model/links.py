"""Linear passes over a fitted forest's links. `right` is the distance to a node's right child."""

import numpy as np

from gputree.kernels.jit.cpu import kernel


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
