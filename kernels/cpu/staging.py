"""Rows are *staged* a tile at a time: their places, channels and amounts, once for all features."""

from gputree.kernels.columns.values import codes_at, row_start
from gputree.kernels.cpu.layout import COPIED, STAGED, Scratch
from gputree.kernels.jit.instructions import add_pair, prefetch
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_objective, on_cpu, on_cpu_call
from gputree.kernels.job import ROW, Job
from gputree.kernels.objectives.sums import term
from gputree.kernels.table import Array
from gputree.kernels.work import Node

PAIR = 0  # in place of a number of terms: a row adds to both channels of a cell, in one instruction
CACHED_ROWS = 4096  # a node with no more is likely in cache, as its parent was just read
Held = tuple[int, int, int]


@on_cpu
def terms_or_pair(job: Job) -> int:
    return PAIR if job.targets.regression and job.channels.width == 2 else job.channels.n_terms


@on_cpu
def ask_for_targets(job: Job, weights: Array, entry: int) -> None:
    row = entry & ROW
    if job.targets.regression:
        prefetch(at(job.targets.values, row * job.targets.n_outputs))
    else:
        prefetch(at(job.targets.labels, row * job.targets.n_outputs))
    if job.weights.fractional:
        prefetch(at(weights, row))


@on_cpu
def ask_for(job: Job, weights: Array, entry: int, feature: int, last: int) -> None:
    """Prefetch a row of the next tile, which has time to arrive while this one is counted."""
    codes = codes_at(job.bins, row_start(job.bins, entry & ROW))
    prefetch(at(codes, feature))
    if job.bins.stride != COPIED:  # or else the row is within one line of the cache
        prefetch(at(codes, last))
    ask_for_targets(job, weights, entry)


@on_cpu_call
@by_objective
def stage(
    job: Job, weights: Array, scaling: Array, entries: Array, size: int, own: Scratch
) -> None:
    n_terms = job.channels.n_terms
    for i in range(size):
        entry = entries[i]
        own.starts[i] = row_start(job.bins, entry & ROW)
        if terms_or_pair(job) == PAIR:
            value, weight = (
                term(job, weights, scaling, entry, 0),
                term(job, weights, scaling, entry, 1),
            )
            own.amounts[2 * i], own.amounts[2 * i + 1] = value[1], weight[1]
        for which in range(terms_or_pair(job)):
            channel, amount = term(job, weights, scaling, entry, which)
            own.channels[i * n_terms + which], own.amounts[i * n_terms + which] = channel, amount


@on_cpu
def stage_node(job: Job, node: Node, own: Scratch, first: int) -> int:
    """Stage the tile of entries from `first`, and count them. A node of one tile is staged once."""
    size = min(own.tile, node.n - first)
    if not own.state[STAGED]:
        stage(job, node.weights, node.scaling, at(node.entries, first), size, own)
    own.state[STAGED] = size == node.n
    return size


@on_cpu
def held(own: Scratch, i: int, n_terms: int) -> Held:
    """A row's one channel and amount, or its pair, to keep in registers over its features."""
    if n_terms == PAIR:
        return 0, own.amounts[2 * i], own.amounts[2 * i + 1]
    return own.channels[i], own.amounts[i], 0


@on_cpu
def add_row(
    sums: Array, cell: int, width: int, own: Scratch, i: int, n_terms: int, terms: Held
) -> None:
    """Add a staged row to a cell."""
    if n_terms == PAIR:
        add_pair(at(sums, 2 * cell), terms[1], terms[2])
    elif n_terms == 1:
        at(sums, terms[0])[cell * width] += terms[1]
    else:
        for which in range(i * n_terms, (i + 1) * n_terms):
            sums[cell * width + own.channels[which]] += own.amounts[which]


@on_cpu
@by_objective
def add_staged(job: Job, sums: Array, cell: int, own: Scratch, i: int) -> None:
    n_terms = terms_or_pair(job)
    add_row(sums, cell, job.channels.width, own, i, n_terms, held(own, i, n_terms))
