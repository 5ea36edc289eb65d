"""Each node's range, frame, sums and record as a leaf. A warp owns a tile; a thread, a node."""

import numpy as np

from gputree.kernels import fixed_point, summary, team
from gputree.kernels.cuda import layout
from gputree.kernels.cuda.compiler import Kernel, cuda
from gputree.kernels.cuda.layout import CLOSED, FIELDS, OPEN, STATE, Queue, Sizes, Totals
from gputree.kernels.cuda.warp import WARP, pointer_to, thread_number
from gputree.kernels.job import START, STOP, TREE, Job, Nodes
from gputree.kernels.portable import at, atomic_add

THREADS = 128
_TALLIES = 128  # sums that a warp gathers in shared memory; with more, few rows meet at any one
_ALL_TALLIES = _TALLIES * THREADS // WARP


@Kernel
def measure(
    job: Job, queue: Queue, sizes: Sizes, totals: Totals, n_nodes: int, n_tiles: int
) -> None:
    if thread_number() // WARP < n_tiles:
        node, entries, n = layout.tile_of(queue, sizes, n_nodes, thread_number() // WARP)
        ranges = layout.frame_of(job, totals.ranges, node)
        fixed_point.measure(job, entries, n, layout.weights_of(job, queue, node), ranges)


@Kernel
def choose_frames(job: Job, totals: Totals, n_nodes: int) -> None:
    node = thread_number()
    if node < n_nodes:
        ranges, frame = (
            layout.frame_of(job, totals.ranges, node),
            layout.frame_of(job, totals.frames, node),
        )
        fixed_point.choose_frame(job, ranges, frame)


@Kernel
def add_up(
    job: Job, queue: Queue, sizes: Sizes, totals: Totals, n_nodes: int, n_tiles: int
) -> None:
    shared = pointer_to(cuda.shared.array(_ALL_TALLIES, np.int64), np.int64)
    if thread_number() // WARP >= n_tiles:
        return
    node, entries, n = layout.tile_of(queue, sizes, n_nodes, thread_number() // WARP)
    weights, frame = layout.weights_of(job, queue, node), layout.frame_of(job, totals.frames, node)
    sums, size = layout.sums_of(job, totals, node), summary.sums_size(job)
    if size > _TALLIES:
        summary.add_up(job, entries, n, weights, frame, sums)
        return
    tallies = at(shared, np.int64(cuda.threadIdx.x) // WARP * _TALLIES)
    for i in range(team.lane(), size, WARP):
        tallies[i] = 0
    team.sync()
    summary.add_up(job, entries, n, weights, frame, tallies)
    team.sync()
    for i in range(team.lane(), size, WARP):
        if tallies[i]:
            atomic_add(at(sums, i), tallies[i])


@Kernel
def record(job: Job, queue: Queue, totals: Totals, n_nodes: int, depth: int, out: Nodes) -> None:
    node = thread_number()
    if node >= n_nodes:
        return
    fields = at(queue.nodes, node * FIELDS)
    n, tree = fields[STOP] - fields[START], fields[TREE]
    frame, sums = layout.frame_of(job, totals.frames, node), layout.sums_of(job, totals, node)
    summary.record_leaf(job, n, frame, sums, out, node)
    if depth == 0:
        totals.tree_weights[tree] = summary.real_total(job, frame, sums)
    is_open = summary.is_open(job, n, depth, frame, sums, totals.tree_weights[tree])
    fields[STATE] = OPEN if is_open else CLOSED
