"""Impurities and the scores of splits, by the same float operations on both backends.

A score is built up one channel (a class, or an output of a regression) at a time from the integer
sums on each side of a candidate. Scores rank the candidates of one node and are in its units.
"""

from typing import Any

import numpy as np

from gputree.kernels.portable import bits_of, float_of, mul, portable
from gputree.kernels.table import Array

GINI, CHI_SQUARE, SQUARED_ERROR, ENTROPY, MISCLASSIFICATION, POISSON = range(6)
CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "misclassification": MISCLASSIFICATION,
    "chi_square": CHI_SQUARE,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
}
LN2 = 0.6931471805599453
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of sqrt(1/2)
_SERIES = tuple(2 / k for k in range(21, 1, -2))
TABULATED = 4096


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


@portable
def deviance(excess: float, expected: float) -> float:
    """Half the Poisson deviance of a sum that exceeds what was expected."""
    t = excess / expected
    if abs(t) < 1e-3:  # the terms below would cancel
        return mul(mul(excess, t), 1 / 2 - mul(t, 1 / 6 - mul(t, 1 / 12 - mul(t, 1 / 20))))
    return x_log_ratio(expected + excess, expected) - excess


@portable
def x_log_x(x: int, table: Array) -> float:
    return table[x] if x < TABULATED else mul(np.float64(x), log(np.float64(x)))


def x_log_x_table() -> np.ndarray:
    x = np.arange(TABULATED, dtype=np.float64)
    return x * log(np.maximum(x, 1))


@portable
def class_impurity(criterion: int, weights: Array, start: int, stop: int) -> float:
    """The impurity of `weights[start:stop]`; entropy is in bits, and chi-square uses Gini."""
    total = 0.0
    for k in range(start, stop):
        total += weights[k]
    result = 1.0 if criterion == MISCLASSIFICATION else 0.0
    for k in range(start, stop):
        share, rest = weights[k] / total, (total - weights[k]) / total
        if criterion == ENTROPY:
            result -= x_log_ratio(share, 1.0) / LN2
        elif criterion == MISCLASSIFICATION:
            result = min(result, rest)
        else:
            result += mul(share, rest)
    return result


@portable
def is_quadratic(criterion: int) -> bool:
    """Gini is the squared error of one-hot labels, and chi-square weighs the same terms."""
    return criterion <= SQUARED_ERROR


@portable
def contrast(left: Any, right: Any, left_weight: Any, right_weight: Any) -> Any:
    """One channel's part of a quadratic score. Unlike sums of squares, it does not cancel."""
    difference = mul(np.float64(left), right_weight) - mul(np.float64(right), left_weight)
    return mul(difference, difference)


@portable
def gini_score(squares: tuple[int, int, int], left_weight: float, right_weight: float) -> float:
    """The quadratic score from exact sums of squared class counts: left, right and whole."""
    sides = squares[0] / left_weight + squares[1] / right_weight
    return mul(sides, left_weight + right_weight) - squares[2]
