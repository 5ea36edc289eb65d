"""The backend protocol, on NumPy arrays."""

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np

from gputree.kernels.backend import SORT_VISITS, Level, Needs, Record, Subtree
from gputree.kernels.columns import sparse
from gputree.kernels.columns.roughness import TALLIES, Marked
from gputree.kernels.columns.sparse import SparseRaw
from gputree.kernels.cpu import (
    frontier,
    predict,
    predict_shallow,
    preorder,
    quantiles,
    quantize,
    raw,
    roots,
    shapley,
    sparse_predict,
)
from gputree.kernels.cpu.batch import Batch
from gputree.kernels.cpu.sparse_quantize import marks_by_row
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.job import CELLS, Bins, Job
from gputree.kernels.node import KEY, NODE_FIELDS, START, STOP
from gputree.kernels.quantiles import Asked, Members
from gputree.kernels.shapley import Paths, Round
from gputree.kernels.table import Array, Table
from gputree.kernels.trees import Nodes, Trees

BATCH_BYTES = 256 << 20
TASK_CELLS = 1 << 23  # keeps a task short enough for Ctrl-C
PREDICT_BYTES = 8 << 20  # of the rows that meet a tree while it is in cache
_BIN_VISITS, _WALK_VISITS = 2, 12  # what a cell costs to bin, and a row to go down a tree
_SPARSE_WALK_VISITS = 50
_NO_SKIP, _NO_SUMS, _NO_LEAVES = (np.empty((0, 0), kind) for kind in ("i4", "f8", "i8"))


class CpuBackend:
    name = "numpy"
    xp: ModuleType = np

    def __init__(self, n_threads: int, budget: int | None = None) -> None:
        """Half of the budget is for a batch of trees."""
        self._threads = Threads(n_threads)
        self._batch_bytes = min(BATCH_BYTES, budget // 2) if budget else BATCH_BYTES
        self._table: Table | None = None

    def running(self) -> AbstractContextManager[None]:
        return self._threads.running()

    def each(self, function: Callable[[Any], None], items: Iterable[Any], work: float) -> None:
        self._threads.each(function, items, work)

    def host(self) -> "CpuBackend":
        return self

    def from_host(self, array: np.ndarray, dtype: Any) -> Array:
        return np.require(array, dtype, ["C", "W", "A"])  # any other kind would compile anew

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def load(self, table: Table, extra_bytes: int = 0) -> raw.Raw | SparseRaw:
        if table.is_sparse:
            return sparse.load(table, self.from_host)
        self._table = Table(tuple(b.get() for b in table.blocks)) if table.on_device else table
        return raw.locate(self._table)

    def feature_ranges(self, n_features: int, n_rows: int) -> list[range]:
        return self._threads.ranges(
            n_features, max(1, (1 << 18) // n_rows), SORT_VISITS * n_features * n_rows
        )

    def gather(self, source: raw.Raw, rows: Array, features: range) -> Array:
        out = np.empty((len(features), len(rows)))
        raw.gather(source, rows, features.start, out)
        return out

    def choose_cuts(self, samples: Array, n_bins: int, cuts: Array, traits: Array) -> None:
        quantize.choose_cuts(samples, n_bins, cuts, traits)

    def quantize(
        self, source: raw.Raw, first: int, cuts: Array, grouped: Array, counts: Array, codes: Array
    ) -> Array:
        work, step = (
            _BIN_VISITS * len(cuts) * len(codes),
            max(quantize.TILE, TASK_CELLS // len(cuts)),
        )
        ranges = self._threads.ranges(len(codes), len(codes), work)

        def bin_rows(thread: int) -> np.ndarray:
            bounds, rows = np.full((len(cuts), CELLS, 2), -np.inf), ranges[thread]
            tile = np.empty(quantize.TILE + quantize.FAN), np.empty(quantize.TILE, np.uint8)
            for start in range(rows.start, rows.stop, step):
                if not self._threads.cancelled[0]:
                    stop = min(start + step, rows.stop)
                    quantize.quantize(
                        source, first, start, stop, cuts, grouped, counts, codes, bounds, *tile
                    )
            return bounds

        bounds, *others = self._threads.together(bin_rows, len(ranges), 0)
        for other in others:
            np.maximum(bounds, other, out=bounds)
        return bounds

    def look_for_roughness(self, bins: Bins, marked: Marked) -> None:
        def look(some: range) -> None:
            tallies = np.empty(TALLIES, np.int64)
            quantize.look_for_roughness(bins, some.start, some.stop, marked, tallies)

        work = bins.n_features * marked.n
        if sparse.is_sparse(bins):
            work, marked = len(bins.raw.features), marks_by_row(marked, bins.raw.n_rows)
        self.each(look, self._threads.ranges(bins.n_features, 256, work), work)

    def _for_trees(self, function: Callable[[range], None], n_trees: int, rows: int) -> None:
        work = 2 * n_trees * rows
        self.each(function, self._threads.ranges(n_trees, max(1, (1 << 20) // rows), work), work)

    def draw(self, keys: np.ndarray, n_rows: int, draws: int, cumulative: Array) -> Array:
        counts = np.zeros((len(keys), n_rows), np.int32)

        def draw_for(trees: range) -> None:
            roots.draw(keys[trees.start : trees.stop], draws, cumulative, counts[trees.start :])

        self._for_trees(draw_for, len(keys), draws)
        return counts

    def trees_at_once(self, job: Job, needs: Needs) -> int:
        each = needs.row_bytes * needs.n_rows + 8 * needs.entries + needs.list_bytes
        if 64 * needs.entries < needs.n_rows:  # small trees, whose counts of draws would fill it
            return max(1, self._batch_bytes // 4 // each)
        return max(1, self._batch_bytes // each)

    def plant(
        self, job: Job, keys: np.ndarray, counts: Array, entries: int
    ) -> frontier.CpuFrontier:
        all_entries = np.empty((len(keys), entries + 1), np.int64)
        nodes = np.empty((len(keys), NODE_FIELDS), np.int64)
        nodes[:, KEY] = keys
        self._for_trees(
            lambda trees: roots.plant(counts, trees.start, trees.stop, all_entries, nodes),
            len(keys),
            counts.shape[1],
        )
        batch = Batch(job, self._threads, all_entries, nodes[:, STOP] - nodes[:, START])
        return frontier.CpuFrontier(batch, nodes, 0, [])

    def in_preorder(
        self, job: Job, n_trees: int, levels: list[Level], subtrees: list[Subtree]
    ) -> tuple[np.ndarray, Nodes]:
        return preorder.in_preorder(self._threads, job, n_trees, levels, subtrees)

    def hold(self, owner: Any, record: Record) -> Record:
        return record

    def _walk_sparse(self, trees: Trees, source: SparseRaw, *arrays: Array) -> None:
        n_trees, own = len(trees.offsets) - 1, threading.local()
        work = source.n_rows * _SPARSE_WALK_VISITS * n_trees + len(source.features)

        def walk(rows: range) -> None:
            if not hasattr(own, "places"):  # a thread takes its ranges in order
                own.places = np.full(source.n_features, sparse.ZERO, sparse.place_type(source))
            sparse_predict.predict(trees, source, rows.start, rows.stop, *arrays, own.places)

        most = max(1, TASK_CELLS // (8 * n_trees))
        self.each(walk, self._threads.ranges(source.n_rows, most, work), work)

    def _walk(self, trees: Trees, source: Any, skip: Array, sums: Array, leaves: Array) -> None:
        if isinstance(source, SparseRaw):
            self._walk_sparse(trees, source, skip, sums, leaves)
            return
        width, n_trees = len(source.layout), len(trees.offsets) - 1
        dtype = np.dtype(np.float32 if source.is_single else np.float64)
        most = max(1, min(PREDICT_BYTES // (dtype.itemsize * width), TASK_CELLS // n_trees))
        work = source.n_rows * (_WALK_VISITS * n_trees + width)
        ranges, own = self._threads.ranges(source.n_rows, most, work), threading.local()

        def walk(rows: range) -> None:
            if not hasattr(own, "block"):
                own.block = np.empty((len(ranges[0]), width), dtype)
                own.tile = np.empty((4, predict.TILE), np.int64)
            predict.predict(
                trees, source, rows.start, rows.stop, skip, sums, leaves, own.block, own.tile
            )

        block = len(ranges[0]), width
        depths = None if len(skip) else predict_shallow.depths_if_it_pays(trees, *block)
        if depths is None:
            self.each(walk, ranges, work)
            return
        most = min(most, predict_shallow.rows_at_once(trees))
        ranges = self._threads.ranges(source.n_rows, most, work)

        def walk_shallow(rows: range) -> None:
            if not hasattr(own, "room"):
                own.room = predict_shallow.room_for(trees, len(ranges[0]), width, dtype)
            ends = rows.start, rows.stop
            predict_shallow.predict(trees, depths, source, *ends, sums, leaves, own.room)

        self.each(walk_shallow, ranges, work)

    def predict(self, trees: Trees, source: raw.Raw, skip: Array | None, sums: Array) -> None:
        self._walk(trees, source, _NO_SKIP if skip is None else skip, sums, _NO_LEAVES)

    def apply(self, trees: Trees, source: raw.Raw) -> Array:
        leaves = np.empty((source.n_rows, len(trees.offsets) - 1), np.int64)
        self._walk(trees, source, _NO_SKIP, _NO_SUMS, leaves)
        return leaves

    def batch_bytes(self) -> int:
        return self._batch_bytes // 2

    def explain(self, paths: Paths, some: Round, work: float) -> None:
        shapley.explain(self._threads, paths, some, work)

    def find_quantiles(self, held: Members, asked: Asked) -> None:
        quantiles.find(self._threads, held, asked)
