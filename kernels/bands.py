"""Monotonic constraints. A node's *band* is the range that its value is clipped to.

A value is a mean, a median or the second class's share. A constrained feature's split cuts the band
midway between its children's values, so every leaf on one side is at most every leaf on the other.
`model.clipping` does that for a fitted tree, and it alone keeps the promise. Growth follows the
bands only to pass over splits that clipping would undo.
"""

import numpy as np

from gputree.kernels.floats import bits_of, float_of, mul
from gputree.kernels.jit.portable import by_objective, for_medians, portable
from gputree.kernels.job import Job
from gputree.kernels.objectives import means
from gputree.kernels.objectives.sums import real_total, total_weight
from gputree.kernels.table import Array

# Among a node's fields, the bits of four floats: its band, its value and its weight; then its
# split's direction. Until it is described, the last three are its parent's, and `RISE` is 1 if it
# must lie above its sibling, -1 if below, and 0 if it is free.
LOW, HIGH, VALUE, WEIGHT, RISE, BAND_FIELDS = range(6)
_ROUNDING = 2.0**-48


@portable
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else (high if value > high else value)


@portable
def middle_of(one: float, other: float) -> float:
    return mul(one, 0.5) + mul(other, 0.5)


@portable
def narrowed(low: float, high: float, middle: float, rise: int) -> tuple[float, float]:
    """A child's band, from its parent's. A middle of NaN leaves it whole."""
    if rise > 0 and middle > low:
        low = min(middle, high)
    if rise < 0 and middle < high:
        high = max(middle, low)
    return low, high


@portable
def _value(job: Job, scaling: Array, sums: Array) -> float:
    if job.targets.regression:
        return means.mean(job, scaling, sums, 0)
    return sums[1] / total_weight(job, sums)


@portable
@by_objective
def describe(job: Job, band: Array, is_root: bool, scaling: Array, sums: Array) -> None:
    """Complete a summed node's band.

    Its sibling may not be summed yet, so that one's value is its parent's less its own. The band
    is widened by what this may round off, which also lets a value that ties with an end pass.
    """
    value, weight = _value(job, scaling, sums), real_total(job, scaling, sums)
    low, high = -np.inf, np.inf
    if not is_root:
        low, high = float_of(band[LOW]), float_of(band[HIGH])
        parent, rest = float_of(band[VALUE]), float_of(band[WEIGHT]) - weight
        if band[RISE] != 0 and rest > 0:
            ratio = weight / rest
            sibling = parent + mul(parent - value, ratio)
            error = mul(mul(max(abs(parent), abs(value)), _ROUNDING), 1 + ratio)
            middle = middle_of(value, sibling) - mul(error, np.float64(band[RISE]))
            low, high = narrowed(low, high, middle, band[RISE])
    band[LOW], band[HIGH] = bits_of(low), bits_of(high)
    band[VALUE], band[WEIGHT] = bits_of(value), bits_of(weight)


@for_medians(describe)
def _describe_by_medians(job: Job, band: Array, is_root: bool, scaling: Array, sums: Array) -> None:
    """No sibling's median follows from its parent's, so `VALUE` is where the parent's was cut."""
    low, high = -np.inf, np.inf
    if not is_root:
        low, high = float_of(band[LOW]), float_of(band[HIGH])
        low, high = narrowed(low, high, float_of(band[VALUE]), band[RISE])
    band[LOW], band[HIGH] = bits_of(low), bits_of(high)


@portable
def hand_down(band: Array, side: int, child: Array) -> None:
    """The right child, whose `side` is 1, may take its parent's place."""
    for field in range(RISE):
        child[field] = band[field]
    child[RISE] = band[RISE] if side else -band[RISE]
