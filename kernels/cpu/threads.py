"""The threads of one fit or prediction. They end with it, so a fork finds none.

Waking a thread and passing it the GIL can take half a millisecond, so each stage starts one task
for each thread, and no more threads than its work repays.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

MIN_WORK = 400_000  # cell visits that repay a second thread
LONG_WORK = 30_000_000  # after which the caller should be free to hear Ctrl-C


class Threads:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pool: ThreadPoolExecutor | None = None
        self.cancelled = np.zeros(1, np.uint8)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._pool:
                self.cancelled[0] = 1
                # Kernels read the table by address, so none may outlive the caller's hold on it.
                self._pool.shutdown(cancel_futures=True)
                self._pool, self.cancelled[0] = None, 0

    def count(self, work: float) -> int:
        """Threads wake one after another, so the best number goes with the work's square root."""
        return max(1, min(self._limit, int((2 * work / MIN_WORK) ** 0.5)))

    def together(self, function: Callable[[int], Any], count: int, work: float) -> list[Any]:
        """Call the function with each number under `count`, all at once."""
        if count == 1 and work < LONG_WORK:
            return [function(0)]
        self._pool = self._pool or ThreadPoolExecutor(self._limit, "gputree")
        return [
            future.result() for future in [self._pool.submit(function, i) for i in range(count)]
        ]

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
