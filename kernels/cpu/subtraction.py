"""Where every feature is drawn, a larger child's histograms are its parent's less its sibling's.

A thread keeps histograms in a few *places*. A node on its stack holds one of them, or `NOWHERE`.
"""

from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cpu.count import store
from gputree.kernels.cpu.layout import Kept
from gputree.kernels.jit.instructions import count_ones, lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import SMALL, Job
from gputree.kernels.node import START, STOP
from gputree.kernels.scaling import same_scaling, scaling_size
from gputree.kernels.table import Array
from gputree.kernels.work import Work

NOWHERE = -1


@on_cpu
def histograms_at(job: Job, kept: Kept, place: int) -> Array:
    return at(kept.histograms, place * job.bins.n_features * histogram_size(job))


@on_cpu
def _take(kept: Kept) -> int:
    place = lowest_one(kept.free[0])
    kept.free[0] &= kept.free[0] - 1
    return place


@on_cpu
def release(kept: Kept, place: int) -> None:
    if place != NOWHERE:
        kept.free[0] |= 1 << place


@on_cpu
def _count(
    job: Job, work: Work, kept: Kept, place: int, entries: Array, fields: Array, scaling: Array
) -> None:
    size, n_features = scaling_size(job.targets), job.bins.n_features
    for i in range(size):
        kept.scalings[place * size + i] = scaling[i]
    out = histograms_at(job, kept, place)
    store(job, work, entries, fields, scaling, out, n_features, 0, n_features)


@on_cpu
def provide(
    job: Job, work: Work, kept: Kept, place: int, entries: Array, fields: Array, scaling: Array
) -> int:
    """The place of an open node's histograms, in its own scaling, given the place it inherited."""
    if place == NOWHERE:
        # A second place must stay free, for the smaller child.
        if fields[STOP] - fields[START] <= kept.least_rows or count_ones(kept.free[0]) < 2:
            return NOWHERE
        place = _take(kept)
    elif same_scaling(job.targets, at(kept.scalings, place * scaling_size(job.targets)), scaling):
        return place
    _count(job, work, kept, place, entries, fields, scaling)
    return place


@on_cpu
def hand_down(
    job: Job,
    work: Work,
    kept: Kept,
    place: int,
    entries: Array,
    left: Array,
    right: Array,
    scaling: Array,
) -> tuple[int, int]:
    """Turn a split node's histograms into its children's, and return their places."""
    n_left, n_right = left[STOP] - left[START], right[STOP] - right[START]
    if place == NOWHERE or not kept.free[0] or max(n_left, n_right) <= kept.least_rows:
        release(kept, place)
        return NOWHERE, NOWHERE
    other = _take(kept)
    _count(job, work, kept, other, entries, left if n_left <= n_right else right, scaling)
    larger, smaller = histograms_at(job, kept, place), histograms_at(job, kept, other)
    for i in range(job.bins.n_features * histogram_size(job)):
        larger[i] -= smaller[i]
    if min(n_left, n_right) <= SMALL:
        release(kept, other)
        other = NOWHERE
    return (other, place) if n_left <= n_right else (place, other)
