"""SHAP values. A warp takes one task after another, with a row in each lane."""

import cupy as cp
import numpy as np

from gputree.kernels import shapley
from gputree.kernels.cuda import devices
from gputree.kernels.cuda.launch import Kernel, count_warps
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.jit.cuda import cuda
from gputree.kernels.jit.pointers import at
from gputree.kernels.shapley import FRAME_INTEGERS, Frames, Paths, Round, frame_floats
from gputree.kernels.table import Array


@Kernel
def explain_tasks(paths: Paths, some: Round, n_tasks: int, integers: Array, floats: Array) -> None:
    task = np.int64(cuda.blockIdx.x)
    own_integers = at(integers, task * paths.n_frames * FRAME_INTEGERS)
    own_floats = at(floats, task * paths.n_frames * frame_floats(WARP))
    while task < n_tasks:
        shapley.explain(paths, some, task, Frames(own_integers, own_floats, WARP, 1))
        task += cuda.gridDim.x


def explain(paths: Paths, some: Round, spare_bytes: int) -> None:
    n_tasks = len(some.parts) * -(-some.n_rows // WARP)
    n_integers, n_floats = paths.n_frames * FRAME_INTEGERS, paths.n_frames * frame_floats(WARP)
    warps = count_warps(n_tasks, 8 * (n_integers + n_floats), spare_bytes)
    frames = cp.empty(warps * n_integers, np.int64), cp.empty(warps * n_floats)
    explain_tasks(warps, WARP, paths, some, n_tasks, *frames)
    devices.wait()  # or rounds would queue up, ahead of the progress bar and of Ctrl-C
