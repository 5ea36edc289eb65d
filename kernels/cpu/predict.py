"""Prediction. A call owns a block of rows, and walks a tile of them down a tree at a time.

Trees are taken in groups that fit the second-level cache, while a tile fits the first.
"""

import numpy as np

from gputree.kernels.cpu.compiler import kernel, on_cpu
from gputree.kernels.cpu.instructions import pointers
from gputree.kernels.cpu.raw import Raw, read_column
from gputree.kernels.job import Trees
from gputree.kernels.leaves import add_leaf
from gputree.kernels.portable import at
from gputree.kernels.routing import feature_of, step
from gputree.kernels.table import Array

TILE = 128
_GROUP_NODES = 16384


@on_cpu
def _descend(trees: Trees, words: int, gaps: bool, values: Array, tile: Array, count: int) -> None:
    """Step every listed row in turn, so that their loads overlap, and drop those that arrive."""
    nodes, places, listed = tile, at(tile, TILE), at(tile, 2 * TILE)
    splits, sets = trees.nodes.splits, trees.nodes.sets
    while count:
        kept = 0
        for i in range(count):
            which = listed[i]
            node, row = nodes[which], at(values, places[which])
            for _ in range(2):
                link = splits[2 * node + 1]
                node = step(splits, sets, words, gaps, node, link, row[feature_of(link)])
            nodes[which], listed[kept] = node, which
            kept += splits[2 * node + 1] != 0
        count = kept


@kernel
def predict(
    forest: Trees,
    raw: Raw,
    start: int,
    stop: int,
    skip: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
    block: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to `sums` or fill `leaves`, whichever has rows. `scratch` is int64 (3, TILE)."""
    trees, source, tile, values = (
        pointers(forest),
        pointers(raw),
        pointers(scratch),
        pointers(block),
    )
    n_rows, width, n_trees = stop - start, block.shape[1], len(forest.offsets) - 1
    gaps = False
    for first in range(0, n_rows, 64):
        size, out = min(64, n_rows - first), at(values, first * width)
        for feature in range(width):
            read_column(source, feature, start + first, size, at(out, feature), width)
        for i in range(size * width):
            gaps |= out[i] != out[i]
    group_stop = 0
    while group_stop < n_trees:
        group_start, group_stop = group_stop, group_stop + 1
        most = trees.offsets[group_start] + _GROUP_NODES
        while group_stop < n_trees and trees.offsets[group_stop + 1] <= most:
            group_stop += 1
        for first in range(0, n_rows, TILE):
            size = min(TILE, n_rows - first)
            for i in range(size):
                tile[TILE + i] = (first + i) * width
            for tree in range(group_start, group_stop):
                root, skips, count = trees.offsets[tree], len(skip) > 0, 0
                skipped = at(pointers(skip), tree * skip.shape[1] + start + first)
                for i in range(size):
                    tile[i], tile[2 * TILE + count] = root, i
                    count += not skips or skipped[i] == 0
                if trees.words or gaps:
                    _descend(trees, trees.words, True, values, tile, count)
                else:
                    _descend(trees, 0, False, values, tile, count)
                if len(leaves):
                    for i in range(size):
                        leaves[start + first + i, tree] = tile[i] - root
                    continue
                out = at(pointers(sums), (start + first) * trees.width)
                for i in range(size):
                    if not skips or skipped[i] == 0:
                        add_leaf(trees, tile[i], at(out, i * trees.width))
