"""How CPU kernels are compiled: on first use, cached on disk, and free of the GIL."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from gputree.kernels.caching import cache_on_disk
from gputree.kernels.portable import Function, bits_of, float_of, for_cpu, mul


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop. It cannot allocate: the caller passes every array in.

    That leaves out reference counting, which costs both compile time and run time.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(
        function
    )
    cache_on_disk(dispatcher)
    return dispatcher


@for_cpu(mul)
def _mul(a: float, b: float) -> float:
    return a * b


@for_cpu(bits_of)
def _bits_of(value: float) -> Any:
    return np.float64(value).view(np.int64)


@for_cpu(float_of)
def _float_of(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


def on_cpu(function: Function) -> Function:
    """Let CPU kernels call a function, which is inlined into them."""
    return for_cpu(function)(function)
