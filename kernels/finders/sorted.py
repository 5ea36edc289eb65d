"""Every threshold of a large node: sort its raw values, and scan them a page at a time.

Each row of a page gets a cell of its own. The missing cell holds all that lies to the page's left.
"""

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
from gputree.kernels.jit.portable import by_objective, portable, portable_call
from gputree.kernels.job import MISSING, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

PAGE = MISSING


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
    found, last = NO_SCORE, 0
    passed, passed_stop = known, node.n if gap_first else known
    for first in range(0, known, PAGE):
        count = min(PAGE, known - first)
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
        histograms.clear(job, node, work, work.histograms, count + (passed_stop == known))
    return found, last


@portable_call
def find(job: Job, node: Node, work: Work, feature: int, best: Candidate) -> Candidate:
    """The better of `best` and this feature's candidate."""
    if monotone.bins_have_judged(job, node, feature):
        return best if best.split.score > NO_SCORE else offer(REFUSED, np.nan, 0)
    ordinals, entries = histograms.sort_entries(job, node, work, feature)
    if ordinals[0] == ordinals[node.n - 1]:
        return best
    known = 0
    for i in range(team.lane(), node.n, team.lanes()):
        known += ordinals[i] != NO_VALUE
    known = team.total(known)
    found, last, missing_left = NO_SCORE, 0, 0
    for side in range(2 if known < node.n else 1):
        score, position = scan_sorted(job, node, work, feature, ordinals, entries, known, side > 0)
        if score > found:
            found, last, missing_left = score, position, side
    found -= penalty_of_order(job, node, feature)
    if not found > best.split.score:
        return best
    threshold = np.inf
    if last + 1 < known:
        below, above = from_ordinal(ordinals[last]), from_ordinal(ordinals[last + 1])
        threshold = between(job.bins, feature, below, above)
    return offer(found, threshold, threshold_link(feature, missing_left, known < node.n))
