"""A wide table as just the columns that a forest splits on, which may be very few."""

import weakref

import numpy as np

from gputree.kernels import routing
from gputree.kernels.table import Table
from gputree.model.forest import Forest

_WIDE = 512  # features
_NODES_A_FEATURE = 4  # a forest with more is likely to use most features
_COPIED_CELLS = 1 << 20  # past this, a view of each column is cheaper than their copy
_found = weakref.WeakKeyDictionary[Forest, tuple[np.ndarray, np.ndarray] | None]()


def _renumbered(forest: Forest) -> tuple[np.ndarray, np.ndarray] | None:
    features = forest.feature
    used, numbers = np.unique(features, return_inverse=True)  # a leaf's feature stays 0
    if 2 * len(used) > forest.n_features:
        return None
    splits = forest.splits.copy()
    splits[:, 1] += routing.make_link(numbers - features, 0, 0)
    return used, splits


def narrowed(forest: Forest, table: Table) -> tuple[np.ndarray, Table] | None:
    """Those columns of a host array, after splits that number them so; or None for little gain."""
    if forest.n_features < _WIDE or len(forest.splits) > _NODES_A_FEATURE * forest.n_features:
        return None
    if len(table.blocks) > 1 or type(block := table.blocks[0]) is not np.ndarray:
        return None
    if forest not in _found:
        _found[forest] = _renumbered(forest)
    if (found := _found[forest]) is None:
        return None
    used, splits = found
    if len(block) * len(used) <= _COPIED_CELLS:
        return splits, Table((block[:, used],))
    return splits, Table(tuple(block[:, feature, None] for feature in used.tolist()))
