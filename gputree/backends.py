"""Chooses the backend. No other module asks which one it has."""

import functools
import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import Any

import joblib
import numpy as np

from gputree.kernels.backend import Backend
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.table import Array

BACKENDS = ("auto", "cuda", "numpy")
# Cell visits for each CPU thread under which the CPU finishes first; see docs/performance.md. Work
# so short gains little from more than four threads.
GPU_WORK = 2e7
_INSTALL = (
    'In a checkout of gputree, run pip install ".[cuda13]" (".[cuda12]" for a CUDA 12 driver)'
)
_DLPACK_CUDA = (2, 13)  # device and managed memory


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run here."""


def fit_work(n_rows: int, max_features: int, n_trees: int) -> float:
    return float(n_rows) * n_rows.bit_length() * max_features * n_trees


def predict_work(n_rows: int, n_trees: int) -> float:
    return 20.0 * n_rows * n_trees


@functools.cache
def _probe(process: int) -> Future[str | None]:
    """On a thread, where Ctrl-C cannot leave CuPy half imported; and anew in a forked child."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(_try_cuda)
    pool.shutdown(wait=False)
    return future


def _cuda_problem() -> str | None:
    return _probe(os.getpid()).result()


def _try_cuda() -> str | None:
    try:
        from gputree.kernels.cuda.backend import check_device
    except ImportError as error:
        return f"CuPy or Numba-CUDA cannot be imported ({error}). {_INSTALL}."
    try:
        check_device()
    except Exception as error:  # the driver, CuPy and Numba each have errors of their own
        return (
            f"no NVIDIA GPU works in this process ({str(error).strip()}). Check that nvidia-smi "
            f"lists one, and that the process was not forked from one that used it. {_INSTALL}."
        )
    return None


def backend_problems() -> dict[str, str | None]:
    """Why each backend cannot run here; None for one that can."""
    return {"cuda": _cuda_problem(), "numpy": None}


@functools.cache
def _cores(process: int) -> int:
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use None or -1 for every core")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, _cores(os.getpid()) + 1 + int(n_jobs or -1))


def choose_backend(
    name: str,
    n_jobs: int | None = None,
    *,
    work: float,
    on_device: bool = False,
    memory_budget: int | None = None,
) -> Backend:
    """A backend for one call; `work` is from `fit_work` or `predict_work`."""
    source, threads = "backend", thread_count(n_jobs)
    if name == "auto":
        source, name = "GPUTREE_BACKEND", os.environ.get("GPUTREE_BACKEND") or "auto"
    if name not in BACKENDS:
        raise ValueError(f"{source} must be one of {', '.join(BACKENDS)}; got {name!r}")
    if name == "cuda" or (name == "auto" and (on_device or work >= GPU_WORK * min(threads, 4))):
        problem = _cuda_problem()
        if problem is None:
            from gputree.kernels.cuda.backend import CudaBackend

            return CudaBackend(threads, memory_budget)
        if name == "cuda":
            raise BackendUnavailableError(f"{source} is 'cuda', but {problem}")
    return CpuBackend(threads)


def array_module(array: Array) -> ModuleType:
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> np.ndarray:
    return np.asarray(array) if array_module(array) is np else array.get()


def as_device_array(value: Any) -> Array | None:
    """A CuPy array on the same memory, if the value is any library's GPU array."""
    if isinstance(value, np.ndarray):
        return None
    if not hasattr(value, "__cuda_array_interface__") and not (
        hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA
    ):
        return None
    if problem := _cuda_problem():
        raise BackendUnavailableError(f"the input is on a GPU, but {problem}")
    from gputree.kernels.cuda.transfer import adopt

    return adopt(value)
