"""Prediction. A call owns a block of rows, and walks them down one tree after another."""

import numpy as np

from gputree.kernels.cpu.compiler import kernel, on_cpu
from gputree.kernels.cpu.instructions import pointers
from gputree.kernels.cpu.raw import Raw, read_column
from gputree.kernels.job import Trees
from gputree.kernels.leaves import add_leaf
from gputree.kernels.portable import at
from gputree.kernels.routing import feature_of, step
from gputree.kernels.table import Array

TILE = 256


@on_cpu
def _descend(
    splits: Array, sets: Array, words: int, values: Array, walkers: Array, count: int, leaves: Array
) -> None:
    """Step every walker in turn, so that their loads overlap, and drop those that have arrived.

    A walker is its node, and above that where its row's values start.
    """
    while count:
        kept = 0
        for i in range(count):
            walker = walkers[i]
            node, row = walker & 0xFFFFFFFF, walker >> 32
            link = splits[2 * node + 1]
            value = values[row + 1 + feature_of(link)]
            walkers[kept] = walker - node + step(splits, sets, words, node, link, value)
            leaves[row] = node
            kept += link != 0
        count = kept


@kernel
def predict(
    forest: Trees,
    raw: Raw,
    start: int,
    stop: int,
    skip: np.ndarray,
    sums: np.ndarray,
    leaf_numbers: np.ndarray,
    block: np.ndarray,
    block_as_integers: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Add to `sums` or fill `leaf_numbers`, whichever has rows.

    `block` is (rows, 1 + features): each row's leaf, then its values.
    """
    trees, source, walkers = pointers(forest), pointers(raw), pointers(tile)
    width, values, leaves = block.shape[1], pointers(block), pointers(block_as_integers)
    for first in range(0, stop - start, 64):
        size = min(64, stop - start - first)
        for feature in range(width - 1):
            read_column(
                source, feature, start + first, size, at(values, first * width + 1 + feature), width
            )
    for tree in range(len(forest.offsets) - 1):
        splits = at(trees.nodes.splits, 2 * trees.offsets[tree])
        sets = at(trees.nodes.sets, trees.words * trees.offsets[tree])
        for first in range(start, stop, TILE):
            last, count = min(first + TILE, stop), 0
            for row in range(first, last):
                walkers[count] = (row - start) * width << 32
                count += len(skip) == 0 or skip[tree, row] == 0
            if trees.words:
                _descend(splits, sets, trees.words, values, walkers, count, leaves)
            else:
                _descend(splits, sets, 0, values, walkers, count, leaves)
            for row in range(first, last):
                leaf = leaves[(row - start) * width]
                if len(leaf_numbers):
                    leaf_numbers[row, tree] = leaf
                elif len(skip) == 0 or skip[tree, row] == 0:
                    add_leaf(
                        trees, trees.offsets[tree] + leaf, at(pointers(sums), row * trees.width)
                    )
