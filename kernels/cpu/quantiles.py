"""Quantiles of the training targets in each row's leaves. A call owns a run of rows."""

import numpy as np

from gputree.kernels.cpu.threads import Threads
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import pointers
from gputree.kernels.quantiles import Asked, Members, find_quantiles, scratch_size

_SEARCH_VISITS = 30  # what one quantile costs in one leaf
_TASK_VISITS = 1 << 24  # keeps a task short enough for Ctrl-C


@kernel
def _find(held: Members, asked: Asked, start: int, stop: int, scratch: np.ndarray) -> None:
    for row in range(start, stop):
        find_quantiles(pointers(held), pointers(asked), row, pointers(scratch))


def find(threads: Threads, held: Members, asked: Asked) -> None:
    def some(rows: range) -> None:
        scratch = np.empty(scratch_size(held.n_trees, asked.n_quantiles), np.int64)
        _find(held, asked, rows.start, rows.stop, scratch)

    n_rows, each = len(asked.out), _SEARCH_VISITS * held.n_trees * asked.out[0].size
    ranges = threads.ranges(n_rows, max(1, _TASK_VISITS // each), n_rows * each)
    threads.each(some, ranges, n_rows * each)
