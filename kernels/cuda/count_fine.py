"""The fine histograms of large nodes; see `columns.fine`.

They follow a node's stored histograms, and their extremes follow them. A block owns one span of a
node for one slot. Most slots need no closer look, and their blocks end at once.
"""

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns import fine
from gputree.kernels.columns.histograms import histogram_size, stored_feature
from gputree.kernels.columns.values import raw_value
from gputree.kernels.cuda.count import add_to_cell, publish, stored_of, zero
from gputree.kernels.cuda.launch import Bound, Kernel
from gputree.kernels.cuda.layout import STORED, Queue, Sizes, fields_of, piece_of
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cuda, on_cuda
from gputree.kernels.job import CELLS, COARSE, MISSING, ROW, SMALL, Job
from gputree.kernels.node import KEY, OPEN, START, STATE, STOP, Totals, totals_of, weights_of
from gputree.kernels.objectives.sums import term
from gputree.kernels.scaling import LOWEST, widen
from gputree.kernels.table import Array
from gputree.kernels.work import Node

THREADS = 128


@on_cuda
def _fine_of(job: Job, stored: Array, place: int) -> tuple[Array, Array]:
    """From one node's stored histograms. Extremes stay `LOWEST` where no fine one is needed."""
    return fine.stored_beside(job, stored, job.rules.max_features, place)


@for_cuda(fine.stored_fine)
def _stored_fine(job: Job, node: Node, place: int) -> tuple[bool, Array, Array]:
    """`measure_fine` asked `fine.is_needed` of the same sums as the search has, so it is there."""
    sums, extremes = _fine_of(job, node.stored, place)
    return True, sums, extremes


@on_cuda
def _is_needed(job: Job, sums: Array, feature: int) -> bool:
    """A warp asks this of a stored histogram, and mostly knows after its first cells."""
    n_occupied = n_mixed = 0
    for first in range(0, CELLS, WARP):
        cell, occupied = first + team.lane(), False
        for channel in range(job.channels.width if cell != MISSING else 0):
            occupied |= sums[cell * job.channels.width + channel] != 0
        n_occupied += team.tally(occupied)[1]
        n_mixed += team.tally(occupied and fine.is_mixed(job.bins, feature, cell))[1]
        if not fine.is_needed(job.bins, feature, n_occupied, 1):
            return False
    return fine.is_needed(job.bins, feature, n_occupied, n_mixed)


@on_cuda
def _task(job: Job, queue: Queue, sizes: Sizes) -> tuple[int, int, int, Array, int]:
    """This block's node, the place and the feature of its slot, its entries, and their number."""
    n_slots = job.rules.max_features
    span, place = cuda.blockIdx.x // n_slots, cuda.blockIdx.x % n_slots
    index = np.int64(queue.spans[2 * span])
    feature = stored_feature(job, fields_of(queue, index)[KEY], n_slots, place)
    entries, n = piece_of(queue, index, queue.spans[2 * span + 1], sizes.span)
    return index, place, feature, entries, n


@Kernel
def measure_fine(job: Job, queue: Queue, sizes: Sizes, always: bool, all_stored: Array) -> None:
    index, place, feature, entries, n = _task(job, queue, sizes)
    fields = fields_of(queue, index)
    if fields[STATE] != OPEN or fields[STOP] - fields[START] <= SMALL:
        return
    stored = stored_of(job, all_stored, fields[STORED])
    sums = at(stored, place * histogram_size(job))
    if job.bins.kinds[feature] < COARSE or not (always or _is_needed(job, sums, feature)):
        return
    low, high = np.inf, -np.inf
    for i in range(cuda.threadIdx.x, n, THREADS):
        low, high = fine.widened(job, low, high, raw_value(job.bins.raw, entries[i] & ROW, feature))
    extremes = _fine_of(job, stored, place)[1]
    widen(extremes, 0, -low)
    widen(extremes, 1, high)


@Kernel
def count_fine(
    job: Job, queue: Queue, sizes: Sizes, totals: Totals, sum_bytes: int, all_stored: Array
) -> None:
    shared = pointer_to(cuda.shared.array(0, np.uint32), np.uint32)
    index, place, feature, entries, n = _task(job, queue, sizes)
    fields, width = fields_of(queue, index), job.channels.width
    out, extremes = _fine_of(job, stored_of(job, all_stored, fields[STORED]), place)
    if extremes[0] == LOWEST:
        return
    zero(shared, sum_bytes, histogram_size(job))
    low, high = fine.range_of(extremes)
    grid, drawn = fine.plan_cells(job, fields[KEY], feature, low, high)
    weights, scaling = weights_of(job, fields), totals_of(job, totals, index).scalings
    for i in range(cuda.threadIdx.x, n, THREADS):
        cell = fine.cell_of(job, grid, drawn, raw_value(job.bins.raw, entries[i] & ROW, feature))
        for which in range(job.channels.n_terms):
            added = term(job, weights, scaling, entries[i], which)
            add_to_cell(shared, out, sum_bytes, width, 0, cell, added)
    alone = fields[STOP] - fields[START] <= sizes.span
    publish(shared, out, sum_bytes, width, histogram_size(job), alone)


def fill(
    level: tuple[Bound, Bound, Sizes],
    totals: Bound,
    n_spans: int,
    sum_bytes: int,
    stored: Array,
    always: bool = False,
) -> None:
    """Where the stored histograms of a job and a queue call for fine ones, or else `always`."""
    job = level[0].value
    shape = n_spans * job.rules.max_features, THREADS
    measure_fine(*shape, *level, always, stored)
    count_fine(*shape, *level, totals, sum_bytes, stored, shared=sum_bytes * histogram_size(job))
