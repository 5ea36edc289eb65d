"""SHAP values. A block's rows are the lanes of the processor's vectors."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from gputree.kernels import shapley
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import pointers
from gputree.kernels.shapley import Frames, Paths, Round

_BLOCK = 64  # rows
_LINE = 64  # bytes


@functools.cache
def _kernel(block: int, vector: int) -> Callable[..., None]:
    """For rows that fill whole vectors. Constants spare each short loop its set-up and its tail."""

    def explain_task(
        paths: Paths, some: Round, task: int, integers: np.ndarray, floats: np.ndarray
    ) -> None:
        frames = Frames(pointers(integers), pointers(floats), block, vector)
        shapley.explain(pointers(paths), pointers(some), task, frames)

    return kernel(variant(explain_task, block, vector))


def _aligned(size: int) -> np.ndarray:
    """Floats whose vectors never span two cache lines."""
    room = np.empty(size + _LINE // 8)
    return room[-room.ctypes.data % _LINE // 8 :][:size]


def explain(threads: Threads, paths: Paths, some: Round, work: float) -> None:
    block, vector = (1, 1) if some.n_rows == 1 else (_BLOCK, shapley.VECTOR)
    own, explain_task = threading.local(), _kernel(block, vector)

    def do(task: int) -> None:
        if not hasattr(own, "floats"):
            own.integers = np.empty(paths.n_frames * shapley.FRAME_INTEGERS, np.int64)
            own.floats = _aligned(paths.n_frames * shapley.frame_floats(block))
        explain_task(paths, some, task, own.integers, own.floats)

    threads.each(do, range(len(some.parts) * -(-some.n_rows // block)), work)
