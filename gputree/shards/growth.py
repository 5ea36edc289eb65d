"""A forest, and what it says of the rows that each tree left out, from a table in shards."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gputree.growth.builder import Ground, grow_on
from gputree.growth.recipe import Recipe
from gputree.growth.sampling import add_votes, means_of_votes, root_keys
from gputree.growth.setup import job_for
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.job import Job
from gputree.kernels.runner import Runner
from gputree.kernels.table import Table
from gputree.model.forest import Forest
from gputree.shards import frontier
from gputree.shards.binning import bin_shards
from gputree.shards.bootstraps import Bootstraps, stacked
from gputree.shards.spread import Spread
from gputree.shards.table import Shard, ShardedTable

_Votes = tuple[np.ndarray, np.ndarray]  # each row's sums, and the trees that they are over


def grow_sharded(
    table: ShardedTable, recipe: Recipe, seeds: np.ndarray, progress: Callable[[int], None] | None
) -> Forest:
    host, weighing = CpuBackend(1), table.weighing(recipe)
    examples, bins, with_gaps, binned = bin_shards(table, recipe)
    bootstraps = Bootstraps(table, recipe.draws) if recipe.draws else None

    def plant(job: Job, keys: np.ndarray) -> frontier.SpreadFrontier:
        spread, counts = Spread(table, binned, job), bootstraps.counts(keys) if bootstraps else None
        return frontier.plant(
            spread, keys, spread.plant(weighing, len(keys), counts, recipe.balance_draws)
        )

    job = job_for(host, examples, recipe, bins, weighing)
    most = min(table.n_active, recipe.draws or table.n_active)
    ground = Ground(job, table.n_classes, most, lambda: table.pool.limits.n_trees, plant, with_gaps)
    # Rows and levels show the progress, so the batches need not be made smaller for it.
    return grow_on(host, ground, recipe, seeds, progress, n_steps=1)


def _vote(
    scale: float,
    runner: Runner,
    shard: Shard,
    trees: Forest,
    counts: Iterable[tuple[np.ndarray]],
    before: _Votes | None,
) -> Iterator[_Votes]:
    n_rows, xp = len(shard.raw), runner.xp
    sums, votes = before or (np.zeros((n_rows, trees.width)), np.zeros(n_rows, np.int64))
    sums, votes, raw = xp.array(sums), xp.array(votes), runner.load(Table((shard.raw,)))
    add_votes(runner, trees, scale, raw, runner.from_host(stacked(counts), np.int32), sums, votes)
    yield runner.to_host(sums), runner.to_host(votes)


def out_of_bag(table: ShardedTable, forest: Forest, seeds: np.ndarray, draws: int) -> _Votes:
    """As `sampling.out_of_bag`."""
    pool, keys, bootstraps = table.pool, root_keys(seeds), Bootstraps(table, draws)
    n_shards, step = len(table.shards), functools.partial(_vote, forest.sum_scale)
    found = [None] * n_shards
    for start in range(0, forest.n_trees, pool.limits.n_trees):
        stop = min(start + pool.limits.n_trees, forest.n_trees)
        trees, counts = pool.share(forest.trees(start, stop)), bootstraps.counts(keys[start:stop])
        work = table.each("Scoring out of bag", step, [trees] * n_shards, counts, found)
        found = [votes for (votes,) in pool.keep(work, [1] * n_shards)]
    sums, votes, start = np.empty((table.n_rows, forest.width)), np.empty(table.n_rows, int), 0
    for own in pool.fetch(found):
        rows = slice(start, start := start + len(own[1]))
        sums[rows], votes[rows] = own
    return means_of_votes(np, sums, votes, forest.sum_scale), votes
