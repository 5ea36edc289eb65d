"""Prediction from a sparse table. Each row in turn notes its values' places, by feature."""

import numpy as np

from gputree.kernels.columns.sparse import ZERO, SparseRaw, stored_value
from gputree.kernels.floats import float_of
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.leaves import add_leaf
from gputree.kernels.routing import feature_of, step
from gputree.kernels.table import Array
from gputree.kernels.trees import Trees


@on_cpu
def _leaf(trees: Trees, raw: SparseRaw, places: Array, first: int, node: int) -> int:
    """A feature whose place is before the row's `first` is left from an earlier row."""
    splits = trees.splits
    while True:
        # Most steps take a 0 to the left, and a loop that expects so need not wait for its loads.
        # A leaf's threshold is NaN, as is a set's.
        while places[feature_of(splits[2 * node + 1])] < first and float_of(splits[2 * node]) >= 0:
            node += 1
        link = splits[2 * node + 1]
        if not link:
            return node
        place = np.int64(places[feature_of(link)])
        value = stored_value(raw, place if place >= first else ZERO)
        node = step(splits, trees.sets, trees.set_words, True, node, link, value)


@kernel
def predict(
    forest: Trees,
    table: SparseRaw,
    start: int,
    stop: int,
    skip: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to `sums` or fill `leaves`, whichever has rows.

    `scratch` holds for each feature a place before these rows', or `ZERO`.
    """
    trees, raw, places = pointers(forest), pointers(table), pointers(scratch)
    for row in range(start, stop):
        first = raw.starts[row]
        for place in range(first, raw.starts[row + 1]):
            places[raw.features[place]] = place
        for tree in range(len(forest.offsets) - 1):
            if len(skip) == 0 or skip[tree, row] == 0:
                leaf = _leaf(trees, raw, places, first, trees.offsets[tree])
                if len(leaves):
                    leaves[row, tree] = leaf - trees.offsets[tree]
                else:
                    add_leaf(trees, leaf, at(pointers(sums), row * trees.width))
