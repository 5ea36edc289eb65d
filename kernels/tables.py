"""Filling and clearing the table of sums that a scan reads.

A table has a cell for each bin of a feature or, in a small node, for each rank of its raw values.
The functions without a body are where the backends differ: how they loop, sum and sort.
"""

from typing import Any

import numpy as np

from gputree.kernels import fixed_point, team
from gputree.kernels.job import CELLS, MISSING, Bins, Job, Node, Work
from gputree.kernels.portable import at, ordered, portable
from gputree.kernels.scan import cell_weight, is_dense
from gputree.kernels.table import Array

NO_VALUE = 2**63 - 1  # the sorting key of a missing value


def raw_value(raw: Any, row: int, feature: int) -> float:
    """A cell of the raw table; never -0.0."""
    raise NotImplementedError


def prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    """Get ready to tabulate each slot from `slot` on. Returns where that ends, up to `limit`."""
    raise NotImplementedError


def tabulate(
    job: Job, node: Node, work: Work, slot: int, index: int, feature: int
) -> tuple[Array, int, bool]:
    """The table of the `index`-th prepared slot, its number of cells, and whether to clear it.

    Lists the occupied cells in `work.cells`, all but the missing one. A small node's table is by
    rank, and `work.rows` then has a row of each cell.
    """
    raise NotImplementedError


def sort_entries(job: Job, node: Node, work: Work, feature: int) -> tuple[Array, Array]:
    """A node's `sorting_key`s in order, and their entries."""
    raise NotImplementedError


def is_cancelled(work: Work) -> bool:
    raise NotImplementedError


@portable
def bounds_of(bins: Bins, feature: int, code: int) -> tuple[float, float]:
    """The least and the greatest value in a bin."""
    place = feature * bins.width + (code & (bins.width - 1))
    return bins.low[place], bins.high[place]


@portable
def value_of(bins: Bins, row: int, feature: int) -> float:
    """A raw value, read from the much smaller table of bins where that is enough."""
    low, high = bounds_of(bins, feature, np.int64(bins.codes[row * bins.stride + feature]))
    return low if low == high else raw_value(bins.raw, row, feature)


@portable
def sorting_key(bins: Bins, row: int, feature: int) -> int:
    value = raw_value(bins.raw, row, feature)
    return ordered(value) if value == value else NO_VALUE


@portable
def deposit(job: Job, node: Node, entry: int, table: Array, cell: int) -> None:
    for which in range(job.n_shares):
        channel, amount = fixed_point.share(job, node.weights, node.frame, entry, which)
        team.add(table, cell * job.n_channels + channel, amount, job.wide)


@portable
def list_occupied(job: Job, node: Node, work: Work, table: Array) -> int:
    count = 0
    for first in range(0, CELLS, team.lanes()):
        cell = first + team.lane()
        weight = cell_weight(job, node, work, at(table, cell * job.n_channels))
        occupied = weight > 0 and cell != MISSING
        before, found = team.tally(occupied)
        if occupied:
            work.cells[count + before] = cell
        count += found
    team.sync()
    return count


@portable
def clear(job: Job, node: Node, work: Work, table: Array, count: int) -> None:
    """Zero the first `count` listed cells."""
    team.sync()
    if is_dense(job, node):
        for j in range(count):
            cell = at(table, np.int64(work.cells[j] & (CELLS - 1)) * job.n_channels)
            for k in range(job.n_channels):
                cell[k] = 0
        return
    for k in range(node.n_present + job.n_channels - job.n_values):
        channel = at(table, work.present[k])
        for j in range(team.lane(), count, team.lanes()):
            channel[np.int64(work.cells[j] & (CELLS - 1)) * job.n_channels] = 0
    team.sync()
