"""Every threshold of a large node: sort its raw values, and scan them a page at a time.

Each row of a page gets a cell of its own. The missing cell holds all that lies to the page's left.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns import histograms
from gputree.kernels.columns.thresholds import between
from gputree.kernels.columns.values import NO_VALUE
from gputree.kernels.finders import monotone
from gputree.kernels.finders.candidates import NO_SCORE, REFUSED, Candidate, offer, threshold_link
from gputree.kernels.finders.scan import BARRED, scan
from gputree.kernels.finders.sets import penalty_of_order
from gputree.kernels.floats import from_ordinal
from gputree.kernels.jit.portable import (
    by_objective,
    for_cpu,
    on_cuda,
    per_backend,
    portable,
    portable_call,
)
from gputree.kernels.job import MISSING, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

PAGE = MISSING


class Cut(NamedTuple):
    """The best boundary among a feature's sorted values."""

    score: float
    below: int  # the ordinals either side of it; `NO_VALUE` above, if only gaps go right
    above: int
    missing_left: int
    n_gaps: int


@portable
def no_cut(score: float) -> Cut:
    return Cut(score, np.int64(0), np.int64(NO_VALUE), np.int64(0), np.int64(0))


@portable
def cut_after(ordinals: Array, n: int, known: int, score: float, last: int, side: int) -> Cut:
    above = ordinals[last + 1] if last + 1 < known else np.int64(NO_VALUE)
    return Cut(score, ordinals[last], above, np.int64(side), np.int64(n - known))


@portable
def scan_pages(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    sorted_rows: tuple[Array, Array],
    known: int,
    scanned: tuple[int, int],
    n_gaps: int,
) -> tuple[float, int]:
    """The best score among the `scanned` rows' boundaries, and the last row on its left.

    Left of those rows lie what the missing cell holds, and `n_gaps` rows from `known` on.
    """
    (ordinals, entries), (start, stop) = sorted_rows, scanned
    found, last = NO_SCORE, 0
    passed, passed_stop = known, known + n_gaps
    for first in range(start, stop, PAGE):
        count = min(PAGE, stop - first)
        for j in range(team.lane(), count + passed_stop - passed, team.lanes()):
            i, cell = (first + j, j) if j < count else (passed + j - count, MISSING)
            histograms.deposit(job, node, entries[i], work.histograms, cell)
            if j < count:
                tied = i + 1 < known and ordinals[i] == ordinals[i + 1]
                work.cells[j] = j + (BARRED if tied else 0)
        if team.lane() == 0:
            work.cells[count] = MISSING
        team.sync()
        page = Histogram(work.histograms, count, True, False, False)
        score, position = scan(job, node, work, feature, page, work.cells, count, True)
        if score > found:
            found, last = score, first + position
        passed, passed_stop = first, first + count
        histograms.clear(job, node, work, work.histograms, count + (passed_stop == stop))
    return found, last


@portable
@by_objective
def scan_sorted(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    ordinals: Array,
    entries: Array,
    known: int,
    gap_first: bool,
) -> tuple[float, int]:
    """The best score, and the last row on its left. The rows from `known` on have no value."""
    n_gaps, scanned = node.n - known if gap_first else 0, (np.int64(0), known)
    return scan_pages(job, node, work, feature, (ordinals, entries), known, scanned, n_gaps)


@per_backend
def best_cut(job: Job, node: Node, work: Work, feature: int) -> Cut:
    """What `sort_and_scan` finds. A GPU has many teams find that of a long node beforehand."""


@for_cpu(best_cut)
@on_cuda
def sort_and_scan(job: Job, node: Node, work: Work, feature: int) -> Cut:
    if monotone.bins_have_judged(job, node, feature):
        return no_cut(REFUSED)
    ordinals, entries = histograms.sort_entries(job, node, work, feature)
    if ordinals[0] == ordinals[node.n - 1]:
        return no_cut(NO_SCORE)
    known = 0
    for i in range(team.lane(), node.n, team.lanes()):
        known += ordinals[i] != NO_VALUE
    known = team.total(known)
    found, last, missing_left = NO_SCORE, 0, 0
    for side in range(2 if known < node.n else 1):
        score, position = scan_sorted(job, node, work, feature, ordinals, entries, known, side > 0)
        if score > found:
            found, last, missing_left = score, position, side
    return cut_after(ordinals, node.n, known, found, last, missing_left)


@portable_call
def find(job: Job, node: Node, work: Work, feature: int, best: Candidate) -> Candidate:
    """The better of `best` and this feature's candidate."""
    cut = best_cut(job, node, work, feature)
    score = cut.score - penalty_of_order(job, node, feature)
    if not score > best.split.score:
        return best
    threshold = np.inf
    if cut.above != NO_VALUE:
        threshold = between(job.bins, feature, from_ordinal(cut.below), from_ordinal(cut.above))
    return offer(score, threshold, threshold_link(feature, cut.missing_left, cut.n_gaps > 0))
