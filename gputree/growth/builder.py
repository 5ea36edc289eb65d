"""The level-wise builder. It grows a batch of trees at a time, on whichever backend it is given."""

import functools
from collections.abc import Callable

import numpy as np

from gputree.growth import limits
from gputree.growth.assembly import assemble
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import root_keys
from gputree.growth.setup import Rows, balanced, set_up
from gputree.kernels.backend import Backend, Needs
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
        nodes = 2 * min(rows.most // job.min_leaf + 1, 2 ** min(job.max_depth, 31))
        row_bytes = 4 * (recipe.draws is not None) + 8 * recipe.balance_draws
        at_once = backend.trees_at_once(job, Needs(table.n_rows, rows.most, nodes, row_bytes))
        n_batches = max(-(-len(keys) // at_once), min(len(keys), PROGRESS_STEPS) if progress else 1)
        batches = []
        for some in np.array_split(keys, n_batches) if n_batches > 1 else [keys]:
            grow = functools.partial(_grow_batch, backend, examples, recipe, rows, some)
            batches.append(_within_limits(grow, job, recipe.max_leaf_nodes))
            if progress:
                progress(len(some))
        return join(batches, backend.each)


def _grow_batch(
    backend: Backend, examples: Examples, recipe: Recipe, rows: Rows, keys: np.ndarray, job: Job
) -> Forest:
    counts = rows.counts
    if recipe.draws is not None:
        counts = backend.draw(keys, examples.table.n_rows, recipe.draws, rows.odds)
    if recipe.balance_draws:
        job = balanced(backend, job, counts)
    frontier = backend.plant(job, keys, counts, rows.most)
    del counts

    levels = []
    while len(frontier):
        frontier.search()
        level, frontier = frontier.partition()
        levels.append(level)
    del frontier, level

    offsets, nodes = assemble(backend, job, levels)
    stats = nodes.counts if nodes.counts.size else nodes.stats
    return Forest(
        recipe.criterion,
        job.n_features,
        examples.n_classes,
        offsets,
        nodes.splits,
        nodes.rows,
        stats,
        nodes.sets,
    )


def _within_limits(grow: Callable[[Job], Forest], job: Job, n_leaves: int | None) -> Forest:
    if n_leaves is None:
        forest = grow(job)
        return forest.keep_splits(limits.large_enough(forest, job.floor)) if job.floor else forest
    # Best-first growth, by levels: shallow trees tell how small a useful split can be, and trees
    # grown to that floor hold every split that best-first growth would make.
    deepest = int(min(job.max_depth, n_leaves - 1))
    shallow = min(deepest, int(n_leaves).bit_length() + 3)
    forest = grow(job._replace(max_depth=shallow))
    keep, floor = limits.best_first(forest, job.floor, n_leaves)
    if shallow < deepest and (forest.depth[keep] == shallow - 1).any():
        forest = grow(job._replace(max_depth=deepest, floor=floor))
        keep, _ = limits.best_first(forest, job.floor, n_leaves)
    return forest.keep_splits(keep)
