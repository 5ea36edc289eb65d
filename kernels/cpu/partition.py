"""Moves a split node's entries into its children, in place. One thread owns a node."""

from gputree.kernels import node
from gputree.kernels.columns.values import codes_at, row_start
from gputree.kernels.cpu.layout import TILE, LargeNodes, Scratch
from gputree.kernels.finders.candidates import Split, read_split
from gputree.kernels.jit.instructions import prefetch
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import ROW, Bins, Job
from gputree.kernels.node import NODE_FIELDS, SPLIT, START, STATE, STOP
from gputree.kernels.objectives.classes import list_leaf
from gputree.kernels.routing import feature_of
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes, lists_classes

_CACHED_ROWS = 4096  # a node's codes are likely in cache when it is searched and split


@on_cpu
def move(bins: Bins, own: Scratch, batch: Array, fields: Array, split: Split, groups: Array) -> int:
    """Returns how many went left. Rows stay in order, so that reads of the table go one way.

    Sides are found in a loop of their own: a store whose place hangs on a load delays later loads.
    """
    entries, n = at(batch, fields[START]), fields[STOP] - fields[START]
    node.find_neighbours(bins, split, entries, n, fields)
    feature, n_left = feature_of(split.link), 0
    for first in range(0, n, TILE):
        tile, size = at(entries, first), min(TILE, n - first)
        for i in range(size if n > _CACHED_ROWS else 0):
            prefetch(at(codes_at(bins, row_start(bins, tile[i] & ROW)), feature))
        for i in range(size):
            own.sides[i] = node.goes_left(bins, split, groups, tile[i] & ROW)
        for i in range(size):
            entries[n_left] = own.rights[first + i - n_left] = tile[i]
            n_left += own.sides[i]
    for i in range(n - n_left):
        entries[n_left + i] = own.rights[i]
    return n_left


@on_cpu
def partition_large(
    job: Job, own: Scratch, entries: Array, large: LargeNodes, index: int, out: Nodes
) -> None:
    fields = at(large.nodes, index * NODE_FIELDS)
    if fields[STATE] == SPLIT:
        split = read_split(large.chosen, index)
        groups = at(large.chosen.sets, index * job.bins.set_words)
        n_left = move(job.bins, own, entries, fields, split, groups)
        node.record_split(job, fields, split, groups, n_left, out, index)
        for side in range(2):
            child = at(large.children, (2 * index + side) * NODE_FIELDS)
            node.write_child(job, fields, n_left, side, child)
    elif lists_classes(job):
        totals = node.totals_of(job, large.totals, index)
        list_leaf(job, totals.scalings, totals.sums, out, index)
