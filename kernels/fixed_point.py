"""Turns weights and targets into integers, so that their sums do not depend on order.

Each node has a *frame*, float64 `[weight scale, (centre, scale) for each output]`, which maps its
own weights and targets into (-1, 1). The job's units then spread that over all the bits that the
largest sum leaves. A frame depends only on the node's *range*, and coarsely, so a child mostly has
its parent's and their histograms can be subtracted. A range has the same shape as a frame: the
maxima of the weights, and of each output's negated and plain targets, as ordered integers.
"""

import numpy as np

from gputree.kernels import team
from gputree.kernels.criteria import POISSON
from gputree.kernels.job import ROW, Job
from gputree.kernels.portable import bits_of, float_of, from_ordered, mul, ordered, portable
from gputree.kernels.table import Array

LOWEST = -(2**63)
CONSTANT = 2.0**1010  # the scale of an output that has one value in the node; no other is as large


def unit(total_count: int) -> float:
    return 2.0 ** (62 - total_count.bit_length())


@portable
def frame_size(job: Job) -> int:
    return 1 + 2 * job.n_outputs if job.regression else 1


@portable
def measure(job: Job, entries: Array, n: int, weights: Array, ranges: Array) -> None:
    """Widen a range to cover some entries."""
    if job.fractional:
        heaviest = 0.0
        for i in range(team.lane(), n, team.lanes()):
            heaviest = max(heaviest, weights[entries[i] & ROW])
        _widen(ranges, 0, heaviest)
    for output in range(job.n_outputs if job.regression else 0):
        low, high = np.inf, -np.inf
        for i in range(team.lane(), n, team.lanes()):
            target = job.targets[(entries[i] & ROW) * job.n_outputs + output]
            low, high = (target if target < low else low), (target if target > high else high)
        _widen(ranges, 1 + 2 * output, -low)
        _widen(ranges, 2 + 2 * output, high)


@portable
def _widen(ranges: Array, index: int, value: float) -> None:
    key = team.greatest(ordered(value + 0.0))  # the sum turns -0.0 into 0.0
    if team.lane() == 0:
        team.raise_to(ranges, index, key)


@portable
def _scale_under_half(value: float) -> float:
    """The largest power of 16 that brings a positive value under 1/2."""
    exponent = max(((bits_of(value) >> 52) - 1021 + 3) & ~3, -1000)
    root = float_of((1023 - (exponent >> 1)) << 52)  # the scale itself may be subnormal
    return mul(root, root)


@portable
def choose_frame(job: Job, ranges: Array, frame: Array) -> None:
    frame[0] = _scale_under_half(from_ordered(ranges[0])) if job.fractional else 1.0
    for output in range(job.n_outputs if job.regression else 0):
        low, high = 0.0 - from_ordered(ranges[1 + 2 * output]), from_ordered(ranges[2 + 2 * output])
        centre, scale = low, CONSTANT
        if low < high:
            grid = _scale_under_half(abs(mul(high, 0.5) - mul(low, 0.5)))
            centre, scale = np.float64(np.int64(mul(low, grid))) / grid, mul(grid, 0.5)
        frame[1 + 2 * output], frame[2 + 2 * output] = centre, scale


@portable
def same_frame(job: Job, one: Array, other: Array) -> bool:
    same = True
    for i in range(frame_size(job)):
        same &= one[i] == other[i]
    return same


@portable
def row_weight(job: Job, weights: Array, frame: Array, row: int) -> int:
    if not job.fractional:
        return 1
    return max(1, round(mul(mul(weights[row], frame[0]), job.weight_unit)))


@portable
def real_weight(job: Job, frame: Array, weight: int) -> float:
    return weight / job.weight_unit / frame[0]


@portable
def framed_target(job: Job, frame: Array, row: int, output: int) -> float:
    target = job.targets[row * job.n_outputs + output]
    return mul(target - frame[1 + 2 * output], frame[2 + 2 * output])


@portable
def amount_of(job: Job, framed: float, weight: int) -> int:
    amount = round(mul(framed, mul(np.float64(weight), job.target_unit)))
    # Poisson forbids a child that sums to zero, so no positive target may round to that.
    return max(amount, 1) if job.criterion == POISSON and framed > 0 else amount


@portable
def share(job: Job, weights: Array, frame: Array, entry: int, which: int) -> tuple[int, int]:
    """A channel that an entry adds to, and how much. `which` is below `job.n_shares`."""
    row, count = entry & ROW, entry >> 32
    weight = row_weight(job, weights, frame, row)
    if which < job.n_outputs:
        if job.regression:
            return which, count * amount_of(job, framed_target(job, frame, row, which), weight)
        return np.int64(job.labels[row * job.n_outputs + which]), count * weight
    if job.regression and which == job.n_outputs:
        return which, count * weight
    return job.n_channels - 1, 1
