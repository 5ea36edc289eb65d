"""One tree, seen through the arrays of scikit-learn's `tree_`."""

from functools import cached_property
from typing import Any

import numpy as np

from gputree.model.decreases import plain_decreases
from gputree.model.forest import Forest
from gputree.model.importances import feature_importances

TREE_LEAF = -1
TREE_UNDEFINED = -2


def _read_only(array: np.ndarray) -> np.ndarray:
    # Prediction reads the forest, so an edit here would be ignored in silence.
    array = array.view()
    array.flags.writeable = False
    return array


class TreeView:
    """The nodes of a fitted tree, in preorder. Each array is computed on first use.

    At a leaf the children are -1, and `feature` and `threshold` are -2. At a categorical split
    `threshold` is NaN. `value` is (nodes, outputs, classes): class shares, or the prediction.
    """

    def __init__(self, forest: Forest) -> None:
        self._forest = forest

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._forest,)

    def __repr__(self) -> str:
        return f"TreeView(node_count={self.node_count})"

    @property
    def node_count(self) -> int:
        return len(self._forest.splits)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def n_features(self) -> int:
        return self._forest.n_features

    @property
    def n_outputs(self) -> int:
        return self._forest.n_outputs

    @property
    def n_classes(self) -> np.ndarray:
        return np.array(self._forest.n_classes or [1] * self.n_outputs, np.intp)

    @property
    def max_n_classes(self) -> int:
        return max(self._forest.n_classes, default=1)

    @cached_property
    def max_depth(self) -> int:
        return int(self._forest.depth.max())

    def _at_splits(self, values: np.ndarray, at_leaves: int) -> np.ndarray:
        return _read_only(np.where(self._forest.right > 0, values, at_leaves))

    @cached_property
    def children_left(self) -> np.ndarray:
        return self._at_splits(np.arange(1, self.node_count + 1), TREE_LEAF)

    @cached_property
    def children_right(self) -> np.ndarray:
        return self._at_splits(np.arange(self.node_count) + self._forest.right, TREE_LEAF)

    @cached_property
    def feature(self) -> np.ndarray:
        return self._at_splits(self._forest.feature, TREE_UNDEFINED)

    @cached_property
    def threshold(self) -> np.ndarray:
        return self._at_splits(self._forest.threshold, TREE_UNDEFINED)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return _read_only(self._forest.missing_left.view(np.uint8))

    @cached_property
    def is_categorical(self) -> np.ndarray:
        return _read_only(self._forest.is_categorical)

    @cached_property
    def impurity(self) -> np.ndarray:
        return _read_only(self._forest.impurity)

    @cached_property
    def n_node_samples(self) -> np.ndarray:
        return _read_only(self._forest.rows.astype(np.intp))

    @cached_property
    def weighted_n_node_samples(self) -> np.ndarray:
        return _read_only(self._forest.weight)

    @cached_property
    def value(self) -> np.ndarray:
        values, shape = self._forest.values(), (self.node_count, self.n_outputs, self.max_n_classes)
        if (self.n_classes == self.max_n_classes).all():
            return _read_only(np.ascontiguousarray(values).reshape(shape))
        padded = np.zeros(shape)
        padded[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = values
        return _read_only(padded)

    def compute_node_depths(self) -> np.ndarray:
        """The root's depth is 1, as in scikit-learn."""
        return self._forest.depth + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each feature's share of the fall in impurity, or the fall itself."""
        if normalize:
            return feature_importances(self._forest)
        return np.bincount(self._forest.feature, plain_decreases(self._forest), self.n_features)
