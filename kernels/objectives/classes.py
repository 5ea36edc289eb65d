"""Classification. A node's sums are its classes' weights, outputs side by side."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.criteria import registry
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import ROW, Job
from gputree.kernels.scaling import real_weight, row_weight
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes


@portable
def add_up(job: Job, entries: Array, n: int, weights: Array, scaling: Array, sums: Array) -> None:
    labels, n_outputs, long = job.targets.labels, job.targets.n_outputs, job.channels.long
    if job.channels.n_values == 2 and n_outputs == 1:  # two sums stay in registers
        weight = second = 0
        for i in range(team.lane(), n, team.lanes()):
            row = entries[i] & ROW
            amount = (entries[i] >> 32) * row_weight(job.weights, weights, scaling, row)
            weight += amount
            second += amount * np.int64(labels[row])
        team.add_total(sums, 0, weight - second, long)
        team.add_total(sums, 1, second, long)
        return
    for output in range(n_outputs):
        for i in range(team.lane(), n, team.lanes()):
            row = entries[i] & ROW
            amount = (entries[i] >> 32) * row_weight(job.weights, weights, scaling, row)
            team.add(sums, np.int64(labels[row * n_outputs + output]), amount, long)


@portable
def total_weight(job: Job, sums: Array) -> int:
    weight = 0
    for channel in range(job.targets.edges[1]):
        weight += sums[channel]
    return weight


@portable
def factor(job: Job, sums: Array, channel: int) -> float:
    criterion = job.rules.criterion
    return registry.factor(criterion, (sums[channel],)) if registry.has_factor(criterion) else 1.0


@portable
def summed_impurity(criterion: int, weights: Array, edges: Array, n_outputs: int) -> float:
    total = 0.0
    for output in range(n_outputs):
        total += registry.impurity(criterion, (weights, edges[output], edges[output + 1]))
    return total


@portable
def record(job: Job, scaling: Array, sums: Array, out: Nodes, index: int) -> None:
    width = job.channels.n_values
    if job.weights.fractional:
        for k in range(width):
            out.stats[index * width + k] = real_weight(job.weights, scaling, sums[k])
    else:
        for k in range(width):
            out.counts[index * width + k] = sums[k]
