"""Extra trees: one threshold, drawn between a node's least and greatest value."""

import numpy as np

from gputree.kernels import rng, team
from gputree.kernels.columns import histograms
from gputree.kernels.columns.values import bounds_of, value_of
from gputree.kernels.finders.candidates import Candidate, offer, threshold_link
from gputree.kernels.finders.scan import BARRED, scan_in_order
from gputree.kernels.floats import from_ordinal, midpoint, mul, ordinal
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import CELLS, MISSING, ROW, Bins, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

_LARGEST = float(np.finfo(np.float64).max)


@portable
def _draw(key: int, feature: int, low: float, high: float) -> float:
    share = rng.uniform(rng.derive(key, rng.FEATURES + feature))
    threshold = mul(max(low, -_LARGEST), 1.0 - share) + mul(min(high, _LARGEST), share)
    return threshold if low <= threshold < high else low


@portable
def cut_values(job: Job, node: Node, work: Work, feature: int) -> Histogram:
    """Two cells, either side of a threshold that is drawn among the raw values."""
    low, high = np.inf, -np.inf
    for i in range(team.lane(), node.n, team.lanes()):
        value = value_of(job.bins, node.entries[i] & ROW, feature)
        low, high = (value if value < low else low), (value if value > high else high)
        work.values[i & (CELLS - 1)] = value
    low = from_ordinal(~team.greatest(~ordinal(low)))
    high = from_ordinal(team.greatest(ordinal(high)))
    cut = _draw(node.key, feature, low, high)
    for i in range(team.lane(), node.n, team.lanes()):
        entry = node.entries[i]
        value = work.values[i] if node.n <= CELLS else value_of(job.bins, entry & ROW, feature)
        cell = np.int64(value > cut) if value == value else MISSING
        histograms.deposit(job, node, entry, work.histograms, cell)
    if team.lane() == 0:
        work.cells[0], work.cells[1] = 0, 1
    team.sync()
    count = np.int64(low <= high) + np.int64(low < high)
    return histograms.completed(job, node, work, work.histograms, count, False, cut)


@portable
def _cut_bins(bins: Bins, key: int, cells: Array, count: int, feature: int) -> float:
    """Draw a threshold between bins, and bar every other boundary but the gaps'."""
    last_low, last_high = bounds_of(bins, feature, np.int64(cells[count - 1]))
    threshold = _draw(key, feature, bounds_of(bins, feature, np.int64(cells[0]))[0], last_high)
    passed = 0
    for j in range(team.lane(), count - 1, team.lanes()):
        passed += bounds_of(bins, feature, np.int64(cells[j]))[0] <= threshold
    only = team.total(passed) - 1
    top = bounds_of(bins, feature, np.int64(cells[only]))[1]
    if threshold < top or threshold >= last_low:  # it fell within a bin
        threshold = midpoint(top, bounds_of(bins, feature, np.int64(cells[only + 1]))[0])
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
    threshold = histogram.cut
    if threshold != threshold and histogram.count > 1:
        threshold = _cut_bins(job.bins, node.key, work.cells, histogram.count, feature)
    score, last, missing_left = scan_in_order(job, node, work, histogram)
    if not score > best.split.score:
        return best
    link = threshold_link(feature, missing_left, histogram.has_gap)
    return offer(score, np.inf if last == histogram.count - 1 else threshold, link)
