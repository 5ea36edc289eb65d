"""Kernels as callables that take CuPy arrays, numbers, and records of them."""

from collections.abc import Callable
from typing import Any

import cupy as cp

from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.jit.cuda import compile_kernel, launch

_SCALARS = (bool, int, float)


class Bound:
    """A launch argument, flattened once. It keeps its arrays alive."""

    def __init__(self, value: Any) -> None:
        self.value, self.flat, types = value, list[Any](), list[Any]()
        self._flatten(value, types)
        self.types = tuple(types)

    def _flatten(self, value: Any, types: list[Any]) -> None:
        if isinstance(value, tuple):
            types.append(type(value))
            for member in value:
                self._flatten(member, types)
        elif type(value) in _SCALARS:  # the driver takes these as one byte, int64 and float64
            types.append(type(value))
            self.flat.append(value)
        else:
            types.append(value.dtype.str)
            self.flat.append(value.data.ptr)


class Kernel:
    """Compiles at its first launch on each device, for each set of argument types."""

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        self._function, self._options = function, options
        self.name = function.__name__
        self._compiled: dict[Any, Any] = {}

    def __call__(self, blocks: int, threads: int, *given: Any, shared: int = 0) -> None:
        if not blocks:
            return
        arguments = [value if type(value) is Bound else Bound(value) for value in given]
        form = cp.cuda.runtime.getDevice(), *(bound.types for bound in arguments)
        if (compiled := self._compiled.get(form)) is None:
            like = [bound.value for bound in arguments]
            compiled = self._compiled[form] = compile_kernel(self._function, like, **self._options)
        launch(compiled, blocks, threads, shared, arguments)

    def each(self, count: int, *given: Any) -> None:
        """Launch a thread for each of `count` items."""
        self(-(-count // 256), 256, *given)


def count_warps(n_tasks: int, bytes_each: int, spare_bytes: int) -> int:
    """How many warps should share the tasks, if each needs memory of its own."""
    busy = cp.cuda.Device().attributes["MultiProcessorCount"] * TUNING.search_warps
    return max(1, min(n_tasks, busy, spare_bytes // bytes_each))
