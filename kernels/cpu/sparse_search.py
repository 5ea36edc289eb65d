"""A node's histograms from its stored values alone: the cell of 0 is what they leave of its sums.

To find those values a node walks the drawn features' columns, or else its own rows, whichever is
less. The rows tell of a whole *window* of slots at once, so slots with no value cost nothing.
"""

import numpy as np

from gputree.kernels import rng, search
from gputree.kernels.columns import fine, histograms
from gputree.kernels.columns.grid import Grid
from gputree.kernels.columns.values import ordinal_at, raw_value
from gputree.kernels.cpu import count, staging
from gputree.kernels.cpu.layout import N_LISTED, STAGED, STAMP, Scratch, Walk
from gputree.kernels.cpu.sorting import merge_sort
from gputree.kernels.criteria.criterion import is_dense
from gputree.kernels.jit.instructions import lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_sparse, on_cpu
from gputree.kernels.job import ROW, SMALL, Job
from gputree.kernels.objectives.sums import term
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

# Further fields of `Walk.state`: where the window ends; whether it came from the rows; and whether
# the node's rows are marked.
WINDOW_STOP, BY_ROWS, MARKED, STATE_FIELDS = range(N_LISTED + 1, N_LISTED + 5)
_ROW_COST, _SLOT_COST = 3, 24  # of a row's value, and of starting a column, in a column's values


def walk_for(job: Job, rows: int) -> Walk:
    raw = job.bins.raw
    room = min(len(raw.features), max(1 << 18, len(raw.features) // 16))
    return Walk(
        state=np.zeros(STATE_FIELDS, np.int64),
        marks=np.zeros(raw.n_rows, np.int64),
        listed=np.empty(rows + 1, np.int64),
        positions=rng.positions(raw.n_features),
        filled=np.empty(raw.n_features // 64 + 1, np.int64),
        heads=np.empty(raw.n_features, np.int32),
        room=room,
        items=np.empty(room, np.int64),
        links=np.empty(room, np.int32),
    )


@on_cpu
def _rows_are_less(job: Job, node: Node, walk: Walk, n_slots: int) -> bool:
    raw = job.bins.raw
    n_stored = raw.starts[raw.n_rows]
    by_columns = n_slots * (n_stored / raw.n_features + _SLOT_COST)
    if node.n * (_ROW_COST * n_stored / raw.n_rows) > by_columns:
        return False
    held = 0
    for i in range(node.n):
        row = node.entries[i] & ROW
        held += raw.starts[row + 1] - raw.starts[row]
    return held <= walk.room


@on_cpu
def _walk_rows(job: Job, node: Node, walk: Walk, first: int, stop: int) -> None:
    """Chain the node's values in these slots, by slot."""
    raw, order, used = job.bins.raw, rng.order_of(node.key), 0
    for i in range(node.n):
        row = node.entries[i] & ROW
        for place in range(raw.starts[row], raw.starts[row + 1]):
            slot = rng.slot_of(walk.positions, raw.n_features, order, raw.features[place])
            walk.items[used] = i + (np.int64(job.bins.codes.stored[place]) << 32)
            walk.links[used] = slot
            used += (first <= slot) & (slot < stop)
    for word in range(first >> 6, (stop >> 6) + 1):
        walk.filled[word] = 0
    for item in range(used):
        slot = np.int64(walk.links[item])
        is_first = (walk.filled[slot >> 6] >> (slot & 63)) & 1 == 0
        walk.links[item] = -1 if is_first else walk.heads[slot]
        walk.heads[slot] = item
        walk.filled[slot >> 6] |= np.int64(1) << (slot & 63)


@on_cpu
def _open_window(job: Job, node: Node, walk: Walk, slot: int, stop: int) -> None:
    """Later slots are needed only until one can split, so their windows start small."""
    is_later = slot >= job.rules.max_features
    end = min(stop, 2 * slot if is_later else job.rules.max_features)
    by_rows = _rows_are_less(job, node, walk, end - slot)
    if by_rows:
        end = stop if is_later else end
        _walk_rows(job, node, walk, slot, end)
    elif not walk.state[MARKED]:
        walk.state[STAMP] += 1
        walk.state[MARKED], stamp = 1, walk.state[STAMP] << 32
        for i in range(node.n):
            walk.marks[node.entries[i] & ROW] = stamp + i
    walk.state[WINDOW_STOP], walk.state[BY_ROWS] = end, by_rows


@on_cpu
def _next_by_rows(walk: Walk, slot: int, stop: int) -> int:
    while slot < stop:
        ahead = walk.filled[slot >> 6] >> (slot & 63)
        if ahead:
            slot += lowest_one(ahead)
            item, n_listed = np.int64(walk.heads[slot]), 0
            while item >= 0:
                walk.listed[n_listed] = walk.items[item]
                item, n_listed = np.int64(walk.links[item]), n_listed + 1
            walk.state[N_LISTED] = n_listed
            return slot
        slot = (slot | 63) + 1
    return stop


@on_cpu
def _next_by_columns(job: Job, node: Node, walk: Walk, slot: int, stop: int) -> int:
    codes, order, stamp = job.bins.codes, rng.order_of(node.key), walk.state[STAMP]
    while slot < stop:
        feature = rng.drawn_feature(job.rules.shuffles, job.bins.n_features, order, slot)
        n_listed = 0
        for k in range(codes.column_starts[feature], codes.column_starts[feature + 1]):
            mark = walk.marks[codes.column_rows[k]]
            walk.listed[n_listed] = (mark & ROW) + (np.int64(codes.column_codes[k]) << 32)
            n_listed += mark >> 32 == stamp
        if n_listed:
            walk.state[N_LISTED] = n_listed
            return slot
        slot += 1
    return stop


@for_sparse(search.next_slot, cuda=False)
def _next_slot(
    job: Job, node: Node, work: Work, slot: int, first: int, stop: int, has_split: bool
) -> int:
    """It also lists the node's values in that slot."""
    walk, state = work.own.walk, work.own.walk.state
    slot, stop = np.int64(slot), np.int64(stop)
    if slot == first:
        state[WINDOW_STOP], state[MARKED], work.own.state[STAGED] = first, 0, 0
    while slot < (min(stop, job.rules.max_features) if has_split else stop):
        if slot == state[WINDOW_STOP]:
            _open_window(job, node, walk, slot, stop)
        if state[BY_ROWS]:
            slot = _next_by_rows(walk, slot, state[WINDOW_STOP])
        else:
            slot = _next_by_columns(job, node, walk, slot, state[WINDOW_STOP])
        if slot < state[WINDOW_STOP]:
            return slot
    return stop


@on_cpu
def _put_all(job: Job, node: Node, work: Work, cell: int) -> None:
    """Start the first histogram with all of the node's rows in one cell."""
    width = job.channels.width
    sums = at(work.histograms, cell * width)
    if is_dense(job, node):
        for channel in range(job.channels.n_values):
            sums[channel] = node.sums[channel]
    else:
        for k in range(node.n_present):
            sums[work.present[k]] = node.sums[work.present[k]]
    if job.targets.regression:
        sums[job.channels.n_values] = node.weight
    if job.rules.min_leaf > 1:
        sums[width - 1] = node.n


@on_cpu
def _shift(job: Job, node: Node, work: Work, item: int, source: int, target: int) -> None:
    """Move a listed row from one cell to another."""
    for which in range(job.channels.n_terms):
        channel, amount = term(job, node.weights, node.scaling, node.entries[item & ROW], which)
        work.histograms[source * job.channels.width + channel] -= amount
        work.histograms[target * job.channels.width + channel] += amount


@on_cpu
def _spread_small(job: Job, node: Node, own: Scratch, zero: int) -> None:
    walk = own.walk
    staging.stage_node(job, node, own, 0)
    for i in range(SMALL):
        own.small_codes[i] = zero
    for j in range(walk.state[N_LISTED]):
        own.small_codes[walk.listed[j] & ROW] = walk.listed[j] >> 32


@for_sparse(histograms.prepare, cuda=False)
def _prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    walk, order = work.own.walk, rng.order_of(node.key)
    feature = rng.drawn_feature(job.rules.shuffles, job.bins.n_features, order, slot)
    zero, n_zeros = np.int64(job.bins.codes.zeros[feature]), np.int64(node.n)
    if node.small:
        _spread_small(job, node, work.own, zero)
        return slot + 1
    _put_all(job, node, work, zero)
    for j in range(walk.state[N_LISTED]):
        code = walk.listed[j] >> 32
        _shift(job, node, work, walk.listed[j], zero, code)
        work.seen[code] = 1
        n_zeros -= code != zero
    work.seen[zero] = n_zeros > 0
    return slot + 1


@for_sparse(fine.measure, cuda=False)
def _measure(job: Job, node: Node, work: Work, feature: int) -> tuple[float, float]:
    walk, low, high = work.own.walk, np.inf, -np.inf
    if walk.state[N_LISTED] < node.n:
        low = high = 0.0
    for j in range(walk.state[N_LISTED]):
        row = node.entries[walk.listed[j] & ROW] & ROW
        low, high = fine.widened(job, low, high, raw_value(job.bins.raw, row, feature))
    return low, high


@for_sparse(fine.fill, cuda=False)
def _fill(job: Job, node: Node, work: Work, feature: int, grid: Grid, drawn: float) -> None:
    walk = work.own.walk
    has_zeros = walk.state[N_LISTED] < node.n  # if not, 0 may be off the grid, and any cell serves
    zero = fine.cell_of(job, grid, drawn, 0.0) if has_zeros else 0
    _put_all(job, node, work, zero)
    if has_zeros and not job.rules.random:
        work.seen[zero] = 1
    for j in range(walk.state[N_LISTED]):
        row = node.entries[walk.listed[j] & ROW] & ROW
        cell = fine.cell_of(job, grid, drawn, raw_value(job.bins.raw, row, feature))
        _shift(job, node, work, walk.listed[j], zero, cell)
        if not job.rules.random:
            work.seen[cell] = 1


@for_sparse(histograms.sort_entries, cuda=False)
def _sort_entries(job: Job, node: Node, work: Work, feature: int) -> tuple[Array, Array]:
    """Only the listed values are sorted. The other rows go between the negative and the rest."""
    walk, n, room = work.own.walk, np.int64(node.n), work.own.sorting
    n_listed, unlisted = walk.state[N_LISTED], work.own.rights
    for i in range(n):
        unlisted[i] = 1
    for j in range(n_listed):
        i = walk.listed[j] & ROW
        room[j] = ordinal_at(job.bins, node.entries[i] & ROW, feature)
        room[n_listed + j], unlisted[i] = node.entries[i], 0
    listed, listed_entries = merge_sort(room, n_listed)
    ordinals, entries, end = at(room, 4 * n), at(room, 5 * n), 0
    for j in range(n_listed):
        place = j if listed[j] < 0 else j + n - n_listed
        ordinals[place], entries[place] = listed[j], listed_entries[j]
        end += listed[j] < 0
    for i in range(n):
        if unlisted[i]:
            ordinals[end], entries[end] = 0, node.entries[i]
            end += 1
    return ordinals, entries


@for_sparse(count.store, cuda=False)
def _store(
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
    """A sparse table's nodes have none to count; see `stores_histograms`."""
