"""A frontier on the GPU: one level's launches, and at most two waits for the device."""

import cupy as cp
import numpy as np

from gputree.kernels import scaling
from gputree.kernels.backend import Level, Subtree
from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cuda import count, count_fine, describe, medians, partition, roots, search
from gputree.kernels.cuda.batch import Batch, node_bytes
from gputree.kernels.cuda.launch import Bound
from gputree.kernels.cuda.layout import FIELDS, Queue
from gputree.kernels.cuda.scratch import sorting_words
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.finders.candidates import SPLIT_FIELDS, Splits
from gputree.kernels.job import has_medians
from gputree.kernels.node import KEY, START, STOP, TREE, Totals
from gputree.kernels.objectives.sums import sums_size
from gputree.kernels.profiles import GENERAL, profile_of
from gputree.kernels.table import Array
from gputree.kernels.trees import empty_nodes, lists_classes, record_bytes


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
    return CudaFrontier(batch, queue, 0, count.Above(batch.nothing, cp.empty(0), batch.nothing))


class CudaFrontier:
    def __init__(self, batch: Batch, queue: Queue, depth: int, above: count.Above) -> None:
        self._batch, self._queue, self._depth, self._above = batch, Bound(queue), depth, above
        pairs, tiles, self._n_stored, self._n_spans = queue.counters.get().tolist()
        self._n = 2 * pairs if depth else len(queue.nodes)
        self._n_tiles = self._n + tiles
        batch.n_nodes += self._n
        self._is_last = depth >= batch.job.rules.max_depth

    def __len__(self) -> int:
        return self._n

    def describe(self) -> Totals:
        batch, job, n = self._batch, self._batch.job, self._n
        batch.check_budget(n * (node_bytes(job) + record_bytes(job)))
        shape, long = (n, scaling.scaling_size(job.targets)), job.channels.long
        totals = Totals(
            extremes=cp.full(shape, scaling.LOWEST, np.int64) if long else batch.nothing,
            scalings=cp.empty(shape) if long else cp.ones(shape),
            sums=cp.zeros((n, sums_size(job)), np.int64),
            tree_weights=batch.tree_weights,
        )
        self._out, bound = empty_nodes(cp, job, n), Bound(totals)
        by_tile = *_warps(self._n_tiles), batch.bound, self._queue, batch.sizes, bound, n
        if long:
            describe.measure(*by_tile, self._n_tiles)
            describe.choose_scalings.each(n, batch.bound, bound, n)
        describe.add_up(*by_tile, self._n_tiles)
        if has_medians(job):
            medians.order(batch.bound, self._queue, batch.sizes, bound, n, self._n_tiles)
        describe.record.each(n, batch.bound, self._queue, bound, n, self._depth, self._out)
        self._totals = bound
        return totals

    def count(self, totals: Totals) -> Array:
        batch, job, stored = self._batch, self._batch.job, self._batch.nothing
        if self._n_stored and not self._is_last:
            batch.check_budget(8 * self._n_stored * count.stored_size(job))
            stored, blocks = (
                cp.zeros((self._n_stored, count.stored_size(job)), np.int64),
                batch.blocks,
            )
            count.count(
                *blocks.launch(job, self._n_spans),
                *(batch.bound, self._queue, batch.sizes, totals, self._above),
                *(self._depth, blocks, stored),
                shared=blocks.shared_bytes(job),
            )
            if batch.sizes.subtracts and self._depth:
                shape = self._n_spans * job.bins.n_features, count.SUBTRACT_THREADS
                count.subtract(*shape, batch.bound, self._queue, totals, self._above, stored)
            if job.bins.any_coarse:
                self._count_fine(totals, stored)
        self._handed_down = totals.scalings, stored if batch.sizes.subtracts else batch.nothing
        return stored

    def _count_fine(self, totals: Totals, stored: Array) -> None:
        batch, n_slots = self._batch, self._batch.job.rules.max_features
        stored[:, -2 * n_slots :] = scaling.LOWEST
        shape, sum_bytes = (self._n_spans * n_slots, count_fine.THREADS), batch.blocks.sum_bytes
        known, shared = (
            (batch.bound, self._queue, batch.sizes),
            sum_bytes * histogram_size(batch.job),
        )
        count_fine.measure_fine(*shape, *known, stored)
        count_fine.count_fine(*shape, *known, totals, sum_bytes, stored, shared=shared)

    def _empty_splits(self, n: int) -> Splits:
        sets = cp.empty((n, self._batch.job.bins.set_words), np.uint32)
        return Splits(cp.empty((n, SPLIT_FIELDS), np.int64), sets)

    def search(self, totals: Totals, histograms: Array) -> Splits:
        n, any_coarse = 0 if self._is_last else self._n, self._batch.job.bins.any_coarse
        chosen, unsorted = self._empty_splits(n), cp.empty((n * any_coarse, 2), np.int64)
        known = Bound(totals), histograms, chosen, unsorted
        cursors = self._launch_search(*known, n, 0) if n else None
        if cursors is not None and any_coarse:
            n, rows = cursors.get()[[search.N_UNSORTED, search.UNSORTED_ROWS]].tolist()
            if n:
                self._launch_search(*known, n, rows)
        return chosen

    def _launch_search(
        self,
        totals: Bound,
        stored: Array,
        chosen: Splits,
        unsorted: Array,
        n: int,
        sorted_rows: int,
    ) -> Array:
        """Of the first `n` nodes or, if they have `sorted_rows`, of those listed as unsorted."""
        batch, job = self._batch, self._batch.job
        n_parts = min(job.rules.max_features, TUNING.search_tasks // n)
        sorted_words = sorting_words(job) * sorted_rows
        if sorted_rows:
            n_parts = min(n_parts, batch.spare_bytes // (8 * sorted_words))
        n_parts = max(1, min(n_parts, batch.spare_bytes // (n * (24 + 4 * job.bins.set_words))))
        batch.check_budget(8 * sorted_words * n_parts)
        parts = self._empty_splits(n * n_parts) if n_parts > 1 else chosen
        sorting = cp.empty(sorted_words * n_parts, np.int64)
        memory = Bound(search.Memory(batch.at_once, sorting, batch.spill, batch.rooms))
        cursors = cp.zeros(search.N_CURSORS, np.int64)
        profile = profile_of(job, GENERAL) if sorted_rows else batch.profile
        registers = TUNING.general_registers
        if profile < GENERAL:
            lean = job.channels.width == 2 and not job.rules.monotone
            registers = TUNING.pair_registers if lean else TUNING.class_registers
        kernel = search.kernel_for(profile, batch.spills, sorted_rows > 0, registers)
        for chooses in (False, True) if n_parts > 1 else (True,):
            n_tasks = n if chooses else n * n_parts
            grab = 1 + min(7, n_tasks // (64 * batch.warps))
            tasks = search.Tasks(n, n_parts, chooses, grab, cursors, unsorted, parts, chosen)
            arguments = batch.bound, self._queue, totals, stored, tasks, memory
            kernel(min(n_tasks, batch.warps), WARP, *arguments, shared=batch.shared_bytes)
        return cursors

    def partition(self, splits: Splits) -> tuple[Level, "CudaFrontier"]:
        batch, n = self._batch, len(splits.fields)
        below = batch.queue(cp.empty((2 * n, FIELDS), np.int64), self._depth + 1)
        parents = cp.empty(n, np.int64)
        if n:
            known = (batch.bound, self._queue, batch.sizes, Bound(splits), n)
            partition.move(*_warps(self._n_tiles), *known, self._n_tiles, below.entries)
            partition.branch.each(n, *known, self._out, below, parents)
        if lists_classes(batch.job):
            level = batch.bound, self._queue, self._totals, self._n, self._out
            partition.list_leaves(*_warps(self._n), *level)
        above = count.Above(parents, *self._handed_down)
        frontier = CudaFrontier(batch, below, self._depth + 1, above)
        return Level(self._out, slice(None), parents[: len(frontier) // 2]), frontier

    def finish(self) -> list[Subtree]:
        batch = self._batch  # the nodes will be copied into order, once the entries are gone
        batch.check_budget(batch.n_nodes * (record_bytes(batch.job) + 16) - 16 * batch.n_entries)
        return []
