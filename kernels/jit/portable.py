"""Says which functions kernels may call, and on which backend.

They all stay plain Python functions. With NUMBA_DISABLE_JIT=1 the CPU's kernels are plain too, so
a debugger can step through them, and every index is checked.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numba
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
UNCOMPILED = bool(numba.config.DISABLE_JIT)

# Waiting for each backend's compiler: the function that is called, its body there and, on the CPU,
# whether to inline it.
cpu_versions: list[tuple[Any, Any, bool]] = []
cuda_versions: list[tuple[Any, Any]] = []
kept_whole: set[Any] = set()
_cpu_bodies: dict[Any, Any] = {}
_sparse_bodies: dict[tuple[Any, str], Any] = {}
_median_bodies: dict[Any, Any] = {}
_many_output_bodies: dict[Any, Any] = {}


def for_cpu(name: Any, inline: bool = True) -> Callable[[Function], Function]:
    """Give the function `name` this body in CPU kernels."""

    def decorate(body: Function) -> Function:
        cpu_versions.append((name, body, inline))
        _cpu_bodies[name] = body
        return body

    return decorate


def for_cuda(name: Any) -> Callable[[Function], Function]:
    """Give the function `name` this body in CUDA kernels."""

    def decorate(body: Function) -> Function:
        cuda_versions.append((name, body))
        return body

    return decorate


def on_cpu(function: Function) -> Function:
    """Let CPU kernels call a function, which is inlined into them."""
    return for_cpu(function)(function)


def on_cpu_call(function: Function) -> Function:
    """Like `on_cpu`, for a function too large to copy into each of its callers."""
    return for_cpu(function, inline=False)(function)


def on_cpu_whole(function: Function) -> Function:
    """Like `on_cpu`, for all the work of a kernel that has variants. It is translated only once."""
    kept_whole.add(function)
    return on_cpu(function)


def on_cuda(function: Function) -> Function:
    """Let CUDA kernels call a function."""
    return for_cuda(function)(function)


def portable(function: Function) -> Function:
    """Let the kernels of both backends call a function."""
    return on_cpu(on_cuda(function))


def portable_call(function: Function) -> Function:
    """Like `portable`, for a function too large to copy into each of its callers on the CPU."""
    return on_cpu_call(on_cuda(function))


def for_sparse(name: Any, cuda: bool = True) -> Callable[[Function], Function]:
    """Give the function `name` this body where its first argument is, or leads to, a sparse table.

    `name` is declared `per_backend` or `by_layout`. Without `cuda`, only CPU kernels use the body.
    """

    def decorate(body: Function) -> Function:
        _sparse_bodies[name, "cpu"] = body
        if cuda:
            _sparse_bodies[name, "cuda"] = body
        return body

    return decorate


def for_medians(name: Any) -> Callable[[Function], Function]:
    """Give the function `name` this body where its first argument is a job with `Job.ordered`.

    `name` is declared `by_objective`.
    """

    def decorate(body: Function) -> Function:
        _median_bodies[name] = body
        return body

    return decorate


def for_many_outputs(name: Any) -> Callable[[Function], Function]:
    """Likewise, where the job's channels are `cpu.many_outputs.ManyOutputs`."""

    def decorate(body: Function) -> Function:
        _many_output_bodies[name] = body
        return body

    return decorate


def _class_of(record: Any) -> Any:
    """Of a value or its Numba type."""
    return getattr(record, "instance_class", type(record))


def _field(record: Any, name: str) -> Any:
    return record[_class_of(record)._fields.index(name)]


def _is_sparse(record: Any) -> bool:
    """A job starts with its bins, and they with the raw table."""
    kind = _class_of(record)
    return hasattr(kind, "_fields") and (hasattr(kind, "is_sparse") or _is_sparse(record[0]))


def body_for(name: Any, usual: Any, backend: str, arguments: Sequence[Any]) -> Any:
    if name in _median_bodies and len(_field(arguments[0], "ordered")):
        return _median_bodies[name]
    if name in _many_output_bodies:
        channels = _class_of(_field(arguments[0], "channels"))
        if hasattr(channels, "has_many_outputs"):
            return _many_output_bodies[name]
    other = _sparse_bodies.get((name, backend))
    return other if other and _is_sparse(arguments[0]) else usual


def by_layout(function: Function) -> Function:
    """Declare that a function has another body, `for_sparse`."""

    @functools.wraps(function)
    def uncompiled(*arguments: Any) -> Any:
        return body_for(uncompiled, function, "cpu", arguments)(*arguments)

    return uncompiled if UNCOMPILED else function


def by_objective(function: Function) -> Function:
    """Declare that a function has another body, `for_medians` or `for_many_outputs`."""
    return by_layout(function)


def per_backend(signature: Function) -> Function:
    """Declare a function that each backend supplies, with `for_cpu` and `for_cuda`."""

    @functools.wraps(signature)
    def uncompiled(*arguments: Any) -> Any:
        return body_for(uncompiled, _cpu_bodies[uncompiled], "cpu", arguments)(*arguments)

    return uncompiled


def compiles_to(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    """In kernels, replace a function with the instructions that a Numba intrinsic builds."""
    return lambda plain: plain if UNCOMPILED else intrinsic(prefer_literal=True)(definition)


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """Compiling makes millions of objects, and looking for garbage among them is slow."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
