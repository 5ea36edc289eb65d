"""A frontier of nodes that are spread over the shards. The host decides from the shards' sums.

A node whose rows one task can hold is set aside for `loads`, as is one that needs them sorted.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gputree.kernels import questions
from gputree.kernels.backend import Level, Subtree
from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cpu import scratch, summed
from gputree.kernels.finders.candidates import NO_SCORE, SPLIT_FIELDS, Splits
from gputree.kernels.job import CELLS, SMALL
from gputree.kernels.node import (
    ABOVE,
    BELOW,
    CLOSED,
    KEY,
    NODE_FIELDS,
    OPEN,
    SPLIT,
    STATE,
    STOP,
    TREE,
    UNSORTED,
    Totals,
)
from gputree.kernels.profiles import GENERAL, profile_of
from gputree.kernels.trees import empty_nodes
from gputree.shards.loads import Loads
from gputree.shards.spread import NO_QUESTION, Spread

_LAST_LEVELS = 4  # cost less as passes over the shards than gathering the rows would
_STORED_SHARE = 1 / 8  # of a task's memory, for the histograms of one pass

Stored = Iterator[tuple[np.ndarray, np.ndarray]]  # some nodes, and their rows as `summed` has them


def plant(spread: Spread, keys: np.ndarray, spans: np.ndarray) -> "SpreadFrontier":
    nodes = np.zeros((len(keys), NODE_FIELDS), np.int64)
    nodes[:, KEY], nodes[:, TREE] = keys, np.arange(len(keys))
    nodes[:, STOP] = (spans[:, :, 1] - spans[:, :, 0]).sum(1)
    return SpreadFrontier(spread, Loads(spread, len(keys)), nodes, spans, 0)


class SpreadFrontier:
    def __init__(
        self, spread: Spread, loads: Loads, nodes: np.ndarray, spans: np.ndarray, depth: int
    ) -> None:
        """`nodes` are all that there are at this depth, by place."""
        self._spread, self._job, self._loads, self._depth = spread, spread.job, loads, depth
        stays = self._stays_spread((spans[:, :, 1] - spans[:, :, 0]).sum(1))
        loads.set_aside(nodes[~stays], spans[~stays], depth, np.flatnonzero(~stays))
        self._places, self._spans = np.flatnonzero(stays), spans[stays]
        self._nodes, self._undescribed = nodes[stays], nodes[stays]
        self._out = empty_nodes(np, self._job, len(self))

    def _stays_spread(self, sizes: np.ndarray) -> np.ndarray:
        rules = self._job.rules
        if self._depth >= rules.max_depth:
            return np.ones(len(sizes), bool)
        stays = ~self._loads.fit(sizes, self._depth)
        if rules.max_depth - self._depth <= _LAST_LEVELS:  # unless each shard has too few to count
            stays |= sizes > len(self._spread.binned) * CELLS * self._job.channels.width
        return stays & (sizes > SMALL)

    def __len__(self) -> int:
        return len(self._places)

    def _ask(self, kind: int, which: np.ndarray | slice, **arrays: Any) -> np.ndarray:
        question = NO_QUESTION._replace(kind=kind, nodes=self._nodes[which], **arrays)
        return self._spread.ask(f"Level {self._depth}", question, self._spans[which])

    def describe(self) -> Totals:
        job, every = self._job, slice(None)
        totals = self._totals = scratch.empty_totals(job, len(self), self._loads.tree_weights)
        if job.channels.long:
            totals.extremes[:] = self._ask(questions.MEASURE, every)
        summed.choose_scalings(job, totals)
        totals.sums[:] = self._ask(questions.ADD_UP, every, scalings=totals.scalings)
        summed.describe(job, self._nodes, self._depth, totals, self._out)
        return totals

    def count(self, totals: Totals) -> Stored:
        """Each group of nodes is counted when the search comes to it."""
        return self._count(
            np.flatnonzero(self._nodes[:, STATE] == OPEN), self._job.rules.max_features
        )

    def _count(self, which: np.ndarray, n_slots: int) -> Stored:
        job, size = self._job, histogram_size(self._job)
        room = int(self._spread.pool.limits.task_bytes * _STORED_SHARE)
        step = max(1, room // (8 * n_slots * size))
        for first in range(0, len(which), step):
            some = which[first : first + step]
            stored = np.zeros((len(some), 2 * n_slots * (size + 1)), np.int64)
            arrays = {"scalings": self._totals.scalings[some], "features": np.arange(n_slots)}
            stored[:, : n_slots * size] = self._ask(questions.COUNT, some, **arrays)
            looks = np.empty((len(some), n_slots), np.int64)
            summed.find_closer_looks(job, self._nodes[some], stored, looks)
            if (looks >= 0).any():
                self._count_fine(some, looks, stored)
            self._is_exact[some] = (looks == summed.NOT_MIXED).all(1)
            yield some, stored

    def _count_fine(self, which: np.ndarray, looks: np.ndarray, stored: np.ndarray) -> None:
        (index, place), size = np.nonzero(looks >= 0), histogram_size(self._job)
        n_slots, nodes, features = looks.shape[1], which[index], looks[index, place]
        ranges = self._ask(questions.MEASURE_FINE, nodes, features=features)
        arrays = {"scalings": self._totals.scalings[nodes], "features": features, "ranges": ranges}
        sums = self._ask(questions.COUNT_FINE, nodes, **arrays)
        stored[index[:, None], (n_slots + place[:, None]) * size + np.arange(size)] = sums
        stored[index[:, None], 2 * (n_slots * size + place[:, None]) + np.arange(2)] = ranges

    def search(self, totals: Totals, histograms: Stored) -> Splits:
        job, n_features = self._job, self._job.bins.n_features
        chosen, self._is_exact = self._empty_splits(len(self)), np.zeros(len(self), bool)
        self._search(histograms, job.rules.max_features, chosen)
        if job.rules.max_features < n_features:  # a node that found nothing goes on to later slots
            stuck = np.flatnonzero(chosen.fields[:, 0].view(np.float64) == NO_SCORE)
            self._search(self._count(stuck, n_features), n_features, chosen)
        unsorted = self._nodes[:, STATE] == UNSORTED
        if not job.rules.random:  # where no bin hides a value, a sort would find no more
            self._nodes[unsorted & self._is_exact, STATE] = CLOSED
            unsorted &= ~self._is_exact
        aside = self._undescribed[unsorted], self._spans[unsorted]
        self._loads.set_aside(*aside, self._depth, self._places[unsorted])
        return chosen

    def _empty_splits(self, n: int) -> Splits:
        sets = np.zeros((n, self._job.bins.set_words), np.uint32)
        return Splits(np.zeros((n, SPLIT_FIELDS), np.int64), sets)

    def _search(self, histograms: Stored, n_slots: int, chosen: Splits) -> None:
        job, totals = self._job, self._totals
        run = summed.search_for(profile_of(job, GENERAL))
        for some, stored in histograms:
            nodes, found = self._nodes[some], self._empty_splits(len(some))
            own = totals._replace(scalings=totals.scalings[some], sums=totals.sums[some])
            run(
                job,
                scratch.work_for(job, 0, np.zeros(1, np.uint8)),
                nodes,
                own,
                stored,
                n_slots,
                found,
            )
            self._nodes[some], chosen.fields[some], chosen.sets[some] = nodes, *found

    def partition(self, splits: Splits) -> tuple[Level, "SpreadFrontier"]:
        split = self._nodes[:, STATE] == SPLIT
        n_left, spans = np.zeros(len(self), np.int64), self._spans[split].repeat(2, 0)
        if split.any():
            own = Splits(*(array[split] for array in splits))
            question = NO_QUESTION._replace(
                kind=questions.MOVE, nodes=self._nodes[split], splits=own
            )
            moved = self._spread.move(f"Level {self._depth}", question, self._spans[split])
            lefts = moved[:, :, questions.MOVED_LEFT]
            n_left[split] = lefts.sum(1)
            self._nodes[split, BELOW] = moved[:, :, questions.MOVED_BELOW].max(1)
            self._nodes[split, ABOVE] = moved[:, :, questions.MOVED_ABOVE].max(1)
            spans[0::2, :, 1] = spans[1::2, :, 0] = spans[0::2, :, 0] + lefts
        children = np.zeros((2 * len(self), NODE_FIELDS), np.int64)
        summed.branch(self._job, self._nodes, self._totals, splits, n_left, self._out, children)
        below = children[split.repeat(2)], spans, self._depth + 1
        frontier = SpreadFrontier(self._spread, self._loads, *below)
        return Level(self._out, self._places, self._places[split]), frontier

    def finish(self) -> list[Subtree]:
        return self._loads.grow()
