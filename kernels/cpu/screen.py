"""A small node of two classes or one output, *screened*: eight features at once, in vectors.

Each threshold's sums come from comparing every row with it, which needs no histogram and no branch.
The split is the one that `search` would find. Where some feature has sets or a constraint, that
still runs, and passes over the plain features that have lost here.

A *column* of the screen is a feature where most are drawn, and otherwise a slot.
"""

import numpy as np

from gputree.kernels import rng
from gputree.kernels.columns.sparse import is_sparse
from gputree.kernels.columns.thresholds import between, drawn_between
from gputree.kernels.columns.values import is_grouped, value_of
from gputree.kernels.cpu.layout import WINNER, Screen
from gputree.kernels.cpu.scan import scores_of
from gputree.kernels.cpu.staging import stage
from gputree.kernels.finders.candidates import NO_SCORE, Split, no_split, threshold_link
from gputree.kernels.finders.monotone import is_constrained
from gputree.kernels.jit import vectors
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.instructions import compare, lowest_one
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import (
    by_objective,
    for_many_outputs,
    for_medians,
    for_sparse,
    on_cpu,
    on_cpu_call,
)
from gputree.kernels.jit.vectors import Vector, where
from gputree.kernels.job import ROW, SMALL, Job
from gputree.kernels.work import Node, Work

_MOST_COLUMNS = 512
_AMOUNTS, _WEIGHTS = SMALL, 2 * SMALL  # in `Screen.items`
Sums = tuple[Vector, Vector, Vector]  # values, weights and rows


def screen_for(job: Job) -> Screen:
    n_features, n_slots = job.bins.n_features, job.rules.max_features
    by_feature = n_features <= 2 * n_slots
    width = -(-(n_features if by_feature else n_slots) // vectors.SIZE) * vectors.SIZE
    pays = job.rules.random or (by_feature and n_slots > 1)  # best splits cost the rows squared
    width *= pays and width <= _MOST_COLUMNS and not (job.bins.any_skipped or is_sparse(job.bins))
    return Screen(
        width=width,
        by_feature=by_feature,
        rows=np.full(SMALL, -1, np.int32),
        drawn=np.empty(width, np.int64),
        features=np.arange(width),
        values=np.zeros((SMALL, width)),
        items=np.empty((3, SMALL), np.int64),
        best=np.zeros((3, width)),
    )


@on_cpu
def is_plain(job: Job, feature: int) -> bool:
    return not (is_grouped(job.bins, feature) or is_constrained(job, feature))


@on_cpu
def _read_values(job: Job, node: Node, screen: Screen, n_columns: int) -> None:
    """Where columns are features, an ancestor has mostly read them."""
    are_held = screen.by_feature
    for i in range(node.n if screen.by_feature else 0):
        there = compare(screen.rows, np.int32(node.entries[i] & ROW), SMALL)[1]
        screen.items[i] = lowest_one(there | 1 << SMALL) * screen.width
        are_held &= there != 0
    for i in range(0 if are_held else node.n):
        row = screen.rows[i] = node.entries[i] & ROW
        screen.items[i], values = i * screen.width, at(screen.values, i * screen.width)
        for column in range(n_columns):
            values[column] = value_of(job.bins, row, screen.features[column])


@on_cpu
def _read_amounts(job: Job, node: Node, work: Work) -> None:
    own, items = work.own, work.own.screen.items
    stage(job, node.weights, node.scaling, node.entries, node.n, own)
    for i in range(node.n):
        first = i * job.channels.n_terms
        counts = job.targets.regression or own.channels[first] == work.present[0]
        items[_AMOUNTS + i] = choose(counts, own.amounts[first], 0)
        items[_WEIGHTS + i] = own.amounts[first + job.targets.regression]


@on_cpu
def _with_row(job: Job, screen: Screen, sums: Sums, i: int, adds: Vector) -> Sums:
    return (
        sums[0] + where(adds, screen.items[_AMOUNTS + i], 0),
        sums[1] + where(adds, screen.items[_WEIGHTS + i], 0),
        sums[2] + where(adds, 1, 0) if job.rules.min_leaf > 1 else sums[2],
    )


@on_cpu
def _better(
    best: tuple[Vector, Vector], scores: Vector, thresholds: Vector
) -> tuple[Vector, Vector]:
    wins = (scores > best[0]) | ((scores == best[0]) & (best[1] > thresholds))
    return where(wins, scores, best[0]), where(wins, thresholds, best[1])


@on_cpu
def _draw(job: Job, node: Node, screen: Screen, first: int, n_columns: int) -> None:
    """Leave the drawn thresholds where the best ones will go."""
    low, high = vectors.all_of(np.inf), vectors.all_of(-np.inf)
    for i in range(node.n):
        value = vectors.load(at(screen.values, screen.items[i] + first))
        low, high = where(low > value, value, low), where(value > high, value, high)
    highs, lows = screen.best, at(screen.best, screen.width)
    vectors.store(at(lows, first), low)
    vectors.store(at(highs, first), high)
    for k in range(first, min(first + vectors.SIZE, n_columns)):
        if not is_grouped(job.bins, screen.features[k]):
            lows[k] = drawn_between(job.bins, node.key, screen.features[k], lows[k], highs[k])


@on_cpu
def _score_columns(job: Job, node: Node, work: Work, first: int) -> None:
    """Fill `Screen.best` for a vector of columns."""
    screen, zero = work.own.screen, vectors.all_of(0)
    values, out, gaps = at(screen.values, first), at(screen.best, first), (zero, zero, zero)
    for i in range(node.n):
        value = vectors.load(at(values, screen.items[i]))
        gaps = _with_row(job, screen, gaps, i, where(value == value, False, True))
    has_gaps = vectors.bits(gaps[1] > 0) != 0
    right = left = vectors.all_of(NO_SCORE), vectors.all_of(np.inf)  # by where the gaps go
    for i in range(1 + has_gaps if job.rules.random else node.n):
        if job.rules.random:
            threshold = vectors.all_of(np.inf) if i else vectors.load(at(out, screen.width))
        else:
            threshold = vectors.load(at(values, screen.items[i]))
        sums = zero, zero, zero
        for j in range(node.n):
            goes_left = vectors.load(at(values, screen.items[j])) <= threshold
            sums = _with_row(job, screen, sums, j, goes_left)
        right = _better(right, scores_of(job, node, work, sums[0], sums[1], sums[2]), threshold)
        if has_gaps:
            scores = scores_of(
                job, node, work, sums[0] + gaps[0], sums[1] + gaps[1], sums[2] + gaps[2]
            )
            left = _better(left, scores, threshold)
    gaps_left = left[0] > right[0]
    vectors.store(out, where(gaps_left, left[0], right[0]))
    vectors.store(at(out, screen.width), where(gaps_left, left[1], right[1]))
    vectors.store(at(out, 2 * screen.width), where(gaps_left, 1.0, 0.0))


@on_cpu
def _split_at(job: Job, node: Node, screen: Screen, column: int) -> Split:
    feature, best = screen.features[column], at(screen.best, column)
    below, above, has_above, has_gap = best[screen.width], np.inf, False, False
    for i in range(node.n):
        value = screen.values[screen.items[i] + column]
        has_above, has_gap = has_above | (value > below), has_gap | (value != value)
        above = choose((value > below) & (value < above), value, above)
    threshold = below if job.rules.random else between(job.bins, feature, below, above)
    link = threshold_link(feature, np.int64(best[2 * screen.width]), has_gap)
    return Split(best[0], threshold if has_above else np.inf, link)


@on_cpu_call
@by_objective
def screen(job: Job, node: Node, work: Work) -> tuple[Split, int]:
    """The best split in the slots before the one returned, which is 0 if they need a search."""
    own, n_slots, order = work.own.screen, job.rules.max_features, rng.order_of(node.key)
    # Of two rows, the search stops at the first feature that parts them.
    if not (node.small and node.paired and own.width) or (node.n == 2 and own.width > SMALL):
        return no_split(), 0
    drawn = own.drawn if own.by_feature else own.features
    for slot in range(n_slots):
        drawn[slot] = rng.drawn_feature(job.rules.shuffles, job.bins.n_features, order, slot)
    n_columns = job.bins.n_features if own.by_feature else n_slots
    _read_values(job, node, own, n_columns)
    _read_amounts(job, node, work)
    for first in range(0, n_columns, vectors.SIZE):
        if job.rules.random:
            _draw(job, node, own, first, n_columns)
        _score_columns(job, node, work, first)
    best, winner = NO_SCORE, n_slots
    for slot in range(n_slots):
        score = own.best[drawn[slot] if own.by_feature else slot]
        better = (score > best) & is_plain(job, drawn[slot])
        best, winner = choose(better, score, best), choose(better, slot, winner)
    if job.bins.set_words or job.rules.monotone:
        work.own.state[WINNER] = winner
        return no_split(), 0
    if winner == n_slots:
        return no_split(), n_slots
    return _split_at(job, node, own, drawn[winner] if own.by_feature else winner), n_slots


@for_medians(screen)
@for_many_outputs(screen)
@for_sparse(screen, cuda=False)
def _screen_none(job: Job, node: Node, work: Work) -> tuple[Split, int]:
    return no_split(), 0
