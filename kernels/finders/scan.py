"""Prefix sums over a histogram's cells, and the score of the boundary after each one.

A team takes as many cells at a time as it has lanes. `cells` lists them in order; one marked
`BARRED` is summed, but no split may follow it. The sums start from the missing cell if `gap_first`.
"""

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns.histograms import cell_weight
from gputree.kernels.criteria import registry
from gputree.kernels.criteria.criterion import Boundary, is_dense
from gputree.kernels.criteria.quadratic import paired_score
from gputree.kernels.finders import monotone
from gputree.kernels.finders.candidates import NO_SCORE, REFUSED
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import (
    by_objective,
    for_cuda,
    per_backend,
    portable,
    portable_call,
)
from gputree.kernels.job import CELLS, MISSING, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

BARRED = CELLS


@portable
def allowed(node: Node, min_leaf: int, left_weight: int, left_rows: int) -> bool:
    """Without a branch, so that it takes the CPU's vectors too."""
    heavy = (left_weight >= node.min_weight) & (node.weight - left_weight >= node.min_weight)
    return heavy & ((min_leaf == 1) | ((left_rows >= min_leaf) & (node.n - left_rows >= min_leaf)))


@portable
def paired_sums(job: Job, cell: Array, value: int, other: int) -> tuple[int, int, int]:
    """A cell's value, weight and rows, given the first two of `Work.present`."""
    if job.targets.regression:
        return cell[0], cell[1], cell[job.channels.width - 1]
    return cell[value], cell[value] + cell[other], cell[job.channels.width - 1]


@per_backend
def scan_pairs(
    job: Job, node: Node, work: Work, sums: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    """A quadratic score of two classes or one output."""


@for_cuda(scan_pairs)
@portable
def scan_pairs_by_lanes(
    job: Job, node: Node, work: Work, sums: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    """With the sums kept in registers."""
    value, other, width = work.present[0], work.present[1], job.channels.width
    whole, min_leaf = node.sums[value], job.rules.min_leaf
    value_before = weight_before = rows_before = 0
    if gap_first:
        gap = at(sums, MISSING * width)
        value_before, weight_before, rows_before = paired_sums(job, gap, value, other)
    best, position = NO_SCORE, 0
    for first in range(0, count, team.lanes()):
        j = first + team.lane()
        listed = cells[min(j, count - 1)]
        own = paired_sums(job, at(sums, (listed & (CELLS - 1)) * width), value, other)
        left, value_before = team.running_sum(value_before, own[0], job.channels.long)
        weight, weight_before = team.running_sum(weight_before, own[1], job.weights.fractional)
        rows = 0
        if min_leaf > 1:
            rows, rows_before = team.running_sum(rows_before, own[2], False)
        if j < count and listed < BARRED and allowed(node, min_leaf, weight, rows):
            on_left, on_right = np.float64(weight), np.float64(node.weight - weight)
            score = paired_score(np.float64(left), np.float64(whole - left), on_left, on_right)
            position = choose(score > best, j, position)
            best = score if score > best else best
    return best, position


@portable_call
def _scan_channels(
    job: Job, node: Node, work: Work, sums: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    """Any criterion. Its score keeps the channels' prefix sums in `work.carry`."""
    width, min_leaf, dense = job.channels.width, job.rules.min_leaf, is_dense(job, node)
    gap = at(sums, MISSING * width)
    weight_before = cell_weight(job, node, work, gap) if gap_first else 0
    rows_before = gap[width - 1] if gap_first else 0
    team.sync()
    for channel in range(job.channels.n_values if dense else 0):
        work.carry[channel] = gap[channel] if gap_first else 0
    for k in range(team.lane(), 0 if dense else node.n_present, team.lanes()):
        work.carry[work.present[k]] = gap[work.present[k]] if gap_first else 0
    best, position = NO_SCORE, 0
    for first in range(0, count, team.lanes()):
        team.sync()
        j = first + team.lane()
        listed = cells[min(j, count - 1)]
        cell = at(sums, (listed & (CELLS - 1)) * width)
        own = cell_weight(job, node, work, cell)
        weight, weight_before = team.running_sum(weight_before, own, job.weights.fractional)
        rows = 0
        if min_leaf > 1:
            rows, rows_before = team.running_sum(rows_before, cell[width - 1], False)
        valid = j < count and listed < BARRED and allowed(node, min_leaf, weight, rows)
        boundary = Boundary(cell, weight, node.weight - weight, valid)
        score = registry.score(job.rules.criterion, (job, node, work, boundary))
        better = valid & (score > best)
        best, position = choose(better, score, best), choose(better, j, position)
    return best, position


@portable
@by_objective
def scan(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    histogram: Histogram,
    cells: Array,
    count: int,
    gap_first: bool,
) -> tuple[float, int]:
    """The best score and its position in `cells`; the first, where scores tie.

    One more cell is listed after the `count` that are scanned.
    """
    sums = histogram.sums
    if monotone.is_constrained(job, feature):
        monotone.bar(job, node, feature, sums, cells, count, gap_first)
    if node.paired:
        best, position = scan_pairs(job, node, work, sums, cells, count, gap_first)
    else:
        best, position = _scan_channels(job, node, work, sums, cells, count, gap_first)
    if monotone.is_constrained(job, feature):
        monotone.unbar(cells, count)
        best = max(best, REFUSED)
    return team.winner(best, position)


@portable
def scan_in_order(
    job: Job, node: Node, work: Work, histogram: Histogram, feature: int
) -> tuple[float, int, int]:
    """The best boundary of ordered cells: its score, its position, and 1 if gaps go left of it.

    The last position parts the values from the gaps. Where scores tie, gaps go right.
    """
    best, position, missing_left = NO_SCORE, 0, 0
    for side in range(1 + histogram.has_gap):
        count = histogram.count + histogram.has_gap - 1 - side
        score, last = scan(job, node, work, feature, histogram, work.cells, count, side > 0)
        if score > best:
            best, position, missing_left = score, last, side
    return best, position, missing_left
