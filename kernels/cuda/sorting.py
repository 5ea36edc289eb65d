"""Sorts one node's raw values: a radix sort by one warp. `long_sorts` has longer nodes'."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns import histograms
from gputree.kernels.columns.values import NO_VALUE, ordinal_at
from gputree.kernels.cuda.warp import ALL, WARP, count_ones
from gputree.kernels.finders import sorted
from gputree.kernels.floats import float_of
from gputree.kernels.jit.cuda import cuda
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import for_cuda, on_cuda
from gputree.kernels.job import ROW, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

CUT_FIELDS = len(sorted.Cut._fields)


@on_cuda
def _digit(value: int, shift: int) -> int:
    return ((value >> shift) & 255) ^ (128 if shift == 56 else 0)


@on_cuda
def _sort_by_digit(source: Array, target: Array, n: int, shift: int, places: Array) -> None:
    """Ordinals come first in each buffer, and their entries `n` further on."""
    for digit in range(team.lane(), 256, WARP):
        places[digit] = 0
    team.sync()
    for i in range(team.lane(), n, WARP):
        atomic_add(at(places, _digit(source[i], shift)), 1)
    team.sync()
    before = 0
    for digit in range(team.lane(), 256, WARP):
        count = np.int64(places[digit])
        through, before = team.running_sum(before, count, False)
        places[digit] = through - count
    for first in range(0, n, WARP):
        team.sync()
        i = min(first + team.lane(), n - 1)
        value, entry, live = source[i], source[n + i], first + team.lane() < n
        digit = _digit(value, shift)
        equal = np.int64(np.uint32(cuda.match_any_sync(ALL, np.int32(digit if live else -1))))
        place = places[digit] + count_ones(equal & ((1 << team.lane()) - 1))
        team.sync()
        if live:
            target[place], target[n + place] = value, entry
            if equal >> team.lane() == 1:
                places[digit] = place + 1
    team.sync()


@for_cuda(histograms.sort_entries)
def _sort_entries(job: Job, node: Node, work: Work, feature: int) -> tuple[Array, Array]:
    """It skips the bytes in which no two values differ, as float32's last three."""
    n = node.n
    source, target = work.own.sorting, at(work.own.sorting, 2 * n)
    ones = zeros = 0
    team.sync()
    for i in range(team.lane(), n, WARP):
        value = ordinal_at(job.bins, node.entries[i] & ROW, feature)
        source[i], source[n + i] = value, node.entries[i]
        # The first two bytes part the signs, and missing values from the rest.
        bits = (value ^ (value >> 63 & (2**48 - 1))) if value != NO_VALUE else value >> 48 << 48
        ones, zeros = ones | bits, zeros | ~bits
    for step in range(5):
        ones |= cuda.shfl_xor_sync(ALL, ones, np.int32(1 << step))
        zeros |= cuda.shfl_xor_sync(ALL, zeros, np.int32(1 << step))
    team.sync()
    for shift in range(0, 64, 8):
        if (ones & zeros) >> shift & 255:
            _sort_by_digit(source, target, n, shift, work.cells)
            source, target = target, source
    return source, at(source, n)


@for_cuda(sorted.best_cut)
def _best_cut(job: Job, node: Node, work: Work, feature: int) -> sorted.Cut:
    if node.n_stored == 0:  # of the nodes that sort, only long ones have stored histograms
        return sorted.sort_and_scan(job, node, work, feature)
    found = work.own.sorting
    return sorted.Cut(float_of(found[0]), found[1], found[2], found[3], found[4])
