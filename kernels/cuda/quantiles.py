"""Quantiles. A warp takes one row after another, and its lanes share the trees."""

import cupy as cp
import numpy as np

from gputree.kernels.cuda.launch import Kernel, count_warps
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.jit.cuda import cuda
from gputree.kernels.jit.pointers import at
from gputree.kernels.quantiles import Asked, Members, find_quantiles, scratch_size
from gputree.kernels.table import Array


@Kernel
def row_quantiles(held: Members, asked: Asked, n_rows: int, scratch: Array) -> None:
    row = np.int64(cuda.blockIdx.x)
    own = at(scratch, row * scratch_size(held.n_trees, asked.n_quantiles))
    while row < n_rows:
        find_quantiles(held, asked, row, own)
        row += cuda.gridDim.x


def find(held: Members, asked: Asked, spare_bytes: int) -> None:
    n_rows, size = len(asked.out), scratch_size(held.n_trees, asked.n_quantiles)
    warps = count_warps(n_rows, 8 * size, spare_bytes)
    row_quantiles(warps, WARP, held, asked, n_rows, cp.empty(warps * size, np.int64))
