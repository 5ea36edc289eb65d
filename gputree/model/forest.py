"""All the trees of a model, as flat host arrays. A single tree is a forest of one.

Each tree's nodes are in preorder, so a split's left child is the next node and a subtree is a
run of nodes. Links are relative, so trees can be sliced and joined without being rewritten.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gputree.kernels import routing
from gputree.kernels.cpu.threads import Threads
from gputree.model import class_weights, links

NODE_ARRAYS = ("splits", "rows", "stats", "sets")


@dataclasses.dataclass(frozen=True, eq=False)
class Forest:
    criterion: str
    n_features: int
    n_classes: tuple[int, ...]  # for each output; empty for regression
    offsets: np.ndarray  # int64 (trees + 1): where each tree's nodes start
    splits: np.ndarray  # int64 (nodes, 2), packed as `kernels.routing` describes
    rows: np.ndarray  # int32 (nodes): distinct training rows
    # Classification: each class's weight, outputs side by side; int32 where weights are whole.
    # Regression: float64 weight, impurity, then each output's mean.
    stats: np.ndarray
    # uint32 (nodes, words): bit g sends group g left at a categorical split. A group beyond the
    # last word goes where missing values go. No words where no feature is categorical.
    sets: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def n_trees(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes) or self.stats.shape[1] - 2

    @property
    def width(self) -> int:
        """Of a node's value."""
        return sum(self.n_classes) or self.n_outputs

    @property
    def threshold(self) -> np.ndarray:
        """A value at or below it goes left. NaN at a leaf and at a categorical split."""
        return self.splits[:, 0].view(np.float64)

    @property
    def right(self) -> np.ndarray:
        """How many nodes further on the right child is; 0 at a leaf."""
        return routing.right_of(self.splits[:, 1])

    @property
    def feature(self) -> np.ndarray:
        """0 at a leaf."""
        return routing.feature_of(self.splits[:, 1])

    @property
    def is_categorical(self) -> np.ndarray:
        return routing.is_by_set(self.splits[:, 1])

    @property
    def missing_left(self) -> np.ndarray:
        return routing.sends_missing_left(self.splits[:, 1])

    @property
    def weight(self) -> np.ndarray:
        return self.stats[:, : self.n_classes[0] if self.n_classes else 1].sum(1, np.float64)

    @property
    def value(self) -> np.ndarray:
        """(nodes, width): each class's share of its output, or each output's mean."""
        return self.stats / self.weight[:, None] if self.n_classes else self.stats[:, 2:]

    def weight_and_impurity(self) -> np.ndarray:
        """(2, nodes), in one pass."""
        if not self.n_classes:
            return self.stats[:, :2].T
        return class_weights.weight_and_impurity(self.criterion, self.stats, self.n_classes)

    @cached_property
    def impurity(self) -> np.ndarray:
        """The mean over the outputs; entropy is in bits."""
        return self.weight_and_impurity()[1]

    @cached_property
    def sum_scale(self) -> float:
        """A power of two that keeps a sum over the trees finite, where the roots call for one."""
        huge = not self.n_classes and np.abs(self.stats[self.offsets[:-1], 1:]).max() > 1e290
        return 2.0**-32 if huge else 1.0

    @property
    def depth(self) -> np.ndarray:
        return links.depths(self.right)

    def trees(self, start: int, stop: int) -> "Forest":
        """Some of the trees, on the same memory."""
        first, last = self.offsets[start], self.offsets[stop]
        arrays = {name: getattr(self, name)[first:last] for name in NODE_ARRAYS}
        return dataclasses.replace(self, offsets=self.offsets[start : stop + 1] - first, **arrays)

    def keep_splits(self, keep: np.ndarray) -> "Forest":
        """A copy in which each node where `keep` is false is a leaf, and its subtree is gone."""
        right = self.right
        alive = links.reachable(right, keep, self.offsets)
        kept = np.flatnonzero(alive)
        number = np.concatenate([[0], np.cumsum(alive)])
        arrays = {name: getattr(self, name)[kept] for name in NODE_ARRAYS}
        arrays["splits"][:, 1] += number[kept + right[kept]] - number[kept] - right[kept]
        arrays["splits"][~keep[kept]] = routing.LEAF
        arrays["sets"][~keep[kept]] = 0
        return dataclasses.replace(self, offsets=number[self.offsets], **arrays)


def join(forests: Sequence[Forest], each: Callable[..., None] | None = None) -> Forest:
    """The trees of forests that share their features, classes and groups, in order.

    A backend's `each` shares out the copying.
    """
    if len(forests) == 1:
        return forests[0]
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(forest.offsets) for forest in forests)]))
    starts = np.cumsum([0, *(len(forest.rows) for forest in forests)])
    arrays: dict[str, Any] = {}
    for name in NODE_ARRAYS:
        parts = [getattr(forest, name) for forest in forests]
        arrays[name] = np.empty((starts[-1], *parts[0].shape[1:]), np.result_type(*parts))

    def copy(i: int) -> None:
        for name, array in arrays.items():
            array[starts[i] : starts[i + 1]] = getattr(forests[i], name)

    (each or Threads(1).each)(copy, range(len(forests)), sum(a.nbytes for a in arrays.values()) / 4)
    return dataclasses.replace(forests[0], offsets=offsets, **arrays)
