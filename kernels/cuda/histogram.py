"""The stored histograms of large nodes, int64 (slots, CELLS, channels) for each.

A block counts one span of a node for a group of features in shared memory, then adds that to the
node's histogram. Where every feature is drawn, slots are the features in their own order, and the
larger of two children is its parent less its sibling.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import fixed_point, rng
from gputree.kernels.cuda import layout
from gputree.kernels.cuda.compiler import Kernel, cuda, on_cuda
from gputree.kernels.cuda.layout import DONOR, FIELDS, OPEN, STATE, STORED, Queue, Sizes, Totals
from gputree.kernels.cuda.warp import add_words, pointer_to
from gputree.kernels.job import CELLS, KEY, ROW, START, STOP, Job
from gputree.kernels.portable import at, atomic_add
from gputree.kernels.table import Array

MAX_GROUP = 32
SUBTRACT_THREADS = 256


class Above(NamedTuple):
    """What subtraction needs of the level above."""

    parents: Array
    frames: Array
    stored: Array


@on_cuda
def stored_of(job: Job, stored: Array, place: int) -> Array:
    return at(stored, place * job.max_features * CELLS * job.n_channels)


@on_cuda
def _is_derived(job: Job, queue: Queue, totals: Totals, above: Above, node: int) -> bool:
    if queue.nodes[node * FIELDS + DONOR] < 0 or queue.nodes[node * FIELDS + STATE] != OPEN:
        return False
    frame = layout.frame_of(job, above.frames, above.parents[node >> 1])
    own, sibling = (
        layout.frame_of(job, totals.frames, node),
        layout.frame_of(job, totals.frames, node ^ 1),
    )
    return fixed_point.same_frame(job, frame, own) and fixed_point.same_frame(job, frame, sibling)


@Kernel
def count(
    job: Job,
    queue: Queue,
    sizes: Sizes,
    totals: Totals,
    above: Above,
    depth: int,
    group: int,
    words: int,
) -> None:
    """A shared sum has `words` 32-bit words; 0 if not even one feature's fit."""
    table = pointer_to(cuda.shared.array(0, np.uint32), np.uint32)
    features = pointer_to(cuda.shared.array(MAX_GROUP, np.int32), np.int32)
    thread, threads = np.int64(cuda.threadIdx.x), np.int64(cuda.blockDim.x)
    groups = (job.max_features + group - 1) // group
    span, first = cuda.blockIdx.x // groups, cuda.blockIdx.x % groups * group
    if span >= queue.counters[layout.N_SPANS]:
        return
    node = np.int64(queue.spans[2 * span])
    fields = at(queue.nodes, node * FIELDS)
    if fields[STATE] != OPEN and not (depth and _is_derived(job, queue, totals, above, node ^ 1)):
        return
    if _is_derived(job, queue, totals, above, node):
        return
    n_slots, width = min(group, job.max_features - first), job.n_channels
    if thread < n_slots:
        order = rng.derive(fields[KEY], rng.ORDER)
        drawn = rng.drawn_feature(job.shuffles, job.n_features, order, first + thread)
        features[thread] = first + thread if job.max_features == job.n_features else drawn
    i = thread
    while i < n_slots * CELLS * width * words:
        table[i] = 0
        i += threads
    cuda.syncthreads()

    entries, n = layout.piece_of(queue, node, queue.spans[2 * span + 1], sizes.span)
    weights, frame = layout.weights_of(job, queue, node), layout.frame_of(job, totals.frames, node)
    out = at(stored_of(job, totals.stored, fields[STORED]), first * CELLS * width)
    i = thread
    while i < n:
        entry = entries[i]
        codes = at(job.bins.codes, (entry & ROW) * job.bins.stride)
        for which in range(job.n_shares):
            channel, amount = fixed_point.share(job, weights, frame, entry, which)
            # In shared memory a channel's cells are neighbours, which spreads them over all banks.
            if words == 1:
                for k in range(n_slots):
                    atomic_add(
                        at(table, (k * width + channel) * CELLS + codes[features[k]]), amount
                    )
            elif words == 2:
                for k in range(n_slots):
                    add_words(
                        at(table, 2 * ((k * width + channel) * CELLS + codes[features[k]])),
                        amount,
                        True,
                    )
            else:
                for k in range(n_slots):
                    atomic_add(at(out, (k * CELLS + codes[features[k]]) * width + channel), amount)
        i += threads
    cuda.syncthreads()

    i = thread
    while i < (n_slots * CELLS * width if words else 0):
        cell, channel = np.uint32(i) // np.uint32(width), np.uint32(i) % np.uint32(width)
        place = (np.int64(cell) // CELLS * width + channel) * CELLS + np.int64(cell) % CELLS
        amount = np.int64(table[place]) if words == 1 else pointer_to(table, np.int64)[place]
        if amount and fields[STOP] - fields[START] <= sizes.span:
            out[i] = amount
        elif amount:
            atomic_add(at(out, i), amount)
        i += threads


@Kernel
def subtract(job: Job, queue: Queue, totals: Totals, above: Above) -> None:
    """A block owns one feature of a node, and is launched for each span."""
    span, feature = cuda.blockIdx.x // job.n_features, cuda.blockIdx.x % job.n_features
    if span >= queue.counters[layout.N_SPANS]:
        return
    node = np.int64(queue.spans[2 * span])
    if queue.spans[2 * span + 1] > 0 or not _is_derived(job, queue, totals, above, node):
        return
    out = stored_of(job, totals.stored, queue.nodes[node * FIELDS + STORED])
    sibling = stored_of(job, totals.stored, queue.nodes[(node ^ 1) * FIELDS + STORED])
    parent = stored_of(job, above.stored, queue.nodes[node * FIELDS + DONOR])
    size = CELLS * job.n_channels
    for i in range(feature * size + cuda.threadIdx.x, (feature + 1) * size, SUBTRACT_THREADS):
        out[i] = parent[i] - sibling[i]
