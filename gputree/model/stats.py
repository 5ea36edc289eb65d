"""What a forest's nodes hold, apart from the trees' shape, and its layouts with a row a node.

A method that takes `splits` is given those of the same nodes.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from gputree.kernels.criteria.registry import number_of
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.objectives.classes import summed_impurity
from gputree.kernels.trees import NO_LEAVES, Leaves


class Answers(Protocol):
    """The value of each node: each class's share of its output, or each output's mean."""

    def arrays(self) -> dict[str, np.ndarray]: ...

    def values(self, splits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """(nodes, width), for some distinct nodes."""

    def keys(self, leaves: np.ndarray) -> np.ndarray:
        """One for each of these leaves. Leaves with equal keys have equal values."""

    def winners(self, splits: np.ndarray, n_classes: tuple[int, ...]) -> np.ndarray:
        """(nodes, outputs): a classifier's likeliest class, or the first among equals."""

    def for_prediction(self) -> Leaves: ...

    def between(self, first: int, stop: int) -> Self:
        """Of a run of whole subtrees."""

    def kept(self, splits: np.ndarray, nodes: np.ndarray, is_leaf: np.ndarray) -> Self:
        """Of the nodes that pruning leaves, given which of those are leaves afterwards."""


class Stats(Answers, Protocol):
    """What the training rows in each node add up to."""

    @property
    def width(self) -> int: ...

    def weight_and_impurity(self, splits: np.ndarray, criterion: str) -> np.ndarray:
        """(2, nodes). The impurity is the mean over the outputs; entropy is in bits."""

    def followed_by(self, others: Sequence[Any], each: Any) -> Self:
        """Joined to others of the same layout; see `stacked` for `each`."""


def stacked(parts: Sequence[np.ndarray], each: Any) -> np.ndarray:
    """`np.concatenate`, with the copying shared out by a backend's `each`."""
    starts = np.cumsum([0, *map(len, parts)])
    out = np.empty((starts[-1], *parts[0].shape[1:]), np.result_type(*parts))

    def copy(i: int) -> None:
        out[starts[i] : starts[i + 1]] = parts[i]

    each(copy, range(len(parts)), out.nbytes / 4)
    return out


@dataclasses.dataclass(frozen=True, eq=False)
class ValueTable:
    """Each node's value, as it stands."""

    table: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {"table": self.table}

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def values(self, splits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        return self.table[nodes, -self.width :]

    def keys(self, leaves: np.ndarray) -> np.ndarray:
        return leaves

    def winners(self, splits: np.ndarray, n_classes: tuple[int, ...]) -> np.ndarray:
        outputs = np.split(self.table, np.cumsum(n_classes)[:-1], axis=1)
        return np.stack([own.argmax(1) for own in outputs], 1)

    def for_prediction(self) -> Leaves:
        return NO_LEAVES._replace(reals=self.table, stride=self.table.shape[1])

    def between(self, first: int, stop: int) -> Self:
        return dataclasses.replace(self, table=self.table[first:stop])

    def kept(self, splits: np.ndarray, nodes: np.ndarray, is_leaf: np.ndarray) -> Self:
        return dataclasses.replace(self, table=self.table[nodes])

    def followed_by(self, others: Sequence[Self], each: Any) -> Self:
        return dataclasses.replace(self, table=stacked([s.table for s in (self, *others)], each))


class MeanTable(ValueTable):
    """A regression's nodes: float64 weight, impurity, then each output's mean or median."""

    @property
    def width(self) -> int:
        return self.table.shape[1] - 2

    def weight_and_impurity(self, splits: np.ndarray, criterion: str) -> np.ndarray:
        return self.table[:, :2].T


@kernel
def _summarize(criterion: int, table: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    n_outputs = len(edges) - 1
    for node in range(len(table)):
        weights, total = at(pointers(table), node * table.shape[1]), 0.0
        for k in range(edges[1]):
            total += weights[k]
        impurity = summed_impurity(criterion, weights, pointers(edges), n_outputs)
        out[0, node], out[1, node] = total, impurity / n_outputs


def to_shares(weights: np.ndarray, n_classes: tuple[int, ...]) -> np.ndarray:
    """Divides float64 (nodes, classes) in place."""
    weights /= weights[:, : n_classes[0]].sum(1, keepdims=True)
    return weights


@dataclasses.dataclass(frozen=True, eq=False)
class ClassTable(ValueTable):
    """Each class's weight in each node, outputs side by side; int32 where weights are whole."""

    n_classes: tuple[int, ...]

    def values(self, splits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        return to_shares(self.table[nodes].astype(np.float64, copy=False), self.n_classes)

    def keys(self, leaves: np.ndarray) -> np.ndarray:
        shares = to_shares(self.table[leaves].astype(np.float64, order="C"), self.n_classes)
        return shares.view(f"V{8 * self.width}").ravel()

    def for_prediction(self) -> Leaves:
        if self.table.dtype == np.int32:
            return NO_LEAVES._replace(counts=self.table, whole=True, n_first=self.n_classes[0])
        return super().for_prediction()._replace(n_first=self.n_classes[0])

    def weight_and_impurity(self, splits: np.ndarray, criterion: str) -> np.ndarray:
        out = np.empty((2, len(self.table)))
        _summarize(number_of(criterion), self.table, np.cumsum([0, *self.n_classes]), out)
        return out
