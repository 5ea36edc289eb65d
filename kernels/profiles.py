"""The commonest jobs, for which a kernel is compiled with some of `Job`'s fields as constants.

The compiler then drops what those jobs never run, which frees registers. Every other job shares
a general kernel, so there are few kernels to compile. The source is the same for all.
"""

from operator import attrgetter
from typing import Any

from gputree.kernels.columns.sparse import is_sparse
from gputree.kernels.criteria.registry import number_of
from gputree.kernels.jit.hints import assumption
from gputree.kernels.job import Job

_PLAIN = {
    "rules.random": False,
    "bins.set_words": 0,
    "bins.any_skipped": False,
    "targets.n_outputs": 1,
    "weights.fractional": False,
    "weights.unit": 1.0,
    "rules.min_leaf": 1,
    "rules.min_weight_fraction": 0.0,
    "rules.min_decrease": 0.0,
    "rules.monotone": False,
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
_TWO_CLASSES = {**_CLASSES, "channels.n_values": 2, "channels.width": 2}
_ONE_MEAN = {**_MEAN, "channels.n_values": 1, "channels.width": 2}
_MONOTONE = {"rules.monotone": True, "targets.n_outputs": 1}
_PLAIN_PROFILES = [
    _TWO_CLASSES,
    _CLASSES,
    _ONE_MEAN,
    _TWO_CLASSES | _MONOTONE,
    _ONE_MEAN | _MONOTONE,
]
_MEDIANS = {
    "rules.criterion": number_of("absolute_error"),
    "targets.regression": True,
    "channels.long": True,
}
# Constraints cost registers, which their one mean or two classes give back.
_GENERAL_PROFILES = [
    {"rules.random": random, **known}
    for known in (
        _MEDIANS,
        {"rules.monotone": False},
        {**_MONOTONE, "targets.regression": False, "channels.n_values": 2},
        {**_MONOTONE, "targets.regression": True, "channels.n_values": 1},
    )
    for random in (False, True)
]
PROFILES: list[dict[str, Any]] = [*_PLAIN_PROFILES, *_GENERAL_PROFILES]
GENERAL = len(_PLAIN_PROFILES)  # the first of them
# These pay only in the CPU's growth kernel, whose time goes on small nodes and on single rows.
_CPU_PROFILES = [
    _TWO_CLASSES | {"rules.random": True},
    _ONE_MEAN | {"rules.random": True},
    {k: v for k, v in _ONE_MEAN.items() if k != "weights.unit"} | {"weights.fractional": True},
]
assume = assumption(PROFILES + _CPU_PROFILES)
_TESTS = [(attrgetter(*known), tuple(known.values())) for known in PROFILES + _CPU_PROFILES]


def profile_of(job: Job, first: int = 0) -> int:
    """The first that fits, from `first` on."""
    if is_sparse(job.bins):  # its kernels are compiled apart, so they are kept few
        first = GENERAL
    tests = enumerate(_TESTS[first:], first)
    return next(number for number, (read, constants) in tests if read(job) == constants)


def cpu_profile_of(job: Job) -> int:
    tests = enumerate(() if is_sparse(job.bins) else _TESTS[len(PROFILES) :], len(PROFILES))
    return next((n for n, (read, constants) in tests if read(job) == constants), profile_of(job))
