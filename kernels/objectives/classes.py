"""Classification. A node's sums are its classes' weights, outputs side by side."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.criteria import registry
from gputree.kernels.jit.pointers import atomic_add
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import ROW, Job
from gputree.kernels.scaling import real_weight, row_weight
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, lists_classes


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
    if lists_classes(job):  # `list_leaf` does, once the node is known to be a leaf
        out.lists[2 * index] = out.lists[2 * index + 1] = 0
    elif job.weights.fractional:
        for k in range(width):
            out.stats[index * width + k] = real_weight(job.weights, scaling, sums[k])
    else:
        for k in range(width):
            out.counts[index * width + k] = sums[k]


@portable
def list_leaf(job: Job, scaling: Array, sums: Array, out: Nodes, index: int) -> None:
    """Record the classes that a leaf holds, in order, where `lists_classes`. A team does this."""
    lists, width, count, place = job.lists, job.channels.n_values, 0, 0
    for channel in range(team.lane(), width, team.lanes()):
        count += sums[channel] > 0
    count = team.total(count)
    if team.lane() == 0:
        place = atomic_add(lists.used, count)
        out.lists[2 * index], out.lists[2 * index + 1] = place, count
    place = team.total(place)
    for first in range(0, width, team.lanes()):
        channel = first + team.lane()
        held = channel < width and sums[channel] > 0
        before, found = team.tally(held)
        if held:
            lists.classes[place + before] = channel
            lists.weights[place + before] = real_weight(job.weights, scaling, sums[channel])
        place += found
