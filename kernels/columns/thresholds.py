"""Where a threshold goes between two values, so that rounding the table moves no row.

On evenly spaced data the midpoint of two values is a third, whose side would hang on its last bit.
So a threshold lies a millionth of the gap higher, at the next point where rounding to float32
changes its result. Every number is then on the same side before and after that rounding.
"""

import numpy as np

from gputree.kernels import rng
from gputree.kernels.floats import from_ordinal, midpoint, mul, ordinal
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import MANY_LEVELS, Bins
from gputree.kernels.table import LEVEL_SPACING

FLOAT32_WHOLE = 2.0**24  # float32 holds every whole number up to here
_LARGEST = float(np.finfo(np.float64).max)
_DROPPED = 29  # bits of a float64 that float32 lacks


@portable
def _last_rounding_to(index: int) -> float:
    """The greatest float64 that rounds as the ordinal `index << 29` does; ties round to even."""
    return from_ordinal((index << _DROPPED) + (1 << _DROPPED - 1) - (index & 1) + (index >> 63))


@portable
def _on_a_rounding_edge(wanted: float, below: float, above: float) -> float:
    """The edge after `wanted`, or else the one before, if either parts the two values."""
    index = (ordinal(wanted) + (1 << _DROPPED - 1)) >> _DROPPED
    after, before = _last_rounding_to(index), _last_rounding_to(index - 1)
    return after if below <= after < above else before if below <= before < above else wanted


@portable
def _after_level(rank: int) -> float:
    return np.float64((rank + 1) * LEVEL_SPACING) - 0.5


@portable
def between(bins: Bins, feature: int, below: float, above: float) -> float:
    """The threshold between neighbouring values."""
    if bins.set_words > 0 and bins.kinds[feature] == MANY_LEVELS:
        return _after_level(
            (np.int64(below) // LEVEL_SPACING + np.int64(above) // LEVEL_SPACING) // 2
        )
    middle = midpoint(below, above)
    if bins.never_rounded[feature] or below == -np.inf:
        return middle
    half_gap = mul(above, 0.5) - mul(below, 0.5) if above < np.inf else abs(below)
    raised = middle + mul(half_gap, 2.0**-19)
    return _on_a_rounding_edge(raised if raised < above else middle, below, above)


@portable
def drawn_between(bins: Bins, key: int, feature: int, low: float, high: float) -> float:
    """A node's random threshold, between its least value and its greatest."""
    share = rng.uniform(rng.derive(key, rng.FEATURES + feature))
    drawn = mul(max(low, -_LARGEST), 1.0 - share) + mul(min(high, _LARGEST), share)
    drawn = drawn if low <= drawn < high else low
    if not low < high:
        return drawn
    if bins.set_words > 0 and bins.kinds[feature] == MANY_LEVELS:
        last = np.int64(high) // LEVEL_SPACING
        return _after_level(min(np.int64(drawn) // LEVEL_SPACING, last - 1))
    if abs(drawn) > FLOAT32_WHOLE and bins.never_rounded[feature]:
        return drawn
    return _on_a_rounding_edge(drawn, low, high)
