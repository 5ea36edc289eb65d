"""How often each tree draws each shard's rows.

Any draw may fall in any shard, so a task makes all of a tree's draws, for a *window* of as many
shards as it has room for.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from gputree.kernels.cpu.draws import draw_within
from gputree.kernels.runner import Runner
from gputree.shards.pool import Handle, Pass
from gputree.shards.table import Shard, ShardedTable


def _accumulate(
    heaviest: float, before: float, runner: Runner, shard: Shard
) -> Iterator[tuple[np.ndarray]]:
    odds = shard.weights / heaviest
    odds[0] += before
    yield (np.cumsum(odds, out=odds),)
    yield (odds[-1:].copy(),)


class Bootstraps:
    def __init__(self, table: ShardedTable, draws: int) -> None:
        self._table, self._draws = table, draws
        self._odds: list[Handle] = []
        self._ends = [0.0]  # of each shard's cumulative odds
        heaviest = max(survey.heaviest for survey in table.surveys)
        if min(survey.lightest for survey in table.surveys) < heaviest:
            self._add_up_odds(heaviest)

    def _add_up_odds(self, heaviest: float) -> None:
        """One shard after another, to round as `sampling.cumulative_odds` does."""
        pool = self._table.pool
        for shard, size in zip(self._table.shards, self._table.sizes, strict=True):
            step = functools.partial(_accumulate, heaviest, self._ends[-1])
            [(odds, end)] = pool.keep(Pass("Weighing", step, [(shard,)], [size]), [2])
            [(last,)] = pool.fetch([end])
            self._odds.append(odds)
            self._ends.append(float(last[0]))

    def _windows(self) -> list[range]:
        row_bytes = 5 + 8 * bool(self._odds)
        most, windows, rows = self._table.pool.limits.task_bytes // row_bytes, [range(0)], 0
        for number, size in enumerate(self._table.sizes.tolist()):
            if rows and rows + size > most:
                windows, rows = [*windows, range(number, number)], 0
            windows[-1], rows = range(windows[-1].start, number + 1), rows + size
        return windows

    def counts(self, keys: np.ndarray) -> list[list[Handle]]:
        """For each shard, some arrays (trees, rows) that `stacked` joins."""
        table, limits, windows = self._table, self._table.pool.limits, self._windows()
        firsts = np.r_[0, table.sizes.cumsum()]
        longest = max(int(firsts[w.stop] - firsts[w.start]) for w in windows)
        n_groups = max(limits.n_slots, -(-8 * len(keys) * longest // limits.task_bytes))
        groups = np.array_split(keys, min(n_groups, len(keys)))
        tasks, rows, pairs = [], [], [(some, window) for some in groups for window in windows]
        for some, window in pairs:
            edges, before = firsts[window.start : window.stop + 1], 0.0
            if self._odds:
                before = self._ends[window.start]
            tasks.append((some, edges, before, self._odds[window.start : window.stop]))
            rows.append(len(some) * int(edges[-1] - edges[0]))
        step = functools.partial(_draw, self._draws, table.n_rows, self._ends[-1])
        kept = table.pool.keep(Pass("Drawing", step, tasks, rows), [len(w) for _, w in pairs])
        found: list[list[Handle]] = [[] for _ in table.shards]
        for (_, window), handles in zip(pairs, kept, strict=True):
            for number, handle in zip(window, handles, strict=True):
                found[number].append(handle)
        return found


def _draw(
    draws: int,
    n_rows: int,
    total_odds: float,
    runner: Runner,
    keys: np.ndarray,
    edges: np.ndarray,
    odds_before: float,
    odds: Iterable[tuple[np.ndarray]],
) -> Iterator[tuple[np.ndarray]]:
    places = edges - edges[0] + 1
    counts, cumulative = np.empty(places[-1] + 1, np.int32), np.empty(0)
    if total_odds:
        cumulative = np.empty(len(counts))
        cumulative[0], cumulative[-1] = odds_before, np.inf
        for place, (own,) in zip(places, odds, strict=False):
            cumulative[place : place + len(own)] = own
        cumulative /= total_odds
    trees = []
    for key in keys.tolist():
        counts[:] = 0
        draw_within(key, draws, n_rows, int(edges[0]), cumulative, counts)
        trees.append(counts[:-1].astype(np.min_scalar_type(counts[1:-1].max())))
    for start, stop in itertools.pairwise(places):
        yield (np.stack([own[start:stop] for own in trees]),)


def stacked(counts: Iterable[tuple[np.ndarray]]) -> np.ndarray:
    """One shard's, as int32 (trees, rows)."""
    return np.concatenate([own for (own,) in counts], dtype=np.int32, casting="unsafe")
