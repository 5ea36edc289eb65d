"""Chooses the backend. No other module asks which one it has."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, cast

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from gputree.alerts import warn
from gputree.kernels.backend import Backend
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.runner import CpuRunner
from gputree.kernels.cuda import diagnosis
from gputree.kernels.host_memory import free_bytes
from gputree.kernels.jit.cache import Notes
from gputree.kernels.jit.events import tell_terminal
from gputree.kernels.runner import Runner
from gputree.kernels.table import Array, Table, is_thin

BACKENDS = ("auto", "cuda", "numpy")
# Cell visits for each CPU thread under which the CPU finishes first; see docs/performance.md. Work
# so short gains little from more than four threads.
GPU_WORK = 2e7
CPU_WORK_A_SECOND = 3e8  # of one thread, roughly
_DLPACK_CUDA = (2, 13)  # device and managed memory
_Method = TypeVar("_Method", bound=Callable[..., Any])


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run here."""


class Kernels(NamedTuple):
    """The GPU kernels that one kind of call needs."""

    name: str
    seconds: float  # to compile them, roughly


def fit_kernels(criterion: str, splitter: str) -> Kernels:
    return Kernels(f"{splitter} splits by {criterion}", 15.0)


PREDICT_KERNELS = Kernels("predictions", 3.0)


def fit_work(table: Table, max_features: int, n_trees: int) -> float:
    """That a GPU could take over. It would visit every zero of a thin table; the CPU does not."""
    if is_thin(table.n_stored, table.n_rows, table.n_features):
        return 0.0
    return dense_fit_work(table.n_rows, max_features, n_trees)


def dense_fit_work(n_rows: int, max_features: int, n_trees: int) -> float:
    return float(n_rows) * n_rows.bit_length() * max_features * n_trees


def predict_work(n_rows: int, n_trees: int) -> float:
    return 20.0 * n_rows * n_trees


def backend_problems() -> dict[str, str | None]:
    """Why each backend cannot run here; None for one that can."""
    return {"cuda": diagnosis.problem(), "numpy": None}


@functools.cache
def _warn_once(problem: str) -> None:
    if diagnosis.is_installed():
        warn(
            f'gputree is using the CPU, because {problem} Set backend="numpy" or '
            "GPUTREE_BACKEND=numpy to silence this.",
        )


@functools.cache
def _cores(process: int) -> int:
    return int(joblib.cpu_count())


@functools.cache
def _openmp_runtimes() -> list[Any]:
    import sklearn  # noqa: F401  # it loads one

    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


def usable_threads() -> int:
    """The cores that affinity and quota leave, or fewer under OpenMP's limit.

    OMP_NUM_THREADS, threadpoolctl and joblib's workers set that limit in every runtime. One that is
    lower than the others was set by its own library, for itself.
    """
    cores = _cores(os.getpid())
    return min(cores, max((runtime.num_threads for runtime in _openmp_runtimes()), default=cores))


def thread_count(n_jobs: int | None, usable: int | None = None) -> int:
    """None and negative numbers count from `usable`, or else from `usable_threads`."""
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use None or -1 for every core")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, (usable or usable_threads()) + 1 + int(n_jobs or -1))


@functools.cache
def _seconds_lost() -> Notes:
    """By `Kernels.name`: how long the CPU has stood in for them; infinite once they have run."""
    return Notes(diagnosis.problem, "cuda")


@functools.cache
def _tell_once(message: str) -> None:
    tell_terminal(message)


def _repays_compiling(kernels: Kernels, cpu_seconds: float) -> bool:
    """Whether the CPU, with this call, would have stood in for as long as compiling takes.

    So one middling table waits for no compiler, and many lose at most that time once more.
    """
    lost = _seconds_lost()[kernels.name] + cpu_seconds
    if lost >= kernels.seconds:
        return True
    _seconds_lost().raise_to(kernels.name, lost)
    _tell_once(
        "gputree is using the CPU, which will finish before the GPU's kernels could compile. "
        'With backend="cuda" they compile now, and are kept.'
    )
    return False


def _suits_gpu(work: float, threads: int, kernels: Kernels | None) -> bool:
    if work < GPU_WORK * min(threads, 4) or not diagnosis.is_installed():
        return False
    return kernels is None or _repays_compiling(kernels, work / (CPU_WORK_A_SECOND * threads))


def choose_backend(
    name: str,
    n_jobs: int | None = None,
    *,
    work: float,
    on_device: bool = False,
    memory_budget: int | None = None,
    kernels: Kernels | None = None,
) -> Backend:
    """For one call, on the current GPU or the CPU; `work` is from `fit_work` or `predict_work`.

    Without `kernels`, the time to compile is not counted.
    """
    source, threads = "backend", thread_count(n_jobs)
    if name == "auto":
        source, name = "GPUTREE_BACKEND", os.environ.get("GPUTREE_BACKEND") or "auto"
    if name not in BACKENDS:
        raise ValueError(f"{source} must be one of {', '.join(BACKENDS)}; got {name!r}")
    if name == "cuda" or (name == "auto" and (on_device or _suits_gpu(work, threads, kernels))):
        problem = diagnosis.problem()
        if problem is None:
            from gputree.kernels.cuda.backend import CudaBackend

            if kernels:
                _seconds_lost().raise_to(kernels.name, math.inf)
            return CudaBackend(threads, memory_budget)
        if name == "cuda":
            raise BackendUnavailableError(f"{source} is 'cuda', but {problem}")
        _warn_once(problem)
    return CpuBackend(threads, memory_budget)


def runners_for(backend: Backend, n_threads: int, budget: int | None) -> tuple[list[Runner], int]:
    """Two that share a running backend's threads and memory, or one for a lone CPU thread.

    With them comes that memory, in bytes.
    """
    if backend.name == "cuda":
        from gputree.kernels.cuda.runner import CudaRunner

        runners = [CudaRunner(max(1, n_threads // 2), budget) for _ in range(2)]
        return [*runners], runners[0].room
    shares = (n_threads - n_threads // 2, n_threads // 2)
    return [CpuRunner(share) for share in shares if share], budget or free_bytes()


def array_module(array: Array) -> ModuleType:
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> np.ndarray:
    if array_module(array) is np:
        return np.asarray(array)
    with device_of(array):
        return array.get()


def _is_on_gpu(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and (
        hasattr(value, "__cuda_array_interface__")
        or (hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA)
    )


def is_sparse_on_gpu(value: Any) -> bool:
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and bool(module.issparse(value))


def _devices() -> ModuleType:
    if problem := diagnosis.cupy_problem():
        raise BackendUnavailableError(f"the input is on a GPU, but {problem}")
    from gputree.kernels.cuda import devices

    return devices


def as_device_array(value: Any) -> Array | None:
    """A CuPy array on the current GPU, if the value is any library's GPU array."""
    return _devices().adopt(value) if _is_on_gpu(value) else None


def device_of(X: Any) -> contextlib.AbstractContextManager[Any]:
    """Makes current the GPU that holds an array, or a mapping's first GPU column, if one does."""
    if isinstance(X, Mapping):
        X = next((c for c in X.values() if hasattr(c, "__cuda_array_interface__")), None)
    elif is_sparse_on_gpu(X):
        X = X.data
    return _devices().holding(X) if _is_on_gpu(X) else contextlib.nullcontext()


def on_device_of_table(method: _Method) -> _Method:
    """Runs a method within `device_of(X)`. CuPy computes on the current GPU, not on an array's."""

    @functools.wraps(method)
    def call(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if type(X) is np.ndarray:  # spares a one-row prediction the questions
            return method(self, X, *args, **kwargs)
        with device_of(X):
            return method(self, X, *args, **kwargs)

    return cast(_Method, call)
