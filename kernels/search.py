"""The best split of one node, found by one team.

A node visits the features in its own random order, one in each *slot*. It takes the best of the
first `max_features` slots or, if they hold no valid split, the first later slot that does. Ties
go to the earlier slot, then to missing values on the right, then to the lower threshold.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.kernels import rng, routing, scan, summary, tables, team
from gputree.kernels.categories import search_groups
from gputree.kernels.criteria import CHI_SQUARE, is_quadratic
from gputree.kernels.job import (
    CATEGORICAL,
    CELLS,
    COARSE,
    MISSING,
    ROW,
    SMALL,
    Job,
    Node,
    Nodes,
    Work,
)
from gputree.kernels.portable import at, bits_of, from_ordered, midpoint, mul, ordered, portable
from gputree.kernels.scan import BARRED, NO_SCORE
from gputree.kernels.sorted_scan import search_sorted
from gputree.kernels.table import Array

# In a link's distance field: the node had no missing value, so they will join the larger child.
UNDECIDED = 1
_LARGEST = float(np.finfo(np.float64).max)


class Split(NamedTuple):
    score: float
    threshold: float
    link: int


@portable
def no_split() -> Split:
    return Split(NO_SCORE, np.nan, 0)


@portable
def open_node(
    job: Job,
    work: Work,
    entries: Array,
    n: int,
    key: int,
    weights: Array,
    frame: Array,
    sums: Array,
    tree_weight: float,
) -> Node:
    count = scan.list_channels(job, work, frame, sums)
    weight = summary.total_weight(job, sums)
    min_weight = 1
    if job.min_weight_fraction > 0:
        least = mul(mul(mul(job.min_weight_fraction, tree_weight), frame[0]), job.weight_unit)
        least = mul(least, 1 - 2.0**-50) if job.fractional else least  # for the weights' rounding
        min_weight = max(1, np.int64(math.ceil(min(least, np.float64(weight)))))
    paired = is_quadratic(job.criterion) and job.n_outputs == 1 and min(job.n_values, count) <= 2
    ceiling = 0.0
    if job.words > 0 or job.floor > 0:
        ceiling = scan.perfect_gain(job, work, frame, sums, count, paired)
    return Node(entries, n, key, weights, frame, sums, weight, min_weight, count, paired, ceiling)


@portable
def _draw_threshold(node: Node, feature: int, low: float, high: float) -> float:
    share = rng.uniform(rng.derive(node.key, rng.FEATURES + feature))
    threshold = mul(max(low, -_LARGEST), 1.0 - share) + mul(min(high, _LARGEST), share)
    return threshold if low <= threshold < high else low


@portable
def _tabulate_at_random(job: Job, node: Node, work: Work, feature: int) -> tuple[int, float]:
    """Two cells, either side of a threshold drawn between the least and the greatest raw value."""
    low, high = np.inf, -np.inf
    for i in range(team.lane(), node.n, team.lanes()):
        value = tables.value_of(job.bins, node.entries[i] & ROW, feature)
        low, high = (value if value < low else low), (value if value > high else high)
        work.keys[i & (CELLS - 1)] = value
    low = from_ordered(~team.greatest(~ordered(low)))
    high = from_ordered(team.greatest(ordered(high)))
    threshold = _draw_threshold(node, feature, low, high)
    for i in range(team.lane(), node.n, team.lanes()):
        entry = node.entries[i]
        value = work.keys[i] if node.n <= CELLS else tables.value_of(job.bins, entry & ROW, feature)
        cell = np.int64(value > threshold) if value == value else MISSING
        tables.deposit(job, node, entry, work.table, cell)
    if team.lane() == 0:
        work.cells[0], work.cells[1] = 0, 1
    team.sync()
    return np.int64(low <= high) + np.int64(low < high), threshold


@portable
def _bar_all_but_one(job: Job, node: Node, work: Work, feature: int, count: int) -> float:
    """Leave as candidates one drawn threshold between bins, and missing against present."""
    low = at(job.bins.low, feature * job.bins.width)
    high, last = at(job.bins.high, feature * job.bins.width), work.cells[count - 1]
    threshold = _draw_threshold(node, feature, low[work.cells[0]], high[last])
    only = -1
    for j in range(team.lane(), count - 1, team.lanes()):
        only += low[work.cells[j]] <= threshold
    only = team.total(only + 1) - 1
    if threshold < high[work.cells[only]] or threshold >= low[last]:  # it fell within a bin
        threshold = midpoint(high[work.cells[only]], low[work.cells[only + 1]])
    team.sync()
    for j in range(team.lane(), count - 1, team.lanes()):
        work.cells[j] += 0 if j == only else BARRED
    team.sync()
    return threshold


@portable
def _is_unbeatable(job: Job, node: Node, work: Work, score: float) -> bool:
    """Whether later slots could at best tie: two rows part in one way, and so do pure children."""
    if node.n == 2 and job.words == 0:
        return score > NO_SCORE
    if job.wide or not node.paired:
        return False
    return score == node.sums[work.present[0]] * node.sums[work.present[1]]


@portable
def search(
    job: Job, node: Node, work: Work, first: int, stop: int, sorting: bool, out_set: Array
) -> Split:
    """Search the slots from `first` to `stop`. If `sorting`, a large node uses raw values too."""
    order = rng.derive(node.key, rng.ORDER)
    small = node.n <= SMALL
    one_by_one = job.random if small else sorting
    best, best_threshold, best_link = NO_SCORE, np.nan, 0
    below = above = -1  # the rows either side of the best threshold, while it waits to be read
    prepared_from = prepared_to = first
    slot = first
    while slot < stop and (slot < job.max_features or best == NO_SCORE):
        feature = np.int64(rng.drawn_feature(job.shuffles, job.n_features, order, slot))
        kind = job.bins.kinds[feature]
        categorical = job.words > 0 and kind == CATEGORICAL
        unbinned = sorting and kind == COARSE and not small
        if unbinned and not job.random:
            if tables.is_cancelled(work):
                break
            score, threshold, side, has_gap = search_sorted(job, node, work, feature)
            if score > best:
                best, best_threshold = score, threshold
                best_link = routing.make_link(feature, 0, side) + (0 if has_gap else UNDECIDED)
            slot += 1
            continue

        threshold = np.nan
        if job.random and (unbinned or (small and not categorical)):
            table, borrowed = work.table, False
            count, threshold = _tabulate_at_random(job, node, work, feature)
        else:
            if slot >= prepared_to:
                limit = slot + 1 if one_by_one else max(slot + 1, min(stop, job.max_features))
                prepared_from, prepared_to = slot, tables.prepare(job, node, work, slot, limit)
            index = slot - prepared_from
            table, count, borrowed = tables.tabulate(job, node, work, slot, index, feature)
            if job.random and not categorical and count > 1:
                threshold = _bar_all_but_one(job, node, work, feature, count)
        has_gap = scan.cell_weight(job, node, work, at(table, MISSING * job.n_channels)) > 0
        occupied = count + has_gap
        if has_gap:
            if team.lane() == 0:
                work.cells[count] = MISSING
            team.sync()

        if occupied > 1 and categorical:
            score, left = search_groups(job, node, work, table, feature, occupied, best, out_set)
            if score > best:
                best, best_threshold, below = score, np.nan, -1
                best_link = routing.make_link(feature, 1, np.int64(left))
        elif occupied > 1:
            for side in range(1 + has_gap):
                score, last = scan.scan(
                    job, node, work, table, work.cells, occupied - 1 - side, side > 0
                )
                if score > best:
                    best, best_threshold, below = score, threshold, -1
                    best_link = routing.make_link(feature, 0, side) + (0 if has_gap else UNDECIDED)
                    lower, upper = work.cells[last], work.cells[last + 1]
                    if last == count - 1:
                        best_threshold = np.inf
                    elif small and not job.random:
                        below, above = np.int64(work.rows[lower]), np.int64(work.rows[upper])
                    elif not job.random:
                        top = tables.bounds_of(job.bins, feature, np.int64(lower))[1]
                        bottom = tables.bounds_of(job.bins, feature, np.int64(upper))[0]
                        best_threshold = midpoint(top, bottom)
        if borrowed:
            team.sync()
        else:
            tables.clear(job, node, work, table, occupied)
        if small and not categorical and _is_unbeatable(job, node, work, best):
            break
        slot += 1
    if below >= 0:
        feature = routing.feature_of(best_link)
        lower_value = tables.value_of(job.bins, below, feature)
        best_threshold = midpoint(lower_value, tables.value_of(job.bins, above, feature))
    return Split(best, best_threshold, best_link)


@portable
def needs_sorting(job: Job, n: int, split: Split) -> bool:
    """Whether bins may have hidden the only splits that a node has."""
    return split.score == NO_SCORE and n > SMALL and job.bins.any_coarse


@portable
def is_worth_making(job: Job, node: Node, split: Split, tree_weight: float) -> bool:
    """False only for a split surely under the floor; `growth.limits` has the last word."""
    if split.score == NO_SCORE:
        return False
    if job.floor == 0 or job.criterion == CHI_SQUARE or routing.is_categorical(split.link):
        return True
    share = scan.gain_of(job, node, split.score) / node.ceiling + 1e-6
    greatest = summary.greatest_decrease(job, node.frame, node.sums, tree_weight)
    return not mul(share, greatest) < job.floor


@portable
def goes_left(job: Job, split: Split, groups: Array, row: int) -> bool:
    """`routing.step` for a training row, whose bin mostly settles the side."""
    bins, threshold, link = job.bins, split.threshold, split.link
    feature = routing.feature_of(link)
    code = np.int64(bins.codes[row * bins.stride + feature])
    if job.words > 0 and routing.is_categorical(link):
        return (
            routing.sends_missing_left(link) if code == MISSING else routing.in_set(groups, 0, code)
        )
    low, high = tables.bounds_of(bins, feature, code)
    left = high <= threshold
    if (low <= threshold) != left:
        return tables.raw_value(bins.raw, row, feature) <= threshold
    return left | ((code == MISSING) & routing.sends_missing_left(link))


@portable
def record_split(
    job: Job, split: Split, groups: Array, n_left: int, n_right: int, out: Nodes, index: int
) -> None:
    """Turn a recorded leaf into a split. One lane does this."""
    link = split.link
    if link & UNDECIDED:
        link += (routing.MISSING_LEFT if n_left > n_right else 0) - UNDECIDED
    out.splits[2 * index + 1] = link
    if not routing.is_categorical(link):
        out.splits[2 * index] = bits_of(split.threshold)
    for word in range(job.words if routing.is_categorical(link) else 0):
        out.sets[index * job.words + word] = groups[word]
