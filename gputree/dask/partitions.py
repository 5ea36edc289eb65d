"""Dask collections as batches of rows, and then as shards. The rows stay on the workers."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dask
import numpy as np
import xxhash

from gputree.dask.pool import DaskPool
from gputree.data.batches import Batch, R
from gputree.kernels.runner import Runner
from gputree.shards.pool import Handle, Pass
from gputree.shards.table import Shard, runs_of


def _blocks(collection: Any) -> list[Any]:
    if not hasattr(collection, "map_partitions") and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    return list(np.ravel(np.asarray(collection.to_delayed(), object)))


def _measure(runner: Runner, block: Any) -> tuple[int, ...]:
    return tuple(block.shape)


def _rows_of(block: Any, rows: slice) -> Any:
    return getattr(block, "iloc", block)[rows]


class _Column:
    """X, y or the weights: its blocks, and where each starts."""

    def __init__(self, blocks: list[Handle], sizes: list[int]) -> None:
        self.blocks, self.starts = blocks, np.cumsum([0, *sizes])

    def within(self, start: int, stop: int) -> tuple[list[Handle], tuple[slice, ...]]:
        """The blocks that hold some rows of the table, and which of their own rows those are."""
        starts = self.starts
        held = np.flatnonzero(np.maximum(starts[:-1], start) < np.minimum(starts[1:], stop))
        rows = (slice(max(start - starts[k], 0), stop - starts[k]) for k in held)
        return [self.blocks[k] for k in held], tuple(rows)


def _joined(blocks: Iterable[Any], rows: tuple[slice, ...]) -> Any:
    parts = list(map(_rows_of, blocks, rows))
    if len(parts) < 2:
        return parts[0] if parts else None
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts)
    return np.concatenate(parts)


def _on_batch(runner: Runner, function: Callable[[Batch], R], first_row: int, *columns: Any) -> R:
    return function(Batch(first_row, *map(_joined, columns[0::2], columns[1::2])))


def _as_shard(runner: Runner, *task: Any) -> Iterator[Shard]:
    yield _on_batch(runner, *task)


def _digest(runner: Runner, shard: Shard) -> bytes:
    return b"".join(xxhash.xxh3_128_digest(array.data) for array in shard if array.size)


def _unchanged(runner: Runner, shard: Shard, digest: bytes) -> Iterator[Shard]:
    if _digest(runner, shard) != digest:
        raise RuntimeError(
            "A partition was lost with its worker, and came out differently when Dask computed it "
            "again, as it may after a shuffle. Write the table to Parquet, and fit on that."
        )
    yield shard


class Partitions:
    """See `data.batches`. X's partitions are the batches; y and the weights are cut to match."""

    def __init__(self, pool: DaskPool, X: Any, y: Any, sample_weight: Any) -> None:
        self.pool, given = pool, {"X": X, "y": y, "sample_weight": sample_weight}
        lazy = {name: _blocks(v) for name, v in given.items() if dask.is_dask_collection(v)}
        # In one call, whatever Dask advises: a shuffle that ran twice could part rows from labels.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Computing mixed collections")
            futures = iter(pool.client.compute([*itertools.chain(*lazy.values())]))
        blocks = {name: [next(futures) for _ in own] for name, own in lazy.items()}
        shapes = {name: self._shapes(own) for name, own in blocks.items()}
        if len(shapes["X"][0]) != 2:
            raise ValueError("X must be a 2-D Dask array or a Dask frame.")
        self.n_features = shapes["X"][0][1]
        columns = {name: _Column(blocks[name], [s[0] for s in shapes[name]]) for name in blocks}
        self._starts = columns["X"].starts
        self.n_rows = int(self._starts[-1])
        self._columns = [
            self._checked(name, columns.get(name) or self._cut(value))
            for name, value in given.items()
        ]

    def _shapes(self, blocks: list[Handle]) -> list[tuple[int, ...]]:
        return self.pool.map(Pass("Counting", _measure, [(b,) for b in blocks], [1] * len(blocks)))

    def _cut(self, local: Any) -> _Column | None:
        if local is None:
            return None
        local = local if hasattr(local, "iloc") else np.asarray(local)
        local = np.broadcast_to(local, self.n_rows) if local.ndim == 0 else local
        edges = [*self._starts[:-1].tolist(), None]
        parts = [_rows_of(local, slice(*run)) for run in itertools.pairwise(edges)]
        return _Column([*map(self.pool.share, parts)], [*map(len, parts)])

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
