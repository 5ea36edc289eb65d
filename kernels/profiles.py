"""The commonest jobs, for which a kernel is compiled with some of `Job`'s fields as constants.

The compiler then drops what those jobs never run, which frees registers. Every other job shares
a general kernel, so there are few kernels to compile. The source is the same for all.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from gputree.kernels.criteria import GINI, SQUARED_ERROR
from gputree.kernels.job import Job

_PLAIN = {
    "words": 0,
    "n_outputs": 1,
    "fractional": False,
    "weight_unit": 1.0,
    "random": False,
    "min_leaf": 1,
    "min_weight_fraction": 0.0,
    "floor": 0.0,
}
_CLASSES = {**_PLAIN, "regression": False, "wide": False, "criterion": GINI, "n_shares": 1}
_TARGET = {**_PLAIN, "regression": True, "wide": True, "criterion": SQUARED_ERROR, "n_shares": 2}
PROFILES: list[dict[str, Any]] = [
    {**_CLASSES, "n_values": 2, "n_channels": 2},
    _CLASSES,
    {**_TARGET, "n_values": 1, "n_channels": 2},
    {"random": False},
    {"random": True},
]
GENERAL = len(PROFILES) - 2  # and the one after it


def profile_of(job: Job) -> int:
    fields = job._asdict().items()
    return next(i for i, known in enumerate(PROFILES) if known.items() <= fields)


@intrinsic(prefer_literal=True)
def assume(_: Any, job: Any, profile: Any) -> Any:
    """The job, with the constants of a profile that it has."""
    if not isinstance(profile, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        for name, constant in PROFILES[profile.literal_value].items():
            place = Job._fields.index(name)
            value = builder.insert_value(value, context.get_constant(job[place], constant), place)
        return value

    return job(job, profile), build
