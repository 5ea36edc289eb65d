"""Which of a node's slots are worth a search.

Constant features are not. And a small node that draws most features is *screened*: vectors score
every threshold of eight features at once, and of those only the winner is then searched.
"""

import numpy as np

from gputree.kernels import rng, search
from gputree.kernels.columns.values import is_grouped, value_of
from gputree.kernels.cpu.count import is_screened, is_skipped
from gputree.kernels.cpu.layout import STAGED, WINNER, Screen
from gputree.kernels.cpu.scan import scores_of
from gputree.kernels.cpu.staging import stage_node
from gputree.kernels.finders.candidates import NO_SCORE
from gputree.kernels.finders.monotone import is_constrained
from gputree.kernels.jit import vectors
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.instructions import compare, lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cpu, on_cpu
from gputree.kernels.jit.vectors import Vector, where
from gputree.kernels.job import ROW, SMALL, Job
from gputree.kernels.work import Node, Work

_MOST_FEATURES = 512


def screen_for(job: Job) -> Screen:
    n_features, rules = job.bins.n_features, job.rules
    suits = 1 < n_features <= min(2 * rules.max_features, _MOST_FEATURES)
    suits = suits and not (rules.random or job.bins.any_skipped)
    width = -(-n_features // vectors.SIZE) * vectors.SIZE * suits
    return Screen(
        width=width,
        rows=np.full(SMALL, -1, np.int32),
        values=np.zeros((SMALL, width)),
        items=np.empty((3, SMALL), np.int64),
        scores=np.empty(width),
    )


@on_cpu
def _find_rows(job: Job, node: Node, screen: Screen) -> None:
    """Note where each row's values are. An ancestor has mostly read them."""
    all_there = True
    for i in range(node.n):
        there = compare(screen.rows, np.int32(node.entries[i] & ROW), SMALL)[1]
        screen.items[i], all_there = (
            lowest_one(there | 1 << SMALL) * screen.width,
            all_there & (there != 0),
        )
    for i in range(0 if all_there else node.n):
        row = screen.rows[i] = node.entries[i] & ROW
        screen.items[i] = i * screen.width
        for feature in range(job.bins.n_features):
            screen.values[i * screen.width + feature] = value_of(job.bins, row, feature)


@on_cpu
def _note_amounts(job: Job, node: Node, work: Work) -> None:
    own, items = work.own, work.own.screen.items
    stage_node(job, node, own, 0)
    for i in range(node.n):
        first = i * job.channels.n_terms
        counts = job.targets.regression or own.channels[first] == work.present[0]
        items[SMALL + i] = choose(counts, own.amounts[first], 0)
        items[2 * SMALL + i] = own.amounts[first + job.targets.regression]


@on_cpu
def _best_scores(job: Job, node: Node, work: Work, first: int, gaps_left: bool) -> Vector:
    """Of the features from `first` on. Each row's value is a threshold."""
    items, values = work.own.screen.items, at(work.own.screen.values, first)
    best = vectors.all_of(NO_SCORE)
    for i in range(node.n):
        threshold = vectors.load(at(values, items[i]))
        left = weight = rows = vectors.all_of(0)
        for j in range(node.n):
            value = vectors.load(at(values, items[j]))
            goes = where(value > threshold, False, True) if gaps_left else value <= threshold
            left = where(goes, left + items[SMALL + j], left)
            weight = where(goes, weight + items[2 * SMALL + j], weight)
            rows = where(goes, rows + 1, rows) if job.rules.min_leaf > 1 else rows
        scores = scores_of(job, node, work, left, weight, rows)
        best = where(scores > best, scores, best)
    return best


@on_cpu
def _has_gaps(node: Node, screen: Screen, first: int) -> bool:
    known = vectors.all_of(True)
    for i in range(node.n):
        value = vectors.load(at(screen.values, screen.items[i] + first))
        known = known & (value == value)
    return vectors.bits(known) != (1 << vectors.SIZE) - 1


@on_cpu
def _has_plain_thresholds(job: Job, feature: int) -> bool:
    return not (is_grouped(job.bins, feature) or is_constrained(job, feature))


@on_cpu
def _winner(job: Job, node: Node, work: Work, slot: int, stop: int) -> int:
    """The first of the best slots with plain thresholds, or `stop` if none can split."""
    screen, order = work.own.screen, rng.order_of(node.key)
    _find_rows(job, node, screen)
    _note_amounts(job, node, work)
    for first in range(0, screen.width, vectors.SIZE):
        scores = _best_scores(job, node, work, first, False)
        if _has_gaps(node, screen, first):
            others = _best_scores(job, node, work, first, True)
            scores = where(others > scores, others, scores)
        vectors.store(at(screen.scores, first), scores)
    best, winner = NO_SCORE, np.int64(stop)
    for each in range(slot, stop):
        feature = rng.drawn_feature(job.rules.shuffles, job.bins.n_features, order, each)
        better = (screen.scores[feature] > best) & _has_plain_thresholds(job, feature)
        best, winner = choose(better, screen.scores[feature], best), choose(better, each, winner)
    return winner


@for_cpu(search.next_slot)
def _next_slot(
    job: Job, node: Node, work: Work, slot: int, first: int, stop: int, has_split: bool
) -> int:
    bins, order, state = job.bins, rng.order_of(node.key), work.own.state
    n_drawn, screened = min(stop, job.rules.max_features), is_screened(node, work) and node.n > 2
    if slot == first:
        state[STAGED] = 0
        if screened:
            state[WINNER] = _winner(job, node, work, slot, n_drawn)
    if screened and slot < n_drawn and not (bins.set_words or job.rules.monotone):
        return state[WINNER] if slot <= state[WINNER] else n_drawn
    end = n_drawn if has_split or screened else stop
    while (screened or bins.any_skipped) and slot < end:
        feature = rng.drawn_feature(job.rules.shuffles, bins.n_features, order, slot)
        has_lost = screened and slot != state[WINNER] and _has_plain_thresholds(job, feature)
        if not (has_lost or is_skipped(bins, feature)):
            break
        slot += 1
    return slot
