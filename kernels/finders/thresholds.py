"""The best threshold between a node's occupied bins, its fine cells, or a small node's values."""

import numpy as np

from gputree.kernels.columns import fine
from gputree.kernels.columns.grid import upper_edge
from gputree.kernels.columns.thresholds import between
from gputree.kernels.columns.values import bounds_of
from gputree.kernels.finders.candidates import PROVISIONAL, Candidate, Split, offer, threshold_link
from gputree.kernels.finders.scan import scan_in_order
from gputree.kernels.finders.sets import penalty_of_order
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Job
from gputree.kernels.work import Histogram, Node, Work


@portable
def find(
    job: Job, node: Node, work: Work, histogram: Histogram, feature: int, best: Candidate
) -> Candidate:
    """The better of `best` and this feature's candidate."""
    score, last, missing_left = scan_in_order(job, node, work, histogram, feature)
    score -= penalty_of_order(job, node, feature)
    if not score > best.split.score:
        return best
    link = threshold_link(feature, missing_left, histogram.has_gap)
    if last == histogram.count - 1:
        return offer(score, np.inf, link)
    lower, upper = np.int64(work.cells[last]), np.int64(work.cells[last + 1])
    if histogram.is_fine:
        return offer(score, upper_edge(fine.last_grid(work), lower), link + PROVISIONAL)
    if node.small:
        below, above = np.int32(work.rows[lower]), np.int32(work.rows[upper])
        return Candidate(Split(score, np.nan, link), below, above)
    top, bottom = bounds_of(job.bins, feature, lower)[1], bounds_of(job.bins, feature, upper)[0]
    return offer(score, between(job.bins, feature, top, bottom), link)
