"""Moves a split node's entries into its children, in place. One thread owns a node or a span."""

from gputree.kernels import node
from gputree.kernels.columns.values import code_at, codes_at, row_start
from gputree.kernels.cpu.layout import STAMP, TILE, LargeNodes, Scratch
from gputree.kernels.cpu.staging import CACHED_ROWS
from gputree.kernels.finders.candidates import Split, read_split
from gputree.kernels.jit.instructions import prefetch
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_layout, for_sparse, on_cpu
from gputree.kernels.job import CELLS, ROW, Bins, Job
from gputree.kernels.node import NODE_FIELDS, SPLIT, START, STATE, STOP
from gputree.kernels.objectives.classes import list_leaf
from gputree.kernels.routing import feature_of
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, lists_classes

_UNSETTLED = 2  # in place of a side
_AHEAD = 256  # rows, by which a prefetch leads
_SEARCH_COST = 32  # of finding a value in a sparse row, in values of a column


@on_cpu
def _find_sides(
    bins: Bins, own: Scratch, tile: Array, size: int, n_ahead: int, split: Split, groups: Array
) -> None:
    """From `Scratch.code_sides`, which learns a bin's side from the first row that has it."""
    feature = feature_of(split.link)
    for i in range(size):
        if i < n_ahead:
            prefetch(at(codes_at(bins, row_start(bins, tile[i + _AHEAD] & ROW)), feature))
        own.sides[i] = own.code_sides[code_at(bins, tile[i] & ROW, feature)]
        if own.sides[i] == _UNSETTLED:
            code = code_at(bins, tile[i] & ROW, feature)
            left, settled = node.side_of_bin(bins, split, groups, code)
            own.code_sides[code] = left if settled else _UNSETTLED
            own.sides[i] = node.goes_left(bins, split, groups, tile[i] & ROW)


@on_cpu
def _move(
    bins: Bins, own: Scratch, entries: Array, n: int, fields: Array, split: Split, groups: Array
) -> int:
    """Returns how many went left. Rows stay in order, so that reads of the table go one way.

    Sides are found in a loop of their own: a store whose place hangs on a load delays later loads.
    """
    node.find_neighbours(bins, split, entries, n, fields)
    n_left, is_large = 0, n > CACHED_ROWS
    for code in range(CELLS if is_large else 0):
        own.code_sides[code] = _UNSETTLED
    for first in range(0, n, TILE):
        tile, size = at(entries, first), min(TILE, n - first)
        if is_large:
            _find_sides(bins, own, tile, size, n - first - _AHEAD, split, groups)
        for i in range(0 if is_large else size):
            own.sides[i] = node.goes_left(bins, split, groups, tile[i] & ROW)
        for i in range(size):
            entries[n_left] = own.rights[first + i - n_left] = tile[i]
            n_left += own.sides[i]
    for i in range(n - n_left):
        entries[n_left + i] = own.rights[i]
    return n_left


@on_cpu
@by_layout
def move(bins: Bins, own: Scratch, batch: Array, fields: Array, split: Split, groups: Array) -> int:
    """Returns how many went left."""
    entries, n = at(batch, fields[START]), fields[STOP] - fields[START]
    return _move(bins, own, entries, n, fields, split, groups)


@on_cpu
def _zeros_first(bins: Bins, own: Scratch, entries: Array, n: int, feature: int) -> int:
    """Bring forward the rows that store no value, if the column is short, and count them."""
    codes, walk, n_zeros = bins.codes, own.walk, 0
    start, stop = codes.column_starts[feature], codes.column_starts[feature + 1]
    if stop - start > _SEARCH_COST * n:
        return 0
    walk.state[STAMP] += 1
    stamp = walk.state[STAMP] << 32
    for k in range(start, stop):
        walk.marks[codes.column_rows[k]] = stamp
    for i in range(n):
        entry = entries[i]
        if walk.marks[entry & ROW] == stamp:
            own.rights[i - n_zeros] = entry
        else:
            entries[n_zeros] = entry
            n_zeros += 1
    for i in range(n - n_zeros):
        entries[n_zeros + i] = own.rights[i]
    return n_zeros


@for_sparse(move, cuda=False)
def _move_sparse(
    bins: Bins, own: Scratch, batch: Array, fields: Array, split: Split, groups: Array
) -> int:
    """One row speaks for all that store no value."""
    entries, n = at(batch, fields[START]), fields[STOP] - fields[START]
    n_zeros = _zeros_first(bins, own, entries, n, feature_of(split.link))
    n_left = _move(bins, own, at(entries, n_zeros), n - n_zeros, fields, split, groups)
    if _move(bins, own, entries, min(n_zeros, 1), fields, split, groups):
        return n_zeros + n_left
    for i in range(n_left):
        entries[i], entries[n_zeros + i] = entries[n_zeros + i], entries[i]
    return n_left


@on_cpu
def move_span(job: Job, own: Scratch, entries: Array, large: LargeNodes, index: int) -> None:
    fields = at(large.nodes, index * NODE_FIELDS)
    if fields[STATE] == SPLIT:
        split = read_split(large.chosen, index)
        groups = at(large.chosen.sets, index * job.bins.set_words)
        large.n_left[index] = move(job.bins, own, entries, fields, split, groups)


@on_cpu
def swap(entries: Array, large: LargeNodes, index: int) -> None:
    one, other = at(entries, large.swaps[3 * index]), at(entries, large.swaps[3 * index + 1])
    for i in range(large.swaps[3 * index + 2]):
        one[i], other[i] = other[i], one[i]


@on_cpu
def branch(job: Job, large: LargeNodes, index: int, out: Nodes) -> None:
    """Record a split and start its children, or else finish the leaf's record."""
    fields = at(large.nodes, index * NODE_FIELDS)
    if fields[STATE] == SPLIT:
        split, n_left = read_split(large.chosen, index), large.n_left[index]
        groups = at(large.chosen.sets, index * job.bins.set_words)
        node.record_split(job, fields, split, groups, n_left, out, index)
        for side in range(2):
            child = at(large.children, (2 * index + side) * NODE_FIELDS)
            node.write_child(job, fields, n_left, side, child)
    elif lists_classes(job):
        totals = node.totals_of(job, large.totals, index)
        list_leaf(job, totals.scalings, totals.sums, out, index)
