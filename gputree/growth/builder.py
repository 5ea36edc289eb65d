"""The level-wise builder. It grows a batch of trees at a time, on whichever backend it is given."""

import functools
from collections.abc import Callable

import numpy as np

from gputree.growth import limits
from gputree.growth.assembly import assemble, stats_of
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import root_keys
from gputree.growth.setup import Rows, balanced, set_up
from gputree.kernels import host_memory
from gputree.kernels.backend import Backend, Level, Needs, Subtree
from gputree.kernels.finders.medians import row_bytes_for
from gputree.kernels.job import Job
from gputree.kernels.trees import (
    LISTED_BYTES,
    empty_lists,
    lists_classes,
    most_listed,
    record_bytes,
)
from gputree.model.forest import Forest, join

PROGRESS_STEPS = 10
_BATCH_SHARE = 1 / 8  # of the host's free memory, for the largest trees that could grow


def grow_forest(
    backend: Backend,
    examples: Examples,
    recipe: Recipe,
    seeds: np.ndarray,
    progress: Callable[[int], None] | None = None,
) -> Forest:
    """A tree for each seed. `progress` hears how many more trees are finished."""
    keys = root_keys(seeds)
    with backend.running():
        job, rows = set_up(backend, examples, recipe)
        at_once = _trees_at_once(backend, job, rows, recipe, len(keys))
        n_batches = max(-(-len(keys) // at_once), min(len(keys), PROGRESS_STEPS) if progress else 1)
        batches, n_grown, size = [], 0, 0
        for some in np.array_split(keys, n_batches) if n_batches > 1 else [keys]:
            grow = functools.partial(_grow_batch, backend, examples, recipe, rows, some)
            batches.append(limits.grow_within(grow, job, recipe.max_leaf_nodes))
            n_grown, size = n_grown + len(some), size + batches[-1].nbytes
            if n_grown < len(keys):
                _check_room_for_all(len(keys), n_grown, size)
            if progress:
                progress(len(some))
        return join(batches, backend.each)


def _most_nodes(job: Job, rows: Rows) -> int:
    return 2 * min(rows.most // job.rules.min_leaf + 1, 2 ** min(job.rules.max_depth, 31))


def _trees_at_once(backend: Backend, job: Job, rows: Rows, recipe: Recipe, n_trees: int) -> int:
    nodes = _most_nodes(job, rows)
    row_bytes = 4 * (recipe.draws is not None) + 8 * recipe.balance_draws + row_bytes_for(job)
    list_bytes = LISTED_BYTES * most_listed(job, rows.most, nodes)
    needs = Needs(rows.counts.shape[1], rows.most, nodes, row_bytes, list_bytes)
    at_once = backend.trees_at_once(job, needs)
    if recipe.max_leaf_nodes and lists_classes(job) and job.weights.fractional:
        # How far a tree grows before it is cut back depends on its batch, and the sum of its
        # leaves' fractions would show that in the last bit.
        return 1
    tree_bytes = nodes * record_bytes(job) + list_bytes
    if n_trees * tree_bytes > host_memory.SMALL_BYTES:
        free = host_memory.free_bytes()
        if 2 * n_trees * tree_bytes > free:  # a small first batch tells early whether all will fit
            return max(1, min(at_once, int(_BATCH_SHARE * free) // tree_bytes))
    return at_once


def _check_room_for_all(n_trees: int, n_grown: int, size: int) -> None:
    """If the rest are like the grown trees of this size. Joining them all takes a second copy."""
    what = f"Growing {n_trees:,} trees of about {size // n_grown:,} bytes each"
    host_memory.check_room_for_trees(2 * size * n_trees // n_grown - size, what)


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
    listed = len(keys) * most_listed(job, rows.most, _most_nodes(job, rows))
    if listed:
        job = job._replace(lists=empty_lists(backend.xp, listed))
    offsets, nodes = assemble(
        backend, job, len(keys), *_grow_nodes(backend, recipe, rows, keys, job)
    )
    stats = stats_of(backend, job, nodes, examples.n_classes)
    shape = recipe.criterion, job.bins.n_features, examples.n_classes
    return Forest(
        *shape, offsets, nodes.splits, nodes.rows, stats, nodes.sets, None, recipe.directions
    )
