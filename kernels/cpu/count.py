"""Histograms by bin: several features in one pass over a node's rows.

Rows are *staged* a tile at a time: each one's codes, channels and amounts are looked up once, for
all the features.
"""

import numpy as np

from gputree.kernels import node, rng, search
from gputree.kernels.columns import fine, histograms
from gputree.kernels.columns.sparse import is_sparse
from gputree.kernels.columns.values import codes_at, row_start
from gputree.kernels.cpu.layout import TILE, LargeNodes, Scratch
from gputree.kernels.jit.instructions import add_pair, compare, lowest_one, prefetch
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_layout, by_objective, for_cpu, on_cpu, on_cpu_call
from gputree.kernels.job import CELLS, MISSING, ROW, SMALL, Bins, Job
from gputree.kernels.node import KEY, NODE_FIELDS, START, STOP
from gputree.kernels.objectives.sums import term
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

PAIR = 0  # in place of a number of terms: a row adds to both channels of a cell, in one instruction


@on_cpu
def terms_or_pair(job: Job) -> int:
    return PAIR if job.targets.regression and job.channels.width == 2 else job.channels.n_terms


@on_cpu
@by_objective
def stage(
    job: Job, weights: Array, scaling: Array, entries: Array, size: int, own: Scratch
) -> None:
    n_terms = job.channels.n_terms
    for which in range(n_terms):
        for i in range(size):
            own.starts[i] = row_start(job.bins, entries[i] & ROW)
            prefetch(codes_at(job.bins, own.starts[i]))
            channel, amount = term(job, weights, scaling, entries[i], which)
            own.channels[i * n_terms + which], own.amounts[i * n_terms + which] = channel, amount


@on_cpu
def add_row(sums: Array, cell: int, width: int, own: Scratch, i: int, n_terms: int) -> None:
    """Add a staged row to a cell."""
    if n_terms == PAIR:
        add_pair(at(sums, 2 * cell), at(own.amounts, 2 * i))
    for which in range(i * n_terms, (i + 1) * n_terms):
        sums[cell * width + own.channels[which]] += own.amounts[which]


@on_cpu
@by_objective
def add_staged(job: Job, sums: Array, cell: int, own: Scratch, i: int) -> None:
    if job.channels.n_terms == 1:  # a constant, for the commonest case
        add_row(sums, cell, job.channels.width, own, i, 1)
    else:
        add_row(sums, cell, job.channels.width, own, i, terms_or_pair(job))


@on_cpu
def _add_four(
    bins: Bins, own: Scratch, k: int, sums: Array, seen: Array, width: int, size: int, n_terms: int
) -> None:
    """Four histograms stay in the first-level cache, and share the loads of each row."""
    f0, f1, f2, f3 = own.features[k], own.features[k + 1], own.features[k + 2], own.features[k + 3]
    for i in range(size):
        row = codes_at(bins, own.starts[i])
        a, b, c, d = np.int64(row[f0]), CELLS + row[f1], 2 * CELLS + row[f2], 3 * CELLS + row[f3]
        if n_terms == 1:
            channel, amount = at(sums, own.channels[i]), own.amounts[i]
            channel[a * width] += amount
            channel[b * width] += amount
            channel[c * width] += amount
            channel[d * width] += amount
        else:
            add_row(sums, a, width, own, i, n_terms)
            add_row(sums, b, width, own, i, n_terms)
            add_row(sums, c, width, own, i, n_terms)
            add_row(sums, d, width, own, i, n_terms)
        seen[a] = seen[b] = seen[c] = seen[d] = 1


@on_cpu
def _add_tile(job: Job, work: Work, out: Array, count: int, size: int, n_terms: int) -> None:
    own, width = work.own, job.channels.width
    for k in range(0, count - 3, 4):
        sums, seen = at(out, k * CELLS * width), at(work.seen, k * CELLS)
        _add_four(job.bins, own, k, sums, seen, width, size, n_terms)
    for k in range(count & ~3, count):
        feature = own.features[k]
        for i in range(size):
            cell = k * CELLS + codes_at(job.bins, own.starts[i])[feature]
            add_row(out, cell, width, own, i, n_terms)
            work.seen[cell] = 1


@on_cpu_call
@by_objective
def fill(
    job: Job,
    work: Work,
    entries: Array,
    n: int,
    weights: Array,
    scaling: Array,
    out: Array,
    count: int,
) -> None:
    """Add entries to the histograms of the first `count` of `Scratch.features`."""
    for first in range(0, n, TILE):
        size = min(TILE, n - first)
        stage(job, weights, scaling, at(entries, first), size, work.own)
        # A constant lets the compiler make a loop for each common case.
        if job.channels.n_terms == 1:
            _add_tile(job, work, out, count, size, 1)
        elif terms_or_pair(job) == PAIR:
            _add_tile(job, work, out, count, size, PAIR)
        else:
            _add_tile(job, work, out, count, size, job.channels.n_terms)


@on_cpu
@by_layout
def store(
    job: Job,
    work: Work,
    entries: Array,
    fields: Array,
    scaling: Array,
    stored: Array,
    n_stored: int,
    first: int,
    stop: int,
) -> None:
    """Count a node's stored histograms from `first` to `stop`."""
    own, size = work.own, histograms.histogram_size(job)
    rows, n = at(entries, fields[START]), fields[STOP] - fields[START]
    while first < stop:
        count, out = min(own.at_once, stop - first), at(stored, first * size)
        for k in range(count):
            own.features[k] = histograms.stored_feature(job, fields[KEY], n_stored, first + k)
        for i in range(count * size):
            out[i] = 0
        fill(job, work, rows, n, node.weights_of(job, fields), scaling, out, count)
        first += count
    for i in range(own.at_once * CELLS):
        work.seen[i] = 0


@on_cpu
def stored_of(job: Job, large: LargeNodes, index: int) -> Array:
    return at(large.stored, index * large.n_stored * histograms.histogram_size(job))


@on_cpu
def count_part(job: Job, work: Work, entries: Array, large: LargeNodes, task: int) -> None:
    index, part, n_stored = task // large.n_parts, task % large.n_parts, large.n_stored
    fields, stored = at(large.nodes, index * NODE_FIELDS), stored_of(job, large, index)
    if large.counted[index]:
        scaling = node.totals_of(job, large.totals, index).scalings
        first, stop = n_stored * part // large.n_parts, n_stored * (part + 1) // large.n_parts
        store(job, work, entries, fields, scaling, stored, n_stored, first, stop)


def stores_histograms(bins: Bins) -> bool:
    """Not where most of them would be of constant features."""
    return not (bins.any_skipped or is_sparse(bins))


@on_cpu
def _is_skipped(bins: Bins, feature: int) -> bool:
    return bins.any_skipped and bins.skipped[feature] != 0


@for_cpu(search.next_slot)
def _next_slot(
    job: Job, node: Node, work: Work, slot: int, first: int, stop: int, has_split: bool
) -> int:
    bins, order = job.bins, rng.order_of(node.key)
    end = min(stop, job.rules.max_features) if has_split else stop
    while bins.any_skipped and slot < end:
        if not bins.skipped[rng.drawn_feature(job.rules.shuffles, bins.n_features, order, slot)]:
            break
        slot += 1
    return slot


@for_cpu(histograms.prepare)
def _prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    """A small node is one tile. Its codes are gathered by feature, to be ranked."""
    own = work.own
    count, order = 0, rng.order_of(node.key)
    while slot < limit and count < own.at_once:
        feature = rng.drawn_feature(job.rules.shuffles, job.bins.n_features, order, slot)
        own.features[count] = feature
        slot, count = slot + 1, count + (not _is_skipped(job.bins, feature))
    if node.small:
        stage(job, node.weights, node.scaling, node.entries, node.n, own)
        for i in range(node.n):
            row = codes_at(job.bins, own.starts[i])
            for k in range(count):
                own.small_codes[k * SMALL + i] = row[own.features[k]]
    else:
        fill(job, work, node.entries, node.n, node.weights, node.scaling, work.histograms, count)
    return slot


@for_cpu(fine.stored_fine)
def _stored_fine(job: Job, node: Node, place: int) -> tuple[bool, Array, Array]:
    """One thread counts a fine histogram as it searches, unless the rows are all in shards."""
    sums, extremes = fine.stored_beside(job, node.stored, node.n_stored, place)
    return job.bins.raw.n_rows == 0, sums, extremes


@on_cpu
def list_cells(mask: int, first: int, cells: Array, count: int) -> int:
    """Append the places of a mask's bits, from `first`, to `count` listed cells."""
    while mask:
        cells[count] = first + lowest_one(mask)
        count += 1
        mask &= mask - 1
    return count


@for_cpu(histograms.list_seen)
def _list_seen(work: Work, index: int) -> int:
    seen, count = at(work.seen, index * CELLS), 0
    for first in range(0, CELLS, 64):
        count = list_cells(compare(at(seen, first), 1, 64)[1], first, work.cells, count)
    count -= seen[MISSING]
    for i in range(CELLS):
        seen[i] = 0
    return count
