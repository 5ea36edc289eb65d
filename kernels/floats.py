"""Float operations that give the same bits on both backends."""

from typing import Any

import numpy as np

from gputree.kernels.jit.portable import on_cpu, portable

LN2 = 0.6931471805599453
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of sqrt(1/2)
_SERIES = tuple(2 / k for k in range(21, 1, -2))


@on_cpu
def mul(a: Any, b: Any) -> Any:
    """A product that is never fused with a sum, as a GPU would fuse `a * b + c`."""
    return a * b


@on_cpu
def bits_of(value: Any) -> Any:
    return np.float64(value).view(np.int64)


@on_cpu
def float_of(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)


@portable
def ordinal(value: float) -> int:
    """An integer that sorts as the float does."""
    bits = bits_of(value)
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@portable
def from_ordinal(number: Any) -> Any:
    return float_of(number ^ ((number >> 63) & 0x7FFFFFFFFFFFFFFF))


@portable
def midpoint(below: float, above: float) -> float:
    """A threshold that parts two values, even if they are neighbouring floats or infinite."""
    middle = mul(below, 0.5) + mul(above, 0.5)
    return middle if below <= middle < above else below


@portable
def log(x: Any) -> Any:
    """The logarithm of a positive number. The CPU's and the GPU's own differ in the last bit."""
    exponent = (bits_of(x) - _ROOT_HALF) >> 52
    mantissa = float_of(bits_of(x) - (exponent << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = mul(s, s)
    series = 0.0
    for coefficient in _SERIES:
        series = mul(series + coefficient, square)
    return mul(np.float64(exponent), LN2) + (mul(s, series) + (s + s))


@portable
def x_log_ratio(x: float, whole: float) -> float:
    return mul(x, log(x / whole)) if x > 0 else 0.0
