"""Four floats as one value. They stay in registers, so a loop over rows can be vectorised."""

from gputree.kernels.floats import mul
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.portable import portable
from gputree.kernels.table import Array

Quad = tuple[float, float, float, float]


@portable
def load(first: Array, step: int) -> Quad:
    return first[0], first[step], first[2 * step], first[3 * step]


@portable
def store(first: Array, step: int, a: Quad) -> None:
    first[0], first[step], first[2 * step], first[3 * step] = a


@portable
def all_of(x: float) -> Quad:
    return x, x, x, x


@portable
def plus(a: Quad, b: Quad) -> Quad:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@portable
def times(a: Quad, b: Quad) -> Quad:
    return mul(a[0], b[0]), mul(a[1], b[1]), mul(a[2], b[2]), mul(a[3], b[3])


@portable
def inverse(a: Quad) -> Quad:
    return 1.0 / a[0], 1.0 / a[1], 1.0 / a[2], 1.0 / a[3]


@portable
def total(a: Quad) -> float:
    return (a[0] + a[1]) + (a[2] + a[3])


@portable
def either(first: bool, a: Quad, b: Quad) -> Quad:
    return (
        choose(first, a[0], b[0]),
        choose(first, a[1], b[1]),
        choose(first, a[2], b[2]),
        choose(first, a[3], b[3]),
    )
