"""The one place that starts threads. They end with their fit or prediction, so a fork finds none.

Waking a thread and passing it the GIL can take half a millisecond, so each stage starts one task
for each thread, and no more threads than its work repays.

`ThreadPoolExecutor` refuses work once the main thread has ended, which would lose a model that is
fitted or saved under `atexit`.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

import numpy as np

MIN_WORK = 400_000  # cell visits that repay a second thread
LONG_WORK = 30_000_000  # after which the caller should be free to hear Ctrl-C

_Task = tuple[Callable[[int], Any], int, Future[Any]]


class Threads:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._workers: list[threading.Thread] = []
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self.cancelled = np.zeros(1, np.uint8)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.cancelled[0] = 1
            self._tasks.put(None)
            # Kernels read the table by address, so none may outlive the caller's hold on it.
            for worker in self._workers:
                worker.join()
            self._workers, self._tasks, self.cancelled[0] = [], queue.SimpleQueue(), 0

    def count(self, work: float) -> int:
        """Threads wake one after another, so the best number goes with the work's square root."""
        return max(1, min(self._limit, int((2 * work / MIN_WORK) ** 0.5)))

    def together(self, function: Callable[[int], Any], count: int, work: float) -> list[Any]:
        """Call the function with each number under `count`. No call may wait for another."""
        results = self._results(function, count, work)
        if self.cancelled[0]:  # by another thread; kernels then leave their outputs unwritten
            raise CancelledError
        return results

    def _results(self, function: Callable[[int], Any], count: int, work: float) -> list[Any]:
        if count == 1 and work < LONG_WORK:
            return [function(0)]
        # Before any task: Ctrl-C during a start leaves a thread that `running` does not wait for.
        for _ in range(len(self._workers), min(count, self._limit)):
            self._start_worker()
        futures = [Future[Any]() for _ in range(count)]
        for number, future in enumerate(futures):
            if self._workers:
                self._tasks.put((function, number, future))
            else:
                future.set_result(function(number))
        return [_awaited(future) for future in futures]

    def _start_worker(self) -> None:
        worker = threading.Thread(None, self._serve, "gputree", [self._tasks], daemon=True)
        # Python 3.12 starts no thread at exit, and a system may have none left.
        with contextlib.suppress(RuntimeError):
            worker.start()
            self._workers.append(worker)

    def _serve(self, tasks: queue.SimpleQueue[_Task | None]) -> None:
        while task := tasks.get():
            if self.cancelled[0]:
                task[2].set_exception(CancelledError())
            else:
                _run(*task)
            del task  # an idle worker must not keep its last arrays alive
        tasks.put(None)  # for the next worker

    def each(self, function: Callable[[Any], None], items: Iterable[Any], work: float) -> None:
        """Call the function on each item. Each call must be short, as Ctrl-C waits for it."""
        listed = list(items)
        waiting = iter(listed)

        def take(_: int) -> None:
            for item in waiting:
                if not self.cancelled[0]:
                    function(item)

        self.together(take, max(1, min(self.count(work), len(listed))), 0)

    def ranges(self, size: int, most: int, work: float) -> list[range]:
        """Even shares of `size` for the threads, each of about `most` or fewer."""
        threads = self.count(work)
        step = -(-size // (threads * -(-size // (most * threads))))
        return [range(start, min(start + step, size)) for start in range(0, size, step)]


def _awaited(future: Future[Any]) -> Any:
    """In short waits: a signal that comes just before an endless one is not heard until its end."""
    while not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(0.05)
    return future.result()


def _run(function: Callable[[int], Any], number: int, future: Future[Any]) -> None:
    try:
        future.set_result(function(number))
    except BaseException as error:
        future.set_exception(error)
