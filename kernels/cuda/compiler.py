"""How CUDA kernels are compiled and launched. The one module that imports Numba-CUDA.

Arrays reach a kernel as bare addresses: Numba spends microseconds on each number, and tens on each
array, that it marshals itself, which would be most of a level's time.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np
from numba import cuda
from numba.cuda import extending, libdevice, types
from numba.cuda.cudadrv import driver

from gputree.kernels import portable
from gputree.kernels.caching import cache_on_disk
from gputree.kernels.portable import Function

__all__ = ["Bound", "Kernel", "cuda", "for_cuda", "intrinsic", "libdevice", "on_cuda", "types"]

vars(np).setdefault("row_stack", np.vstack)  # Numba-CUDA 0.30 needs it; NumPy 2.5 dropped it
intrinsic = extending.intrinsic
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}
_lock = threading.Lock()


def for_cuda(name: Any) -> Callable[[Function], Function]:
    def decorate(body: Function) -> Function:
        portable.cuda_versions.append((name, body))
        return body

    return decorate


def on_cuda(function: Function) -> Function:
    """Let CUDA kernels call a function."""
    return for_cuda(function)(function)


def _declare(name: Any, body: Any) -> None:
    extending.overload(name, strict=False)(functools.wraps(name)(lambda *_: body))


class Bound:
    """A launch argument, flattened once. It keeps its arrays alive."""

    def __init__(self, value: Any) -> None:
        self.value, self.flat = value, list[Any]()
        self._flatten(value)

    def _flatten(self, value: Any) -> None:
        if isinstance(value, tuple):
            for member in value:
                self._flatten(member)
        else:  # the driver takes a Python bool, int or float as one byte, int64 or float64
            self.flat.append(value if type(value) in _SCALARS else value.data.ptr)


def _type_of(value: Any) -> Any:
    if isinstance(value, cp.ndarray):
        return types.CPointer(getattr(types, value.dtype.name))
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([*map(_type_of, value)], type(value))
    return _SCALARS[type(value)]


def _marshal(_: Any, argument: Bound, stream: Any, write_backs: Any, flat: list[Any]) -> None:
    flat += argument.flat


class Kernel:
    """Compiles at its first launch on a kind of GPU, whose argument types all others must have."""

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        self._function, self._options = function, options
        self.name = function.__name__
        self._compiled: dict[int, Any] = {}

    def _compile(self, arguments: list[Any]) -> Any:
        with _lock:
            while portable.cuda_versions:
                _declare(*portable.cuda_versions.pop())
            dispatcher = cuda.jit(**self._options)(self._function)
            cache_on_disk(dispatcher)
            compiled = dispatcher.compile(tuple(_type_of(bound.value) for bound in arguments))
            compiled._prepare_args = _marshal
            return compiled

    def __call__(self, blocks: int, threads: int, *given: Any, shared: int = 0) -> None:
        arguments = [value if type(value) is Bound else Bound(value) for value in given]
        device = cp.cuda.runtime.getDevice()
        if device not in self._compiled:
            self._compiled[device] = self._compile(arguments)
        if blocks:
            stream = driver._to_core_stream(0)
            self._compiled[device].launch(
                arguments, (blocks, 1, 1), (threads, 1, 1), stream, shared
            )

    def each(self, count: int, *given: Any) -> None:
        """Launch a thread for each of `count` items."""
        self(-(-count // 256), 256, *given)
