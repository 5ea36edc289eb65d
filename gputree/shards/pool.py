"""All that growth sees of the place where shards are kept and worked on."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

Handle = Any  # the pool's own name for a value that it keeps, for as long as the name is held
Report = Callable[[str, int, int], None]  # what is being done; the rows so far, and in all


class Pass(NamedTuple):
    """`step(runner, *task)` for each task, in any order, and maybe more than once.

    In a task, a handle stands for its value, and a list of handles for an iterable of theirs. A
    step changes none of them. It pickles, as does the rest of the task.
    """

    what: str
    step: Callable[..., Any]
    tasks: Sequence[tuple[Any, ...]]
    rows: Sequence[int]  # that each task takes in


class Limits(NamedTuple):
    task_bytes: int  # the working memory of one task
    n_slots: int  # tasks that run at once
    n_trees: int  # that advance together
    gathered_bytes: int  # of rows that may wait at once for their subtrees to be grown


class Pool(Protocol):
    limits: Limits

    def share(self, value: Any) -> Handle:
        """For a value that many tasks take."""

    def put(self, shard: Any) -> Handle:
        """For a shard that this process has."""

    def map(self, work: Pass) -> list[Any]:
        """Each task's result."""

    def total(self, work: Pass, combine: Callable[[Any, Any], Any]) -> Any:
        """The results, combined in any order."""

    def start(self, work: Pass) -> Callable[[], list[Any]]:
        """`map`, which a pool may leave running until its results are called for."""

    def keep(self, work: Pass, n_outputs: Sequence[int], waits: bool = True) -> list[list[Handle]]:
        """Each task yields so many tuples of arrays, which stay in the pool."""

    def fetch(self, handles: Iterable[Handle]) -> Iterable[Any]: ...


class Meter:
    """Reports a pass's progress."""

    def __init__(self, work: Pass, report: Report | None) -> None:
        self._work, self._report, self._done, self._all = work, report, 0, int(sum(work.rows))
        if report:
            report(work.what, 0, self._all)

    def finished(self, task: int) -> None:
        self._done += int(self._work.rows[task])
        if self._report:
            self._report(self._work.what, self._done, self._all)
