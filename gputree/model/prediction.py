"""Sends rows down a forest. Results are on the device if the table is, and on the host if not."""

import numpy as np

from gputree.backends import array_module
from gputree.kernels.backend import Backend
from gputree.kernels.table import Array, Table
from gputree.kernels.trees import Nodes, Trees
from gputree.model.forest import Forest


def held(backend: Backend, forest: Forest) -> Trees:
    """The forest as the backend's kernels take it."""
    whole = forest.stats.dtype == np.int32
    counts = forest.stats if whole else np.empty((0, 0), np.int32)
    stats = np.empty((0, 0)) if whole else forest.stats
    nodes = Nodes(forest.splits, np.empty(0, np.int32), counts, stats, forest.sets)
    n_first = forest.n_classes[0] if forest.n_classes else 0
    trees = Trees(
        nodes, forest.offsets, forest.sets.shape[1], whole, n_first, forest.width, forest.sum_scale
    )
    return backend.hold(forest, trees)


def _beside(table: Table, backend: Backend, result: Array) -> Array:
    if table.on_device:
        return array_module(table.blocks[0]).asarray(result)
    return backend.to_host(result)


def predict(backend: Backend, forest: Forest, table: Table) -> Array:
    """The mean of the trees' values, float64 (rows, width)."""
    with backend.running():
        raw = backend.load(table, 8 * table.n_rows * forest.width)
        sums = backend.xp.zeros((table.n_rows, forest.width))
        backend.predict(held(backend, forest), raw, None, sums)
        sums /= forest.n_trees * forest.sum_scale
        return _beside(table, backend, sums)


def apply(backend: Backend, forest: Forest, table: Table) -> Array:
    """Each row's leaf in each tree, int64 (rows, trees)."""
    with backend.running():
        raw = backend.load(table, 8 * table.n_rows * forest.n_trees)
        return _beside(table, backend, backend.apply(held(backend, forest), raw))
