"""Gini impurity, which is the squared error of one-hot labels."""

import numpy as np

from gputree.kernels.criteria import quadratic
from gputree.kernels.criteria.criterion import Boundary, Criterion, is_dense, sides
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


@portable
def impurity(weights: Array, start: int, stop: int) -> float:
    total = result = 0.0
    for k in range(start, stop):
        total += weights[k]
    for k in range(start, stop):
        result += mul(weights[k] / total, (total - weights[k]) / total)
    return result


@portable
def _square(count: int) -> int:
    """Counts fit 32 bits, and saying so makes the product cheap."""
    return np.int64(np.int32(count)) * np.int64(np.int32(count))


@portable
def score(job: Job, node: Node, work: Work, boundary: Boundary) -> float:
    """Where the weights are counts, from exact sums of their squares."""
    if job.channels.long or job.targets.n_outputs > 1:
        return quadratic.score(job, node, work, boundary)
    lefts = rights = 0
    if is_dense(job, node):
        for channel in range(job.channels.n_values):
            left = work.carry[channel] = work.carry[channel] + boundary.cell[channel]
            lefts, rights = lefts + _square(left), rights + _square(node.sums[channel] - left)
    else:
        for k in range(node.n_present):
            left, right = sides(job, node, work, boundary, k)
            lefts, rights = lefts + _square(left), rights + _square(right)
    on_left, on_right = np.float64(boundary.left), np.float64(boundary.right)
    return mul(lefts / on_left + rights / on_right, on_left + on_right) - node.squares


CRITERION = Criterion(("gini",), score, quadratic.perfect_gain, impurity, quadratic=True)
