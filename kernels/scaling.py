"""Brings a node's weights and targets into (-1, 1), from where they become integers.

A node's *scaling* is float64 `[weight scale, (centre, scale) for each output]`. The job's units
then spread (-1, 1) over all the bits that the largest sum leaves, so no sum depends on its order.
A scaling follows from the node's *extremes*, and coarsely, so a child mostly has its parent's and
their histograms can be subtracted. Extremes have the same shape, and hold ordinals: the maxima of
the weights, and of each output's negated and plain targets.
"""

import numpy as np

from gputree.kernels import team
from gputree.kernels.floats import bits_of, float_of, from_ordinal, mul, ordinal
from gputree.kernels.jit.portable import by_objective, portable
from gputree.kernels.job import ROW, Job, Targets, Weights
from gputree.kernels.table import Array

LOWEST = -(2**63)
CONSTANT = 2.0**1010  # the scale of an output that has one value in the node; no other is as large


def unit(total_count: int) -> float:
    return 2.0 ** (62 - total_count.bit_length())


@portable
def scaling_size(targets: Targets) -> int:
    return 1 + 2 * targets.n_outputs if targets.regression else 1


@portable
def centre_of(scaling: Array, output: int) -> float:
    return scaling[1 + 2 * output]


@portable
def scale_of(scaling: Array, output: int) -> float:
    return scaling[2 + 2 * output]


@portable
def measure(job: Job, entries: Array, n: int, weights: Array, extremes: Array) -> None:
    """Widen the extremes, which start at `LOWEST`, to cover some entries."""
    if job.weights.fractional:
        heaviest = 0.0
        for i in range(team.lane(), n, team.lanes()):
            heaviest = max(heaviest, weights[entries[i] & ROW])
        widen(extremes, 0, heaviest)
    measure_targets(job, entries, n, extremes)


@portable
@by_objective
def measure_targets(job: Job, entries: Array, n: int, extremes: Array) -> None:
    targets = job.targets
    for output in range(targets.n_outputs if targets.regression else 0):
        low, high = np.inf, -np.inf
        for i in range(team.lane(), n, team.lanes()):
            target = targets.values[(entries[i] & ROW) * targets.n_outputs + output]
            low, high = (target if target < low else low), (target if target > high else high)
        widen(extremes, 1 + 2 * output, -low)
        widen(extremes, 2 + 2 * output, high)


@portable
def widen(maxima: Array, index: int, value: float) -> None:
    """Raise an ordinal, which other teams may share, to the greatest of the lanes' values."""
    greatest = team.greatest(ordinal(value + 0.0))  # the sum turns -0.0 into 0.0
    if team.lane() == 0:
        team.raise_to(maxima, index, greatest)


@portable
def _scale_under_half(value: float) -> float:
    """The largest power of 16 that brings a positive value under 1/2."""
    exponent = max(((bits_of(value) >> 52) - 1021 + 3) & ~3, -1000)
    root = float_of((1023 - (exponent >> 1)) << 52)  # the scale itself may be subnormal
    return mul(root, root)


@portable
def choose_scaling(job: Job, extremes: Array, scaling: Array) -> None:
    scaling[0] = _scale_under_half(from_ordinal(extremes[0])) if job.weights.fractional else 1.0
    for output in range(job.targets.n_outputs if job.targets.regression else 0):
        low = 0.0 - from_ordinal(extremes[1 + 2 * output])
        high = from_ordinal(extremes[2 + 2 * output])
        centre, scale = low, CONSTANT
        if low < high:
            grid = _scale_under_half(abs(mul(high, 0.5) - mul(low, 0.5)))
            centre, scale = np.float64(np.int64(mul(low, grid))) / grid, mul(grid, 0.5)
        scaling[1 + 2 * output], scaling[2 + 2 * output] = centre, scale


@portable
def same_scaling(targets: Targets, one: Array, other: Array) -> bool:
    same = True
    for i in range(scaling_size(targets)):
        same &= one[i] == other[i]
    return same


@portable
def row_weight(weights: Weights, values: Array, scaling: Array, row: int) -> int:
    """`values` are the weights of the row's tree."""
    if not weights.fractional:
        return 1
    return max(1, round(mul(mul(values[row], scaling[0]), weights.unit)))


@portable
def real_weight(weights: Weights, scaling: Array, weight: int) -> float:
    return weight / weights.unit / scaling[0]


@portable
def scaled_target(targets: Targets, scaling: Array, row: int, output: int) -> float:
    target = targets.values[row * targets.n_outputs + output]
    return mul(target - centre_of(scaling, output), scale_of(scaling, output))
