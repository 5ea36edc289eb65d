"""What a *shard*, a run of a table's rows, is asked of nodes that are spread over many shards.

Every answer is a row of int64s for each node. The shards' answers add up, or else their maxima
are taken, so no way of cutting the table shows in a tree.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import scaling, team
from gputree.kernels.columns import fine
from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.columns.values import raw_value
from gputree.kernels.finders.candidates import Splits
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import ROW, Job
from gputree.kernels.node import KEY, NODE_FIELDS, weights_of
from gputree.kernels.objectives import sums
from gputree.kernels.table import Array

# A node's extremes and its sums; one feature's range in it and its fine histogram; the histograms
# of its first `Rules.max_features` slots; and what becomes of its entries when it is split.
MEASURE, ADD_UP, MEASURE_FINE, COUNT_FINE, COUNT, MOVE = range(6)
MOVED_LEFT, MOVED_BELOW, MOVED_ABOVE, MOVED_FIELDS = range(4)  # the answer to `MOVE`; see `node`


class Question(NamedTuple):
    """The arrays have a row for each node, or none if this kind of question needs none."""

    kind: int
    nodes: Array  # int64 (nodes, NODE_FIELDS), with the shard's own START and STOP
    scalings: Array
    features: Array  # int64 (nodes). A node is listed once for each of its fine histograms.
    ranges: Array  # int64 (nodes, 2): those features' extremes, over all shards
    splits: Splits


@portable
def answer_size(job: Job, kind: int) -> int:
    if kind == MEASURE:
        return scaling.scaling_size(job.targets)
    if kind == ADD_UP:
        return sums.sums_size(job)
    if kind == MEASURE_FINE:
        return 2
    if kind == MOVE:
        return MOVED_FIELDS
    return histogram_size(job) * (job.rules.max_features if kind == COUNT else 1)


def empty_answer(kind: int) -> int:
    """What a shard that holds none of a node's rows says."""
    return scaling.LOWEST if kind in (MEASURE, MEASURE_FINE) else 0


@portable
def fields_in(question: Question, index: int) -> Array:
    return at(question.nodes, index * NODE_FIELDS)


@portable
def scaling_in(job: Job, question: Question, index: int) -> Array:
    return at(question.scalings, index * scaling.scaling_size(job.targets))


@portable
def _measure_fine(job: Job, feature: int, entries: Array, n: int, extremes: Array) -> None:
    low, high = np.inf, -np.inf
    for i in range(team.lane(), n, team.lanes()):
        low, high = fine.widened(job, low, high, raw_value(job.bins.raw, entries[i] & ROW, feature))
    scaling.widen(extremes, 0, -low)
    scaling.widen(extremes, 1, high)


@portable
def _count_fine(
    job: Job, question: Question, index: int, entries: Array, n: int, out: Array
) -> None:
    fields, feature = fields_in(question, index), question.features[index]
    weights, own = weights_of(job, fields), scaling_in(job, question, index)
    low, high = fine.range_of(at(question.ranges, 2 * index))
    grid, drawn = fine.plan_cells(job, fields[KEY], feature, low, high)
    for i in range(team.lane(), n, team.lanes()):
        cell = fine.cell_of(job, grid, drawn, raw_value(job.bins.raw, entries[i] & ROW, feature))
        for which in range(job.channels.n_terms):
            channel, amount = sums.term(job, weights, own, entries[i], which)
            team.add(out, cell * job.channels.width + channel, amount, job.channels.long)


@portable
def take_in(job: Job, question: Question, index: int, entries: Array, n: int, out: Array) -> None:
    """Add some of a node's entries to its answer. `COUNT` and `MOVE` are each backend's own."""
    weights = weights_of(job, fields_in(question, index))
    if question.kind == MEASURE:
        scaling.measure(job, entries, n, weights, out)
    elif question.kind == ADD_UP:
        sums.add_up(job, entries, n, weights, scaling_in(job, question, index), out)
    elif question.kind == MEASURE_FINE:
        _measure_fine(job, question.features[index], entries, n, out)
    else:
        _count_fine(job, question, index, entries, n, out)
