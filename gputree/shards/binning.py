"""Bins the shards. The sample is the whole table's, so the cuts are too."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from gputree.growth.binning import SAMPLE, bin_table, sample_of, stride_for
from gputree.growth.recipe import Examples, Recipe
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.job import Bins
from gputree.kernels.runner import Runner
from gputree.kernels.table import Table
from gputree.shards.pool import Handle, Pass
from gputree.shards.table import Binned, Shard, ShardedTable

_Tally = tuple[np.ndarray, np.ndarray]  # sorted distinct values, NaN last, and the rows of each


def _active(shard: Shard) -> np.ndarray:
    return np.flatnonzero(shard.weights) if len(shard.weights) else np.arange(len(shard.raw))


def _take_sample(runner: Runner, shard: Shard, places: np.ndarray) -> Shard:
    return shard.take(_active(shard)[places])


def _sample(table: ShardedTable) -> Examples:
    places, ends = sample_of(table.n_active), np.cumsum([s.n_active for s in table.surveys])
    own = np.split(places, np.searchsorted(places, ends[:-1]))
    own = [some - first for some, first in zip(own, [0, *ends[:-1]], strict=True)]
    parts = table.pool.map(table.each("Sampling", _take_sample, own))
    return table.examples_of(Shard(*map(np.concatenate, zip(*parts, strict=True))))


def _tally(feature: int, runner: Runner, shard: Shard) -> _Tally:
    return np.unique(shard.raw[_active(shard), feature] + np.float64(0), return_counts=True)


def _merged(one: _Tally, other: _Tally) -> _Tally:
    values, places = np.unique(np.append(one[0], other[0]), return_inverse=True)
    return values, np.bincount(places, np.append(one[1], other[1])).astype(np.int64)


def _binned(codes: np.ndarray, shard: Shard) -> Binned:
    return Binned(codes, shard.targets.copy(), shard.weights.copy())  # a view would hold its file


def _quantize(
    runner: Runner, shard: Shard, first: int, cutting: tuple[np.ndarray, np.ndarray]
) -> Iterator[tuple[np.ndarray, ...]]:
    (cuts, grouped), (n_rows, n_features), xp = cutting, shard.raw.shape, runner.xp
    counts = (shard.weights > 0 if len(shard.weights) else np.ones(n_rows)).astype(np.int32)
    raw = runner.load(Table((shard.raw[:, first : first + len(cuts)],)))
    width = stride_for(n_features) if len(cuts) == n_features else len(cuts)
    codes, cuts = xp.empty((n_rows, width), np.uint8), runner.from_host(cuts, np.float64)
    extremes = runner.quantize(raw, 0, cuts, xp.array(grouped), xp.asarray(counts), codes)
    yield _binned(runner.to_host(codes), shard)
    yield (runner.to_host(extremes),)


def _side_by_side(runner: Runner, shard: Shard, parts: Iterable[Binned]) -> Iterator[Binned]:
    codes, first = np.empty((len(shard.raw), stride_for(shard.raw.shape[1])), np.uint8), 0
    for part, _, _ in parts:
        codes[:, first : first + part.shape[1]] = part
        first += part.shape[1]
    yield _binned(codes, shard)


class _Whole:
    """See `binning.Whole`."""

    def __init__(self, table: ShardedTable) -> None:
        self._table, self._pool = table, table.pool
        self._codes: dict[int, list[Handle]] = {}  # by first feature

    def column(self, feature: int) -> np.ndarray:
        work = self._table.each("Binning", functools.partial(_tally, feature))
        values, counts = self._pool.total(work, _merged)
        ends, step = counts.cumsum(), self._table.n_active // SAMPLE
        firsts = (ends - counts)[values == values]
        return values[
            np.searchsorted(ends, np.union1d(firsts, np.arange(0, ends[-1], step)), "right")
        ]

    def quantize(self, first: int, cuts: np.ndarray, grouped: np.ndarray) -> np.ndarray:
        n_shards, cutting = len(self._table.shards), self._pool.share((cuts.copy(), grouped))
        self._codes.pop(first, None)
        work = self._table.each("Binning", _quantize, [first] * n_shards, [cutting] * n_shards)
        self._codes[first], found = map(
            list, zip(*self._pool.keep(work, [2] * n_shards), strict=True)
        )
        tasks = [(extremes,) for extremes in found]
        return self._pool.total(Pass("Binning", _copy, tasks, [0] * n_shards), np.maximum)

    def binned(self) -> list[Handle]:
        if len(self._codes) == 1:
            return self._codes[0]
        parts = [*map(list, zip(*self._codes.values(), strict=True))]
        work = self._table.each("Binning", _side_by_side, parts)
        return [codes for (codes,) in self._pool.keep(work, [1] * len(parts))]


def _copy(runner: Runner, kept: tuple[np.ndarray]) -> np.ndarray:
    return kept[0].copy()


def bin_shards(
    table: ShardedTable, recipe: Recipe
) -> tuple[Examples, Bins, frozenset[int], list[Handle]]:
    """Examples and `bin_table`'s results, with none of the rows; and each shard as `Binned`."""
    sample, whole, host = _sample(table), _Whole(table), CpuBackend(1)
    counts = np.ones(sample.table.n_rows, np.int32)
    bins, with_gaps = bin_table(host, host.load(sample.table), sample, counts, None, recipe, whole)
    nothing = Table((np.empty((0, bins.n_features), np.float32),))
    weights = None if sample.weights is None else np.empty(0)
    examples = sample._replace(table=nothing, targets=sample.targets[:0].copy(), weights=weights)
    bins = bins._replace(raw=host.load(nothing), codes=np.empty((0, bins.stride), np.uint8))
    return examples, bins, with_gaps, whole.binned()
