"""Where a threshold goes between two values, so that rounding the table moves no row.

On evenly spaced data the midpoint of two values is a third, whose side would hang on its last bit.
So a threshold lies a millionth of the gap higher, at the next point where rounding to float32
changes its result. Every number is then on the same side before and after that rounding.
"""

import numpy as np

from gputree.kernels.floats import from_ordinal, midpoint, mul, ordinal
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import MANY_LEVELS, Bins
from gputree.kernels.table import LEVEL_STEP

FLOAT32_WHOLE = 2.0**24  # float32 holds every whole number up to here
_LARGEST = float(np.finfo(np.float64).max)
_DROPPED = 29  # bits of a float64 that float32 lacks


@portable
def last_rounding_to(index: int) -> float:
    """The greatest float64 that rounds as the ordinal `index << 29` does; ties round to even."""
    return from_ordinal((index << _DROPPED) + (1 << _DROPPED - 1) - (index & 1) + (index >> 63))


@portable
def _on_a_rounding_step(wanted: float, below: float, above: float) -> float:
    """The step after `wanted`, or else the one before, if either parts the two values."""
    index = (ordinal(wanted) + (1 << _DROPPED - 1)) >> _DROPPED
    after, before = last_rounding_to(index), last_rounding_to(index - 1)
    return after if below <= after < above else before if below <= before < above else wanted


@portable
def _after_level(place: int) -> float:
    return np.float64((place + 1) * LEVEL_STEP) - 0.5


@portable
def between(bins: Bins, feature: int, below: float, above: float) -> float:
    """The threshold between neighbouring values."""
    if bins.set_words > 0 and bins.kinds[feature] == MANY_LEVELS:
        return _after_level((np.int64(below) // LEVEL_STEP + np.int64(above) // LEVEL_STEP) // 2)
    middle = midpoint(below, above)
    if bins.never_rounded[feature] or below == -np.inf:
        return middle
    half_gap = mul(above, 0.5) - mul(below, 0.5) if above < np.inf else abs(below)
    raised = middle + mul(half_gap, 2.0**-19)
    return _on_a_rounding_step(raised if raised < above else middle, below, above)


@portable
def drawn_between(bins: Bins, feature: int, low: float, high: float, share: float) -> float:
    """A threshold that share of the way from a node's least value to its greatest."""
    drawn = mul(max(low, -_LARGEST), 1.0 - share) + mul(min(high, _LARGEST), share)
    drawn = drawn if low <= drawn < high else low
    if not low < high or (bins.never_rounded[feature] and abs(drawn) > FLOAT32_WHOLE):
        return drawn
    if bins.set_words > 0 and bins.kinds[feature] == MANY_LEVELS:
        return _after_level(min(np.int64(drawn) // LEVEL_STEP, np.int64(high) // LEVEL_STEP - 1))
    return _on_a_rounding_step(drawn, low, high)
