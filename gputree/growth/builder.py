"""The level-wise builder. It grows a batch of trees at a time, on whichever backend it is given."""

import functools
from collections.abc import Callable

import numpy as np

from gputree.growth import limits
from gputree.growth.assembly import assemble
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import root_keys
from gputree.growth.setup import Rows, balanced, set_up
from gputree.kernels.backend import Backend, Level, Needs, Subtree
from gputree.kernels.job import Job
from gputree.model.forest import Forest, join

PROGRESS_STEPS = 10


def grow_forest(
    backend: Backend,
    examples: Examples,
    recipe: Recipe,
    seeds: np.ndarray,
    progress: Callable[[int], None] | None = None,
) -> Forest:
    """A tree for each seed. `progress` hears how many more trees are finished."""
    table, keys = examples.table, root_keys(seeds)
    with backend.running():
        job, rows = set_up(backend, examples, recipe)
        nodes = 2 * min(rows.most // job.rules.min_leaf + 1, 2 ** min(job.rules.max_depth, 31))
        row_bytes = 4 * (recipe.draws is not None) + 8 * recipe.balance_draws
        at_once = backend.trees_at_once(job, Needs(table.n_rows, rows.most, nodes, row_bytes))
        n_batches = max(-(-len(keys) // at_once), min(len(keys), PROGRESS_STEPS) if progress else 1)
        batches = []
        for some in np.array_split(keys, n_batches) if n_batches > 1 else [keys]:
            grow = functools.partial(_grow_batch, backend, examples, recipe, rows, some)
            batches.append(limits.grow_within(grow, job, recipe.max_leaf_nodes))
            if progress:
                progress(len(some))
        return join(batches, backend.each)


def _grow_nodes(
    backend: Backend, recipe: Recipe, rows: Rows, keys: np.ndarray, job: Job
) -> tuple[list[Level], list[Subtree]]:
    counts = rows.counts
    if recipe.draws is not None:
        counts = backend.draw(keys, counts.shape[1], recipe.draws, rows.odds)
    if recipe.balance_draws:
        job = balanced(backend, job, counts)
    frontier, levels = backend.plant(job, keys, counts, rows.most), []
    del counts

    while len(frontier):
        totals = frontier.describe()
        histograms = frontier.count(totals)
        splits = frontier.search(totals, histograms)
        level, frontier = frontier.partition(splits)
        levels.append(level)
        del totals, histograms, splits  # before the next level allocates its own
    return levels, frontier.finish()


def _grow_batch(
    backend: Backend, examples: Examples, recipe: Recipe, rows: Rows, keys: np.ndarray, job: Job
) -> Forest:
    offsets, nodes = assemble(
        backend, job, len(keys), *_grow_nodes(backend, recipe, rows, keys, job)
    )
    stats = nodes.counts if nodes.counts.size else nodes.stats
    shape = recipe.criterion, job.bins.n_features, examples.n_classes
    return Forest(*shape, offsets, nodes.splits, nodes.rows, stats, nodes.sets)
