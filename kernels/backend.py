"""All that growth and prediction see of a backend."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from gputree.kernels.job import Job, Nodes, Trees
from gputree.kernels.table import Array, Table

SORT_VISITS = 12  # what gathering and sorting a value costs, in visits to a binned cell


class Subtree(NamedTuple):
    """A node of a level that a backend grew to its leaves in one go."""

    root: int  # its place in the level
    nodes: Nodes  # in preorder


class Level(NamedTuple):
    """The grown nodes at one depth. Their links still lack the distance to the right child."""

    nodes: Nodes
    parents: Array  # the next level's nodes 2i and 2i + 1 are the children of `parents[i]`
    subtrees: Sequence[Subtree] = ()  # complete once the last level is


class Frontier(Protocol):
    """The nodes at one depth, of all the trees in a batch."""

    def __len__(self) -> int: ...

    def search(self) -> None:
        """Sum each node's rows, and find its best split."""

    def partition(self) -> tuple[Level, "Frontier"]:
        """Move the rows of each split node into its children."""


class Needs(NamedTuple):
    """What one tree may need, for the memory plan."""

    n_rows: int
    entries: int  # at most
    nodes: int  # at most
    row_bytes: int  # for each row of the table, before it grows


class Backend(Protocol):
    name: str
    xp: ModuleType  # NumPy or CuPy

    def running(self) -> AbstractContextManager[None]:
        """Gives back, at its end, the threads or device memory that were taken within."""

    def each(self, function: Callable[[Any], None], items: Iterable[Any], work: float) -> None:
        """Call the function on each item; at once, if `work` cell visits in all repay that."""

    def from_host(self, array: np.ndarray, dtype: Any) -> Array:
        """A contiguous array that kernels can read."""

    def to_host(self, array: Array) -> np.ndarray: ...

    def load(self, table: Table, extra_bytes: int = 0) -> Any:
        """A handle on the raw table, or a `MemoryError` if it does not fit with `extra_bytes`."""

    def feature_groups(self, n_features: int, n_rows: int) -> list[range]:
        """The features to `gather` together."""

    def gather(self, raw: Any, rows: Array, features: range) -> Array:
        """Raw values as float64 (features, rows)."""

    def choose_cuts(self, samples: Array, n_bins: int, cuts: Array, complete: Array) -> None:
        """`cuts.choose_cuts` for each row of `samples`."""

    def quantize(self, raw: Any, first: int, cuts: Array, counts: Array, codes: Array) -> Array:
        """Fill `codes` for the features from `first` on that `cuts` has.

        Returns (features, CELLS, 2): each bin's greatest negated and plain value among the rows
        whose count is not 0, or -inf.
        """

    def draw(self, keys: np.ndarray, n_rows: int, draws: int, cumulative: Array) -> Array:
        """How often each tree's bootstrap draws each row; evenly, if `cumulative` is empty."""

    def trees_at_once(self, job: Job, needs: Needs) -> int: ...

    def plant(self, job: Job, keys: np.ndarray, counts: Array, entries: int) -> Frontier:
        """The roots. `counts` has a row for each tree, or one for all."""

    def hold(self, owner: Any, trees: Trees) -> Trees:
        """Host trees where kernels can read them, kept there for as long as `owner` lives."""

    def predict(self, trees: Trees, raw: Any, skip: Array | None, sums: Array) -> None:
        """Add each tree's value to `sums` in order, but where `skip` (trees, rows) is not 0."""

    def apply(self, trees: Trees, raw: Any) -> Array: ...


def empty_nodes(xp: ModuleType, job: Job, size: int) -> Nodes:
    whole = not (job.regression or job.fractional)
    width = job.n_values + 2 * job.regression
    return Nodes(
        splits=xp.empty((size, 2), np.int64),
        rows=xp.empty(size, np.int32),
        counts=xp.empty((size, width if whole else 0), np.int32),
        stats=xp.empty((size, 0 if whole else width), np.float64),
        sets=xp.empty((size, job.words), np.uint32),
    )


def record_bytes(job: Job) -> int:
    """Of one grown node."""
    return sum(array.nbytes for array in empty_nodes(np, job, 1))
