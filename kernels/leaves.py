"""What a leaf adds to a prediction."""

import numpy as np

from gputree.kernels.floats import mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.table import Array
from gputree.kernels.trees import Leaves, Trees


@portable
def _add_shares(weights: Array, n_first: int, width: int, out: Array) -> None:
    total = 0.0
    for k in range(n_first):
        total += weights[k]
    for k in range(width):
        out[k] += np.float64(weights[k]) / total


@portable
def _add_listed_shares(leaves: Leaves, leaf: int, out: Array) -> None:
    first, stop, total = leaves.starts[leaf], leaves.starts[leaf + 1], 0.0
    for i in range(first, stop):
        total += leaves.reals[i] if leaves.classes[i] < leaves.n_first else 0.0
    for i in range(first, stop):
        out[np.int64(leaves.classes[i])] += leaves.reals[i] / total


@portable
def add_leaf(trees: Trees, leaf: int, out: Array) -> None:
    leaves, width = trees.leaves, trees.width
    if leaves.whole and width == leaves.n_first == 2:
        _add_shares(at(leaves.counts, 2 * leaf), 2, 2, out)  # constants unroll the loops
    elif leaves.whole:
        _add_shares(at(leaves.counts, leaf * width), leaves.n_first, width, out)
    elif leaves.n_first == 0:
        for k in range(width):
            out[k] += mul(leaves.reals[(leaf + 1) * leaves.stride - width + k], trees.scale)
    elif leaves.listed:
        _add_listed_shares(leaves, leaf, out)
    else:
        _add_shares(at(leaves.reals, leaf * width), leaves.n_first, width, out)
