"""The stored histograms of large nodes, int64 (slots, CELLS, channels) for each.

A block counts one span of a node for a few slots in shared memory, then adds that to the node's
histograms. Where every feature is drawn, the larger of two children is its parent less its sibling.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.columns.histograms import histogram_size, stored_feature
from gputree.kernels.columns.values import code_among, codes_at, row_start
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import DONOR, STORED, Queue, Sizes, fields_of, piece_of
from gputree.kernels.cuda.rooms import nothing
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import add_halves
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.job import CELLS, ROW, Job
from gputree.kernels.node import KEY, OPEN, START, STATE, STOP, Totals, totals_of, weights_of
from gputree.kernels.objectives.sums import term
from gputree.kernels.scaling import same_scaling, scaling_size
from gputree.kernels.table import Array

MOST_SLOTS = 32  # of one block
SUBTRACT_THREADS = 256


class Above(NamedTuple):
    """What subtraction needs of the level above."""

    parents: Array
    scalings: Array
    stored: Array


def nothing_above() -> Above:
    return Above(nothing(), nothing(np.float64), nothing())


class Blocks(NamedTuple):
    """How the blocks of a count divide their work."""

    n_slots: int  # of each
    sum_bytes: int  # of a sum in shared memory: 4 or 8, or 0 if not even one histogram fits there

    def launch(self, job: Job, n_spans: int) -> tuple[int, int]:
        return n_spans * -(-job.rules.max_features // self.n_slots), TUNING.count_threads

    def shared_bytes(self, job: Job) -> int:
        return self.n_slots * self.sum_bytes * histogram_size(job)


@on_cuda
def stored_size(job: Job) -> int:
    """Of one node's histograms and, where any may be fine, of as many more and their extremes."""
    size = job.rules.max_features * histogram_size(job)
    return 2 * (size + job.rules.max_features) if job.bins.any_coarse else size


@on_cuda
def stored_of(job: Job, stored: Array, place: int) -> Array:
    return at(stored, place * stored_size(job))


@on_cuda
def _is_derived(job: Job, queue: Queue, totals: Totals, above: Above, index: int) -> bool:
    """Whether a node's histograms come by subtraction, which needs one scaling for all three."""
    if fields_of(queue, index)[DONOR] < 0 or fields_of(queue, index)[STATE] != OPEN:
        return False
    size = scaling_size(job.targets)
    parent = at(above.scalings, above.parents[index >> 1] * size)
    own, sibling = at(totals.scalings, index * size), at(totals.scalings, (index ^ 1) * size)
    return same_scaling(job.targets, parent, own) and same_scaling(job.targets, parent, sibling)


@on_cuda
def _is_counted(
    job: Job, queue: Queue, totals: Totals, above: Above, depth: int, index: int
) -> bool:
    if fields_of(queue, index)[STATE] == OPEN:
        return not _is_derived(job, queue, totals, above, index)
    return depth > 0 and _is_derived(job, queue, totals, above, index ^ 1)


@on_cuda
def add_to_cell(
    shared: Array, out: Array, sum_bytes: int, width: int, k: int, cell: int, term: tuple[int, int]
) -> None:
    """In the block's k-th histogram."""
    channel, amount = term
    # In shared memory a channel's cells are neighbours, which spreads them over all banks.
    place = (k * width + channel) * CELLS + cell
    if sum_bytes == 4:
        atomic_add(at(shared, place), amount)
    elif sum_bytes == 8:
        add_halves(at(shared, 2 * place), amount, True)
    else:
        atomic_add(at(out, (k * CELLS + cell) * width + channel), amount)


@on_cuda
def zero(shared: Array, sum_bytes: int, size: int) -> None:
    i = np.int64(cuda.threadIdx.x)
    while i < size * (sum_bytes >> 2):
        shared[i] = 0
        i += np.int64(cuda.blockDim.x)
    cuda.syncthreads()


@on_cuda
def publish(shared: Array, out: Array, sum_bytes: int, width: int, size: int, alone: bool) -> None:
    """Add a block's sums to the node's. If it is `alone` there, it need only store them."""
    cuda.syncthreads()
    i = np.int64(cuda.threadIdx.x)
    while i < (size if sum_bytes else 0):
        cell, channel = np.uint32(i) // np.uint32(width), np.uint32(i) % np.uint32(width)
        place = (np.int64(cell) // CELLS * width + channel) * CELLS + np.int64(cell) % CELLS
        amount = np.int64(shared[place]) if sum_bytes == 4 else pointer_to(shared, np.int64)[place]
        if amount and alone:
            out[i] = amount
        elif amount:
            atomic_add(at(out, i), amount)
        i += np.int64(cuda.blockDim.x)


@Kernel
def count(
    job: Job,
    queue: Queue,
    sizes: Sizes,
    totals: Totals,
    above: Above,
    depth: int,
    blocks: Blocks,
    stored: Array,
) -> None:
    shared = pointer_to(cuda.shared.array(0, np.uint32), np.uint32)
    features = pointer_to(cuda.shared.array(MOST_SLOTS, np.int32), np.int32)
    thread, threads = np.int64(cuda.threadIdx.x), np.int64(cuda.blockDim.x)
    n_stored, width, sum_bytes = job.rules.max_features, job.channels.width, blocks.sum_bytes
    across = (n_stored + blocks.n_slots - 1) // blocks.n_slots
    span, first = cuda.blockIdx.x // across, cuda.blockIdx.x % across * blocks.n_slots
    index = np.int64(queue.spans[2 * span])
    if not _is_counted(job, queue, totals, above, depth, index):
        return
    fields, n_slots = fields_of(queue, index), min(blocks.n_slots, n_stored - first)
    if thread < n_slots:
        features[thread] = stored_feature(job, fields[KEY], n_stored, first + thread)
    zero(shared, sum_bytes, n_slots * histogram_size(job))

    entries, n = piece_of(queue, index, queue.spans[2 * span + 1], sizes.span)
    weights, scaling = weights_of(job, fields), totals_of(job, totals, index).scalings
    out = at(stored_of(job, stored, fields[STORED]), first * histogram_size(job))
    i = thread
    while i < n:
        entry = entries[i]
        codes = codes_at(job.bins, row_start(job.bins, entry & ROW))
        for which in range(job.channels.n_terms):
            added = term(job, weights, scaling, entry, which)
            # A constant size makes a loop with no test in it.
            for k in range(n_slots if sum_bytes == 4 else 0):
                code = code_among(job.bins, codes, entry & ROW, features[k])
                add_to_cell(shared, out, 4, width, k, code, added)
            for k in range(n_slots if sum_bytes == 8 else 0):
                code = code_among(job.bins, codes, entry & ROW, features[k])
                add_to_cell(shared, out, 8, width, k, code, added)
            for k in range(n_slots if sum_bytes == 0 else 0):
                code = code_among(job.bins, codes, entry & ROW, features[k])
                add_to_cell(shared, out, 0, width, k, code, added)
        i += threads
    alone = fields[STOP] - fields[START] <= sizes.span
    publish(shared, out, sum_bytes, width, n_slots * histogram_size(job), alone)


@Kernel
def subtract(job: Job, queue: Queue, totals: Totals, above: Above, stored: Array) -> None:
    """A block owns one feature of a node, and is launched for each span."""
    span, feature = cuda.blockIdx.x // job.bins.n_features, cuda.blockIdx.x % job.bins.n_features
    index = np.int64(queue.spans[2 * span])
    if queue.spans[2 * span + 1] > 0 or not _is_derived(job, queue, totals, above, index):
        return
    out = stored_of(job, stored, fields_of(queue, index)[STORED])
    sibling = stored_of(job, stored, fields_of(queue, index ^ 1)[STORED])
    parent, size = stored_of(job, above.stored, fields_of(queue, index)[DONOR]), histogram_size(job)
    for i in range(feature * size + cuda.threadIdx.x, (feature + 1) * size, SUBTRACT_THREADS):
        out[i] = parent[i] - sibling[i]
