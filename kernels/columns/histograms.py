"""Filling and clearing the histogram that a finder scans.

It has a cell for each bin of a feature or, in a small node, for each rank of its raw values. The
functions without a body are where the backends differ: how they loop, sum and sort.
"""

import numpy as np

from gputree.kernels import rng, team
from gputree.kernels.criteria.criterion import is_dense
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_objective, per_backend, portable
from gputree.kernels.job import CELLS, MISSING, Job
from gputree.kernels.objectives.sums import term
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work


@per_backend
def prepare(job: Job, node: Node, work: Work, slot: int, limit: int) -> int:
    """Read the rows once, for several slots from `slot` on. Returns where they end, up to `limit`.

    Slots that `search.next_slot` passes over are left out. A node that is not small has
    their histograms in `work.histograms` afterwards.
    """


@per_backend
def list_seen(work: Work, index: int) -> int:
    """List the cells of the `index`-th prepared histogram, but the missing one, and count them."""


@per_backend
def rank(job: Job, node: Node, work: Work, index: int, feature: int) -> int:
    """Fill the first histogram with a small node's `index`-th prepared slot, and list its cells.

    `work.rows` then has a row of each cell.
    """


@per_backend
def sort_entries(job: Job, node: Node, work: Work, feature: int) -> tuple[Array, Array]:
    """The ordinals of a node's raw values in order, and their entries."""


@portable
@by_objective
def note_rank(job: Job, work: Work, i: int, cell: int) -> None:
    """`rank` tells which cell a small node's i-th entry went to."""


@portable
def histogram_size(job: Job) -> int:
    return CELLS * job.channels.width


@portable
def feature_in(job: Job, key: int, slot: int) -> int:
    slot += job.rules.first_slot
    return rng.drawn_feature(job.rules.shuffles, job.bins.n_features, rng.order_of(key), slot)


@portable
def stored_feature(job: Job, key: int, n_stored: int, index: int) -> int:
    """The feature of a node's `index`-th stored histogram. Subtraction needs one order for all."""
    if n_stored == job.bins.n_features:
        return index
    return feature_in(job, key, index)


@portable
def place_of(job: Job, node: Node, slot: int, feature: int) -> int:
    """Where a stored slot is among a node's histograms."""
    return feature if node.n_stored == job.bins.n_features else slot


@portable
@by_objective
def deposit(job: Job, node: Node, entry: int, sums: Array, cell: int) -> None:
    for which in range(job.channels.n_terms):
        channel, amount = term(job, node.weights, node.scaling, entry, which)
        team.add(sums, cell * job.channels.width + channel, amount, job.channels.long)


@portable
def cell_weight(job: Job, node: Node, work: Work, cell: Array) -> int:
    if job.targets.regression:
        return cell[job.channels.n_values]
    weight = 0
    if is_dense(job, node):
        for k in range(job.channels.n_values):
            weight += cell[k]
        return weight
    for k in range(node.n_present):
        if job.targets.n_outputs > 1 and work.present[k] >= job.targets.edges[1]:
            break
        weight += cell[work.present[k]]
    return weight


@portable
def list_occupied(job: Job, node: Node, work: Work, sums: Array) -> int:
    count = 0
    for first in range(0, CELLS, team.lanes()):
        cell = first + team.lane()
        weight = cell_weight(job, node, work, at(sums, cell * job.channels.width))
        occupied = weight > 0 and cell != MISSING
        before, found = team.tally(occupied)
        if occupied:
            work.cells[count + before] = cell
        count += found
    team.sync()
    return count


@portable
def completed(
    job: Job, node: Node, work: Work, sums: Array, count: int, is_stored: bool, is_fine: bool
) -> Histogram:
    """Add the missing cell to the `count` listed ones, if it has rows."""
    has_gap = cell_weight(job, node, work, at(sums, MISSING * job.channels.width)) > 0
    if has_gap:
        if team.lane() == 0:
            work.cells[count] = MISSING
        team.sync()
    return Histogram(sums, count, has_gap, is_stored, is_fine)


@portable
def read(job: Job, node: Node, work: Work, slot: int, index: int, feature: int) -> Histogram:
    """The histogram of a slot that is stored, or is the `index`-th prepared one."""
    sums, is_stored = work.histograms, slot < node.n_stored
    if node.small:
        count = rank(job, node, work, index, feature)
    elif is_stored:
        sums = at(node.stored, place_of(job, node, slot, feature) * histogram_size(job))
        count = list_occupied(job, node, work, sums)
    else:
        sums, count = at(sums, index * histogram_size(job)), list_seen(work, index)
    return completed(job, node, work, sums, count, is_stored, False)


@portable
@by_objective
def clear(job: Job, node: Node, work: Work, sums: Array, count: int) -> None:
    """Zero the first `count` listed cells."""
    width = job.channels.width
    team.sync()
    if is_dense(job, node):
        for j in range(count):
            cell = at(sums, np.int64(work.cells[j] & (CELLS - 1)) * width)
            for k in range(width):
                cell[k] = 0
        return
    for k in range(node.n_present + width - job.channels.n_values):
        channel = at(sums, work.present[k])
        for j in range(team.lane(), count, team.lanes()):
            channel[np.int64(work.cells[j] & (CELLS - 1)) * width] = 0
    team.sync()


@portable
def release(job: Job, node: Node, work: Work, histogram: Histogram) -> None:
    """Leave the scratch space ready for the next histogram."""
    if histogram.is_stored:
        team.sync()
    else:
        clear(job, node, work, histogram.sums, histogram.count + histogram.has_gap)
