"""What a node's rows add up to, what the model keeps of that, and whether to search the node.

A node's *sums* are its value channels; for regression, then its weight and each output's second
moment.
"""

import numpy as np

from gputree.kernels import fixed_point, team
from gputree.kernels.criteria import POISSON, class_impurity, x_log_ratio
from gputree.kernels.fixed_point import CONSTANT, amount_of, framed_target, row_weight
from gputree.kernels.job import ROW, Job, Nodes
from gputree.kernels.portable import mul, portable
from gputree.kernels.routing import NAN_BITS
from gputree.kernels.table import Array


@portable
def sums_size(job: Job) -> int:
    return 2 * job.n_values + 1 if job.regression else job.n_values


@portable
def _publish(job: Job, sums: Array, index: int, amount: int) -> None:
    amount = team.total(amount)
    if team.lane() == 0:
        team.add(sums, index, amount, job.wide)


@portable
def _moment(job: Job, framed: float, centre: float) -> float:
    """The part of a row's loss that its node's mean does not enter. `centre` is framed too."""
    if job.criterion != POISSON:
        return mul(framed, framed)
    # y log(y / top), which lies in (-1, 0] as the frame keeps y within 1 of the top.
    return x_log_ratio(centre + framed, centre + 1.0)


@portable
def _framed_centre(frame: Array, output: int) -> float:
    scale = frame[2 + 2 * output]
    return 0.0 if scale == CONSTANT else mul(frame[1 + 2 * output], scale)


@portable
def add_up(job: Job, entries: Array, n: int, weights: Array, frame: Array, sums: Array) -> None:
    """Add some of a node's entries to its sums."""
    if job.regression:
        for output in range(job.n_outputs):
            centre = _framed_centre(frame, output)
            weight = first = second = 0
            for i in range(team.lane(), n, team.lanes()):
                row, count = entries[i] & ROW, entries[i] >> 32
                each = row_weight(job, weights, frame, row)
                framed = framed_target(job, frame, row, output)
                weight += count * each
                first += count * amount_of(job, framed, each)
                second += count * amount_of(job, _moment(job, framed, centre), each)
            _publish(job, sums, output, first)
            _publish(job, sums, job.n_values + 1 + output, second)
            if output == 0:
                _publish(job, sums, job.n_values, weight)
    elif job.n_values == 2 and job.n_outputs == 1:
        weight = second = 0
        for i in range(team.lane(), n, team.lanes()):
            row = entries[i] & ROW
            amount = (entries[i] >> 32) * row_weight(job, weights, frame, row)
            weight += amount
            second += amount * np.int64(job.labels[row])
        _publish(job, sums, 0, weight - second)
        _publish(job, sums, 1, second)
    else:
        for output in range(job.n_outputs):
            for i in range(team.lane(), n, team.lanes()):
                channel, amount = fixed_point.share(job, weights, frame, entries[i], output)
                team.add(sums, channel, amount, job.wide)


@portable
def total_weight(job: Job, sums: Array) -> int:
    if job.regression:
        return sums[job.n_values]
    weight = 0
    for channel in range(job.edges[1]):
        weight += sums[channel]
    return weight


@portable
def real_total(job: Job, frame: Array, sums: Array) -> float:
    return fixed_point.real_weight(job, frame, total_weight(job, sums))


@portable
def varies(job: Job, frame: Array, sums: Array, channel: int) -> bool:
    """Whether a value channel can tell one candidate from another."""
    return frame[2 + 2 * channel] != CONSTANT if job.regression else sums[channel] > 0


@portable
def framed_impurity(job: Job, frame: Array, sums: Array, output: int) -> float:
    """One output's impurity; for regression, that of its framed targets."""
    if not job.regression:
        return class_impurity(job.criterion, sums, job.edges[output], job.edges[output + 1])
    whole = mul(np.float64(sums[job.n_values]), job.target_unit)
    mean, moment = sums[output] / whole, sums[job.n_values + 1 + output] / whole
    return max(moment - _moment(job, mean, _framed_centre(frame, output)), 0.0)


@portable
def impurity(job: Job, frame: Array, sums: Array) -> float:
    result = 0.0
    for output in range(job.n_outputs):
        part = framed_impurity(job, frame, sums, output)
        if job.regression:
            part /= frame[2 + 2 * output]
            if job.criterion != POISSON:
                part /= frame[2 + 2 * output]
        result += part
    return result / job.n_outputs


@portable
def record_leaf(job: Job, n: int, frame: Array, sums: Array, out: Nodes, index: int) -> None:
    """Write a node as a leaf. One lane does this."""
    out.splits[2 * index], out.splits[2 * index + 1] = NAN_BITS, 0
    out.rows[index] = n
    for word in range(job.words):
        out.sets[index * job.words + word] = 0
    if job.regression:
        first = index * (job.n_values + 2)
        out.stats[first] = fixed_point.real_weight(job, frame, sums[job.n_values])
        out.stats[first + 1] = impurity(job, frame, sums)
        whole = mul(np.float64(sums[job.n_values]), job.target_unit)
        for output in range(job.n_outputs):
            offset = sums[output] / whole / frame[2 + 2 * output]
            out.stats[first + 2 + output] = frame[1 + 2 * output] + offset
    elif job.fractional:
        for k in range(job.n_values):
            out.stats[index * job.n_values + k] = fixed_point.real_weight(job, frame, sums[k])
    else:
        for k in range(job.n_values):
            out.counts[index * job.n_values + k] = sums[k]


@portable
def greatest_decrease(job: Job, frame: Array, sums: Array, tree_weight: float) -> float:
    """What a perfect split would gain, in the units of `min_impurity_decrease`, rounded up."""
    weight = real_total(job, frame, sums)
    return mul(mul(weight / tree_weight, impurity(job, frame, sums)), 1 + 1e-9)


@portable
def is_open(job: Job, n: int, depth: int, frame: Array, sums: Array, tree_weight: float) -> bool:
    if depth >= job.max_depth or n < job.min_split:
        return False
    varying = 0
    for channel in range(job.n_values):
        varying += varies(job, frame, sums, channel)
    if varying == (0 if job.regression else job.n_outputs):
        return False
    return job.floor == 0 or greatest_decrease(job, frame, sums, tree_weight) >= job.floor
