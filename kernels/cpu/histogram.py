"""The CPU's way to fill tables: several features in one pass over a node's rows.

Rows are *staged* a tile at a time: each one's place in the codes, channel and amount are looked up
once, for all the features. A small node is one tile, and is ranked by vector comparisons.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import fixed_point, rng, tables
from gputree.kernels.cpu.compiler import on_cpu
from gputree.kernels.cpu.instructions import add_pair, compare, count_ones, lowest_one, prefetch
from gputree.kernels.job import CELLS, COARSE, MISSING, ROW, SMALL, Job, Node, Work
from gputree.kernels.portable import at, for_cpu
from gputree.kernels.table import Array

TILE = 256


class Scratch(NamedTuple):
    """`Work.own` on the CPU."""

    cancelled: Array  # uint8 (1)
    group: int  # tables in `Work.table`
    features: Array  # int64 (group)
    places: Array  # int64 (TILE): where each staged row's codes start
    channels: Array  # int64 (TILE, shares)
    amounts: Array  # int64 (TILE, shares)
    small_codes: Array  # uint8 (group, SMALL)
    small_values: Array  # float64 (SMALL)
    stored: Array  # int64 (slots, features, CELLS, channels): histograms kept for subtraction
    in_use: Array  # int64 (1): where the node's stored histogram starts, or -1
    sorting: Array  # int64 (4, rows)


@for_cpu(tables.is_cancelled)
def _is_cancelled(work: Work) -> bool:
    return work.own.cancelled[0] != 0


@on_cpu
def _is_paired(job: Job) -> bool:
    """Whether a row adds to both channels of a cell, which then takes one instruction."""
    return job.regression and job.n_channels == 2


@on_cpu
def _stage(job: Job, weights: Array, frame: Array, entries: Array, size: int, own: Scratch) -> None:
    shares = job.n_shares
    if shares == 1:
        for i in range(size):
            own.places[i] = (entries[i] & ROW) * job.bins.stride
            prefetch(at(job.bins.codes, own.places[i]))
            own.channels[i], own.amounts[i] = fixed_point.share(job, weights, frame, entries[i], 0)
        return
    for which in range(shares):
        for i in range(size):
            own.places[i] = (entries[i] & ROW) * job.bins.stride
            prefetch(at(job.bins.codes, own.places[i]))
            channel, amount = fixed_point.share(job, weights, frame, entries[i], which)
            own.channels[i * shares + which], own.amounts[i * shares + which] = channel, amount


@on_cpu
def _add_row(table: Array, cell: int, width: int, own: Scratch, i: int, shares: int) -> None:
    """Add a staged row to a cell; `shares` is 0 for a pair."""
    if shares == 0:
        add_pair(at(table, 2 * cell), at(own.amounts, 2 * i))
    for which in range(i * shares, (i + 1) * shares):
        table[cell * width + own.channels[which]] += own.amounts[which]


@on_cpu
def _add_tile(job: Job, work: Work, out: Array, count: int, size: int, shares: int) -> None:
    own, width, k = work.own, job.n_channels, 0
    # Four tables stay in the first-level cache, and share the loads of each row.
    while k + 4 <= count:
        table, seen = at(out, k * CELLS * width), at(work.seen, k * CELLS)
        f0, f1, f2, f3 = (
            own.features[k],
            own.features[k + 1],
            own.features[k + 2],
            own.features[k + 3],
        )
        for i in range(size):
            row = at(job.bins.codes, own.places[i])
            a, b, c, d = (
                np.int64(row[f0]),
                CELLS + row[f1],
                2 * CELLS + row[f2],
                3 * CELLS + row[f3],
            )
            if shares == 1:
                channel, amount = at(table, own.channels[i]), own.amounts[i]
                channel[a * width] += amount
                channel[b * width] += amount
                channel[c * width] += amount
                channel[d * width] += amount
            else:
                _add_row(table, a, width, own, i, shares)
                _add_row(table, b, width, own, i, shares)
                _add_row(table, c, width, own, i, shares)
                _add_row(table, d, width, own, i, shares)
            seen[a] = seen[b] = seen[c] = seen[d] = 1
        k += 4
    for rest in range(k, count):
        column = at(job.bins.codes, own.features[rest])
        for i in range(size):
            cell = rest * CELLS + column[own.places[i]]
            _add_row(out, cell, width, own, i, shares)
            work.seen[cell] = 1


def fill(
    job: Job,
    weights: Array,
    frame: Array,
    entries: Array,
    n: int,
    work: Work,
    out: Array,
    count: int,
) -> None:
    """Add entries to the tables of the first `count` of `Scratch.features`."""
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        _stage(job, weights, frame, at(entries, first), size, work.own)
        # A constant lets the compiler make a loop for each common case.
        if job.n_shares == 1:
            _add_tile(job, work, out, count, size, 1)
        elif _is_paired(job):
            _add_tile(job, work, out, count, size, 0)
        else:
            _add_tile(job, work, out, count, size, job.n_shares)


for_cpu(fill, inline=False)(fill)


@on_cpu
def fill_stored(
    job: Job, weights: Array, frame: Array, entries: Array, n: int, work: Work, out: Array
) -> None:
    """A histogram of every feature, in the features' own order."""
    size = CELLS * job.n_channels
    for i in range(job.n_features * size):
        out[i] = 0
    for first in range(0, job.n_features, work.own.group):
        count = min(work.own.group, job.n_features - first)
        for k in range(count):
            work.own.features[k] = first + k
        fill(job, weights, frame, entries, n, work, at(out, first * size), count)
    for i in range(work.own.group * CELLS):
        work.seen[i] = 0


@for_cpu(tables.prepare)
def _prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    own = work.own
    if own.in_use[0] >= 0:
        return limit
    count, order = min(limit - slot, own.group), rng.derive(node.key, rng.ORDER)
    for k in range(count):
        own.features[k] = rng.drawn_feature(job.shuffles, job.n_features, order, slot + k)
    if node.n > SMALL:
        fill(job, node.weights, node.frame, node.entries, node.n, work, work.table, count)
    else:
        _stage(job, node.weights, node.frame, node.entries, node.n, own)
        for i in range(node.n):
            row = at(job.bins.codes, own.places[i])
            for k in range(count):
                own.small_codes[k * SMALL + i] = row[own.features[k]]
    return slot + count


@on_cpu
def _list_cells(mask: int, first: int, cells: Array, count: int) -> int:
    while mask:
        cells[count] = first + lowest_one(mask)
        count += 1
        mask &= mask - 1
    return count


@on_cpu
def _holds_several(job: Job, feature: int, code: int) -> bool:
    low, high = tables.bounds_of(job.bins, feature, code)
    return low < high


@on_cpu
def _rank(job: Job, node: Node, work: Work, index: int, feature: int, shares: int) -> int:
    """Rank by bins, and read raw values only where rows share a bin that holds several."""
    own, bins = work.own, job.bins
    codes = at(own.small_codes, index * SMALL)
    live, taken = (1 << node.n) - 1, 0
    if compare(codes, codes[0], SMALL)[1] & live == live and bins.kinds[feature] != COARSE:
        return 0
    coarse = live if bins.kinds[feature] == COARSE else 0
    for i in range(node.n):
        code = codes[i]
        below, equal = compare(codes, code, SMALL)
        rank, tied = count_ones(below & live), equal & coarse
        if tied & (tied - 1) and _holds_several(job, feature, np.int64(code)):
            unread = tied if lowest_one(tied) == i else 0
            while unread:
                j = lowest_one(unread)
                own.small_values[j] = tables.raw_value(bins.raw, node.entries[j] & ROW, feature)
                unread &= unread - 1
            rank += count_ones(compare(own.small_values, own.small_values[i], SMALL)[0] & tied)
        taken |= np.int64(code != MISSING) << rank
        cell = MISSING if code == MISSING else rank
        work.rows[cell] = node.entries[i] & ROW
        _add_row(work.table, cell, job.n_channels, own, i, shares)
    return _list_cells(taken, 0, work.cells, 0)


@for_cpu(tables.tabulate)
def _tabulate(
    job: Job, node: Node, work: Work, slot: int, index: int, feature: int
) -> tuple[Array, int, bool]:
    if node.n <= SMALL:
        if job.n_shares == 1:
            count = _rank(job, node, work, index, feature, 1)
        else:
            count = _rank(job, node, work, index, feature, 0 if _is_paired(job) else job.n_shares)
        return work.table, count, False
    if work.own.in_use[0] >= 0:
        table = at(work.own.stored, work.own.in_use[0] + feature * CELLS * job.n_channels)
        return table, tables.list_occupied(job, node, work, table), True
    seen, count = at(work.seen, index * CELLS), 0
    for first in range(0, CELLS, 64):
        count = _list_cells(compare(at(seen, first), 1, 64)[1], first, work.cells, count)
    count -= seen[MISSING]
    for i in range(CELLS):
        seen[i] = 0
    return at(work.table, index * CELLS * job.n_channels), count, False
