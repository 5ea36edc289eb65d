"""The leaves' lists of classes in their stored form, which docs/model-file.md describes."""

from collections.abc import Mapping

import numpy as np

from gputree.kernels.job import FEW_CLASSES
from gputree.kernels.table import MAX_ROWS
from gputree.model.class_lists import ClassLists, starts_of
from gputree.model.stats import ClassTable, Stats
from gputree.model_file.checks import UNSIGNED, require, require_layout

_LAYOUT = {
    "list_sizes": (1, UNSIGNED[:2]),
    "list_classes": (1, UNSIGNED[:2]),
    "list_weights": (1, (*UNSIGNED, "float64")),
}


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    """In the smallest unsigned type, if they are whole."""
    most = numbers.max(initial=0)
    if not most <= MAX_ROWS:
        return numbers
    narrow = numbers.astype(np.min_scalar_type(int(most)))
    return narrow if np.array_equal(narrow, numbers) else numbers


def pack_lists(lists: ClassLists, splits: np.ndarray) -> dict[str, np.ndarray]:
    arrays = np.diff(lists.starts)[splits[:, 1] == 0], lists.classes, lists.weights
    return dict(zip(_LAYOUT, map(_narrowed, arrays), strict=True))


def _from_leaves(
    splits: np.ndarray,
    sizes: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    n_classes: tuple[int, ...],
) -> ClassLists:
    by_node = np.zeros(len(splits), np.int64)
    by_node[splits[:, 1] == 0] = sizes
    classes, weights = classes.astype(np.uint16), weights.astype(np.float64)
    return ClassLists(starts_of(by_node), classes, weights, n_classes)


def unpack_lists(
    stored: Mapping[str, np.ndarray], splits: np.ndarray, n_classes: tuple[int, ...]
) -> ClassLists:
    require_layout(stored, _LAYOUT)
    sizes, classes, weights = (stored[name] for name in _LAYOUT)
    require(
        len(sizes) == np.count_nonzero(splits[:, 1] == 0)
        and sizes.all()
        and sizes.sum(dtype=np.int64) == len(classes) == len(weights),
        "the sizes of its lists disagree",
    )
    in_order = classes[1:] > classes[:-1]
    in_order[starts_of(sizes)[1:-1] - 1] = True
    require(
        in_order.all() and int(classes.max()) < sum(n_classes),
        "a leaf lists classes that do not exist, or out of order",
    )
    return _from_leaves(splits, sizes, classes, weights, n_classes)


def in_usual_layout(stats: ClassTable | ClassLists, splits: np.ndarray) -> Stats:
    """The layout that growth gives so many classes, so that new trees can join these."""
    if isinstance(stats, ClassTable) and stats.width > FEW_CLASSES:
        leaves = stats.table[splits[:, 1] == 0]
        leaf, classes = leaves.nonzero()
        sizes = np.bincount(leaf, minlength=len(leaves))
        return _from_leaves(splits, sizes, classes, leaves[leaf, classes], stats.n_classes)
    if isinstance(stats, ClassLists) and stats.width <= FEW_CLASSES:
        return ClassTable(stats.table(splits, np.arange(len(splits))), stats.n_classes)
    return stats
