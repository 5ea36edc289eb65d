"""Extra trees: one threshold, drawn between a node's least and greatest value."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns import fine
from gputree.kernels.columns.thresholds import between, drawn_between
from gputree.kernels.columns.values import bounds_of
from gputree.kernels.finders.candidates import Candidate, offer, threshold_link
from gputree.kernels.finders.scan import BARRED, scan_in_order
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Bins, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work


@portable
def _draw_between_bins(bins: Bins, key: int, cells: Array, count: int, feature: int) -> float:
    """Draw a threshold between bins, and bar every other boundary but the gaps'."""
    low = bounds_of(bins, feature, np.int64(cells[0]))[0]
    last_low, high = bounds_of(bins, feature, np.int64(cells[count - 1]))
    threshold, passed = drawn_between(bins, key, feature, low, high), 0
    for j in range(team.lane(), count - 1, team.lanes()):
        passed += bounds_of(bins, feature, np.int64(cells[j]))[0] <= threshold
    only = team.total(passed) - 1
    top = bounds_of(bins, feature, np.int64(cells[only]))[1]
    if threshold < top or threshold >= last_low:  # it fell within a bin
        bottom = bounds_of(bins, feature, np.int64(cells[only + 1]))[0]
        threshold = between(bins, feature, top, bottom)
    team.sync()
    for j in range(team.lane(), count - 1, team.lanes()):
        cells[j] += 0 if j == only else BARRED
    team.sync()
    return threshold


@portable
def find(
    job: Job, node: Node, work: Work, histogram: Histogram, feature: int, best: Candidate
) -> Candidate:
    """The better of `best` and this feature's candidate."""
    threshold = fine.last_drawn(work)
    if not histogram.is_fine and histogram.count > 1:
        threshold = _draw_between_bins(job.bins, node.key, work.cells, histogram.count, feature)
    score, last, missing_left = scan_in_order(job, node, work, histogram, feature)
    if not score > best.split.score:
        return best
    link = threshold_link(feature, missing_left, histogram.has_gap)
    return offer(score, np.inf if last == histogram.count - 1 else threshold, link)
