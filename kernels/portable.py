"""Lets one Python function compile for the CPU and for CUDA.

A `portable` function is the same on both. A `primitive` has a version for each, which the
backend supplies with `for_cpu` or `for_cuda`. Both kinds stay plain Python functions, so those
with a body also run uncompiled, on numbers or on NumPy arrays.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

# What the CUDA backend compiles, once it is imported: (the name that is called, its body).
cuda_versions: list[tuple[Any, Any]] = []


def register(overloader: Any, name: Any, body: Any, **options: Any) -> None:
    overloader(name, strict=False, **options)(functools.wraps(name)(lambda *_: body))


def for_cpu(name: Any, inline: bool = True) -> Callable[[Function], Function]:
    def decorate(body: Function) -> Function:
        options = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
        register(overload, name, body, target="cpu", jit_options={**options, "forceinline": inline})
        return body

    return decorate


def portable(function: Function) -> Function:
    cuda_versions.append((function, function))
    return for_cpu(function)(function)


def mul(a: Any, b: Any) -> Any:
    """A float product that is never fused with a sum, as a GPU would fuse `a * b + c`."""
    return a * b


def bits_of(value: Any) -> Any:
    return np.float64(value).view(np.int64)


def float_of(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)
