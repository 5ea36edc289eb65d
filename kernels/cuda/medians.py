"""Puts each node's rows in the order of each output, under absolute error.

One sort serves a whole level: a key is a series' number above a target's rank.
"""

import cupy as cp
import numpy as np

from gputree.kernels import team
from gputree.kernels.cuda.describe import THREADS
from gputree.kernels.cuda.launch import Bound, Kernel
from gputree.kernels.cuda.layout import Queue, Sizes, fields_of, tile_of
from gputree.kernels.cuda.warp import WARP, thread_number
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.job import Job, has_medians
from gputree.kernels.node import START, STOP, Totals, totals_of, weights_of
from gputree.kernels.objectives import medians
from gputree.kernels.table import Array

_RANK_BITS = 31


def with_records(job: Job, n_entries: int) -> Job:
    if not has_medians(job):
        return job
    records = cp.empty(n_entries * job.targets.n_outputs * medians.RECORD_FIELDS, np.int64)
    return job._replace(ordered=job.ordered._replace(records=records))


@on_cuda
def _first(job: Job, queue: Queue, ends: Array, index: int, output: int) -> int:
    """Where a series starts. `ends` has the entries of the nodes up to each."""
    n = fields_of(queue, index)[STOP] - fields_of(queue, index)[START]
    return (ends[index] - n) * job.targets.n_outputs + output * n


@Kernel
def write_keys(
    job: Job, queue: Queue, sizes: Sizes, ends: Array, n_nodes: int, n_tiles: int, keys: Array
) -> None:
    """A warp owns a tile."""
    tile = thread_number() // WARP
    if tile >= n_tiles:
        return
    index, entries, n = tile_of(queue, sizes, n_nodes, tile)
    earlier = 0 if tile < n_nodes else queue.tiles[2 * (tile - n_nodes) + 1] * sizes.tile
    for output in range(job.targets.n_outputs):
        series = (index * job.targets.n_outputs + output) << _RANK_BITS
        own = at(keys, _first(job, queue, ends, index, output) + earlier)
        for i in range(team.lane(), n, WARP):
            own[i] = series + medians.rank_of(job, entries[i], output)


@Kernel
def stage_records(
    job: Job, queue: Queue, totals: Totals, ends: Array, keys: Array, order: Array, n_keys: int
) -> None:
    """A thread owns a record."""
    place = thread_number()
    if place < n_keys:
        series = keys[place] >> _RANK_BITS
        index, output = series // job.targets.n_outputs, series % job.targets.n_outputs
        fields, i = fields_of(queue, index), order[place] - _first(job, queue, ends, index, output)
        entries, scaling = at(queue.entries, fields[START]), totals_of(job, totals, index).scalings
        medians.stage(job, entries, i, weights_of(job, fields), scaling, output, place)


@Kernel
def find_medians(job: Job, queue: Queue, totals: Totals, ends: Array, n_series: int) -> None:
    """A warp owns a series."""
    series = thread_number() // WARP
    if series < n_series:
        index, output = series // job.targets.n_outputs, series % job.targets.n_outputs
        fields, first = fields_of(queue, index), _first(job, queue, ends, index, output)
        entries, n = at(queue.entries, fields[START]), fields[STOP] - fields[START]
        medians.summarize(job, entries, n, totals_of(job, totals, index).sums, output, first)


def order(job: Bound, queue: Bound, sizes: Sizes, totals: Bound, n: int, n_tiles: int) -> None:
    """Complete the sums of a level's `n` nodes."""
    nodes, n_outputs, per_block = queue.value.nodes, job.value.targets.n_outputs, THREADS // WARP
    ends = cp.cumsum(nodes[:n, STOP] - nodes[:n, START])
    keys = cp.empty(int(ends[-1]) * n_outputs, np.int64)
    write_keys(-(-n_tiles // per_block), THREADS, job, queue, sizes, ends, n, n_tiles, keys)
    stage_records.each(len(keys), job, queue, totals, ends, keys, cp.argsort(keys), len(keys))
    find_medians(-(-n * n_outputs // per_block), THREADS, job, queue, totals, ends, n * n_outputs)
