"""Where a feature's bins end, and the bin of a value. A value at or below a cut is in its bin."""

from typing import Any

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns.thresholds import FLOAT32_WHOLE
from gputree.kernels.floats import from_ordinal, midpoint, mul, ordinal
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import CELLS, MISSING
from gputree.kernels.table import LEVEL_SPACING, Array

# A sample's traits: each value got a bin of its own; all are small whole numbers.
COMPLETE, WHOLE = 1, 2
_GAP_SHARE = 0.125  # of the cuts follow the values' spacing, which keeps tails and gaps sharp
_ROUNDS = 4
_DETAIL = 2048  # order statistics are enough to place the cuts


@portable
def missed_values(mixed: Any, traits: Any, grouped: Any) -> Any:
    """Whether a feature's sample seemed to fit its bins, but lacked rare values."""
    return mixed & traits & COMPLETE > grouped


@portable
def choose_cuts(values: Array, size: int, n_bins: int, cuts: Array, zeros: tuple[int, int]) -> int:
    """Cut a sorted sample, NaNs last. Returns which of the traits above it has.

    `zeros` are the start and the length of a run of repeated zeros, which costs no time.
    """
    n = distinct = start = stop = fractions = 0
    run, skipped = zeros
    for j in range(team.lane(), size - skipped, team.lanes()):
        i = j if j < run else j + skipped
        n += values[i] == values[i]
        distinct += i == 0 or values[i] > values[i - 1]
        start += values[i] == -np.inf
        stop += values[i] < np.inf
        fractions += _could_be_rounded(values[i])
    n, distinct = team.total(n) + skipped, team.total(distinct)
    start, stop = team.total(start), team.total(stop) + skipped
    for i in range(team.lane(), CELLS, team.lanes()):
        cuts[i] = np.inf
    team.sync()
    if distinct <= n_bins:
        count = 0
        for first in range(1, n - skipped, team.lanes()):
            j = first + team.lane()
            i = j if j < run else j + skipped
            rises = i < n and values[i] > values[i - 1]
            before, found = team.tally(rises)
            if rises:
                cuts[count + before] = values[i - 1]
            count += found
    elif team.lane() == 0:
        half = mul(values[stop - 1], 0.5) - mul(values[start], 0.5) if start < stop else 0.0
        # A bin beyond each end catches far values that the sample missed.
        tails = n_bins >= 32
        low, high = np.int64(tails and start == 0), np.int64(tails and stop == n)
        if low:
            cuts[0] = values[0] - mul(half, 0.25)
        step = max(1, distinct // _DETAIL)
        count = _spread(values, n, step, half, n_bins - 1 - high, cuts, low, run + skipped)
        if high:
            cuts[count] = values[n - 1] + mul(half, 0.25)
    return COMPLETE * (distinct <= n_bins) + WHOLE * (team.total(fractions) == 0)


@portable
def _could_be_rounded(value: float) -> bool:
    size = abs(value)
    return (size < np.inf) & ((size > FLOAT32_WHOLE) | (size + 2.0**52 - 2.0**52 != size))


@portable
def _spread(
    values: Array,
    n: int,
    step: int,
    half: float,
    limit: int,
    cuts: Array,
    used: int,
    zeros_stop: int,
) -> int:
    """Place cuts from `used` up to `limit`, and return where they end.

    Each boundary between values claims part of a cut, by its rows and by its gap. No claim can
    exceed one cut, so each round hands what heavy values and wide gaps leave over to the rest.
    """
    heavy = 2 * n // (limit - used + 1) + 1
    per_width = mul(_GAP_SHARE, np.float64(n)) / half if half > 0 else 0.0
    rate, count = 0.0, used
    for _ in range(_ROUNDS):
        count, full, claimed, owed = used, 0, 0.0, 0.0
        i = run_start = 0
        while i < n - 1:
            below = values[i]
            i = min(i + step, n - 1)
            above = values[i]
            if above == below:
                if above == 0 and i < zeros_stop:
                    i += (zeros_stop - 1 - i) // step * step
                continue
            claim = (i - run_start) + mul(mul(above, 0.5) - mul(below, 0.5), per_width)
            after_heavy = i - run_start > heavy
            before_heavy = i + heavy < n and values[i + heavy] == above
            run_start = i
            if after_heavy or before_heavy or not mul(claim, rate) < 1:
                full += 1
            else:
                claimed += claim
                owed += mul(claim, rate)
                if owed < 1:
                    continue
                owed -= 1
            if count < limit:
                cut = below if after_heavy else midpoint(below, above)
                # -0.0 is the ordinal before 0.0, but not a value below it.
                nearest = from_ordinal(ordinal(above) - (2 if above == 0 else 1))
                cuts[count] = nearest if before_heavy and not after_heavy else cut
                count += 1
        rate = max(limit - used - full + 0.9, 0.0) / claimed if claimed > 0 else rate
    for i in range(count, limit):
        cuts[i] = np.inf
    return count


@portable
def code_of(found: int, value: float, grouped: bool) -> int:
    """`found` is the number of cuts below the value."""
    if value != value:
        return MISSING
    return np.int64(value) & (LEVEL_SPACING - 1) if grouped else found
