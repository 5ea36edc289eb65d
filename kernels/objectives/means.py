"""Regression. A node's sums are each output's targets, its weight, then each output's moments."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.criteria import registry
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import ROW, Job
from gputree.kernels.scaling import (
    CONSTANT,
    centre_of,
    real_weight,
    row_weight,
    scale_of,
    scaled_target,
)
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes


@portable
def amount_of(criterion: int, unit: float, scaled: float, weight: int) -> int:
    amount = round(mul(scaled, mul(np.float64(weight), unit)))
    # Where a child that sums to zero is forbidden, no positive target may round to that.
    return max(amount, 1) if registry.needs_positive(criterion) and scaled > 0 else amount


@portable
def _scaled_centre(scaling: Array, output: int) -> float:
    scale = scale_of(scaling, output)
    return 0.0 if scale == CONSTANT else mul(centre_of(scaling, output), scale)


@portable
def add_up(job: Job, entries: Array, n: int, weights: Array, scaling: Array, sums: Array) -> None:
    criterion, unit, n_outputs = job.rules.criterion, job.targets.unit, job.targets.n_outputs
    for output in range(n_outputs):
        centre = _scaled_centre(scaling, output)
        weight = targets = moments = 0
        for i in range(team.lane(), n, team.lanes()):
            row, count = entries[i] & ROW, entries[i] >> 32
            each = row_weight(job.weights, weights, scaling, row)
            scaled = scaled_target(job.targets, scaling, row, output)
            moment = registry.moment(criterion, (scaled, centre))
            weight += count * each
            targets += count * amount_of(criterion, unit, scaled, each)
            moments += count * amount_of(criterion, unit, moment, each)
        team.add_total(sums, output, targets, True)
        team.add_total(sums, n_outputs + 1 + output, moments, True)
        if output == 0:
            team.add_total(sums, n_outputs, weight, True)


@portable
def coarsest_scale(job: Job, scaling: Array) -> float:
    scale = CONSTANT
    for output in range(job.targets.n_outputs):
        scale = min(scale, scale_of(scaling, output))
    return scale


@portable
def factor(job: Job, scaling: Array, coarsest: float, output: int) -> float:
    """What brings an output's score into the units of the widest output."""
    ratio = coarsest / scale_of(scaling, output)
    return mul(ratio, ratio) if registry.squares_targets(job.rules.criterion) else ratio


@portable
def scaled_impurity(job: Job, scaling: Array, sums: Array, output: int) -> float:
    n_outputs = job.targets.n_outputs
    whole = mul(np.float64(sums[n_outputs]), job.targets.unit)
    mean, moment = sums[output] / whole, sums[n_outputs + 1 + output] / whole
    at_mean = registry.moment(job.rules.criterion, (mean, _scaled_centre(scaling, output)))
    return max(moment - at_mean, 0.0)


@portable
def impurity(job: Job, scaling: Array, sums: Array) -> float:
    total = 0.0
    for output in range(job.targets.n_outputs):
        part = scaled_impurity(job, scaling, sums, output) / scale_of(scaling, output)
        if registry.squares_targets(job.rules.criterion):
            part /= scale_of(scaling, output)
        total += part
    return total / job.targets.n_outputs


@portable
def mean(job: Job, scaling: Array, sums: Array, output: int) -> float:
    whole = mul(np.float64(sums[job.targets.n_outputs]), job.targets.unit)
    return centre_of(scaling, output) + sums[output] / whole / scale_of(scaling, output)


@portable
def record(job: Job, scaling: Array, sums: Array, out: Nodes, index: int) -> None:
    """The weight, the impurity, and each output's mean."""
    n_outputs = job.targets.n_outputs
    first = index * (n_outputs + 2)
    out.stats[first] = real_weight(job.weights, scaling, sums[n_outputs])
    out.stats[first + 1] = impurity(job, scaling, sums)
    for output in range(n_outputs):
        out.stats[first + 2 + output] = mean(job, scaling, sums, output)
