"""A node's scaling, sums and record as a leaf. One thread owns a node."""

from gputree.kernels import node, scaling
from gputree.kernels.cpu import medians
from gputree.kernels.cpu.layout import LargeNodes
from gputree.kernels.cpu.staging import CACHED_ROWS, ask_for_targets
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import Job
from gputree.kernels.node import NODE_FIELDS, START, STOP, Totals
from gputree.kernels.objectives import sums
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes
from gputree.kernels.work import Work

_SUMMED = 64  # rows between prefetches
_PROBED = 32  # rows that are measured first


@on_cpu
def _find_scaling(
    job: Job, work: Work, entries: Array, n: int, weights: Array, totals: Totals, inherits: bool
) -> bool:
    """Returns whether it is the inherited one.

    Scalings only get coarser as rows are added, and none is coarser than its parent's. So as soon
    as some of the rows call for that, the rest need not be read.
    """
    size, inherited = scaling.scaling_size(job.targets), work.own.inherited
    for i in range(size):
        totals.extremes[i], inherited[i] = scaling.LOWEST, totals.scalings[i]
    done, step = 0, _PROBED if inherits else n
    while True:
        if job.channels.long:
            scaling.measure(job, at(entries, done), min(step, n - done), weights, totals.extremes)
        scaling.choose_scaling(job, totals.extremes, totals.scalings)
        done, step = done + step, 2 * step
        is_same = inherits and scaling.same_scaling(job.targets, inherited, totals.scalings)
        if is_same or done >= n:
            return is_same


@on_cpu
def add_up(job: Job, entries: Array, fields: Array, totals: Totals) -> None:
    for i in range(sums.sums_size(job)):
        totals.sums[i] = 0
    own, n = at(entries, fields[START]), fields[STOP] - fields[START]
    weights, is_far = node.weights_of(job, fields), n > CACHED_ROWS and job.channels.long
    first, step = 0, _SUMMED if is_far else n
    while first < n:
        for i in range(first + 2 * step, min(first + 3 * step, n)):
            ask_for_targets(job, weights, own[i])
        sums.add_up(
            job, at(own, first), min(step, n - first), weights, totals.scalings, totals.sums
        )
        first += step


@on_cpu
def describe(
    job: Job,
    work: Work,
    entries: Array,
    fields: Array,
    depth: int,
    totals: Totals,
    inherits: bool,
    out: Nodes,
    index: int,
) -> None:
    """If it `inherits`, its totals hold its parent's scaling, and its own sums in that."""
    own, n = at(entries, fields[START]), fields[STOP] - fields[START]
    if not _find_scaling(job, work, own, n, node.weights_of(job, fields), totals, inherits):
        add_up(job, entries, fields, totals)
    medians.order(job, work, entries, fields, totals)
    node.describe(job, fields, depth, totals, out, index)


@on_cpu
def describe_large(
    job: Job, work: Work, entries: Array, large: LargeNodes, index: int, out: Nodes
) -> None:
    fields, totals = at(large.nodes, index * NODE_FIELDS), node.totals_of(job, large.totals, index)
    describe(job, work, entries, fields, large.depth, totals, large.inherits, out, index)


@on_cpu
def measure_span(job: Job, entries: Array, large: LargeNodes, index: int) -> None:
    fields, totals = at(large.nodes, index * NODE_FIELDS), node.totals_of(job, large.totals, index)
    own, n = at(entries, fields[START]), fields[STOP] - fields[START]
    scaling.measure(job, own, n, node.weights_of(job, fields), totals.extremes)


@on_cpu
def sum_span(job: Job, entries: Array, large: LargeNodes, index: int) -> None:
    """In the scaling that it inherits, or else in that of its node's extremes."""
    fields, totals = at(large.nodes, index * NODE_FIELDS), node.totals_of(job, large.totals, index)
    if not large.inherits:
        scaling.choose_scaling(job, totals.extremes, totals.scalings)
    add_up(job, entries, fields, totals)
