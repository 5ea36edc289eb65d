"""A frontier on the GPU: one level's launches, and at most two waits for the device."""

import cupy as cp
import numpy as np

from gputree.kernels.backend import Level, Subtree
from gputree.kernels.cuda import (
    count,
    count_fine,
    describe,
    layout,
    long_nodes,
    medians,
    partition,
    rooms,
    roots,
    search,
)
from gputree.kernels.cuda.batch import Batch, node_bytes
from gputree.kernels.cuda.launch import Bound
from gputree.kernels.cuda.layout import FIELDS, Queue
from gputree.kernels.cuda.scratch import sorting_words
from gputree.kernels.cuda.search import Searched, Tasks
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.finders.candidates import Splits
from gputree.kernels.job import has_medians
from gputree.kernels.node import KEY, START, STOP, TREE, Totals
from gputree.kernels.table import Array
from gputree.kernels.trees import lists_classes, record_bytes


def _warps(count: int) -> tuple[int, int]:
    return -(-count * WARP // describe.THREADS), describe.THREADS


def plant(batch: Batch, keys: np.ndarray, counts: Array) -> "CudaFrontier":
    n_trees, n_rows = len(keys), counts.shape[1]
    nodes = np.zeros((n_trees, FIELDS), np.int64)
    nodes[:, KEY], nodes[:, TREE] = keys, np.arange(n_trees)
    nodes[:, START] = nodes[:, STOP] = np.arange(n_trees) * (batch.n_entries // n_trees)
    queue = batch.queue(cp.asarray(nodes), 0)
    stride = n_rows if len(counts) > 1 else 0
    roots.plant(*_warps(n_trees * -(-n_rows // roots.TILE)), counts, stride, n_rows, n_trees, queue)
    return starting_from(batch, queue)


def starting_from(batch: Batch, queue: Queue) -> "CudaFrontier":
    """The queue's nodes and their entries are written."""
    roots.enqueue_roots.each(len(queue.nodes), queue, batch.sizes, len(queue.nodes))
    return CudaFrontier(batch, queue, 0, count.nothing_above())


class CudaFrontier:
    def __init__(self, batch: Batch, queue: Queue, depth: int, above: count.Above) -> None:
        self._batch, self._queue, self._depth, self._above = batch, Bound(queue), depth, above
        pairs, tiles, self._n_stored, self._n_spans = queue.counters.get().tolist()[:4]
        self._n = 2 * pairs if depth else len(queue.nodes)
        self._n_tiles = self._n + tiles
        batch.n_nodes += self._n
        self._is_last = depth >= batch.job.rules.max_depth

    def __len__(self) -> int:
        return self._n

    def describe(self) -> Totals:
        batch, job, n = self._batch, self._batch.job, self._n
        n_stored = 0 if self._is_last else self._n_stored
        stored_bytes = 8 * n_stored * count.stored_size(job)
        batch.check_budget(n * (node_bytes(job) + record_bytes(job)) + stored_bytes)
        totals, self._out = batch.totals(n, self._depth), batch.records(n)
        self._stored = batch.stored.take(n_stored, self._depth)
        self._totals = bound = Bound(totals)
        level = batch.bound, self._queue
        most = max(layout.N_COUNTERS, totals.sums.size, totals.extremes.size, self._stored.size)
        describe.clear.each(most, *level, bound, n, self._stored, n_stored)
        by_tile = *_warps(self._n_tiles), *level, batch.sizes, bound, n, self._n_tiles
        if job.channels.long:
            describe.measure(*by_tile)
        describe.add_up(*by_tile)
        if has_medians(job):
            medians.order(*level, batch.sizes, bound, n, self._n_tiles)
        describe.record.each(n, *level, bound, n, self._depth, self._out)
        return totals

    def count(self, totals: Totals) -> Array:
        batch, job, stored, blocks = self._batch, self._batch.job, self._stored, self._batch.blocks
        if len(stored):
            level, known = (batch.bound, self._queue, batch.sizes), (self._totals, self._above)
            count.count(
                *blocks.launch(job, self._n_spans),
                *(*level, *known, self._depth, blocks, stored),
                shared=blocks.shared_bytes(job),
            )
            if batch.sizes.subtracts and self._depth:
                shape = self._n_spans * job.bins.n_features, count.SUBTRACT_THREADS
                count.subtract(*shape, batch.bound, self._queue, *known, stored)
            if job.bins.any_coarse:
                count_fine.fill(level, self._totals, self._n_spans, blocks.sum_bytes, stored)
        return stored

    def search(self, totals: Totals, histograms: Array) -> Splits:
        batch, job = self._batch, self._batch.job
        if self._is_last:
            return batch.splits(0, 0)[0]
        level = batch.bound, self._queue, self._totals, histograms
        n_parts, counters = self._count_parts(self._n), self._queue.value.counters
        tasks = Tasks(
            *(self._n, n_parts, 0, batch.long_rows, counters),
            *(batch.unsorted.take(self._n * job.bins.any_coarse), batch.long_nodes),
            *batch.splits(self._n, self._n * n_parts if n_parts > 1 else 0),
        )
        self._search(level, tasks, None)
        may_be_long = self._n_tiles > self._n and job.rules.max_features < job.bins.n_features
        if job.bins.any_coarse or may_be_long:
            listed = [layout.N_UNSORTED, layout.UNSORTED_ROWS, layout.N_LONG]
            n_unsorted, n_rows, n_long = counters.get()[listed].tolist()
            if n_unsorted:
                self._sort(level, tasks._replace(n_nodes=n_unsorted), n_rows)
            if n_long:
                indices = batch.long_nodes[:n_long]
                long_nodes.search_further(batch, self._queue.value, totals, indices, tasks.chosen)
        return tasks.chosen

    def _count_parts(self, n: int, bytes_each: int = 0) -> int:
        """For `n` nodes, if each further part of them all takes so much scratch space."""
        job = self._batch.job
        fitting = self._batch.spare_bytes // max(bytes_each, n * (24 + 4 * job.bins.set_words))
        return max(1, min(job.rules.max_features, TUNING.search_tasks // n, fitting))

    def _search(self, level: Searched, tasks: Tasks, sorting: Array | None) -> None:
        batch = self._batch
        if tasks.n_parts > 1:
            search.launch(batch, level, tasks._replace(chooses=False), sorting)
            tasks = tasks._replace(searched=batch.job.rules.max_features)
        search.launch(batch, level, tasks, sorting)

    def _sort(self, level: Searched, tasks: Tasks, n_rows: int) -> None:
        """Search the nodes that are listed as unsorted, in launches that each end soon."""
        batch, job = self._batch, self._batch.job
        n_launches = -(-n_rows * job.rules.max_features // (TUNING.sorted_values * batch.warps))
        step, words = -(-tasks.n_nodes // n_launches), sorting_words(job) * n_rows
        n_parts = self._count_parts(step, 8 * words)
        batch.check_budget(8 * words * n_parts)
        parts = search.empty_splits(job, step * n_parts if n_parts > 1 else 0)
        sorting, listed = cp.empty(words * n_parts, np.int64), tasks.unsorted[: tasks.n_nodes]
        for first in range(0, len(listed), step):
            some, counters = listed[first : first + step], cp.zeros(layout.N_COUNTERS, np.int64)
            tasks = tasks._replace(n_nodes=len(some), n_parts=n_parts, unsorted=some, parts=parts)
            self._search(level, tasks._replace(counters=counters), sorting)

    def partition(self, splits: Splits) -> tuple[Level, "CudaFrontier"]:
        batch, n = self._batch, len(splits.fields)
        below = batch.queue(batch.nodes.take(2 * n, self._depth + 1), self._depth + 1)
        parents = batch.parents.take(n)
        if n:
            known = (batch.bound, self._queue, batch.sizes, Bound(splits), n)
            partition.move(*_warps(self._n_tiles), *known, self._n_tiles, below.entries)
            partition.branch.each(n, *known, self._out, below, parents)
        if lists_classes(batch.job):
            level = batch.bound, self._queue, self._totals, self._n, self._out
            partition.list_leaves(*_warps(self._n), *level)
        stored = self._stored if batch.sizes.subtracts else rooms.nothing()
        above = count.Above(parents, self._totals.value.scalings, stored)
        frontier = CudaFrontier(batch, below, self._depth + 1, above)
        return Level(self._out, slice(None), parents[: len(frontier) // 2]), frontier

    def finish(self) -> list[Subtree]:
        batch = self._batch  # the nodes will be copied into order, once the entries are gone
        batch.check_budget(batch.n_nodes * (record_bytes(batch.job) + 16) - 16 * batch.n_entries)
        return []
