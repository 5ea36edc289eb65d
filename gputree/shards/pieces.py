"""Answers for each row of a host table that the GPU cannot hold, some rows at a time."""

from collections.abc import Callable

import numpy as np

from gputree.kernels.runner import Runner
from gputree.kernels.table import Table
from gputree.shards.local import LocalPool
from gputree.shards.pool import Pass
from gputree.shards.table import runs_of

_USED_SHARE = 1 / 3  # of a task's memory: the model and the job's own arrays need the rest


def answer_in_pieces(
    pool: LocalPool, table: Table, job: Callable[[Runner, Table], np.ndarray]
) -> np.ndarray:
    def answer(runner: Runner, rows: slice) -> np.ndarray:
        return job(runner, Table(tuple(block[rows] for block in table.blocks)))

    def fill(runner: Runner, rows: slice) -> None:
        out[rows] = answer(runner, rows)

    # One row shows the answers' shape, and brings the model to the GPU.
    [first] = pool.map(Pass("Predicting", answer, [(slice(1),)], [1]))
    out = np.empty((table.n_rows, *first.shape[1:]), first.dtype)
    row_bytes = first.nbytes + 12 * -(-table.n_stored // table.n_rows)
    runs = runs_of(table.n_rows, max(1, int(pool.limits.task_bytes * _USED_SHARE) // row_bytes))
    pool.map(Pass("Predicting", fill, [(rows,) for rows in runs], [r.stop - r.start for r in runs]))
    return out
