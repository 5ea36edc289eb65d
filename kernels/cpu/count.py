"""Histograms by bin: several features in one pass over a node's rows."""

from gputree.kernels import node, rng, search
from gputree.kernels.columns import histograms
from gputree.kernels.columns.sparse import is_sparse
from gputree.kernels.columns.values import codes_at
from gputree.kernels.cpu import count_all
from gputree.kernels.cpu.layout import COPIED, STAGED, UNSCREENED, WINNER, LargeNodes
from gputree.kernels.cpu.screen import is_plain
from gputree.kernels.cpu.staging import (
    CACHED_ROWS,
    PAIR,
    add_row,
    ask_for,
    held,
    stage,
    stage_node,
    terms_or_pair,
)
from gputree.kernels.jit.instructions import compare, lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_layout, by_objective, for_cpu, on_cpu, on_cpu_call
from gputree.kernels.job import CELLS, MISSING, SMALL, Bins, Job
from gputree.kernels.node import KEY, NODE_FIELDS, START, STOP
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


@on_cpu
def _add_drawn(job: Job, work: Work, out: Array, count: int, i: int, n_terms: int) -> None:
    own = work.own
    row, terms = codes_at(job.bins, own.starts[i]), held(own, i, n_terms)
    for k in range(count):
        cell = k * CELLS + row[own.features[k]]
        add_row(out, cell, job.channels.width, own, i, n_terms, terms)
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
    own = work.own
    for first in range(0, n, own.tile):
        size = min(own.tile, n - first)
        stage(job, weights, scaling, at(entries, first), size, own)
        n_ahead = n - first - size if n > CACHED_ROWS else 0
        for i in range(size):
            if i < n_ahead:
                ask_for(
                    job,
                    weights,
                    entries[first + size + i],
                    own.features[0],
                    own.features[count - 1],
                )
            # A constant lets the compiler make a loop for each common case.
            if job.channels.n_terms == 1:
                _add_drawn(job, work, out, count, i, 1)
            elif terms_or_pair(job) == PAIR:
                _add_drawn(job, work, out, count, i, PAIR)
            else:
                _add_drawn(job, work, out, count, i, job.channels.n_terms)
    own.state[STAGED] = n <= own.tile


@on_cpu_call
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
    own, size, weights = work.own, histograms.histogram_size(job), node.weights_of(job, fields)
    rows, n = at(entries, fields[START]), fields[STOP] - fields[START]
    in_order = n_stored == job.bins.n_features and count_all.takes(job)
    while first < stop:
        count, out = (
            min(COPIED if in_order else own.at_once, stop - first),
            at(stored, first * size),
        )
        for i in range(count * size):
            out[i] = 0
        if in_order:
            count_all.fill(job, own, rows, n, weights, scaling, out, first, count)
        else:
            for k in range(count):
                own.features[k] = histograms.stored_feature(job, fields[KEY], n_stored, first + k)
            fill(job, work, rows, n, weights, scaling, out, count)
            for i in range(count * CELLS):
                work.seen[i] = 0
        first += count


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
def _is_passed_over(job: Job, work: Work, slot: int, feature: int) -> bool:
    """Whether its feature is constant, or has lost in the node's screening."""
    winner = work.own.state[WINNER]
    if winner != UNSCREENED and slot < job.rules.max_features:
        return slot != winner and is_plain(job, feature)
    return job.bins.any_skipped and job.bins.skipped[feature] != 0


@for_cpu(search.next_slot)
def _next_slot(
    job: Job, node: Node, work: Work, slot: int, first: int, stop: int, has_split: bool
) -> int:
    bins, order, state = job.bins, rng.order_of(node.key), work.own.state
    if slot == first:
        state[STAGED] = False
    end = min(stop, job.rules.max_features) if has_split else stop
    while (bins.any_skipped or state[WINNER] != UNSCREENED) and slot < end:
        feature = rng.drawn_feature(job.rules.shuffles, bins.n_features, order, slot)
        if not _is_passed_over(job, work, slot, feature):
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
        slot, count = slot + 1, count + (not _is_passed_over(job, work, slot, feature))
    if node.small:
        stage_node(job, node, own, 0)
        for i in range(node.n):
            row = codes_at(job.bins, own.starts[i])
            for k in range(count):
                own.small_codes[k * SMALL + i] = row[own.features[k]]
    else:
        fill(job, work, node.entries, node.n, node.weights, node.scaling, work.histograms, count)
    return slot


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
