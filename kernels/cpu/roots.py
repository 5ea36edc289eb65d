"""Bootstraps, and the roots' entries. A call owns some trees."""

import numpy as np

from gputree.kernels import rng
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.node import START, STOP, TREE


@kernel
def draw(keys: np.ndarray, draws: int, cumulative: np.ndarray, counts: np.ndarray) -> None:
    weighted, n_rows = len(cumulative) > 0, counts.shape[1]
    for tree in range(len(keys)):
        key, out = keys[tree], at(pointers(counts), tree * n_rows)
        for i in range(draws):
            out[rng.drawn_row(key, i, n_rows, weighted, pointers(cumulative))] += 1


@kernel
def plant(
    counts: np.ndarray, first: int, stop: int, entries: np.ndarray, nodes: np.ndarray
) -> None:
    """Each tree's row of `entries` has a spare place at its end."""
    out = pointers(entries)
    for tree in range(first, stop):
        end = nodes[tree, START] = tree * entries.shape[1]
        counted = at(pointers(counts), min(tree, len(counts) - 1) * counts.shape[1])
        for row in range(counts.shape[1]):
            out[end] = row + (np.int64(counted[row]) << 32)
            end += counted[row] > 0
        nodes[tree, STOP], nodes[tree, TREE] = end, tree
