"""Searches the long nodes for which their stored histograms were not enough.

Such a node goes on to its later slots, or to a sort. One warp would take seconds over its rows, so
the host leads it through a *window* of slots at a time. Blocks count the window's histograms and
`long_sorts` finds its cuts. The usual search then needs only those, and the host keeps the best.
"""

import cupy as cp
import numpy as np

from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cuda import count_fine, layout, long_medians, long_sorts, rooms, search
from gputree.kernels.cuda.batch import SORT_BYTES, Batch, counting_blocks
from gputree.kernels.cuda.launch import Bound
from gputree.kernels.cuda.layout import Queue
from gputree.kernels.cuda.queued import Queued
from gputree.kernels.finders.candidates import NO_SCORE, SPLIT_FIELDS, Splits
from gputree.kernels.job import COARSE, EXACT, Job, has_medians
from gputree.kernels.node import NODE_FIELDS, OPEN, START, STATE, STOP, UNSORTED, Totals
from gputree.kernels.scaling import LOWEST
from gputree.kernels.table import Array

_LATER_SLOTS = 16  # a window may have so many, however few features a node draws


def _window(job: Job, first: int, n_slots: int) -> Job:
    bins, rules = job.bins, job.rules._replace(first_slot=first, max_features=n_slots)
    if has_medians(job) and rules.sort_always and not rules.random:
        # Scoring a histogram would have one warp walk every row. A sort finds the same cut.
        kinds = bins.kinds.get()
        kinds[kinds == EXACT] = COARSE
        bins = bins._replace(kinds=cp.asarray(kinds))
    return job._replace(bins=bins, rules=rules)


class _Nodes:
    """Some of a level's nodes, in a queue of their own."""

    def __init__(
        self, batch: Batch, level: tuple[Queue, Totals], indices: np.ndarray, sorts: bool
    ) -> None:
        (queue, totals), self.places = level, cp.asarray(indices)
        self.batch, self.sorts, self.n = batch, sorts, len(indices)
        self.fields = queue.nodes[self.places].get()[:, :NODE_FIELDS]
        self.fields[:, STATE] = OPEN
        self.queued = Queued(self.fields, queue.entries)
        scalings, sums = totals.scalings[self.places], totals.sums[self.places]
        self.totals = Totals(rooms.nothing(), scalings, sums, totals.tree_weights)

    def _tasks(self, n_parts: int, searched: int, chosen: Splits, parts: Splits) -> search.Tasks:
        every = cp.asarray(np.c_[np.arange(self.n), np.zeros(self.n, np.int64)])
        counters, listed = cp.zeros(layout.N_COUNTERS, np.int64), cp.empty(self.n, np.int64)
        known = self.n, n_parts, searched, self.batch.long_rows, counters, every, listed
        return search.Tasks(*known, chosen, parts, chooses=searched > 0)

    def slot_bytes(self) -> int:
        job, n_rows = self.batch.job, int((self.fields[:, STOP] - self.fields[:, START]).sum())
        row_bytes = SORT_BYTES + long_medians.ROW_BYTES * has_medians(job)
        return 16 * histogram_size(job) * self.n + row_bytes * n_rows * self.sorts

    def search_slots(self, first: int, n_slots: int) -> Splits:
        """Each node's split in each slot of a window, on the host."""
        batch, queued, totals = self.batch, self.queued, Bound(self.totals)
        job = _window(batch.job, first, n_slots)
        level, stored = (Bound(job), Bound(queued.queue)), queued.count(job, self.totals)
        if job.bins.any_coarse and (job.rules.random or not self.sorts):
            stored[:, -2 * n_slots :] = LOWEST
            known = (*level, queued.sizes), totals, queued.n_spans, counting_blocks(job).sum_bytes
            count_fine.fill(*known, stored, always=self.sorts)
        cuts = rooms.nothing() if self.sorts else None
        if self.sorts and not job.rules.random:
            scan = long_medians.scan if has_medians(job) else long_sorts.scan
            cuts = long_sorts.find_cuts(batch, (*level, totals), self.fields, scan)
        parts = search.empty_splits(job, self.n * n_slots)
        search.launch(batch, (*level, totals, stored), self._tasks(n_slots, 0, parts, parts), cuts)
        shapes = (self.n, n_slots, SPLIT_FIELDS), (self.n, n_slots, job.bins.set_words)
        return Splits(*(a.get().reshape(shape) for a, shape in zip(parts, shapes, strict=True)))

    def judge(self, best: Splits, queue: Queue, chosen: Splits) -> None:
        """Settle the nodes' states in the level's queue, by their best splits in every slot."""
        batch, own = self.batch, self.queued.queue
        found = search.empty_splits(batch.job, self.n)
        tasks = self._tasks(1, batch.job.bins.n_features, found, Splits(*map(cp.asarray, best)))
        level = batch.bound, Bound(own), Bound(self.totals), rooms.nothing()
        search.launch(batch, level, tasks, rooms.nothing() if self.sorts else None)
        fields = queue.nodes[self.places].get()
        fields[:, :NODE_FIELDS] = own.nodes.get()[:, :NODE_FIELDS]
        queue.nodes[self.places] = cp.asarray(fields)
        for target, source in zip(chosen, found, strict=True):
            if source.size:
                target[self.places] = source


def _scores(splits: Splits) -> np.ndarray:
    return splits.fields[..., 0].view(np.float64)


def _best_splits(
    batch: Batch, level: tuple[Queue, Totals], indices: np.ndarray, sorts: bool
) -> Splits:
    """As `search.search`: the best of the drawn slots, or else the first later one with a split."""
    job, n = batch.job, len(indices)
    n_drawn, n_features = job.rules.max_features, job.bins.n_features
    best = Splits(np.zeros((n, SPLIT_FIELDS), np.int64), np.zeros((n, job.bins.set_words), "u4"))
    _scores(best)[:] = NO_SCORE
    first, waiting = 0 if sorts else n_drawn, np.arange(n)
    while first < n_features and len(waiting):
        nodes, is_later = _Nodes(batch, level, indices[waiting], sorts), first >= n_drawn
        most = min(n_features - first, max(n_drawn, _LATER_SLOTS)) if is_later else n_drawn - first
        n_slots = max(1, min(most, batch.spare_bytes // nodes.slot_bytes()))
        batch.check_budget(n_slots * nodes.slot_bytes())
        found = nodes.search_slots(first, n_slots)
        slots = (_scores(found) > NO_SCORE if is_later else _scores(found)).argmax(axis=1)
        winners = Splits(*(array[np.arange(nodes.n), slots] for array in found))
        better = _scores(winners) > _scores(best)[waiting]
        for target, source in zip(best, winners, strict=True):
            target[waiting[better]] = source[better]
        first += n_slots
        if first >= n_drawn:
            waiting = np.flatnonzero(_scores(best) == NO_SCORE)
    return best


def search_further(
    batch: Batch, queue: Queue, totals: Totals, listed: Array, chosen: Splits
) -> None:
    """The listed nodes are open if their drawn slots held no split, or else wait for a sort."""
    level, indices = (queue, totals), listed.get()
    for state in (OPEN, UNSORTED):
        some, sorts = indices[queue.nodes[listed].get()[:, STATE] == state], state == UNSORTED
        if len(some):
            best = _best_splits(batch, level, some, sorts)
            _Nodes(batch, level, some, sorts).judge(best, queue, chosen)
