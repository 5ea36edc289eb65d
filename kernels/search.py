"""Hands a node's features to the finders, and keeps the best candidate. One team does this.

A node visits the features in its own random order, one in each *slot*. It takes the best of the
first `max_features` slots or, if they hold no valid split, the first later slot that does. Ties
go to the earlier slot, then to missing values on the right, then to the lower threshold.
"""

import numpy as np

from gputree.kernels import rng
from gputree.kernels.columns import fine, histograms
from gputree.kernels.columns.values import is_grouped
from gputree.kernels.finders import random, sets, sorted, thresholds
from gputree.kernels.finders.candidates import NO_SCORE, REFUSED, Candidate, Split, offer, settle
from gputree.kernels.jit.portable import per_backend, portable, portable_call
from gputree.kernels.job import COARSE, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work


@per_backend
def is_cancelled(work: Work) -> bool:
    """Whether the fit was interrupted, so that no result matters."""


@per_backend
def next_slot(
    job: Job, node: Node, work: Work, slot: int, first: int, stop: int, has_split: bool
) -> int:
    """The first slot from `slot` on whose feature may vary in the node, or else `stop`.

    A search asks for its `first` slot first. Once it `has_split`, it needs no later slots.
    """


@portable
def part_slots(job: Job, part: int, n_parts: int) -> tuple[int, int]:
    """Where several teams search one node, the slots of each. `best_of` merges their splits."""
    n_slots = job.rules.max_features
    return n_slots * part // n_parts, n_slots * (part + 1) // n_parts


@portable
def _is_unbeatable(job: Job, node: Node, work: Work, score: float) -> bool:
    """Whether later slots could at best tie: two rows part in one way, and so do pure children."""
    if node.n == 2 and job.bins.set_words == 0:
        return score > REFUSED
    if job.channels.long or not node.paired:
        return False
    return score == node.sums[work.present[0]] * node.sums[work.present[1]]


@portable
def _prepare(job: Job, node: Node, work: Work, slot: int, stop: int) -> int:
    """Make some slots ready to read, from `slot` up to the one returned."""
    if slot < node.n_stored:
        return node.n_stored
    # Slots that read raw values need the scratch space, which must then hold no later slot.
    alone = node.sorting or (node.small and job.rules.random)
    limit = slot + 1 if alone else max(slot + 1, min(stop, job.rules.max_features))
    return histograms.prepare(job, node, work, slot, limit)


@portable
def _challenge(
    job: Job,
    node: Node,
    work: Work,
    histogram: Histogram,
    feature: int,
    best: Candidate,
    out_set: Array,
) -> Candidate:
    if histogram.count + histogram.has_gap < 2:
        return best
    if is_grouped(job.bins, feature) and not histogram.is_fine:
        return sets.find(job, node, work, histogram, feature, best, out_set)
    if job.rules.random:
        return random.find(job, node, work, histogram, feature, best)
    return thresholds.find(job, node, work, histogram, feature, best)


@portable
def _try_feature(
    job: Job,
    node: Node,
    work: Work,
    slot: int,
    index: int,
    feature: int,
    by_bins: bool,
    best: Candidate,
    out_set: Array,
) -> Candidate:
    """By the `index`-th prepared histogram and, where that calls for it, by a fine one.

    A loop, as each call of the finders would be a copy of them.
    """
    while True:
        if by_bins:
            histogram = histograms.read(job, node, work, slot, index, feature)
        else:
            histogram = fine.read(job, node, work, slot, feature)
        closer = by_bins and (job.rules.random or not node.sorting)  # or else a sort follows
        closer = closer and fine.follows(job, node, work, histogram, feature)
        # One threshold is drawn for a feature, so a fine one takes the binned one's place.
        if not (closer and job.rules.random) or is_grouped(job.bins, feature):
            best = _challenge(job, node, work, histogram, feature, best, out_set)
        histograms.release(job, node, work, histogram)
        if not closer:
            return best
        by_bins = False


@portable_call
def search(job: Job, node: Node, work: Work, first: int, stop: int, out_set: Array) -> Split:
    """The best split in the slots from `first` to `stop`. Its set, if any, goes to `out_set`."""
    rules, bins, order = job.rules, job.bins, rng.order_of(node.key)
    best = offer(NO_SCORE, np.nan, 0)
    slot = ready_to = np.int32(first)  # 32 bits spare a warp's registers
    stop, index = np.int32(stop), np.int32(0)
    while True:
        has_split = best.split.score != NO_SCORE
        slot = np.int32(next_slot(job, node, work, slot, first, stop, has_split))
        if slot >= stop or (slot >= rules.max_features and has_split):
            break
        feature = rng.drawn_feature(rules.shuffles, bins.n_features, order, rules.first_slot + slot)
        grouped = is_grouped(bins, feature)
        unbinned = node.sorting and bins.kinds[feature] >= COARSE
        by_bins = grouped or not (unbinned or (rules.random and node.small))
        if by_bins and slot >= ready_to:
            index, ready_to = np.int32(0), np.int32(_prepare(job, node, work, slot, stop))
        if by_bins or rules.random:
            best = _try_feature(job, node, work, slot, index, feature, by_bins, best, out_set)
        if unbinned and not rules.random and not is_cancelled(work):
            best = sorted.find(job, node, work, feature, best)
        if node.small and not grouped and _is_unbeatable(job, node, work, best.split.score):
            break
        slot, index = np.int32(slot + 1), np.int32(index + 1)
    return settle(bins, best)
