"""The scan of two classes or one output: prefix sums a cell at a time, then scores in vectors."""

import numpy as np

from gputree.kernels.criteria.quadratic import paired_score
from gputree.kernels.finders import scan
from gputree.kernels.finders.candidates import NO_SCORE
from gputree.kernels.jit import vectors
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.instructions import lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cpu, on_cpu
from gputree.kernels.jit.vectors import Vector, real, where
from gputree.kernels.job import CELLS, MISSING, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

PREFIX_SIZE = CELLS + vectors.SIZE  # of each row of `Scratch.prefixes`


@on_cpu
def scores_of(
    job: Job, node: Node, work: Work, left: Vector, weight: Vector, rows: Vector
) -> Vector:
    """Of boundaries with these sums on their left."""
    right, on_right = node.sums[work.present[0]] - left, node.weight - weight
    scores = paired_score(real(left), real(right), real(weight), real(on_right))
    return where(scan.allowed(node, job.rules.min_leaf, weight, rows), scores, NO_SCORE)


@on_cpu
def _add_up(
    job: Job, node: Node, work: Work, sums: Array, cells: Array, count: int, gap_first: bool
) -> None:
    """Fill `Scratch.prefixes`. A barred boundary gets a weight of 0, which is never allowed."""
    width, prefixes = job.channels.width, work.own.prefixes
    value, other = work.present[0], work.present[1]
    left = weight = rows = 0
    if gap_first:
        left, weight, rows = scan.paired_sums(job, at(sums, MISSING * width), value, other)
    for j in range(count):
        own = scan.paired_sums(job, at(sums, (cells[j] & (CELLS - 1)) * width), value, other)
        left, weight, rows = left + own[0], weight + own[1], rows + own[2]
        prefixes[j], prefixes[PREFIX_SIZE + j] = left, choose(cells[j] < scan.BARRED, weight, 0)
        if job.rules.min_leaf > 1:
            prefixes[2 * PREFIX_SIZE + j] = rows
    vectors.store(at(prefixes, PREFIX_SIZE + count), vectors.all_of(0))


@for_cpu(scan.scan_pairs)
def _scan_pairs(
    job: Job, node: Node, work: Work, sums: Array, cells: Array, count: int, gap_first: bool
) -> tuple[float, int]:
    if count < vectors.SIZE or job.rules.random:
        return scan.scan_pairs_by_lanes(job, node, work, sums, cells, count, gap_first)
    _add_up(job, node, work, sums, cells, count, gap_first)
    best, firsts = vectors.all_of(NO_SCORE), vectors.all_of(0.0)
    for first in range(0, count, vectors.SIZE):
        left = at(work.own.prefixes, first)
        weight, rows = vectors.load(at(left, PREFIX_SIZE)), vectors.load(at(left, 2 * PREFIX_SIZE))
        scores = scores_of(job, node, work, vectors.load(left), weight, rows)
        best, firsts = where(scores > best, scores, best), where(scores > best, first, firsts)
    top = vectors.greatest(best)
    earliest = -vectors.greatest(where(best == top, 0.0 - firsts, -np.inf))
    return top, np.int64(earliest) + lowest_one(vectors.bits((best == top) & (firsts == earliest)))
