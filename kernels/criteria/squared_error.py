"""The variance of the targets."""

from gputree.kernels.criteria import quadratic
from gputree.kernels.criteria.criterion import Criterion
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import portable


@portable
def moment(scaled: float, centre: float) -> float:
    return mul(scaled, scaled)


CRITERION = Criterion(
    ("squared_error", "friedman_mse"),
    quadratic.score,
    quadratic.perfect_gain,
    moment=moment,
    squares_targets=True,
    quadratic=True,
)
