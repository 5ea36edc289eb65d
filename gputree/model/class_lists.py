"""The layout for many classes: each leaf lists those that it holds, and a split lists none.

A split's list is made when it is needed, as its left child's plus its right child's. So no sum
depends on where a tree is pruned.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gputree.kernels.criteria.registry import number_of
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import pointers
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.objectives.classes import summed_impurity
from gputree.kernels.table import Array
from gputree.kernels.trees import NO_LEAVES, Leaves
from gputree.model.stats import stacked, to_shares


class _Lists(NamedTuple):
    starts: Array
    classes: Array
    weights: Array


@on_cpu
def _copy(source: _Lists, first: int, count: int, target: _Lists, to: int) -> None:
    for i in range(count):
        target.classes[to + i] = source.classes[first + i]
        target.weights[to + i] = source.weights[first + i]


@on_cpu
def _visit(leaves: _Lists, splits: Array, node: int, stack: _Lists, height: int) -> int:
    """Put a node's list on the stack, in place of its children's. Returns the new height.

    Nodes are visited from last to first, so that children come before their parent.
    """
    top = stack.starts[height]
    if splits[2 * node + 1] == 0:
        count = leaves.starts[node + 1] - leaves.starts[node]
        _copy(leaves, leaves.starts[node], count, stack, top)
        stack.starts[height + 1] = top + count
        return height + 1
    bottom, middle = stack.starts[height - 2], stack.starts[height - 1]
    right, left, count = bottom, middle, 0
    while right < middle or left < top:
        from_left = right == middle or (left < top and stack.classes[left] <= stack.classes[right])
        label, weight = stack.classes[left if from_left else right], 0.0
        if from_left:
            weight, left = stack.weights[left], left + 1
        if right < middle and stack.classes[right] == label:
            weight, right = weight + stack.weights[right], right + 1
        stack.classes[top + count], stack.weights[top + count] = label, weight
        count += 1
    _copy(stack, top, count, stack, bottom)
    stack.starts[height - 1] = bottom + count
    return height - 1


@kernel
def _summarize(
    leaves: _Lists,
    splits: np.ndarray,
    stack: _Lists,
    criterion: int,
    edges: np.ndarray,
    found: np.ndarray,
    out: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Fill `out` or `winners`, whichever has rows. `found` takes each output's edges in a list."""
    height, n_outputs = 0, len(edges) - 1
    for node in range(len(splits) - 1, -1, -1):
        height = _visit(pointers(leaves), pointers(splits), node, pointers(stack), height)
        i = found[0] = stack.starts[height - 1]
        for output in range(n_outputs):
            total = most = 0.0
            winner = 0
            while i < stack.starts[height] and stack.classes[i] < edges[output + 1]:
                if stack.weights[i] > most:
                    most, winner = stack.weights[i], stack.classes[i] - edges[output]
                total, i = total + stack.weights[i], i + 1
            found[output + 1] = i
            if len(winners):
                winners[node, output] = winner
            elif output == 0:
                out[0, node] = total
        if len(out):
            weights = pointers(stack.weights)
            impurity = summed_impurity(criterion, weights, pointers(found), n_outputs)
            out[1, node] = impurity / n_outputs


@kernel
def _spread(
    leaves: _Lists, splits: np.ndarray, stack: _Lists, places: np.ndarray, out: np.ndarray
) -> None:
    """Write each node's weights in the row of `out` that is its place, unless that is -1."""
    height = 0
    for node in range(len(splits) - 1, -1, -1):
        height = _visit(pointers(leaves), pointers(splits), node, pointers(stack), height)
        if places[node] >= 0:
            for i in range(stack.starts[height - 1], stack.starts[height]):
                out[places[node], stack.classes[i]] = stack.weights[i]


@kernel
def _collect(
    leaves: _Lists, splits: np.ndarray, stack: _Lists, wanted: np.ndarray, out: _Lists
) -> None:
    """Write the lists of the wanted nodes, of which none is under another, at the end of `out`."""
    height, first = 0, len(out.classes)
    for node in range(len(splits) - 1, -1, -1):
        height = _visit(pointers(leaves), pointers(splits), node, pointers(stack), height)
        if wanted[node]:
            count = stack.starts[height] - stack.starts[height - 1]
            first -= count
            _copy(pointers(stack), stack.starts[height - 1], count, pointers(out), first)
        out.starts[node] = first


def starts_of(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts


@dataclasses.dataclass(frozen=True, eq=False)
class ClassLists:
    starts: np.ndarray  # int64 (nodes + 1): where each node's list starts
    classes: np.ndarray  # uint16: ascending in each list, and numbered on through the outputs
    weights: np.ndarray  # float64
    n_classes: tuple[int, ...]

    def arrays(self) -> dict[str, np.ndarray]:
        return self._lists._asdict()

    @property
    def width(self) -> int:
        return sum(self.n_classes)

    @property
    def _lists(self) -> _Lists:
        return _Lists(self.starts, self.classes, self.weights)

    def _room(self, more: int) -> _Lists:
        size = len(self.classes) + more
        return _Lists(np.zeros_like(self.starts), np.empty(size, np.uint16), np.empty(size))

    def _walk(self, function: Any, splits: np.ndarray, *arguments: Any) -> None:
        function(self._lists, splits, self._room(self.width), *arguments)

    def table(self, splits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """float64 (nodes, classes): the weights in some distinct nodes."""
        places, out = np.full(len(splits), -1), np.zeros((len(nodes), self.width))
        places[nodes] = np.arange(len(nodes))
        self._walk(_spread, splits, places, out)
        return out

    def values(self, splits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        return to_shares(self.table(splits, nodes), self.n_classes)

    def keys(self, leaves: np.ndarray) -> np.ndarray:
        numbers: dict[bytes, int] = {}
        keys = []
        for own in map(slice, self.starts[leaves].tolist(), self.starts[leaves + 1].tolist()):
            weights = self.weights[own]
            is_pure = len(weights) == len(self.n_classes)  # then any weight gives shares of 1
            key = self.classes[own].tobytes() + (b"" if is_pure else weights.tobytes())
            keys.append(numbers.setdefault(key, len(numbers)))
        return np.array(keys)

    def for_prediction(self) -> Leaves:
        lists = NO_LEAVES._replace(starts=self.starts, classes=self.classes, listed=True)
        return lists._replace(reals=self.weights.reshape(-1, 1), n_first=self.n_classes[0])

    def _summarize(self, splits: np.ndarray, criterion: int, *outs: np.ndarray) -> None:
        edges = np.cumsum([0, *self.n_classes])
        self._walk(_summarize, splits, criterion, edges, np.empty_like(edges), *outs)

    def weight_and_impurity(self, splits: np.ndarray, criterion: str) -> np.ndarray:
        out = np.empty((2, len(splits)))
        self._summarize(splits, number_of(criterion), out, np.empty((0, 0), np.int64))
        return out

    def winners(self, splits: np.ndarray, n_classes: tuple[int, ...]) -> np.ndarray:
        winners = np.empty((len(splits), len(n_classes)), np.int64)
        self._summarize(splits, 0, np.empty((0, 0)), winners)
        return winners

    def between(self, first: int, stop: int) -> "ClassLists":
        starts = self.starts[first : stop + 1]
        own = slice(starts[0], starts[-1])
        return ClassLists(starts - starts[0], self.classes[own], self.weights[own], self.n_classes)

    def kept(self, splits: np.ndarray, nodes: np.ndarray, is_leaf: np.ndarray) -> "ClassLists":
        wanted, out = np.zeros(len(splits), bool), self._room(0)
        wanted[nodes[is_leaf]] = True
        self._walk(_collect, splits, wanted, out)
        first, starts = out.starts[0], np.append(out.starts[nodes], len(out.classes))
        classes, weights = out.classes[first:].copy(), out.weights[first:].copy()
        return ClassLists(starts - first, classes, weights, self.n_classes)

    def followed_by(self, others: Sequence[Self], each: Any) -> "ClassLists":
        parts = self, *others
        return ClassLists(
            starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            stacked([part.classes for part in parts], each),
            stacked([part.weights for part in parts], each),
            self.n_classes,
        )
