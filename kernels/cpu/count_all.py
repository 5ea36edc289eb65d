"""Histograms of a run of neighbouring features, which is how a node counts them all.

This is the hot loop of shallow trees. A tile's codes are copied side by side. Eight histograms at
a time then stay in the first-level cache, and meanwhile the next tile is fetched.
"""

from gputree.kernels.columns.values import codes_at
from gputree.kernels.cpu.layout import COPIED, Scratch
from gputree.kernels.cpu.staging import (
    CACHED_ROWS,
    PAIR,
    add_row,
    ask_for,
    held,
    stage,
    terms_or_pair,
)
from gputree.kernels.jit.instructions import copy_bytes
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import CELLS, Job
from gputree.kernels.table import Array

_GROUP = 8
_BURST = 16  # rows that are counted between two rounds of prefetches


@on_cpu
def _copy_codes(job: Job, own: Scratch, size: int, first: int, count: int) -> None:
    last_whole = own.n_codes - first - COPIED  # a copy may pass its row's end, but not the table's
    for i in range(size):
        codes, copy = at(codes_at(job.bins, own.starts[i]), first), at(own.copied, i * COPIED)
        if own.starts[i] <= last_whole:
            copy_bytes(copy, codes, COPIED)
        else:
            for k in range(count):
                copy[k] = codes[k]


@on_cpu
def _add_rows(
    own: Scratch, codes: Array, sums: Array, width: int, i: int, stop: int, count: int, n_terms: int
) -> None:
    while i < stop:
        row, terms = at(codes, i * COPIED), held(own, i, n_terms)
        for k in range(count):
            add_row(at(sums, k * CELLS * width), row[k], width, own, i, n_terms, terms)
        i += 1


@on_cpu
def _add_group(
    own: Scratch, codes: Array, sums: Array, width: int, i: int, stop: int, count: int, n_terms: int
) -> None:
    """Constants unroll the loop over features."""
    if count == _GROUP:
        _add_rows(own, codes, sums, width, i, stop, _GROUP, n_terms)
    elif count == _GROUP // 2:
        _add_rows(own, codes, sums, width, i, stop, _GROUP // 2, n_terms)
    else:
        _add_rows(own, codes, sums, width, i, stop, 1, n_terms)


@on_cpu
def takes(job: Job) -> bool:
    return terms_or_pair(job) <= 1


@on_cpu
def fill(
    job: Job,
    own: Scratch,
    entries: Array,
    n: int,
    weights: Array,
    scaling: Array,
    out: Array,
    feature: int,
    count: int,
) -> None:
    """Add entries to the histograms of at most `COPIED` features, from `feature` on."""
    width, per_burst = job.channels.width, _BURST // max(1, count // _GROUP)
    for first in range(0, n, own.tile):
        size = min(own.tile, n - first)
        stage(job, weights, scaling, at(entries, first), size, own)
        _copy_codes(job, own, size, feature, count)
        ahead, k = first + size, 0
        last = min(ahead + size, n) if n > CACHED_ROWS else 0
        while k < count:
            group = (
                _GROUP if count - k >= _GROUP else _GROUP // 2 if count - k >= _GROUP // 2 else 1
            )
            codes, sums = at(own.copied, k), at(out, k * CELLS * width)
            for i in range(0, size, _BURST):
                for later in range(ahead, min(ahead + per_burst, last)):
                    ask_for(job, weights, entries[later], feature, feature + count - 1)
                ahead, stop = ahead + per_burst, min(i + _BURST, size)
                if terms_or_pair(job) == PAIR:
                    _add_group(own, codes, sums, 2, i, stop, group, PAIR)
                else:
                    _add_group(own, codes, sums, width, i, stop, group, 1)
            k += group
