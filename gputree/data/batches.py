"""A table that comes as batches of rows, wherever they are kept."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

R = TypeVar("R")


class Batch(NamedTuple):
    first_row: int
    X: Any  # whatever `fit` takes in memory, with at least one row
    y: Any
    sample_weight: Any  # or None


class Batches(Protocol):
    n_rows: int

    def each(self, function: Callable[[Batch], R]) -> Iterable[R]:
        """One pass: the result for each batch, in order.

        The function may run in another process, so it pickles, is pure, and returns little.
        """


def with_only(batches: Batches, names: Sequence[str]) -> Batches:
    """For a pass that needs no other columns of X. A source with an `only` method skips them."""
    return batches.only(names) if hasattr(batches, "only") else batches
