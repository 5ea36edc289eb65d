"""What a leaf adds to a prediction."""

import numpy as np

from gputree.kernels.floats import mul
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.table import Array
from gputree.kernels.trees import Trees


@portable
def _add_shares(weights: Array, n_first: int, width: int, out: Array) -> None:
    total = 0.0
    for k in range(n_first):
        total += weights[k]
    for k in range(width):
        out[k] += np.float64(weights[k]) / total


@portable
def add_leaf(trees: Trees, leaf: int, out: Array) -> None:
    width = trees.width
    if trees.whole and width == trees.n_first == 2:
        _add_shares(at(trees.nodes.counts, 2 * leaf), 2, 2, out)  # constants unroll the loops
    elif trees.whole:
        _add_shares(at(trees.nodes.counts, leaf * width), trees.n_first, width, out)
    elif trees.n_first > 0:
        _add_shares(at(trees.nodes.stats, leaf * width), trees.n_first, width, out)
    else:
        for k in range(width):
            out[k] += mul(trees.nodes.stats[leaf * (width + 2) + 2 + k], trees.scale)
