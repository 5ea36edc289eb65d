"""Which rows each tree sees, and what the trees say of the rows that they did not."""

from types import ModuleType
from typing import Any

import numpy as np

from gputree.kernels import rng
from gputree.kernels.backend import Backend
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.table import Array, Table
from gputree.model.forest import Forest
from gputree.model.prediction import held

_COUNT_BYTES = 64 << 20


def root_keys(seeds: np.ndarray) -> np.ndarray:
    return rng.derive_all(np.asarray(seeds, np.int64), 0)


def cumulative_odds(weights: np.ndarray | None) -> np.ndarray:
    """Empty where every row is as likely as any other."""
    if weights is None or weights.min() == weights.max():
        return np.empty(0)
    cumulative = np.cumsum(weights / weights.max())
    return cumulative / cumulative[-1]


def drawn_rows(seed: int, n_rows: int, draws: int, weights: np.ndarray | None) -> np.ndarray:
    """One tree's bootstrap, in row order."""
    keys = root_keys(np.array([seed]))
    counts = CpuBackend(1).draw(keys, n_rows, draws, cumulative_odds(weights))
    return np.repeat(np.arange(n_rows, dtype=np.int32), counts[0])


def out_of_bag(
    backend: Backend,
    forest: Forest,
    table: Table,
    seeds: np.ndarray,
    draws: int,
    weights: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean value over the trees that did not draw it, and the number of those trees."""
    xp, keys, n_rows = backend.xp, root_keys(seeds), table.n_rows
    step = max(1, _COUNT_BYTES // (4 * n_rows))
    with backend.running():
        raw, odds = (
            backend.load(table, 8 * n_rows * (forest.width + 3)),
            xp.asarray(cumulative_odds(weights)),
        )
        sums, votes = xp.zeros((n_rows, forest.width)), xp.zeros(n_rows, np.int64)
        for start in range(0, forest.n_trees, step):
            some = forest.trees(start, min(start + step, forest.n_trees))
            counts = backend.draw(keys[start : start + step], n_rows, draws, odds)
            add_votes(backend, some, forest.sum_scale, raw, counts, sums, votes)
        means = means_of_votes(xp, sums, votes, forest.sum_scale)
        return backend.to_host(means), backend.to_host(votes)


def add_votes(
    backend: Backend,
    trees: Forest,
    scale: float,
    raw: Any,
    counts: Array,
    sums: Array,
    votes: Array,
) -> None:
    """Of some trees, on the rows that they did not draw. `scale` is the whole forest's."""
    backend.predict(held(backend, trees)._replace(scale=scale), raw, counts, sums)
    votes += (counts == 0).sum(axis=0)


def means_of_votes(xp: ModuleType, sums: Array, votes: Array, scale: float) -> Array:
    sums /= xp.maximum(votes, 1)[:, None] * scale
    return sums
