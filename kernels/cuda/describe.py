"""Each node's scaling, sums and record as a leaf. A warp owns a tile; a thread, a node."""

import numpy as np

from gputree.kernels import node, scaling, team
from gputree.kernels.cuda.count import stored_size
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.layout import N_COUNTERS, Queue, Sizes, fields_of, tile_of
from gputree.kernels.cuda.warp import WARP, thread_number
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.job import Job
from gputree.kernels.node import Totals, totals_of, weights_of
from gputree.kernels.objectives import sums
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes

THREADS = 128
_TALLIES = 128  # sums that a warp gathers in shared memory; with more, few rows meet at any one
_ALL_TALLIES = _TALLIES * THREADS // WARP


@Kernel
def clear(
    job: Job, queue: Queue, totals: Totals, n_nodes: int, stored: Array, n_stored: int
) -> None:
    """Empty all that a level adds to. A thread owns one number of each array."""
    i, size = thread_number(), stored_size(job)
    if i < N_COUNTERS:
        queue.counters[i] = 0
    if i < n_nodes * sums.sums_size(job):
        totals.sums[i] = 0
    if job.channels.long and i < n_nodes * scaling.scaling_size(job.targets):
        totals.extremes[i] = scaling.LOWEST
    if i < n_stored * size:
        is_extreme = job.bins.any_coarse and i % size >= size - 2 * job.rules.max_features
        stored[i] = scaling.LOWEST if is_extreme else 0


@Kernel
def measure(
    job: Job, queue: Queue, sizes: Sizes, totals: Totals, n_nodes: int, n_tiles: int
) -> None:
    if thread_number() // WARP < n_tiles:
        index, entries, n = tile_of(queue, sizes, n_nodes, thread_number() // WARP)
        weights = weights_of(job, fields_of(queue, index))
        scaling.measure(job, entries, n, weights, totals_of(job, totals, index).extremes)


@Kernel
def add_up(
    job: Job, queue: Queue, sizes: Sizes, totals: Totals, n_nodes: int, n_tiles: int
) -> None:
    shared = pointer_to(cuda.shared.array(_ALL_TALLIES, np.int64), np.int64)
    if thread_number() // WARP >= n_tiles:
        return
    index, entries, n = tile_of(queue, sizes, n_nodes, thread_number() // WARP)
    weights, own = weights_of(job, fields_of(queue, index)), totals_of(job, totals, index)
    if team.lane() == 0:  # each of a node's tiles writes the same numbers
        scaling.choose_scaling(job, own.extremes, own.scalings)
    team.sync()
    size = sums.sums_size(job)
    if size > _TALLIES:
        sums.add_up(job, entries, n, weights, own.scalings, own.sums)
        return
    tallies = at(shared, np.int64(cuda.threadIdx.x) // WARP * _TALLIES)
    for i in range(team.lane(), size, WARP):
        tallies[i] = 0
    team.sync()
    sums.add_up(job, entries, n, weights, own.scalings, tallies)
    team.sync()
    for i in range(team.lane(), size, WARP):
        if tallies[i]:
            atomic_add(at(own.sums, i), tallies[i])


@Kernel
def record(job: Job, queue: Queue, totals: Totals, n_nodes: int, depth: int, out: Nodes) -> None:
    index = thread_number()
    if index < n_nodes:
        node.describe(
            job, fields_of(queue, index), depth, totals_of(job, totals, index), out, index
        )
