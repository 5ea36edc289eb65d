"""A bootstrap's draws that fall in one run of a table's rows."""

import numpy as np

from gputree.kernels import rng
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import pointers


@kernel
def draw_within(
    key: int, draws: int, n_rows: int, first: int, cumulative: np.ndarray, counts: np.ndarray
) -> None:
    """`counts` has one more place at each end, for all the draws before the run and after it.

    So has `cumulative`, unless it is empty: the odds before the run, and then infinity.
    """
    weighted, out, last = len(cumulative) > 0, pointers(counts), len(counts) - 1
    for i in range(draws):
        if weighted:
            out[rng.drawn_row(key, i, len(counts), True, pointers(cumulative))] += 1
        else:
            row = rng.drawn_row(key, i, n_rows, False, pointers(cumulative))
            out[min(max(row - first + 1, 0), last)] += 1
