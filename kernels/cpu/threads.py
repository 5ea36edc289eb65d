"""The threads of one fit or prediction. They end with it, so a fork finds none."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

MIN_WORK = 50_000  # cell visits that repay starting a thread


class Threads:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pool: ThreadPoolExecutor | None = None
        self.count = 1
        self.cancelled = np.zeros(1, np.uint8)

    @contextlib.contextmanager
    def running(self, work: float) -> Iterator[None]:
        """Even one thread's work goes to the pool, so that the caller can hear Ctrl-C."""
        if work < 2 * MIN_WORK:
            yield
            return
        self.count = min(self._limit, int(work // MIN_WORK))
        self._pool = ThreadPoolExecutor(self.count, "gputree")
        try:
            yield
        finally:
            self.cancelled[0] = 1
            # Kernels read the table by address, so none may outlive the caller's hold on it.
            self._pool.shutdown(cancel_futures=True)
            self._pool, self.count, self.cancelled[0] = None, 1, 0

    def start(self, function: Callable[[Any], Any], item: Any) -> Callable[[], Any]:
        """Returns a call that waits for the result."""
        if self._pool:
            return self._pool.submit(function, item).result
        result = function(item)
        return lambda: result

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return [wait() for wait in [self.start(function, item) for item in items]]

    def ranges(self, size: int, most: int, multiple: int = 1) -> list[range]:
        """Even shares of `size` for the threads, each of about `most` or fewer."""
        count = self.count * -(-size // (most * self.count))
        step = -(-size // (count * multiple)) * multiple
        return [range(start, min(start + step, size)) for start in range(0, size, step)]
