"""A table as shards: what each one holds, and what is known of them all."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputree.backends import to_host
from gputree.growth.recipe import Categories, Examples, Recipe
from gputree.growth.setup import Weighing, are_whole
from gputree.kernels.runner import Runner
from gputree.kernels.table import Table
from gputree.shards.pool import Handle, Limits, Pass, Pool

_FEWEST_ROWS = 256  # in a shard, whatever the budget
_TREE_ROW_BYTES = 16  # a row's entry in one tree, before it moves and after


class Shard(NamedTuple):
    raw: np.ndarray  # (rows, features), row by row: float32 where that is exact, or else float64
    targets: np.ndarray  # as in `Examples`
    weights: np.ndarray  # float64 (rows), or empty

    def take(self, rows: np.ndarray) -> "Shard":
        return Shard(*(array.take(rows, 0) if len(array) else array for array in self))


class Binned(NamedTuple):
    """All that most passes read of a shard. Apart from it, the raw values may stay on a disk."""

    codes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def shard_of(table: Table, targets: np.ndarray, weights: np.ndarray | None) -> Shard:
    """On the table's own memory, where that is laid out right."""
    first, *others = table.blocks
    raw = np.concatenate(table.blocks, 1, dtype=table.float_type) if others else first
    if targets.dtype.kind != "f":
        targets = targets.astype(np.uint16, copy=False)
    arrays = raw.astype(table.float_type, copy=False), targets
    return Shard(*map(np.ascontiguousarray, (*arrays, np.empty(0) if weights is None else weights)))


def shard_rows(limits: Limits, row_bytes: int) -> int:
    """A task may hold a shard, as much again that it makes of it, and every tree's entries."""
    each = max(3 * row_bytes, row_bytes + _TREE_ROW_BYTES * limits.n_trees)
    return max(_FEWEST_ROWS, limits.task_bytes // each)


def runs_of(n_rows: int, most: int) -> list[slice]:
    n_runs = -(-n_rows // most)
    edges = (k * n_rows // n_runs for k in range(n_runs + 1))
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


class Survey(NamedTuple):
    """Of one shard."""

    n_rows: int
    n_features: int
    n_outputs: int
    row_bytes: int
    n_active: int  # rows whose weight is not 0
    total_weight: float | None = None  # exact only if the weights are whole
    is_whole: bool = False
    lightest: float = 1.0
    heaviest: float = 1.0


def _survey(runner: Runner, shard: Shard) -> Survey:
    (n_rows, n_features), weights = shard.raw.shape, shard.weights
    row_bytes = sum(array.nbytes for array in shard) // n_rows
    survey = Survey(n_rows, n_features, shard.targets.shape[1], row_bytes, n_rows)
    if not len(weights):
        return survey
    return survey._replace(
        n_active=int(np.count_nonzero(weights)),
        total_weight=weights.sum(),
        is_whole=are_whole(weights),
        lightest=weights.min(),
        heaviest=weights.max(),
    )


class ShardedTable:
    """Stands in for `Examples`. No shard is empty."""

    def __init__(
        self,
        pool: Pool,
        shards: list[Handle],
        categories: dict[int, Categories],
        n_classes: tuple[int, ...],
        timed: tuple[int, ...],
        total_weight: float,
    ) -> None:
        self.pool, self.shards, self.total_weight = pool, shards, total_weight
        self.categories, self.n_classes, self.timed = categories, n_classes, timed
        work = Pass("Weighing", _survey, [(shard,) for shard in shards], [0] * len(shards))
        self.surveys: list[Survey] = pool.map(work)
        self.sizes = np.array([survey.n_rows for survey in self.surveys])
        self.n_rows = int(self.sizes.sum())
        self.n_active = sum(survey.n_active for survey in self.surveys)
        self.row_bytes = max(survey.row_bytes for survey in self.surveys)
        self.n_features, self.n_outputs = self.surveys[0].n_features, self.surveys[0].n_outputs
        self.nbytes = self.n_rows * (self.row_bytes + self.n_features)  # with its codes

    def each(self, what: str, step: Callable[..., Any], *columns: Sequence[Any]) -> Pass:
        """A task for each shard: the shard, and its item of each column."""
        return Pass(what, step, list(zip(self.shards, *columns, strict=True)), self.sizes.tolist())

    def weighing(self, recipe: Recipe) -> Weighing:
        totals = [survey.total_weight for survey in self.surveys if survey.total_weight is not None]
        whole = all(survey.is_whole for survey in self.surveys)
        return Weighing.of(recipe, self.n_active, sum(totals) if totals else None, whole)

    def examples_of(self, shard: Shard) -> Examples:
        weights = shard.weights if len(shard.weights) else None
        table = Table((shard.raw,))
        return Examples(table, self.categories, shard.targets, self.n_classes, weights, self.timed)

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """Of every row, so only for what the model itself keeps of every row."""
        return self._column("targets")

    @functools.cached_property
    def weights(self) -> np.ndarray | None:
        """Likewise."""
        return None if self.surveys[0].total_weight is None else self._column("weights")

    def _column(self, field: str) -> np.ndarray:
        step = functools.partial(_field, field)
        return np.concatenate(self.pool.map(self.each("Collecting", step)))


def _field(name: str, runner: Runner, shard: Shard) -> np.ndarray:
    return np.array(getattr(shard, name))


def cut_examples(pool: Pool, examples: Examples) -> ShardedTable:
    """A dense table in this process's memory."""
    table, targets, weights, shards = examples.table, examples.targets, examples.weights, []
    for rows in runs_of(table.n_rows, shard_rows(pool.limits, examples.nbytes // table.n_rows)):
        some = Table(tuple(to_host(block[rows]) for block in table.blocks))
        shards.append(
            pool.put(shard_of(some, targets[rows], None if weights is None else weights[rows]))
        )
    known = examples.categories, examples.n_classes, examples.timed
    return ShardedTable(pool, shards, *known, examples.total_weight)
