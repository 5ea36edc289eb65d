"""The backend protocol, on CuPy arrays, and the plan of device memory."""

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import cupy as cp
import numpy as np

from gputree.kernels.backend import DeviceMemoryError, Level, Needs, Record, Subtree
from gputree.kernels.columns import sparse
from gputree.kernels.columns.roughness import Marked
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cuda import (
    devices,
    frontier,
    predict,
    preorder,
    quantiles,
    quantize,
    rooms,
    roots,
    shapley,
    transfer,
)
from gputree.kernels.cuda.batch import Batch, costs
from gputree.kernels.cuda.transfer import Matrix
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.floats import ordinal
from gputree.kernels.job import CELLS, Bins, Job
from gputree.kernels.quantiles import Asked, Members
from gputree.kernels.runner import mapped
from gputree.kernels.shapley import Paths, Round
from gputree.kernels.table import Array, Table
from gputree.kernels.trees import Nodes, Trees

_SAMPLE_CELLS = 1 << 20  # gathered and sorted at a time
_BATCH_BYTES = 1 << 30
_held: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()


def check_device(device: int) -> None:
    """Raise unless a kernel compiles and runs there."""
    with cp.cuda.Device(device), CudaBackend(1).running():
        one = cp.zeros(CELLS)
        quantize.choose_cuts(1, WARP, one, 1, 1, cp.empty(CELLS), cp.empty(1, np.uint8))
        one.get()


def _mib(size: int) -> str:
    return f"{size:,} bytes ({size / 2**20:,.1f} MiB)"


class CudaBackend:
    """Works on the current device."""

    name = "cuda"
    xp: ModuleType = cp

    def __init__(self, n_threads: int, budget: int | None = None) -> None:
        self._n_threads, self._budget = n_threads, budget
        self._pool = cp.get_default_memory_pool()
        self._used_before = self._spare = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Kernels run on the default stream, after all that the device was given earlier."""
        devices.wait()
        self._used_before = self._pool.used_bytes()
        try:
            with self._on_default_stream():
                yield
        finally:
            devices.wait()
            self._pool.free_all_blocks()

    @contextlib.contextmanager
    def _on_default_stream(self) -> Iterator[None]:
        # The plan counts this pool, which importing cuDF puts out of use.
        with cp.cuda.Stream.null, cp.cuda.using_allocator(self._pool.malloc):
            try:
                yield
            except cp.cuda.memory.OutOfMemoryError as error:
                raise DeviceMemoryError(f"the GPU's memory ran out ({error})") from None

    def _available(self) -> int:
        pool = self._pool
        free = cp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
        if self._budget is not None:
            free = min(free, self._budget - (pool.used_bytes() - self._used_before))
        return int(free)

    def _check_budget(self, more: int) -> None:
        """A tree's size is known only as it grows, and one alone may outgrow a tight budget."""
        needed = self._pool.used_bytes() - self._used_before + more
        if self._budget is not None and needed > self._budget:
            raise DeviceMemoryError(
                f"the table and one tree need at least {_mib(needed)} of GPU memory, but "
                f"memory_budget is {_mib(self._budget)}"
            )

    def each(self, function: Callable[[Any], None], items: Iterable[Any], work: float) -> None:
        for item in items:
            function(item)

    def host(self) -> CpuBackend:
        return CpuBackend(self._n_threads)

    def from_host(self, array: np.ndarray, dtype: Any) -> Array:
        return transfer.upload(array, dtype, self._n_threads)

    def to_host(self, array: Array) -> np.ndarray:
        return transfer.download(array, self._n_threads)

    def load(self, table: Table, extra_bytes: int = 0) -> Matrix | sparse.SparseRaw:
        copied = sparse.loaded_bytes(table) if table.is_sparse else transfer.copied_bytes(table)
        needed, available = copied + extra_bytes, self._available()
        if needed > available:
            raise DeviceMemoryError(
                f"a table of {table.n_rows:,} x {table.n_features:,} needs {_mib(needed)} of GPU "
                f"memory, but only {_mib(available)} are available"
                + ("" if self._budget is None else " within memory_budget")
            )
        if table.is_sparse:
            return sparse.load(table, self.from_host)
        return transfer.load(table, self._n_threads)

    def feature_ranges(self, n_features: int, n_rows: int) -> list[range]:
        step = max(1, min(_SAMPLE_CELLS, self._available() // 64) // n_rows)
        return [range(start, min(start + step, n_features)) for start in range(0, n_features, step)]

    def gather(self, raw: Matrix, rows: Array, features: range) -> Array:
        out = cp.empty((len(features), len(rows)))
        quantize.gather.each(out.size, raw, rows, len(rows), features.start, len(features), out)
        return out

    def choose_cuts(self, samples: Array, n_bins: int, cuts: Array, traits: Array) -> None:
        quantize.choose_cuts(len(samples), WARP, samples, samples.shape[1], n_bins, cuts, traits)

    def quantize(
        self, raw: Matrix, first: int, cuts: Array, grouped: Array, counts: Array, codes: Array
    ) -> Array:
        bounds = cp.full((len(cuts), CELLS, 2), int(ordinal(-np.inf)), np.int64)
        tiles = -(-len(cuts) // quantize.TILE_FEATURES) * -(-raw.n_rows // quantize.TILE_ROWS)
        arguments = (raw, first, len(cuts), cuts, grouped, counts, codes, codes.shape[1], bounds)
        quantize.quantize(tiles, quantize.THREADS, *arguments)
        quantize.to_floats.each(bounds.size, bounds, bounds.size)
        return bounds.view(np.float64)

    def look_for_roughness(self, bins: Bins, marked: Marked) -> None:
        quantize.look_for_roughness(bins.n_features, WARP, bins, marked)

    def draw(self, keys: np.ndarray, n_rows: int, draws: int, cumulative: Array) -> Array:
        counts, n = cp.zeros((len(keys), n_rows), np.int32), len(keys)
        roots.draw.each(
            n * draws, cp.asarray(keys), n, draws, n_rows, len(cumulative) > 0, cumulative, counts
        )
        return counts

    def trees_at_once(self, job: Job, needs: Needs) -> int:
        """Plans for the largest trees that could grow, and keeps an eighth for scratch."""
        available = self._available()
        self._spare = available // 8
        each = needs.nodes * costs(job).node + needs.entries * costs(job).entry
        each += needs.row_bytes * needs.n_rows + needs.list_bytes
        fitting = (available - 2 * self._spare) // each
        return max(1, min(fitting, TUNING.batch_entries // needs.entries))

    def plant(
        self, job: Job, keys: np.ndarray, counts: Array, entries: int
    ) -> frontier.CudaFrontier:
        batch = Batch(job, len(keys), len(keys) * entries, self._spare, self._check_budget)
        return frontier.plant(batch, keys, counts)

    def in_preorder(
        self, job: Job, n_trees: int, levels: list[Level], subtrees: list[Subtree]
    ) -> tuple[np.ndarray, Nodes]:
        return preorder.in_preorder(job, levels, self._n_threads)

    def hold(self, owner: Any, record: Record) -> Record:
        copies, device = _held.setdefault(owner, {}), devices.current()
        if device not in copies:
            copies[device] = mapped(record, self.from_host)
        return copies[device]

    def predict(self, trees: Trees, raw: Matrix, skip: Array | None, sums: Array) -> None:
        skipped = rooms.nothing(np.int32) if skip is None else skip
        predict.predict.each(
            raw.n_rows, trees, len(trees.offsets) - 1, raw, skip is not None, skipped, sums
        )

    def apply(self, trees: Trees, raw: Matrix) -> Array:
        leaves = cp.empty((raw.n_rows, len(trees.offsets) - 1), np.int64)
        predict.apply.each(raw.n_rows, trees, leaves.shape[1], raw, leaves)
        return leaves

    def batch_bytes(self) -> int:
        return min(_BATCH_BYTES, self._available() // 2)

    def explain(self, paths: Paths, some: Round, work: float) -> None:
        shapley.explain(paths, some, self._available() // 2)

    def find_quantiles(self, held: Members, asked: Asked) -> None:
        quantiles.find(held, asked, self._available() // 2)
