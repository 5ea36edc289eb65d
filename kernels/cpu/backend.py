"""The backend protocol, on NumPy arrays."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np

from gputree.kernels.backend import Needs, record_bytes
from gputree.kernels.cpu import frontier, grow, predict, quantize, raw, roots
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.job import CELLS, KEY, NODE_FIELDS, START, STOP, Job, Trees
from gputree.kernels.profiles import profile_of
from gputree.kernels.table import Array, Table

BATCH_BYTES = 256 << 20
TASK_CELLS = 1 << 23  # keeps a task short enough for Ctrl-C
PREDICT_BYTES = 8 << 20  # of the rows that meet a tree while it is in cache
_NO_SKIP, _NO_SUMS, _NO_LEAVES = (np.empty((0, 0), kind) for kind in ("i4", "f8", "i8"))


class CpuBackend:
    name = "numpy"
    xp: ModuleType = np

    def __init__(self, n_threads: int) -> None:
        self._threads = Threads(n_threads)
        self._table: Table | None = None

    def running(self, work: float) -> AbstractContextManager[None]:
        return self._threads.running(work)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return self._threads.map(function, items)

    def from_host(self, array: np.ndarray, dtype: Any) -> Array:
        return np.require(array, dtype, ["C", "W", "A"])  # any other kind would compile anew

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def load(self, table: Table, extra_bytes: int = 0) -> raw.Raw:
        self._table = Table(tuple(b.get() for b in table.blocks)) if table.on_device else table
        return raw.locate(self._table)

    def feature_groups(self, n_features: int, n_rows: int) -> list[range]:
        return self._threads.ranges(n_features, max(1, (1 << 18) // n_rows))

    def gather(self, source: raw.Raw, rows: Array, features: range) -> Array:
        out = np.empty((len(features), len(rows)))
        raw.gather(source, rows, features.start, out)
        return out

    def choose_cuts(self, samples: Array, n_bins: int, cuts: Array, complete: Array) -> None:
        quantize.choose_cuts(samples, n_bins, cuts, complete)

    def quantize(
        self, source: raw.Raw, first: int, cuts: Array, counts: Array, codes: Array
    ) -> Array:
        def bin_rows(rows: range) -> np.ndarray:
            bounds = np.full((len(cuts), CELLS, 2), -np.inf)
            tile = np.empty(quantize.TILE + quantize.FAN), np.empty(quantize.TILE, np.uint8)
            step = max(quantize.TILE, TASK_CELLS // len(cuts))
            for start in range(rows.start, rows.stop, step):
                if not self._threads.cancelled[0]:
                    stop = min(start + step, rows.stop)
                    quantize.quantize(
                        source, first, start, stop, cuts, counts, codes, bounds, *tile
                    )
            return bounds

        bounds, *others = self.map(bin_rows, self._threads.ranges(len(codes), len(codes)))
        for other in others:
            np.maximum(bounds, other, out=bounds)
        return bounds

    def draw(self, keys: np.ndarray, n_rows: int, draws: int, cumulative: Array) -> Array:
        counts = np.zeros((len(keys), n_rows), np.int32)

        def draw_for(trees: range) -> None:
            roots.draw(keys[trees.start : trees.stop], draws, cumulative, counts[trees.start :])

        self.map(draw_for, self._threads.ranges(len(keys), max(1, (1 << 20) // draws)))
        return counts

    def trees_at_once(self, job: Job, needs: Needs) -> int:
        each = needs.row_bytes * needs.n_rows + 8 * needs.entries
        return max(1, BATCH_BYTES // each)

    def plant(
        self, job: Job, keys: np.ndarray, counts: Array, entries: int
    ) -> frontier.CpuFrontier:
        threads = self._threads
        all_entries = np.empty((len(keys), entries + 1), np.int64)
        nodes = np.empty((len(keys), NODE_FIELDS), np.int64)
        nodes[:, KEY] = keys
        self.map(
            lambda trees: roots.plant(counts, trees.start, trees.stop, all_entries, nodes),
            threads.ranges(len(keys), max(1, (1 << 20) // counts.shape[1])),
        )
        total = int((nodes[:, STOP] - nodes[:, START]).sum())
        tasks = frontier.TASKS_PER_THREAD * threads.count if threads.count > 1 else 1
        most = frontier.FINISH_BYTES * job.min_leaf // (2 * record_bytes(job))
        task_rows = min(most, max(total // tasks, frontier.MIN_TASK_ROWS), frontier.FINISH_ROWS)
        batch = frontier.Batch(
            job, grow.grower(profile_of(job)), threads, all_entries, np.empty(len(keys)), task_rows
        )
        return frontier.CpuFrontier(batch, nodes, 0)

    def hold(self, owner: Any, trees: Trees) -> Trees:
        return trees

    def _walk(self, trees: Trees, source: raw.Raw, skip: Array, sums: Array, leaves: Array) -> None:
        width = len(source.layout)

        def walk(rows: range) -> None:
            block, tile = np.empty((len(rows), width)), np.empty((4, predict.TILE), np.int64)
            predict.predict(
                trees,
                source,
                rows.start,
                rows.stop,
                skip,
                sums,
                leaves,
                block,
                tile,
            )

        most = min(PREDICT_BYTES // (8 * width), TASK_CELLS // (len(trees.offsets) - 1))
        self.map(walk, self._threads.ranges(source.n_rows, max(1, most)))

    def predict(self, trees: Trees, source: raw.Raw, skip: Array | None, sums: Array) -> None:
        self._walk(trees, source, _NO_SKIP if skip is None else skip, sums, _NO_LEAVES)

    def apply(self, trees: Trees, source: raw.Raw) -> Array:
        leaves = np.empty((source.n_rows, len(trees.offsets) - 1), np.int64)
        self._walk(trees, source, _NO_SKIP, _NO_SUMS, leaves)
        return leaves
