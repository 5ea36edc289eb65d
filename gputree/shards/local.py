"""The pool of one process. Two tasks run at once, so that one moves rows while the other works."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gputree.backends import runners_for
from gputree.data.batches import Batch, Batches, R, with_only
from gputree.kernels import host_memory
from gputree.kernels.backend import Backend
from gputree.kernels.cpu.threads import LONG_WORK, Threads
from gputree.kernels.runner import Runner
from gputree.shards.folder import Folder, Kept
from gputree.shards.pool import Handle, Limits, Meter, Pass, Report
from gputree.shards.table import Shard, runs_of

_TREES = 8  # each adds its entries to every pass, and shares the reading of the codes
_KEPT_SHARE = 1 / 16  # of the CPU's budget, for the many small values that a file would not repay
_LEAST_BYTES = 32 << 10  # of a task, whatever the budget
_GATHERED_BYTES = 1 << 62  # only the table's own size bounds what waits on a disk


class LocalPool:
    def __init__(
        self, runners: Sequence[Runner], folder: Folder, limits: Limits, report: Report | None
    ) -> None:
        self.limits, self._runners, self._folder, self._report = limits, runners, folder, report

    def share(self, value: Any) -> Handle:
        return value

    def put(self, shard: Shard) -> Handle:
        """A view of the user's own table takes no further memory."""
        return shard if shard.raw.base is not None else self._folder.keep([shard])[0]

    def watched(self, batches: Batches) -> Batches:
        return _Watched(batches, self._report) if self._report else batches

    def read(self, batches: Batches, make: Callable[[Batch], Shard], most: int) -> list[Handle]:
        """Each batch as shards of at most so many rows."""

        def keep(batch: Batch) -> list[Handle]:
            shard = make(batch)
            parts = (
                Shard(*(array[rows] for array in shard)) for rows in runs_of(len(shard.raw), most)
            )
            return [self._folder.keep([part])[0] for part in parts]

        return [handle for handles in batches.each(keep) for handle in handles]

    def fetch(self, handles: Iterable[Handle]) -> Iterable[Any]:
        return map(_resolved, handles)

    def map(self, work: Pass) -> list[Any]:
        results: list[Any] = [None] * len(work.tasks)
        self._run(work, results.__setitem__)
        return results

    def total(self, work: Pass, combine: Callable[[Any, Any], Any]) -> Any:
        totals, lock = list[Any](), threading.Lock()

        def add(_: int, result: Any) -> None:
            with lock:
                totals.append(combine(totals.pop(), result) if totals else result)

        self._run(work, add)
        return totals[0]

    def start(self, work: Pass) -> Callable[[], list[Any]]:
        return self.map(work).copy

    def keep(self, work: Pass, n_outputs: Sequence[int], waits: bool = True) -> list[list[Handle]]:
        return self.map(work._replace(step=lambda *task: self._folder.keep(work.step(*task))))

    def _run(self, work: Pass, receive: Callable[[int, Any], None]) -> None:
        waiting, threads = iter(range(len(work.tasks))), Threads(len(self._runners))
        meter, lock, failed = Meter(work, self._report), threading.Lock(), list[BaseException]()

        def take_tasks(slot: int) -> None:
            runner = self._runners[slot]
            try:
                while not failed and (task := next(waiting, None)) is not None:
                    with runner.running():
                        receive(task, work.step(runner, *map(_resolved, work.tasks[task])))
                    with lock:
                        meter.finished(task)
            except BaseException as error:
                stop(error)

        def stop(error: BaseException) -> None:
            failed.append(error)
            for runner in self._runners:
                runner.cancel()

        with threads.running():
            try:
                threads.together(take_tasks, min(len(self._runners), len(work.tasks)), LONG_WORK)
            except BaseException as error:  # Ctrl-C
                stop(error)
                raise
        if failed:
            raise failed[0]


class _Watched:
    """Batches that report each pass."""

    def __init__(self, batches: Batches, report: Report) -> None:
        self._batches, self._report, self.n_rows = batches, report, batches.n_rows

    def each(self, function: Callable[[Batch], R]) -> Iterable[R]:
        def told(batch: Batch) -> R:
            self._report("Reading", batch.first_row, self.n_rows)
            return function(batch)

        return self._batches.each(told)

    def only(self, names: Sequence[str]) -> "_Watched":
        return _Watched(with_only(self._batches, names), self._report)


def _resolved(argument: Any) -> Any:
    if isinstance(argument, list):
        return map(_resolved, argument)
    return argument.read() if isinstance(argument, Kept) else argument


@contextlib.contextmanager
def local_pool(
    backend: Backend,
    n_threads: int,
    budget: int | None,
    parent: str | os.PathLike[str] | None,
    report: Report | None,
) -> Iterator[LocalPool]:
    """`budget` is of the backend's own memory. Files go in a new folder within `parent`."""
    with backend.running():
        runners, room = runners_for(backend, n_threads, budget)
        # A GPU's rows wait in the host's memory, and each task's are copied there once more.
        free = host_memory.free_bytes()
        room = min(room, free // 2)
        kept = int(room * _KEPT_SHARE) if backend is backend.host() else (free - room) // 2
        task_bytes = max(int(room * (1 - _KEPT_SHARE)) // len(runners), _LEAST_BYTES)
        limits = Limits(task_bytes, len(runners), _TREES, _GATHERED_BYTES)
        with contextlib.closing(Folder(parent, kept)) as folder:
            yield LocalPool(runners, folder, limits, report)
