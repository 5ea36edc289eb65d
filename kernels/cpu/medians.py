"""Puts a node's rows in the order of each output, under absolute error. One thread owns a node."""

import numpy as np

from gputree.kernels import node
from gputree.kernels.cpu.sorting import merge_sort
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_objective, for_medians, on_cpu
from gputree.kernels.job import Job, has_medians
from gputree.kernels.node import START, STOP, Totals
from gputree.kernels.objectives import medians
from gputree.kernels.table import Array
from gputree.kernels.work import Work


def with_records(job: Job, n_entries: int, shared: bool) -> Job:
    """Threads share the records of large nodes. A thread's own hold one node at a time."""
    if not has_medians(job):
        return job
    records = np.empty(n_entries * job.targets.n_outputs * medians.RECORD_FIELDS, np.int64)
    return job._replace(ordered=job.ordered._replace(records=records, shared=shared))


@on_cpu
@by_objective
def order(job: Job, work: Work, batch: Array, fields: Array, totals: Totals) -> None:
    """Complete a node's sums with what only an order can tell."""


@on_cpu
def _by_rank(job: Job, entries: Array, n: int, output: int, room: Array) -> tuple[Array, bool]:
    """The entries' numbers in the order of their targets, and whether they were in it already."""
    in_order, last = True, -1
    for i in range(n):
        room[i], room[n + i] = medians.rank_of(job, entries[i], output), i
        in_order, last = in_order & (last < room[i]), room[i]
    return at(room, n) if in_order else merge_sort(room, n)[1], in_order


@for_medians(order)
def _order(job: Job, work: Work, batch: Array, fields: Array, totals: Totals) -> None:
    """The entries are left in the first output's order, which their children's then keep."""
    entries, n = at(batch, fields[START]), fields[STOP] - fields[START]
    weights, n_outputs, spare = node.weights_of(job, fields), job.targets.n_outputs, work.own.rights
    for output in range(n_outputs):
        numbers, in_order = _by_rank(job, entries, n, output, work.own.sorting)
        if output == 0 and not in_order:
            for i in range(n):
                spare[i] = entries[numbers[i]]
            for i in range(n):
                entries[i], numbers[i] = spare[i], i
        first = fields[START] * n_outputs * job.ordered.shared + output * n
        for i in range(n):
            medians.stage(job, entries, numbers[i], weights, totals.scalings, output, first + i)
        medians.summarize(job, entries, n, totals.sums, output, first)
