"""Half the Poisson deviance."""

import numpy as np

from gputree.kernels.criteria.criterion import Boundary, Criterion, sides, weighted_impurity
from gputree.kernels.floats import mul, x_log_ratio
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.scaling import centre_of, scale_of
from gputree.kernels.work import Node, Work


@portable
def moment(scaled: float, centre: float) -> float:
    """y log(y / top), which lies in (-1, 0] as the scaling keeps y within 1 of the top."""
    return x_log_ratio(centre + scaled, centre + 1.0)


@portable
def _deviance(excess: float, expected: float) -> float:
    """Of a sum that exceeds what was expected."""
    t = excess / expected
    if abs(t) < 1e-3:  # the terms below would cancel
        return mul(mul(excess, t), 1 / 2 - mul(t, 1 / 6 - mul(t, 1 / 12 - mul(t, 1 / 20))))
    return x_log_ratio(expected + excess, expected) - excess


@portable
def _gain(left: int, right: int, centre: float, boundary: Boundary) -> float:
    """The sums are of targets less their centre, which goes back in here."""
    on_left, on_right = np.float64(boundary.left), np.float64(boundary.right)
    if left + mul(centre, on_left) <= 0 or right + mul(centre, on_right) <= 0:
        return np.nan  # a child that sums to zero; such a score is never the best
    weight = boundary.left + boundary.right
    mean = (left + right) / weight + centre
    excess = (mul(np.float64(left), on_right) - mul(np.float64(right), on_left)) / weight
    return _deviance(excess, mul(mean, on_left)) + _deviance(-excess, mul(mean, on_right))


@portable
def score(job: Job, node: Node, work: Work, boundary: Boundary) -> float:
    total = 0.0
    for k in range(node.n_present):
        left, right = sides(job, node, work, boundary, k)
        output = work.present[k]
        centre = mul(centre_of(node.scaling, output), scale_of(node.scaling, output))
        total += mul(_gain(left, right, mul(centre, job.targets.unit), boundary), work.factors[k])
    return total


CRITERION = Criterion(("poisson",), score, weighted_impurity, moment=moment, needs_positive=True)
