"""The commonest jobs, for which a kernel is compiled with some of `Job`'s fields as constants.

The compiler then drops what those jobs never run, which frees registers. Every other job shares
a general kernel, so there are few kernels to compile. The source is the same for all.
"""

from operator import attrgetter
from typing import Any

from gputree.kernels.criteria.registry import number_of
from gputree.kernels.jit.hints import assumption
from gputree.kernels.job import Job

_PLAIN = {
    "rules.random": False,
    "bins.set_words": 0,
    "targets.n_outputs": 1,
    "weights.fractional": False,
    "weights.unit": 1.0,
    "rules.min_leaf": 1,
    "rules.min_weight_fraction": 0.0,
    "rules.min_decrease": 0.0,
}
_CLASSES = {
    **_PLAIN,
    "rules.criterion": number_of("gini"),
    "targets.regression": False,
    "channels.long": False,
    "channels.n_terms": 1,
}
_MEAN = {
    **_PLAIN,
    "rules.criterion": number_of("squared_error"),
    "targets.regression": True,
    "channels.long": True,
    "channels.n_terms": 2,
}
PROFILES: list[dict[str, Any]] = [
    {**_CLASSES, "channels.n_values": 2, "channels.width": 2},
    _CLASSES,
    {**_MEAN, "channels.n_values": 1, "channels.width": 2},
    {"rules.random": False},
    {"rules.random": True},
]
GENERAL = len(PROFILES) - 2  # and the one after it
assume = assumption(PROFILES)
_TESTS = [(attrgetter(*known), tuple(known.values())) for known in PROFILES[:GENERAL]]


def profile_of(job: Job) -> int:
    plain = (number for number, (read, constants) in enumerate(_TESTS) if read(job) == constants)
    return next(plain, GENERAL + job.rules.random)
