"""The GPU's way to fill a searching warp's tables, and to sort a node."""

from typing import NamedTuple

import numpy as np

from gputree.kernels import fixed_point, rng, tables, team
from gputree.kernels.cuda.compiler import cuda, for_cuda, on_cuda
from gputree.kernels.cuda.warp import ALL, WARP, ballot, count_ones, of_lane
from gputree.kernels.job import CELLS, COARSE, MISSING, ROW, SMALL, Job, Node, Work
from gputree.kernels.portable import at, atomic_add
from gputree.kernels.table import Array


class Scratch(NamedTuple):
    """`Work.own` on the GPU."""

    group: int  # tables in `Work.table`
    features: Array  # int32 (group)
    is_stored: bool  # whether the node's first `max_features` slots are in `stored`
    stored: Array
    sorting: Array  # int64 (4, the node's rows)


@for_cuda(tables.is_cancelled)
def _is_cancelled(work: Work) -> bool:
    return False  # the host hears Ctrl-C between levels


@for_cuda(tables.prepare)
def _prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    own = work.own
    if node.n <= SMALL or (own.is_stored and slot < job.max_features):
        return limit
    count, order = min(limit - slot, own.group), rng.derive(node.key, rng.ORDER)
    if team.lane() < count:
        feature = rng.drawn_feature(job.shuffles, job.n_features, order, slot + team.lane())
        own.features[team.lane()] = feature
    team.sync()
    for i in range(team.lane(), node.n, WARP):
        entry = node.entries[i]
        codes = at(job.bins.codes, (entry & ROW) * job.bins.stride)
        for which in range(job.n_shares):
            channel, amount = fixed_point.share(job, node.weights, node.frame, entry, which)
            for k in range(count):
                cell = k * CELLS + codes[own.features[k]]
                team.add(work.table, cell * job.n_channels + channel, amount, job.wide)
                work.seen[cell] = 1
    team.sync()
    return slot + count


@on_cuda
def _rank(job: Job, node: Node, work: Work, feature: int) -> int:
    """A lane owns a row. Raw values are read only if rows share a bin that may hold several."""
    bins, live = job.bins, team.lane() < node.n
    entry = node.entries[min(team.lane(), node.n - 1)]
    code = np.int32(bins.codes[(entry & ROW) * bins.stride + feature] if live else CELLS)
    equal, rank = np.uint32(cuda.match_any_sync(ALL, code)), 0
    if bins.kinds[feature] == COARSE and ballot(code < MISSING and count_ones(equal) > 1):
        key = tables.sorting_key(bins, entry & ROW, feature) if live else tables.NO_VALUE
        equal = np.uint32(cuda.match_any_sync(ALL, key))
        for other in range(node.n):
            rank += of_lane(key, other) < key
    else:
        for other in range(node.n):
            rank += of_lane(code, other) < code
    leads = code < MISSING and equal & ((1 << team.lane()) - 1) == 0
    if live:
        tables.deposit(job, node, entry, work.table, MISSING if code == MISSING else rank)
    if leads:
        work.rows[rank], work.seen[rank] = entry & ROW, 1
    team.sync()
    return _list_seen(work.seen, SMALL, work.cells)


@on_cuda
def _list_seen(seen: Array, size: int, cells: Array) -> int:
    count = 0
    for first in range(0, size, WARP):
        cell = first + team.lane()
        occupied = seen[cell] != 0 and cell != MISSING
        before, found = team.tally(occupied)
        if occupied:
            cells[count + before] = cell
        seen[cell] = 0
        count += found
    team.sync()
    return count


@for_cuda(tables.tabulate)
def _tabulate(
    job: Job, node: Node, work: Work, slot: int, index: int, feature: int
) -> tuple[Array, int, bool]:
    size = CELLS * job.n_channels
    if node.n <= SMALL:
        return work.table, _rank(job, node, work, feature), False
    if work.own.is_stored and slot < job.max_features:
        table = at(
            work.own.stored, (feature if job.max_features == job.n_features else slot) * size
        )
        return table, tables.list_occupied(job, node, work, table), True
    count = _list_seen(at(work.seen, index * CELLS), CELLS, work.cells)
    return at(work.table, index * size), count, False


@on_cuda
def _digit(key: int, shift: int) -> int:
    return ((key >> shift) & 255) ^ (128 if shift == 56 else 0)


@on_cuda
def _sort_by_digit(source: Array, target: Array, n: int, shift: int, places: Array) -> None:
    """Keys come first in each buffer, and their entries `n` further on."""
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
        key, entry, live = source[i], source[n + i], first + team.lane() < n
        digit = _digit(key, shift)
        equal = np.int64(np.uint32(cuda.match_any_sync(ALL, np.int32(digit if live else -1))))
        place = places[digit] + count_ones(equal & ((1 << team.lane()) - 1))
        team.sync()
        if live:
            target[place], target[n + place] = key, entry
            if equal >> team.lane() == 1:
                places[digit] = place + 1
    team.sync()


@for_cuda(tables.sort_entries)
def _sort_entries(job: Job, node: Node, work: Work, feature: int) -> tuple[Array, Array]:
    """A radix sort that skips the bytes in which no two values differ, as float32's last three."""
    n = node.n
    source, target = work.own.sorting, at(work.own.sorting, 2 * n)
    ones = zeros = 0
    team.sync()
    for i in range(team.lane(), n, WARP):
        key = tables.sorting_key(job.bins, node.entries[i] & ROW, feature)
        source[i], source[n + i] = key, node.entries[i]
        # The first two bytes part the signs, and missing values from the rest.
        bits = (key ^ (key >> 63 & (2**48 - 1))) if key != tables.NO_VALUE else key >> 48 << 48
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
