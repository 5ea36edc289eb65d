"""Dask collections as batches of rows, and then as shards. The rows stay on the workers."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dask
import distributed
import narwhals as nw
import numpy as np
import xxhash

from gputree.backends import array_module, to_host
from gputree.dask.pool import DaskPool
from gputree.data.batches import Batch, R
from gputree.data.containers import check_table_shape
from gputree.data.sources import slice_batches
from gputree.kernels.runner import Runner
from gputree.shards.pool import Handle, Pass
from gputree.shards.table import Shard, runs_of

_MARKED_CELLS = 1024
_CHANGED = (
    "A partition was lost with its worker, and came out differently when Dask computed it "
    "again, as it may after a shuffle. Write the table to Parquet, and fit on that."
)
_Part = tuple[slice, bytes]  # some rows of a block, and its mark


def has_partitions(value: Any) -> bool:
    """Whether it is a Dask array, frame or series. Other collections cannot be cut by rows."""
    return dask.is_dask_collection(value) and hasattr(value, "_meta") and np.ndim(value._meta) > 0


def _blocks(client: distributed.Client, lazy: dict[str, Any]) -> dict[str, list[Handle]]:
    """Those of one kind are optimized as one graph.

    Apart, each would repeat their common steps, and a random one would part rows from labels.
    """
    frames = {name: v for name, v in lazy.items() if hasattr(v, "map_partitions")}
    arrays = {
        name: v.rechunk({1: -1}) if v.ndim == 2 else v
        for name, v in lazy.items()
        if name not in frames
    }
    return {
        name: sorted(distributed.futures_of(persisted), key=lambda future: future.key)
        for kind in (frames, arrays)
        if kind
        for name, persisted in zip(kind, client.persist(list(kind.values())), strict=True)
    }


def _measure(runner: Runner, block: Any) -> tuple[tuple[int, ...], bytes]:
    return tuple(block.shape), _mark_of(block)


def _rows_of(block: Any, rows: slice) -> Any:
    some = getattr(block, "iloc", block)[rows]
    return some if array_module(some) is np else to_host(some)


def _mark_of(block: Any) -> bytes:
    """From a few rows, which is enough to tell that they were shuffled or sampled anew."""
    step = max(1, min(math.prod(block.shape) // _MARKED_CELLS, block.shape[0] // 8))
    rows = np.asarray(_rows_of(block, slice(None, None, step)))
    return xxhash.xxh3_128_digest(repr((block.shape, rows.tolist())).encode())


class _Column:
    """X, y or the weights: its blocks, where each starts, and their marks if Dask made them."""

    def __init__(self, blocks: list[Handle], sizes: list[int], marks: list[bytes]) -> None:
        self.blocks, self.starts, self.marks = blocks, np.cumsum([0, *sizes]), marks

    def within(self, start: int, stop: int) -> tuple[list[Handle], tuple[_Part, ...]]:
        """The blocks that hold some rows of the table, and which of their own rows those are."""
        starts = self.starts
        held = np.flatnonzero(np.maximum(starts[:-1], start) < np.minimum(starts[1:], stop))
        rows = ((slice(max(start - starts[k], 0), stop - starts[k]), self.marks[k]) for k in held)
        return [self.blocks[k] for k in held], tuple(rows)


def _joined(blocks: Iterable[Any], wanted: tuple[_Part, ...]) -> Any:
    parts = []
    for block, (rows, mark) in zip(blocks, wanted, strict=True):
        if mark and mark != _mark_of(block):
            raise RuntimeError(_CHANGED)
        parts.append(_rows_of(block, rows))
    if len(parts) < 2:
        return parts[0] if parts else None
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts)
    return (np.ma if any(map(np.ma.is_masked, parts)) else np).concatenate(parts)


def _on_batch(runner: Runner, function: Callable[[Batch], R], first_row: int, *columns: Any) -> R:
    return function(Batch(first_row, *map(_joined, columns[0::2], columns[1::2])))


def _as_shard(runner: Runner, *task: Any) -> Iterator[Shard]:
    yield _on_batch(runner, *task)


def _digest(runner: Runner, shard: Shard) -> bytes:
    return b"".join(xxhash.xxh3_128_digest(array.data) for array in shard if array.size)


def _unchanged(runner: Runner, shard: Shard, digest: bytes) -> Iterator[Shard]:
    if _digest(runner, shard) != digest:
        raise RuntimeError(_CHANGED)
    yield shard


class Partitions:
    """See `data.batches`. X's partitions are the batches; y and the weights are cut to match."""

    def __init__(self, pool: DaskPool, X: Any, y: Any, sample_weight: Any) -> None:
        self.pool, given = pool, {"X": X, "y": y, "sample_weight": sample_weight}
        blocks = _blocks(pool.client, {name: v for name, v in given.items() if has_partitions(v)})
        found = {name: self._measured(own) for name, own in blocks.items()}
        if len(shape := found["X"][0][0]) != 2:
            raise ValueError("X must be a 2-D Dask array or a Dask frame.")
        self.n_features = shape[1]
        columns = {
            name: _Column(blocks[name], [shape[0] for shape, _ in own], [mark for _, mark in own])
            for name, own in found.items()
        }
        self._starts = columns["X"].starts
        self.n_rows = int(self._starts[-1])
        check_table_shape((self.n_rows, self.n_features))
        # Local ones are checked and converted as they are beside any other table in batches.
        y, sample_weight = (None if has_partitions(v) else v for v in (y, sample_weight))
        local = slice_batches(np.broadcast_to(0.0, (self.n_rows, 1)), y, sample_weight, 0).whole()
        self._columns = [
            self._checked(name, columns.get(name) or self._cut(value))
            for name, value in zip(given, local, strict=True)
        ]

    def _measured(self, blocks: list[Handle]) -> list[tuple[tuple[int, ...], bytes]]:
        return self.pool.map(Pass("Counting", _measure, [(b,) for b in blocks], [1] * len(blocks)))

    def _cut(self, local: Any) -> _Column | None:
        if local is None:
            return None
        local = nw.from_native(local, pass_through=True, allow_series=True)
        # Copies, as a slice of an Arrow array would be sent with all its buffers.
        parts = [
            nw.to_native(local[np.arange(*run)], pass_through=True)
            for run in itertools.pairwise(self._starts)
        ]
        return _Column([*map(self.pool.share, parts)], [*map(len, parts)], [b""] * len(parts))

    def _checked(self, name: str, column: _Column | None) -> _Column | None:
        if column and column.starts[-1] != self.n_rows:
            raise ValueError(f"X has {self.n_rows:,} rows, but {name} has {column.starts[-1]:,}.")
        return column

    def _pass(self, step: Callable[..., Any], function: Any, most: int) -> Pass:
        shared, tasks, rows = self.pool.share(function), [], []
        for first, stop in itertools.pairwise(self._starts.tolist()):
            for run in runs_of(stop - first, most) if stop > first else ():
                span = first + run.start, first + run.stop
                parts = (c.within(*span) if c else ([], ()) for c in self._columns)
                tasks.append((shared, span[0], *itertools.chain(*parts)))
                rows.append(run.stop - run.start)
        return Pass("Reading", step, tasks, rows)

    def each(self, function: Callable[[Batch], R]) -> list[R]:
        most = max(1, self.pool.limits.task_bytes // (16 * self.n_features))
        return self.pool.map(self._pass(_on_batch, function, max(most, 1 << 16)))

    def shards(self, make: Callable[[Batch], Shard], most: int) -> list[Handle]:
        """All that follows builds on a checked copy, in case Dask must compute one again."""
        pool, work = self.pool, self._pass(_as_shard, make, most)
        ones = [1] * len(work.tasks)
        tasks = [tuple(kept) for kept in pool.keep(work, ones)]
        digests = pool.map(Pass("Checking", _digest, tasks, work.rows))
        tasks = [(shard, digest) for (shard,), digest in zip(tasks, digests, strict=True)]
        return [
            shard for (shard,) in pool.keep(Pass("Checking", _unchanged, tasks, work.rows), ones)
        ]
