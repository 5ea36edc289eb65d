"""Sums that do not depend on the order of their terms, nor on how those are cut into batches."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_LEAST_EXPONENT = -1074  # every float64 is a whole multiple of 2 to this power
ONE = 1 << -_LEAST_EXPONENT


def exact_sums(values: np.ndarray, bins: np.ndarray | None = None, size: int = 1) -> np.ndarray:
    """Each bin's sum of finite values that are not negative, as Python integers over `ONE`."""
    sums, width = np.zeros(size, object), 53 - len(values).bit_length()
    while (top := values.max()) > 0:  # peel off leading digits, so short that floats add them up
        exponent = max(math.frexp(top)[1] - width, _LEAST_EXPONENT)
        step = math.ldexp(1.0, exponent)
        digits = values / step
        np.floor(digits, out=digits)
        added = digits.sum(keepdims=True) if bins is None else np.bincount(bins, digits, size)
        sums += added.astype(np.int64).astype(object) << (exponent - _LEAST_EXPONENT)
        digits *= step
        values = np.subtract(values, digits, out=digits)
    return sums


class Tally(NamedTuple):
    keys: np.ndarray  # distinct and sorted
    sums: list[np.ndarray]  # for each amount, an int64 for each key


def tally(keys: np.ndarray, amounts: Iterable[np.ndarray]) -> tuple[Tally, np.ndarray]:
    """The sum of each int64 amount for each key that occurs, and how often it does."""
    if len(keys) and keys.max() < 4 * len(keys):
        counts = np.bincount(keys)
        found = np.flatnonzero(counts)
        size, kept, counts = len(counts), found, counts[found]
    else:
        found, keys, counts = np.unique(keys, return_inverse=True, return_counts=True)
        size, kept = len(found), np.arange(len(found))
    sums = []
    for amount in amounts:
        added = np.zeros(size, np.int64)
        np.add.at(added, keys, amount)
        sums.append(added[kept])
    return Tally(found, sums), counts


class RunningTally:
    """Adds tallies up, in time that follows their own sizes and not that of the total."""

    def __init__(self) -> None:
        self._parts: list[Tally] = []
        self._waiting = 0

    def add(self, part: Tally) -> None:
        self._parts.append(part)
        self._waiting += len(part.keys)
        if self._waiting > 2 * len(self._parts[0].keys):
            self.total()

    def total(self) -> Tally:
        if len(self._parts) > 1:
            keys, sums = zip(*self._parts, strict=True)
            amounts = map(np.concatenate, zip(*sums, strict=True))
            self._parts = [tally(np.concatenate(keys), amounts)[0]]
        self._waiting = len(self._parts[0].keys)
        return self._parts[0]
