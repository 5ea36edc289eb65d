"""What a backend adds to run one task on a table that is cut into shards."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gputree.kernels.backend import Backend, Frontier
from gputree.kernels.job import Job
from gputree.kernels.questions import Question
from gputree.kernels.table import Array


class Costs(NamedTuple):
    """The most bytes that growth takes, beside the table."""

    entry: int
    node: int


def mapped(record: Any, move: Callable[[np.ndarray, Any], Array]) -> Any:
    """A copy of a record, with each host array within it passed through a backend's `from_host`."""
    if isinstance(record, np.ndarray):
        return move(record, record.dtype)
    if hasattr(record, "_make"):
        return record._make(mapped(member, move) for member in record)
    return record


class Runner(Backend, Protocol):
    """Several may work at once, each on its own thread and within its own `running`."""

    def cancel(self) -> None:
        """Called from another thread, to end the task soon."""

    def costs(self, job: Job) -> Costs: ...

    def answer(self, job: Job, question: Question, entries: Array) -> np.ndarray:
        """The question is on the host, as is the answer. A move reorders the entries."""

    def resume(
        self, job: Job, nodes: np.ndarray, entries: np.ndarray, tree_weights: np.ndarray
    ) -> Frontier:
        """Like `plant`, for nodes below their roots. Each counts as a tree, of its own's weight."""
