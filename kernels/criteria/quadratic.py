"""The score that Gini, chi-square and squared error share: how far the sides' means lie apart."""

from typing import Any

import numpy as np

from gputree.kernels.criteria.criterion import Boundary, sides
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.work import Node, Work


@portable
def _contrast(left: Any, right: Any, left_weight: Any, right_weight: Any) -> Any:
    difference = mul(left, right_weight) - mul(right, left_weight)
    return mul(difference, difference)


@portable
def contrast(left: Any, right: Any, left_weight: Any, right_weight: Any) -> Any:
    """One channel's part of the score. Unlike sums of squares, it does not cancel."""
    return _contrast(np.float64(left), np.float64(right), left_weight, right_weight)


@portable
def paired_score(left: Any, right: Any, left_weight: Any, right_weight: Any) -> Any:
    """Where one channel tells it all. These are floats, or the CPU's vectors of them."""
    return _contrast(left, right, left_weight, right_weight) / mul(left_weight, right_weight)


@portable
def score(job: Job, node: Node, work: Work, boundary: Boundary) -> float:
    on_left, on_right, total = np.float64(boundary.left), np.float64(boundary.right), 0.0
    for k in range(node.n_present):
        left, right = sides(job, node, work, boundary, k)
        total += mul(contrast(left, right, on_left, on_right), work.factors[k])
    return total / mul(on_left, on_right)


@portable
def perfect_gain(weight: float, impurity: float, n_outputs: int) -> float:
    return mul(mul(weight, weight), impurity)
