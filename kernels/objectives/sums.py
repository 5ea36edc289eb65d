"""A node's integer sums, whichever the objective. The rest of the kernels ask here."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.criteria import registry
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import by_objective, portable
from gputree.kernels.job import ROW, SERIES_FIELDS, Channels, Job, has_medians
from gputree.kernels.objectives import classes, means
from gputree.kernels.scaling import CONSTANT, real_weight, row_weight, scale_of, scaled_target
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes
from gputree.kernels.work import Work


def channels_for(n_outputs: int, n_classes: int, fractional: bool, min_leaf: int) -> Channels:
    """`n_classes` is over all outputs, and 0 for regression."""
    n_values, extra = n_classes or n_outputs, (not n_classes) + (min_leaf > 1)
    return Channels(n_values, n_values + extra, n_outputs + extra, fractional or not n_classes)


@portable
def sums_size(job: Job) -> int:
    n_values, each = job.channels.n_values, 1 + SERIES_FIELDS if has_medians(job) else 2
    return each * n_values + 1 if job.targets.regression else n_values


@portable
def term(job: Job, weights: Array, scaling: Array, entry: int, which: int) -> tuple[int, int]:
    """A channel that an entry adds to, and how much. `which` is below `Channels.n_terms`."""
    targets, row, count = job.targets, entry & ROW, entry >> 32
    weight = row_weight(job.weights, weights, scaling, row)
    if which < targets.n_outputs:
        if targets.regression:
            scaled = scaled_target(targets, scaling, row, which)
            return which, count * means.amount_of(job.rules.criterion, targets.unit, scaled, weight)
        return np.int64(targets.labels[row * targets.n_outputs + which]), count * weight
    if targets.regression and which == targets.n_outputs:
        return which, count * weight
    return job.channels.width - 1, 1


@portable
@by_objective
def add_up(job: Job, entries: Array, n: int, weights: Array, scaling: Array, sums: Array) -> None:
    """Add some of a node's entries to its sums."""
    if job.targets.regression:
        means.add_up(job, entries, n, weights, scaling, sums)
    else:
        classes.add_up(job, entries, n, weights, scaling, sums)


@portable
@by_objective
def record(job: Job, scaling: Array, sums: Array, out: Nodes, index: int) -> None:
    """Write what the model keeps of a node's sums."""
    if job.targets.regression:
        means.record(job, scaling, sums, out, index)
    else:
        classes.record(job, scaling, sums, out, index)


@portable
def total_weight(job: Job, sums: Array) -> int:
    if job.targets.regression:
        return sums[job.channels.n_values]
    return classes.total_weight(job, sums)


@portable
def real_total(job: Job, scaling: Array, sums: Array) -> float:
    return real_weight(job.weights, scaling, total_weight(job, sums))


@portable
@by_objective
def impurity(job: Job, scaling: Array, sums: Array) -> float:
    targets = job.targets
    if targets.regression:
        return means.impurity(job, scaling, sums)
    total = classes.summed_impurity(job.rules.criterion, sums, targets.edges, targets.n_outputs)
    return total / targets.n_outputs


@portable
def _varies(regression: bool, scaling: Array, sums: Array, channel: int) -> bool:
    """Whether a value channel can tell one boundary from another."""
    return scale_of(scaling, channel) != CONSTANT if regression else sums[channel] > 0


@portable
def is_pure(job: Job, scaling: Array, sums: Array) -> bool:
    varying = 0
    for channel in range(job.channels.n_values):
        varying += _varies(job.targets.regression, scaling, sums, channel)
    return varying == (0 if job.targets.regression else job.targets.n_outputs)


@portable
def list_present(job: Job, work: Work, scaling: Array, sums: Array) -> int:
    """Fill `work.present` and `work.factors`. Channels that do not vary add nothing to a score."""
    regression, n_values, count = job.targets.regression, job.channels.n_values, 0
    coarsest = means.coarsest_scale(job, scaling) if regression else 1.0
    team.sync()
    for first in range(0, n_values, team.lanes()):
        channel = first + team.lane()
        listed = channel < n_values and _varies(regression, scaling, sums, channel)
        before, found = team.tally(listed)
        if listed:
            work.present[count + before] = channel
            if regression:
                work.factors[count + before] = means.factor(job, scaling, coarsest, channel)
            else:
                work.factors[count + before] = classes.factor(job, sums, channel)
        count += found
    for extra in range(team.lane(), job.channels.width - n_values, team.lanes()):
        work.present[count + extra] = n_values + extra
    team.sync()
    return count


@portable
@by_objective
def is_sampled(job: Job, n: int) -> bool:
    """Whether a node of so many rows only estimates its splits' scores."""
    return False


@portable
@by_objective
def perfect_gain(
    job: Job, work: Work, scaling: Array, sums: Array, n_present: int, paired: bool
) -> float:
    """By how much the score of a split into pure children exceeds that of no split."""
    targets, criterion, spread = job.targets, job.rules.criterion, 0.0
    if targets.regression:
        for k in range(n_present):
            part = means.scaled_impurity(job, scaling, sums, np.int64(work.present[k]))
            spread += mul(part, work.factors[k])
    elif paired:
        return mul(np.float64(sums[work.present[0]]), np.float64(sums[work.present[1]]))
    else:
        spread = classes.summed_impurity(criterion, sums, targets.edges, targets.n_outputs)
    weight = mul(np.float64(total_weight(job, sums)), targets.unit)
    return registry.perfect_gain(criterion, (weight, spread, targets.n_outputs))
