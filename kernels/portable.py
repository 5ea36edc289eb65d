"""Lets one Python function compile for the CPU and for CUDA.

A `portable` function is the same on both. Any other that kernels call has a version for each,
which the backend supplies with `for_cpu` or `for_cuda`. Both kinds stay plain Python functions, so
they also run uncompiled, on numbers or on NumPy arrays.

Inside kernels, arrays are flat pointers: they cost one register, and no check for negative indices.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# For each backend's compiler: the function that is called, its body there and, on the CPU, whether
# to inline it.
cpu_versions: list[tuple[Any, Any, bool]] = []
cuda_versions: list[tuple[Any, Any]] = []


def for_cpu(name: Any, inline: bool = True) -> Callable[[Function], Function]:
    def decorate(body: Function) -> Function:
        cpu_versions.append((name, body, inline))
        return body

    return decorate


def portable(function: Function) -> Function:
    cuda_versions.append((function, function))
    return for_cpu(function)(function)


def portable_call(function: Function) -> Function:
    """Like `portable`, for a function too large to copy into each of its callers on the CPU."""
    cuda_versions.append((function, function))
    return for_cpu(function, inline=False)(function)


@intrinsic
def at(_: Any, pointer: Any, index: Any) -> Any:
    """The pointer to an element."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(
        *args[:1], args[1:]
    )


@intrinsic
def atomic_add(_: Any, pointer: Any, amount: Any) -> Any:
    """Returns the old value."""
    return pointer.dtype(pointer, pointer.dtype), lambda _, builder, __, args: builder.atomic_rmw(
        "add", *args, "monotonic"
    )


@intrinsic
def choose(_: Any, condition: Any, one: Any, other: Any) -> Any:
    """`one if condition else other`, for a condition that no processor could predict."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = types.unliteral(one)
    return kind(types.boolean, kind, kind), build


def mul(a: Any, b: Any) -> Any:
    """A float product that is never fused with a sum, as a GPU would fuse `a * b + c`."""
    return a * b


def bits_of(value: Any) -> Any:
    return np.float64(value).view(np.int64)


def float_of(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)


@portable
def ordered(value: float) -> int:
    """An integer that sorts as the float does."""
    bits = bits_of(value)
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@portable
def from_ordered(key: Any) -> Any:
    return float_of(key ^ ((key >> 63) & 0x7FFFFFFFFFFFFFFF))


@portable
def midpoint(below: float, above: float) -> float:
    """A threshold that parts two values, even if they are neighbouring floats or infinite."""
    middle = mul(below, 0.5) + mul(above, 0.5)
    return middle if below <= middle < above else below
