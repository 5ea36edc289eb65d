"""Entropy. Impurities are in bits, and scores in nats."""

import functools

import numpy as np

from gputree.kernels.criteria.criterion import Boundary, Criterion, sides
from gputree.kernels.floats import LN2, log, mul, x_log_ratio
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

_TABULATED = 4096


@functools.cache
def lookup() -> np.ndarray:
    x = np.arange(_TABULATED, dtype=np.float64)
    return x * log(np.maximum(x, 1))


@portable
def _x_log_x(x: int, tabulated: Array) -> float:
    return tabulated[x] if x < _TABULATED else mul(np.float64(x), log(np.float64(x)))


@portable
def impurity(weights: Array, start: int, stop: int) -> float:
    total = result = 0.0
    for k in range(start, stop):
        total += weights[k]
    for k in range(start, stop):
        result -= x_log_ratio(weights[k] / total, 1.0) / LN2
    return result


@portable
def score(job: Job, node: Node, work: Work, boundary: Boundary) -> float:
    tabulated, total = job.rules.lookup, 0.0
    for k in range(node.n_present):
        left, right = sides(job, node, work, boundary, k)
        if boundary.valid:
            total += _x_log_x(left, tabulated) + _x_log_x(right, tabulated)
    if boundary.valid:
        weights = _x_log_x(boundary.left, tabulated) + _x_log_x(boundary.right, tabulated)
        total -= mul(weights, np.float64(job.targets.n_outputs))
    return total


@portable
def perfect_gain(weight: float, impurity: float, n_outputs: int) -> float:
    return mul(weight, mul(impurity, LN2))


CRITERION = Criterion(
    ("entropy", "log_loss"), score, perfect_gain, impurity, scores_loss=True, lookup=lookup
)
