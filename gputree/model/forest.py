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
from gputree.kernels.host_memory import check_room, check_room_for_trees
from gputree.model import clipping, links
from gputree.model.stats import Answers, Stats, ValueTable, stacked

_SHAPE = ("splits", "rows", "sets")


@dataclasses.dataclass(frozen=True, eq=False)
class Forest:
    criterion: str
    n_features: int
    n_classes: tuple[int, ...]  # for each output; empty for regression
    offsets: np.ndarray  # int64 (trees + 1): where each tree's nodes start
    splits: np.ndarray  # int64 (nodes, 2), packed as `kernels.routing` describes
    rows: np.ndarray  # int32 (nodes): distinct training rows
    stats: Stats  # a `MeanTable`; a `ClassTable` for few classes, and `ClassLists` for many
    # uint32 (nodes, words): bit g sends group g left at a categorical split. A group beyond the
    # last word goes where missing values go. No words where no feature is categorical.
    sets: np.ndarray
    # What the nodes predict, where that is not their shares, means or medians.
    reported: ValueTable | None = None
    # int8 (features): 1 where values must rise with the feature, -1 where they must fall. None
    # without constraints. `stats` stay those of the rows, and `answers` obey.
    directions: np.ndarray | None = None
    with_gaps: frozenset[int] = frozenset()  # the features that some training row lacked

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def arrays(self) -> dict[str, np.ndarray]:
        """All of them, by name."""
        arrays = {name: getattr(self, name) for name in ("offsets", *_SHAPE)} | self.stats.arrays()
        return arrays | ({"reported": self.reported.table} if self.reported else {})

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    @property
    def n_trees(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes) or self.stats.width

    @property
    def width(self) -> int:
        """Of a node's value."""
        return self.stats.width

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

    @cached_property
    def answers(self) -> Answers:
        """What the nodes predict."""
        own = self.reported or self.stats
        if self.directions is None:
            return own
        values = own.values(self.splits, np.arange(len(self.splits)))[:, -1]
        values = clipping.clipped(self.splits, values, self.directions)
        return ValueTable(
            np.column_stack([1 - values, values]) if self.n_classes else values[:, None]
        )

    @property
    def weight(self) -> np.ndarray:
        return np.ascontiguousarray(self.weight_and_impurity()[0])

    def values(self, nodes: np.ndarray | None = None) -> np.ndarray:
        """(nodes, width): what some distinct nodes predict, or all."""
        nodes = np.arange(len(self.splits)) if nodes is None else nodes
        what = f"A table of {len(nodes):,} nodes by {self.width:,} values"
        check_room(8 * len(nodes) * self.width, what, "Use smaller trees.")
        return self.answers.values(self.splits, nodes)

    def value_at(self, node: int) -> np.ndarray:
        """What one node predicts, at the cost of its subtree alone."""
        last = node
        while right := routing.right_of(int(self.splits[last, 1])):
            last += right
        subtree = self.answers.between(node, last + 1)
        return subtree.values(self.splits[node : last + 1], np.zeros(1, np.int64))[0]

    def weight_and_impurity(self) -> np.ndarray:
        """(2, nodes), in one pass."""
        return self.stats.weight_and_impurity(self.splits, self.criterion)

    @cached_property
    def impurity(self) -> np.ndarray:
        """The mean over the outputs; entropy is in bits."""
        return self.weight_and_impurity()[1]

    @cached_property
    def sum_scale(self) -> float:
        """A power of two that keeps a sum over the trees finite, where the roots call for one."""
        if self.n_classes:
            return 1.0
        roots = self.offsets[:-1]
        largest = np.maximum(np.abs(self.values(roots)).max(1), self.impurity[roots]).max()
        return 2.0**-32 if largest > 1e290 else 1.0

    @property
    def depth(self) -> np.ndarray:
        return links.depths(self.right)

    def has_directions(self, directions: Any) -> bool:
        own: Any = self.directions
        return np.array_equal(own, directions)

    def trees(self, start: int, stop: int) -> "Forest":
        """Some of the trees, mostly on the same memory."""
        first, last = self.offsets[start], self.offsets[stop]
        arrays = {name: getattr(self, name)[first:last] for name in _SHAPE}
        arrays["stats"] = self.stats.between(first, last)
        arrays["reported"] = self.reported and self.reported.between(first, last)
        return dataclasses.replace(self, offsets=self.offsets[start : stop + 1] - first, **arrays)

    def keep_splits(self, keep: np.ndarray) -> "Forest":
        """A copy in which each node where `keep` is false is a leaf, and its subtree is gone."""
        right = self.right
        alive = links.reachable(right, keep, self.offsets)
        kept = np.flatnonzero(alive)
        number = np.concatenate([[0], np.cumsum(alive)])
        arrays = {name: getattr(self, name)[kept] for name in _SHAPE}
        arrays["splits"][:, 1] += number[kept + right[kept]] - number[kept] - right[kept]
        arrays["splits"][~keep[kept]] = routing.LEAF
        arrays["sets"][~keep[kept]] = 0
        pruning = self.splits, kept, arrays["splits"][:, 1] == 0
        arrays["stats"] = self.stats.kept(*pruning)
        arrays["reported"] = self.reported and self.reported.kept(*pruning)
        return dataclasses.replace(self, offsets=number[self.offsets], **arrays)


def join(forests: Sequence[Forest], each: Callable[..., None] | None = None) -> Forest:
    """The trees of forests that share their features, classes, groups and directions, in order.

    A backend's `each` shares out the copying.
    """
    if len(forests) == 1:
        return forests[0]
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(forest.offsets) for forest in forests)]))
    check_room_for_trees(sum(f.nbytes for f in forests), f"Joining {len(offsets) - 1:,} trees")
    each = each or Threads(1).each
    arrays: dict[str, Any] = {
        name: stacked([getattr(forest, name) for forest in forests], each) for name in _SHAPE
    }
    arrays["stats"] = forests[0].stats.followed_by([forest.stats for forest in forests[1:]], each)
    if any(forest.reported for forest in forests):
        arrays["reported"] = ValueTable(stacked([forest.values() for forest in forests], each))
    with_gaps = frozenset().union(*{forest.with_gaps for forest in forests})
    return dataclasses.replace(forests[0], offsets=offsets, with_gaps=with_gaps, **arrays)
