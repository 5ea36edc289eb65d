"""A node's scaling, sums and record as a leaf. One thread owns a node."""

from gputree.kernels import node, scaling
from gputree.kernels.cpu import medians
from gputree.kernels.cpu.layout import LargeNodes
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cpu
from gputree.kernels.job import Job
from gputree.kernels.node import NODE_FIELDS, START, STOP, Totals
from gputree.kernels.objectives import sums
from gputree.kernels.table import Array
from gputree.kernels.trees import Nodes
from gputree.kernels.work import Work


@on_cpu
def describe(
    job: Job,
    work: Work,
    entries: Array,
    fields: Array,
    depth: int,
    totals: Totals,
    out: Nodes,
    index: int,
) -> None:
    own, n = at(entries, fields[START]), fields[STOP] - fields[START]
    weights = node.weights_of(job, fields)
    if job.channels.long:
        for i in range(scaling.scaling_size(job.targets)):
            totals.extremes[i] = scaling.LOWEST
        scaling.measure(job, own, n, weights, totals.extremes)
    scaling.choose_scaling(job, totals.extremes, totals.scalings)
    for i in range(sums.sums_size(job)):
        totals.sums[i] = 0
    sums.add_up(job, own, n, weights, totals.scalings, totals.sums)
    medians.order(job, work, entries, fields, totals)
    node.describe(job, fields, depth, totals, out, index)


@on_cpu
def describe_large(
    job: Job, work: Work, entries: Array, large: LargeNodes, index: int, out: Nodes
) -> None:
    fields, totals = at(large.nodes, index * NODE_FIELDS), node.totals_of(job, large.totals, index)
    describe(job, work, entries, fields, large.depth, totals, out, index)
