"""All that growth and prediction see of a backend."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gputree.kernels.columns.roughness import Marked
from gputree.kernels.finders.candidates import Splits
from gputree.kernels.job import Bins, Job
from gputree.kernels.node import Totals
from gputree.kernels.quantiles import Asked, Members
from gputree.kernels.shapley import Paths, Round
from gputree.kernels.table import Array, Table
from gputree.kernels.trees import Nodes, Trees

SORT_VISITS = 12  # what gathering and sorting a value costs, in visits to a code

Record = TypeVar("Record", Trees, Paths, Members)


class DeviceMemoryError(MemoryError):
    """The GPU's memory, or the budget for it, ran out. The host's may not have."""


class Level(NamedTuple):
    """The nodes that a frontier held. Their links still lack the distance to the right child.

    Each node at a depth has a *place*: a root's is its tree's number, and places 2i and 2i + 1
    are the children of the node at `parents[i]` in the level above.
    """

    nodes: Nodes
    places: Array | slice
    parents: Array


class Subtree(NamedTuple):
    """A node that was set aside, and then grown to its leaves in one go."""

    depth: int
    place: int
    nodes: Nodes  # in preorder


class Frontier(Protocol):
    """The nodes of a batch of trees that advance together, a depth at a time.

    On the GPU that is every node. The CPU sets aside those that one thread can grow alone.
    """

    def __len__(self) -> int: ...

    def describe(self) -> Totals:
        """Sum each node's rows, record it, and open or close it."""

    def count(self, totals: Totals) -> Array:
        """The histograms of those open nodes that are too large for one team to count."""

    def search(self, totals: Totals, histograms: Array) -> Splits:
        """Each open node's best split."""

    def partition(self, splits: Splits) -> tuple[Level, "Frontier"]:
        """Move the rows of each split node into its children."""

    def finish(self) -> list[Subtree]:
        """Once no node is left to advance, grow all that were set aside."""


class Needs(NamedTuple):
    """What one tree may need, for the memory plan."""

    n_rows: int
    entries: int  # at most
    nodes: int  # at most
    row_bytes: int  # for each row of the table, before it grows
    list_bytes: int = 0  # of its leaves' classes


class Backend(Protocol):
    name: str
    xp: ModuleType  # NumPy or CuPy

    def running(self) -> AbstractContextManager[None]:
        """Gives back, at its end, the threads or device memory that were taken within."""

    def each(self, function: Callable[[Any], None], items: Iterable[Any], work: float) -> None:
        """Call the function on each item; at once, if `work` cell visits in all repay that."""

    def host(self) -> "Backend":
        """The CPU's backend, with as many threads as this one may use."""

    def from_host(self, array: np.ndarray, dtype: Any) -> Array:
        """A contiguous array that kernels can read."""

    def to_host(self, array: Array) -> np.ndarray: ...

    def load(self, table: Table, extra_bytes: int = 0) -> Any:
        """A handle on the raw table, or a `MemoryError` if it does not fit with `extra_bytes`."""

    def feature_ranges(self, n_features: int, n_rows: int) -> list[range]:
        """The features to `gather` together."""

    def gather(self, raw: Any, rows: Array, features: range) -> Array:
        """Raw values as float64 (features, rows)."""

    def choose_cuts(self, samples: Array, n_bins: int, cuts: Array, traits: Array) -> None:
        """`cuts.choose_cuts` for each row of `samples`."""

    def quantize(
        self, raw: Any, first: int, cuts: Array, grouped: Array, counts: Array, codes: Array
    ) -> Array:
        """Fill `codes` for the features from `first` on that `cuts` has, and `grouped` masks.

        Returns (features, CELLS, 2): each bin's greatest negated and plain value among the rows
        whose count is not 0, or -inf. A missing value counts as 0, in its own bin.
        """

    def look_for_roughness(self, bins: Bins, marked: Marked) -> None:
        """`roughness.look_for_roughness` for each feature."""

    def draw(self, keys: np.ndarray, n_rows: int, draws: int, cumulative: Array) -> Array:
        """How often each tree's bootstrap draws each row; evenly, if `cumulative` is empty."""

    def trees_at_once(self, job: Job, needs: Needs) -> int: ...

    def plant(self, job: Job, keys: np.ndarray, counts: Array, entries: int) -> Frontier:
        """The roots. `counts` has a row for each tree, or one for all."""

    def in_preorder(
        self, job: Job, n_trees: int, levels: list[Level], subtrees: list[Subtree]
    ) -> tuple[np.ndarray, Nodes]:
        """Each tree's first node, and the nodes in preorder, on the host. Empties `levels`."""

    def hold(self, owner: Any, record: Record) -> Record:
        """A host record where kernels can read it, kept there for as long as `owner` lives."""

    def predict(self, trees: Trees, raw: Any, skip: Array | None, sums: Array) -> None:
        """Add each tree's value to `sums` in order, but where `skip` (trees, rows) is not 0."""

    def apply(self, trees: Trees, raw: Any) -> Array: ...

    def batch_bytes(self) -> int:
        """The memory that one batch of rows may take, to be explained or to have quantiles."""

    def explain(self, paths: Paths, some: Round, work: float) -> None:
        """Do each of the round's tasks; see `each` for `work`."""

    def find_quantiles(self, held: Members, asked: Asked) -> None: ...
