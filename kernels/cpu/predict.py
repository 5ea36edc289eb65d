"""Prediction. A call owns a block of rows, and walks a tile of them down a tree at a time.

Trees are taken in runs that fit the second-level cache, while a tile fits the first.
"""

import numpy as np

from gputree.kernels.cpu.raw import Raw, read_column
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.instructions import prefetch
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.leaves import add_leaf
from gputree.kernels.routing import feature_of, step
from gputree.kernels.table import Array
from gputree.kernels.trees import Trees

TILE = 128
_RUN_NODES = 16384
_STEPS = 4


@on_cpu
def _descend(
    trees: Trees, set_words: int, gaps: bool, values: Array, tile: Array, count: int, steps: int
) -> None:
    """Step every walking row in turn, so that their loads overlap; now and then drop the arrived.

    `tile` holds each row's leaf; then for the walking rows, their nodes, places and numbers.
    """
    nodes, places, numbers = at(tile, TILE), at(tile, 2 * TILE), at(tile, 3 * TILE)
    splits, sets = trees.splits, trees.sets
    while count:
        for _ in range(steps):
            for i in range(count):
                link = splits[2 * nodes[i] + 1]
                value = np.float64(values[places[i] + feature_of(link)])
                nodes[i] = step(splits, sets, set_words, gaps, nodes[i], link, value)
        kept, steps = 0, _STEPS
        for i in range(count):
            node, number = nodes[i], numbers[i]
            tile[number] = nodes[kept] = node
            places[kept], numbers[kept] = places[i], number
            kept += splits[2 * node + 1] != 0
        count = kept


@on_cpu
def _one_row(
    trees: Trees, n_trees: int, values: Array, tile: Array, out: Array, leaves: Array, adds: bool
) -> None:
    """A lone row would wait for each node in turn, so here the trees are what walk together."""
    for first in range(0, n_trees, TILE):
        size = min(TILE, n_trees - first)
        for i in range(size):
            tile[TILE + i], tile[2 * TILE + i], tile[3 * TILE + i] = trees.offsets[first + i], 0, i
        _descend(trees, trees.set_words, True, values, tile, size, _STEPS)
        for i in range(size):
            if adds:
                add_leaf(trees, tile[i], out)
            else:
                leaves[first + i] = tile[i] - trees.offsets[first + i]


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
    """Add to `sums` or fill `leaves`, whichever has rows. `scratch` is int64 (4, TILE)."""
    trees, source, tile, values = (
        pointers(forest),
        pointers(raw),
        pointers(scratch),
        pointers(block),
    )
    n_rows, width, n_trees = stop - start, block.shape[1], len(forest.offsets) - 1
    gaps, held = False, trees.leaves
    for first in range(0, n_rows, 64):
        size, out = min(64, n_rows - first), at(values, first * width)
        for feature in range(width):
            read_column(source, feature, start + first, size, at(out, feature), width)
        for i in range(size * width):
            gaps |= out[i] != out[i]
    if n_rows == 1 and not len(skip):
        out, found = at(pointers(sums), start * trees.width), at(pointers(leaves), start * n_trees)
        _one_row(trees, n_trees, values, tile, out, found, not len(leaves))
        return
    run_stop = 0
    while run_stop < n_trees:
        run_start, run_stop = run_stop, run_stop + 1
        most = trees.offsets[run_start] + _RUN_NODES
        while run_stop < n_trees and trees.offsets[run_stop + 1] <= most:
            run_stop += 1
        for first in range(0, n_rows, TILE):
            size = min(TILE, n_rows - first)
            for tree in range(run_start, run_stop):
                root, skips, count = trees.offsets[tree], len(skip) > 0, 0
                skipped = at(pointers(skip), tree * skip.shape[1] + start + first)
                for i in range(size):
                    tile[TILE + count], tile[3 * TILE + count] = root, i
                    tile[2 * TILE + count] = (first + i) * width
                    count += not skips or skipped[i] == 0
                depth = 1  # just past a balanced tree's: few rows arrive much sooner
                while 1 << depth < trees.offsets[tree + 1] - root:
                    depth += 1
                if trees.set_words or gaps:
                    _descend(trees, trees.set_words, True, values, tile, count, depth)
                else:
                    _descend(trees, 0, False, values, tile, count, depth)
                if len(leaves):
                    for i in range(size):
                        leaves[start + first + i, tree] = tile[i] - root
                    continue
                for i in range(size):
                    if held.whole:
                        prefetch(at(held.counts, tile[i] * trees.width))
                    elif held.listed:
                        prefetch(at(held.starts, tile[i]))
                    else:
                        prefetch(at(held.reals, (tile[i] + 1) * held.stride - 1))
                out = at(pointers(sums), (start + first) * trees.width)
                for i in range(size):
                    if not skips or skipped[i] == 0:
                        add_leaf(trees, tile[i], at(out, i * trees.width))
