"""What a criterion must supply, and what it is given to work with.

A criterion scores a *boundary*: the split of a node after one cell of a histogram. It takes the
integer sums on each side a channel at a time. Scores rank the boundaries of one node, in its units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


class Boundary(NamedTuple):
    cell: Array  # the last cell on its left
    left: int  # the weight on each side
    right: int
    valid: bool  # if not, the sums may be nonsense, and the score is ignored


class Criterion(NamedTuple):
    """Its functions are `portable`, but for `lookup`. Of `impurity` and `moment` it has one."""

    names: tuple[str, ...]
    # (job, node, work, boundary): higher is better, and a split that gains nothing scores 0.
    score: Callable[..., float] | None
    # (the node's weight, its impurity summed over the outputs, their number): the score of a split
    # into pure children.
    perfect_gain: Callable[..., float] | None
    # For classes, (weights, start, stop): the impurity of `weights[start:stop]`, from which
    # classes of no weight may be left out.
    impurity: Callable[..., float] | None = None
    # For regression, (scaled target, scaled centre): the part of a row's loss that its node's mean
    # does not enter, within [-1, 1]. The impurity is its mean, less its value at the mean target.
    moment: Callable[..., float] | None = None
    squares_targets: bool = False  # whether the impurity goes with the targets' square
    needs_positive: bool = False  # whether no target may be negative, nor a child's all be zero
    factor: Callable[..., float] | None = None  # (a class's weight): its `Work.factors`, if not 1
    quadratic: bool = False  # whether two classes, or one output, rank as by `contrast`
    scores_loss: bool = False  # whether it is a perfect split that scores 0, and others less
    borrowed_impurity: str | None = None  # if the score is no fall in impurity, whose it reports
    medians: bool = False  # whether nodes hold medians; if so, it has no function here
    lookup: Callable[[], np.ndarray] = lambda: np.empty(0)  # makes `Rules.lookup`

    @property
    def regression(self) -> bool:
        return self.medians or self.moment is not None


@portable
def sides(job: Job, node: Node, work: Work, boundary: Boundary, k: int) -> tuple[int, int]:
    """The k-th present channel's sums on the left and on the right.

    This advances the scan, so a score calls it once for each k, in every lane, valid or not.
    """
    channel = work.present[k]
    left = team.running_sum(work.carry[channel], boundary.cell[channel], job.channels.long)[0]
    team.sync()
    if team.lane() == team.lanes() - 1:
        work.carry[channel] = left
    return left, node.sums[channel] - left


@portable
def is_dense(job: Job, node: Node) -> bool:
    """Whether a lone lane sweeps every class, in vectors, faster than it picks the present."""
    many = job.channels.n_values >= 16 and 6 * node.n_present > job.channels.n_values
    return team.lanes() == 1 and many and job.targets.n_outputs == 1


@portable
def weighted_impurity(weight: float, impurity: float, n_outputs: int) -> float:
    """The `perfect_gain` of a score that is the fall in weight times impurity."""
    return mul(weight, impurity)
