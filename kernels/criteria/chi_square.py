"""Pearson's statistic of sides by classes: Gini's terms, each divided by its class's weight."""

import numpy as np

from gputree.kernels.criteria import gini, quadratic
from gputree.kernels.criteria.criterion import Criterion
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import portable


@portable
def factor(weight: int) -> float:
    return 1.0 / weight


@portable
def perfect_gain(weight: float, impurity: float, n_outputs: int) -> float:
    return mul(weight, np.float64(n_outputs))


CRITERION = Criterion(
    ("chi_square",),
    quadratic.score,
    perfect_gain,
    gini.impurity,
    factor=factor,
    quadratic=True,
    borrowed_impurity="gini",
)
