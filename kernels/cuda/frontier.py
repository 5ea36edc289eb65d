"""A frontier on the GPU: one level's launches, and at most two waits for the device."""

import dataclasses
from collections.abc import Callable

import cupy as cp
import numpy as np

from gputree.kernels import fixed_point, summary
from gputree.kernels.backend import Level, empty_nodes, record_bytes
from gputree.kernels.cuda import describe, histogram, layout, partition, roots, split
from gputree.kernels.cuda.compiler import Bound
from gputree.kernels.cuda.layout import FIELDS, Queue, Sizes, Totals
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.job import CELLS, KEY, START, STOP, TREE, Job
from gputree.kernels.profiles import GENERAL, profile_of
from gputree.kernels.table import MAX_ROWS, Array

_SHARED_BYTES = 47 << 10


def stored_size(job: Job) -> int:
    return job.max_features * CELLS * job.n_channels


def node_bytes(job: Job) -> int:
    """What a level holds for each node, its room for two children included."""
    scratch = 3 * FIELDS + 2 * fixed_point.frame_size(job) + summary.sums_size(job) + 6
    return 8 * scratch + 4 * job.words


def _warps(count: int) -> tuple[int, int]:
    return -(-count * WARP // describe.THREADS), describe.THREADS


@dataclasses.dataclass
class Batch:
    """What all the levels of a batch share."""

    job: Job
    spare_bytes: int  # for scratch that only adds speed
    check_budget: Callable[[int], None]  # given the bytes that are about to be taken
    n_entries: int
    tree_weights: Array
    n_nodes: int = 0

    def __post_init__(self) -> None:
        job = self.job
        self.bound, self.profile = Bound(job), profile_of(job)
        # Two levels' histograms are held at once. One tree stays lean; a forest uses what is spare.
        affordable = self.spare_bytes // (2 * self.n_entries) if len(self.tree_weights) > 1 else 0
        per_row = max(TUNING.stored_bytes_per_row, min(affordable, TUNING.spare_bytes_per_row))
        large = max(TUNING.large_rows, 8 * stored_size(job) // per_row)
        if job.sort_always and job.bins.any_coarse:
            large = MAX_ROWS
        self.sizes = Sizes(
            TUNING.tile_rows, TUNING.span_rows, large, job.max_features == job.n_features
        )
        self.buffers = [cp.empty(self.n_entries, np.int64) for _ in range(2)]
        self.nothing = cp.empty(0, np.int64)

        table_bytes = 8 * CELLS * job.n_channels
        self.spills = table_bytes > TUNING.shared_table_bytes
        self.group = min(job.max_features, WARP, max(1, TUNING.table_bytes // table_bytes))
        self.warps = cp.cuda.Device().attributes["MultiProcessorCount"] * TUNING.search_warps
        words = split.channel_words(job, self.group)
        self.shared = 8 * (split.fixed_words(job, self.group) + (0 if self.spills else words))
        if self.spills:
            self.warps = max(1, min(self.warps, self.spare_bytes // (8 * words), self.n_entries))
        self.spill = cp.zeros(self.warps * words * self.spills, np.int64)

    def queue(self, nodes: Array, depth: int) -> Queue:
        most_stored = min(len(nodes), 2 * (self.n_entries // self.sizes.large))
        return Queue(
            nodes,
            cp.empty((self.n_entries // self.sizes.tile, 2), np.int32),
            cp.empty((self.n_entries // self.sizes.span + most_stored, 2), np.int32),
            cp.zeros(layout.N_COUNTERS, np.int64),
            self.buffers[depth % 2],
        )


def plant(
    job: Job,
    keys: np.ndarray,
    counts: Array,
    entries: int,
    spare_bytes: int,
    check_budget: Callable[[int], None],
) -> "CudaFrontier":
    n_trees, n_rows = len(keys), counts.shape[1]
    batch = Batch(job, spare_bytes, check_budget, n_trees * entries, cp.empty(n_trees))
    nodes = np.zeros((n_trees, FIELDS), np.int64)
    nodes[:, KEY], nodes[:, TREE] = keys, np.arange(n_trees)
    nodes[:, START] = nodes[:, STOP] = np.arange(n_trees) * entries
    queue = batch.queue(cp.asarray(nodes), 0)
    stride = n_rows if len(counts) > 1 else 0
    roots.plant(*_warps(n_trees * -(-n_rows // roots.TILE)), counts, stride, n_rows, n_trees, queue)
    roots.enqueue_roots.each(n_trees, queue, batch.sizes, n_trees)
    above = histogram.Above(batch.nothing, cp.empty(0), batch.nothing)
    return CudaFrontier(batch, queue, 0, above)


class CudaFrontier:
    def __init__(self, batch: Batch, queue: Queue, depth: int, above: histogram.Above) -> None:
        self._batch, self._queue, self._depth, self._above = batch, Bound(queue), depth, above
        pairs, tiles, self._n_stored, self._n_spans = queue.counters.get().tolist()
        self._n = 2 * pairs if depth else len(queue.nodes)
        self._n_tiles = self._n + tiles
        batch.n_nodes += self._n
        self._is_last = depth >= batch.job.max_depth

    def __len__(self) -> int:
        return self._n

    def search(self) -> None:
        job = self._batch.job
        stored = 8 * self._n_stored * stored_size(job)
        self._batch.check_budget(self._n * (node_bytes(job) + record_bytes(job)) + stored)
        self._describe()
        if not self._is_last:
            # On every level, so that a level's launches do not depend on the trees in the batch.
            if self._batch.sizes.large < self._batch.n_entries // len(self._batch.tree_weights):
                self._count()
            self._find_splits()

    def _describe(self) -> None:
        batch, n, queue = self._batch, self._n, self._queue
        job, frame = batch.job, fixed_point.frame_size(batch.job)
        self._frames = cp.empty((n, frame)) if job.wide else cp.ones((n, frame))
        self._stored = cp.zeros(
            (0 if self._is_last else self._n_stored, stored_size(job)), np.int64
        )
        ranges = cp.full((n, frame), fixed_point.LOWEST, np.int64) if job.wide else batch.nothing
        sums = cp.zeros((n, summary.sums_size(job)), np.int64)
        self._totals = Bound(Totals(ranges, self._frames, sums, self._stored, batch.tree_weights))
        self._out = empty_nodes(cp, job, n)
        by_tile = (
            *_warps(self._n_tiles),
            batch.bound,
            queue,
            batch.sizes,
            self._totals,
            n,
            self._n_tiles,
        )
        if job.wide:
            describe.measure(*by_tile)
            describe.choose_frames.each(n, batch.bound, self._totals, n)
        describe.add_up(*by_tile)
        describe.record.each(n, batch.bound, queue, self._totals, n, self._depth, self._out)

    def _count(self) -> None:
        batch, job = self._batch, self._batch.job
        words = 2 if job.wide else 1
        feature_bytes = 4 * words * CELLS * job.n_channels
        most = min(histogram.MAX_GROUP, max(1, TUNING.histogram_bytes // feature_bytes))
        if feature_bytes > _SHARED_BYTES:
            words, feature_bytes, most = 0, 0, histogram.MAX_GROUP
        groups = -(-job.max_features // most)
        group = -(-job.max_features // groups)
        histogram.count(
            max(1, self._n_spans * -(-job.max_features // group)),
            TUNING.histogram_threads,
            *(batch.bound, self._queue, batch.sizes, self._totals, self._above),
            *(self._depth, group, words),
            shared=group * feature_bytes,
        )
        if batch.sizes.subtracts and self._depth:
            blocks, threads = max(1, self._n_spans * job.n_features), histogram.SUBTRACT_THREADS
            histogram.subtract(blocks, threads, batch.bound, self._queue, self._totals, self._above)

    def _found(self, size: int) -> Bound:
        groups = cp.empty((size, self._batch.job.words), np.uint32)
        return Bound(split.Found(cp.empty((size, 3), np.int64), groups))

    def _find_splits(self) -> None:
        job = self._batch.job
        self._chosen = self._found(self._n)
        unsorted = cp.empty((self._n * job.bins.any_coarse, 2), np.int64)
        cursors = self._launch_search(self._n, unsorted, 0)
        if job.bins.any_coarse:
            count, rows = cursors.get()[[split.N_UNSORTED, split.UNSORTED_ROWS]].tolist()
            if count:
                self._launch_search(count, unsorted, rows)

    def _launch_search(self, n: int, unsorted: Array, sorted_rows: int) -> Array:
        batch = self._batch
        n_shares = min(batch.job.max_features, TUNING.search_items // n)
        if sorted_rows:
            n_shares = min(n_shares, batch.spare_bytes // (32 * sorted_rows))
        n_shares = max(1, min(n_shares, batch.spare_bytes // (n * (24 + 4 * batch.job.words))))
        batch.check_budget(32 * sorted_rows * n_shares)
        shares = self._found(n * n_shares) if n_shares > 1 else self._chosen
        sorting = cp.empty(4 * sorted_rows * n_shares, np.int64)
        cursors = cp.zeros(split.N_CURSORS, np.int64)
        profile = GENERAL + batch.job.random if sorted_rows else batch.profile
        registers = TUNING.general_registers
        if profile < GENERAL:
            registers = (
                TUNING.pair_registers if batch.job.n_channels == 2 else TUNING.class_registers
            )
        for merges in (False, True) if n_shares > 1 else (True,):
            items = n if merges else n * n_shares
            grab = 1 + min(7, items // (64 * batch.warps))
            plan = split.Plan(
                n, n_shares, merges, grab, batch.group, cursors, unsorted, sorting, batch.spill
            )
            split.kernel(profile, batch.spills, sorted_rows > 0, registers)(
                min(items, batch.warps),
                WARP,
                *(batch.bound, self._queue, self._totals, plan, shares, self._chosen),
                shared=batch.shared,
            )
        return cursors

    def partition(self) -> tuple[Level, "CudaFrontier"]:
        batch, n = self._batch, 0 if self._is_last else self._n
        below = batch.queue(cp.empty((2 * n, FIELDS), np.int64), self._depth + 1)
        parents = cp.empty(n, np.int64)
        if n:
            known = (batch.bound, self._queue, batch.sizes, self._chosen, n)
            partition.move(*_warps(self._n_tiles), *known, self._n_tiles, below.entries)
            partition.branch.each(n, *known, self._out, below, parents)
        stored = self._stored if batch.sizes.subtracts else batch.nothing
        frontier = CudaFrontier(
            batch, below, self._depth + 1, histogram.Above(parents, self._frames, stored)
        )
        if not len(frontier):  # the nodes will be copied into order, once the entries are gone
            batch.check_budget(
                batch.n_nodes * (record_bytes(batch.job) + 16) - 16 * batch.n_entries
            )
        return Level(self._out, parents[: len(frontier) // 2]), frontier
